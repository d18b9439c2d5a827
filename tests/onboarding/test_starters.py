import re

import pytest
import yaml

from goldgate.config.settings import JudgeSettings
from goldgate.onboarding.starters import workflow


@pytest.mark.parametrize("branch", ["main", "on", "release/1.x", "größe"])
def test_a_users_workflow_has_every_event_and_cannot_be_skipped(branch):
    steps = "- run: npm ci\n  shell: bash\n"
    given = yaml.safe_load(workflow(host=True, branch=branch, uses="acme/gg@v1", steps=steps))
    events, job = given[True], given["jobs"]["goldgate"]  # YAML reads `on` as true
    assert events["push"] == {"branches": [branch]}
    assert len(events) == 7
    assert list(events["pull_request"]) == ["types"]
    assert job["if"].startswith("github.event_name != 'issue_comment' || ")
    # An edit and a re-run are of a commit whose check may be running, or of an older one.
    ends_a_run = "${{ github.event.action == 'synchronize' && github.run_attempt == 1 }}"
    assert given["concurrency"]["cancel-in-progress"] == ends_a_run
    nightly, usual = map(int, re.findall(r"\d+", job["timeout-minutes"]))
    assert usual * 60 + JudgeSettings().batch_timeout <= nightly * 60
    assert job["steps"][1] == {"run": "npm ci", "shell": "bash"}
    assert job["steps"][2]["uses"] == "acme/gg/host@v1"
