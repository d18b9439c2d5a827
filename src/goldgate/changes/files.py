"""Searching and reading a tree's files. Work is keyed by blob, so revisions and suites share it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache

from goldgate.changes.detectors import reading
from goldgate.changes.detectors.reading import Reading
from goldgate.git.tree import SYMLINK, Tree
from goldgate.records.digest import digest

_MOST_PATHSPECS = 200
_matches: dict[str, dict[str, bool]] = defaultdict(dict)
_summaries: dict[tuple[str, str, bool], Reading] = {}
_unmarked: set[tuple[str, str, bool]] = set()


class Files:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    @cached_property
    def by_folder(self) -> dict[str, list[str]]:
        return self._grouped(0)

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        return self._grouped(2)

    @cached_property
    def links(self) -> list[str]:
        return [path for path, entry in self.tree.files.items() if entry.mode == SYMLINK]

    def is_plain(self, path: str) -> bool:
        return self.tree.files[path].is_plain

    def matching(self, pattern: str, paths: Collection[str]) -> list[str]:
        """Those of the paths whose text matches, ignoring case."""
        known, entries = _matches[pattern], self.tree.files
        if unknown := [p for p in paths if entries[p].blob not in known and self.is_plain(p)]:
            found = set(self.tree.grep(pattern, *_pathspecs(unknown)))
            known.update((entries[path].blob, path in found) for path in unknown)
        return [path for path in paths if known.get(entries[path].blob)]

    def read(self, path: str, as_prompt: bool = False) -> Reading:
        """A symlink reads as its target's name, and a submodule as its commit."""
        entry = self.tree.files[path]
        if not self.is_plain(path):
            return Reading(digest(entry), is_prompt=as_prompt)
        return reading.read(path, self.tree.blob(path), as_prompt=as_prompt)

    def summary(self, path: str, as_prompt: bool = False) -> Reading:
        """A reading that lacks its outline, and is kept."""
        if not self.is_plain(path):
            return self.read(path, as_prompt)
        key = (self.tree.files[path].blob, path, as_prompt)
        if key not in _summaries:
            _summaries[key] = reading.summarise(path, self.tree.blob(path), as_prompt=as_prompt)
        return _summaries[key]

    def has_findings(self, path: str) -> bool:
        key = (self.tree.files[path].blob, path, False)
        if key not in _summaries and key not in _unmarked:
            if result := reading.summarise_if_marked(path, self.tree.blob(path)):
                _summaries[key] = result
            else:
                _unmarked.add(key)
        return key in _summaries and _summaries[key].is_found

    def _grouped(self, part: int) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for path in self.tree.files:
            groups[path.rpartition("/")[part]].append(path)
        return dict(groups)


@lru_cache(maxsize=4)
def files_of(tree: Tree) -> Files:
    return Files(tree)


def normalised_digest(tree: Tree, paths: Iterable[str]) -> str:
    """A digest of these files that layout and comments do not affect."""
    found = {path: tree.resolve(path) for path in paths}
    return digest({path: to and files_of(tree).summary(to).digest for path, to in found.items()})


def _pathspecs(paths: list[str]) -> list[str]:
    """The files, or their folders, or nothing (the whole tree): whichever is few enough."""
    for names in (set(paths), {path.rpartition("/")[0] for path in paths}):
        if len(names) <= _MOST_PATHSPECS and "" not in names:
            return [f":(literal){name}" for name in names]
    return []
