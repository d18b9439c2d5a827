"""Keeping the names of untracked files out of a footprint, which is published.

An agent may read `customers/jane-doe.json`, which an earlier step downloaded. So a path keeps only
the words that the repository holds anyway, and becomes `customers/~5f0c21ab-~.json`. The digest is
of the file's real name, by which the file is found on disk again. Patterns under `ignore` still
match, since their words are in the settings.
"""

import contextlib
import os
import posixpath
import re
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from goldgate.git.tree import Tree, above
from goldgate.records.footprint import Footprint, hashed_name, stored_name

_WORD = re.compile(r"[^\W\d_]+|\d+")
_DIGEST = re.compile(r"~([0-9a-f]{8})")


class NameMasker:
    """Masks each word of a path that the repository at `root` is not seen to hold.

    It looks in the names of the tracked files, in `.gitignore` and TOML files, and in the text
    that `agent_text` returns, which is called only if need be.
    """

    def __init__(self, root: Path, tree: Tree, agent_text: Callable[[], str]) -> None:
        self._root, self._tree, self._agent_text = root, tree, agent_text

    def footprint(self, seen: Footprint) -> Footprint:
        """Return the footprint with the names of its untracked files and folders masked."""
        return replace(
            seen,
            untracked={self.path(path): key for path, key in seen.untracked.items()},
            listed=tuple(sorted(set(map(self._public_folder, seen.listed)))),
            imported_from=tuple(sorted(set(map(self._public_folder, seen.imported_from)))),
        )

    def path(self, path: str) -> str:
        return "/".join(map(self._name, path.split("/")))

    def _name(self, name: str) -> str:
        marked = _WORD.sub(lambda word: word[0] if self._is_public(word[0]) else "\0", name)
        return marked.replace("\0", f"~{_digest_of(name)}", 1).replace("\0", "~")

    def _public_folder(self, folder: str) -> str:
        """Return the nearest folder that needs no mask. Listing it covers those inside it."""
        return next(
            each
            for each in (folder, *above(folder))
            if each in self._tree.folders or self.path(each) == each
        )

    def _is_public(self, word: str) -> bool:
        word = word.lower()
        # A `.env` file is known by its name.
        return word == "env" or word in self._words_in_paths or word in self._words_in_texts

    @cached_property
    def _words_in_paths(self) -> set[str]:
        return _words("\n".join(map(stored_name, self._tree.files)))

    @cached_property
    def _words_in_texts(self) -> set[str]:
        settings = (path for path in self._tree.files if path.endswith((".gitignore", ".toml")))
        # A sparse checkout would have to download the others one by one.
        texts = [self._tree.text(path) for path in settings if (self._root / path).exists()]
        return _words("\n".join([*texts, self._agent_text()]))


def path_finder(root: Path) -> Callable[[str], str]:
    """Return a function that gives the real path for a masked one, if the file is under `root`.

    It returns any other path as it is.
    """

    @cache
    def names_by_digest(folder: str) -> dict[str, str]:
        with contextlib.suppress(OSError):
            return {_digest_of(entry.name): entry.name for entry in os.scandir(root / folder)}
        return {}

    def find(masked: str) -> str:
        path = ""
        for name in masked.split("/"):
            if digest := _DIGEST.search(name):
                name = names_by_digest(path).get(digest[1], name)
            path = posixpath.join(path, name)
        return path

    return find


def _digest_of(name: str) -> str:
    return hashed_name(name)[:8]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
