"""The two sides of a comparison: head, and the base with its stored and live trials."""

from collections.abc import Awaitable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from goldgate.changes.diff import outside_changes
from goldgate.changes.surface import Surface
from goldgate.config.settings import GateSettings
from goldgate.evidence.rule import is_outage
from goldgate.gate.plan import SuitePlan
from goldgate.gate.results import mostly_pass
from goldgate.records.cases import Case
from goldgate.records.errors import ServiceDown
from goldgate.records.footprint import stored_name
from goldgate.records.report import Problem
from goldgate.records.trials import Run, Tools, Trial
from goldgate.sampling.baseline import (
    Baseline,
    LatestTrials,
    Recordings,
    first_to_hold,
    from_runs,
    graded,
)
from goldgate.sampling.grader import Subject
from goldgate.sampling.rounds import BaseTrials, Reference
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.scores import exceeds_a_limit
from goldgate.sampling.session import Session
from goldgate.store.retention import LOCAL_PASSES

_PUSHES_REPLAYED = 2  # of this pull request, beside the baseline
_BEFORE_SETUP = 2  # trials; one unlucky trial must not clear a broken case
_NO_BASELINE = (
    "There was no baseline, so the base was run in this job. A case that fails on both sides may "
    "have been broken for both by an earlier step."
)


@dataclass(frozen=True)
class EarlierChecks:
    """What the earlier checks of this pull request found."""

    regressed: Set[str]  # the ids of the cases that earlier pushes broke
    listed: Sequence[Set[str]]  # the cases in each one's way, which may have been accepted
    waited: Run | None  # the last check of this revision that waited for a run of the base branch


@dataclass(frozen=True)
class Sides:
    """One suite, ready to be asked on the base and on head."""

    session: Session
    suite: SuitePlan
    base: "BaseSide"
    head: Sampler
    earlier_checks: EarlierChecks
    fresh: bool  # head uses no stored answer and no recording

    @property
    def name(self) -> str:
        return self.suite.head.name

    @property
    def gate(self) -> GateSettings:
        return self.session.rules.settings.gate


def open_sides(
    session: Session, suite: SuitePlan, tools: Tools, base_tools: Tools, fresh: bool
) -> Sides:
    """Return both sides, with all that is stored of them. `tools` are what MCP servers list."""
    stored, surface, job = session.stored_runs, suite.head, session.job
    same_agent = stored.earlier(surface, "head", tools)
    reused = [] if fresh else same_agent
    pushes = []
    if suite.compares:
        pushes = stored.of_pull_request(surface.name, job.pull_request, recordings=not fresh)
    earlier_checks = _earlier_checks(session, surface, same_agent, reused, pushes)

    run = session.new_run(surface, "head", tools)
    base = BaseSide(session, suite, base_tools, [*reused, run], earlier_checks.waited)
    runner = session.runner(surface.tree, surface.suite.agent)
    if not fresh:
        runner.relay.learn(trial.answer for trial in base.baseline.trials)
    may_replay = not fresh and not suite.may_change_the_model
    # New code gets a new chance to take its trials together. That takes a key, since trials
    # that disturb each other make calls that no recording holds.
    has_keys = all(map(job.environment.get, runner.relay.keys))
    tries_anew = suite.has_change("code", "config") and has_keys
    head = Sampler(
        session,
        surface,
        replace(run, against=base.commits),
        runner,
        reused,
        check_answer=session.revision_checker(surface),
        recordings=_recordings(session, suite, base, pushes) if may_replay else None,
        isolation="together" if tries_anew else base.baseline.isolation,
    )
    return Sides(session, suite, base, head, earlier_checks, fresh)


def _earlier_checks(
    session: Session,
    surface: Surface,
    same_agent: Sequence[Run],
    reused: Sequence[Run],
    pushes: Sequence[Run],
) -> EarlierChecks:
    # A push of this very commit may not be in `same_agent`, if its build differs in every job.
    same_commit = [*same_agent, *(push for push in pushes if push.git_sha == surface.tree.sha)]
    # A re-run must ask what the first run asked, so what that one found is not "earlier".
    own = {run.id for run in reused}
    before = (push for push in pushes if push.id not in own and push.branch == session.job.branch)
    return EarlierChecks(
        regressed={case_id for push in before for case_id in push.regressed},
        listed=[{*run.regressed, *run.unsure} for run in (*same_commit, *pushes)],
        waited=next((run for run in same_commit if run.waiting), None),
    )


def _recordings(
    session: Session, suite: SuitePlan, base: "BaseSide", pushes: Sequence[Run]
) -> Recordings:
    """Return what head may replay: the baseline, and the last pushes or the last local checks."""
    if session.job.pull_request or session.job.publish or not suite.compares:
        return Recordings(base.recordings, *from_runs(pushes[:_PUSHES_REPLAYED]))
    checks = from_runs(session.stored_runs.local_checks(suite.head.name))
    return Recordings(base.recordings, *first_to_hold(checks, LOCAL_PASSES))


class BaseSide(Reference):
    """The base's stored baseline, and live trials where it can run."""

    live: Sampler

    def __init__(
        self,
        session: Session,
        suite: SuitePlan,
        tools: Tools,
        head_runs: Sequence[Run],
        waited: Run | None,
    ) -> None:
        """Earlier live answers are reused only if they were asked beside one of `head_runs`.

        They are then as fresh as head's. `waited` is as in `EarlierChecks`.
        """
        self._session, self._suite, self._tools, self._waited = session, suite, tools, waited
        self.surface = surface = suite.base or suite.head
        stored, agent = session.stored_runs, surface.suite.agent
        self.baseline = (
            stored.baseline(surface, len(suite.cases), tools) if suite.base else Baseline()
        )
        self.check_runner = session.runner(surface.tree, agent)  # for the base's custom checks
        self.runner = session.runner(surface.tree, agent.for_base())
        ids = {run.id for run in head_runs}
        earlier = [run for run in stored.earlier(surface, "base", tools) if run.beside in ids]
        run = replace(session.new_run(surface, "base", tools), beside=head_runs[0].id)
        isolation = self.baseline.isolation
        super().__init__(Sampler(session, surface, run, self.runner, earlier, isolation=isolation))
        self.can_run = self.runner.agent.base_can_run
        self.notes: list[str] = []
        self.drifted = set(self.baseline.drifted)  # ids of cases that the base branch saw drift
        # The cases that a run of the base branch has asked since a check began to wait for it.
        self.rerun_on_branch: set[Subject] = set()
        # The cases that the live base answered before head's `setup` ran.
        self.asked_before_setup: set[Subject] = set()
        self._passed_before_setup: set[Subject] = set()
        self._is_outage = False  # the baseline looks like one, and is not used

    async def load_baseline(self, subjects: Sequence[Subject]) -> list[Trial]:
        """Take the subjects' stored trials, and return those that had to be graded again."""
        baseline, may_run = self.baseline, self._suite.compares and self.can_run
        regraded = await self.load(baseline, subjects, self._session.grader)
        self.learn_lapses(self.stored)
        if baseline.had_other_env:  # what failed with that `.env` may pass with this one
            self.crashed.clear()
            self.stored |= {s: [] for s in subjects if not mostly_pass(self.latest(s).trials)}
        if may_run and not baseline.runs:
            self.notes.append(_NO_BASELINE)
        if may_run and baseline.runs and not baseline.any_pass:
            self._drop_baseline("Nothing passes in the stored baseline")
        if not self._suite.has_change("model"):
            self._session.expect_costs_of(baseline.trials)
        if self._waited:
            self._use_awaited_run(self._waited)
        return regraded

    async def ask_before_setup(self, subjects: Sequence[Subject]) -> None:
        """If nothing is stored, have the base answer before head's `setup` can affect it.

        What it passes then counts as stored, so that later failures cannot outweigh that.
        """
        head, wanted = self._suite.head, dict.fromkeys(subjects, _BEFORE_SETUP)
        if any(self.stored.values()) or not (subjects and self.can_run and head.suite.agent.setup):
            return
        if head.tree.id == self.surface.tree.id:  # then head's `setup` is the base's own
            self.asked_before_setup = set(subjects)
            return
        # Not graded yet, since a custom check is head's and needs its `setup`.
        answering = self._unless_down(self.live.ask_ahead(wanted))
        if await self._session.workplaces.before_setup(head.tree, answering) and self.can_run:
            await self.draw(wanted)
            self.asked_before_setup = set(subjects)
            self._passed_before_setup = {
                s for s in subjects if all(trial.passed for trial in self.live.trials[s])
            }
            self.learn_lapses(subjects)

    async def draw(self, wanted: Mapping[Subject, int]) -> None:
        await self._unless_down(self.live.draw(wanted))

    def trials(self, subject: Subject) -> BaseTrials:
        trials = super().trials(subject)
        if subject in self._passed_before_setup:
            return BaseTrials(trials.live[:_BEFORE_SETUP], trials.live[_BEFORE_SETUP:])
        return trials

    def latest(self, subject: Subject) -> LatestTrials:
        """Return the trials of the last baseline run that asked the case, under today's rules."""
        ran_at, trials = self.baseline.latest(subject.case)
        today = self._graded_today(subject)
        if not today and subject not in self.crashed:
            return LatestTrials("", [])
        usable = (t for t in trials if t.answer.error or t.answer.id in today)
        return LatestTrials(ran_at, [today.get(trial.answer.id, trial) for trial in usable])

    def recordings(self, case: Case) -> list[Trial]:
        """Return what head may replay. An outage's replies would fail it beside a healthy base."""
        return [] if self._is_outage else self.baseline.recordings(case)

    def graded_recordings(self, subject: Subject) -> list[Trial]:
        """Return the first recordings in a row that hold model calls, under today's rules."""
        today, found = self._graded_today(subject), []
        for trial in self.recordings(subject.case):
            if not trial.answer.model_calls or not (trial.answer.error or trial.answer.id in today):
                break
            found.append(today.get(trial.answer.id, trial))
        return found

    def learn_lapses(self, subjects: Iterable[Subject]) -> None:
        """Tell the grader which lapses the base has too, and grade the base's trials by that."""
        grader = self._session.grader
        for subject in subjects:
            stored, live = self.trials(subject)
            grader.learn_lapses(subject, stored or graded(live))
            if own := self.stored.get(subject):
                self.stored[subject] = [grader.with_lapse(subject, trial) for trial in own]
            self.live.apply_lapses([subject])

    async def reproduces(self, subject: Subject, recorded: Trial, *, timed: bool = False) -> bool:
        """Return whether the base sends that trial's requests and does as well on its replies."""
        name = f"replay {subject.case.id} {recorded.answer.id} {timed}"
        ask = partial(
            self.runner.replay_offline, subject.case.stimulus, recorded.answer, timed=timed
        )
        trial = await self.live.probe(name, subject, ask)
        is_worse = exceeds_a_limit(recorded, trial, self._session.rules.settings.gate)
        return trial.passed and trial.answer.replays(recorded.answer) and not is_worse

    def drop_outage(self, head: Mapping[Subject, Sequence[Trial]]) -> bool:
        """Drop stored failures that head's trials show to be an outage's, and say if any were.

        Kept, they would excuse whatever head breaks as failing on the base too.
        """
        stored = {s: [t.passed for t in trials] for s, trials in self.stored.items() if trials}
        now = {s: [t.passed for t in graded(trials)] for s, trials in head.items()}
        if 2 * len(now) > len(stored) and is_outage(now, stored):
            self._drop_baseline("The stored baseline fails most of the cases that pass now")
            return True
        # An outage may also have hit only some cases. Those are then run on the live base.
        failed = [s for s, grades in stored.items() if not any(grades) and now.get(s)]
        mended = sum(all(now[subject]) for subject in failed)
        if self.can_run and len(failed) > mended >= max(2, len(failed) / 2):
            self.stored |= {subject: [] for subject in failed}
            return True
        return False

    def own_files(self, paths: Collection[str]) -> set[str]:
        """Return the stored names of the files that the live base has read in its own checkout.

        This job is asked only about `paths`. An answer of an earlier job brings that job's files.
        """
        read = self._session.workplaces.read_in_checkout(self.surface.tree, paths)
        return set(map(stored_name, read)).union(*(run.own_files for run in self.live.earlier))

    def finish(self) -> None:
        """Note in the live run how it ended."""
        may_stand_for_baseline = not all(self.stored.values())
        own_files = self.own_files(self.surface.tree.files) if may_stand_for_baseline else ()
        self.live.finish(complete=self.can_run, own_files=own_files)

    @property
    def commits(self) -> list[str]:
        """The base's own, and those of the same agent whose stored runs serve it."""
        return sorted({self.surface.tree.sha, *(run.git_sha for run in self.baseline.runs)})

    @property
    def fails_most(self) -> bool:
        """Whether the live base fails most of what it should pass, as in an outage."""
        cases = [self.trials(s) for s in self.stored if s not in self.crashed]
        expected = [live for stored, live in cases if not stored or mostly_pass(stored)]
        return 2 * sum(bool(live) and not mostly_pass(live) for live in expected) > len(expected)

    def why_useless(self) -> Problem | None:
        """Return a problem if no trial of the base passes, so that nothing could regress."""
        trials = [trial for subject in self.stored for trial in self.all_trials(subject)]
        if not trials or any(trial.passed for trial in trials):
            return None
        return Problem("useless base", next((t.answer.error for t in trials if t.answer.error), ""))

    def outside_changes(self) -> list[str]:
        """Return notes on a model or MCP tools that have changed since the baseline."""
        if not self.baseline.runs:
            return []
        model = self.live.model if any(self.live.trials.values()) else None
        return outside_changes(self.baseline.runs[0], self._tools, model)

    def _use_awaited_run(self, waited: Run) -> None:
        """Hold each case that waited to the run that it waited for, and to no older one."""
        for subject in [each for each in self.stored if each.case.id in waited.waiting]:
            ran_at, trials = self.latest(subject)
            if ran_at <= waited.ran_at or any(trial.answer.used_replay for trial in trials):
                continue
            used_to_pass = any(trial.passed for trial in self.stored[subject])
            self.stored[subject] = graded(trials)
            self.learn_lapses([subject])
            self.rerun_on_branch.add(subject)
            if used_to_pass and not mostly_pass(self.stored[subject]):
                self.drifted.add(subject.case.id)
            if not self.stored[subject]:
                self.crashed.add(subject)

    def _graded_today(self, subject: Subject) -> dict[str, Trial]:
        return {trial.answer.id: trial for trial in self.stored.get(subject, ())}

    async def _unless_down(self, asking: Awaitable[None]) -> None:
        try:
            await asking
        except ServiceDown as error:
            # The stored baseline may be enough, and the pull request may be the repair.
            self.can_run = False
            self.notes.append(error.message.after("The base could not be run: "))

    def _drop_baseline(self, why: str) -> None:
        self.stored = {subject: [] for subject in self.stored}
        self.crashed, self._is_outage = set(), True
        self.notes.append(f"{why}, as after an outage, so it was not used.")
