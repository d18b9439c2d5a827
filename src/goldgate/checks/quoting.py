"""Writing users' and agents' values into a sentence, without leaking a secret."""

import json
from collections.abc import Iterator
from typing import Any

from goldgate.checks.matching import MISSING, is_same
from goldgate.records.cases import as_text
from goldgate.records.secrets import Redactor

LONGEST_SHOWN = 120
LONGEST_QUOTE = 300


def shown(value: Any) -> str:
    """Return the value as JSON for a failure's reason, or a description if it is long."""
    # It is never cut, since half of a secret would get past redaction.
    if value is MISSING:
        return "no such key"
    text = json.dumps(value, ensure_ascii=False)
    if len(text) <= LONGEST_SHOWN:
        return text
    return f"a list of {len(value)}" if isinstance(value, list) else "a long value"


def masked_words(value: Any) -> list[str]:
    """Return the value's words, with secrets masked."""
    # Masking comes first, since a secret that is cut or respaced would get past it.
    return Redactor().text(as_text(value)).split()


def quoted(value: Any) -> str:
    """Return the value in backticks, on one line and shortened, for the description of an edit."""
    text = as_text(value)
    if len(text) > LONGEST_QUOTE or text != " ".join(text.split()):
        text = " ".join(masked_words(text))
    if len(text) > LONGEST_QUOTE:
        text = (text[:LONGEST_QUOTE].rpartition(" ")[0] or text[:LONGEST_QUOTE]) + " …"
    return "`" + text.replace("`", "'") + "`"


def edits_to_data(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield words for each key that differs, such as "now has `to.city` = `1` (was `2`)"."""

    def literal(value: Any) -> str:
        return quoted(json.dumps(value, ensure_ascii=False))

    for key in old | new:
        was, now, path = old.get(key, MISSING), new.get(key, MISSING), prefix + key
        if isinstance(was, dict) and isinstance(now, dict):
            yield from edits_to_data(was, now, f"{path}.")
        elif now is MISSING:
            yield f"no longer has {quoted(path)} = {literal(was)}"
        elif not is_same(was, now):
            earlier = "" if was is MISSING else f" (was {literal(was)})"
            yield f"now has {quoted(path)} = {literal(now)}{earlier}"
