name: goldgate
description: Block a pull request that makes your AI agent worse, and name the cases that it breaks.
branding:
  icon: check-circle
  color: yellow

inputs:
  github-token:
    description: Comments, stores results and re-runs the check. The agent never gets it.
    default: ${{ github.token }}
  anthropic-api-key:
    description: For the judge and for prompt agents. Your agent gets it as ANTHROPIC_API_KEY.
  agent-url:
    description: Where an HTTP agent listens. Settings read it as AGENT_URL.
  config:
    description: The settings file, relative to the root of the repository.
    default: goldgate.toml
  concurrency:
    description: A fixed number of calls at once. By default it adapts to the service.
  shard:
    description: One part of a job matrix, such as 2/8; or merge/8 for the job that decides.
  junit:
    description: A file to write the report to as JUnit XML.
  json:
    description: A file to write the report to as JSON.
  html:
    description: A file to write the whole conversations to, as one page. The comment links to the run's artifacts, so upload it.

outputs:
  verdict:
    description: pass, blocked or inconclusive; partial in a shard; skipped if nothing was due.
  pass-rate:
    description: The share of cases that pass, from 0 to 1. Empty if it was not measured.
  base-pass-rate:
    description: The share of the same cases that pass on the base.
  regressed:
    description: The ids of the cases that the change breaks, separated by commas.

runs:
  using: docker
  image: Dockerfile
