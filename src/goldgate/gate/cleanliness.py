"""Whether the base is known to have shared nothing with head that the change could have harmed.

A base that fails clears the pull request. But both run in one job, and a changed file can reach
the base in two ways. The base may open it, or something built from it, in the work tree: that is
watched for. Or an earlier step may have fed it to something that both use, such as a variable or
an index: that is suspected of every changed file which counts and which no agent opened.
"""

import contextlib
import json
import posixpath
import tomllib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from goldgate.agents.observing.reach import Reach
from goldgate.agents.observing.untracked import is_env_file
from goldgate.changes.detectors.paths import is_project_note
from goldgate.changes.diff import find_changes
from goldgate.changes.installation import is_manifest, workflow_files
from goldgate.changes.membership import rule_files
from goldgate.changes.surface import Surface
from goldgate.changes.tree_index import index_of
from goldgate.git.tree import Tree
from goldgate.records.footprint import Footprint
from goldgate.records.trials import Run

_BUILD_IN_SETUP = "make that in `setup`, so that each revision has its own"


@dataclass(frozen=True)
class Cleanliness:
    """Each doubt is a reason with its way out."""

    base: Surface
    head: Surface
    root: Path  # of the work tree
    on_head: Footprint | None  # all that was used in the work tree, by either side
    baselines: Sequence[Run]

    def doubts_of_the_job(self) -> Iterator[str]:
        """Those that can be told without running the base."""
        workflows = workflow_files(index_of(self.base.tree)) | workflow_files(
            index_of(self.head.tree)
        )
        for path in sorted(self._changed & workflows - self._opened):
            yield f"both ran in a job that the changed `{path}` set up; merge that file on its own"
        agent = self.base.suite.agent
        for path in sorted(self._counted) if not agent.setup else ():
            if self._changes_dependencies(path):
                yield f"it used the changed dependencies in `{path}`; give the agent a `setup`"
        shared = [f"{posixpath.normpath(path)}/" for path in agent.share]
        # `setup` may have read these, long before the base is watched.
        for path in self._unvouched(self.on_head):
            if f"{path}/".startswith(tuple(shared)):
                yield _built(path)

    def doubts_of(self, reach: Reach) -> Iterator[str]:
        if reach.port:
            yield f"it called port {reach.port}, which serves the changed code; use `start`"
        if reach.work_tree is None and reach.files is None:
            yield "the files that it reads cannot be watched here; run the gate on Linux"
        for path in sorted(self._changed):
            if self._read_heads(path, reach):
                yield f"it read the changed `{path}`; use relative paths, and install in `setup`"
        yield from map(_built, self._unvouched(reach.work_tree))
        # To lend the base head's build would show only that the build fails on both.
        for path in self._unvouched(self.on_head):
            if path.startswith(reach.lacks):
                yield f"it lacks `{path}`, which may be built from changed files; {_BUILD_IN_SETUP}"
        opened = self._opened | set(reach.own.opened if reach.own else ())
        unread = self._changed - opened if self.on_head or reach.own else set()
        unread = {p for p in unread if not is_manifest(p) or self._changes_dependencies(p)}
        for path in sorted(unread & self._counted):
            yield (
                f"no agent opened `{path}`, so both may be using what an earlier step built from "
                f"the changed one; {_BUILD_IN_SETUP}, or `ignore` the file"
            )
        for path in sorted(path for path in unread if not is_project_note(path))[:1]:
            for file in reach.outside:
                yield f"it read `{file}`, maybe built from the changed `{path}`; {_BUILD_IN_SETUP}"

    @cached_property
    def _changed(self) -> set[str]:
        """Less what is ignored, and code in which only the layout changed."""
        changes = find_changes(self.base.under(None), self.head.under(None))
        own = rule_files(self.base.settings) | rule_files(self.head.settings)
        return {change.path for change in changes} - own

    @cached_property
    def _counted(self) -> set[str]:
        """Untracked files would make every change count, and are judged by their content."""
        seen = replace(self.on_head or Footprint(), untracked={})
        sides = self.base.under(seen), self.head.under(seen)
        return {p for p in self._changed for s in sides if p in s.tree.files and s.members.holds(p)}

    @cached_property
    def _opened(self) -> set[str]:
        return self.head.members.named.union(self.on_head.opened if self.on_head else ())

    def _read_heads(self, path: str, reach: Reach) -> bool:
        there = reach.work_tree or Footprint()
        is_gone = path not in self.head.tree.files and not is_project_note(path)
        return (
            path in there.opened
            or (is_gone and posixpath.dirname(path) in there.listed)
            or str(self.root / path) in (reach.files or ())
        )

    def _unvouched(self, footprint: Footprint | None) -> Collection[str]:
        """The untracked files that were not the same when a baseline was recorded."""
        recorded = [run.footprint.untracked for run in self.baselines if run.footprint]
        return [
            path
            for path, key in (footprint.untracked if footprint and self._changed else {}).items()
            if not is_env_file(path) and not self.base.members.ignores(path)
            if not any(old.get(path) == key for old in recorded)
        ]

    def _changes_dependencies(self, path: str) -> bool:
        installs = is_manifest(path) and not is_env_file(path) and "sconfig" not in path
        return installs and _dependencies(self.base.tree, path) != _dependencies(
            self.head.tree, path
        )


def _built(path: str) -> str:
    return (
        f"it shares `{path}`, which may be built from changed files and differs from the "
        f"baseline's; {_BUILD_IN_SETUP}"
    )


def _dependencies(tree: Tree, path: str) -> object:
    """A manifest, less the parts of pyproject.toml and package.json that install nothing."""

    def relevant(table: dict[str, Any]) -> list[object]:
        return [
            value if "dependenc" in key.lower() else relevant(value)
            for key, value in table.items()
            if "dependenc" in key.lower() or (isinstance(value, dict) and relevant(value))
        ]

    data = tree.read(path) or b""
    with contextlib.suppress(ValueError, AttributeError):
        if path.endswith("pyproject.toml"):
            return relevant(tomllib.loads(data.decode()))
        if path.endswith("package.json"):
            return relevant(json.loads(data))
    return data
