"""What a program printed: its start and its end, masked before anything is cut."""

import re

from goldgate.records.secrets import Redactor

_SHOWN = 4000  # characters at each end
_MARGIN = 16000  # kept beyond that, so that a secret which lies across the cut is still whole
_KEPT = _SHOWN + _MARGIN
_MESSAGE = 500
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_CAUSE = re.compile(r"([\w.]*(Error|Exception)\b|panic:|fatal:|error:).*", re.IGNORECASE)


class Log:
    def __init__(self) -> None:
        self._head = self._tail = ""
        self._has_gap = False

    def add(self, text: str) -> None:
        room = _KEPT - len(self._head)
        self._head += text[:room]
        self._tail += text[room:]
        if len(self._tail) > 2 * _KEPT:
            self._tail, self._has_gap = self._tail[-_KEPT:], True

    def text(self) -> str:
        if not self._head:
            return ""
        if self._has_gap:
            head, tail = _masked(self._head)[:-_MARGIN], _masked(self._tail)[_MARGIN:]
        elif len(head := _masked(self._head + self._tail)) <= 2 * _SHOWN:
            return head.strip("\n")
        else:
            tail = head
        return f"{head[:_SHOWN]}\n[…]\n{tail[-_SHOWN:]}".strip("\n")

    def gist(self) -> str:
        """The last line that names an error, which a stack may follow; or else the last lines."""
        lines = [line for line in self.text().splitlines() if line.strip()]
        causes = [line for line in lines[-40:-3] if _CAUSE.match(line)]
        last = lines[-3:]
        if causes and not any(map(_CAUSE.match, last)):
            last = causes[-1:]
        return shortened(" | ".join(map(str.strip, last)))


def shortened(message: str) -> str:
    text = _masked(message)
    return text if len(text) <= _MESSAGE else f"{text[:_MESSAGE]}…"


def _masked(text: str) -> str:
    return Redactor().text(_COLOUR.sub("", text))
