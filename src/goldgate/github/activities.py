"""Carrying out the activity that an event calls for, as far as a report."""

import re
from dataclasses import dataclass, field, replace

from msgspec import structs

from goldgate.gate.check import check
from goldgate.git.tree import Tree
from goldgate.github import revisions
from goldgate.github.api import Api
from goldgate.github.commands import with_acceptance
from goldgate.github.event import Evaluate, Gate, GateQueue, Push, RunWithSecrets, WatchDrift
from goldgate.github.issues import update_breakage_issue
from goldgate.github.merges import Merges
from goldgate.github.payloads import MergeGroup, Pull
from goldgate.github.publishing import Publisher
from goldgate.github.reruns import rerun_waiting, with_base_run
from goldgate.github.runner import warn_on_fault
from goldgate.records.errors import GoldgateError, ServiceDown, UsageError
from goldgate.records.report import Problem, Report
from goldgate.records.trials import now
from goldgate.report.wording import sentence
from goldgate.sampling.job import Job
from goldgate.suite.settings_file import parse_settings

_QUEUED = re.compile(r"/pr-(\d+)-[0-9a-f]+$")
_LONG_LIVED = re.compile(
    r"dev|develop(ment)?|next|production|stable|staging|trunk|releases?([/-].+)?"
)
# How a check that waits for a run of its base branch gets its verdict.
_BY_ITSELF = "this check will re-run by itself; if that run could not be evaluated, re-run it"
_IN_THE_SUMMARY = "the check will re-run by itself, and its summary will have the verdict"
_QUEUE_AGAIN = "add the pull request to the queue again"
_BY_HAND = "re-run this job"


@dataclass
class Activities:
    job: Job
    api: Api
    publisher: Publisher
    _faults: list[str] = field(default_factory=list)  # of GitHub, which change no verdict

    def evaluate(self, activity: Evaluate) -> Report:
        report = self._evaluate(activity)
        return structs.replace(report, notes=[*report.notes, *dict.fromkeys(self._faults)])

    def _evaluate(self, activity: Evaluate) -> Report:
        match activity:
            case Gate(pull, has_secrets):
                return self._gate(pull, has_secrets)
            case RunWithSecrets(pull):
                base, head = revisions.fetch_pull(self.job.repo, pull)
                afterwards = _BY_ITSELF if pull.check_may_comment else _IN_THE_SUMMARY
                return self._check(base, head, pull.base.ref, pull.number, afterwards)
            case GateQueue(group):
                return self._gate_queue(group)
            case Push():
                return self._push(activity)
            case WatchDrift():
                return self._watch_drift(activity)

    @property
    def _event_commit(self) -> str:
        return self.job.environment.get("GITHUB_SHA", "")

    def _gate(self, pull: Pull, has_secrets: bool) -> Report:
        base, head = revisions.of_checkout(
            self.job.repo, self.job.on_disk, pull, self._event_commit
        )
        afterwards = _BY_ITSELF if has_secrets else _BY_HAND  # nothing is stored to say it waits
        report = self._check(base, head, pull.base.ref, pull.number, afterwards, has_secrets)
        if report.verdict == "pass" or has_secrets:
            return report
        problem = Problem.of("no secrets", sha=pull.head.sha)
        if report.verdict == "inconclusive":
            others = [each for each in report.problems if each.code != "no key"]
            return structs.replace(report, problems=[*others, problem])
        return structs.replace(report, notes=[*report.notes, sentence(problem)])

    def _gate_queue(self, group: MergeGroup) -> Report:
        revisions.require_checkout(self.job.on_disk, group.head_sha or self._event_commit)
        base = revisions.fetch_tree(self.job.repo, group.base_sha)
        number = int(found[1]) if (found := _QUEUED.search(group.head_ref)) else None
        return self._check(base, self.job.on_disk, group.base_ref, number, _QUEUE_AGAIN)

    def _push(self, push: Push) -> Report:
        """Record a baseline of a branch that others merge into, and check any other branch."""
        # The job of a push can pass for a pull request's required check, so it must not be green
        # for a branch that may yet be merged.
        repo, head = self.job.repo, self.job.on_disk
        revisions.require_checkout(head, push.after or self._event_commit)
        if push.is_trunk:
            return self._record(push)
        pull = self.api.open_pull_from(push.branch)
        if _LONG_LIVED.fullmatch(push.branch) or (not pull and self._is_a_base(push.branch)):
            recorded = self._record(push)
            if not pull or recorded.verdict == "blocked":
                return recorded
        target = pull.base.ref if pull else push.default_branch
        base = repo.tree(repo.fetch_merge_base(f"refs/heads/{target}", head.sha))
        return self._check(base, head, target, pull.number if pull else None, _BY_HAND)

    def _is_a_base(self, branch: str) -> bool:
        """Return whether the branch is protected, or has a pull request into it."""
        # Other branches record nothing: unreviewed work may share the trunk's fingerprint, and
        # spoil its baseline.
        is_protected = self.job.environment.get("GITHUB_REF_PROTECTED") == "true"
        return is_protected or self.api.has_pull_into(branch)

    def _record(self, push: Push) -> Report:
        from goldgate.gate.push import record_push

        job = replace(self.job, branch=push.branch)
        try:
            before = revisions.fetch_tree(job.repo, push.before) if push.before else None
        except ServiceDown:  # a force push leaves it unreachable
            before = None
        merges = self._begin_branch_run(job, before or job.on_disk)
        return self._end_branch_run(job, merges, record_push(job, before, merges.accepted))

    def _watch_drift(self, watch: WatchDrift) -> Report:
        from goldgate.gate.drift import watch_drift

        is_base = watch.is_trunk or bool(
            watch.branch and (_LONG_LIVED.fullmatch(watch.branch) or self._is_a_base(watch.branch))
        )
        job, started = replace(self.job, branch=watch.branch, publish=is_base), now()
        merges = self._begin_branch_run(job, job.on_disk)
        report = watch_drift(job, batch=watch.batch, accepted=merges.accepted)
        if job.publish and not job.part:
            with warn_on_fault(self._faults):
                rerun_waiting(self.api, job, report, started, self._faults)
        return self._end_branch_run(job, merges, report)

    def _begin_branch_run(self, job: Job, before: Tree) -> Merges:
        """Apply the settings of the branch, as it was and is. Return the reader of its merges."""
        self.publisher.read_settings(job, [before, job.on_disk])
        return Merges(self.api, job, self._faults, may_accept_own(job, before, job.on_disk))

    def _end_branch_run(self, job: Job, merges: Merges, report: Report) -> Report:
        """Update the issue about broken cases, if the run is a whole baseline of its branch."""
        if job.publish and not job.part:
            with warn_on_fault(self._faults):
                return update_breakage_issue(self.api, job, merges, self.publisher, report)
        return report

    def _check(
        self,
        base: Tree,
        head: Tree,
        target: str,
        number: int | None,
        afterwards: str,
        has_secrets: bool = True,
    ) -> Report:
        """Check head against base, then apply acceptances and start any run that it waits for."""
        # What an agent says without its secrets must not be reused once it has them.
        publish = has_secrets and number is not None
        job = replace(self.job, pull_request=number, publish=publish, has_secrets=has_secrets)
        branch = target.removeprefix("refs/heads/")
        self.publisher.read_settings(job, [base, head])
        report = check(job, base, head, base_name=branch)
        if number is not None and report.accept_digest:
            try:
                report = with_acceptance(self.api, report, number, may_accept_own(job, base, head))
            except GoldgateError as error:
                self._faults.append(str(error))
        return with_base_run(self.api, job, report, branch, afterwards)


def may_accept_own(job: Job, base: Tree, head: Tree) -> bool:
    """Return the base's `gate.accept_own`, or head's if the base has no settings file."""
    settings = base.read(job.config)
    try:
        found = head.read(job.config) if settings is None else settings
        return parse_settings(found, job.environment).gate.accept_own
    except UsageError:  # a base that does not load has no rule to enforce
        return True
