"""What is left of a case that is refused.

A base may hold cases that an older goldgate took. The pull request that mends them is compared
with the parts that still load, so it is neither blocked nor free to drop them.
"""

import contextlib
from typing import Any

from msgspec.structs import replace

from goldgate.config import fields
from goldgate.config.user_files import parse_object
from goldgate.records.cases import Case, Expectation
from goldgate.suite.case_record import EXPECTED, SPELLINGS, read_case


def salvaged_case(source: str, shared: Expectation) -> Case | None:
    with contextlib.suppress(ValueError):
        record = parse_object(source)
        if isinstance(checks := record.pop("checks", None), dict):
            record |= checks
        kept = {key: _loadable(key, value) for key, value in record.items()}
        # A draft may expect nothing.
        case = read_case(kept | {"draft": True}, shared)
        return replace(case, draft=fields.flag(kept.get("draft") or False))
    return None


def _loadable(key: str, value: Any) -> Any:
    if loads(key, value):
        return value
    if SPELLINGS.get(key, key) in EXPECTED and isinstance(value, list):
        return [item for item in value if loads(key, [item])] or None
    return None


def loads(key: str, value: Any) -> bool:
    """Whether a case may have this value under this key."""
    opening = {} if key in ("messages", "turns") else {"input": ""}
    try:
        read_case({"id": "any", "draft": True, "rubric": "any", **opening, key: value})
    except ValueError:
        return False
    return True
