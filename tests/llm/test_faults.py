import asyncio

import pytest

from goldgate.records.errors import BudgetSpent, ServiceDown
from tests.judge.judging import CHEAP, STRICT, Bench, item, items
from tests.standins.anthropic import HTML, error
from tests.standins.server import HANG, RESET, Reply

pytestmark = pytest.mark.usefixtures("quick_retries")

FAULTS = {
    "429": error(429),
    "529": error(529),
    "500": error(500),
    "reset": RESET,
    "html": HTML,
    "html 502": Reply("<html>", 502),
    "other json": Reply({"status": "ok"}),
}


@pytest.fixture
def quick_pings(monkeypatch):
    monkeypatch.setattr("goldgate.llm.endpoint.QUIET", 0.5)


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_passing_fault_is_retried(project, anthropic, fault):
    anthropic.faults += [fault, fault]
    grade = Bench(project).grade()
    assert (grade.status, grade.graded_by) == ("pass", CHEAP)


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_dead_service_is_one_message_that_names_it(project, anthropic, fault):
    anthropic.handle = lambda _: fault
    outcomes = Bench(project).run(
        lambda judge: asyncio.gather(
            *(judge.grade(*one) for one in items(8)), return_exceptions=True
        )
    )
    assert all(isinstance(outcome, ServiceDown) for outcome in outcomes)
    (message,) = set(map(str, outcomes))
    assert "on the Anthropic API is not answering" in message


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (error(401, "invalid key"), "check `ANTHROPIC_API_KEY`"),
        (error(403), "check `ANTHROPIC_API_KEY`"),
        (error(429, code="enforced_spend_limit_reached"), "raise the limit"),
        (error(400, "Your credit balance is too low"), "add credit"),
        (error(404, "model"), r"check the models under `\[judge\]`"),
    ],
)
def test_what_a_retry_cannot_mend_ends_the_run_at_once(project, anthropic, reply, advice):
    anthropic.handle = lambda _: reply
    with pytest.raises(ServiceDown, match=advice):
        Bench(project, concurrency=2).grade_all(items(60))
    assert len(anthropic.requests) <= 2


def test_a_misspelt_cheap_model_does_not_send_everything_to_the_strict_one(project, anthropic):
    with pytest.raises(ServiceDown, match=r"`claude-hiaku-5-5` .* was not found"):
        Bench(project, cheap="claude-hiaku-5-5").grade()
    assert not anthropic.judged


@pytest.mark.parametrize("key", [None, ""])
def test_a_missing_key_says_where_to_put_one(project, anthropic, monkeypatch, tmp_path, key):
    monkeypatch.setenv("HOME", str(tmp_path))  # where the SDK would look for a saved profile
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    if key is not None:
        monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    with pytest.raises(ServiceDown, match="set `ANTHROPIC_API_KEY`"):
        Bench(project).grade_all(items(3))
    assert not anthropic.requests


def test_a_huge_retry_after_is_not_waited_for(project, anthropic):
    anthropic.handle = lambda _: error(429, retry_after=86400)
    with pytest.raises(ServiceDown, match="asks for a wait of 86400 s"):
        Bench(project).grade()


def test_a_request_that_is_always_invalid_is_one_message(project, anthropic):
    anthropic.judge = lambda _: error(400, "output_config is not supported")
    with pytest.raises(ServiceDown, match="always rejected the request"):
        Bench(project).grade_all(items(12))


def test_one_oversized_answer_is_an_error_of_its_own(project, anthropic):
    anthropic.judge = lambda asked: error(413, "too large") if asked.answer == "huge" else True
    huge, other = Bench(project).grade_all([item("huge"), item()])
    assert (huge.status, other.status) == ("error", "pass")
    assert "too large" in huge.reason


@pytest.mark.slow
def test_a_hung_judge_is_found_by_a_ping(project, anthropic, quick_pings, monkeypatch):
    monkeypatch.setattr("goldgate.llm.endpoint.LAST_CHANCE", 0.1)
    anthropic.handle = lambda _: HANG
    with pytest.raises(ServiceDown, match=r"is not answering \(silent for"):
        Bench(project).grade_all(items(40))


@pytest.mark.slow
def test_a_judge_that_hangs_midway_is_found_too(project, anthropic, quick_pings, monkeypatch):
    monkeypatch.setattr("goldgate.llm.endpoint.LAST_CHANCE", 0.1)
    anthropic.latency = lambda _: 600 if len(anthropic.answered) > 3 else 0
    with pytest.raises(ServiceDown, match="silent for"):
        Bench(project, concurrency=2).grade_all(items(10))


@pytest.mark.slow
def test_slow_thinking_is_not_taken_for_a_hang(project, anthropic, quick_pings):
    anthropic.latency = lambda body: 0 if body["max_tokens"] == 1 else 1.0
    assert Bench(project).grade().graded_by == CHEAP
    assert any(body["max_tokens"] == 1 for body in anthropic.answered)


@pytest.mark.parametrize("fault", [HANG, error(529)], ids=["hang", "529"])
@pytest.mark.slow
def test_the_strict_judge_stands_in_for_a_dead_cheap_one(project, anthropic, quick_pings, fault):
    serve = anthropic.handle
    anthropic.handle = lambda request: fault if request.json["model"] == CHEAP else serve(request)
    grades = Bench(project).grade_all(items(8))
    assert {(grade.status, grade.graded_by) for grade in grades} == {("pass", STRICT)}


@pytest.mark.slow
def test_a_judge_that_takes_four_at_once_loses_nothing(project, anthropic):
    anthropic.most_at_once, anthropic.latency = 4, 0.02
    grades = Bench(project).grade_all(items(60))
    assert {(grade.status, grade.graded_by) for grade in grades} == {("pass", CHEAP)}


def test_a_spent_budget_stops_the_queue_and_keeps_what_was_paid_for(project, anthropic):
    with pytest.raises(BudgetSpent, match="max_cost_usd"):
        Bench(project, budget=0.001, concurrency=2).grade_all(items(40))
    assert len(anthropic.judged) in (6, 7)  # at $0.00018 each, and one more may be in flight
    Bench(project).grade_all(items(40))
    assert len(anthropic.judged) == 40
