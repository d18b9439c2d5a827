"""A pull request as hunks, a hunk as single lines, and the base with only some of them applied."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from goldgate.git.tree import Entry, Tree
from goldgate.records.report import Place

_MOST_LINES = 5000  # beyond this, matching lines is slow and the file is one hunk
_MOST_PAIRS = 400  # of an old and a new line to compare; a larger hunk is paired in order
_ALIKE = 0.5  # the share of its words that an edited line keeps


class Hunk(NamedTuple):
    place: Place
    span: slice | None = None  # of the base's lines; None: the whole file
    lines: tuple[bytes, ...] = ()


def hunks_of(base: Tree, head: Tree, paths: Iterable[str]) -> Iterator[tuple[Place, list[Hunk]]]:
    """Each run of changed lines: where it is, and the hunks of one line that make it up."""
    for path in paths:
        entries = [tree.files.get(path) for tree in (base, head)]
        plain = all(entry and entry.is_plain for entry in entries)
        old, new = (_lines(tree, path) if plain else [] for tree in (base, head))
        if old == new or max(len(old), len(new)) > _MOST_LINES:
            yield Place(path, None), [Hunk(Place(path, None))]
        else:
            yield from _runs(path, old, new)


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
        # A last line may lack its line break, and be the last no longer.
        ended = (line if line.endswith((b"\n", b"\r")) else line + b"\n" for line in lines[:-1])
        edits[path] = b"".join([*ended, *lines[-1:]])
    return base.edited(edits) if edits else base


def _runs(path: str, old: list[bytes], new: list[bytes]) -> Iterator[tuple[Place, list[Hunk]]]:
    def hunk(was: range, now: range) -> Hunk:
        line = max(1, min(now.start + 1, len(new)))
        last = now.stop if len(now) > 1 else None
        place = Place(path, line, last, None if now else (was.start + 1, was.stop))
        return Hunk(place, slice(was.start, was.stop), tuple(new[now.start : now.stop]))

    matcher = difflib.SequenceMatcher(None, old, new, autojunk=len(new) > 1000)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            was, now = range(start, end), range(new_start, new_end)
            yield hunk(was, now).place, [hunk(*pair) for pair in _paired(old, new, was, now)]


def _paired(
    old: Sequence[bytes], new: Sequence[bytes], was: range, now: range
) -> Iterator[tuple[range, range]]:
    """Each old line with the new one that it became. A range is empty for a line that has none."""

    def likeness(pair: tuple[int, int]) -> float:
        words = old[was[pair[0]]].split(), new[now[pair[1]]].split()
        return difflib.SequenceMatcher(None, *words).quick_ratio()

    if 1 < len(was) * len(now) <= _MOST_PAIRS:
        i, j = max(product(range(len(was)), range(len(now))), key=likeness)
        if likeness((i, j)) >= _ALIKE:
            yield from _paired(old, new, was[:i], now[:j])
            yield was[i : i + 1], now[j : j + 1]
            yield from _paired(old, new, was[i + 1 :], now[j + 1 :])
            return
    for number in range(max(len(was), len(now))):
        yield was[number : number + 1], now[number : number + 1]


def _lines(tree: Tree, path: str) -> list[bytes]:
    return tree.blob(path).splitlines(keepends=True)
