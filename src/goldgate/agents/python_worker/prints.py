"""Telling which call printed what, while many are in flight."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

CALL: ContextVar[int | None] = ContextVar("goldgate_call", default=None)

_PIECE = 100_000  # characters; a message has a limit
_streams: list[Any] = []  # the user's code may replace them, and must not thereby close them


class _ToCall(io.RawIOBase):
    """What no call owns, as in a thread or child of the user's own, goes to the real stderr."""

    name = "<stderr>"

    def __init__(self, send: Callable[[int, str], None]) -> None:
        self._send, self._process = send, os.getpid()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def close(self) -> None:
        pass

    def write(self, data: Any) -> int:
        number = CALL.get()
        if number is None or os.getpid() != self._process:
            return os.write(2, data)
        text = bytes(data).decode(errors="replace")
        for start in range(0, len(text), _PIECE):
            self._send(number, text[start : start + _PIECE])
        return len(data)


def redirect(send: Callable[[int, str], None]) -> None:
    for name in ("stdout", "stderr"):
        raw: Any = _ToCall(send)
        _streams.append(io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True))
        setattr(sys, name, _streams[-1])
    _streams.append(_ToCall(send))


def write(text: str) -> None:
    """To the current call's log, whatever has become of `sys.stderr`."""
    _streams[-1].write(text.encode(errors="backslashreplace"))
