"""Which runs' recordings nothing is likely to replay any more."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice

from goldgate.store.run_file import RunEntry, safe_name

# Whole passes over a suite whose recordings stay: as many as a baseline pools, and as many local
# checks of a branch, or pushes of a pull request, as its next one replays.
BASELINE_PASSES, LOCAL_PASSES, OTHER_PASSES = 5, 10, 2
# The pull requests, and the branches, that keep one pass although they are not known to be in use.
LINGERING = 3


def owner_of(pull_request: int | None, branch: str | None = None) -> str:
    """Whom a run's recordings are kept for, as a name that is safe in a ref."""
    return f"pr-{pull_request}" if pull_request else safe_name(branch or "detached")


def expired(
    owners: Mapping[RunEntry, str], in_use: Callable[[], Collection[str]]
) -> list[RunEntry]:
    """`in_use` gives the open pull requests and their base branches, as `owner_of` names them."""
    groups: dict[tuple[str, str, str], list[RunEntry]] = defaultdict(list)
    for run in sorted(owners, reverse=True):
        groups[owners[run], run.suite, run.role].append(run)
    if len({owner for owner, _, _ in groups}) <= LINGERING and not any(
        beyond_passes(1, runs) for runs in groups.values()
    ):
        return []
    live, lingering = set(in_use()), defaultdict[bool, list[str]](list)
    found = []
    for (owner, _, role), runs in groups.items():
        if owner in live:
            usual = LOCAL_PASSES if role == "head" and not runs[0].pull_request else OTHER_PASSES
            found += beyond_passes(BASELINE_PASSES if role == "baseline" else usual, runs)
            continue
        newer = lingering[role == "baseline"]
        newer += [] if owner in newer else [owner]
        found += beyond_passes(1, runs) if newer.index(owner) < LINGERING else runs
    return found


def beyond_passes(passes: int, newest_first: list[RunEntry]) -> list[RunEntry]:
    """The runs after so many whole passes. A shard, or a run of a few cases, is part of one."""
    sizes = [run.cases * run.shards for run in newest_first if run.state != "partial"]
    left = passes * max([1, *sizes])
    for index, run in enumerate(newest_first):
        if left <= 0:
            return newest_first[index:]
        left -= max(1, run.cases) if run.state == "complete" else 0
    return []


# Removing old runs, here or on the remote.


def prunable(runs: Sequence[RunEntry], before: str, owners: Mapping[str, str]) -> list[RunEntry]:
    """The runs that began before that time, less each suite's newest baseline.

    That of each branch stays too, where `owners` names it by the run's path.
    """
    baselines = defaultdict(list)
    for run in sorted(runs, reverse=True):
        if run.is_baseline and run.state == "complete" and run.cases:
            for owner in {None, owners.get(run.path)}:
                baselines[run.suite, owner].append(run)
    kept = {run.path for own in baselines.values() for run in _newest_baseline(own)}
    return [run for run in runs if run.ran_at < before and run.path not in kept]


def _newest_baseline(newest_first: Sequence[RunEntry]) -> list[RunEntry]:
    """Every shard's newest run, and its last of more cases: the newest may be of a single one."""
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
    is_same_agent = older.fingerprint == newer.fingerprint
    return older.cases > newer.cases if is_same_agent else older.cases >= 2 * newer.cases
