"""A pull request as hunks, and the base with only some of them applied."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from goldgate.git.tree import Entry, Tree
from goldgate.records.outcomes import Place

_MOST_LINES = 5000  # beyond this, matching lines is slow and the file is one hunk


class Hunk(NamedTuple):
    place: Place  # on head
    span: slice | None = None  # of the base's lines; None: the whole file
    lines: tuple[bytes, ...] = ()


def hunks_of(base: Tree, head: Tree, paths: Iterable[str]) -> Iterator[Hunk]:
    for path in paths:
        entries = [tree.files.get(path) for tree in (base, head)]
        plain = all(entry and entry.is_plain for entry in entries)
        old, new = (_lines(tree, path) if plain else [] for tree in (base, head))
        if old == new or max(len(old), len(new)) > _MOST_LINES:
            yield Hunk(Place(path, None))
            continue
        matcher = difflib.SequenceMatcher(None, old, new, autojunk=len(new) > 1000)
        for tag, start, end, new_start, new_end in matcher.get_opcodes():
            if tag != "equal":
                line = max(1, min(new_start + 1, len(new)))
                yield Hunk(Place(path, line), slice(start, end), tuple(new[new_start:new_end]))


def apply(base: Tree, head: Tree, hunks: Iterable[Hunk]) -> Tree:
    """The hunks of a file must come in their order."""
    by_path = defaultdict(list)
    for hunk in hunks:
        by_path[hunk.place.path].append(hunk)
    edits: dict[str, bytes | Entry | None] = {}
    for path, own in by_path.items():
        if own[0].span is None:
            edits[path] = head.files.get(path)
            continue
        lines = _lines(base, path)
        for hunk in reversed(own):
            lines[hunk.span or slice(0)] = hunk.lines
        edits[path] = b"".join(lines)
    return base.edited(edits) if edits else base


def _lines(tree: Tree, path: str) -> list[bytes]:
    return tree.blob(path).splitlines(keepends=True)
