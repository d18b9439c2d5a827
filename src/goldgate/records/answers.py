"""What an agent did in one trial. These records are part of the stored format.

Throughout, None means that goldgate could not see something, and an empty value that there was
none.
"""

import operator
import os
import uuid
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import astuple, replace

# Who made a model call: the agent in a trial, the model that plays the user, or the agent while it
# was starting up.
Asker = Literal["agent", "user", "start"]
# unavailable: the agent's server or its model kept failing in a way that usually passes.
ErrorKind = Literal["crash", "timeout", "unavailable"]


def new_id() -> str:
    return os.urandom(8).hex()


def new_uuid() -> str:
    return str(uuid.uuid4())


class ToolCall(Struct, frozen=True, omit_defaults=True):
    name: str
    # Readers expect `args` even when it is empty, and msgspec would omit it for the factory `dict`.
    args: dict[str, Any] = field(default_factory=lambda: {})
    result: str | UnsetType = UNSET  # what the tool gave back, where that was seen
    failed: bool = False  # that result was an error


class Usage(Struct, frozen=True, omit_defaults=True):
    input_tokens: int = 0  # not counting the two kinds of cached token
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    hour_write_tokens: int = 0  # those of `cache_write_tokens` that are cached for an hour
    # What is billed apart from tokens.
    web_searches: int = 0
    audio_seconds: int = 0

    @property
    def all_input_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def uncached(self) -> "Usage":
        """The usage that the same call would have had with no prompt cache."""
        cached = {"cache_read_tokens": 0, "cache_write_tokens": 0, "hour_write_tokens": 0}
        return replace(self, input_tokens=self.all_input_tokens, **cached)

    @classmethod
    def total(cls, usages: Iterable["Usage | None"]) -> "Usage | None":
        """Return the sum of the usages that are known, or None if none is."""
        known = [usage for usage in usages if usage]
        return sum(known, cls()) if known else None

    def __add__(self, more: "Usage") -> "Usage":
        return Usage(*map(operator.add, astuple(self), astuple(more)))


class ModelCall(Struct, frozen=True, omit_defaults=True):
    """One call to a model, whether or not it was answered."""

    digest: str  # of the request, with values that vary by trial (ids, dates) blanked out
    # The reply, encrypted by `store/sealing.py`. None if it never ended, or is no longer kept.
    # Empty if it is in the store and has not been loaded.
    sealed: str | None = None
    model: str | None = None
    usage: Usage | None = None
    seconds: float = 0.0  # that the model took, also where the call was replayed
    asker: Asker = "agent"
    # None: the model was asked. timeless: replayed, though a date in the request has moved.
    replayed: Literal["exact", "timeless"] | None = None
    request: Any = None  # the body with those blanks, if there was room for it; never published
    cost_usd: float | None = None  # like `usage`, as it would have been without goldgate
    key: str = ""  # the names of the variables that held its credential
    endpoint: str = ""  # a digest of where it went, and of which key it carried
    kind: str = ""  # the same for the calls that one place in the agent's code makes
    dates: str = ""  # for the blanked dates: how far each is from today, and their order
    error: str | None = None  # why the model gave no answer: it refused, or the call broke off
    # Earlier releases stored the reply's body as it came, in base64 if it was `binary`.
    reply: str | None = None
    content_type: str = "application/json"
    binary: bool = False
    billed_usd: float | None = None  # what the budget was charged, where that is not `cost_usd`

    @property
    def billed(self) -> float:
        """The dollars that the budget was charged for this call."""
        return (self.cost_usd or 0.0) if self.billed_usd is None else self.billed_usd

    @property
    def is_recorded(self) -> bool:
        """Whether the reply is kept, so that the call can be replayed."""
        return self.sealed is not None or self.reply is not None


class Turn(Struct, frozen=True, omit_defaults=True):
    """One exchange of a conversation."""

    input: Any
    output: str = ""
    calls: int = 0  # how many of the answer's tool calls, in order, belong to this turn


class Answer(Struct, frozen=True, omit_defaults=True):
    """Everything that the agent said and did in one trial."""

    output: str = ""  # of a conversation: the last turn's
    tool_calls: tuple[ToolCall, ...] | None = None  # of all turns
    model: str | None = None
    usage: Usage | None = None
    revision: str | None = None
    seconds: float = 0.0  # if every call was replayed: at least what the recording took
    error: str | None = None  # the agent crashed, timed out or replied with nonsense
    whole: bool = True  # False once redacted or withheld: it cannot be graded again
    id: str = field(default_factory=new_id)
    turns: tuple[Turn, ...] = ()  # only for a case with `turns` or `user`
    # None if the relay was off. Empty if the agent made none, or made them past the relay.
    model_calls: tuple[ModelCall, ...] | None = None
    state: Any = None  # what `agent.after` returned
    cost_usd: float | None = None  # at list price, whether or not it was replayed
    log: str = ""  # the traceback and what the agent printed; never published
    lacks_results: bool = False  # its tools' results were seen, and then left out or masked
    data: str | None = None  # the reply's whole JSON, where `output` leaves out its sources
    lacks_args: bool = False  # the agent listed calls by their names alone
    calls_deduced: bool = False  # the tool calls were read from messages, not stated by the agent
    gist: str = ""  # a digest of `conduct` with the trial's varying values blanked, if it had any
    first_error: str | None = None  # of an attempt that crashed, before this one was made alone
    was_held: bool = False  # goldgate delayed a model call, which the agent may have noticed
    length: int | None = None  # `characters`, kept for when the text is withheld, masked or cut
    error_kind: ErrorKind | None = None  # of its `error`; earlier releases stored none

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        """The tool calls that were seen. Checks use `tool_calls`, to tell none from not seen."""
        return self.tool_calls or ()

    @property
    def characters(self) -> int | None:
        """The length of all that the agent said, or None if that is no longer known."""
        if not self.whole:
            return self.length
        return sum(len(turn.output) for turn in self.turns) or len(self.output)

    @property
    def agent_calls(self) -> list[ModelCall]:
        """The model calls that the agent made in this trial."""
        return [call for call in self.model_calls or () if call.asker == "agent"]

    @property
    def used_replay(self) -> bool:
        """Whether any reply in the trial came from a recording."""
        return any(call.replayed and call.asker != "start" for call in self.model_calls or ())

    @property
    def is_recorded(self) -> bool:
        """Whether another trial could replay any of the agent's calls."""
        return any(call.is_recorded for call in self.agent_calls)

    def replays(self, recording: "Answer") -> bool:
        """Return whether this answer made exactly the model calls of `recording`, all replayed.

        An answer that crashed need only have made some of them.
        """
        calls, recorded = (
            [call for call in each.model_calls or () if call.asker != "start" and call.is_recorded]
            for each in (self, recording)
        )
        if not self.agent_calls or not all(call.replayed for call in (*self.agent_calls, *calls)):
            return False
        asked, known = (Counter(call.digest for call in side) for side in (calls, recorded))
        return asked <= known if self.error else asked == known

    @property
    def conduct(self) -> object:
        """What the agent said and did, less ids, times and costs: for comparing two answers."""
        calls = [(call.name, call.args) for call in self.calls]
        return self.output, calls, self.turns, self.state, self.error, self.data

    def of_turn(self, index: int) -> "Answer":
        """Return one turn of a conversation, counted from 0, as an answer of its own."""
        start, turn = sum(each.calls for each in self.turns[:index]), self.turns[index]
        calls = self.tool_calls and self.tool_calls[start : start + turn.calls]
        alone = Answer(turn.output, calls, self.model, whole=self.whole, id=self.id)
        return replace(alone, lacks_results=self.lacks_results, lacks_args=self.lacks_args)
