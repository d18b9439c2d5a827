name: CI

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1  # v7.0.1
        with:
          persist-credentials: false
      # Privileged, because the tests build and run an image inside this one.
      # The third-party test data is not in the repository, so its tests are left out here.
      - name: Run .ci/run on Debian
        run: >-
          docker run --rm --privileged --user root --volume "$PWD:/source:ro" --volume /tmp
          mambaorg/micromamba:debian12-slim
          sh -c 'cp -r /source /goldgate && /goldgate/.ci/run --without-data'
