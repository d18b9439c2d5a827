"""Running `setup`, and the secrets of the work tree."""

import pytest

from tests.agents.asking import reply_of
from tests.toy import having


def test_setup_runs_once_in_each_revisions_folder(toy):
    agent = 'command = "cat built.txt", setup = "cp prompt.md built.txt; echo x >> $WORLD/calls"'
    cases = [{"id": name, "input": name, "must_include": name} for name in ("one", "two")]
    files = {"prompt.md": "one two", ".gitignore": "built.txt", "evals/cases.jsonl": cases}
    toy.start(files | {"goldgate.toml": f"[suites.s]\nagent = {{ {agent} }}\n"}, record=False)
    assert having(toy.check({"prompt.md": "one"}), "regressed") == ["two"]
    assert toy.calls() == ["x", "x"]


def test_secrets_that_only_the_agent_is_given_are_masked_too(project, monkeypatch):
    monkeypatch.setenv("VENDOR", "passed-on-value")
    agent = 'command = "cat .env; echo $SHOP_KEY", env = { SHOP_KEY = "${VENDOR}" }'
    files = {".env": 'export DB_PASSWORD="from the file"\n', ".gitignore": ".env"}
    output = reply_of(project, agent, files)["output"]
    assert output == 'export DB_PASSWORD="[redacted]"\n[redacted]'
    assert b"passed-on" not in (project.root / ".goldgate/results.db").read_bytes()


@pytest.mark.parametrize("in_container", ["1", ""])
def test_a_setup_that_fails_in_the_container_points_to_the_host_action(
    project, monkeypatch, in_container
):
    monkeypatch.setenv("GOLDGATE_CONTAINER", in_container)
    settings = '[suites.s]\nagent = { command = "cat", setup = "no-such-compiler" }\n'
    cases = [{"id": "a", "input": "a", "must_include": "a"}]
    project.commit({"goldgate.toml": settings, "evals/cases.jsonl": cases})
    said = " ".join(project.goldgate("run").output.split())
    assert "no-such-compiler" in said
    assert ("If it needs a compiler" in said) == bool(in_container)
