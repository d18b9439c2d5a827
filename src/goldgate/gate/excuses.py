"""Deciding whether a case that fails on both sides is excused.

Head and the live base run in one job, so the change can reach the base: through a database, an
`.env`, a build or a container. No list of such ways is complete. So the base has to reproduce its
own recording, or else a run of the base branch has to say how the case stands.

Waiting for that run goes like this:

1. The check is inconclusive, and its runs list the case as `waiting` (`comparison.py`).
2. The action starts a run of the base branch, which gives the case more trials (`drift.py`), and
   then runs the check again.
3. That check asks the waiting cases anew (`StoredRuns.earlier`), and holds them to the new run's
   trials alone (`sides.py`).
"""

from functools import cached_property

from goldgate.changes.diff import find_changes
from goldgate.changes.membership import is_manifest
from goldgate.config.variables import is_env_file
from goldgate.evidence.rule import Excuse
from goldgate.gate.results import mostly_pass
from goldgate.gate.sides import Sides
from goldgate.records.footprint import Footprint, merge_footprints, stored_name
from goldgate.records.report import Undecided
from goldgate.records.trials import Trial
from goldgate.sampling.grader import Subject

WAITS: Undecided = "waits for the base"


class Excuses:
    """Looks for the evidence that a failure on both sides is not the change's doing."""

    def __init__(self, sides: Sides) -> None:
        self._session, self._base, self._head = sides.session, sides.base, sides.head
        self._waited = sides.earlier_checks.waited

    async def find(self, subject: Subject) -> Excuse:
        """Return what is known of why the case fails on the live base."""
        base = self._base
        # A run of the base branch held nothing of the change, so it decides.
        latest = base.latest(subject).trials
        if (latest and not mostly_pass(latest)) or self._fails_on_a_later_commit(subject):
            return "excused"
        if self._lacks_secrets:  # both sides may be failing for want of a key
            return "unproven"
        if subject in base.rerun_on_branch:
            return "base passes"
        # A base that fails nearly everything looks harmed, and not drifted. And a changed file that
        # the agent never opens, such as the workflow, may have altered what both sides share.
        if base.fails_most or not all(map(is_manifest, self._maybe_shared)):
            return "unproven"
        stored, live = base.trials(subject)
        if not stored:
            return "excused" if self._stands_for_baseline(subject) else "unproven"
        # Otherwise the base must reproduce its recording, so that only the model has changed.
        recorded = next((t for t in stored if t.passed and t.answer.is_recorded), None)
        # A call that the model refused may have had a key or an address of head's.
        if not recorded or not all(_model_answered(trial) for trial in live if not trial.passed):
            return "unproven"
        if self._seen.has_gateway:  # the model is then a local service, which head may have changed
            return "unproven"
        return "excused" if await base.reproduces(subject, recorded, timed=True) else "unproven"

    def base_may_have_spoiled_setup(self) -> bool:
        """Return whether the base's `setup`, by going first, may have left head's nothing to do.

        A migration that the change edits is then never applied to the service that they share.
        """
        base, head = self._base.surface.tree, self._head.runner
        if not self._base.asked_before_setup or not self._seen.services:
            return False
        in_setup = self._session.workplaces.opened_by_setup(head.agent)
        edited = (path for path in self._changed if path in base.files and not is_manifest(path))
        return any(path in self._maybe_shared or stored_name(path) in in_setup for path in edited)

    def why_waiting(self) -> Undecided:
        """Return what to report of a case that has no excuse.

        Only `WAITS` has the action start a run of the base branch, so none is started twice.
        """
        if self._lacks_secrets:
            return "base without secrets"
        if waited := self._waited:
            runs = self._session.stored_runs.newest_baselines(self._base.surface.name)
            if any(run.ran_at > waited.ran_at for run in runs):
                return "base run settled nothing"
        return WAITS

    @property
    def _lacks_secrets(self) -> bool:
        has_asked = self._head.has_asked or self._base.live.has_asked
        return has_asked and not self._session.job.has_secrets

    def _stands_for_baseline(self, subject: Subject) -> bool:
        """Return whether the live base can stand in for a missing baseline.

        It must have run its own code, on its own dependencies, before head's `setup`.
        """
        base, runner = self._base, self._base.runner
        if self._head.runner.agent.setup and subject not in base.asked_before_setup:
            return False
        if self._maybe_shared and not runner.agent.setup:  # it has run on head's dependencies
            return False
        borrowed = [*self._head.surface().members.untracked, *runner.agent.share]
        if not all(map(is_env_file, borrowed)):
            return False
        # An editable install or an absolute path may have led it to head's copy of these.
        opened = self._opened_near_the_change
        if not base.own_files(opened).issuperset(map(stored_name, opened)):
            return False
        reported = (trial.answer.revision for trial in base.trials(subject).live)
        return all(runner.agent.is_known_to_serve([runner.tree.sha], each) for each in reported)

    def _fails_on_a_later_commit(self, subject: Subject) -> bool:
        """Return whether the base branch has moved on since the wait began, and fails the case."""
        if not self._waited or not (own := self._base.baseline.runs):
            return False
        for run in self._session.stored_runs.newest_baselines(own[0].suite):
            if run.branch == own[0].branch and run.ran_at > self._waited.ran_at and not run.suspect:
                key = subject.case.stimulus.key, subject.rules
                trials = [trial for trial in run.trials if (trial.stimulus, trial.rules) == key]
                return bool(trials) and not mostly_pass(trials)
        return False

    @cached_property
    def _seen(self) -> Footprint:
        """The files and services that either side has used."""
        sides = self._base.surface, self._head.surface()
        return merge_footprints(side.footprint or Footprint() for side in sides) or Footprint()

    @cached_property
    def _changed(self) -> set[str]:
        """The changed files that count as part of the agent."""
        sides = (side.under(self._seen) for side in (self._base.surface, self._head.surface()))
        return {change.path for change in find_changes(*sides)}

    @cached_property
    def _opened_near_the_change(self) -> set[str]:
        """The base's files that the agent opens, in each top-level file or folder that changed."""
        changed = {path.partition("/")[0] for path in self._changed}
        opened, files = set(self._seen.opened), self._base.surface.tree.files
        near = (path for path in files if path.partition("/")[0] in changed)
        return {path for path in near if stored_name(path) in opened and files[path].is_plain}

    @cached_property
    def _maybe_shared(self) -> set[str]:
        """The changed files that may have shaped what both sides share.

        An earlier step reads them, or they count though neither side does.
        """
        base, head = self._base.surface, self._head.surface()
        read = {head.settings.path, *base.members.named, *head.members.named, *self._seen.opened}
        read.difference_update(self._seen.read_earlier)
        return {path for path in self._changed if stored_name(path) not in read}


def _model_answered(trial: Trial) -> bool:
    calls = trial.answer.agent_calls
    return bool(calls) and not any(call.error for call in calls)
