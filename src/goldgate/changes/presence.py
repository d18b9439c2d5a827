"""The files and folders whose coming or going an agent could notice.

A listing is seen, but a `stat` or an open that fails is not. For those, the question is whether
the agent could know the name.
"""

import posixpath
import re
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from goldgate.changes.detectors import paths
from goldgate.changes.installation import is_manifest
from goldgate.changes.tree_index import TreeIndex
from goldgate.git.tree import parent
from goldgate.records.footprint import Footprint, stored_name

_MOST_FILES_SEARCHED = 500
_LARGEST_SEARCHED = 500_000
_MODULE_SUFFIXES = (".py", ".pyc", ".so")

_COMMENT = re.compile(r"""^\s*(?:#|//|/?\*).*|\s(?:#|//)\s[^"'`\n]*$""", re.MULTILINE)
_WORD = re.compile(r"[\w.+-]+")
# The last part of a quoted path, as in "./local", or the part before a blank, as in "texts/{id}".
_PATH_END = re.compile(r"""["'`/]([\w .-]{1,100}+)(?=/?["'`]|/[\w.-]*+[{$%*])|(\w++)(?=/\$)""")
_SUFFIX = re.compile(r"""["'`}*](\.\w+)(?=["'`])""")


class Names(NamedTuple):
    """What some text could use to find a file."""

    words: frozenset[str]
    path_ends: frozenset[str]
    suffixes: frozenset[str]


_names: dict[tuple[str, bool], Names] = {}


class Presence:
    """`settings` is the text of the agent's settings, which can name files too."""

    def __init__(
        self, index: TreeIndex, opened: Collection[str], seen: Footprint, settings: str
    ) -> None:
        self._index, self._opened, self._settings = index, opened, settings
        self._listed, self._imported_from = set(seen.listed), set(seen.imported_from)
        # An agent that opens `en.md` may try `fr.md`, and an importer tries `x.ts` before `x.js`.
        self._stems = {posixpath.splitext(path)[0] for path in opened}
        data = [path for path in opened if not paths.is_source(path) and not is_manifest(path)]
        self._kinds = {(parent(path), posixpath.splitext(path)[1]) for path in data}
        # A search path tries `brand/system.j2` before `base/system.j2`.
        self._data_names = {posixpath.basename(path) for path in data}

    def matters(self, entry: str) -> bool:
        """Whether the agent could tell if this file or folder is there."""
        folder, _, name = stored_name(entry).rpartition("/")
        stem = name.rpartition(".")[0] or name
        suffix = name[len(stem) :]
        if folder in self._listed:
            return True
        if (names := self._names) is None:
            return not paths.is_doc_or_test(entry)
        if name in names.words or name in names.path_ends:
            return True
        if (within := folder.rpartition("/")[2]) in names.path_ends:
            return True
        if folder in self._imported_from and self._is_module(entry):
            return True
        is_like_one_read = (
            (folder, suffix) in self._kinds
            or (name in self._data_names and (not within or within in names.words))
            or (folder in self._imported_from and suffix in names.suffixes)
            or (stem in names.path_ends or entry.removesuffix(suffix) in self._stems)
        )
        return is_like_one_read and not paths.is_project_note(entry)

    def _is_module(self, entry: str) -> bool:
        return entry.endswith(_MODULE_SUFFIXES) or f"{entry}/__init__.py" in self._index.tree.files

    @cached_property
    def _names(self) -> Names | None:
        """None if there is too much to search, and so any name may be known."""
        if len(self._opened) > _MOST_FILES_SEARCHED:
            return None
        files = (path for path in self._opened if not is_manifest(path))
        each = [_names_in(self._settings, is_code=True), *map(self._names_of, files)]
        return Names(*(frozenset().union(*parts) for parts in zip(*each, strict=True)))

    def _names_of(self, path: str) -> Names:
        entry = self._index.tree.files[path]
        key = (entry.blob, paths.is_program(path))
        if key not in _names:
            data = self._index.tree.blob(path)[:_LARGEST_SEARCHED] if entry.is_plain else b""
            text = "" if b"\0" in data else data.decode(errors="replace")
            _names[key] = _names_in(text, is_code=key[1])
        return _names[key]


def _names_in(text: str, *, is_code: bool) -> Names:
    """Only code builds paths. Other text can hold a whole name."""
    code = _COMMENT.sub("", text) if is_code else ""
    words = set(_WORD.findall(code if is_code else text))
    return Names(
        frozenset(words).union(word.rstrip(".") for word in words),
        frozenset(quoted or bare for quoted, bare in _PATH_END.findall(code)),
        frozenset(_SUFFIX.findall(code)),
    )
