"""A judge's own server and key, which neither the agent nor a pull request gets to choose."""

import json

import pytest

from goldgate.records.errors import ServiceDown, UsageError
from tests.judge.judging import CHEAP, STRICT, Bench, item, label
from tests.judge.test_ladder_batches import MIXED, contents, prefetch
from tests.standins.anthropic import Anthropic, error, message
from tests.standins.other_providers import Gemini, OpenAI
from tests.suite.test_settings_file import parse
from tests.toy import SETTINGS, cases, prompt

KEY, OWN = "only-for-judging-7f3a9c", "${JUDGING}"
JUDGED = {"evals/cases.jsonl": cases(topic3={"rubric": 'Says "right".'})}
EDIT = {"prompt.md": prompt(topic3="quite right")}


@pytest.fixture(autouse=True)
def own_key(monkeypatch):
    monkeypatch.setenv("JUDGING", KEY)


@pytest.fixture
def own():
    with Anthropic(KEY) as server:
        yield server


def judged_at(server, key=OWN, more=""):
    judge = f'[judge]\nbase_url = "{server.url}"\napi_key = "{key}"\n'
    return {"goldgate.toml": SETTINGS + judge + more}


def keys(server):
    return {request.headers["authorization"].removeprefix("Bearer ") for request in server.requests}


@pytest.mark.parametrize("key", [OWN, None])
@pytest.mark.parametrize(
    ("model", "kind"),
    [(CHEAP, Anthropic), ("openai:gpt-5", OpenAI), ("gemini:gemini-3-pro", Gemini)],
)
def test_it_gets_nothing_that_is_meant_for_the_agent(project, monkeypatch, model, kind, key):
    for name in ("API_KEY", "AUTH_TOKEN", "WORKSPACE_ID", "ORG_ID", "PROJECT_ID"):
        for provider in ("ANTHROPIC", "OPENAI", "GOOGLE", "GEMINI"):
            monkeypatch.setenv(f"{provider}_{name}", "the-agents")
            monkeypatch.setenv(f"{provider}_CUSTOM_HEADERS", "x-gateway: the-agents")
    with kind() as server:
        server.key = KEY if key else "none"
        bench = Bench(project, cheap=model, strict=model, base_url=server.url, api_key=key)
        assert bench.grade().status == "pass"
    (headers,) = (str(request.headers) for request in server.requests)
    assert ("the-agents" in headers, KEY in headers) == (False, key is not None)


def test_each_judge_can_have_its_own(project, anthropic):
    with OpenAI() as azure:
        given = {"base_url": {"strict": azure.url}, "api_key": {"strict": OWN}}
        grade = Bench(project, strict="azure:our-gpt", **given).grade(item("No."))
    assert [each.model for each in grade.judgements] == [CHEAP, "azure:our-gpt"]
    assert azure.requests[0].headers["api-key"] == KEY and KEY not in keys(anthropic)


def test_verdicts_are_cached_by_server_and_not_by_key(project, anthropic, own):
    Bench(project).grade()
    for key in (OWN, "${ROTATED}"):
        Bench(project, base_url=own.url, api_key=key).grade()
    assert (len(anthropic.judged), len(own.judged)) == (1, 1)


def test_a_key_that_is_missing_or_wrong_is_named(project, own):
    with pytest.raises(ServiceDown, match=r"\$\{UNSET\}, which is not set"):
        Bench(project, base_url=own.url, api_key="${UNSET}").grade()
    own.faults.append(error(401))
    with pytest.raises(ServiceDown, match=r"check `judge\.api_key`"):
        Bench(project, base_url=own.url, api_key=OWN).grade()


def test_a_batch_is_resumed_where_it_was_made(project, anthropic, own, monkeypatch):
    monkeypatch.setattr("goldgate.llm.batches.FIRST_POLL", 0.01)
    bench = Bench(
        project, base_url={"strict": own.url}, api_key={"strict": OWN}, batch_timeout=0.01
    )
    own.batches_end = False
    with pytest.raises(ServiceDown, match="the next run resumes it"):
        prefetch(bench, MIXED)
    own.batches_end = True
    assert prefetch(bench, MIXED, list(own.batches)) == []
    assert contents(own) == [(STRICT, ["No.", "Never."])]


def test_the_simulated_user_is_asked_there_too(toy, anthropic, own):
    own.agent = lambda _: message("topic1")
    talk = {"id": "talk", "user": {"goal": "Ask.", "max_turns": 1}, "must_include": "right"}
    files = {"evals/cases.jsonl": [talk], "app.py": 'def answer(question): return "right"'}
    toy.start(judged_at(own) | files, record=False)
    assert toy.project.json("run")["pass_rate"]["head"] == 1.0
    assert (keys(own), anthropic.requests) == ({KEY}, [])


def test_a_prompt_agent_on_the_same_model_keeps_its_server(project, anthropic, own):
    anthropic.agent = lambda _: message("right")
    agent = f'[suites.s]\nagent = {{ prompt = "prompt.md", model = "{CHEAP}" }}\n'
    settings = judged_at(own)["goldgate.toml"].replace(SETTINGS, agent)
    project.commit(JUDGED | EDIT | {"goldgate.toml": settings})
    assert project.json("run")["pass_rate"]["head"] == 1.0
    assert (keys(own), len(own.requests), anthropic.judged) == ({KEY}, 1, [])
    assert KEY not in keys(anthropic)


def test_the_agent_is_not_given_the_key(toy, own):
    app = 'import os\ndef answer(question): return "wrong" if "JUDGING" in os.environ else "right"'
    toy.start(JUDGED | judged_at(own) | {"app.py": app}, record=False)
    assert toy.project.json("run")["pass_rate"]["head"] == 1.0


def test_the_key_is_masked_whatever_its_variable_is_called(toy, own):
    own.handle = lambda _: error(401, f"no such key: {KEY}")
    toy.start(JUDGED | judged_at(own), record=False)
    report = json.dumps(toy.project.json("run"))
    assert "no such key: [redacted]" in report and KEY not in report


@pytest.mark.parametrize("edits", ["block", "warn"])
def test_a_pull_request_is_judged_on_the_bases_server(toy, own, edits):
    gate = f'[gate]\ngolden_edits = "{edits}"\n'
    labels = {"evals/labels.jsonl": [label("a", "refund", True), label("b", "no", False)]}
    toy.start(JUDGED | labels | judged_at(own, more=gate), record=False)
    with Anthropic(KEY) as other:
        report = toy.check(EDIT | judged_at(other, more=gate))
    assert (other.requests, keys(own)) == ([], {KEY})
    assert report["verdict"] == {"block": "blocked", "warn": "pass"}[edits]
    assert "now sends the answers to another server" in json.dumps(report)
    assert "not used until the change is merged" in json.dumps(report)


@pytest.mark.parametrize(
    ("key", "models"),
    [("${OTHER}", ""), (OWN, 'cheap = "openai:a"\nstrict = "openai:b"\n')],
    ids=["another key", "another provider"],
)
def test_nor_is_a_new_judge_calibrated_on_its_own_terms(toy, own, monkeypatch, key, models):
    monkeypatch.setenv("OTHER", "another-secret-41b2")
    labels = {"evals/labels.jsonl": [label("a", "refund", True)]}
    toy.start(labels | judged_at(own), record=False)
    assert toy.check(judged_at(own, key, models))["verdict"] == "blocked"
    assert not own.requests


def test_but_another_model_on_the_same_server_is(toy, own):
    labels = {"evals/labels.jsonl": [label("a", "refund", True)]}
    toy.start(labels | judged_at(own), record=False)
    toy.check(judged_at(own, more='cheap = "claude-sonnet-5"\n'))
    assert (own.requests[0].json["model"], keys(own)) == ("claude-sonnet-5", {KEY})


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ('api_key = "written-out"', "name the variable that holds it"),
        ('base_url = "127.0.0.1:9"', "starts with https://"),
        ('base_url.third = "http://127.0.0.1:9"', "third"),
        ('cheap = "openai:a"\napi_key = "${K}"', "say whose it is"),
        ('base_url.cheap = "http://127.0.0.1:9"\napi_key = "${K}"', "say whose it is"),
        ('cheap = "a"\nstrict = "a"\napi_key.cheap = "${K}"', "one value for both"),
        ('cheap = "bedrock:a"\napi_key.cheap = "${K}"', "takes none"),
        ('cheap = "azure:a"\napi_key.cheap = "${K}"', "needs both"),
    ],
)
def test_settings_that_could_misdirect_a_key_are_errors(settings, problem):
    with pytest.raises(UsageError, match=rf"goldgate\.toml:\d.*{problem}") as raised:
        parse(f"[judge]\n{settings}\n")
    assert "written-out" not in str(raised.value)
