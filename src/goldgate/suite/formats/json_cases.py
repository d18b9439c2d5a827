"""Cases as JSON: one object a line, or one array of them."""

import json
from typing import Any

from goldgate.config.jsonl import json_sources

sources = json_sources


def additions(text: str, path: str, records: list[dict[str, Any]]) -> dict[int, str]:
    lines = [json.dumps(record, ensure_ascii=False) for record in records]
    if not text.lstrip().startswith("["):
        return {len(text): "".join(f"{line}\n" for line in lines)}
    items = text.rpartition("]")[0].rstrip()
    comma = "" if items.endswith(("[", ",")) else ","
    end = "" if "\n" in text[len(items) :].rstrip() else "\n"
    return {len(items): comma + ",".join(f"\n  {line}" for line in lines) + end}
