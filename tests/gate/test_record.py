"""Recording a run of one revision, and the report on it."""

import dataclasses
from functools import partial

import pytest
from msgspec.structs import replace

from goldgate.gate.drift import watch_drift
from goldgate.gate.push import record_push
from goldgate.gate.record import report_of
from goldgate.gate.results import CaseResult, SuiteResult
from goldgate.gate.run import run
from goldgate.records.report import CaseScore, ScoreMean
from goldgate.sampling.job import Totals
from tests.gate.stored import outcomes, problems
from tests.sampling.records import case, trial
from tests.standins.server import Reply, Server
from tests.toy import SETTINGS, TOPICS, prompt


def test_a_score_is_the_mean_of_its_cases_means_with_the_lowest_case_first(edited_toy):
    full, half = trial(scores={"recall": 1}), trial(scores={"recall": 0.5})
    half = replace(half, grade=replace(half.grade, missed={"recall": ("terms",)}))
    own = {"a": [full], "b": [full, half, trial("c")], "unscored": [trial()]}
    cases = [CaseResult(case(name), "", "passing", (), trials) for name, trials in own.items()]
    report = report_of("run", edited_toy.session.rules, [SuiteResult("toy", cases)], Totals())
    expected = CaseScore("b", 0.75, ("terms",)), CaseScore("a", 1)
    assert report.score_means == [ScoreMean("toy", "recall", 0.875, expected)]


JOBS = pytest.mark.parametrize(
    "work",
    [partial(record_push, before=None), partial(watch_drift, batch=False)],
    ids=["push", "night"],
)


@JOBS
def test_a_server_that_holds_another_commit_gives_no_baseline(toy, ci, work):
    with Server(lambda request: Reply({"output": "right", "revision": "0123abcd"})) as server:
        toy.start({"goldgate.toml": f'[suites.toy]\nagent.url = "{server.url}"\n'}, record=False)
        assert ci(work).verdict == "inconclusive"


@JOBS
def test_a_job_reads_the_settings_file_that_it_is_given(toy, ci, work):
    toy.start({"other.toml": SETTINGS.replace("toy", "other")}, record=False)
    report = ci(lambda job: work(dataclasses.replace(job, config="other.toml")))
    assert (report.config, report.cases[0].suite) == ("other.toml", "other")


@pytest.mark.slow
@pytest.mark.parametrize(
    "work",
    [partial(run, baseline=True, batch=True), partial(watch_drift, batch=True)],
    ids=["run", "night"],
)
def test_a_first_baseline_can_be_judged_at_the_price_of_a_batch(toy, ci, anthropic, work):
    judged = {"id": "a", "input": "topic0", "rubric": 'Says "right".'}
    toy.start({"evals/cases.jsonl": [judged]}, record=False)
    assert (ci(work).verdict, len(anthropic.batches), anthropic.judged) == ("pass", 1, [])


@pytest.mark.slow
def test_a_crash_leaves_a_run_undecided_and_is_a_failure_in_a_baseline(toy, ci):
    toy.start({"prompt.md": prompt(topic0="CRASH")}, record=False)
    report = ci(run)
    assert (report.verdict, outcomes(report)) == ("inconclusive", {"topic0": "errored"})
    toy.project.commit({"prompt.md": prompt(topic0="CRASH") + "Be brief.\n"})
    assert outcomes(ci(partial(record_push, before=None))) == {"topic0": "failing"}


@pytest.mark.slow
def test_a_first_baseline_in_which_every_case_crashes_is_inconclusive(toy, ci):
    toy.start({"prompt.md": prompt(**dict.fromkeys(TOPICS, "CRASH"))}, record=False)
    report = ci(partial(record_push, before=None))
    assert problems(report) == [("mostly crashes", tuple(TOPICS))]
