"""From a comparison's trials and ruling to what the report says of them."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from goldgate.evidence.rule import Ruling
from goldgate.gate import rows
from goldgate.gate.comparison import Comparison
from goldgate.gate.plan import custom_edit_ids
from goldgate.records.cases import Case
from goldgate.records.outcomes import Outcome
from goldgate.records.trials import Trial
from goldgate.sampling.baseline import passed
from goldgate.sampling.grader import Subject
from goldgate.store.tallies import BASE_VERSION

_WAYS_OUT = {
    "no baseline for this case": "let the workflow run on a push to the base branch, or run "
    "`goldgate run --baseline` on the base",
    "crashes, and the base crashes too": "mend the agent, or make the case a draft",
    "too few trials of the base are stored": "record more with `goldgate run --baseline` on the "
    "base, or give the agent a `start` command",
}


def fill_rows(sides: Comparison, ruling: Ruling | None) -> None:
    """With no ruling, the run was cut short, and only a pass can be told."""
    compares = sides.suite.compares
    for name, subject in sides.subjects.items():
        row, base = sides.suite.rows[name], sides.base.all_trials(name)
        head = sides.head.trials.get(name) or ([] if compares and row.selected else base)
        outcome = _outcome(sides, name, head, ruling)
        if outcome == "drifted":
            base = sides.base.trials(name)[1] or base
        elif name in sides.shared and not compares:
            base = base or head  # the agent is the same, so its answers speak for both sides
        rows.fill(row, subject.case, outcome, base, head)
        if outcome in ("passing", "flaky") and compares:
            row.growth = rows.growth(base, head)
    for case_id, old in sides.held.items():
        if ruling and ruling.outcomes.get(old.name) == "regressed":
            _unmask(sides, case_id, old)


def problems(sides: Comparison, ruling: Ruling, doubted: Mapping[str, str]) -> list[str]:
    """`doubted`: the cases that only a base which is not trusted has cleared, with the reason."""
    own = sides.suite.rows
    causes = {
        name: row.reason or "no answer"
        for name, row in own.items()
        if row.outcome == "errored" and name not in ruling.outcomes
    }
    causes |= {name: _in_full(sides, name, cause) for name, cause in ruling.unsettled.items()}
    causes |= doubted
    for name in causes.keys() & own.keys():
        if own[name].outcome == "drifted":  # which would say that the change is cleared
            own[name].outcome = "failing"
    causes = {name.removeprefix(BASE_VERSION): cause for name, cause in causes.items()}
    return rows.not_evaluated(causes, sides.session.grader.judge_down)


def _outcome(sides: Comparison, name: str, head: Sequence[Trial], ruling: Ruling | None) -> Outcome:
    if name not in sides.selected:
        return "skipped"
    alone = rows.plain_outcome(head)
    if ruling is None:
        return "passing" if alone == "passing" else "errored"
    if outcome := ruling.outcomes.get(name):
        known_drift = outcome == "failing" and name in sides.base.baseline.drifted
        return "drifted" if known_drift else outcome
    return alone if name in sides.shared or alone == "errored" else "new"


def _unmask(sides: Comparison, case_id: str, old: Subject) -> None:
    """The base's version of a case has regressed. Say which edit hides that, if one does."""
    row = sides.suite.rows.get(case_id)
    if row and row.outcome == "regressed":
        return
    base, head = sides.base.all_trials(old.name), sides.head.trials[old.name]
    edits, index = sides.report.golden_edits, _edit_of(sides, old.case)
    if index is None:
        if row:
            rows.fill(row, old.case, "regressed", base, head)
        return
    reason = next(trial.grade.reason for trial in head if trial.grade and not passed(trial))
    fall = f"falls from {rows.tally(base)} to {rows.tally(head)}"
    details = (*edits[index].details, f"as the base has it, `{old.case.id}` {fall}: {reason}")
    edits[index] = replace(edits[index], masks_failure=True, details=details)
    if row:
        rows.show_answers(row, old.case, base, head)


def _edit_of(sides: Comparison, case: Case) -> int | None:
    """The edit to the case itself, or else to its custom check, or else to its whole suite."""
    old_name = (sides.suite.base or sides.suite.head).name
    places = {
        edit.id: index
        for index, edit in enumerate(sides.report.golden_edits)
        if edit.suite in (old_name, sides.suite.head.name, None)
    }
    wanted = (case.id, *custom_edit_ids(case), f"suites.{old_name}")
    return next((places[name] for name in wanted if name in places), None)


def _in_full(sides: Comparison, name: str, cause: str) -> str:
    trials = [*sides.head.trials[name], *sides.base.trials(name)[1]]
    errors = [t.grade.reason for t in trials if t.grade and t.grade.status == "error"]
    detail = f" ({errors[0]})" if errors else ""
    return cause + detail + (f"; {_WAYS_OUT[cause]}" if cause in _WAYS_OUT else "")
