"""Finding the line that broke a case, by running it on the base with some hunks applied."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from goldgate.agents.runner import Runner
from goldgate.blame.culprit import Mix, find_culprit
from goldgate.blame.hunks import Hunk, apply, hunks_of
from goldgate.gate.base_side import BaseSide
from goldgate.gate.plan import SuitePlan, may_be_read
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.records.digest import digest
from goldgate.records.errors import BudgetSpent, ServiceDown, UsageError
from goldgate.records.report import Place
from goldgate.records.trials import Trial
from goldgate.sampling.baseline import passed
from goldgate.sampling.grader import Subject
from goldgate.sampling.session import Session
from goldgate.store.tallies import BASE_VERSION
from goldgate.together import together

# The verdict is already in, so the search must not cost much: cases, and seconds for them all.
SEARCHED_CASES, SEARCH_SECONDS = 3, 300
_KEPT_RUNNING = 2  # idle variants; each may be a process that holds the whole agent in memory


async def blame(
    session: Session, suite: SuitePlan, base: BaseSide, regressed: Sequence[Subject]
) -> None:
    """Sets the cause in the rows of the regressed cases."""
    search = _Experiment(session, suite, base)
    if len(search.hunks) == 1:
        for subject in regressed:
            suite.rows[subject.name].cause = (search.hunks[0].place,)
    elif search.hunks and base.can_run and all(a.runs_any_revision for a in search.agents):
        with contextlib.suppress(TimeoutError, BudgetSpent):
            async with asyncio.timeout(SEARCH_SECONDS):
                await together(map(search.explain, regressed[:SEARCHED_CASES]))


class _Experiment:
    def __init__(self, session: Session, suite: SuitePlan, base: BaseSide) -> None:
        assert suite.base is not None
        self._session, self._suite, self._base = session, suite, base
        self._trees = suite.base.tree, suite.head.tree
        self.agents = suite.base.suite.agent, suite.head.suite.agent
        settings = suite.head.settings.path
        paths = {change.path for change in suite.changes if change.path != settings}
        paths |= set(filter(may_be_read, session.report.left_out))
        changed = [path for path in self._trees[0].changed_paths(self._trees[1]) if path in paths]
        self.hunks = list(hunks_of(*self._trees, changed))
        self._settings_hunk = None
        if self.agents[0] != self.agents[1]:
            self._settings_hunk = len(self.hunks)
            self.hunks.append(Hunk(Place(settings, None)))
        self._runners: dict[Mix, Runner] = {}
        self._in_use: Counter[Mix] = Counter()
        self._asked: Counter[str] = Counter()
        self._paid = {trial.case_id: trial for run in base.paid for trial in run.trials}

    async def explain(self, subject: Subject) -> None:
        row = self._suite.rows[subject.name]
        crash_is_the_fault = bool(row.head_answer and row.head_answer.error)

        async def passes(mix: Mix) -> bool | None:
            try:
                trial = await self._probe(subject, mix)
            except (ServiceDown, UsageError):  # this mix cannot be set up
                return None
            if trial.grade and trial.grade.status != "error":
                return passed(trial)
            return False if crash_is_the_fault and trial.answer.error else None

        row.cause = ()
        culprit = await find_culprit(len(self.hunks), passes)
        row.cause = tuple(self.hunks[number].place for number in culprit.hunks)

    async def _probe(self, subject: Subject, mix: Mix) -> Trial:
        stimulus = subject.case.stimulus
        chosen = [self.hunks[number] for number in sorted(mix)]
        content = [self._trees[1].files.get(hunk.place.path) for hunk in chosen]
        key = digest(subject.name, stimulus.key, [hunk.place for hunk in chosen], content)
        self._asked[key] += 1
        name = f"{BASE_VERSION}probe {key} {self._asked[key]}"
        stored = self._paid.get(name)
        if stored and stored.rules == subject.rules and not stored.answer.error:
            return stored
        trial = Trial(name, stimulus.key, await self._ask(mix, stimulus))
        trial = replace(await self._session.grader.graded(subject, trial), case_id=name)
        self._base.extras.trials.append(trial)
        self._session.tick(done=1, total=1, label="looking for the cause")
        return trial

    async def _ask(self, mix: Mix, stimulus: Stimulus) -> Answer:
        if mix not in self._runners:
            in_files = [self.hunks[number] for number in sorted(mix - {self._settings_hunk})]
            agent = self.agents[self._settings_hunk in mix]
            self._runners[mix] = self._session.new_runner(apply(*self._trees, in_files), agent)
        self._in_use[mix] += 1
        try:
            return await self._runners[mix].ask(stimulus)
        finally:
            self._in_use[mix] -= 1
            idle = [other for other in self._runners if other != mix and not self._in_use[other]]
            for runner in [self._runners.pop(other) for other in idle[:-_KEPT_RUNNING]]:
                await runner.close()
