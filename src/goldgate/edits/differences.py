"""One difference in plain words, and the kind of edit that several of them make."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from goldgate.changes.file_diff import first_difference
from goldgate.records.cases import as_text
from goldgate.records.outcomes import EditKind

_GRAVEST_FIRST: tuple[EditKind, ...] = ("removed", "loosened", "rewritten", "tightened", "added")
_LONGEST_QUOTE = 300


class Difference(NamedTuple):
    kind: EditKind | None  # None: worth telling, but the other differences decide
    words: str


def gravest(differences: Iterable[Difference]) -> EditKind | None:
    kinds = {difference.kind for difference in differences}
    return next((kind for kind in _GRAVEST_FIRST if kind in kinds), None)


def details(differences: Iterable[Difference]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(difference.words for difference in differences))


def quoted(value: Any) -> str:
    """A user's value, marked as a name in a report's sentence."""
    words = as_text(value).replace("`", "'").split()
    text = " ".join(words)
    if len(text) > _LONGEST_QUOTE:
        # Cut between words where there are any: half of a secret would get past redaction.
        text = (text[:_LONGEST_QUOTE].rpartition(" ")[0] or text[:_LONGEST_QUOTE]) + " …"
    return f"`{text}`"


def reworded(field: str, old: Any, new: Any) -> str:
    """Long texts are quoted from just before the first word that differs."""
    before, after = as_text(old).split(), as_text(new).split()
    if before == after:
        return f"{field} changed in its spacing or type"
    is_long = max(len(as_text(old)), len(as_text(new))) > _LONGEST_QUOTE
    if is_long and (skipped := first_difference(before, after) - 5) > 0:
        before, after = ["…", *before[skipped:]], ["…", *after[skipped:]]
    return f"{field} changed from {quoted(' '.join(before))} to {quoted(' '.join(after))}"
