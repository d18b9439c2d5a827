"""The two commits to compare. Whatever else is checked out is refused, never gated."""

import contextlib
import os

from goldgate.git.repository import Repository
from goldgate.git.tree import Tree
from goldgate.github.payloads import Pull
from goldgate.records.errors import ServiceDown, UsageError


def base_of_checkout(repo: Repository, head: Tree, pull: Pull) -> Tree:
    if head.sha == pull.head.sha:
        return _fork_point(repo, pull)
    if base := _base_of_test_merge(repo, head.sha, pull):
        return base
    raise _wrong_checkout(head, f"the pull request's head {pull.head.sha[:7]} or its test merge")


def fetch_pull(repo: Repository, pull: Pull) -> tuple[Tree, Tree]:
    """Base and head of a pull request that is not checked out, as its own check sees them."""
    if merge := pull.merge_commit_sha:
        with contextlib.suppress(ServiceDown):  # GitHub replaces test merges, and drops old ones
            repo.fetch(merge)
            if base := _base_of_test_merge(repo, merge, pull):
                return base, repo.tree(merge)
    return _fork_point(repo, pull), fetch_tree(repo, pull.head.sha)


def fetch_tree(repo: Repository, sha: str) -> Tree:
    repo.fetch(sha)
    return repo.tree(sha)


def require_checkout(head: Tree, sha: str) -> None:
    if head.sha != (wanted := sha or os.environ.get("GITHUB_SHA") or head.sha):
        raise _wrong_checkout(head, f"this event's commit {wanted[:7]}")


def _base_of_test_merge(repo: Repository, merge: str, pull: Pull) -> Tree | None:
    # The payload's base.sha can be older than the commit that GitHub merged into.
    parents = repo.parents(merge)
    return fetch_tree(repo, parents[0]) if parents[1:] == [pull.head.sha] else None


def _fork_point(repo: Repository, pull: Pull) -> Tree:
    try:
        return repo.tree(repo.fetch_merge_base(f"refs/heads/{pull.base.ref}", pull.head.sha))
    except ServiceDown:  # the base of a stacked pull request is deleted when it merges
        return repo.tree(repo.fetch_merge_base(pull.base.sha, pull.head.sha))


def _wrong_checkout(head: Tree, wanted: str) -> UsageError:
    return UsageError(
        f"the workspace holds {head.sha[:7]}, not {wanted}; "
        "check out with no `ref`, and commit nothing before goldgate runs"
    )
