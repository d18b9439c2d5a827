"""The base's side of a comparison: its stored baseline, and live trials where it can run."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from goldgate.agents import isolation
from goldgate.agents.serving import is_commit
from goldgate.evidence.rule import is_outage
from goldgate.gate.plan import SuitePlan
from goldgate.gate.rows import named
from goldgate.records.errors import ServiceDown
from goldgate.records.trials import Trial
from goldgate.sampling import servers
from goldgate.sampling.baseline import Baseline, graded, passed
from goldgate.sampling.grader import Subject
from goldgate.sampling.rounds import Yardstick, settle
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session
from goldgate.sampling.stored_runs import Tools
from goldgate.store.tallies import BASE_VERSION

_WITH_FILES = f"{BASE_VERSION}with files "
_FEW = 4  # cases that may share a wrong answer without that being a sign of anything


class BaseSide(Yardstick):
    def __init__(self, session: Session, suite: SuitePlan, tools: Tools, fresh: bool) -> None:
        self._session, self._suite, self._tools = session, suite, tools
        self._surface = surface = suite.base or suite.head
        results, agent = session.results, surface.suite.agent
        self.baseline = (
            results.baseline(surface, len(suite.cases), tools) if suite.base else Baseline()
        )
        self.checks = session.runner(surface.tree, agent)
        agent = agent.for_base()
        earlier = [] if fresh else results.earlier(surface, "base", tools)
        run = session.new_run(surface, "base", tools)
        self.runner = session.runner(surface.tree, agent)
        self._live = Sampler(session, run, self.runner, earlier)
        self._was_cut_short = not all(run.complete for run in earlier)
        super().__init__(self._live)
        self.can_run = agent.base_can_run
        # Regrades and blame's probes are paid for too, but are no trials of either side.
        self.paid = [] if fresh else results.earlier(surface, "local")
        self.extras = replace(session.new_run(surface, "local", tools), complete=True)
        session.keep(lambda: self.extras if self.extras.trials else None)

    async def grade_stored(self, subjects: Sequence[Subject]) -> None:
        regraded = await self.take(self.baseline, subjects, self._session.grader)
        self.extras.trials += (
            replace(trial, case_id=BASE_VERSION + trial.case_id)
            for trial in regraded
            if trial.grade and trial.grade.judgements
        )
        nothing_passes = self.baseline.runs and not self.baseline.any_pass
        if nothing_passes and self._suite.compares and self.can_run:
            self._drop_stored("Nothing passes in the stored baseline")

    async def draw(self, wanted: Mapping[Subject, int]) -> None:
        try:
            await self._live.draw(wanted)
        except ServiceDown as error:
            # The stored baseline may be enough, and the pull request may be the repair.
            self.can_run = False
            self._session.report.notes.append(f"The base could not be run: {error}")

    def finish(self, *, trusted: bool) -> None:
        self._live.run.complete = self.can_run
        if not trusted:
            self._live.discredit()

    def distrust_stored(self, head: Mapping[str, Sequence[Trial]]) -> bool:
        """Drops a baseline that fails most of what head passes: it may be of an outage.

        Kept, it would excuse whatever head breaks as failing on the base too.
        """
        stored = {name: [*map(passed, trials)] for name, trials in self.stored.items() if trials}
        now = {name: [*map(passed, graded(trials))] for name, trials in head.items()}
        if is_outage(now, stored):
            self._drop_stored("The stored baseline fails most of the cases that pass now")
            return True
        # An outage may also have hit only some cases. The live base then has to speak for those.
        failed = [name for name, grades in stored.items() if not any(grades) and now.get(name)]
        mended = sum(all(now[name]) for name in failed)
        if partial := self.can_run and len(failed) > mended >= max(2, len(failed) / 2):
            self.stored |= {name: [] for name in failed}
        return partial

    def why_useless(self) -> str | None:
        trials = [t for name in {*self.stored, *self._live.trials} for t in self.all_trials(name)]
        if trials and not any(map(passed, trials)):
            errors = [trial.answer.error for trial in trials if trial.answer.error]
            return (
                f"nothing passes on the base{f' ({errors[0]})' if errors else ''}, so a failure "
                "of this change could not be seen; mend the base, or its `setup`"
            )
        return None

    async def doubt(self, excused: Sequence[Subject]) -> str | None:
        """Why the live base's failures of these subjects may not be its own."""
        runner, head = self.runner, self._suite.head.tree
        if self._live.has_asked and not self._session.job.has_secrets:
            return "this job has no secrets; a maintainer can comment `/goldgate run SHA`"
        if self._gives_one_answer(excused):
            return "it gives most cases one and the same answer, as in an outage; re-run the job"
        if runner.agent.runs_any_revision:
            if self._was_cut_short and not self._live.has_asked:
                await runner.ask(excused[0].case.stimulus)  # it can be watched only as it runs
            return await isolation.doubt(runner, head) or await self._lacks_a_file(excused)
        answers = [trial.answer for trial in graded(self._live.snapshot().trials)]
        if answers and all(is_commit(answer.revision, [runner.tree.sha]) for answer in answers):
            return None
        return "`base_url` may be serving other code; have it return its commit as `revision`"

    def outside_changes(self) -> list[str]:
        if not self.baseline.runs:
            return []
        model = self._live.model if self._live.trials else None
        return servers.outside_changes(self.baseline.runs[0], self._tools, model)

    async def _lacks_a_file(self, excused: Sequence[Subject]) -> str | None:
        """Tries the base again, this time with all the untracked files that head has."""
        if not (paths := await isolation.lacking(self.runner)):
            return None
        session, agent = self._session, self.runner.agent
        apart = self.runner.tree.edited({".goldgate-with-untracked-files": b""})
        runner = session.runner(apart, replace(agent, share=agent.share + paths))
        run = replace(session.new_run(self._surface, "local", self._tools), complete=True)
        subjects = [dataclasses.replace(s, name=_WITH_FILES + s.name) for s in excused]
        earlier = [
            replace(old, trials=[t for t in old.trials if t.case_id.startswith(_WITH_FILES)])
            for old in self.paid
        ]
        ruling = await settle(
            subjects, Yardstick(Sampler(session, run, runner, earlier)), self._live
        )
        # These cases were picked for having failed, so only one that never passes counts.
        worse = [name for name, outcome in ruling.outcomes.items() if outcome == "regressed"]
        if any(not any(map(passed, self._live.trials[name])) for name in worse):
            return (
                f"only for lack of an untracked file (among {named(paths)}); "
                "make that in `setup`, or list it in `share`"
            )
        return None

    def _gives_one_answer(self, excused: Sequence[Subject]) -> bool:
        firsts = (trial.answer for s in excused for trial in self.trials(s.name)[1][:1])
        counts = Counter(
            answer.error or answer.output for answer in firsts if not answer.tool_calls
        )
        return max(counts.values(), default=0) > max(_FEW, len(self.stored) / 2)

    def _drop_stored(self, why: str) -> None:
        self.stored = {}
        self._session.report.notes.append(f"{why}, as after an outage, so it was not used.")
