"""What a program printed, masked and then cut to a size that can be stored and shown."""

import logging
import re
from collections.abc import Mapping

from goldgate.config.environment import is_ci
from goldgate.records.secrets import Redactor

logger = logging.getLogger(__name__)

_SHOWN = 4000  # characters at each end
_MARGIN = 16000  # kept beyond that, so that a secret which lies across the cut is still whole
_KEPT = _SHOWN + _MARGIN
_LONGEST_MESSAGE = 500
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_ERROR_LINE = re.compile(r"([\w.]*(Error|Exception)\b|panic:|fatal:|error:).*", re.IGNORECASE)


class Log:
    """The start and the end of a program's output, however long that grows."""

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
        """Return the output with its secrets masked, and with `[…]` for a long middle."""
        if not self._head:
            return ""
        if self._has_gap:
            head, tail = _masked(self._head)[:-_MARGIN], _masked(self._tail)[_MARGIN:]
        else:
            head = tail = _masked(self._head + self._tail)
            if len(head) <= 2 * _SHOWN:
                return head.strip("\n")
        return f"{head[:_SHOWN]}\n[…]\n{tail[-_SHOWN:]}".strip("\n")

    def summary(self) -> str:
        """Return the last three lines as one, or an earlier line if only that names an error."""
        lines = [line for line in self.text().splitlines() if line.strip()]
        last = lines[-3:]
        # Node and Go print the error first, and then a long stack.
        errors = [line for line in lines[-40:-3] if _ERROR_LINE.match(line)]
        if errors and not any(map(_ERROR_LINE.match, last)):
            last = errors[-1:]
        return shortened(" | ".join(map(str.strip, last)))


def shows_private_output(environment: Mapping[str, str]) -> bool:
    """Return whether output that may hold a credential is logged: with `--verbose`, outside CI."""
    return logger.isEnabledFor(logging.DEBUG) and not is_ci(environment)


def shortened(message: str) -> str:
    """Return the start of a message, with its secrets masked before the cut."""
    text = _masked(message)
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}…"


def _masked(text: str) -> str:
    return Redactor().text(_COLOUR.sub("", text))
