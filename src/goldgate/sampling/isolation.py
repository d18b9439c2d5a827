"""Keeping one side's trials as far apart as its agent needs, which is found out by trying.

An agent may give wrong answers when it serves several trials at once, or when one trial leaves
state for the next. That is goldgate's load, and must not be blamed on a change. But a flaky case
also passes when it is asked again. So trials that are kept apart must do significantly better than
a new crowd of trials, and the failure that raised the suspicion is never counted.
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
from goldgate.records.trials import Isolation, Trial, strictest
from goldgate.sampling.baseline import Recordings
from goldgate.sampling.grader import Subject
from goldgate.together import together

GradeTrial = Callable[[Subject, Trial], Awaitable[Trial]]

_LOOKS = 3  # times that one kind of isolation is tried in a run
_SUSPECTS = 2  # failing cases that are tried in one look
_CROWD = 12  # trials that are run side by side, to see whether they harm each other
_CROWDS = 3  # in one look, since load may spoil only some of a crowd
_PASSES = 4  # in a row, that a suspect must have when it is kept apart
_BAR = 0.0005  # the p-value that convicts load; 4 passes against 13 failures are rarer than this
_WIDESPREAD = 0.75  # a pass rate at which even a case's single failure is suspect
_WITHOUT_OVERLAP: dict[Isolation, Isolation] = {"together": "one at a time", "own process": "alone"}
_HOW: dict[Isolation, str] = {
    "one at a time": "one at a time",
    "own process": "each in a new process",
    "alone": "one at a time, each in a new process",
}


class Isolator:
    """Finds out whether one side's trials harm each other, and keeps them apart if they do."""

    def __init__(
        self, runner: Runner, grade: GradeTrial, known: Isolation, recordings: Recordings
    ) -> None:
        """`known` is the isolation that earlier runs have found to be needed."""
        self._runner, self._grade, self._known, self._recordings = runner, grade, known, recordings
        self._last_answers: dict[Subject, Answer] = {}  # each one's last failure, if it has one
        self._examined: defaultdict[Isolation, list[set[Subject]]] = defaultdict(list)
        self._first_use_is_unsafe = False
        self._keep_apart(known)

    async def finds_load_failures(self, trials: Mapping[Subject, Sequence[Trial]]) -> bool:
        """Return whether these trials have failed through load, and so must all be asked again."""
        tallies = {}
        for subject, own in trials.items():
            if known := [trial for trial in own if trial.is_graded or trial.answer.error]:
                tallies[subject] = Tally.of(trial.passed for trial in known)
                self._last_answers[subject] = min(
                    reversed(known), key=lambda trial: trial.passed
                ).answer
        return await self._fail_side_by_side(tallies) or await self._leave_state_behind(tallies)

    async def failed_by_delay(self, subject: Subject, trial: Trial) -> bool:
        """Return whether the trial may have failed only because goldgate held a model call back.

        It then passes on the very same replies, when they come at once.
        """
        is_suspect = trial.is_graded and not trial.passed and trial.answer.was_held
        if not is_suspect or self._recordings.are_distrusted:
            return False
        return await self._replay(subject, self.isolation, trial.answer, timed=False)

    async def _fail_side_by_side(self, tallies: Mapping[Subject, Tally]) -> bool:
        """Return whether trials harm each other by running at once, and if so keep them apart."""
        apart = _WITHOUT_OVERLAP.get(self.isolation)
        if not apart or apart not in self._runner.agent.isolations:
            return False
        failing = [subject for subject, tally in tallies.items() if tally.rate < 1]
        if len(failing) < 2 or fmean(tally.rate for tally in tallies.values()) > _WIDESPREAD:
            failing = [s for s in failing if tallies[s].trials > 1 and not tallies[s].most_passed]
        suspects = self._new_suspects(apart, failing, tallies)
        if not any([await self._always(True, s, apart, _PASSES) for s in suspects[:_SUSPECTS]]):
            return False
        # The trial that ends last may be the only one that a race spares.
        spared = [subject for subject, tally in tallies.items() if tally.rate == 1][:1]
        crowd = [*islice(cycle(suspects), _CROWD), *spared]
        await self._runner.restart()  # some clients are unsafe only on their first use
        if not await self._pass_more_apart(crowd, apart):
            return False
        still = dict.fromkeys(await self._failures_in(crowd))
        self._first_use_is_unsafe = not any(
            [await self._passes(subject, apart) for subject in still]
        )
        if not self._first_use_is_unsafe:
            self._keep_apart(apart)
        return True

    async def _leave_state_behind(self, tallies: Mapping[Subject, Tally]) -> bool:
        """Return whether trials leave state in the process, and if so give each its own.

        An example is a refund that works only once.
        """
        can_help = "own process" in self._runner.agent.isolations
        if not can_help or self.isolation in ("own process", "alone"):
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
        self, isolation: Isolation, failing: list[Subject], tallies: Mapping[Subject, Tally]
    ) -> list[Subject]:
        """Return the failing cases not yet tried with this isolation, any that has passed first."""
        looks = self._examined[isolation]
        new = [subject for subject in failing if not any(subject in look for look in looks)]
        if not new or len(looks) == _LOOKS:
            return []
        looks.append(set(new))
        random.shuffle(new)  # neighbours tend to be broken together
        return sorted(new, key=lambda subject: not tallies[subject].passed)

    async def _pass_more_apart(self, crowd: list[Subject], isolation: Isolation) -> bool:
        """Return whether the cases that fail in the crowd pass significantly more when isolated."""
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
                    apart[subject].append(await self._passes(subject, isolation))
                if p_value((Tally.of(apart[each]), crowded[each]) for each in crowded) <= _BAR:
                    return True
            if not all(map(all, apart.values())):  # they fail alone too
                break
        return False

    async def _failures_in(self, crowd: list[Subject]) -> list[Subject]:
        """Run the crowd side by side, and return the subject of each trial that fails."""
        passed = await together(
            self._replay(s, self.isolation, self._last_answers[s]) for s in crowd
        )
        return [subject for subject, ok in zip(crowd, passed, strict=True) if not ok]

    async def _always(
        self, passes: bool, subject: Subject, isolation: Isolation, times: int
    ) -> bool:
        """Return whether so many trials in a row all pass or, if not `passes`, all fail."""
        for _ in range(times):
            if await self._passes(subject, isolation) != passes:
                return False
        return True

    async def _passes(self, subject: Subject, isolation: Isolation) -> bool:
        """Return whether one trial passes with this isolation."""
        last = self._last_answers[subject]
        # Most failures are the case's own, and show in a quick replay with no wait.
        if last.is_recorded and not await self._replay(subject, isolation, last, timed=False):
            return False
        return await self._replay(subject, isolation, last)

    async def _replay(
        self, subject: Subject, isolation: Isolation, last: Answer, *, timed: bool = True
    ) -> bool:
        """Return whether the case passes on the model replies of its `last` answer.

        Replaying them means that a luckier reply mends nothing. If `timed`, they take their
        recorded time, since the agent may hold a lock for as long.
        """
        case = subject.case
        # Load may have garbled those calls, and then the calls made alone are an earlier run's.
        recordings = (
            [] if self._recordings.are_distrusted else [last, *self._recordings.of(case, 0)]
        )
        try:
            answer = await self._runner.ask(
                case.stimulus, recordings=recordings, isolation=isolation, retry=False, timed=timed
            )
        except UserFailed:
            return False
        return (await self._grade(subject, Trial(case.id, case.stimulus.key, answer))).passed

    def _keep_apart(self, isolation: Isolation) -> None:
        self.isolation = isolation
        self._runner.isolation = strictest([self._runner.isolation, isolation])

    @property
    def notes(self) -> list[str]:
        """Sentences for the report, on failures that load has caused."""
        isolation, notes = self.isolation, self._runner.notes
        if isolation != "together":
            when = "In an earlier run, cases" if isolation == self._known else "Cases"
            notes.append(
                f"{when} that failed beside other trials passed alone, so trials "
                f"ran {_HOW[isolation]}, which is slower. If the agent can take a few at once, "
                "set its `concurrency`; if it keeps state, reset that in `before`."
            )
        elif self._first_use_is_unsafe:
            notes.append(
                "The first trials in a new process failed beside each other, so all were asked "
                "again. If the agent sets a client up on first use, do that as it starts."
            )
        return notes
