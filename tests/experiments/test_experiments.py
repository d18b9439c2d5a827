"""`compare` and `mutate`."""

import ast
import json
import shutil
from pathlib import Path

import pytest

from goldgate.changes.surface import Surface
from goldgate.config.environment import Environment
from goldgate.experiments.mutants import mutants_of
from goldgate.git.repository import Repository
from goldgate.suite.revision import load
from tests.standins.server import Reply
from tests.toy import APP, SETTINGS, prompt

ROOT = Path(__file__).parents[2]


def test_compare_gives_each_ref_its_rate_and_names_the_cases_that_differ(toy):
    toy.start()
    toy.project.commit({"prompt.md": prompt(topic3="wrong")})
    matrix = toy.project.json("compare", "--ref", "main", "--ref", "HEAD")
    assert [(v["name"], v["passed"]["passed"]) for v in matrix["variants"]] == [
        ("main", 8),
        ("HEAD", 7),
    ]
    assert [(d["id"], d["outcomes"]) for d in matrix["differences"]] == [
        ("topic3", [None, "regressed"])
    ]
    low, high = matrix["variants"][1]["interval"]
    assert (round(low, 2), round(high, 2)) == (0.53, 0.98)


def test_compare_swaps_a_prompt_file_or_a_model_string(toy, tmp_path):
    app = (
        APP.replace(', "model": "toy-1"', "")
        + 'MODEL = "claude-sonnet-5"\nif "haiku" in MODEL:\n    answer = lambda q: "No."\n'
    )
    toy.start({"app.py": app})
    (tmp_path / "other.md").write_text(prompt(topic1="wrong"))
    shown = toy.project.goldgate("compare", "--prompt", str(tmp_path / "other.md")).stdout
    assert "7/8 (87.5%)" in shown and "worse" in shown
    matrix = toy.project.json("compare", "--model", "claude-haiku-5-5")
    assert [variant["passed"]["passed"] for variant in matrix["variants"]] == [8, 0]
    assert toy.project.git("status", "--porcelain") == ""


@pytest.mark.slow
def test_a_pairwise_judge_that_always_picks_the_first_answer_gives_ties(toy, anthropic):
    def first(request):
        text = json.dumps({"reason": "it came first", "winner": "first"})
        usage = {"input_tokens": 10, "output_tokens": 5}
        message = {"type": "message", "role": "assistant", "id": "1", "usage": usage}
        content = {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
        return Reply(message | content | {"model": request.json["model"]})

    anthropic.handle = first
    toy.start()
    toy.project.commit({"prompt.md": prompt(topic3="right on")})
    matrix = toy.project.json("compare", "--ref", "main", "--pairwise")
    assert matrix["variants"][1]["preferred"] == {"wins": 0, "ties": 8, "losses": 0}
    assert len(anthropic.requests) == 2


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


def test_a_prompt_or_tool_inside_code_is_deleted_without_breaking_the_code(toy):
    app = '''\
from langchain_core.tools import tool

SYSTEM_PROMPT = """You are a support agent.
Answer briefly.

- Never promise a refund.
- Always quote the order number."""

@tool
def look_up(order: str) -> str:
    """Find an order."""

TOOLS = [look_up]

def answer(question): ...
'''
    toy.start({"app.py": app, "prompt.md": ""}, record=False)
    with Repository(toy.project.root) as repo:
        revision = load(repo.work_tree(), Environment.read())
        mutants = list(mutants_of(Surface(revision.tree, revision.settings, "toy")))
    assert [(mutant.place.line, mutant.deleted) for mutant in mutants[:3]] == [
        (3, "You are a support agent. Answer briefly."),
        (6, "- Never promise a refund."),
        (7, "- Always quote the order number."),
    ]
    assert mutants[3].deleted == "look_up"
    for mutant in mutants:
        assert mutant.deleted.split(".")[0] not in ast.unparse(ast.parse(mutant.content))
