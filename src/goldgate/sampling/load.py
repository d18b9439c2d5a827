"""Keeping one side's trials as far apart as its agent needs, which is found out by trying."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from goldgate.agents.runner import Runner
from goldgate.agents.simulated_user import UserFailed
from goldgate.evidence.load_rule import Crowding, Leftovers
from goldgate.records.answers import Answer
from goldgate.records.trials import Isolation, Run, Trial, strictest
from goldgate.sampling.grader import Subject
from goldgate.sampling.recordings import Recordings

log = logging.getLogger(__name__)

GradeTrial = Callable[[Subject, Trial], Awaitable[Trial]]

_CALMER: dict[Isolation, Isolation] = {"together": "one at a time", "own process": "alone"}
_HOW: dict[Isolation, str] = {
    "one at a time": "one at a time",
    "own process": "each in a new process",
    "alone": "one at a time, each in a new process",
}


class Load:
    def __init__(
        self, run: Run, runner: Runner, grade: GradeTrial, known: Isolation, recordings: Recordings
    ) -> None:
        """`known` is what earlier runs have found. What holds now is kept in `run.isolation`."""
        self._run, self._runner, self._grade, self._known = run, runner, grade, known
        self._recordings = recordings
        self._last: dict[Subject, Answer] = {}  # each one's last failure, if it has one
        self._begin(known)

    async def tighten(self, trials: Mapping[Subject, Sequence[Trial]]) -> bool:
        """Whether these fresh trials have failed through load, and must all be asked again."""
        if not self._remedies or all(trial.passed for own in trials.values() for trial in own):
            return False
        results = {}
        for subject, own in trials.items():
            if known := [trial for trial in own if trial.is_graded or trial.answer.error]:
                results[subject] = [trial.passed for trial in known]
                self._last[subject] = min(reversed(known), key=lambda trial: trial.passed).answer
        for isolation, harm in self._remedies.items():
            if await harm.shows_in(results):
                log.info("cases fail beside others and pass alone; asking them %s", _HOW[isolation])
                self._begin(isolation)
                return True
        return False

    @property
    def notes(self) -> list[str]:
        isolation, notes = self._run.isolation, []
        if isolation != "together":
            when = "In an earlier run, cases" if isolation == self._known else "Cases"
            notes.append(
                f"{when} that failed beside other trials passed alone, so trials "
                f"ran {_HOW[isolation]}, which is slower. If the agent can take a few at once, "
                "set its `concurrency`; if it keeps state, reset that in `before`."
            )
        if self._runner.rate_limit.rest:
            notes.append(
                "The agent crashed on cases that it had just answered until it was given a rest, "
                "as behind a rate limit. Those trials were asked again, more slowly."
            )
        return notes

    def _begin(self, isolation: Isolation) -> None:
        def asked(way: Isolation) -> Callable[[Subject], Awaitable[bool]]:
            return partial(self._passes, isolation=way)

        self._run.isolation, agent = isolation, self._runner.agent
        self._runner.isolation = strictest([self._runner.isolation, isolation])
        self._remedies: dict[Isolation, Crowding[Subject] | Leftovers[Subject]] = {}
        if isolation in _CALMER and not agent.is_driven:
            calmer = _CALMER[isolation]
            self._remedies[calmer] = Crowding(asked(isolation), asked(calmer))
        # A command has a new process anyway, and a server of the user's own cannot have one.
        keeps_a_process = agent.function or (agent.program and agent.address)
        if keeps_a_process and isolation in ("together", "one at a time"):
            self._remedies["own process"] = Leftovers(asked("one at a time"), asked("alone"))

    async def _passes(self, subject: Subject, isolation: Isolation) -> bool:
        """It replays the failure's own model calls, so the model's luck costs and mends nothing."""
        case, last = subject.case, self._last[subject]
        # Load may have garbled those calls, and then the calls made alone are an earlier run's.
        recordings = [] if self._recordings.mislead else [last, *self._recordings.of(case, 0)]
        try:
            answer = await self._runner.ask(
                case.stimulus, recordings=recordings, isolation=isolation
            )
        except UserFailed:
            return False
        return (await self._grade(subject, Trial(case.id, case.stimulus.key, answer))).passed
