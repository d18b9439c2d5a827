"""Asking head and base about one suite until the evidence rule rules."""

import asyncio
import statistics

from msgspec.structs import replace

from goldgate.changes.selection import Plan, reason_to_widen
from goldgate.evidence.rule import Ruling
from goldgate.gate.base_side import BaseSide
from goldgate.gate.plan import SuitePlan
from goldgate.records.cases import Case
from goldgate.records.errors import ServiceDown
from goldgate.sampling.baseline import as_seen
from goldgate.sampling.grader import Subject
from goldgate.sampling.rounds import settle
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session
from goldgate.sampling.shards import missing_parts, share_of
from goldgate.sampling.stored_runs import Tools
from goldgate.store.tallies import BASE_VERSION


class Comparison:
    def __init__(
        self, session: Session, suite: SuitePlan, tools: Tools, base_tools: Tools, fresh: bool
    ) -> None:
        self.session, self.suite, self.report = session, suite, session.report
        self.base = BaseSide(session, suite, base_tools, fresh)
        self.earlier = [] if fresh else session.results.earlier(suite.head, "head", tools)
        runner = session.runner(suite.head.tree, suite.head.suite.agent)
        run = session.new_run(suite.head, "head", tools)
        self.head = Sampler(session, run, runner, self.earlier, session.vet(suite.head))
        self.fresh = fresh
        # Head's version of each case, and the base's where that differs or is all that is left.
        self.subjects = {case.id: session.grader.subject(case, runner) for case in suite.cases}
        self.held = {
            case_id: subject
            for case_id, case in suite.base_cases.items()
            if suite.compares and (subject := self._base_version(case_id, case))
        }
        self.shared = {
            case.id
            for case in suite.cases
            if (old := suite.base_cases.get(case.id)) and old.stimulus.key == case.stimulus.key
        }
        self.selected: set[str] = set()

    async def carry_out(self) -> Ruling:
        suite, job = self.suite, self.session.job
        plan = suite.choose(lambda: self.base.baseline.seen(suite.cases))
        self.report.notes += plan.uncovered
        self._select(plan)
        if job.shard and not job.part and (lost := missing_parts(self.earlier, job.shard.count)):
            raise ServiceDown(lost)
        shared = [self.subjects[name] for name in self.shared]
        await self.base.grade_stored([*shared, *self.held.values()])
        return await self._settle(plan)

    def _base_version(self, case_id: str, case: Case) -> Subject | None:
        name = BASE_VERSION + case.id
        old = self.session.grader.subject(case, self.base.checks, name)
        new = self.subjects.get(case_id)
        same = new and (new.rules, new.case.stimulus.key) == (old.rules, case.stimulus.key)
        return None if same else old

    def _select(self, plan: Plan) -> None:
        self.selected = {*plan.why, *self.held}
        if part := self.session.job.part:
            cases = self.suite.base_cases | {case.id: case for case in self.suite.cases}
            seconds = {case_id: self._seconds(cases[case_id]) for case_id in self.selected}
            self.selected = share_of(seconds, part)
        why = dict.fromkeys(self.held, "its rules changed") | plan.why
        self.suite.mark({case_id: why[case_id] for case_id in self.selected})

    def _seconds(self, case: Case) -> float:
        stored = self.base.baseline.of(case)
        return statistics.fmean(trial.answer.seconds for trial in stored) if stored else 1.0

    def weighed(self) -> dict[str, Subject]:
        """The subjects on which head is compared with the base."""
        if not self.suite.compares:
            return {}
        own = [s for case_id, s in self.subjects.items() if case_id in self.shared]
        held = [s for case_id, s in self.held.items() if case_id in self.selected]
        return {s.name: s for s in [*(s for s in own if s.name in self.selected), *held]}

    async def _settle(self, plan: Plan) -> Ruling:
        """Cases with nothing to compare run once, beside the rounds of the others."""
        weighed = self.weighed()
        apart = self.selected - weighed.keys()
        alone = [subject for name, subject in self.subjects.items() if name in apart]
        unanswered = [s for s in alone if self.fresh or not self.base.stored.get(s.name)]
        once = asyncio.ensure_future(self.head.draw(dict.fromkeys(unanswered, 1)))
        try:
            ruling = await self._rounds()
            if why := self._reason_to_widen(plan, ruling):
                self._select(replace(plan, why=dict.fromkeys(self.subjects, why) | plan.why))
                ruling = await self._rounds()
            await once
        finally:
            once.cancel()
            await asyncio.gather(once, return_exceptions=True)
        return ruling

    async def _rounds(self) -> Ruling:
        weighed = self.weighed()
        ruling = await settle([*weighed.values()], self.base, self.head)
        if self.base.distrust_stored({name: self.head.trials[name] for name in weighed}):
            return await self._rounds()
        return ruling

    def _reason_to_widen(self, plan: Plan, ruling: Ruling) -> str | None:
        if not plan.narrowed or self.session.job.part:
            return None
        if not ruling.controls_passed:
            return "widened: the base needs control cases"
        names = self.selected & self.shared
        before = {name: as_seen(self.base.all_trials(name)) for name in names}
        now = {name: as_seen(self.head.trials[name]) for name in sorted(names)}
        return reason_to_widen(plan, before, now)
