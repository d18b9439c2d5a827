"""Detection and reading a tree's files. Work is keyed by blob, so revisions and suites share it."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache

from goldgate.changes.detectors import paths, reading, vocabulary
from goldgate.changes.detectors.reading import Reading
from goldgate.git.tree import SYMLINK, Tree, above, parent
from goldgate.records.digest import digest

_MOST_PATHSPECS = 200
_meanings: dict[tuple[str, str], str] = {}


class TreeIndex:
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

    def entries_at(self, path: str) -> set[str]:
        """What a path stands for: a file, a folder's files, or the link on its way."""
        entries = self.tree.files
        if link := next((each for each in (path, *above(path)) if each in entries), None):
            return {link}
        inside = (held for f, held in self.by_folder.items() if f"{f}/".startswith(f"{path}/"))
        return {each for held in inside for each in held}

    def target(self, link: str) -> str:
        written = os.fsdecode(self.tree.blob(link))
        return posixpath.normpath(posixpath.join(parent(link), written)).lstrip("/")

    def read(self, path: str, as_prompt: bool = False) -> Reading:
        """A symlink reads as its target's name, and a submodule as its commit."""
        if not self.is_plain(path):
            return Reading(digest(self.tree.files[path]), is_prompt=as_prompt)
        return reading.read(path, self.tree.blob(path), as_prompt=as_prompt)

    def meaning(self, path: str) -> str:
        """A digest of the file that layout and comments do not affect."""
        entry = self.tree.files[path]
        key = (entry.blob, path)
        if key not in _meanings:
            _meanings[key] = reading.meaning(path, self.tree.blob(path)) if entry.is_plain else ""
        return _meanings[key] or entry.blob

    def worth_parsing(self, candidates: Collection[str]) -> list[str]:
        """Those of the files in which a detector could find something."""
        plain = [path for path in candidates if self.is_plain(path) and paths.is_searched(path)]
        telling = set(self.tree.grep(vocabulary.PREFILTER, *_pathspecs(plain)) if plain else ())
        return [path for path in plain if path in telling or paths.says_prompt(path)]

    def _grouped(self, part: int) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for path in self.tree.files:
            groups[path.rpartition("/")[part]].append(path)
        return dict(groups)


@lru_cache(maxsize=4)
def index_of(tree: Tree) -> TreeIndex:
    return TreeIndex(tree)


def normalised_digest(tree: Tree, paths: Iterable[str]) -> str:
    """A digest of these files that layout and comments do not affect."""
    found = {path: tree.resolve(path) for path in paths}
    return digest({path: to and index_of(tree).meaning(to) for path, to in found.items()})


def _pathspecs(paths: list[str]) -> list[str]:
    """The files, or their folders, or nothing (the whole tree): whichever is few enough."""
    for names in (set(paths), set(map(parent, paths))):
        if len(names) <= _MOST_PATHSPECS and "" not in names:
            return [f":(literal){name}" for name in names]
    return []
