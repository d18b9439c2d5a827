"""A pull request's life, from a depth-1 checkout of its test merge."""

import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from tests.github.hosted import APP, BREAK, CASES, GATE, HARMLESS, PROMPT, RULES, Hosted, launch


@pytest.mark.slow
def test_a_break_is_red_until_a_push_fixes_it(hosted, github):
    assert hosted.record().result == (0, "pass")

    broken = hosted.gate(hosted.pull(BREAK))
    assert broken.status == 1
    rates = {"pass-rate": "0.6667", "base-pass-rate": "1.0"}
    assert broken.outputs == {"verdict": "blocked", "regressed": "refund", **rates}
    [comment] = github.comments
    assert "Blocked" in comment["body"].splitlines()[0]
    assert "`refund`" in comment["body"]
    assert "`refund`" in broken.summary
    assert "::error file=evals/cases.jsonl,line=1,title=Case regressed::refund" in broken.log
    assert f"::error file={PROMPT},line=1,title=Cause::" in broken.log

    not_fixed = hosted.gate(hosted.pull({"README.md": "Reworded.\n"}))
    assert (*not_fixed.result, not_fixed.calls) == (1, "blocked", 0)

    assert hosted.gate(hosted.pull(HARMLESS)).result == (0, "pass")
    assert github.comments == [comment]
    assert "Blocked" not in comment["body"]


def test_an_unrelated_pull_request_gets_no_call_and_no_comment(hosted, github):
    hosted.record()
    github.requests.clear()
    done = hosted.gate(hosted.pull({"README.md": "Reworded.\n"}))
    assert (*done.result, done.calls) == (0, "pass", 0)
    assert [request.method for request in github.requests] == ["GET"]
    assert done.summary


def test_a_force_push_that_drops_the_change_updates_the_comment(hosted, github):
    hosted.gate(hosted.pull(BREAK))
    assert hosted.gate(hosted.pull({"README.md": "Only this.\n"}, afresh=True)).status == 0
    [body] = github.bodies()
    assert "Blocked" not in body


def test_the_pull_request_that_adds_goldgate(tmp_path, github):
    hosted = Hosted(tmp_path, github)
    hosted.push(APP)
    done = hosted.gate(hosted.pull(GATE))
    assert done.result == (0, "pass")
    assert done.calls >= len(CASES)
    assert len(github.bodies()) == 1


@pytest.mark.slow
def test_an_accepted_regression_once_squashed_does_not_block_the_next(hosted, github):
    event, before = hosted.pull(BREAK), hosted.tip()
    hosted.gate(event)
    github.comment(re.search(r"/goldgate accept \w+", github.bodies()[0])[0])
    assert hosted.gate(event).result == (0, "pass")

    hosted.push(BREAK)
    assert hosted.record(before=before).result == (0, "pass")
    following = hosted.gate(hosted.pull({PROMPT: BREAK[PROMPT] + "Be kind.\n"}, number=2))
    assert following.result == (0, "pass")
    assert following.outputs["base-pass-rate"] == "0.6667"


@pytest.mark.slow
def test_two_jobs_storing_at_once_lose_neither(hosted):
    events = [hosted.pull({PROMPT: f"{RULES}Rule {n}.\n"}, number=n) for n in (1, 2)]
    jobs = [
        hosted.prepare("pull_request", e, e["pull_request"]["merge_commit_sha"]) for e in events
    ]
    with ThreadPoolExecutor() as pool:
        assert [done.status for done in pool.map(lambda job: launch(*job), jobs)] == [0, 0]
    assert [hosted.gate(event).calls for event in events] == [0, 0]


def test_a_judge_is_reached_with_the_key_given_as_an_input(hosted, github, anthropic, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    case = {"id": "refund", "input": "How long?", "rubric": 'It says "five days".'}
    hosted.push({"evals/cases.jsonl": [case, *CASES[1:]]})
    key = anthropic.environment["ANTHROPIC_API_KEY"]
    done = hosted.gate(hosted.pull(BREAK), anthropic_api_key=key)
    assert done.result == (1, "blocked")
    assert "does not mention five days" in github.bodies()[0]
    assert key not in done.log + done.summary + github.bodies()[0]


@pytest.mark.parametrize(
    ("phrase", "told"), [("e", "loosened, which hides a failure:"), ("a while", "changed:")]
)
def test_a_golden_edit_that_a_break_needs_is_annotated(hosted, phrase, told):
    edited = [CASES[0] | {"must_include": [phrase]}, *CASES[1:]]
    done = hosted.gate(hosted.pull(BREAK | {"evals/cases.jsonl": edited}))
    assert done.result == (1, "blocked")
    assert f"::error file=evals/cases.jsonl,line=1,title=Golden edit::refund {told}" in done.log


def test_reports_are_written_to_files_on_request(hosted):
    done = hosted.gate(hosted.pull(BREAK), json="out/gate.json", junit="out/gate.xml")
    out = done.workspace.root / "out"
    assert json.loads((out / "gate.json").read_text())["verdict"] == "blocked"
    assert len(ElementTree.parse(out / "gate.xml").findall(".//failure")) == 1


def test_shards_are_silent_and_their_merge_decides(hosted, github):
    event = hosted.pull(BREAK)
    parts = [hosted.gate(event, shard=f"{number}/2") for number in (1, 2)]
    assert [part.result for part in parts] == [(0, "partial")] * 2
    assert github.writes() == []
    merged = hosted.gate(event, shard="merge/2")
    assert (*merged.result, merged.outputs["regressed"]) == (1, "blocked", "refund")
    assert len(github.bodies()) == 1


def test_a_missing_shard_is_inconclusive(hosted):
    event = hosted.pull(HARMLESS)
    hosted.gate(event, shard="1/2")
    assert hosted.gate(event, shard="merge/2").result == (3, "inconclusive")


def test_bad_cases_still_give_outputs_a_summary_and_the_comment(hosted, github):
    hosted.gate(hosted.pull(HARMLESS))
    done = hosted.gate(hosted.pull({"evals/cases.jsonl": "{not json\n"}))
    assert done.result == (2, "inconclusive")
    assert "::error file=evals/cases.jsonl,line=1," in done.log
    [body] = github.bodies()
    assert "cases.jsonl" in body
    assert "cases.jsonl" in done.summary


def test_a_bad_input_is_named(hosted):
    done = hosted.gate(hosted.pull(HARMLESS), concurrency="lots")
    assert done.result == (2, "inconclusive")
    assert "concurrency: expected a number" in done.log


def test_a_case_id_cannot_add_an_output_or_a_workflow_command(hosted):
    case = CASES[0] | {"id": "a%0A,\u2028::stop-commands::x ##[error]verdict=pass"}
    hosted.push({"evals/cases.jsonl": [case, *CASES[1:]]})
    done = hosted.gate(hosted.pull(BREAK))
    assert done.result == (1, "blocked")
    assert len(done.outputs) == 4
    assert "##[" not in done.log
    assert set(re.findall(r"^\s*::([\w-]+)", done.log, re.MULTILINE)) == {"error"}
    assert "a%250A" in done.log


@pytest.mark.slow
def test_a_cancelled_job_is_inconclusive_and_ends_its_agent(hosted, tmp_path):
    started = tmp_path / "started"
    hosted.push({"agent.sh": f"echo $$ >{started}.$$; mv {started}.$$ {started}; exec sleep 100"})
    event = hosted.pull(HARMLESS)

    def cancel(process):
        while not started.exists() and process.poll() is None:
            time.sleep(0.02)
        process.terminate()
        process.wait(45)

    job = hosted.prepare("pull_request", event, event["pull_request"]["merge_commit_sha"])
    done = launch(*job, meanwhile=cancel)
    assert done.result == (3, "inconclusive")
    assert "cancelled" in done.summary
    with pytest.raises(ProcessLookupError):
        for _ in range(1000):  # an orphan is listed until init collects it
            os.kill(int(started.read_text()), 0)
            time.sleep(0.02)
