"""Large answers are graded whole, but only a few are held, stored and reported whole."""

from msgspec import UNSET
from msgspec.structs import replace

from goldgate.records.answers import Answer
from goldgate.records.digest import digest
from goldgate.records.secrets import Redactor
from goldgate.records.strings import map_strings

LONG = 100_000  # characters
ROOM = 4_000_000  # characters of long answers, on one side of one suite
ROOM_FOR_RESULTS = 16_000_000  # likewise, of the tool results and logs of trials that passed
_START = 20_000


class LongAnswers:
    def __init__(self) -> None:
        self._room, self._room_for_results = ROOM, ROOM_FOR_RESULTS

    def to_store(self, graded: Answer) -> Answer:
        if len(graded.output) <= LONG:
            return graded
        self._room -= len(graded.output)
        return graded if self._room >= 0 else abridged(graded)

    def to_keep_in_memory(self, passed: Answer) -> Answer:
        """Of a stored answer. Once there is no room, it has no tool results and no log."""
        size = len(passed.log) + sum(len(call.result or "") for call in passed.calls)
        self._room_for_results -= size
        if not size or self._room_for_results >= 0:
            return passed
        calls = passed.tool_calls and tuple(replace(c, result=UNSET) for c in passed.calls)
        return replace(passed, tool_calls=calls, log="", lacks_results=True)


def abridged(answer: Answer) -> Answer:
    """The same object, unless it has a long text."""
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
