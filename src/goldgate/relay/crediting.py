"""Which trial a call belongs to. Where that cannot be told, the trial is run again, alone.

A tag on the call settles it. So does being the only trial in progress, which also shows where
this agent puts a trial's own text. Only in such a place is a text taken as a sign.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator

from goldgate.relay.clues import Clues, best, family, frame
from goldgate.relay.sent import Sent
from goldgate.relay.tape import Tape

NOBODY = "0" * 32  # the tag of what is no part of a trial, such as a custom check
_RANDOM_ID = 16  # characters; a shorter id may also be in a reply that no trial was given
_TELLING = 8  # characters; a shorter input may be in any message by chance
_REMEMBERED = 256  # trials that have ended, whose calls may still arrive


class Crediting:
    def __init__(self) -> None:
        self.untagged = False  # calls come, or are expected, without a tag
        self.always_alone = False
        self._open: dict[str, Clues] = {}
        self._ended: deque[Clues] = deque(maxlen=_REMEMBERED)
        self._queue: list[tuple[Clues, bool, asyncio.Event]] = []
        self._alone: Clues | None = None
        self._studied = self._came_untagged = self._tags_mislead = False
        self._frames: set[object] = set()
        self._traceless: set[object] = set()  # families that may hold nothing of their trial
        self._late: set[object] = set()  # families that come after their trial has ended

    @property
    def tapes(self) -> list[Tape]:
        return [clues.tape for clues in self._open.values()]

    @property
    def has_begun(self) -> bool:
        return bool(self._open or self._ended)

    @contextlib.asynccontextmanager
    async def admitted(self, tape: Tape, inputs: set[str], alone: bool) -> AsyncIterator[None]:
        """Waits until the trial's calls can be told from those of the others in progress."""
        clues = Clues(tape, inputs)
        entry = (clues, alone, asyncio.Event())
        self._queue.append(entry)
        try:
            self._admit()
            await entry[2].wait()
            yield
        finally:
            if self._open.pop(tape.tag, None):
                self._ended.append(clues)
                self._studied |= self._alone is clues and bool(tape.steps)
                self._alone = None
            else:
                self._queue.remove(entry)
            self._admit()

    def credit(self, sent: Sent, tag: str | None) -> Tape | None:
        """None for a call of no trial in progress, and for one in doubt, whose tapes say so."""
        if tag == NOBODY:
            return None
        ended = next((each for each in self._ended if each.tape.tag == tag), None)
        if (named := self._open.get(tag or "") or ended) and not self._tags_mislead:
            if self._bears_out(named, sent):
                self.untagged = self._came_untagged
                return None if ended else named.tape
            # A task that one trial started is doing the work of others.
            self._tags_mislead = True
            named.tape.in_doubt = True
        if not self._open or self._is_late(sent):
            return None
        self.untagged = self._came_untagged = True
        if len(self._open) == 1:
            return self._study(sent, *self._open.values())
        return self._by_content(sent)

    def was_abandoned(self, tag: str | None) -> bool:
        ended = (each.tape for each in self._ended if each.tape.tag == tag)
        return not self._tags_mislead and any(tape.abandoned for tape in ended)

    def _admit(self) -> None:
        for entry in list(self._queue):
            clues, alone, turn = entry
            alone = alone or self.always_alone or (self.untagged and not self._studied)
            if self._alone or (alone and self._open):
                return
            if not (self.untagged and any(_alike(clues, each) for each in self._open.values())):
                self._queue.remove(entry)
                self._open[clues.tape.tag] = clues
                self._alone = clues if alone else None
                turn.set()

    def _bears_out(self, named: Clues, sent: Sent) -> bool:
        others = [each for each in self._open.values() if each is not named]
        return not others or named.show_in(sent) or not any(_is_question(o, sent) for o in others)

    def _is_late(self, sent: Sent) -> bool:
        """Whether a trial that has ended sent it: in the background, or past its time limit."""
        showing = [each for each in self._open.values() if each.show_in(sent)]
        if showing or not any(each.show_in(sent) for each in self._ended):
            return False
        begun = any(tape.steps or tape.in_doubt for tape in self.tapes)
        if not begun or any(each.ids_in(sent) for each in self._ended):
            self._late.add(family(sent))
        return family(sent) in self._late

    def _study(self, sent: Sent, only: Clues) -> Tape:
        if stretches := only.texts_in(sent):
            self._frames.add(frame(sent, stretches))
        elif not only.ids_in(sent):
            self._traceless.add(family(sent))
        return only.tape

    def _by_content(self, sent: Sent) -> Tape | None:
        everyone = list(self._open.values())
        linked = best({each: each.ids_in(sent) for each in everyone})
        # Some servers use the same ids in every reply, and then the text has to decide.
        found = {each: each.texts_in(sent) for each in linked or everyone}
        named = best(found)
        if len(linked) == 1:
            is_rare = any(end - start >= _RANDOM_ID for start, end in linked[0].ids_in(sent))
            if is_rare or not any(tape.in_doubt for tape in self.tapes):
                return linked[0].tape
        known = [each for each in named if frame(sent, found[each]) in self._frames]
        trusted = bool(known) and family(sent) not in self._traceless
        if trusted and len(named) == 1:
            return named[0].tape
        for each in named if trusted else everyone:
            each.tape.in_doubt = True
        return None


def _alike(one: Clues, other: Clues) -> bool:
    same_request = one.tape.recordings.digests & other.tape.recordings.digests
    return one.inputs == other.inputs or bool(same_request)


def _is_question(clues: Clues, sent: Sent) -> bool:
    """Whether the last message holds one of the trial's inputs, or answers one of its calls."""
    last = "".join(said.text.strip() for said in sent.asked.latest[-1:])
    quoted = (text in last if len(text) >= _TELLING else text == last for text in clues.inputs)
    return any(quoted) or bool(clues.ids_in(sent))
