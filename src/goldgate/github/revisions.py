"""Finding the two commits to compare. A checkout of any other commit is an error."""

import contextlib

from goldgate.git.repository import Repository
from goldgate.git.tree import Tree
from goldgate.github.payloads import Pull
from goldgate.records.errors import ServiceDown, UsageError


def of_checkout(repo: Repository, head: Tree, pull: Pull, started_on: str) -> tuple[Tree, Tree]:
    """Return base and head of the pull request that is checked out as `head`.

    `started_on` is the commit that the event names, GITHUB_SHA.
    """
    if head.sha == pull.head.sha:
        return _fork_point(repo, pull), head
    parents = repo.parents(head.sha)
    if parents[1:] == [pull.head.sha]:
        base = _base_of_test_merge(repo, head.sha, pull)
        return (base, head) if base else fetch_pull(repo, pull)
    if len(parents) == 2 and head.sha == started_on:
        # Not gated in a scratch checkout: what earlier steps installed is the older commit's.
        raise UsageError(
            f"the workspace holds {head.sha[:7]}, GitHub's test merge of {parents[1][:7]}, but the "
            f"head is {pull.head.sha[:7]}. A re-run keeps that merge; push a commit, or close and "
            "reopen the pull request"
        )
    raise _wrong_checkout(head, f"the pull request's head {pull.head.sha[:7]} or its test merge")


def fetch_pull(repo: Repository, pull: Pull) -> tuple[Tree, Tree]:
    """Return base and head of a pull request that is not checked out, as its check sees them."""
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
    """Raise UsageError unless this commit is the one that is checked out. "" allows any."""
    if head.sha != (wanted := sha or head.sha):
        raise _wrong_checkout(head, f"this event's commit {wanted[:7]}")


def _base_of_test_merge(repo: Repository, merge: str, pull: Pull) -> Tree | None:
    """Return the base of GitHub's test merge, or None if the merge is out of date."""
    parents = repo.parents(merge)
    if parents[1:] != [pull.head.sha] or _is_former_base(repo, parents[0], pull):
        return None
    return fetch_tree(repo, parents[0])


def _is_former_base(repo: Repository, merged_into: str, pull: Pull) -> bool:
    """Return whether the test merge is with a branch that is no longer the pull request's base."""
    # The payload's base.sha can also differ just because the base has moved.
    if merged_into == pull.base.sha:
        return False
    branch, head = f"refs/heads/{pull.base.ref}", pull.head.sha
    try:
        on_branch, fork, old_fork = repo.fetch_merge_bases(
            (branch, merged_into), (branch, head), (merged_into, head)
        )
    except ServiceDown:  # the base of a stacked pull request is deleted when it merges
        return False
    return on_branch != merged_into or fork not in (old_fork, head)


def _fork_point(repo: Repository, pull: Pull) -> Tree:
    """Return the commit at which the pull request left its base branch."""
    try:
        return repo.tree(repo.fetch_merge_base(f"refs/heads/{pull.base.ref}", pull.head.sha))
    except ServiceDown:  # the base of a stacked pull request is deleted when it merges
        return repo.tree(repo.fetch_merge_base(pull.base.sha, pull.head.sha))


def _wrong_checkout(head: Tree, wanted: str) -> UsageError:
    return UsageError(
        f"the workspace holds {head.sha[:7]}, not {wanted}; "
        "check out with no `ref`, and commit nothing before goldgate runs"
    )
