"""Telling which trial a model call belongs to. If that is not certain, the trial runs again alone.

The call's tag settles it, or else its content: an id from a reply that one trial was given, or one
trial's input, in a kind of request that held its own input while a trial ran alone.
"""

import asyncio
import contextlib
import re
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass

from goldgate.dialects.loose import string
from goldgate.records.cases import Stimulus
from goldgate.records.strings import fields_in
from goldgate.relay.made_up import in_json
from goldgate.relay.request import SentRequest
from goldgate.relay.tape import Tape

NO_TRIAL = "0" * 32  # the tag of what is no part of a trial, such as a custom check
_SHORTEST_ID = 16  # characters; a shorter one may not be random
_SHORTEST_INPUT = 8  # characters; a shorter input may be in any message by chance
_REMEMBERED = 256  # trials that have ended, whose calls may still arrive


@dataclass(eq=False)
class _Trial:
    tape: Tape
    inputs: set[str]  # as JSON writes them
    ids_at_end: tuple[str, ...] = ()

    @property
    def ids(self) -> Iterator[str]:
        """The ids of the replies that it was given, and of their tool calls."""
        yield from self.ids_at_end
        for message in (each.message for each in self.tape.exchanges if each.message):
            yield from (message.id or "", *(call.id for call in message.calls))

    def has_id_in(self, sent: SentRequest) -> bool:
        return any(len(id_) >= _SHORTEST_ID and id_ in sent.canonical for id_ in self.ids)

    def ended(self) -> "_Trial":
        """Return a copy with all that a late call can be recognised by, and none of its replies."""
        tape = Tape(self.tape.made_up, tag=self.tape.tag, is_abandoned=self.tape.is_abandoned)
        return _Trial(tape, self.inputs, tuple(self.ids))

    def inputs_in(self, text: str) -> list[str]:
        """Return its inputs that the text has as whole words: "order 1" is not in "order 12"."""
        return [
            each
            for each in self.inputs
            if each in text and re.search(rf"(?a)(?:\\n|(?<!\w)){re.escape(each)}(?!\w)", text)
        ]


class Attribution:
    """The trials in progress in one copy of an agent, and those that have just ended."""

    def __init__(self) -> None:
        self.untagged = False  # calls come, or are expected, without a tag
        self.always_alone = False
        self._open: dict[str, _Trial] = {}
        self._ended: deque[_Trial] = deque(maxlen=_REMEMBERED)
        self._queue: list[tuple[_Trial, bool, asyncio.Event]] = []
        self._alone: _Trial | None = None
        self._has_run_one_alone = False  # and so has seen which requests hold a trial's input
        self._came_untagged = False
        self._tags_mislead = False  # one trial's tag has come on another's call
        self._kinds_with_input: set[str] = (
            set()
        )  # the kinds of request that hold their trial's input
        self._late_kinds: set[str] = set()  # the kinds that come after their trial has ended

    @property
    def tapes(self) -> list[Tape]:
        return [trial.tape for trial in self._open.values()]

    @property
    def has_begun(self) -> bool:
        return bool(self._open or self._ended)

    @contextlib.asynccontextmanager
    async def admitted(self, tape: Tape, stimulus: Stimulus, alone: bool) -> AsyncIterator[None]:
        """Wait until the trial's calls can be told from the others', and then let it run."""
        trial = _Trial(tape, _inputs(stimulus))
        entry = (trial, alone, asyncio.Event())
        self._queue.append(entry)
        try:
            self._admit()
            await entry[2].wait()
            yield
        finally:
            if self._open.pop(tape.tag, None):
                self._ended.append(trial.ended())
                self._has_run_one_alone |= self._alone is trial and bool(tape.exchanges)
                self._alone = None
            else:
                self._queue.remove(entry)
            self._admit()

    def tape_of(self, sent: SentRequest, tag: str | None) -> Tape | None:
        """Return the tape of the trial that sent the request.

        It is None for a call of no trial in progress, and for one in doubt. The tapes that it may
        belong to are then marked `rerun_alone`.
        """
        if tag == NO_TRIAL:
            return None
        trials = list(self._open.values())
        ended = next((each for each in self._ended if each.tape.tag == tag), None)
        if (named := self._open.get(tag or "") or ended) and not self._tags_mislead:
            if _recognised([named], sent) or not _asked_by(trials, sent):
                self.untagged = self._came_untagged
                return None if ended else named.tape
            # A task that one trial started is doing the work of others.
            self._tags_mislead = named.tape.rerun_alone = True
        recognised = _recognised(trials, sent)
        if not trials or (not recognised and self._is_late(sent)):
            return None
        self.untagged = self._came_untagged = True
        if len(trials) == 1:
            if trials[0].inputs_in(sent.canonical):
                self._kinds_with_input.add(sent.kind)
            return trials[0].tape
        if len(recognised) == 1 and (
            recognised[0].has_id_in(sent) or sent.kind in self._kinds_with_input
        ):
            return recognised[0].tape
        for trial in trials:
            trial.tape.rerun_alone = True
        return None

    def was_abandoned(self, tag: str | None) -> bool:
        """Return whether the tag is of a trial that crashed or timed out."""
        ended = (each.tape for each in self._ended if each.tape.tag == tag)
        return not self._tags_mislead and any(tape.is_abandoned for tape in ended)

    def _is_late(self, sent: SentRequest) -> bool:
        """Return whether an ended trial sent it: in the background, or past its time limit."""
        if not _asked_by(self._ended, sent):
            return False
        if not any(tape.exchanges for tape in self.tapes) or sent.kind in self._kinds_with_input:
            self._late_kinds.add(sent.kind)
        return sent.kind in self._late_kinds

    def _admit(self) -> None:
        """Let in the waiting trials that can run beside those in progress."""
        for entry in list(self._queue):
            trial, alone, turn = entry
            alone = alone or self.always_alone or (self.untagged and not self._has_run_one_alone)
            if self._alone or (alone and self._open):
                return
            if not (self.untagged and any(trial.inputs & o.inputs for o in self._open.values())):
                self._queue.remove(entry)
                self._open[trial.tape.tag] = trial
                self._alone = trial if alone else None
                turn.set()


def _recognised(trials: list[_Trial], sent: SentRequest) -> list[_Trial]:
    """Return the trials whose ids the request holds, or else those whose inputs it holds.

    An input that stands only within another trial's longer one does not count.
    """
    if by_id := [trial for trial in trials if trial.has_id_in(sent)]:
        return by_id
    found = {trial: own for trial in trials if (own := trial.inputs_in(sent.canonical))}
    text, recognised = sent.canonical, []
    for trial in sorted(found, key=lambda each: -max(map(len, found[each]))):
        if own := trial.inputs_in(text):
            recognised.append(trial)
            text = re.sub("|".join(map(re.escape, own)), "\0", text)
    return recognised


def _asked_by(trials: Iterable[_Trial], sent: SentRequest) -> bool:
    """Return whether the request has the ids of one of them, or its input in the last message."""
    last = in_json("".join(message.text for message in sent.parsed.latest[-1:]).strip())
    return any(
        trial.has_id_in(sent)
        or any(len(i) >= _SHORTEST_INPUT or i == last for i in trial.inputs_in(last))
        for trial in trials
    )


def _inputs(stimulus: Stimulus) -> set[str]:
    """Return every text that the case gives the agent, as JSON writes it."""
    contents = [message.get("content") for message in stimulus.messages or ()]
    blocks = [
        [string(b, "text") for b in each] if isinstance(each, list) else each for each in contents
    ]
    texts = fields_in({"given": [stimulus.input, stimulus.turns, blocks]})
    return {in_json(text.strip()) for _, text in texts} - {""}
