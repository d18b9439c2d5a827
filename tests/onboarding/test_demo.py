import os
import tempfile

from tests.project import Project


def test_blocks_both_changes_whatever_the_users_key_and_git_settings(
    project, monkeypatch, tmp_path
):
    settings = tmp_path / "gitconfig"
    settings.write_text("[commit]\ngpgsign = true\n[user]\nuseConfigOnly = true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-that-must-not-be-used")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = dict(os.environ)

    result = project.goldgate("demo")

    assert result.exit_code == 0, result.output
    recorded, broken, hidden = result.stdout.replace("\n3. ", "\n2. ").split("\n2. ")
    assert "46/46" in recorded and "rule-based-stand-in" in recorded
    assert "Blocked" in broken and "tool not called: issue_credit" in broken
    assert "Blocked" in hidden and "six-days-late-credit" in hidden and "loosened" in hidden
    assert dict(os.environ) == before
    assert not list(scratch.iterdir()) and list(project.root.iterdir()) == [project.root / ".git"]


def test_the_kept_repository_can_be_played_on(project, tmp_path):
    assert project.goldgate("demo", "--keep", str(tmp_path / "kept")).exit_code == 0
    assert Project(tmp_path / "kept").json("check", "--base", "main")["verdict"] == "blocked"
    again = project.goldgate("demo", "--keep", str(tmp_path / "kept"))
    assert again.exit_code == 2 and "not empty" in again.stderr


def test_fails_when_the_gate_does_not_block(project, monkeypatch):
    harmless = ("evals/system.md", "online shop", "web shop")
    monkeypatch.setattr("goldgate.onboarding.demo.BREAK", harmless)
    result = project.goldgate("demo")
    assert result.exit_code == 3 and "did not go as described" in result.stderr
