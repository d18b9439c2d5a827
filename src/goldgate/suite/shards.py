"""Splitting a plan over several CI jobs, called parts, and merging their results.

Each part stores its answers. The merging job is the ordinary gate, which finds every answer in the
store, so its verdict is the one that a single job would have reached on the same answers.
"""

import heapq
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from goldgate.records.errors import UsageError
from goldgate.records.trials import Run

MOST_SHARDS = 256  # GitHub's limit on a job matrix


@dataclass(frozen=True)
class Shard:
    index: int | None  # from 1; None in the job that merges
    count: int


def parse_shard(text: str) -> Shard:
    """Return the shard that `2/8` or `merge/8` names. Raises UsageError."""
    if given := re.fullmatch(r"(merge|\d+)/(\d+)", text.strip()):
        index = None if given[1] == "merge" else int(given[1])
        count = int(given[2])
        if 1 <= (1 if index is None else index) <= count <= MOST_SHARDS:
            return Shard(index, count)
    raise UsageError(f"shard: expected a part such as 2/8, or merge/8, not {text!r}")


def share_of(seconds: Mapping[str, float], part: tuple[int, int]) -> set[str]:
    """Return the ids of the cases that fall to a part, given as its number and the count.

    `seconds` is each case's expected time. Longest first, each goes to the least loaded part.
    """
    index, count = part
    loads = [(0.0, 0, number) for number in range(1, count + 1)]  # seconds, cases, part
    mine = set()
    for case_id in sorted(seconds, key=lambda case_id: (-seconds[case_id], case_id)):
        load, cases, number = loads[0]
        heapq.heapreplace(loads, (load + seconds[case_id], cases + 1, number))
        if number == index:
            mine.add(case_id)
    return mine


def missing_parts(runs: Iterable[Run], count: int) -> list[str]:
    """Return the parts, such as "2/8", that have no complete run among these."""
    stored = {run.shard for run in runs if run.complete}
    return [f"{index}/{count}" for index in range(1, count + 1) if (index, count) not in stored]
