name: goldgate on the runner
description: goldgate outside a container, for agents that need the job's toolchain or localhost.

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
    value: ${{ steps.gate.outputs.verdict }}
  pass-rate:
    description: The share of cases that pass, from 0 to 1. Empty if it was not measured.
    value: ${{ steps.gate.outputs.pass-rate }}
  base-pass-rate:
    description: The share of the same cases that pass on the base.
    value: ${{ steps.gate.outputs.base-pass-rate }}
  regressed:
    description: The ids of the cases that the change breaks, separated by commas.
    value: ${{ steps.gate.outputs.regressed }}

runs:
  using: composite
  steps:
    - name: Install goldgate
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/install.sh" "$RUNNER_TEMP/goldgate"
    - name: Run goldgate
      id: gate
      shell: bash
      env:
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        INPUT_ANTHROPIC_API_KEY: ${{ inputs.anthropic-api-key }}
        INPUT_AGENT_URL: ${{ inputs.agent-url }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_CONCURRENCY: ${{ inputs.concurrency }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_JUNIT: ${{ inputs.junit }}
        INPUT_JSON: ${{ inputs.json }}
        INPUT_HTML: ${{ inputs.html }}
      # uv comes last on the PATH, for a `setup` command in a job that has none of its own.
      run: |
        export PATH="$PATH:$RUNNER_TEMP/goldgate/uv/bin"
        exec "$RUNNER_TEMP/goldgate/venv/bin/python" -I -m goldgate action
