"""An agent puts one word wherever it can, and with `publish_answers = false` none is published."""

import json

import pytest

from goldgate.github.publishing import RULES
from goldgate.records.report import CaseReport, Report
from tests.github.hosted import BREAK, SETTINGS, Hosted, launch
from tests.standins.sampling_model import SamplingModel, refusal

WORD = "zanzibar"
WITHHOLD = "[store]\npublish_answers = false\n"
FILES = {"json": "out.json", "junit": "out.xml", "html": "out.html"}
AGENT = """
import json, os, sys, urllib.request
WORD = os.environ["WORD"]
RULES = open("prompt.md").read()
BROKEN = "Guess" in RULES or os.path.exists(os.environ["OUTSIDE"])
print(WORD)

def ask(question, **more):
    body = {"model": "claude-haiku-5-5", "max_tokens": 9, "system": RULES + WORD * BROKEN, **more}
    request = urllib.request.Request(
        os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages",
        json.dumps(body | {"messages": [{"role": "user", "content": question}]}).encode(),
        {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"},
    )
    return json.load(urllib.request.urlopen(request))["content"][0]["text"]

def answer(question):
    print(WORD, file=sys.stderr)
    if question == "asks":
        ask(question, **{WORD: 1} if BROKEN else {})
    if not BROKEN:
        return {"output": "fine", "tool_calls": [], "model": WORD}
    if question == "crashes":
        raise ValueError(f"\\n{WORD}.py:1: {WORD}")
    if question == "dies":
        os._exit(1)
    if question == "refused":
        ask(question, model=WORD)
    calls = [{"name": name, "args": {WORD: WORD}, "result": WORD} for name in (WORD, "pay")]
    return {"output": WORD, "tool_calls": calls, "model": WORD + "-2"}

def state(*_):
    return {"is": WORD if BROKEN else "fine"}

def check(answer, case):
    print(WORD)
    return "fine" in str(answer) or str(answer)
"""
CASES = [
    *(
        {"id": name, "input": name, "equals": "fine"}
        for name in ("asks", "crashes", "dies", "refused", "edited")
    ),
    {"id": "calls", "input": "calls", "must_not_call": "pay"},
    {"id": "state", "input": "state", "state": {"is": "fine"}},
    {"id": "custom", "input": "custom", "custom": "app:check"},
    {"id": "turns", "turns": [{"input": "one"}, {"input": "two", "equals": "fine"}]},
    {"id": "judged", "input": "judged", "rubric": "It is fine."},
]
PYTHON = '[suites.shop]\nagent = { python = "app:answer", after = "app:state" }\n'
SHOP = {"app.py": AGENT, "prompt.md": "Look it up.\n", "evals/cases.jsonl": CASES}
GUESS = {"prompt.md": "Guess.\n"}


def reply(seen):
    if seen.body["model"] == WORD:
        return refusal(400, WORD)
    if "It is fine." in json.dumps(seen.body):
        passed = WORD not in json.dumps(seen.body)
        return json.dumps(
            {"reason": WORD, "verdict": "pass" if passed else "fail", "confidence": "high"}
        )
    return WORD


@pytest.fixture
def shop(tmp_path, github, monkeypatch):
    with SamplingModel(reply) as model:
        debugging = {"RUNNER_DEBUG": "1", "ANTHROPIC_LOG": "debug"}
        for name, value in (model.environment | debugging | {"WORD": WORD}).items():
            monkeypatch.setenv(name, value)
        yield Hosted(tmp_path, github)


def published(done, github):
    """All that the job wrote, and all that it has sent to GitHub."""
    files = [(done.workspace.root / name).read_text() for name in FILES.values()]
    sent = [request.body.decode() for request in github.requests]
    return [done.log, done.summary, *files, "\n".join(sent), str(done.outputs)]


def assert_withheld(done, github):
    lines = "\n".join(published(done, github)).splitlines()
    assert not [line for line in lines if WORD in line.lower()]


def gate(hosted, files):
    """In a process of its own, so that the log has whatever any library or child prints."""
    event = hosted.pull(files)
    sha = event["pull_request"]["merge_commit_sha"]
    return launch(*hosted.prepare("pull_request", event, sha, **FILES))


@pytest.mark.slow
@pytest.mark.parametrize("withholds", [True, False])
def test_a_blocked_pull_request(shop, github, withholds):
    shop.push(SHOP | {"goldgate.toml": PYTHON + WITHHOLD * withholds})
    kept = [case for case in CASES if case["id"] != "edited"]
    done = gate(shop, GUESS | {"evals/cases.jsonl": kept, "goldgate.toml": PYTHON})

    assert done.result == (1, "blocked")
    assert set(done.outputs["regressed"].split(",")) == {case["id"] for case in kept}
    if not withholds:
        assert all(WORD in each for each in published(done, github)[:-1])
        return
    assert_withheld(done, github)
    [comment] = github.bodies()
    for told in ("fails `must_not_call`", "fails `rubric`", "`prompt.md` line 1", "+ Guess."):
        assert told in comment
    assert "`edited` falls from" in comment
    assert comment.count("on your own machine") == 1


@pytest.mark.slow
def test_the_issues_of_drift_and_of_a_push_that_breaks_cases(shop, github):
    cases = [case for case in CASES if case["id"] in ("asks", "crashes", "calls", "state")]
    cases.append({"id": "holds", "input": "holds", "must_match": "."})
    shop.push(SHOP | {"goldgate.toml": PYTHON + WITHHOLD, "evals/cases.jsonl": cases})
    assert_withheld(shop.record(**FILES), github)
    (shop.folder / "outside").touch()
    assert_withheld(shop.job("schedule", {}, **FILES), github)
    (shop.folder / "outside").unlink()
    assert_withheld(shop.land(GUESS, **FILES), github)
    assert ["`calls`" in issue["body"] for issue in github.issues] == [True, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "told"),
    [
        ('command = "cat", setup = "echo $WORD.py:1: $WORD; false"', "`setup` failed; mend it"),
        ('start = "echo $WORD; false"', "withheld"),
        ('command = "echo $WORD >&2; false"', "withheld"),
    ],
)
def test_an_agent_that_never_answers_where_only_head_withholds(shop, github, agent, told):
    settings = f"[suites.shop]\nagent = {{ {agent} }}\n"
    shop.push(SHOP | {"goldgate.toml": settings, "evals/cases.jsonl": CASES[:2]})
    done = gate(shop, GUESS | {"goldgate.toml": settings + WITHHOLD})
    assert done.result == (3, "inconclusive") and told in done.summary
    assert_withheld(done, github)


def test_a_bug_shows_its_place_but_not_its_message(hosted, github, monkeypatch):
    def fail(*_, **__):
        raise KeyError(WORD)

    monkeypatch.setattr("goldgate.github.activities.check", fail)
    hosted.push({"goldgate.toml": SETTINGS + WITHHOLD})
    done = hosted.gate(hosted.pull(BREAK), **FILES)
    assert done.status == 3 and "KeyError" in done.log and "activities.py" in done.log
    assert_withheld(done, github)


def test_only_the_fields_that_hold_answers_have_no_rule():
    dropped = {kind: {*kind.__struct_fields__} - rules.keys() for kind, rules in RULES.items()}
    assert {kind: names for kind, names in dropped.items() if names} == {
        Report: {"traces"},
        CaseReport: {"question", "base_answer", "head_answer"},
    }
