"""Replacing personal data with placeholders such as `[email-1]`, one for each value."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from goldgate.records.errors import UsageError
from goldgate.records.personal import Found, find, identity
from goldgate.records.secrets import Redactor

PLACEHOLDER = re.compile(r"\[(email|phone|card|iban|key|private)-\d+\]")

_LONG_NUMBER = re.compile(r"\d(?:[ .-]?\d){6,18}")


class Scrubber:
    """Gives a value one placeholder throughout an import. `patterns` are the user's own."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        try:
            self._own = [re.compile(pattern) for pattern in patterns]
        except re.error as error:
            raise UsageError(f"{error.pattern!r} is not a regular expression: {error}") from None
        self._redactor = Redactor()
        # For each kind, the number of each value. A hash of a phone number is easily reversed.
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)
        self._detect = lru_cache(256)(
            lambda text, field: list(find(text, field))
        )  # for both passes

    def scrub(self, value: Any) -> Any:
        """Return JSON data with the personal data in its strings, keys and numbers replaced."""
        # A number that shows itself to be a phone number anywhere is one everywhere, so look twice.
        self._walk(value, "")
        return self._walk(value, "")

    def _walk(self, value: Any, field: str) -> Any:
        """Scrub a value once. `field` is its key, which may mark a number as a phone's."""
        if isinstance(value, dict):
            return {self._text(key, ""): self._walk(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._walk(item, field) for item in value]
        if isinstance(value, str):
            return self._text(value, field)
        if type(value) is int and (text := self._text(str(value), field)) != str(value):
            return text
        return value

    def _text(self, text: str, field: str) -> str:
        text = text.encode(errors="replace").decode()  # loggers cut emoji in half
        pieces, done = [], 0
        # Where finds overlap, the first and longest names the placeholder, and all of them go.
        for start, end, kind in sorted(self._find(text, field), key=lambda f: (f.start, -f.end)):
            if start >= done:
                numbers = self._numbers[kind]
                number = numbers.setdefault(identity(kind, text[start:end]), len(numbers) + 1)
                pieces += [text[done:start], f"[{kind}-{number}]"]
            done = max(done, end)
        return self._redactor.text("".join(pieces) + text[done:])

    def _find(self, text: str, field: str) -> Iterator[Found]:
        """Yield each span to replace, including bare numbers that were recognised elsewhere."""
        yield from self._detect(text, field)
        for pattern in self._own:
            yield from (Found(*hit.span(), "private") for hit in pattern.finditer(text) if hit[0])
        for match in _LONG_NUMBER.finditer(text):
            for kind in ("card", "phone"):
                if identity(kind, match[0]) in self._numbers[kind]:
                    yield Found(*match.span(), kind)
