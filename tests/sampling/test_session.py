"""What the suites of one command share: new runs, the totals, and saving whatever happens."""

import pytest

from goldgate.records.answers import Answer, ModelCall
from goldgate.records.errors import BudgetSpent, ServiceDown
from goldgate.records.report import Saved
from goldgate.suite.shards import parse_shard
from tests.sampling.bench import opened


@pytest.fixture
def suite(toy):
    toy.start(record=False)
    with opened(toy.project.root, pull_request=7, branch="fix", shard=parse_shard("2/8")) as suite:
        yield suite


def test_a_checks_runs_belong_to_its_pull_request_and_a_baseline_to_none(suite):
    head, baseline = (suite.session.new_run(suite.surface, r, {}) for r in ("head", "baseline"))
    assert (head.pull_request, baseline.pull_request) == (7, None)
    assert (head.branch, head.shard, head.git_sha) == ("fix", (2, 8), suite.surface.tree.sha)
    assert (head.footprint, head.fingerprint) == (None, suite.surface.fingerprint)


def test_an_outage_or_a_spent_budget_ends_only_the_work_that_meets_it(suite):
    async def down():
        raise ServiceDown("it is down")

    async def spent():
        raise BudgetSpent("it is spent")

    async def replays():
        free = ModelCall("request", replayed="exact", cost_usd=0.25)
        for calls in ((free, ModelCall("live", cost_usd=9)), (free, free)):
            suite.session.count_replays(Answer(model_calls=calls))
        return "done"

    values, totals = suite.session.run_all([down, replays, spent])
    assert (values, totals.saved) == (["done"], Saved(3, 0.75))
    assert [problem.detail for problem in totals.problems] == ["it is down", "it is spent"]


def test_runs_are_saved_though_the_work_raises(suite):
    async def fails():
        suite.sampler().finish()
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        suite.session.run_all([fails])
    assert len(suite.session.stored_runs.store.listing("toy", "head")) == 1
