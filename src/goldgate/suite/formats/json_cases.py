"""Cases as JSON: one object a line, or one array of them."""

import json
from collections.abc import Iterator
from typing import Any

from goldgate.config.user_files import decode, json_sources, not_json
from goldgate.dialects.loose import parse
from goldgate.records.errors import UsageError


def sources(data: bytes, path: str) -> Iterator[tuple[int, str]]:
    return json_sources(decode(data, path), path)


def documents(data: bytes, path: str) -> Iterator[Any]:
    for line, source in sources(data, path):
        try:
            yield parse(source)
        except ValueError as error:
            cause = not_json(error) if isinstance(error, json.JSONDecodeError) else error
            raise UsageError.at(path, line, str(cause)) from None


def additions(text: str, path: str, records: list[dict[str, Any]]) -> dict[int, str]:
    lines = [json.dumps(record, ensure_ascii=False) for record in records]
    if not text.lstrip().startswith("["):
        return {len(text): "".join(f"{line}\n" for line in lines)}
    items = text.rpartition("]")[0].rstrip()
    comma = "" if items.endswith(("[", ",")) else ","
    end = "" if "\n" in text[len(items) :].rstrip() else "\n"
    return {len(items): comma + ",".join(f"\n  {line}" for line in lines) + end}
