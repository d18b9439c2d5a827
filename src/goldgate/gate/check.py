"""`goldgate check` and `goldgate plan`. A check has three stages: plan, evaluate and verdict."""

import time
from functools import partial

from msgspec.structs import replace

from goldgate.changes.selection import Called
from goldgate.gate.plan import ALL_CASES, Choice, SuitePlan, make_plan
from goldgate.gate.results import bare_row
from goldgate.gate.verdict import opening, verdict
from goldgate.git.tree import Tree
from goldgate.records.report import Report
from goldgate.sampling.job import Job, Totals
from goldgate.sampling.stored_runs import StoredRuns


def check(
    job: Job,
    base: Tree,
    head: Tree,
    *,
    base_name: str | None = None,
    everything: bool = False,
    fresh: bool = False,
    choice: Choice = ALL_CASES,
) -> Report:
    """Return the report on whether head has made the agent worse than it is on the base."""
    started = time.monotonic()
    with StoredRuns(job) as stored_runs:
        plan = make_plan(job, stored_runs, base, head, everything, choice)
        if plan.has_work:
            # Imported here, so that a pull request which touches nothing does not pay for it.
            from goldgate.gate.evaluate import evaluate

            report = verdict(plan, *evaluate(job, stored_runs, plan, fresh or everything))
        else:
            report = verdict(plan, [], [], Totals(notes=stored_runs.notes))
    return replace(report, base_name=base_name, seconds=time.monotonic() - started)


def preview(job: Job, base: Tree, head: Tree, *, everything: bool = False) -> Report:
    """Return the plan as a report, with the cases that a check would run."""
    started = time.monotonic()
    with StoredRuns(job) as stored_runs:
        plan = make_plan(job, stored_runs, base, head, everything)
        chosen = [
            (suite, suite.select(partial(_called, stored_runs, suite))) for suite in plan.suites
        ]
    report = opening(plan, "plan")
    uncovered = [note for _, selection in chosen for note in selection.uncovered]
    asked = sum(_to_ask(suite, selection.why) for suite, selection in chosen)
    return replace(
        report,
        cases=[
            bare_row(suite.head.name, case, selection.why.get(case.id))
            for suite, selection in chosen
            for case in suite.cases
        ],
        notes=[*report.notes, *uncovered, *stored_runs.notes],
        estimated_calls=asked * plan.rules.settings.gate.trials,
        seconds=time.monotonic() - started,
    )


def _called(stored_runs: StoredRuns, suite: SuitePlan) -> Called:
    assert suite.base is not None
    return stored_runs.baseline(suite.base, len(suite.cases)).tools_called(suite.cases)


def _to_ask(suite: SuitePlan, why: dict[str, str]) -> int:
    """Return how many cases need the agent. An edited expectation is graded on stored answers."""
    known = set() if suite.compares else {case.stimulus.key for case in suite.base_cases.values()}
    return sum(case.id in why and case.stimulus.key not in known for case in suite.cases)
