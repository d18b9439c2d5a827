"""The lines of a pull request that a report points at."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from goldgate.github.job_log import Level
from goldgate.records.report import Place, Report
from goldgate.report.problem_wording import unplaced
from goldgate.report.score_wording import why_it_blocks

_MOST_PER_LEVEL = 10  # GitHub drops the rest


class Annotation(NamedTuple):
    level: Level
    message: str
    place: Place | None = None
    title: str = "goldgate"


def annotations(report: Report) -> list[Annotation]:
    count: Counter[Level] = Counter()
    kept = []
    for annotation in _most_urgent_first(report):
        count[annotation.level] += 1
        if count[annotation.level] <= _MOST_PER_LEVEL:
            kept.append(annotation)
    return kept


def _most_urgent_first(report: Report) -> Iterator[Annotation]:
    red: Level = "error" if report.exit_status else "warning"
    for problem in (*report.blockers, *report.problems):
        yield Annotation(red, unplaced(problem), problem.place)
    yield from _causes(report, red)
    yield from _scores(report, red)
    yield from _golden_edits(report, red)
    drift = red if report.kind == "drift" else "warning"
    levels: dict[str | None, Level] = {"regressed": red, "drifted": drift, "errored": "warning"}
    told = {None, *(problem.detail for problem in report.problems)}
    for case in report.cases:
        if case.outcome == "errored" and case.reason in told:
            continue
        level = levels.get(case.outcome) or ("warning" if case.outcome == "new" else None)
        if level and (case.reason or case.outcome != "new"):
            outcome = "is new and fails" if case.outcome == "new" else case.outcome
            message = ": ".join(filter(None, (f"{case.id} {outcome}", case.reason)))
            yield Annotation(level, message, case.place, f"Case {outcome}")


def _causes(report: Report, level: Level) -> Iterator[Annotation]:
    broken: dict[Place, list[str]] = {}
    for case in report.having("regressed"):
        for place in case.cause or ():
            together = " (only together with another change)" if len(case.cause or ()) > 1 else ""
            broken.setdefault(place, []).append(case.id + together)
    for place, ids in broken.items():
        yield Annotation(level, f"This change breaks {', '.join(ids)}", place, "Cause")


def _scores(report: Report, level: Level) -> Iterator[Annotation]:
    """Each is placed at the case that moved most."""
    for score in report.blocking_scores:
        furthest = {(score.suite, moved.id) for moved in score.moved[:1]}
        place = next((c.place for c in report.cases if (c.suite, c.id) in furthest), None)
        yield Annotation(level, why_it_blocks(score, report), place, "Past its limit")


def _golden_edits(report: Report, red: Level) -> Iterator[Annotation]:
    in_the_way = set(report.edits_in_the_way)
    for edit in report.golden_edits:
        if edit.kind == "added":
            continue
        mild: Level = "warning" if edit.needs_acceptance else "notice"
        masks = ", which hides a failure" if edit.hides_failure else ""
        message = ": ".join(
            filter(None, (f"{edit.id} {edit.verb}{masks}", "; ".join(edit.details)))
        )
        place = Place(edit.path, edit.line) if edit.path else None
        yield Annotation(red if edit in in_the_way else mild, message, place, "Golden edit")
