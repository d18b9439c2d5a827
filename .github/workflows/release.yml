# A tag whose action.yml says `image: Dockerfile` would be built again in every job that uses it.
# So a release is one commit beside main, in which action.yml names the published image.
name: Release

on:
  workflow_dispatch:

permissions: {}

concurrency: release

jobs:
  release:
    if: github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    permissions:
      contents: write  # push the tags and make the release
      packages: write  # publish the image
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1  # v7.0.1
        with:
          persist-credentials: false
      - name: Publish the version in pyproject.toml
        env:
          GH_TOKEN: ${{ github.token }}
        run: .ci/release
