import asyncio
import subprocess
import sys
import threading

import pytest

from goldgate.records.errors import BudgetSpent, ServiceDown
from tests.judge.judging import CHEAP, STRICT, Bench, case, item, items
from tests.standins.anthropic import Asked, error
from tests.standins.server import RESET

MIXED = [item("退款 refund 1"), item("No."), item("refund 2"), item("Never."), item("No.")]
STATUSES = ["pass", "fail", "pass", "fail", "fail"]


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr("goldgate.llm.batches.FIRST_POLL", 0.01)


def prefetch(bench, given, earlier=()):
    ids = []
    bench.run(lambda judge: judge.prefetch(given, earlier, ids.append))
    return ids


def contents(anthropic):
    asked = [[Asked(entry["params"]) for entry in batch] for batch in anthropic.batches.values()]
    return [(batch[0].model, [each.answer for each in batch]) for batch in asked]


def test_both_rungs_go_through_batches_at_half_price(project, anthropic):
    bench = Bench(project)
    assert prefetch(bench, MIXED) == list(anthropic.batches)
    assert contents(anthropic) == [
        (CHEAP, ["退款 refund 1", "No.", "refund 2", "Never."]),
        (STRICT, ["No.", "Never."]),
    ]
    assert bench.cost == pytest.approx((4 * 0.00018 + 2 * 0.0072) / 2)
    # The stand-in returns results backwards.
    assert [grade.status for grade in bench.grade_all(MIXED)] == STATUSES
    assert not anthropic.judged
    assert prefetch(bench, MIXED) == []


def test_only_errored_expired_and_unreadable_entries_are_asked_directly(project, anthropic):
    outcomes = {(CHEAP, "refund 2"): "errored", (STRICT, "No."): "expired"}
    anthropic.batch_outcome = lambda asked: outcomes.get((asked.model, asked.answer), "succeeded")
    honest = anthropic.judge
    anthropic.judge = lambda asked: "Hmm." if "退款" in asked.answer else honest(asked)
    bench = Bench(project)
    prefetch(bench, MIXED)
    anthropic.judge = honest
    assert [grade.status for grade in bench.grade_all(MIXED)] == STATUSES
    direct = {(asked.model, asked.answer) for asked in anthropic.judged}
    assert direct == {*outcomes, (CHEAP, "退款 refund 1")}


@pytest.mark.parametrize("stopped_at", [1, 2], ids=["cheap batch", "strict batch"])
def test_a_stopped_run_resumes_its_batch_and_pays_once(project, anthropic, stopped_at):
    ids = []

    async def stopped(judge):
        def note(batch):
            ids.append(batch)
            if len(ids) == stopped_at:
                task.cancel()

        task = asyncio.create_task(judge.prefetch(MIXED, [], note))
        await asyncio.wait([task])

    bench = Bench(project)
    bench.run(stopped)
    first = bench.cost
    prefetch(bench, MIXED, ids)
    assert [model for model, _ in contents(anthropic)] == [CHEAP, STRICT]
    assert first + bench.cost == pytest.approx((4 * 0.00018 + 2 * 0.0072) / 2)


def test_a_batch_is_left_at_its_deadline_for_a_later_run(project, anthropic):
    anthropic.batches_end = False
    with pytest.raises(ServiceDown, match="the next run resumes it"):
        prefetch(Bench(project, batch_timeout=0.05), [item()])
    anthropic.batches_end = True
    assert prefetch(bench := Bench(project), [item()], list(anthropic.batches)) == []
    assert (bench.grade().status, anthropic.judged) == ("pass", [])


def test_a_batch_is_polled_until_it_ends_through_faults(project, anthropic, quick_retries):
    serve = anthropic.handle

    def handle(request):
        anthropic.batches_end = len(anthropic.requests) > 5
        return RESET if len(anthropic.requests) == 3 else serve(request)

    anthropic.handle = handle
    bench = Bench(project)
    prefetch(bench, [item()])
    assert (bench.grade().status, anthropic.judged) == ("pass", [])


def test_a_batch_that_the_service_has_dropped_is_sent_anew(project, anthropic):
    assert len(prefetch(Bench(project), [item()], ["msgbatch_gone"])) == 1


@pytest.mark.parametrize("fault", [RESET, error(500)])
def test_a_submission_that_may_have_arrived_is_not_repeated(project, anthropic, fault):
    anthropic.faults.append(fault)
    with pytest.raises(ServiceDown, match="did not confirm the batch"):
        prefetch(Bench(project), MIXED)
    assert len(anthropic.requests) == 1


def test_a_batch_beyond_the_budget_is_not_sent(project, anthropic):
    with pytest.raises(BudgetSpent, match="too small for a batch"):
        prefetch(Bench(project, budget=0.001), items(100))
    assert not anthropic.requests


def test_more_than_a_batch_can_hold_is_split(project, anthropic, monkeypatch):
    monkeypatch.setattr("goldgate.llm.batches.MOST_REQUESTS", 2)
    prefetch(Bench(project), items(5))
    assert [len(batch) for batch in anthropic.batches.values()] == [2, 2, 1]


@pytest.mark.slow
def test_run_batch_survives_kill_without_paying_twice(project, anthropic):
    anthropic.agent = lambda body: f"{body['messages'][0]['content']} #{len(anthropic.answered)}"
    cases = [case("退款/1"), case("refund 2"), case("refund " + "x" * 80)]
    settings = '[suites.s]\nagent = { prompt = "system.md", model = "claude-sonnet-5-6" }'
    project.commit({"goldgate.toml": settings, "system.md": "Help.", "evals/cases.jsonl": cases})
    polled, serve = threading.Event(), anthropic.handle

    def handle(request):
        if request.method == "GET":
            polled.set()
        return serve(request)

    anthropic.handle, anthropic.batches_end = handle, False
    with subprocess.Popen([sys.executable, "-m", "goldgate", "run", "--batch"]) as process:
        try:
            assert polled.wait(120)
        finally:
            process.kill()

    anthropic.batches_end = True
    report = project.json("run", "--batch")
    assert [each["head"]["passed"] for each in report["cases"]] == [0, 1, 1]
    assert [(model, len(asked)) for model, asked in contents(anthropic)] == [
        (CHEAP, 3),
        (STRICT, 1),
    ]
    assert len(anthropic.answered) == 3  # the agent's, all before the kill
