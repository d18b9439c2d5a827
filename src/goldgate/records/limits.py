"""Limits on input, set well above real use so that only accidents meet them."""

from typing import Any

MIB = 1024 * 1024

FILE_BYTES = 256 * MIB
CASE_CHARACTERS = 4 * MIB
ANSWER_BYTES = 4 * MIB
NESTING = 64
REGEX_SECONDS = 2.0


def too_deep(value: Any) -> bool:
    """Return whether JSON data has more than NESTING levels."""
    level = [value]
    for _ in range(NESTING + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return False
    return True
