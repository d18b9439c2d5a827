#!/usr/bin/env bash
# Installs goldgate, with its locked dependencies, under $1. The job's own Python is not touched.
set -euo pipefail

home=$1
project=$(cd "$(dirname "$0")/.." && pwd)

if ! command -v uv >/dev/null; then
  PIP_USER=0 PIP_REQUIRE_VIRTUALENV=0 python3 -m pip install --quiet --disable-pip-version-check \
    --upgrade --target "$home/uv" uv==0.14.0
  PATH="$home/uv/bin:$PATH"
fi

# What the job set for its own project does not apply to this one.
unset VIRTUAL_ENV UV_LOCKED UV_FROZEN UV_NO_SYNC UV_SYSTEM_PYTHON
# A run imports a small part of the dependencies, so compiling them all would not pay.
UV_PROJECT_ENVIRONMENT="$home/venv" uv sync --quiet --project "$project" --python '>=3.11' \
  --frozen --no-dev --all-extras --no-editable --no-compile-bytecode
