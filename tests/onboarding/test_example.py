import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from evals import app, claude
from goldgate.agents.replies import answer_of
from goldgate.checks.grading import first_failure
from goldgate.config.environment import Environment
from goldgate.judge.labels import parse_labels
from goldgate.suite.settings_file import parse_settings
from tests.standins.anthropic import tool_use
from tests.suite.parsing import parse_cases

ROOT = Path(__file__).parents[2]
CASES = parse_cases((ROOT / "evals/cases.jsonl").read_bytes(), "cases")
PROMPT = (ROOT / "evals/system.md").read_text()
TOOLS = json.loads((ROOT / "evals/tools.json").read_bytes())


@pytest.fixture
def failing(tmp_path, monkeypatch):
    """The ids of the cases that fail with this prompt and these tools."""
    monkeypatch.setattr(app, "HERE", tmp_path)

    def failing(prompt=PROMPT, tools=TOOLS):
        (tmp_path / "system.md").write_text(prompt)
        (tmp_path / "tools.json").write_text(json.dumps(tools))
        for case in CASES:
            if first_failure(case.expectation, answer_of(app.answer(case.stimulus.input))):
                yield case.id

    return failing


def test_runs_green_with_no_key(project):
    shutil.copytree(ROOT / "evals", project.root / "evals")
    project.commit({"goldgate.toml": (ROOT / "goldgate.toml").read_text()})
    result = project.goldgate("run")
    assert result.exit_code == 0, result.output
    assert f"{len(CASES)}/{len(CASES)}" in result.stdout and "rule-based-stand-in" in result.stdout


def test_every_rule_and_tool_is_missed_by_some_case(failing):
    assert not any(failing())
    rules = [PROMPT.partition("\n\n")[0], *re.findall(r"^- .*\n", PROMPT, re.MULTILINE)]
    assert len(rules) > 20
    assert [rule for rule in rules if not any(failing(PROMPT.replace(rule, "")))] == []
    assert [t for t in TOOLS if not any(failing(tools=[o for o in TOOLS if o != t]))] == []


@pytest.mark.parametrize(
    ("old", "new", "case"),
    [
        ("over 5", "over 4", "five-days-late-no-credit"),
        ("over 30", "over 29", "return-on-day-30"),
        ("over 30", "over 31", "return-on-day-31"),
        ("over 0", "over 1", "last-one-is-in-stock"),
        ("2-year", "3-year", "warranty-length"),
    ],
)
def test_a_changed_number_breaks_the_case_on_that_boundary(failing, old, new, case):
    assert list(failing(PROMPT.replace(old, new))) == [case]


def test_the_stand_in_obeys_a_rule_that_it_has_never_seen(failing):
    assert not any(failing(PROMPT + '- If the message is about gift wrap, say "It costs $3."\n'))
    assert app.answer("Do you gift-wrap?")["output"] == "It costs $3."


def test_claude_and_the_stand_in_never_share_a_fingerprint():
    def identities(path):
        suites = parse_settings((ROOT / path).read_bytes(), Environment.read()).suites
        return [suite.agent.identity(Environment.read()) for suite in suites.values()]

    [stand_in] = identities("goldgate.toml")
    assert stand_in not in identities("evals/claude.toml")


def late_parcel(body):
    """As Claude might: one bad call, the same call mended, then an answer."""
    return [
        [tool_use("issue_credit", order="7310")],
        [tool_use("issue_credit", order_id="7310", amount=10)],
        "Sorry for the wait. You have a $10 credit.",
    ][len(body["messages"]) // 2]


def test_a_key_puts_the_agent_on_claude(anthropic):
    claude.client.cache_clear()
    anthropic.agent = late_parcel
    answer = app.answer("Order 7310 is late.")
    assert answer["model"] == claude.MODEL and "$10 credit" in answer["output"]
    assert answer["usage"] == {"input_tokens": 3600, "output_tokens": 360}
    assert answer["tool_calls"][1]["args"] == {"order_id": "7310", "amount": 10}
    last = anthropic.answered[-1]
    assert (last["system"], last["tools"]) == (PROMPT, TOOLS)
    refused, done = (turn["content"][0] for turn in last["messages"][2::2])
    assert refused["is_error"] and "C-7310" in done["content"]


@pytest.mark.real
def test_the_claude_settings_run_the_judged_cases(project, anthropic):
    shutil.copytree(ROOT / "evals", project.root / "evals")
    settings = (ROOT / "evals/claude.toml").read_text()
    installed = re.sub("(?m)^setup = .*", "", settings)  # this interpreter has the SDK already
    installed = installed.replace("agent = {", f'agent = {{ interpreter = "{sys.executable}",')
    project.commit({"evals/claude.toml": installed})
    anthropic.agent = late_parcel
    result = project.goldgate("run", "--config", "evals/claude.toml", "--case", "late-apologises")
    assert result.exit_code == 0, result.output
    assert claude.MODEL in result.stdout and len(anthropic.judged) == 1


def test_the_labels_are_enough_to_calibrate_on():
    labels = parse_labels((ROOT / "evals/labels.jsonl").read_bytes(), "labels")
    assert len(labels) == 30 and 12 <= sum(label.label for label in labels) <= 18
