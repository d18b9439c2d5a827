"""One difference in plain words, and the kind of edit that several of them make."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from goldgate.changes.diff import first_difference
from goldgate.checks.quoting import LONGEST_QUOTE, masked_words, quoted
from goldgate.records.cases import as_text
from goldgate.records.report import EditKind

_MOST_SERIOUS_FIRST: tuple[EditKind, ...] = (
    "removed",
    "loosened",
    "rewritten",
    "tightened",
    "added",
)


class Difference(NamedTuple):
    kind: EditKind | None  # None if it is worth reporting, but makes no edit by itself
    words: str  # "no longer forbids `usually`"


def most_serious(differences: Iterable[Difference]) -> EditKind | None:
    """Return the kind of edit that these differences make together; None if they make none."""
    kinds = {difference.kind for difference in differences}
    return next((kind for kind in _MOST_SERIOUS_FIRST if kind in kinds), None)


def details(differences: Iterable[Difference]) -> tuple[str, ...]:
    """Return the words of each difference, without repeats."""
    return tuple(dict.fromkeys(difference.words for difference in differences))


def reworded(field: str, old: Any, new: Any) -> str:
    """Return "FIELD changed from A to B", quoting long texts from just before they differ."""
    if as_text(old).split() == as_text(new).split():
        return f"{field} changed in its spacing or type"
    before, after = masked_words(old), masked_words(new)
    is_long = max(len(as_text(old)), len(as_text(new))) > LONGEST_QUOTE
    if is_long and (skipped := first_difference(before, after) - 5) > 0:
        before, after = ["…", *before[skipped:]], ["…", *after[skipped:]]
    return f"{field} changed from {quoted(' '.join(before))} to {quoted(' '.join(after))}"


def switched(demand: str, is_on: bool) -> Difference:
    """Return the difference for a demand that was added ("now ...") or dropped."""
    if is_on:
        return Difference("tightened", f"now {demand}")
    return Difference("loosened", f"no longer {demand}")
