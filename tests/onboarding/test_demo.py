import os
import re
import tempfile

import pytest

from tests.project import Project


@pytest.mark.slow
def test_blocks_both_changes_whatever_the_users_key_and_git_settings(
    project, monkeypatch, tmp_path
):
    settings = tmp_path / "gitconfig"
    settings.write_text("[commit]\ngpgsign = true\n[user]\nuseConfigOnly = true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-that-must-not-be-used")
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    before = dict(os.environ)

    result = project.goldgate("demo", "--keep", str(tmp_path / "kept"))

    assert result.exit_code == 0, result.output
    _, recorded, tidied, broken, hidden = re.split(r"\n\d\. ", result.stdout)
    assert "46/46" in recorded and "list prices" in recorded and " · $0." in recorded
    assert "replayed" in tidied and "Blocked" not in tidied and "unknown" not in result.stdout
    assert "Blocked" in broken and "tool not called: issue_credit" in broken
    assert "Blocked" in hidden and "six-days-late-credit" in hidden and "loosened" in hidden
    assert dict(os.environ) == before
    assert list(project.root.iterdir()) == [project.root / ".git"]

    monkeypatch.delenv("GIT_DIR")  # the kept repository works with no stand-in being served
    assert Project(tmp_path / "kept").json("check", "--base", "main")["verdict"] == "blocked"
    again = project.goldgate("demo", "--keep", str(tmp_path / "kept"))
    assert again.exit_code == 2 and "not empty" in again.stderr


@pytest.mark.slow
def test_fails_when_the_gate_does_not_block(project, monkeypatch, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    harmless = ("evals/app.py", "six tools", "some tools")
    monkeypatch.setattr("goldgate.onboarding.demo.BREAK", harmless)
    result = project.goldgate("demo")
    assert result.exit_code == 3 and "did not go as described" in result.stderr
    assert not list(scratch.iterdir())
