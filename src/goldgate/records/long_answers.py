"""Cutting large answers short. All are graded whole, but only the first few are kept whole."""

from msgspec import UNSET
from msgspec.structs import replace

from goldgate.records.answers import Answer
from goldgate.records.digest import digest
from goldgate.records.secrets import Redactor
from goldgate.records.strings import map_strings

LONG = 100_000  # characters
ROOM = 4_000_000  # characters of long answers, on one side of one suite
ROOM_FOR_RESULTS = 16_000_000  # likewise, of the tool results and logs of trials that passed
_START = 20_000  # characters that are kept of a text that is cut


class LongAnswers:
    """Counts down the room that one side of one suite has for large answers."""

    def __init__(self) -> None:
        self._room, self._room_for_results = ROOM, ROOM_FOR_RESULTS

    def to_store(self, graded: Answer) -> Answer:
        """Return the answer, abridged if it is long and the room for those is used up."""
        if len(graded.output) <= LONG:
            return graded
        self._room -= len(graded.output)
        return graded if self._room >= 0 else abridged(graded)

    def to_keep_in_memory(self, passed: Answer) -> Answer:
        """Return a stored answer, less its tool results and log once their room is used up."""
        size = len(passed.log) + sum(len(call.result or "") for call in passed.calls)
        self._room_for_results -= size
        if not size or self._room_for_results >= 0:
            return passed
        calls = passed.tool_calls and tuple(replace(c, result=UNSET) for c in passed.calls)
        return replace(passed, tool_calls=calls, log="", lacks_results=True)


def abridged(answer: Answer) -> Answer:
    """Return the answer with each long text cut short; the same object if it has none."""
    said = answer.output, answer.tool_calls, answer.turns
    if (short := map_strings(said, _start_of)) is said:
        return answer
    return replace(answer, output=short[0], tool_calls=short[1], turns=short[2], whole=False)


def _start_of(text: str, _key: str) -> str:
    if len(text) <= LONG:
        return text
    text = Redactor().text(text)
    # With the digest, two answers that start alike still differ.
    return f"{text[:_START]}\n[cut from {len(text):,} characters, {digest(text)[:8]}]"
