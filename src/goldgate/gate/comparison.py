"""One suite's gate: run the plan on head, and ask both sides until the evidence rule rules."""

import asyncio
import statistics
from collections.abc import Sequence

from msgspec.structs import replace

from goldgate.changes.selection import Plan, reason_to_widen
from goldgate.gate import rows, servers
from goldgate.gate.base_side import BaseSide
from goldgate.gate.baseline import as_seen, passed
from goldgate.gate.blame import blame
from goldgate.gate.crashes import crashes_more
from goldgate.gate.evidence import Ruling
from goldgate.gate.grader import Subject
from goldgate.gate.plan import SuitePlan, custom_edit_ids
from goldgate.gate.results import Tools
from goldgate.gate.rounds import settle
from goldgate.gate.sampler import Sampler
from goldgate.gate.session import Session
from goldgate.gate.shards import missing_parts, share_of
from goldgate.grading.judge import self_judging_note
from goldgate.store.tallies import BASE_VERSION
from goldgate.suite.cases import Case
from goldgate.suite.errors import BudgetSpent, ServiceDown
from goldgate.suite.outcomes import Outcome
from goldgate.suite.trials import Trial

_WAYS_OUT = {
    "no baseline for this case": "let the workflow run on a push to the base branch, or run "
    "`goldgate run --baseline` on the base",
    "crashes, and the base crashes too": "mend the agent, or make the case a draft",
    "too few trials of the base are stored": "record more with `goldgate run --baseline` on the "
    "base, or give the agent a `start` command",
}


async def compare(session: Session, suite: SuitePlan, fresh: bool) -> None:
    """An untouched suite is compared too: its cases carry their base results into the rates."""
    tools = await servers.tools_of(session, suite.head) if suite.may_differ else {}
    base_tools = {}
    if suite.base and suite.may_differ:
        base_tools = await servers.tools_of(session, suite.base)
        known = {change.name for change in suite.changes if change.kind == "tool"}
        listed = servers.tool_changes(base_tools, tools, suite.head.settings.path)
        news = [change for change in listed if change.name not in known]
        suite.changes += news
        session.report.changes += news
    await Comparison(session, suite, tools, base_tools, fresh).carry_out()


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

    async def carry_out(self) -> None:
        suite, job = self.suite, self.session.job
        plan = suite.choose(lambda: self.base.baseline.seen(suite.cases))
        self.report.notes += plan.uncovered
        self._select(plan)
        if suite.changes and not suite.base_cases and not suite.cases and self.report.cases:
            raise ServiceDown(f"the suite `{suite.head.name}` has no case to run; add one")
        if job.shard and not job.part and (lost := missing_parts(self.earlier, job.shard.count)):
            raise ServiceDown(lost)
        await self.base.grade_stored(
            [*(self.subjects[name] for name in self.shared), *self.held.values()]
        )
        try:
            ruling = await self._settle(plan)
        except (ServiceDown, BudgetSpent):
            self._fill_rows(None)
            raise
        weighed = self._weighed()
        excused = sorted(ruling.excused - ruling.unsettled.keys())
        doubt = await self.base.doubt([weighed[name] for name in excused]) if excused else None
        useless = self.base.why_useless() if suite.compares and not job.part else None
        self.base.finish(trusted=ruling.controls_passed and not doubt and not useless)
        self.head.run.complete = True
        if not ruling.controls_passed and not job.part:
            self.head.discredit()  # both sides fail, as in an outage
        self._fill_rows(ruling)
        if not job.part:
            doubted = dict.fromkeys(excused if doubt else (), f"the base fails too, but {doubt}")
            await self._explain(ruling, doubted, useless)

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

    def _weighed(self) -> dict[str, Subject]:
        """The subjects on which head is compared with the base."""
        if not self.suite.compares:
            return {}
        own = [s for case_id, s in self.subjects.items() if case_id in self.shared]
        held = [s for case_id, s in self.held.items() if case_id in self.selected]
        return {s.name: s for s in [*(s for s in own if s.name in self.selected), *held]}

    async def _settle(self, plan: Plan) -> Ruling:
        """Cases with nothing to compare run once, beside the rounds of the others."""
        weighed = self._weighed()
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
        weighed = self._weighed()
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

    def _fill_rows(self, ruling: Ruling | None) -> None:
        """With no ruling, the run was cut short, and only a pass can be told."""
        for name, subject in self.subjects.items():
            row, base = self.suite.rows[name], self.base.all_trials(name)
            asked = self.suite.compares and name in self.selected
            head = self.head.trials[name] if asked else self.head.trials.get(name) or base
            outcome = self._outcome(name, head, ruling)
            if outcome == "drifted":
                base = self.base.trials(name)[1] or base
            elif name in self.shared and not self.suite.compares:
                base = base or head  # the agent is the same, so its answers speak for both sides
            rows.fill(row, subject.case, outcome, base, head)
            if outcome in ("passing", "flaky") and self.suite.compares:
                row.growth = rows.growth(base, head)
        for case_id, old in self.held.items():
            if ruling and ruling.outcomes.get(old.name) == "regressed":
                self._unmask(case_id, old)

    def _outcome(self, name: str, head: Sequence[Trial], ruling: Ruling | None) -> Outcome:
        if name not in self.selected:
            return "skipped"
        if ruling is None:
            return "passing" if rows.plain_outcome(head) == "passing" else "errored"
        if outcome := ruling.outcomes.get(name):
            known_drift = outcome == "failing" and name in self.base.baseline.drifted
            return "drifted" if known_drift else outcome
        outcome = rows.plain_outcome(head)
        return outcome if name in self.shared or outcome == "errored" else "new"

    def _unmask(self, case_id: str, old: Subject) -> None:
        """The base's version of a case has regressed. Say which edit hides that, if one does."""
        row = self.suite.rows.get(case_id)
        if row and row.outcome == "regressed":
            return
        base, head = self.base.all_trials(old.name), self.head.trials[old.name]
        edits = self.report.golden_edits
        suite = (self.suite.base or self.suite.head).name
        for wanted in (old.case.id, *custom_edit_ids(old.case), f"suites.{suite}"):
            for index, edit in enumerate(edits):
                if edit.id == wanted and edit.suite in (suite, self.suite.head.name, None):
                    reason = next(t.grade.reason for t in head if t.grade and not passed(t))
                    proof = (
                        f"as the base has it, `{old.case.id}` falls from {rows.tally(base)} to "
                        f"{rows.tally(head)}: {reason}"
                    )
                    edits[index] = replace(edit, masks_failure=True, details=(*edit.details, proof))
                    if row:
                        rows.show_answers(row, old.case, base, head)
                    return
        if row:
            rows.fill(row, old.case, "regressed", base, head)

    async def _explain(self, ruling: Ruling, doubted: dict[str, str], useless: str | None) -> None:
        """Everything that the verdict needs besides the rows."""
        suite, report = self.suite, self.report
        causes = {
            name: row.reason or "no answer"
            for name, row in suite.rows.items()
            if row.outcome == "errored" and name not in ruling.outcomes
        }
        causes |= {name: self._cause(name, cause) for name, cause in ruling.unsettled.items()}
        causes |= doubted
        for name in causes.keys() & suite.rows.keys():
            if suite.rows[name].outcome == "drifted":
                suite.rows[name].outcome = "failing"
        causes = {name.removeprefix(BASE_VERSION): cause for name, cause in causes.items()}
        report.problems += rows.not_evaluated(causes, self.session.grader.judge_down)
        if useless and not causes:
            report.problems.append(useless)
        regressed = [row for row in suite.rows.values() if row.outcome == "regressed"]
        # When most cases are named, that the whole has dropped is no further news.
        if ruling.broad_drop and 2 * len(regressed) < len(ruling.outcomes):
            report.blockers.append(
                f"The suite `{suite.head.name}` as a whole passes less often than on the base, "
                "by more than chance and any named cases explain."
            )
        if self.base.can_run and (crashes := await self._crashes_more()):
            report.blockers.append(crashes)
        self._take_notes()
        if suite.base and regressed:
            await blame(self.session, suite, self.base, [self.subjects[r.id] for r in regressed])

    async def _crashes_more(self) -> str | None:
        seen = [trial for run in [self.head.snapshot(), *self.earlier] for trial in run.trials]
        return await crashes_more(self._weighed(), seen, self.base.runner, self.head.runner)

    def _cause(self, name: str, cause: str) -> str:
        trials = [*self.head.trials[name], *self.base.trials(name)[1]]
        errors = [t.grade.reason for t in trials if t.grade and t.grade.status == "error"]
        detail = f" ({errors[0]})" if errors else ""
        return cause + detail + (f"; {_WAYS_OUT[cause]}" if cause in _WAYS_OUT else "")

    def _take_notes(self) -> None:
        model, notes = self.head.model, self.report.notes
        if model and model not in self.report.models:
            self.report.models.append(model)
        if any(case.expectation.criteria for case in self.suite.cases):
            notes += filter(None, [self_judging_note(self.session.rules.settings.judge, model)])
        notes += self.base.outside_changes()
