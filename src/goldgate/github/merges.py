"""What a push brought to its branch: the commits, their pull requests, and which were accepted."""

import contextlib
from collections.abc import Collection

from msgspec import Struct

from goldgate.github.api import Api, GitHubRefusal
from goldgate.github.commands import acceptances
from goldgate.github.reruns import last_check
from goldgate.github.sticky import StickyComment
from goldgate.records.errors import GoldgateError, ServiceDown
from goldgate.sampling.job import Job

_MOST_COMMITS = 100  # each costs a request


class Commit(Struct, frozen=True, array_like=True):
    sha: str
    pulls: tuple[int, ...] = ()


class Merges:
    """Looks up what was merged into the job's branch.

    What cannot be read is left out, and `faults` gets the reason.
    """

    def __init__(self, api: Api, job: Job, faults: list[str], may_accept_own: bool) -> None:
        self._api, self._job, self._faults = api, job, faults
        self._may_accept_own = may_accept_own
        self._commits: dict[str, Commit] = {}

    def commits(self, since: str | None) -> list[Commit]:
        """Return the commits that the branch has gained since that one, newest first."""
        shas = [head := self._job.on_disk.sha]
        with contextlib.suppress(ServiceDown):  # a force push leaves `since` unreachable
            if since:
                shas = self._job.repo.fetch_commits(since, head, _MOST_COMMITS) or shas
        return [self._commit(sha) for sha in shas]

    def accepted(self, given: Collection[int], since: str | None) -> set[int]:
        """Return the pull requests, `given` or merged `since`, whose last verdict was accepted."""
        merged = (number for commit in self.commits(since) for number in commit.pulls)
        found = set()
        for number in sorted({*given, *merged}):
            try:
                if self._was_accepted(number):
                    found.add(number)
            except GoldgateError as error:
                self._faults.append(f"An acceptance that cannot be read does not count: {error}")
        return found

    def _was_accepted(self, number: int) -> bool:
        """Return whether a writer's comment accepted it, and nothing more has broken since."""
        api, thread = self._api, self._api.comments(number)
        given = acceptances(api, thread)
        if not given:
            return False
        pull = api.pull(number)
        author = pull.user.login if pull.user else None
        digests = {
            digest
            for digest, user in given
            if self._may_accept_own or author not in (None, user.login)
        }
        if not digests:
            return False
        with contextlib.suppress(GitHubRefusal):
            if check := last_check(api, pull, self._job.environment):
                return check.conclusion == "success"
        # A token without the `actions` permission still sees what the check last asked for.
        return StickyComment(api, self._job.config).offers(thread) <= digests

    def _commit(self, sha: str) -> Commit:
        if sha not in self._commits:
            try:
                pulls = self._api.merged_pulls(sha)
            except GoldgateError as error:
                pulls = []
                self._faults.append(str(error))
            self._commits[sha] = Commit(sha, tuple(pulls))
        return self._commits[sha]
