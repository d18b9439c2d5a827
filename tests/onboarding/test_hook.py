import subprocess
import sys

import pytest

from goldgate.onboarding.hook import install_hook

SHELL = '#!/usr/bin/env bash\necho "$1 $(wc -w)" > "$(dirname "$0")/ran"\nexit 0\n'
PYTHON = f"""#!{sys.executable}
import pathlib, sys
pathlib.Path(sys.argv[0]).with_name("ran").write_text(
    f"{{sys.argv[1]}} {{len(sys.stdin.read().split())}}")
"""


@pytest.fixture
def push(project, tmp_path):
    """Pushes a commit on which the agent gives this answer."""
    project.git("init", "-q", "--bare", str(tmp_path / "remote"))
    project.git("remote", "add", "origin", str(tmp_path / "remote"))
    project.write(
        {
            "goldgate.toml": '[suites.a.agent]\ncommand = "cat answer.txt"',
            "evals/cases.jsonl": [
                {"id": "quick", "tags": ["smoke"], "input": "?", "must_include": ["yes"]},
                {"id": "not-smoke", "input": "??", "must_include": ["never"]},
            ],
        }
    )

    def push(answer):
        project.commit({"answer.txt": answer})
        return subprocess.run(["git", "push", "origin", "main"], capture_output=True, text=True)

    return push


@pytest.mark.slow
def test_a_failing_smoke_case_stops_the_push_and_a_fix_lets_it_go(project, push):
    assert "Wrote .git/hooks/pre-push" in project.goldgate("init", "--hook").stdout
    refused = push("no")
    assert refused.returncode and "quick" in refused.stdout + refused.stderr
    assert push("yes").returncode == 0


@pytest.mark.parametrize("script", [SHELL, PYTHON], ids=["shell", "python"])
def test_an_existing_hook_still_gets_its_arguments_and_input(project, push, script):
    project.git("config", "core.hooksPath", "hooks")
    project.write({"hooks/pre-push": script})
    hook = project.root / "hooks/pre-push"
    hook.chmod(0o755)
    install_hook(project.root)
    once = hook.read_bytes()
    assert install_hook(project.root).startswith("Left") and hook.read_bytes() == once

    pushed = push("yes")
    assert pushed.returncode == 0 and "1/1" in pushed.stdout + pushed.stderr
    assert (project.root / "hooks/ran").read_text().split() == ["origin", "4"]


def test_a_linked_script_is_not_edited_and_can_still_refuse(project):
    project.write({"shared.sh": "#!/bin/sh\nexit 7\n"})
    (project.root / "shared.sh").chmod(0o755)
    hook = project.root / ".git/hooks/pre-push"
    hook.symlink_to("../../shared.sh")
    install_hook(project.root)
    assert (project.root / "shared.sh").read_text() == "#!/bin/sh\nexit 7\n"
    assert subprocess.run([hook]).returncode == 7  # no settings here, so no smoke run


def test_hooks_that_are_switched_off_are_an_error(project):
    project.git("config", "core.hooksPath", "/dev/null")
    result = project.goldgate("init", "--hook")
    assert result.exit_code == 2 and "core.hooksPath" in result.stderr
