"""The variables and the user that an agent's programs run with."""

import json
import os

import pytest

from tests.agents.asking import reply_of
from tests.toy import row


def test_the_agent_gets_no_github_token_input_or_runner_file(project, monkeypatch):
    hidden = {"INPUT_GITHUB-TOKEN": "job-token-1", "ALIAS": "job-token-1", "GITHUB_OUTPUT": "/out"}
    for name, value in (hidden | {"ACTIONS_RUNTIME_TOKEN": "x", "OWN": "kept"}).items():
        monkeypatch.setenv(name, value)
    app = "import os, json\ndef answer(q):\n    return json.dumps(list(os.environ))\n"
    seen = set(json.loads(reply_of(project, 'python = "app:answer"', {"app.py": app})["output"]))
    assert "OWN" in seen
    assert not seen & {*hidden, "ACTIONS_RUNTIME_TOKEN"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a program as someone else")
def test_the_agent_runs_as_the_owner_of_the_workspace(toy, tmp_path):
    for folder in [tmp_path, *tmp_path.parents[:2]]:
        folder.chmod(0o755)
    cases = [{"id": "a", "input": "", "must_not_include": "4321"}]
    files = {"goldgate.toml": '[suites.s]\nagent = { command = "echo $(id -u) $USER" }\n'}
    toy.start(files | {"evals/cases.jsonl": cases}, record=False)
    os.chown(toy.project.root, 4321, 4321)
    assert row(toy.project.json("run"), "a")["head_answer"]["output"] == "4321 runner"
