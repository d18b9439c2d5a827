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
MEND_CALLS = (  # that grade's reason, given the check's key
    "the agent's tool calls were not seen, so {} cannot be checked; let model calls that "
    'offer its tools pass the relay, or reply with "tool_calls", which is [] when there were none'
)


def first_failure(expectation: Expectation, answer: Answer) -> Grade | None:
    """Return the first failure, or else the first check that could not be applied, or else None."""
    if len(answer.turns) < len(expectation.turns):
        reached = f"{len(answer.turns)} of {len(expectation.turns)}"
        return Grade("error", f"the conversation ended after {reached} turns")
    error = None
    for part in parts(expectation, answer):
        for failure in _failures(*part):
            if failure.status == "fail":
                return failure
            error = error or failure
    return error


def rules_key(case: Case, judge: str | None = None, code: Sequence[str] = ()) -> str:
    """Return a key for all that decides a case's grade.

    `judge` and `code` are the keys of the judge and of the user's functions, if the case uses them.
    """
    return digest(MEANINGS, case.expectation.key, judge, code, case.meta if code else None)


def parts(
    expectation: Expectation, answer: Answer
) -> Iterator[tuple[Expectation, Answer, int | None]]:
    """Yield (expectation, answer, turn) for each turn that expects something, then for the whole.

    The whole has None for its turn.
    """
    for index, expected in enumerate(expectation.turns):
        if expected.checks or expected.criteria:
            yield expected, answer.of_turn(index), index + 1
    yield expectation, answer, None


def grade(status: Status, reason: str, check: str | None, turn: int | None) -> Grade:
    """Return a grade whose reason names its turn, if it has one."""
    return Grade(status, at_turn(turn, reason), check=check, turn=turn)


def at_turn(turn: int | None, reason: str) -> str:
    return f"turn {turn}: {reason}" if turn else reason


def _failures(expectation: Expectation, answer: Answer, turn: int | None) -> Iterator[Grade]:
    for check in expectation.checks:
        if answer.tool_calls is None and check.needs_calls:
            yield grade("error", MEND_CALLS.format(check.key), UNSEEN_CALLS, turn)
            continue
        try:
            if reason := check.failure(answer):
                yield grade("fail", reason, check.key, turn or _turn_that_broke(check, answer))
        except Ungradable as error:
            yield grade("error", str(error), check.key, turn)
    if not answer.calls and not any(plain(reply).strip() for reply in replies(answer)):
        yield grade("fail", "the answer is empty, and no tool was called", None, turn)


def _turn_that_broke(check: Check, answer: Answer) -> int | None:
    """Return the first turn that breaks a ban by itself. None for any other check."""
    turns = range(len(answer.turns) if check.is_ban else 0)
    return next((index + 1 for index in turns if check.failure(answer.of_turn(index))), None)


# Trials whose tool calls were not seen


def lacks_calls(trial: Trial) -> bool:
    """Return whether the trial could not be graded because its tool calls were not seen."""
    return trial.grade is not None and trial.grade.check == UNSEEN_CALLS


def shows_calls(trials: Iterable[Trial]) -> bool:
    """Return whether any of the trials has a list of its tool calls, even an empty one."""
    return any(trial.answer.tool_calls is not None for trial in trials)


def omits_calls(trials: Iterable[Trial]) -> bool:
    """Return whether any graded trial has no list of its tool calls."""
    return any(trial.answer.tool_calls is None and trial.is_graded for trial in trials)


def drop_runs_without_calls(runs: Sequence[Run]) -> list[Run]:
    """If any run shows tool calls, leave out the runs that needed calls and saw none."""
    # Such a run is no evidence that the agent made no calls.

    def saw_no_calls(run: Run) -> bool:
        return not shows_calls(run.trials) and any(map(lacks_calls, run.trials))

    any_shows_calls = any(shows_calls(run.trials) for run in runs)
    return [run for run in runs if not (any_shows_calls and saw_no_calls(run))]
