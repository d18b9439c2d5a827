"""Asking head and base about one suite until the evidence rule rules."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from goldgate.checks.lapses import failed_calls
from goldgate.evidence.rule import CASE_BAR, Ruling
from goldgate.evidence.statistics import p_value
from goldgate.gate.base_side import BaseSide
from goldgate.gate.excuses import Excuses
from goldgate.gate.plan import SuitePlan
from goldgate.gate.replay import REPLAYS, Replayed, confirm, propose
from goldgate.gate.results import first_error
from goldgate.llm.ledger import billed_for
from goldgate.records.answers import Answer
from goldgate.records.cases import Case
from goldgate.records.errors import BudgetSpent, ServiceDown
from goldgate.records.report import Code, Problem, Undecided
from goldgate.records.tally import Tally
from goldgate.records.trials import Run, Tools, Trial, strictest
from goldgate.sampling.baseline import Recordings, Source, first_to_hold, from_runs
from goldgate.sampling.grader import Subject
from goldgate.sampling.rounds import settle
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.scores import Scores
from goldgate.sampling.session import Session
from goldgate.store.retention import LOCAL_PASSES
from goldgate.suite.shards import share_of
from goldgate.together import together

_PUSHES_REPLAYED = 2  # of this pull request, beside the baseline
_MANY_SUSPECTS = 3  # if only these were asked again, a slight drop in all would be missed
_NO_KEY = (
    "This job has no key for the model, so replay decided alone. That cannot show a fault which "
    "only the live model brings out, such as a wrong key or too short a time-out."
)
_CONTRADICTED = "The live model and replay disagreed, so every case was run live."
_WAITS: Undecided = "waits for the base"
_DEARER = 2  # times what the base's trials cost, to leave room for a longer prompt and the judge
_SOUND = 0.9  # the pass rate of a base that load does not harm
_LESS_SAFE = (
    "The base needs no such care, so this change may have made the agent unsafe when it serves "
    "several calls at once, or made it keep state from one call to the next."
)


class Comparison:
    def __init__(
        self, session: Session, suite: SuitePlan, tools: Tools, base_tools: Tools, fresh: bool
    ) -> None:
        self.session, self.suite, self._fresh = session, suite, fresh
        results, surface = session.results, suite.head
        checks = results.earlier(surface, "head", tools)
        earlier = [] if fresh else checks
        number = session.job.pull_request
        pushes = (
            results.of_pull_request(surface.name, number, recordings=not fresh)
            if suite.compares
            else []
        )
        run = session.new_run(surface, "head", tools)
        self.base = BaseSide(session, suite, base_tools, [*earlier, run])
        run.against = self.base.commits
        sources = [] if fresh or suite.may_change_the_model else self._sources(pushes)
        runner = session.runner(surface.tree, surface.suite.agent)
        if not fresh:
            runner.relay.learn(trial.answer for trial in self.base.baseline.trials)
        vet = session.vetter(surface)
        # New code gets a new chance to take its trials together. That takes a key, since trials
        # that disturb each other make calls that no recording holds.
        self._is_new_code = any(change.kind in ("code", "config") for change in suite.changes)
        has_keys = all(map(session.job.environment.get, runner.relay.keys))
        known = "together" if self._is_new_code and has_keys else self.base.baseline.isolation
        self.head = Sampler(
            session, run, runner, earlier, vet=vet, recordings=Recordings(*sources), isolation=known
        )
        # A build that differs from job to job keeps a run from serving even its own commit.
        checks = [*checks, *(push for push in pushes if push.git_sha == run.git_sha)]
        waited = next((old for old in checks if old.waiting), None)
        self.excuses = Excuses(session, self.base, self.head, waited)

        # Head's version of each case, and the base's where that differs or is all that is left.
        self.subjects = {case.id: session.grader.subject(case, runner) for case in suite.cases}
        self.held = {
            case_id: subject
            for case_id, case in suite.base_cases.items()
            if suite.compares and (subject := self._base_version(case_id, case))
        }
        self.shared = {
            self.subjects[case.id]
            for case in suite.cases
            if (old := suite.base_cases.get(case.id)) and old.stimulus.key == case.stimulus.key
        }
        again = {old.id for old in earlier}  # a re-run must ask what the first run asked
        own = (push for push in pushes if push.id not in again and push.branch == run.branch)
        named = {case_id for push in own for case_id in push.regressed}
        self._named = {subject for subject in self._all() if subject.case.id in named}
        critical = {subject for subject in self._all() if subject.case.critical}
        # A half-typed line breaks every case, which is no reason to doubt the next save.
        self._watched = critical if session.job.on_save else critical | self._named
        # What each earlier check of this pull request listed, which may have been accepted.
        self.listed_before = [{*old.regressed, *old.unsure} for old in (*checks, *pushes)]

        self._selection = suite.select(lambda: self.base.baseline.tools_called(suite.cases))
        why = dict.fromkeys(self.held, "its rules changed") | self._selection.why
        self.why = self._own_share({id_: why[id_] for id_ in why if suite.is_chosen(id_)})
        self.replayed: dict[Subject, Replayed] = {}  # the subjects that replay has decided
        self.confirmed: Mapping[Subject, Trial] = {}  # the live trials that check on that
        self.weighed: list[Subject] = []  # those that went to the evidence rule
        self._notes = list(self._selection.uncovered)

        chosen = set(filter(suite.is_chosen, [*self.subjects, *self.held] * suite.compares))
        of_head = {id_: s for id_, s in self.subjects.items() if id_ in chosen and s in self.shared}
        held = {id_: subject for id_, subject in self.held.items() if id_ in chosen}
        self._compared = [s for id_, s in (*of_head.items(), *held.items()) if id_ in self.why]
        gate = session.rules.settings.gate
        self.scores = Scores(of_head | held, of_head, self._compared, self.base, self.head, gate)

    @property
    def notes(self) -> list[str]:
        own = [*self._notes, *failed_calls(self._answers), *self.head.load.notes]
        return [*own, *self._less_safe(), *self.base.notes]

    @property
    def unseen_calls(self) -> list[str]:
        return self.head.runner.relay.notes(self._answers)

    @property
    def _answers(self) -> list[Answer]:
        return [
            t.answer for own in (*self.head.trials.values(), self.confirmed.values()) for t in own
        ]

    async def carry_out(self) -> Ruling[Subject]:
        shared = [subject for subject in self.subjects.values() if subject in self.shared]
        self.head.keep_regrades(await self.base.grade_stored([*shared, *self.held.values()]))
        self.excuses.take_base_run()
        compared, is_compared = self._compared, set(self._compared)
        # An edited expectation is graded on the stored answers, which the agent would give again.
        alone = [
            subject
            for subject in self._all(self.why)
            if subject not in is_compared and (self._fresh or not self.base.stored.get(subject))
        ]

        await self._begin(compared, alone)
        await self._confirm(compared)
        trials = self._affordable_trials(alone)
        ruling = await self._settle(trials)
        await self.head.draw_up_to(dict.fromkeys(alone, trials))
        return ruling

    def conclude(self, ruling: Ruling[Subject]) -> Problem | None:
        """Notes the ruling in both runs. Returns why the comparison says nothing, if so."""
        run = self.head.run
        outcomes = ruling.outcomes | {s: each.outcome for s, each in self.replayed.items()}
        run.regressed = [s.case.id for s, outcome in outcomes.items() if outcome == "regressed"]
        run.drifted = sorted(subject.case.id for subject in ruling.excused)
        undecided = (s for s in ruling.unsettled if outcomes[s] != "errored")
        run.unsure = sorted(subject.case.id for subject in (*ruling.unsure, *undecided))
        run.complete, self.base.live.run.complete = True, self.base.can_run
        if self.session.job.part or not self.suite.compares:
            return None
        waiting = [s.case.id for s, why in ruling.unsettled.items() if why == _WAITS]
        # Where head passes every case, nothing can have got worse.
        is_sound = all(trial.passed for own in self.head.trials.values() for trial in own)
        problem = None if is_sound else self.base.why_useless()
        if self.excuses.base_reached_head:
            waiting, why = [subject.case.id for subject in outcomes], self.excuses.why_waiting
            code: Code = "base set up first" if why == _WAITS else why
            problem = Problem(code, cases=tuple(waiting))
        # These answers may be an outage's, so the next check must ask anew.
        for side in (self.head, self.base.live) if waiting or problem else ():
            side.discredit(waiting)
        return problem

    def ungraded_more(self) -> Problem | None:
        """A check that raises on bad answers must not leave only the good ones to be counted."""

        def tally(trials: Iterable[Trial], more: int = 0) -> Tally:
            return Tally.of([*(t.is_graded for t in trials if not t.answer.error), *[False] * more])

        base, head = self.base, self.head.trials
        pairs = {
            s: (tally(base.all_trials(s), base.ungraded[s]), tally(head[s])) for s in self.weighed
        }
        if p_value(pairs.values()) > CASE_BAR:
            return None
        worse = [subject for subject, (old, new) in pairs.items() if new.rate < old.rate]
        error = first_error(t for s in worse for t in head[s] if not t.answer.error)
        return Problem("ungraded more", error, tuple(dict.fromkeys(s.case.id for s in worse)))

    def _sources(self, pushes: Sequence[Run]) -> list[Source]:
        """What head may replay: the baseline, and the last pushes or the last local checks."""
        session, name = self.session, self.suite.head.name
        if session.job.pull_request or session.job.publish or not self.suite.compares:
            return [self.base.recordings, *from_runs(pushes[:_PUSHES_REPLAYED])]
        checks = from_runs(session.results.local_checks(name))
        return [self.base.recordings, *first_to_hold(checks, LOCAL_PASSES)]

    def _less_safe(self) -> list[str]:
        needed = self.base.runner.isolation
        if not self._is_new_code or strictest([needed, self.head.run.isolation]) == needed:
            return []
        before = Tally.of(t.passed for s in self.shared for t in self.base.all_trials(s))
        return [_LESS_SAFE] if before.rate >= _SOUND else []

    def _all(self, ids: Iterable[str] | None = None) -> list[Subject]:
        pairs = [*self.subjects.items(), *self.held.items()]
        wanted = None if ids is None else set(ids)
        return [subject for case_id, subject in pairs if wanted is None or case_id in wanted]

    def _base_version(self, case_id: str, case: Case) -> Subject | None:
        old = self.session.grader.subject(case, self.base.checks, purpose="base version")
        new = self.subjects.get(case_id)
        same = new and (new.rules, new.case.stimulus.key) == (old.rules, case.stimulus.key)
        return None if same else old

    def _own_share(self, why: dict[str, str]) -> dict[str, str]:
        if not (part := self.session.job.part):
            return why
        seconds = {}
        for case_id in why:
            stored = self.base.baseline.of((self.subjects.get(case_id) or self.held[case_id]).case)
            seconds[case_id] = statistics.fmean([t.answer.seconds for t in stored] or [1.0])
        mine = share_of(seconds, part)
        return {case_id: reason for case_id, reason in why.items() if case_id in mine}

    async def _begin(self, compared: Sequence[Subject], alone: Sequence[Subject]) -> None:
        """The first trials, which show what replay can decide and what a trial costs."""
        base = self.base
        unstored = [subject for subject in compared if not base.stored.get(subject)]
        with self.session.ledger.needing(self.head.unpaid([*compared, *alone], 1)):
            await base.ask_first(unstored)
            unasked = [subject for subject in unstored if not base.all_trials(subject)]
            on_head = self.head.draw_up_to(self._first_trials([*compared, *alone]))
            await together([on_head, base.draw(dict.fromkeys(unasked if base.can_run else (), 1))])
        base.note_lapses(unstored, self.head)
        self.replayed = await propose(compared, base, self.head, self._watched)
        self.weighed = [subject for subject in compared if subject not in self.replayed]

    def _first_trials(self, subjects: Sequence[Subject]) -> dict[Subject, int]:
        """How many of each, with the slowest case first, since the round lasts as long as that.

        If the budget surely allows, a case's trials go together, and so share a cached prompt.
        None is wasted: each either replays a recording, or shows that they must all be live.
        """
        recorded = {s: [t.answer for t in self.base.graded_recordings(s)] for s in subjects}
        costs = [billed_for(answer) for own in recorded.values() for answer in own]
        trials = self.session.rules.settings.gate.trials
        is_priced = any(costs) and not any(change.kind == "model" for change in self.suite.changes)
        fits = is_priced and self.session.ledger.can_afford(
            self.head.unpaid(subjects, trials), each=_DEARER * statistics.fmean(costs)
        )
        most = min(trials, REPLAYS) if fits else 1
        by_time = sorted(subjects, key=lambda s: -max((a.seconds for a in recorded[s]), default=0))
        return {subject: min(most, len(recorded[subject]) or 1) for subject in by_time}

    async def _confirm(self, compared: Sequence[Subject]) -> None:
        """Runs a few cases live, and all of them if replay turns out to be no guide."""
        head = self.head
        if len(head.suspects) < _MANY_SUSPECTS and not self.session.job.on_save:
            are_timed = "seconds" in self.session.rules.settings.gate.max_growth
            checking = confirm(compared, self.base, head, are_timed=are_timed)
            self.confirmed, head.recordings.mislead = await checking
        self.scores.checks_on_replay = self.confirmed
        doubted = [subject for subject, trial in self.confirmed.items() if not trial.passed]
        await head.go_live(doubted, as_suspects=True)
        doubted += head.suspects.intersection(self.replayed).difference(doubted)
        if head.recordings.mislead or len(head.suspects) >= _MANY_SUSPECTS:
            await head.go_live(doubted := list(compared))
        self.weighed += [subject for subject in doubted if self.replayed.pop(subject, None)]
        if head.recordings.mislead:
            self._notes.append(_CONTRADICTED)
        if head.lacks_key and self.replayed:
            self._notes.append(_NO_KEY)

    def _affordable_trials(self, alone: Sequence[Subject]) -> int:
        trials = self.session.rules.settings.gate.trials
        if self.session.ledger.can_afford(self.head.unpaid([*self.weighed, *alone], trials)):
            return trials
        self._notes.append(
            f"The budget does not cover {trials} trials of each case, so each got one, and a case "
            "that fails only at times may be missed. Raise `max_cost_usd` or `max_agent_calls`."
        )
        return 1

    async def _settle(self, trials: int) -> Ruling[Subject]:
        """The trials that are drawn for scores pass or fail too, so both rules must be content."""
        ruling = await self._settle_cases(trials)
        while not self.session.job.part:  # a mean is of the whole, which the merging job sees
            try:
                asked = await self.scores.settle(self.excuses.look_for)
            except (BudgetSpent, ServiceDown) as error:
                if not ruling.is_red:
                    raise
                self._notes.append(error.message.after("A score or measure was left in doubt: "))
                break
            if not asked:
                break
            self.weighed += [s for s in self.replayed if s in asked]
            self.replayed = {s: each for s, each in self.replayed.items() if s not in asked}
            ruling = await self._settle_cases(trials)
        waiting = dict.fromkeys(self.scores.ruling.waiting, _WAITS)
        return replace(ruling, unsettled=waiting | ruling.unsettled)

    async def _settle_cases(self, trials: int) -> Ruling[Subject]:
        while True:
            ruling = await settle(
                self.weighed,
                self.base,
                self.head,
                trials=trials,
                watched=self._watched,
                named=self._named,
                excuse_for=self.excuses.look_for,
            )
            if not self.base.distrust_stored({s: self.head.trials[s] for s in self.weighed}):
                return ruling
