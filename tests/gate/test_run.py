"""What `goldgate run` concludes and stores."""

import pytest

from goldgate.gate.run import run
from goldgate.records.tally import Tally
from tests.gate.stored import problems
from tests.sampling.bench import opened
from tests.toy import APP, TOPICS, cases, prompt


@pytest.mark.parametrize(
    ("threshold", "verdict", "blockers"),
    [(None, "blocked", []), (7 / 8, "pass", []), (0.9, "blocked", [("under threshold", ())])],
)
def test_any_failure_is_red_unless_a_threshold_allows_it(stored, threshold, verdict, blockers):
    stored.ungraded({"topic0": "f"})
    report = run(stored.job, threshold=threshold, batch=True)
    assert (report.verdict, problems(report), report.spending) == (verdict, blockers, [])


def test_a_run_takes_the_first_cases_and_so_many_trials_of_each(stored):
    stored.ungraded()
    report = run(stored.job, limit=2, trials=4, batch=True)
    assert [(row.id, row.head) for row in report.cases] == [(n, Tally(4, 4)) for n in TOPICS[:2]]


def test_only_a_batch_takes_up_the_answers_of_a_run_that_was_cut_short(stored):
    stored.ungraded()
    assert run(stored.job, limit=1).spending


def stored_as(toy, files):
    toy.project.write(files)
    toy.project.goldgate("run", "--limit", "1")
    with opened(toy.project.root) as suite:
        store = suite.session.stored_runs.store
        newest = store.run(max(store.listing()))
    return newest.role, newest.dirty


@pytest.mark.slow
def test_a_run_is_stored_as_dirty_if_its_cases_or_its_agent_are_not_the_commits(toy):
    toy.start(record=False)
    assert stored_as(toy, {"README.md": "No part of the agent."}) == ("baseline", False)
    assert stored_as(toy, {"evals/cases.jsonl": cases(topic7=None)}) == ("baseline", True)
    assert stored_as(toy, {"prompt.md": prompt(topic7="other")}) == ("local", True)


@pytest.mark.slow
def test_a_run_that_turns_out_to_read_an_uncommitted_file_is_local_and_dirty(toy):
    toy.start({"app.py": APP.replace("prompt.md", "mine.md")}, record=False)
    assert stored_as(toy, {"mine.md": prompt()}) == ("local", True)


def test_a_batch_that_was_paid_for_stays_on_record(stored):
    stored.ungraded(batches=["paid"])
    run(stored.job, batch=True)
    assert (stored.newest("baseline").complete, stored.newest("baseline").batches) == (
        True,
        ["paid"],
    )


def test_a_run_keeps_its_trials_as_far_apart_as_the_baseline_had_to(stored):
    stored.add(stored.after, "ppp", isolation="one at a time")
    run(stored.job, limit=1)
    assert stored.newest("baseline").isolation == "one at a time"
