"""Which trials and runs show tool calls, and which could not see them."""

from collections.abc import Iterable, Sequence

from goldgate.checks.grading import UNSEEN_CALLS
from goldgate.records.trials import Run, Trial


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
