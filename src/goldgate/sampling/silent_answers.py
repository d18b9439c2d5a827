"""Grading an answer that says nothing of tool calls, by what the agent's other answers show."""

from collections.abc import Callable, Iterable
from functools import cached_property

from msgspec.structs import replace

from goldgate.checks.grading import lacks_calls, omits_calls, shows_calls
from goldgate.records.answers import Answer
from goldgate.records.trials import Run, Trial
from goldgate.sampling.grader import Grader, Subject


class SilentAnswers:
    """For one side of one suite."""

    def __init__(
        self, grader: Grader, earlier: Iterable[Trial], baselines: Callable[[], Iterable[Run]]
    ) -> None:
        """`baselines` gives the newest, and is called only if no answer here has shown a call."""
        self._grader, self._baselines = grader, baselines
        self._shows_calls = shows_calls(earlier)

    def note(self, answer: Answer) -> None:
        self._shows_calls |= answer.tool_calls is not None

    async def graded(self, subject: Subject, trial: Trial) -> Trial:
        """A graded trial, graded again where its silence can be taken to mean "no calls"."""
        if not lacks_calls(trial):
            return trial
        used_to_show, used_to_omit = (True, True) if self._shows_calls else self._recorded
        if not used_to_show:
            return trial
        told = await as_no_calls(self._grader, subject, trial)
        # An agent that always told, and now never does, is not taken at its silence.
        return trial if told.passed and not used_to_omit else told

    @cached_property
    def _recorded(self) -> tuple[bool, bool]:
        """Whether the newest baselines show tool calls, and whether they leave them out too."""
        trials = [trial for run in self._baselines() for trial in run.trials]
        return shows_calls(trials), omits_calls(trials)


async def as_no_calls(grader: Grader, subject: Subject, trial: Trial) -> Trial:
    """The trial, graded as if it had said that it made none."""
    told = replace(trial, answer=replace(trial.answer, tool_calls=()), grade=None)
    return replace(await grader.graded(subject, told), answer=trial.answer)
