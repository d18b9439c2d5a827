"""Telling a user's own note on a case from a field that is misspelt."""

import re
from collections.abc import Iterable
from functools import lru_cache

from goldgate.config.fields import likely_meant, snake_case

# Words that lie close to a field's name, but that people mean as they are.
_ORDINARY = re.compile(r"customers?|contents?|preferences?|referenced_\w+|\wid|id\w|calls?|match")
# Kept as notes, these would look like checks and check nothing.
_BORROWED = {
    **dict.fromkeys(("expected_tool", "expected_tools", "expected_tool_calls"), "must_call"),
    **dict.fromkeys(("forbidden_tools", "forbidden_calls"), "must_not_call"),
    **dict.fromkeys(("max_calls", "max_tools"), "max_tool_calls"),
    "tool_order": "call_order",
    "regex": "must_match",
    "reference_answer": "reference",
    "assert": "checks",
}
_STAND_INS = {
    "id": r"\w*id\w?|name",
    "input": r"question|query|prompt|user_\w+",
    "reference": r"expected\w*|ideal|answer|ground_truth",
}


@lru_cache(maxsize=256)
def is_note(key: str, known: frozenset[str]) -> bool:
    return not (snake_case(key).startswith("must_") or _meant(key, known))


def complaint(key: str, known: frozenset[str], prefix: str = "") -> str:
    meant = _meant(key, known)
    advice = f'did you mean "{meant}"?' if meant and meant != key else "it is not a check."
    return f'unknown key "{prefix}{key}"; {advice} Notes belong under "meta"'


def hint(missing: str, notes: Iterable[str]) -> str:
    """Names a note that may have been meant as the field that a case lacks."""
    alike = (key for key in notes if re.fullmatch(_STAND_INS[missing], snake_case(key)))
    return next((f'; "{key}" is only a note, did you mean "{missing}"?' for key in alike), "")


def _meant(key: str, known: frozenset[str]) -> str | None:
    spelt = snake_case(key).removeprefix("checks_")
    if _ORDINARY.fullmatch(spelt):
        return None
    # Checks as other tools name them: "should_call", "contains", "not_contains".
    verb = re.sub(r"^(must|should|expected|expect)_?", "", spelt).removesuffix("s")
    if f"must_{verb}" in known:
        return f"must_{verb}"
    return _BORROWED.get(spelt) or likely_meant(spelt, known)
