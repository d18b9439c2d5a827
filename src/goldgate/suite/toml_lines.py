"""The line on which a setting is written, which tomllib does not tell."""

import contextlib
import tomllib
from collections.abc import Iterator
from typing import Any


def line_of(text: str, setting: str) -> int | None:
    """The line of a dotted name in valid TOML or, failing that, of the nearest table around it."""
    lines: dict[str, int] = {}
    for number, table in _statements(text):
        for name in _names(table):
            lines.setdefault(name, number)
    while setting and setting not in lines:
        setting = setting.rpartition(".")[0]
    return lines.get(setting)


def _statements(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each statement, parsed under its table's header. One ends as soon as it parses."""
    header, pending = "", []
    for number, line in enumerate(text.split("\n"), 1):
        pending.append(line)
        is_header = pending[0].lstrip().startswith("[")
        with contextlib.suppress(tomllib.TOMLDecodeError):
            table = tomllib.loads("\n".join(pending if is_header else [header, *pending]))
            yield number - len(pending) + 1, table
            header, pending = line if is_header else header, []


def _names(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        yield key
        if isinstance(value, dict):
            yield from (f"{key}.{name}" for name in _names(value))
