"""An answer that says nothing of tool calls, from an agent that shows them when it makes some."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from goldgate.checks.grading import UNSEEN_CALLS
from goldgate.records.trials import Run, Trial
from goldgate.sampling.grader import Grader, Subject


def lacks_calls(trial: Trial) -> bool:
    """Whether a check on tool calls had nothing to go by."""
    return trial.grade is not None and trial.grade.check == UNSEEN_CALLS


def shows_calls(trials: Iterable[Trial]) -> bool:
    return any(trial.answer.tool_calls is not None for trial in trials)


def omits_calls(trials: Iterable[Trial]) -> bool:
    return any(trial.answer.tool_calls is None and trial.is_graded for trial in trials)


def without_blind(runs: Sequence[Run]) -> list[Run]:
    """Beside runs that show calls, one that could see none is no evidence that there were none."""

    def is_blind(run: Run) -> bool:
        return not shows_calls(run.trials) and any(map(lacks_calls, run.trials))

    is_mended = any(shows_calls(run.trials) for run in runs)
    return [run for run in runs if not (is_mended and is_blind(run))]


async def as_no_calls(grader: Grader, subject: Subject, trial: Trial) -> Trial:
    """The trial, graded as if it had said that it made none."""
    told = replace(trial, answer=replace(trial.answer, tool_calls=()), grade=None)
    return replace(await grader.graded(subject, told), answer=trial.answer)
