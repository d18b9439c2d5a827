"""Noticing that an agent ran from a build older than its sources."""

from collections.abc import Collection
from pathlib import Path

from goldgate.changes.builds import stale_builds
from goldgate.changes.surface import Surface
from goldgate.changes.tree_index import index_of
from goldgate.records.footprint import Footprint
from goldgate.records.report import Problem


def stale_build(
    root: Path, surface: Surface, changed: Collection[str] | None, before: Footprint | None = None
) -> list[Problem]:
    """Return a problem if the agent used a built file that is older than a changed source.

    `surface` is narrowed to the run's own footprint. With no `changed`, any file may be newer.
    """
    if (seen := surface.footprint) is None:
        return []
    index, members = index_of(surface.tree), surface.members
    for built, source in stale_builds(root, index, seen, changed, before):
        if not members.ignores(built) and members.counts(source):
            return [Problem.of("stale build", built=built, source=source)]
    return []
