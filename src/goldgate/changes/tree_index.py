"""Look-ups on the files of one git tree, computed once."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property, lru_cache

from goldgate.changes.detectors import paths, reading, vocabulary
from goldgate.changes.detectors.reading import Reading
from goldgate.git.tree import SYMLINK, Tree, above, parent
from goldgate.records.digest import digest

_MOST_PATHSPECS = 200
_MEANINGS_BY_BLOB: dict[tuple[str, str], str] = {}  # a cache that all revisions share


class TreeIndex:
    """A tree's files by folder and by name, and what the detectors find in each."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    @cached_property
    def by_folder(self) -> dict[str, list[str]]:
        return self._grouped(parent)

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        return self._grouped(posixpath.basename)

    @cached_property
    def links(self) -> list[str]:
        return [path for path, entry in self.tree.files.items() if entry.mode == SYMLINK]

    def is_plain(self, path: str) -> bool:
        return self.tree.files[path].is_plain

    def entries_at(self, path: str) -> set[str]:
        """Return the file at a path, the link or submodule above it, or the files below it."""
        entries = self.tree.files
        if link := next((each for each in (path, *above(path)) if each in entries), None):
            return {link}
        folders = (folder for folder in self.by_folder if f"{folder}/".startswith(f"{path}/"))
        return {file for folder in folders for file in self.by_folder[folder]}

    def target(self, link: str) -> str:
        """Return the path from the root to which a symlink points."""
        written = os.fsdecode(self.tree.blob(link))
        return posixpath.normpath(posixpath.join(parent(link), written)).lstrip("/")

    def read(self, path: str, as_prompt: bool = False) -> Reading:
        """Return what the detectors find in a file. They find nothing in a symlink or submodule."""
        if not self.is_plain(path):
            return Reading(digest(self.tree.files[path]), is_prompt=as_prompt)
        return reading.read(path, self.tree.blob(path), as_prompt=as_prompt)

    def meaning(self, path: str) -> str:
        """Return a digest of the file that layout and comments do not affect."""
        entry = self.tree.files[path]
        key = (entry.blob, path)
        if key not in _MEANINGS_BY_BLOB:
            _MEANINGS_BY_BLOB[key] = (
                reading.meaning(path, self.tree.blob(path)) if entry.is_plain else ""
            )
        return _MEANINGS_BY_BLOB[key] or entry.blob

    def worth_parsing(self, candidates: Collection[str]) -> list[str]:
        """Return those of the files in which a detector could find something, by a quick grep."""
        plain = [path for path in candidates if self.is_plain(path) and paths.is_searched(path)]
        matching = set(self.tree.grep(vocabulary.PREFILTER, *_pathspecs(plain)) if plain else ())
        return [path for path in plain if path in matching or paths.says_prompt(path)]

    def _grouped(self, key: Callable[[str], str]) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for path in self.tree.files:
            groups[key(path)].append(path)
        return dict(groups)


@lru_cache(maxsize=4)
def index_of(tree: Tree) -> TreeIndex:
    """Return the tree's index, which all suites share."""
    return TreeIndex(tree)


def normalised_digest(tree: Tree, paths: Iterable[str]) -> str:
    """Return one digest of these files that layout and comments do not affect."""
    found = {path: tree.resolve(path) for path in paths}
    return digest({path: to and index_of(tree).meaning(to) for path, to in found.items()})


def _pathspecs(paths: list[str]) -> list[str]:
    """Return pathspecs for the files, or for their folders if too many, or none (all files)."""
    for names in (set(paths), set(map(parent, paths))):
        if len(names) <= _MOST_PATHSPECS and "" not in names:
            return [f":(literal){name}" for name in names]
    return []
