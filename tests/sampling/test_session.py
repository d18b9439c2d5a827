"""What the suites of one command share: new runs, the totals, and saving whatever happens."""

import pytest
from msgspec.structs import replace

from goldgate.records.answers import Answer, ModelCall
from goldgate.records.errors import BudgetSpent, ServiceDown
from goldgate.records.report import Saved
from goldgate.sampling.session import Session
from goldgate.suite.shards import parse_shard
from tests.sampling.bench import opened
from tests.sampling.records import run
from tests.toy import SETTINGS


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


def test_only_the_same_agent_at_the_same_revision_shares_a_runner(suite, toy):
    session, tree, agent = suite.session, suite.surface.tree, suite.surface.suite.agent
    later = session.job.repo.tree(toy.project.commit({"prompt.md": "Be brief."}))
    assert session.runner(tree, agent) is suite.runner
    assert session.runner(tree, replace(agent, python="app:other")).agent.python == "app:other"
    assert session.runner(later, agent).tree is later


@pytest.mark.slow
@pytest.mark.parametrize(
    ("publish", "allowed", "withholds", "published"),
    [
        (True, "true", False, ["p"]),
        (True, "false", False, [""]),
        (True, "true", True, [""]),
        (False, "true", False, []),
    ],
)
def test_a_run_reaches_origin_only_from_a_job_and_its_answers_only_if_both_sides_allow(
    toy, tmp_path, publish, allowed, withholds, published
):
    async def nothing():
        pass

    toy.start({"goldgate.toml": f"{SETTINGS}[store]\npublish_answers = {allowed}\n"}, record=False)
    toy.project.git("init", "-q", "--bare", str(tmp_path / "origin.git"))
    toy.project.git("remote", "add", "origin", str(tmp_path / "origin.git"))
    with opened(toy.project.root, publish=publish) as suite:
        job, rules, stored = suite.session.job, suite.session.rules, suite.session.stored_runs
        session = Session(job, rules, stored, 8, withholds_answers=withholds)
        session.save_from(lambda: run({"topic0": "p"}))
        session.run_all([nothing])
        stored.store.remove(stored.store.listing())
    with opened(toy.project.root, publish=True) as suite:
        found = suite.session.stored_runs.newest_baselines("toy")
    assert [each.trials[0].answer.output for each in found] == published
