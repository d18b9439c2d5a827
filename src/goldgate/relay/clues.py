"""What a request's content says about the trial that sent it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from goldgate.dialects.loose import objects, string
from goldgate.records.cases import Stimulus
from goldgate.relay.sent import Sent, strings
from goldgate.relay.tape import Tape

Stretch = tuple[int, int]  # of a request's text

_SHORTEST_ID, _SHORTEST_ECHO = 4, 12
_PROMPT_HEAD, _LEAD_IN = 24, 16  # characters
_DIGITS = re.compile(r"\d+")


@dataclass(eq=False)
class Clues:
    """The texts that a trial's requests may hold: its inputs, and parts of its earlier replies."""

    tape: Tape
    inputs: set[str]
    _ids: set[str] = field(default_factory=set)
    _echoes: set[str] = field(default_factory=set)
    _read: set[int] = field(default_factory=set)

    def ids_in(self, sent: Sent) -> list[Stretch]:
        self._read_replies()
        return list(_stretches(self._ids, sent.text))

    def texts_in(self, sent: Sent) -> list[Stretch]:
        self._read_replies()
        return list(_stretches(self.inputs | self._echoes, sent.text))

    def show_in(self, sent: Sent) -> bool:
        return bool(self.ids_in(sent) or self.texts_in(sent))

    def _read_replies(self) -> None:
        for number, step in enumerate(self.tape.steps):
            if (said := step.said) and number not in self._read:
                self._read.add(number)
                items = objects(said.body.get("output")) if isinstance(said.body, dict) else []
                ids = [said.id or "", *(call.id for call in said.calls)]
                ids += [string(item, "id") for item in items]
                self._ids |= {each for each in ids if len(each) >= _SHORTEST_ID}
                echoes = strings([said.text, [call.tool.args for call in said.calls]])
                self._echoes |= {each.strip() for each in echoes if len(each) >= _SHORTEST_ECHO}


def inputs_of(stimulus: Stimulus) -> set[str]:
    said = [message.get("content") for message in stimulus.messages or ()]
    texts = strings([stimulus.input, stimulus.turns, [_less_kinds(each) for each in said]])
    return {text.strip() for text in texts} - {""}


def _less_kinds(content: object) -> object:
    return [string(block, "text") for block in content] if isinstance(content, list) else content


def best(found: dict[Clues, list[Stretch]]) -> list[Clues]:
    """Less those whose every stretch lies inside another's: "order 1" in "order 1 and 2"."""

    def covers(one: Clues, other: Clues) -> bool:
        return all(any(a <= c and d <= b for a, b in found[one]) for c, d in found[other])

    showing = [each for each in found if found[each]]
    return [
        each
        for each in showing
        if not any(covers(other, each) and not covers(each, other) for other in showing)
    ]


def family(sent: Sent) -> object:
    """The same for the requests that one place in the agent's code makes."""
    asked = sent.asked
    head = _DIGITS.sub("", asked.system[:_PROMPT_HEAD])
    return _DIGITS.sub("", sent.route), asked.model, tuple(asked.tools), head


def frame(sent: Sent, stretches: list[Stretch]) -> object:
    """The family, and the words that lead up to the trial's own text."""
    start = min(stretches)[0]
    lead_in = sent.text[max(0, start - _LEAD_IN) : start].rpartition("\0")[2]
    return family(sent), _DIGITS.sub("", lead_in)


def _stretches(needles: Iterable[str], text: str) -> Iterator[Stretch]:
    """Where each stands as whole words, so that "order 1" is not found in "order 12"."""
    for needle in filter(None, needles):
        start = text.find(needle)
        while start >= 0:
            end = start + len(needle)
            if not _joins(text, start) and not _joins(text, end):
                yield start, end
            start = text.find(needle, end)


def _joins(text: str, at: int) -> bool:
    pair = text[max(0, at - 1) : at + 1]
    return len(pair) == 2 and pair.isascii() and pair.isalnum()
