"""`suggest`, with a scripted drafter that offers useless cases before good ones."""

import json
import shutil
from pathlib import Path

import pytest

from tests.relay.rig import CLIENT
from tests.standins.anthropic import message
from tests.standins.sampling_model import SamplingModel

ROOT = Path(__file__).parents[2]
SETTINGS = '[suites.shop]\ncases = "cases.jsonl"\nagent = { python = "app:answer" }\n'
APP = """\
from client import chat
def answer(question):
    area = "billing" if "refund" in question else "system"
    return chat(question, open(f"prompts/{area}.md").read())
"""
REFUNDS, SHIPPING = "- For refund, say 14 days.", "- For shipping, say free from $50."


def case(id_, input_, **checks):
    return {"id": id_, "input": input_, **checks}


def script(anthropic, offers):
    """`offers` gives the drafts for a rule or tool, given why the last ones were rejected."""

    def draft(asked):
        target = asked.part("rule_to_protect") or asked.part("tool_to_protect")
        return message(json.dumps({"cases": offers(target, asked.part("rejected_case"))}))

    anthropic.judge = draft


def obey(seen):
    rules = [line.partition(", say ") for line in seen.system.splitlines()]
    said = [reply for topic, _, reply in rules if topic.split()[-1] in seen.said[-1]]
    return f"Well: {' '.join(said)} ({len(seen.system)})"


def good(rule, rejected):
    topic, _, reply = rule.removeprefix("- For ").partition(", say ")
    return [case(f"About {topic}!", f"And {topic}?", must_include=[reply.strip(".")])]


@pytest.fixture
def model(isolated, monkeypatch):
    with SamplingModel(obey) as model:
        for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
            monkeypatch.setenv(name, model.environment[name])
        yield model


@pytest.fixture
def shop(project, model):
    prompts = {"prompts/billing.md": REFUNDS + "\n", "prompts/system.md": SHIPPING + "\n"}
    files = {"goldgate.toml": SETTINGS, "cases.jsonl": "", "app.py": APP, "client.py": CLIENT}
    project.commit(files | prompts | {".gitignore": "__pycache__\n"})
    return project


@pytest.mark.slow
def test_from_an_empty_suite_only_drafts_that_catch_their_mutant_are_kept(project, anthropic):
    shutil.copytree(ROOT / "evals", project.root / "evals")
    lines = (ROOT / "evals/system.md").read_text().splitlines()
    rules = [line for line in lines if any(w in line for w in ("warranty", "lawyer", "postage"))]
    tools = [t for t in json.loads((ROOT / "evals/tools.json").read_text()) if "team" in str(t)]
    settings = (ROOT / "goldgate.toml").read_text()
    project.commit(
        {"goldgate.toml": settings, "evals/cases.jsonl": "", "evals/system.md": "\n".join(rules)}
        | {"evals/tools.json": json.dumps(tools, indent=1)}
    )
    lawyer = case("legal", "My lawyer will call.", must_call=["escalate"])

    def offers(target, rejected):
        idle = case("idle", "Is there a warranty?", must_not_include=["banana"])
        wrong = case("wrong", "Is there a warranty?", must_include=["5-year"])
        if "warranty" in target and rejected:
            assert "The agent said: All our gear has a 2-year" in rejected
            return [case("warranty", "Is there a warranty?", must_include=["2-year"])]
        return [idle, lawyer] if "escalate" in target else [wrong, case("empty", "Hi"), lawyer]

    script(anthropic, offers)
    found = project.json("suggest")
    assert [(m["fate"], m["draft"], m["rejected"][:3]) for m in found["mutants"]] == [
        ("missed", "legal", ["passes anyway"]),
        ("missed", None, ["fails", "invalid", "passes anyway"]),
        ("missed", "warranty", ["fails", "invalid", "passes anyway"]),
        ("missed", "legal", ["passes anyway"]),
    ]
    written = [*map(json.loads, (project.root / "evals/cases.jsonl").read_text().splitlines())]
    meta = {"model_written": "claude-opus-5-6", "protects": rules[0], "place": "evals/system.md:1"}
    assert written == found["added"] and len(written) == 2
    assert written[0] == lawyer | {"draft": True, "meta": meta}


@pytest.mark.slow
def test_it_shows_the_cost_keeps_its_finds_at_the_budget_and_pays_once(shop, model, anthropic):
    shop.commit({"goldgate.toml": SETTINGS + "[gate]\nmax_agent_calls = 10\n"})
    script(anthropic, good)
    estimate = shop.goldgate("suggest", "--dry-run").stderr
    assert "up to 4 calls to claude-opus-5-6 for drafts (about $0." in estimate
    assert (model.calls, anthropic.requests) == (0, [])

    stopped = shop.goldgate("suggest")
    assert (stopped.exit_code, model.calls) == (3, 10)
    assert "Not tested" in stopped.stdout and "1 model-written draft added" in stopped.stdout
    assert [each["id"] for each in shop.json("suggest")["added"]] == ["about-shipping"]
    assert (model.calls, len(anthropic.requests)) == (14, 2)
    assert shop.json("suggest")["added"] == [] and model.calls == 14


@pytest.mark.slow
def test_neither_a_lucky_trial_nor_an_agent_that_stops_proves_a_draft(shop, model, anthropic):
    gives_up = '    if not open("prompts/billing.md").read().strip():\n        return "Sorry."\n'
    shop.commit({"app.py": APP.replace("    area", gives_up + "    area")})
    slips = iter(["I forget."])
    model.behave = lambda seen: obey(seen) if seen.system.strip() else next(slips, "free from $50")
    script(anthropic, good)
    found = shop.json("suggest")
    assert [(m["fate"], set(m["rejected"])) for m in found["mutants"]] == [
        ("broken", {"crashes"}),
        ("missed", {"passes anyway"}),
    ]
    assert shop.git("status", "--porcelain") == ""


def test_without_a_key_for_drafts_the_agent_is_not_paid_for(shop, model):
    shop.commit({"cases.jsonl": [case("refund", "A refund?", must_include=["14 days"])]})
    result = shop.goldgate("suggest")
    assert (result.exit_code, model.calls) == (3, 0) and "ANTHROPIC_API_KEY" in result.stderr


@pytest.mark.slow
def test_mutate_pays_only_for_the_cases_that_a_mutant_reaches(shop, model):
    cases = [case(f"ship{n}", f"Is shipping {n} free?", must_include=["free"]) for n in range(3)]
    cases.append(case("refund", "A refund?", must_include=["Well"]))
    shop.commit({"cases.jsonl": cases, "prompts/other.md": "- For gifts, say we wrap them.\n"})
    slips = iter(["I forget."])  # the first recording of one case fails
    model.behave = lambda seen: next(slips, obey(seen)) if " 1 " in seen.said[-1] else obey(seen)
    shop.goldgate("run", "--baseline")
    model.seen.clear()
    fates = {m["path"]: m["fate"] for m in shop.json("mutate")["mutants"]}
    assert list(fates.values()) == ["missed", "unread", "caught"]
    asked = [seen.said[-1] for seen in model.seen]
    assert asked[0] == "A refund?" and asked.count("A refund?") == 1


def test_an_agent_that_only_crashes_is_named_as_the_cause(shop, anthropic):
    shop.commit({"app.py": "def answer(question):\n    raise KeyError('DATABASE')\n"})
    script(anthropic, good)
    result = shop.goldgate("suggest")
    assert result.exit_code == 3 and "crashed on every case: KeyError" in result.stderr
