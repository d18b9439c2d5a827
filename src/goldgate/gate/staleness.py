"""Noticing that an agent ran from a build older than its sources."""

from collections.abc import Collection
from pathlib import Path

from goldgate.changes.builds import older_builds, stale_builds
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


def unobserved_build_notes(root: Path, surface: Surface, changed: Collection[str]) -> list[str]:
    """Return a note if the agent's files were not observed, and a build is behind its sources."""
    if surface.footprint is not None:
        return []
    for built, source in older_builds(root, surface.tree, changed):
        if not surface.members.ignores(built):
            return [
                f"`{built}` is older than `{source}`. If the agent runs from it, the old code was "
                "checked: build it in `setup`, or build it and check with `--fresh`."
            ]
    return []
