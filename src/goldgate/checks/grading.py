"""Applying the checks that need neither the user's code nor the judge."""

from collections.abc import Iterable, Iterator, Sequence

from goldgate.checks.output import replies
from goldgate.checks.text import plain
from goldgate.records.answers import Answer
from goldgate.records.cases import Case, Check, Expectation, Ungradable
from goldgate.records.digest import digest
from goldgate.records.trials import Grade, Run, Status, Trial

# Part of the key of every grade. Raise it when a check changes its meaning, and stored answers
# are graded again.
MEANINGS = 3
UNSEEN_CALLS = "tool_calls"  # the `Grade.check` of a tool check that had nothing to go by
MEND_CALLS = (
    "the agent's tool calls were not seen, so {} cannot be checked; let model calls that "
    'offer its tools pass the relay, or reply with "tool_calls", which is [] when there were none'
)


def rules_key(case: Case, judge: str | None = None, code: Sequence[str] = ()) -> str:
    """A key for all that decides a grade. `judge` and `code` are keys too, where they take part."""
    return digest(MEANINGS, case.expectation.key, judge, code, case.meta if code else None)


def first_failure(expectation: Expectation, answer: Answer) -> Grade | None:
    """The first failure, or else the first check that could not be applied. None if all hold."""
    if len(answer.turns) < len(expectation.turns):
        reached = f"{len(answer.turns)} of {len(expectation.turns)}"
        return Grade("error", f"the conversation ended after {reached} turns")
    error = None
    for part in parts(expectation, answer):
        for fault in _faults(*part):
            if fault.status == "fail":
                return fault
            error = error or fault
    return error


def parts(
    expectation: Expectation, answer: Answer
) -> Iterator[tuple[Expectation, Answer, int | None]]:
    """Each turn that expects something, with its share of the answer and its number; then all."""
    for index, expected in enumerate(expectation.turns):
        if expected.checks or expected.criteria:
            yield expected, answer.of_turn(index), index + 1
    yield expectation, answer, None


def grade(status: Status, reason: str, check: str | None, turn: int | None) -> Grade:
    return Grade(status, at_turn(turn, reason), check=check, turn=turn)


def at_turn(turn: int | None, reason: str) -> str:
    return f"turn {turn}: {reason}" if turn else reason


def _faults(expectation: Expectation, answer: Answer, turn: int | None) -> Iterator[Grade]:
    for check in expectation.checks:
        if answer.tool_calls is None and check.needs_calls:
            yield grade("error", MEND_CALLS.format(check.key), UNSEEN_CALLS, turn)
            continue
        try:
            if reason := check.failure(answer):
                yield grade("fail", reason, check.key, turn or _turn_that_broke(check, answer))
        except Ungradable as error:
            yield grade("error", str(error), check.key, turn)
    if not answer.calls and not any(plain(said).strip() for said in replies(answer)):
        yield grade("fail", "the answer is empty, and no tool was called", None, turn)


def _turn_that_broke(check: Check, answer: Answer) -> int | None:
    turns = range(len(answer.turns) if check.is_ban else 0)
    return next((index + 1 for index in turns if check.failure(answer.of_turn(index))), None)


# Which trials and runs show tool calls, and which could not see them.


def lacks_calls(trial: Trial) -> bool:
    """Whether a check on tool calls had nothing to go by."""
    return trial.grade is not None and trial.grade.check == UNSEEN_CALLS


def shows_calls(trials: Iterable[Trial]) -> bool:
    return any(trial.answer.tool_calls is not None for trial in trials)


def omits_calls(trials: Iterable[Trial]) -> bool:
    return any(trial.answer.tool_calls is None and trial.is_graded for trial in trials)


def drop_runs_without_calls(runs: Sequence[Run]) -> list[Run]:
    """Beside runs that show calls, one that could see none is no evidence that there were none."""

    def is_blind(run: Run) -> bool:
        return not shows_calls(run.trials) and any(map(lacks_calls, run.trials))

    is_mended = any(shows_calls(run.trials) for run in runs)
    return [run for run in runs if not (is_mended and is_blind(run))]
