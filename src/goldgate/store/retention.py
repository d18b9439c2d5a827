"""Which recordings expire by themselves, and which runs `goldgate prune` may remove."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice

from goldgate.store.run_file import RunEntry, safe_name

# Whole passes over a suite whose recordings stay: as many as a baseline pools, and as many local
# checks of a branch, or pushes of a pull request, as its next one replays.
_BASELINE_PASSES, LOCAL_PASSES, _OTHER_PASSES = 5, 10, 2
# The pull requests, and the branches, that keep one pass although they are not known to be in use.
_IDLE_OWNERS_KEPT = 3


def owner_of(pull_request: int | None, branch: str | None = None) -> str:
    """Return the pull request or branch that a run's recordings are kept for, as part of a ref."""
    return f"pr-{pull_request}" if pull_request else safe_name(branch or "detached")


def expired(
    owners: Mapping[RunEntry, str], in_use: Callable[[], Collection[str]]
) -> list[RunEntry]:
    """Return the runs whose recordings nothing is likely to replay any more.

    `owners` gives each run's owner, and `in_use` the open pull requests and their base branches,
    all as `owner_of` names them.
    """
    groups: dict[tuple[str, str, str], list[RunEntry]] = defaultdict(list)
    for run in sorted(owners, reverse=True):
        groups[owners[run], run.suite, run.role].append(run)
    has_few_owners = len(set(owners.values())) <= _IDLE_OWNERS_KEPT
    if has_few_owners and not any(beyond_passes(1, runs) for runs in groups.values()):
        return []  # without calling `in_use`, which may ask GitHub

    active = set(in_use())
    # The owners that are not in use, newest first: of baselines, and of other runs.
    idle: dict[bool, list[str]] = {True: [], False: []}
    found = []
    for (owner, _, role), runs in groups.items():
        if owner in active:
            found += beyond_passes(_passes_kept(runs[0]), runs)
            continue
        peers = idle[role == "baseline"]
        if owner not in peers:
            peers.append(owner)
        found += beyond_passes(1, runs) if peers.index(owner) < _IDLE_OWNERS_KEPT else runs
    return found


def beyond_passes(passes: int, newest_first: list[RunEntry]) -> list[RunEntry]:
    """Return the runs that are older than the newest `passes` whole passes over the suite.

    A shard, or a run of a few cases, is only part of a pass.
    """
    sizes = [run.cases * run.shards for run in newest_first if run.state != "partial"]
    left = passes * max([1, *sizes])
    for index, run in enumerate(newest_first):
        if left <= 0:
            return newest_first[index:]
        left -= max(1, run.cases) if run.state == "complete" else 0
    return []


def prunable(runs: Sequence[RunEntry], before: str, owners: Mapping[str, str]) -> list[RunEntry]:
    """Return the runs that began before that time, less each suite's newest baseline.

    Each branch's newest baseline stays too, where `owners` gives the branch by the run's path.
    """
    baselines = defaultdict(list)
    for run in sorted(runs, reverse=True):
        if run.is_baseline and run.state == "complete" and run.cases:
            for owner in {None, owners.get(run.path)}:
                baselines[run.suite, owner].append(run)
    kept = {run.path for own in baselines.values() for run in _newest_baseline(own)}
    return [run for run in runs if run.ran_at < before and run.path not in kept]


def _passes_kept(newest: RunEntry) -> int:
    if newest.role == "baseline":
        return _BASELINE_PASSES
    return LOCAL_PASSES if newest.role == "head" and not newest.pull_request else _OTHER_PASSES


def _newest_baseline(newest_first: Sequence[RunEntry]) -> list[RunEntry]:
    """Return the newest run of each shard, with the last earlier one that had more cases."""
    # The newest may be a run of a single case.
    newest, shards = newest_first[0], defaultdict(list)
    for run in newest_first:
        # Runs of one revision have other fingerprints if their cases used other files.
        if run.fingerprint == newest.fingerprint or run.shards == newest.shards:
            shards[run.shard, run.shards].append(run)
    return [
        run
        for first, *rest in shards.values()
        for run in (first, *islice((each for each in rest if _is_wider(each, first)), 1))
    ]


def _is_wider(older: RunEntry, newer: RunEntry) -> bool:
    """Return whether the older run covers enough further cases to be worth keeping."""
    is_same_agent = older.fingerprint == newer.fingerprint
    return older.cases > newer.cases if is_same_agent else older.cases >= 2 * newer.cases
