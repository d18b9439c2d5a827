"""The whole trials that a report keeps for its HTML page: the most telling, while they fit."""

from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from goldgate.gate.rows import shown_trials
from goldgate.gate.suite_result import SuiteResult
from goldgate.records.cases import as_text
from goldgate.records.long_answers import abridged
from goldgate.records.report import Outcome, Trace
from goldgate.records.secrets import without_passwords
from goldgate.records.trials import Trial

MOST_CASES, MOST_CHARACTERS = 500, 4_000_000
_ORDER: tuple[Outcome, ...] = (
    "regressed", "drifted", "errored", "new", "flaky", "failing", "fixed", "passing"
)  # fmt: skip


def traces_of(results: Sequence[SuiteResult]) -> list[Trace]:
    wanted = (
        (suite.name, each, is_held)
        for outcome in _ORDER
        for suite in results
        # The base's version of an edited case is news only where head fails it.
        for is_held, own in ((True, suite.held.values()), (False, suite.cases))
        if outcome == "regressed" or not is_held
        for each in own
        if each.outcome == outcome and each.head
    )
    traces, room = [], MOST_CHARACTERS
    for suite, result, is_held in islice(wanted, MOST_CASES):
        base, head = (trial and _bare(trial) for trial in shown_trials(result))
        asked = as_text(result.case.stimulus.transcript)
        trace = Trace(suite, result.case.id, result.outcome, asked, base, head, is_held)
        if (size := len(repr(trace))) <= room:
            traces.append(trace)
            room -= size
    return traces


def _bare(trial: Trial) -> Trial:
    answer = without_passwords(replace(trial.answer, model_calls=None, log=""))
    if grade := trial.grade:
        reason, judged, rated = without_passwords((grade.reason, grade.judgements, grade.ratings))
        grade = replace(grade, reason=reason, judgements=judged, ratings=rated)
    return replace(trial, answer=abridged(answer), grade=grade)
