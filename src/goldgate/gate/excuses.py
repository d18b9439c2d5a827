"""Who may excuse a case that fails on both sides.

Head and the live base run in one job, so the change can reach the base: through a database, an
`.env`, a build or a container. No list of such ways is complete. So the base has to reproduce its
own recording, or else a run of the base branch has to say how the case stands.
"""

from functools import cached_property

from goldgate.agents.observing.untracked import is_env_file
from goldgate.changes.diff import find_changes
from goldgate.changes.membership import is_manifest
from goldgate.evidence.rule import Excuse
from goldgate.gate.base_side import BaseSide
from goldgate.gate.results import mostly_pass
from goldgate.records.footprint import Footprint, merge_footprints, stored_name
from goldgate.records.report import Undecided
from goldgate.records.trials import Run, Trial
from goldgate.sampling.grader import Subject
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session


class Excuses:
    def __init__(self, session: Session, base: BaseSide, head: Sampler, waited: Run | None) -> None:
        """`waited` is the last check of this revision that waited for a run of the base branch."""
        self._session, self._base, self._head, self._waited = session, base, head, waited
        self._answered: set[Subject] = set()

    def take_base_run(self) -> None:
        """A case that waited is held to the run that it waited for, and to no older one."""
        if not (waited := self._waited):
            return
        for subject in [each for each in self._base.stored if each.case.id in waited.waiting]:
            ran_at, trials = self._base.latest(subject)
            if ran_at > waited.ran_at and not any(trial.answer.used_replay for trial in trials):
                self._base.keep_only(subject, trials)
                self._answered.add(subject)

    async def look_for(self, subject: Subject) -> Excuse:
        base = self._base
        latest = base.latest(subject)[1]
        if (latest and not mostly_pass(latest)) or self._fails_further_on(subject):
            return "found"
        if self._lacks_secrets:
            return "none"
        if subject in self._answered:
            return "ruled out"
        # A file that nothing opens, as the workflow, acts through what both sides may be using.
        if base.fails_most or not all(map(is_manifest, self._unopened)):
            return "none"
        stored, live = base.trials(subject)
        if not stored:
            return "found" if self._stands_for_baseline(subject) else "none"
        recorded = next((t for t in stored if t.passed and t.answer.is_recorded), None)
        # A call that the model refused may have had a key or an address of head's.
        if not recorded or not all(_heard_the_model(trial) for trial in live if not trial.passed):
            return "none"
        is_whole = not self._seen.has_gateway and await base.reproduces(
            subject, recorded, timed=True
        )
        return "found" if is_whole else "none"

    @property
    def base_reached_head(self) -> bool:
        """Whether the base's `setup`, by going first, may have left head's with nothing to do.

        A migration that the change edits is then never applied to the service that they share.
        """
        base, head = self._base.surface.tree, self._head.runner
        if not self._base.asked_first or not self._seen.services:
            return False
        in_setup = self._session.workplaces.opened_by_setup(head.agent)
        edited = (path for path in self._changed if path in base.files and not is_manifest(path))
        return any(path in self._unopened or stored_name(path) in in_setup for path in edited)

    @property
    def why_waiting(self) -> Undecided:
        """Only "waits for the base" has the action start a run, so none is started twice."""
        if self._lacks_secrets:
            return "base without secrets"
        if waited := self._waited:
            runs = self._session.results.newest_baselines(self._base.surface.name)
            if any(run.ran_at > waited.ran_at for run in runs):
                return "base run settled nothing"
        return "waits for the base"

    @property
    def _lacks_secrets(self) -> bool:
        has_asked = self._head.has_asked or self._base.live.has_asked
        return has_asked and not self._session.job.has_secrets

    def _stands_for_baseline(self, subject: Subject) -> bool:
        """With nothing stored: whether the live base was its own code, whole, and ahead of head."""
        base, runner = self._base, self._base.runner
        if self._head.runner.agent.setup and subject not in base.asked_first:
            return False
        if self._unopened and not runner.agent.setup:  # it has run on head's dependencies
            return False
        if not all(map(is_env_file, self._head.surface().members.untracked)):
            return False
        reported = (trial.answer.revision for trial in base.trials(subject)[1])
        return all(runner.agent.is_known_to_serve([runner.tree.sha], each) for each in reported)

    def _fails_further_on(self, subject: Subject) -> bool:
        """Whether the base branch has moved on since the wait began, and fails the case there."""
        if not self._waited or not (own := self._base.baseline.runs):
            return False
        for run in self._session.results.newest_baselines(own[0].suite):
            if run.branch == own[0].branch and run.ran_at > self._waited.ran_at and not run.suspect:
                key = subject.case.stimulus.key, subject.rules
                trials = [trial for trial in run.trials if (trial.stimulus, trial.rules) == key]
                return bool(trials) and not mostly_pass(trials)
        return False

    @cached_property
    def _seen(self) -> Footprint:
        sides = self._base.surface, self._head.surface()
        return merge_footprints(side.footprint or Footprint() for side in sides) or Footprint()

    @cached_property
    def _changed(self) -> set[str]:
        sides = (side.under(self._seen) for side in (self._base.surface, self._head.surface()))
        return {change.path for change in find_changes(*sides)}

    @cached_property
    def _unopened(self) -> set[str]:
        """The changed files that count, though neither side reads them."""
        base, head = self._base.surface, self._head.surface()
        read = {head.settings.path, *base.members.named, *head.members.named, *self._seen.opened}
        return {path for path in self._changed if stored_name(path) not in read}


def _heard_the_model(trial: Trial) -> bool:
    calls = trial.answer.agent_calls
    return bool(calls) and not any(call.error for call in calls)
