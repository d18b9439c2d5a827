"""The gate: did head make the agent worse than it is on the base?"""

import time
from functools import partial
from typing import TYPE_CHECKING

from goldgate.evidence.statistics import luck
from goldgate.gate.acceptance import decide
from goldgate.gate.plan import Survey, survey
from goldgate.git.tree import Tree
from goldgate.records.digest import digest
from goldgate.records.report import CaseReport, Report
from goldgate.records.tally import Tally
from goldgate.sampling.job import Job

if TYPE_CHECKING:
    from goldgate.sampling.session import Session

# Under the floor, a flaky case counts as lost on less evidence than it takes to name it.
FLOOR_LUCK = 0.02


def check(
    job: Job, base: Tree, head: Tree, *, everything: bool = False, fresh: bool = False
) -> Report:
    started = time.monotonic()
    found = survey(job, base, head, everything)
    report = found.report
    if any(suite.may_differ for suite in found.suites) or _judge_changed(report):
        _evaluate(job, found, fresh or everything)
    if report.relevant and not report.cases:
        report.problems.append("there is no case to run; add one, or complete a draft")
    for case in report.cases:
        case.outcome = case.outcome or ("errored" if case.selected else "skipped")
    if report.having("errored") and not report.head_rate and not report.problems:
        report.problems.append("no case could be evaluated; re-run the job")
    paths = sorted({change.path for change in report.changes})
    decide(report, digest([head.files.get(path) for path in paths]))
    report.seconds = time.monotonic() - started
    return report


def _judge_changed(report: Report) -> bool:
    settings = ("judge.cheap", "judge.strict", "judge.prompt")
    return any(not edit.is_case and edit.id in settings for edit in report.golden_edits)


def _evaluate(job: Job, found: Survey, fresh: bool) -> None:
    # Imported here, so that a pull request which touches nothing relevant does not pay for them.
    from goldgate.gate.rows import pass_rate
    from goldgate.gate.suite_check import check_suite
    from goldgate.sampling.session import Session

    report = found.report
    rules = found.base if found.base.cases else found.head
    size = sum(max(len(suite.cases), len(suite.base_cases)) for suite in found.suites)
    session = Session(job, rules, report, size)
    works = [partial(check_suite, session, suite, fresh) for suite in found.suites]
    if _judge_changed(report) and not job.part:
        works.append(partial(_calibrate, session, found))
    session.carry_out(works)
    if job.part and not session.published:
        report.problems.append("this shard's results were not stored, so they cannot be merged")

    shared = [case for case in report.cases if case.base]
    report.base_rate = pass_rate(case.base for case in shared)
    report.head_rate = pass_rate(
        case.head for case in shared or [c for c in report.cases if c.head]
    )
    _hold_to_floor(report, shared, rules.settings.gate.min_pass_rate)


def _hold_to_floor(report: Report, shared: list[CaseReport], floor: float) -> None:
    base, head = report.base_rate, report.head_rate
    if not base or not head or report.problems or head.passed >= floor * head.trials:
        return
    by_chance = sum(map(_fell_by_chance, shared))
    if head.passed + by_chance < base.passed:
        report.blockers.append(
            f"The pass rate fell from {base} to {head}, under `min_pass_rate` ({floor:.0%})."
        )


def _fell_by_chance(case: CaseReport) -> bool:
    if case.outcome != "flaky" or not case.base or not case.head:
        return False
    scores = (Tally(case.base.passed, case.base.trials), Tally(case.head.passed, case.head.trials))
    return case.base.most_passed > case.head.most_passed and luck([scores]) > FLOOR_LUCK


async def _calibrate(session: "Session", found: Survey) -> None:
    """A new judge must agree with the labels, as the base has them, before it takes over."""
    from goldgate.judge.quality.calibration import calibrate
    from goldgate.judge.quality.labels import parse_labels

    report = found.report
    for revision in (found.base, found.head):
        path = revision.settings.judge.labels
        if data := revision.tree.read(path):
            break
    else:
        report.notes.append(f"The judge changed, and there is no `{path}` to measure it against.")
        return
    least = found.base.settings.judge.min_agreement
    result = await calibrate(session.judge_of(found.head), parse_labels(data, path), least)
    if not result.evaluated:
        report.problems.append(result.summary)
    else:
        (report.notes if result.passed else report.blockers).append(result.summary)
