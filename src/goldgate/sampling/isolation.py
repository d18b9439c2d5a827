"""Keeping one side's trials as far apart as its agent needs, which is found out by trying.

A flaky case also passes when it is asked again. So trials that are kept apart must beat a new crowd
by more than luck allows, and the failure that raised the suspicion is never counted.
"""

import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import cycle, islice
from statistics import fmean

from goldgate.agents.runner import Runner
from goldgate.agents.simulated_user import UserFailed
from goldgate.evidence.statistics import p_value
from goldgate.records.answers import Answer
from goldgate.records.tally import Tally
from goldgate.records.trials import Isolation, Run, Trial, strictest
from goldgate.sampling.baseline import Recordings
from goldgate.sampling.grader import Subject
from goldgate.together import together

GradeTrial = Callable[[Subject, Trial], Awaitable[Trial]]

_LOOKS, _SUSPECTS = 3, 2  # at one way of asking in a run, and in one look
_PASSES, _CROWD, _LUCK = 4, 12, 0.0005  # luck gives 4 passes against 13 failures less often
_CROWDS = 3  # in one look, since load may spoil only some of a crowd
_WIDESPREAD = 0.75  # a pass rate at which even a case's single failure is suspect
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
        self._looks: defaultdict[Isolation, list[set[Subject]]] = defaultdict(list)
        self._fails_cold = False
        self._keep_apart(known)

    async def tighten(self, trials: Mapping[Subject, Sequence[Trial]]) -> bool:
        """Whether these fresh trials have failed through load, and must all be asked again."""
        tallies = {}
        for subject, own in trials.items():
            if known := [trial for trial in own if trial.is_graded or trial.answer.error]:
                tallies[subject] = Tally.of(trial.passed for trial in known)
                self._last[subject] = min(reversed(known), key=lambda trial: trial.passed).answer
        return await self._mend_crowding(tallies) or await self._mend_leftovers(tallies)

    async def was_late(self, subject: Subject, trial: Trial) -> bool:
        """Whether it may have failed only because goldgate held a call back, as past a deadline.

        It then passes on the very same replies, when they come at once.
        """
        if (
            trial.passed
            or not (trial.is_graded and trial.answer.was_held)
            or self._recordings.mislead
        ):
            return False
        return await self._replay(subject, self._run.isolation, trial.answer, timed=False)

    async def _mend_crowding(self, tallies: Mapping[Subject, Tally]) -> bool:
        """Whether trials harm each other by running at the same time."""
        calm = _CALMER.get(self._run.isolation)
        if not calm or calm not in self._runner.agent.isolations:
            return False
        failing = [subject for subject, tally in tallies.items() if tally.rate < 1]
        if len(failing) < 2 or fmean(tally.rate for tally in tallies.values()) > _WIDESPREAD:
            failing = [s for s in failing if tallies[s].trials > 1 and not tallies[s].most_passed]
        suspects = self._new_suspects(calm, failing, tallies)
        if not any([await self._always(True, s, calm, _PASSES) for s in suspects[:_SUSPECTS]]):
            return False
        # The trial that ends last may be the only one that a race spares.
        spared = [subject for subject, tally in tallies.items() if tally.rate == 1][:1]
        crowd = [*islice(cycle(suspects), _CROWD), *spared]
        await self._runner.restart()  # some clients are unsafe only on their first use
        if not await self._harms(crowd, calm):
            return False
        still = dict.fromkeys(await self._failures_in(crowd))
        self._fails_cold = not any([await self._passes(subject, calm) for subject in still])
        if not self._fails_cold:
            self._keep_apart(calm)
        return True

    async def _mend_leftovers(self, tallies: Mapping[Subject, Tally]) -> bool:
        """Whether trials leave state in the process, as when a refund works only once."""
        can_help = "own process" in self._runner.agent.isolations
        if not can_help or self._run.isolation in ("own process", "alone"):
            return False
        stuck = [s for s, tally in tallies.items() if tally.rate < 1 and tally.passed <= 1]
        for suspect in self._new_suspects("own process", stuck, tallies)[:_SUSPECTS]:
            if (
                not await self._passes(suspect, "one at a time")
                and await self._always(True, suspect, "own process", _PASSES)
                and await self._always(False, suspect, "one at a time", _CROWD)
            ):
                self._keep_apart("own process")
                return True
        return False

    def _new_suspects(
        self, way: Isolation, failing: list[Subject], tallies: Mapping[Subject, Tally]
    ) -> list[Subject]:
        """Those that no look at this way has covered. One that has ever passed comes first."""
        looks = self._looks[way]
        new = [subject for subject in failing if not any(subject in look for look in looks)]
        if not new or len(looks) == _LOOKS:
            return []
        looks.append(set(new))
        random.shuffle(new)  # neighbours tend to be broken together
        return sorted(new, key=lambda subject: not tallies[subject].passed)

    async def _harms(self, crowd: list[Subject], way: Isolation) -> bool:
        """Whether those that fail in the crowd pass when asked this way, by more than luck."""
        asked: list[Subject] = []
        failures: list[Subject] = []
        apart: defaultdict[Subject, list[bool]] = defaultdict(list)
        for _ in range(_CROWDS):
            new = await self._failures_in(crowd)
            asked, failures = asked + crowd, failures + new
            if len(new) < _CROWD / 4:  # as a flaky case fails anyway
                break
            if len(failures) <= _CROWD / 3:  # too few to beat luck
                continue
            crowded = {
                s: Tally(asked.count(s) - failures.count(s), asked.count(s)) for s in failures
            }
            for subject in failures * _PASSES:
                if all(apart[subject]):
                    apart[subject].append(await self._passes(subject, way))
                if p_value((Tally.of(apart[each]), crowded[each]) for each in crowded) <= _LUCK:
                    return True
            if not all(map(all, apart.values())):  # they fail alone too
                break
        return False

    async def _failures_in(self, crowd: list[Subject]) -> list[Subject]:
        passed = await together(self._replay(s, self._run.isolation, self._last[s]) for s in crowd)
        return [subject for subject, ok in zip(crowd, passed, strict=True) if not ok]

    async def _always(self, passes: bool, subject: Subject, way: Isolation, times: int) -> bool:
        for _ in range(times):
            if await self._passes(subject, way) != passes:
                return False
        return True

    async def _passes(self, subject: Subject, way: Isolation) -> bool:
        """Of a trial that runs alone. Most failures are the case's own, and show with no wait."""
        last = self._last[subject]
        if last.is_recorded and not await self._replay(subject, way, last, timed=False):
            return False
        return await self._replay(subject, way, last)

    async def _replay(
        self, subject: Subject, way: Isolation, last: Answer, *, timed: bool = True
    ) -> bool:
        """Whether it passes on the failure's own model calls, so that luck mends nothing.

        If `timed`, they take their time, since a lock may be held for as long.
        """
        case = subject.case
        # Load may have garbled those calls, and then the calls made alone are an earlier run's.
        recordings = [] if self._recordings.mislead else [last, *self._recordings.of(case, 0)]
        try:
            answer = await self._runner.ask(
                case.stimulus, recordings=recordings, isolation=way, retry=False, timed=timed
            )
        except UserFailed:
            return False
        return (await self._grade(subject, Trial(case.id, case.stimulus.key, answer))).passed

    def _keep_apart(self, way: Isolation) -> None:
        self._run.isolation = way
        self._runner.isolation = strictest([self._runner.isolation, way])

    @property
    def notes(self) -> list[str]:
        isolation, notes = self._run.isolation, self._runner.notes
        if isolation != "together":
            when = "In an earlier run, cases" if isolation == self._known else "Cases"
            notes.append(
                f"{when} that failed beside other trials passed alone, so trials "
                f"ran {_HOW[isolation]}, which is slower. If the agent can take a few at once, "
                "set its `concurrency`; if it keeps state, reset that in `before`."
            )
        elif self._fails_cold:
            notes.append(
                "The first trials in a new process failed beside each other, so all were asked "
                "again. If the agent sets a client up on first use, do that as it starts."
            )
        return notes
