"""The composite action under a real workflow runner, and the linter on users' workflows."""

import json
import os
import shutil
import subprocess

import pytest

from goldgate.onboarding.starters import workflow
from tests.github.hosted import APP, BREAK, GATE, Hosted
from tests.real.image import ROOT
from tests.standins.github import REPOSITORY, TOKEN, GitHub

pytestmark = pytest.mark.real

WORKFLOW = """\
on: pull_request
jobs:
  goldgate:
    runs-on: ubuntu-latest
    steps:
      - run: cp -a "$SOURCE/." . && command -v python3 >"$NOTES"
      - uses: ./.goldgate-action/host
        id: gate
        with:
          junit: goldgate.xml
      - if: always()
        env:
          OUTPUTS: ${{ steps.gate.outputs.verdict }} ${{ steps.gate.outputs.regressed }}
        run: |
          { command -v python3; echo "$OUTPUTS"; ls goldgate.xml; } >>"$NOTES"
"""
# What an installer needs to find its index and to trust it.
INSTALLERS = ("PATH", "PIP_", "UV_", "SSL_", "REQUESTS_CA", "PYENV_")


def test_act_runs_the_composite_action(tmp_path, program):
    with GitHub() as github:
        hosted = Hosted(tmp_path, github)
        hosted.push(APP | GATE)
        event = hosted.pull(BREAK)
        workspace = hosted.checkout(event["pull_request"]["merge_commit_sha"]).root
        action = workspace / ".goldgate-action"
        for folder in ("host", "src", "evals"):
            shutil.copytree(ROOT / folder, action / folder)
        for name in ("pyproject.toml", "uv.lock", "README.md"):
            shutil.copy(ROOT / name, action)
        (tmp_path / "event.json").write_text(json.dumps(event))
        (tmp_path / "gate.yml").write_text(WORKFLOW)
        variables = {
            "SOURCE": workspace,
            "NOTES": tmp_path / "notes",
            "GITHUB_API_URL": github.api,
            "GITHUB_REPOSITORY": REPOSITORY,
        }
        done = subprocess.run(
            [
                program("act"), "pull_request", f"--eventpath={tmp_path}/event.json",
                f"--workflows={tmp_path}/gate.yml", "--platform=ubuntu-latest=-self-hosted",
                "--pull=false", "--action-offline-mode", "--no-cache-server",
                "--cache-server-addr=127.0.0.1", "--artifact-server-addr=127.0.0.1",
                "--container-daemon-socket=-", f"--secret=GITHUB_TOKEN={TOKEN}",
                *(f"--env={name}={value}" for name, value in variables.items()),
            ],
            cwd=workspace,
            env={name: value for name, value in os.environ.items() if name.startswith(INSTALLERS)}
            | {"HOME": str(tmp_path), "ACT_DISABLE_VERSION_CHECK": "1"},
            capture_output=True,
            text=True,
            timeout=900,
        )  # fmt: skip

    log = done.stdout + done.stderr
    assert done.returncode == 1, log
    python_before, python_after, *rest = (tmp_path / "notes").read_text().splitlines()
    assert rest == ["blocked refund", "goldgate.xml"], log
    assert python_after == python_before
    [comment] = github.bodies()
    assert "Blocked" in comment


@pytest.mark.parametrize("host", [False, True])
def test_actionlint_finds_nothing_in_a_users_workflow(program, host):
    text = workflow(
        host=host,
        branch="main",
        uses="acme/goldgate@v1",
        steps="- run: npm ci",
        caches=("node", "python") if host else (),
    )
    done = subprocess.run([program("actionlint"), "-"], input=text, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
