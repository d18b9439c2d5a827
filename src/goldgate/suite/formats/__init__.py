"""The formats of a cases file. Each turns its records into JSON, so that all mean the same."""

from collections.abc import Iterable
from importlib import import_module
from posixpath import splitext
from typing import Any, Protocol, cast

# The line on which a record starts, and the record as JSON text or the error that it has.
Source = tuple[int, str | ValueError]

BY_SUFFIX = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json_cases"),
    **dict.fromkeys((".yaml", ".yml"), "yaml_cases"),
    **dict.fromkeys((".csv", ".tsv", ".xlsx"), "csv_cases"),
}


class CasesFormat(Protocol):
    """What each format's module provides."""

    def sources(self, data: bytes, path: str) -> Iterable[Source]:
        """Yield each record of a cases file. Raises UsageError if none can be read."""

    def documents(self, data: bytes, path: str) -> Iterable[Any]:
        """Yield the file's top-level values, for another tool's dataset. Raises UsageError."""

    def additions(self, text: str, path: str, records: list[dict[str, Any]]) -> dict[int, str]:
        """Return what to insert at which offsets of `text`, so that these records end it."""


def format_of(path: str) -> CasesFormat:
    """Return the module for a file's suffix, or JSON's if the suffix is unknown."""
    name = BY_SUFFIX.get(splitext(path)[1].lower(), "json_cases")
    # Imported only now, so that a project with JSON cases never loads a YAML parser.
    return cast(CasesFormat, import_module(f"{__name__}.{name}"))
