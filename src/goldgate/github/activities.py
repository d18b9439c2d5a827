"""Carrying out what an event calls for, as far as a report."""

import re
from dataclasses import dataclass, replace

from msgspec import structs

from goldgate.gate.check import check
from goldgate.git.tree import Tree
from goldgate.github import revisions
from goldgate.github.api import Api
from goldgate.github.commands import with_acceptance
from goldgate.github.event import Evaluate, Gate, GateQueue, Push, RunWithSecrets, WatchDrift
from goldgate.github.payloads import MergeGroup, Pull
from goldgate.records.errors import GoldgateError, ServiceDown, UsageError
from goldgate.records.problems import Problem
from goldgate.records.report import Report
from goldgate.report.problem_wording import sentence
from goldgate.sampling.job import Job
from goldgate.suite.settings_file import parse_settings

_QUEUED = re.compile(r"/pr-(\d+)-[0-9a-f]+$")
_LONG_LIVED = re.compile(
    r"dev|develop(ment)?|next|production|stable|staging|trunk|releases?([/-].+)?"
)


@dataclass
class Activities:
    job: Job
    api: Api

    def evaluate(self, activity: Evaluate) -> Report:
        match activity:
            case Gate(pull, has_secrets):
                return self._gate(pull, has_secrets)
            case RunWithSecrets(pull):
                base, head = revisions.fetch_pull(self.job.repo, pull)
                return self._check(base, head, pull.base.ref, pull.number)
            case GateQueue(group):
                return self._gate_queue(group)
            case Push():
                return self._push(activity)
            case WatchDrift(batch, is_trunk):
                from goldgate.gate.drift import watch_drift

                return watch_drift(replace(self.job, publish=is_trunk), batch=batch)

    @property
    def _started_on(self) -> str:
        return self.job.environment.get("GITHUB_SHA", "")

    def _gate(self, pull: Pull, has_secrets: bool) -> Report:
        base, head = revisions.of_checkout(self.job.repo, self.job.on_disk, pull, self._started_on)
        report = self._check(base, head, pull.base.ref, pull.number, has_secrets)
        if report.verdict == "pass" or has_secrets:
            return report
        problem = Problem.of("no secrets", sha=pull.head.sha)
        if report.verdict == "inconclusive":
            others = [each for each in report.problems if each.code != "no key"]
            return structs.replace(report, problems=[*others, problem])
        return structs.replace(report, notes=[*report.notes, sentence(problem)])

    def _gate_queue(self, group: MergeGroup) -> Report:
        revisions.require_checkout(self.job.on_disk, group.head_sha or self._started_on)
        base = revisions.fetch_tree(self.job.repo, group.base_sha)
        number = int(found[1]) if (found := _QUEUED.search(group.head_ref)) else None
        return self._check(base, self.job.on_disk, group.base_ref, number)

    def _push(self, push: Push) -> Report:
        """A branch that may yet be merged is gated: its job can pass for the required check."""
        repo, head = self.job.repo, self.job.on_disk
        revisions.require_checkout(head, push.after or self._started_on)
        if push.is_trunk:
            return self._record(push.before)
        pull = self.api.open_pull_from(push.branch)
        if _LONG_LIVED.fullmatch(push.branch) or (not pull and self._is_a_base(push.branch)):
            recorded = self._record(push.before)
            if not pull:
                return recorded
        target = pull.base.ref if pull else push.default_branch
        base = repo.tree(repo.fetch_merge_base(f"refs/heads/{target}", head.sha))
        return self._check(base, head, target, pull.number if pull else None)

    def _is_a_base(self, branch: str) -> bool:
        """Unreviewed work is not: it may share the trunk's fingerprint, and spoil its baseline."""
        is_protected = self.job.environment.get("GITHUB_REF_PROTECTED") == "true"
        return is_protected or self.api.has_pull_into(branch)

    def _record(self, before: str | None) -> Report:
        from goldgate.gate.push import record_push

        try:
            previous = revisions.fetch_tree(self.job.repo, before) if before else None
        except ServiceDown:  # a force push leaves it unreachable
            previous = None
        return record_push(self.job, previous)

    def _check(
        self, base: Tree, head: Tree, target: str, number: int | None, has_secrets: bool = True
    ) -> Report:
        # What an agent says without its secrets must not be reused once it has them.
        publish = has_secrets and number is not None
        job = replace(self.job, pull_request=number, publish=publish, has_secrets=has_secrets)
        report = check(job, base, head, base_name=target.removeprefix("refs/heads/"))
        if number is None or not report.accept_digest:
            return report
        try:
            return with_acceptance(self.api, report, number, may_accept_own(self.job, base, head))
        except GoldgateError as error:
            return structs.replace(report, notes=[*report.notes, str(error)])


def may_accept_own(job: Job, base: Tree, head: Tree) -> bool:
    settings = base.read(job.config)
    try:
        found = head.read(job.config) if settings is None else settings
        return parse_settings(found, job.environment).gate.accept_own
    except UsageError:  # a base that does not load has no rule to enforce
        return True
