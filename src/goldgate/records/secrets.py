"""Keeping credentials out of comments, logs and the store."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

MASK = "[redacted]"
KEY_SHAPES = (
    r"(?<![A-Za-z0-9])(?:sk-(?:ant|proj|lf|or)-[\w-]{8,}|sk-[A-Za-z0-9_]{20,}"
    r"|[sr]k_(?:live|test)_\w{16,}|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}"
    r"|glpat-[\w-]{20,}|xox[abprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}"
    r"|hf_[A-Za-z0-9]{30,}|eyJ[\w-]{8,4096}\.eyJ[\w-]{8,}\.[\w-]{8,})"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|(?<=://)[^\s/:@\"]{1,256}:[^\s/@\"]{1,256}(?=@)"
)
_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTHORIZATION|COOKIE)(?![A-Z])"
    r"|(?<![A-Z])(AUTH|PAT|PASS|DSN)$",
    re.IGNORECASE,
)
_SHORTEST = 8  # masking "true" or "1234" everywhere would garble ordinary text

_noted: set[str] = set()  # secrets that are not in this process's environment under a telling name


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not name.startswith("GIT_CONFIG_KEY")


def note_secrets(pairs: Iterable[tuple[str, str]]) -> None:
    """From now on, also mask the values of those whose names are secret."""
    _noted.update(value.strip() for name, value in pairs if is_secret_name(name))


class Redactor:
    """Masks the values of secret variables, as they are now, and strings shaped like keys."""

    def __init__(self) -> None:
        values = {value.strip() for name, value in os.environ.items() if is_secret_name(name)}
        values |= _noted
        self._pattern = _pattern(frozenset(value for value in values if len(value) >= _SHORTEST))

    def text(self, text: str) -> str:
        return self._pattern.sub(MASK, text)

    def record(self, record: T) -> T:
        """A Struct with every string in it masked; the same object if nothing needed it."""
        plain = msgspec.to_builtins(record)
        masked = self._walk(plain)
        return record if masked == plain else msgspec.convert(masked, type(record))

    def _walk(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self._walk(key): self._walk(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._walk, value))
        return value


@lru_cache(maxsize=1)
def _pattern(values: frozenset[str]) -> re.Pattern[str]:
    longest_first = sorted(values, key=len, reverse=True)
    return re.compile("|".join([*map(re.escape, longest_first), KEY_SHAPES]))
