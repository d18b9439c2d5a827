"""The words that a tool's definition gained, which hint at the questions it may now attract."""

import re
from collections import Counter
from collections.abc import Sequence

from goldgate.git.tree import Tree
from goldgate.records.outcomes import Change

_STEM = 5  # letters: enough to tell words apart, and to join "refund" with "refunded"


def words_in(text: str) -> list[str]:
    return [word[:_STEM] for word in re.findall(r"[^\W_]{4,}", text.casefold())]


def gained_words(base: Tree, head: Tree, changes: Sequence[Change]) -> set[str]:
    paths = {change.path for change in changes if change.kind == "tool"}
    return {word for path in paths for word in _counts(head, path) - _counts(base, path)}


def _counts(tree: Tree, path: str) -> Counter[str]:
    return Counter(words_in(tree.text(path)))
