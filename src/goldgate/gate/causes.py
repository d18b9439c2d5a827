"""Finding the lines that broke a case, by running mixes: the base with some of head's lines."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from goldgate.agents.runner import Runner
from goldgate.blame import Hunk, Mix, apply, find_culprit, hunks_of
from goldgate.changes.detectors.paths import is_doc_or_test
from goldgate.gate.sides import Sides
from goldgate.records.answers import Answer
from goldgate.records.digest import digest
from goldgate.records.errors import BudgetSpent, ServiceDown, UsageError
from goldgate.records.report import Place
from goldgate.records.trials import Trial, strictest
from goldgate.sampling.grader import Subject
from goldgate.together import together

# The verdict is already in, so the search must not cost much: cases, and seconds for them all.
FIRST_CASES, MOST_CASES, SEARCH_SECONDS = 3, 10, 300
_KEPT_RUNNING = 2  # idle variants; each may be a process that holds the whole agent in memory


async def find_causes(
    sides: Sides, regressed: Sequence[Subject], left_out: Sequence[str]
) -> dict[str, tuple[Place, ...]]:
    """Return the places to blame, by the id of each case searched. Empty where none is found."""
    search = _Search(sides, left_out)
    if len(search.hunks) == 1:
        search.found = {subject.case.id: tuple(search.hunks.values()) for subject in regressed}
    if len(search.lines) > 1 and sides.base.can_run:
        with contextlib.suppress(TimeoutError, BudgetSpent):
            async with asyncio.timeout(SEARCH_SECONDS):
                await search.explain_all([s for s in regressed if _base_passes(sides, s)])
    return search.found


def _base_passes(sides: Sides, subject: Subject) -> bool:
    """Return whether the live base passes the case. If not, every mix would fail it too."""
    live = sides.base.trials(subject).live
    return not live or any(trial.passed for trial in live)


class _Search:
    """The changed lines of one suite's agent, and the mixes of them that have been run."""

    def __init__(self, sides: Sides, left_out: Sequence[str]) -> None:
        suite = sides.suite
        assert suite.base is not None
        self._sides = sides
        self._trees = suite.base.tree, suite.head.tree
        self.agents = suite.base.suite.agent, suite.head.suite.agent
        settings = suite.head.settings.path
        paths = {change.path for change in suite.changes if change.path != settings}
        paths |= {path for path in left_out if not is_doc_or_test(path)}  # head may read more
        changed = [path for path in self._trees[0].changed_paths(self._trees[1]) if path in paths]
        self.lines: list[Hunk] = []  # a mix holds their numbers
        self.hunks: dict[Mix, Place] = {}
        for place, lines in hunks_of(*self._trees, changed):
            self._add(place, lines)
        self._settings_hunk = None
        if self.agents[0] != self.agents[1]:
            self._settings_hunk = len(self.lines)
            self._add(Place(settings, None), [Hunk(Place(settings, None))])
        self.found: dict[str, tuple[Place, ...]] = {}
        self._runners: dict[Mix, Runner] = {}
        self._in_use: Counter[Mix] = Counter()
        self._asked: Counter[str] = Counter()

    def _add(self, place: Place, lines: Sequence[Hunk]) -> None:
        self.hunks[frozenset(range(len(self.lines), len(self.lines) + len(lines)))] = place
        self.lines += lines

    async def explain_all(self, regressed: Sequence[Subject]) -> None:
        """Fill in `found` for a few cases, and for more only if their causes differ."""
        if not all(agent.runs_any_revision for agent in self.agents):
            return
        first = await together(map(self._explain, regressed[:FIRST_CASES]))
        if len(set(first) - {()}) > 1:
            await together(map(self._explain, regressed[FIRST_CASES:MOST_CASES]))

    async def _explain(self, subject: Subject) -> tuple[Place, ...]:
        """Return the places that break one case: its hunks, narrowed to lines if trials confirm
        any.
        """
        case_id, trials = subject.case.id, self._sides.head.trials[subject]
        is_crash = not any(trial.is_graded and not trial.passed for trial in trials)
        crashes = {trial.answer.error for trial in trials if is_crash}
        self.found.setdefault(case_id, ())
        hunks = await self._culprits(subject, list(self.hunks), lambda error: is_crash)
        self.found[case_id] = tuple(self.hunks[hunk] for hunk in hunks)
        lines = [frozenset({number}) for hunk in hunks for number in sorted(hunk)]
        # Half of a statement crashes in a way of its own, which says nothing about the case.
        if len(lines) > len(hunks) and (
            own := await self._culprits(subject, lines, crashes.__contains__)
        ):
            self.found[case_id] = tuple(self._places(hunks, Mix().union(*own)))
        return self.found[case_id]

    def _places(self, hunks: Sequence[Mix], lines: Mix) -> Iterator[Place]:
        """Yield the places of the lines. A hunk of which every line is to blame is one place."""
        for hunk in hunks:
            own = (self.lines[number].place for number in sorted(hunk & lines))
            yield from [self.hunks[hunk]] if hunk <= lines else own

    async def _culprits(
        self, subject: Subject, parts: Sequence[Mix], is_the_fault: Callable[[str], bool]
    ) -> list[Mix]:
        """Return the parts that break the case. A crash counts only if its error `is_the_fault`."""

        async def passes(chosen: Mix) -> bool | None:
            try:
                trial = await self._probe(subject, Mix().union(*(parts[each] for each in chosen)))
            except (ServiceDown, UsageError):  # this mix cannot be set up
                return None
            if trial.is_graded:
                return trial.passed
            return False if trial.answer.error and is_the_fault(trial.answer.error) else None

        return [parts[number] for number in (await find_culprit(len(parts), passes)).hunks]

    async def _probe(self, subject: Subject, mix: Mix) -> Trial:
        """Return one more trial of the case on this mix."""
        key = digest(subject.case.id, subject.case.stimulus.key, sorted(mix))
        index = self._asked[key]
        self._asked[key] += 1
        # A mix that sends the model what either side sent gets that side's reply, for nothing.
        sides = (self._sides.base.all_trials(subject), self._sides.head.trials[subject])
        recordings = [trial.answer for own in sides for trial in own[index : index + 1]]
        recordings = [] if self._sides.head.recordings.are_distrusted else recordings
        trial = await self._sides.head.probe(
            f"blame {key} {index}", subject, lambda: self._ask(mix, subject, recordings)
        )
        self._sides.session.meter.tick(done=1, total=1, label="looking for the cause")
        return trial

    async def _ask(self, mix: Mix, subject: Subject, recordings: Sequence[Answer]) -> Answer:
        isolation = self._sides.head.runner.isolation
        if mix not in self._runners:
            in_files = [self.lines[number] for number in sorted(mix - {self._settings_hunk})]
            agent, tree = self.agents[self._settings_hunk in mix], apply(*self._trees, in_files)
            self._runners[mix] = self._sides.session.new_runner(tree, agent)
            self._runners[mix].isolation = isolation
            # A client may be unsafe until it has been used once, so the first trial goes alone.
            isolation = strictest([isolation, "one at a time"])
        self._in_use[mix] += 1
        try:
            return await self._runners[mix].ask(
                subject.case.stimulus, recordings=recordings, isolation=isolation
            )
        finally:
            self._in_use[mix] -= 1
            idle = [other for other in self._runners if other != mix and not self._in_use[other]]
            for runner in [self._runners.pop(other) for other in idle[:-_KEPT_RUNNING]]:
                await runner.close()
