"""The third stage of a check, and a pure one: from a plan and its results to a report and a
verdict.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import islice, product
from typing import Literal, TypeVar

from msgspec.structs import replace

from goldgate.evidence.statistics import p_value
from goldgate.gate.excerpts import traces_of, with_changed_answers
from goldgate.gate.plan import Plan, SuitePlan, shared_edit_ids
from goldgate.gate.results import (
    NOT_CHOSEN,
    NOT_REACHED,
    STOPPED,
    CaseResult,
    Remarks,
    SuiteResult,
    pass_rate,
    pass_rates,
    row_of,
    tally,
    undecided,
    with_answers,
)
from goldgate.records.digest import digest
from goldgate.records.errors import Quoting
from goldgate.records.report import (
    CaseReport,
    Change,
    ChangeKind,
    GoldenEdit,
    Problem,
    Report,
    Verdict,
)
from goldgate.records.tally import Tally
from goldgate.sampling.job import Totals

T = TypeVar("T")

# A flaky case counts against `min_pass_rate` at this p-value, though that is no regression.
FLOOR_BAR = 0.02
_MOST_EARLIER = 200  # combinations of the suites' earlier lists


def verdict(
    plan: Plan, results: Sequence[SuiteResult], others: Sequence[Remarks], totals: Totals
) -> Report:
    """Return the report of a check. A suite has no result if it did not run, or was stopped."""
    by_name = {result.name: result for result in results}
    edits, cases = list(plan.edits), list[CaseReport]()
    for suite in plan.suites:
        own, edits = _rows_and_edits(suite, by_name.get(suite.head.name), edits)
        cases += own
    found = (change for result in results for change in result.changes)
    report = replace(opening(plan, "check", found), cases=cases, golden_edits=edits)
    report = with_results(report, results, others, totals)
    report = replace(
        report,
        problems=_problems(report),
        advises=plan.base.settings.gate.mode == "advise",
    )
    floor = _under_floor(report, plan.rules.settings.gate.min_pass_rate)
    report = replace(report, blockers=[*report.blockers, *floor])
    # The floor compares like with like. The report shows how the base does on its own cases.
    report = replace(report, base_rate=_own_rate_of_base(report, results))
    report = concluded(report, is_blocked=_is_blocked(report))
    report = with_changed_answers(report, results)
    paths = sorted({change.path for change in report.changes})
    content = digest([plan.head.tree.files.get(path) for path in paths])
    return with_digests(report, content, {each.name: each.listed_before for each in results})


def opening(plan: Plan, kind: Literal["plan", "check"], found: Iterable[Change] = ()) -> Report:
    """Return the part of a report that needs no results. `found` are changes beyond the plan's."""
    base, head = plan.base, plan.head
    changes = _unique([*(change for suite in plan.suites for change in suite.changes), *found])
    return Report(
        kind,
        head.tree.sha,
        base.tree.sha,
        config=head.settings.path,
        dirty=head.tree.dirty,
        partial=plan.partial,
        changes=[*changes, *map(_as_change, plan.edits)],
        left_out=plan.left_out,
        golden_edits=plan.edits,
        edits_block=base.settings.gate.golden_edits == "block",
        notes=[
            *(f"The base's `{path}` does not load as a whole." for path in base.unreadable),
            *(
                f"`{suite.head.name}`: {why}"
                for suite in plan.suites
                if (kind == "plan" or (suite.base and suite.base.footprint))
                and (why := suite.why_all_counts)
            ),
            *(
                f"Not covered: the {change.summary}, which no suite's agent reads."
                for change in plan.unread_prompts
            ),
        ],
    )


def with_results(
    report: Report, results: Sequence[SuiteResult], others: Sequence[Remarks], totals: Totals
) -> Report:
    """Return the report, whose rows are in place, with all else that the results hold."""
    remarks = [*(result.remarks for result in results), *others]
    reported = [*totals.problems, *(problem for each in remarks for problem in each.problems)]
    cases = (case for result in results for case in (*result.cases, *result.base_versions.values()))
    base_rate, head_rate = pass_rates(report.cases)
    return replace(
        report,
        base_rate=base_rate,
        head_rate=head_rate,
        models=_unique(result.model for result in results if result.model),
        blockers=[blocker for each in remarks for blocker in each.blockers],
        problems=_unique([*reported, *undecided(cases, reported)]),
        notes=_unique([*report.notes, *(note for r in remarks for note in r.notes), *totals.notes]),
        unseen_calls=_unique(note for each in remarks for note in each.unseen_calls),
        traces=traces_of(results),
        scores=[score for result in results for score in result.scores],
        spending=totals.spending,
        saved=totals.saved,
        confirmed=sum(result.confirmed for result in results),
        unreplayed=[item for result in results for item in result.unreplayed.items()],
        seconds=totals.seconds,
    )


def concluded(report: Report, is_blocked: bool) -> Report:
    """Return the report with its verdict. What was not evaluated is never a pass."""
    otherwise: Verdict = "inconclusive" if report.problems else "pass"
    return replace(report, verdict="blocked" if is_blocked else otherwise)


def _is_blocked(report: Report) -> bool:
    return bool(
        report.having("regressed")
        or report.blocking_scores
        or report.edits_in_the_way
        or report.blockers
    )


def _unique(values: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(values))


def _as_change(edit: GoldenEdit) -> Change:
    kind: ChangeKind = "case" if edit.is_case else "config"
    summary = f"{'case ' * edit.is_case}`{edit.id}` {edit.verb}"
    return Change(kind, edit.path, edit.line, edit.renamed_to or edit.id, summary)


def _rows_and_edits(
    suite: SuitePlan, result: SuiteResult | None, edits: list[GoldenEdit]
) -> tuple[list[CaseReport], list[GoldenEdit]]:
    """Return the suite's rows, and the edits with any marked that hides a regression."""
    name, edits = suite.head.name, list(edits)
    asked = {each.case.id: each for each in (result.cases if result else ())}
    own = {}
    unasked = STOPPED if suite.may_differ and not asked else NOT_REACHED
    for case in suite.cases:
        why = unasked if suite.is_chosen(case.id) else NOT_CHOSEN
        own[case.id] = row_of(name, asked.get(case.id) or CaseResult(case, why, "skipped"))
    for case_id, old in result.base_versions.items() if result else ():
        row = own.get(case_id)
        if old.outcome != "regressed" or (row and row.outcome == "regressed"):
            continue
        fallen = row_of(name, old)
        if (index := _edit_of(old, suite, edits)) is None:
            own[case_id] = replace(fallen, id=case_id, place=(row or fallen).place)
            continue
        fall = f"as the base has it, `{fallen.id}` falls from {fallen.base} to {fallen.head}"
        details = (*edits[index].details, Quoting(fall, f": {fallen.reason}"))
        edits[index] = replace(edits[index], masks_failure=True, details=details)
        if row:
            own[case_id] = with_answers(row, old)
    return list(own.values()), edits


def _edit_of(old: CaseResult, suite: SuitePlan, edits: Sequence[GoldenEdit]) -> int | None:
    """Return the index of the edit to the case, or else to a shared check, or to its suite."""
    name, old_name = suite.head.name, (suite.base or suite.head).name
    places = {e.id: index for index, e in enumerate(edits) if e.suite in (old_name, name, None)}
    wanted = (old.case.id, *shared_edit_ids(old.case, name), f"suites.{old_name}")
    return next((places[each] for each in wanted if each in places), None)


def _problems(report: Report) -> Sequence[Problem]:
    """Return the report's problems, with one more if a relevant change had nothing graded."""
    if report.relevant and not report.cases:
        return _unique([*report.problems, Problem("no cases")])
    if report.having("errored") and not report.head_rate and not report.problems:
        return [Problem("nothing evaluated")]
    return report.problems


def _own_rate_of_base(report: Report, results: Sequence[SuiteResult]) -> Tally | None:
    """Return the base's pass rate, with each edited case graded as the base has it."""
    unedited = {(r.name, each.case.id): each.base_unedited for r in results for each in r.cases}
    shared = (row for row in report.cases if row.base)
    return pass_rate(tally(unedited.get((r.suite, r.id), ())) or r.base for r in shared)


def _under_floor(report: Report, floor: float) -> Iterator[Problem]:
    """Yield a blocker if head's pass rate is under the floor, and did not fall by chance."""
    base, head = report.base_rate, report.head_rate
    is_whole = not (report.partial or report.problems)
    if not (base and head and is_whole) or head.passed >= floor * head.trials:
        return
    if head.passed + sum(map(_fell_by_chance, report.cases)) < base.passed:
        facts = {"base": str(base), "head": str(head), "floor": f"{floor:.0%}"}
        yield Problem.of("under floor", **facts)


def _fell_by_chance(case: CaseReport) -> bool:
    if case.outcome != "flaky" or not case.base or not case.head:
        return False
    fell = case.base.most_passed > case.head.most_passed
    return fell and p_value([(case.base, case.head)]) > FLOOR_BAR


def with_digests(report: Report, content: str, earlier: Mapping[str, Sequence[Set[str]]]) -> Report:
    """Return the report with the digests by which a person can accept what blocks it.

    One is its own. The others are those of earlier checks that listed all of this and more, so that
    an acceptance outlives a push which only mends things. `content` stands for the changed files,
    and `earlier` has the cases that each suite's earlier checks listed. No commit id or sampled
    text enters a digest. A partial check has none.
    """
    if report.verdict == "pass" or report.partial:
        return report
    listed = [c for c in report.cases if c.outcome == "regressed" or c.may_be_worse or c.undecided]
    edits = sorted(
        (edit.suite or "", edit.id, edit.kind, edit.content, edit.masks_failure)
        for edit in report.edits_in_the_way
    )
    choices = []
    for suite in sorted({*earlier, *(case.suite for case in listed)}):
        now = frozenset(case.id for case in listed if case.suite == suite)
        wider = dict.fromkeys(
            [now, *(frozenset(ids) for ids in earlier.get(suite, ()) if ids >= now)]
        )
        choices.append([[(suite, case_id) for case_id in sorted(ids)] for ids in wider])
    digests, blocks = [], report.blockers or report.blocking_scores
    for lists in islice(product(*choices), _MOST_EARLIER):
        cases = [case for own in lists for case in own]
        # An earlier check may also have had a blocker, or a problem, that has since gone.
        had_blocker = [True] if blocks else [False, True]
        had_problem = [True] if report.problems else [False, True]
        for unnamed in product(had_blocker, had_problem):
            # What names no case is accepted for these very changes, and lapses with any other.
            digests.append(digest(cases, edits, unnamed, content if any(unnamed) else None))
    return replace(report, accept_digest=digests[0], wider_digests=digests[1:])


def accepted(report: Report, given: str, by: str) -> Report:
    """Return the report as a pass if the `given` digest covers all that is in its way."""
    if not report.is_covered_by(given.strip().lower()):
        return report
    return replace(report, verdict="pass", accepted_by=by)
