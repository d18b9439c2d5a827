import shutil
from pathlib import Path

import pytest

from tests.toy import SETTINGS

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_mutate_names_the_rule_that_no_case_covers_and_no_other(project):
    shutil.copytree(ROOT / "evals", project.root / "evals")
    system = (ROOT / "evals/system.md").read_text() + "- Never use exclamation marks.\n"
    project.commit(
        {"goldgate.toml": (ROOT / "goldgate.toml").read_text(), "evals/system.md": system}
    )
    mutants = project.json("mutate")["mutants"]
    uncaught = [(m["path"], m["line"], m["fate"]) for m in mutants if m["fate"] != "caught"]
    assert uncaught == [("evals/system.md", system.count("\n"), "missed")]
    assert sum(mutant["kind"] == "tool" for mutant in mutants) >= 5


@pytest.mark.slow
def test_mutate_estimates_first_obeys_the_budget_and_resumes(toy):
    toy.start({"goldgate.toml": SETTINGS + "[gate]\nmax_agent_calls = 70\n"})
    estimate = toy.project.goldgate("mutate", "--dry-run")
    assert ("9 deletions, 8 cases" in estimate.stderr, toy.calls()) == (True, [])
    stopped = toy.project.goldgate("mutate")
    assert (stopped.exit_code, len(toy.calls()), "Not tested" in stopped.stdout) == (3, 70, True)
    finished = toy.project.goldgate("mutate")
    assert (finished.exit_code, "caught 8 of 9" in finished.stdout) == (1, True)
