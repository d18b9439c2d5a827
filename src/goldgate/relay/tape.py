"""The model calls of one trial: an `Exchange` for each, on the trial's `Tape`.

A reply is stored sealed by its request, so only a trial that makes the same request can open it.
"""

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from goldgate.dialects import ai_gateway, openai_chat
from goldgate.dialects.loose import at, string, unpack
from goldgate.dialects.messages import CUT_SHORT, Message
from goldgate.dialects.model_replies import read_reply
from goldgate.llm.ledger import Bill
from goldgate.llm.prompt_cache import Caller
from goldgate.records.answers import Answer, Asker, ModelCall, Usage, new_uuid
from goldgate.records.digest import digest
from goldgate.records.errors import GoldgateError, ServiceDown
from goldgate.records.limits import ANSWER_BYTES
from goldgate.relay.made_up import MadeUpValues, Period, blank_out, fill_in, in_json
from goldgate.relay.request import SentRequest
from goldgate.relay.routes import PLACEHOLDER
from goldgate.store.sealing import Response, is_keyed, seal, unseal

HEADERS = "(headers)"  # where a record keeps them, beside the fields of its request
GAVE_UP = "the agent did not wait for the reply"
NOT_RECORDED = "no recording holds this request"
_SKEW = 2.0  # seconds by which the agent's clock readings may lie outside its trial
_REQUESTS_KEPT = 200_000  # characters; each repeats the conversation, and replay can rebuild it

# Given the model, the usage and the message of a reply. Returns None for a call that is free.
Charge = Callable[[str | None, Usage | None, Message | None], Bill | None]


@dataclass(eq=False)
class Exchange:
    """One model call, from its request until it has ended and has a record in `call`."""

    request: SentRequest  # as the agent wrote it
    blanked: SentRequest  # with blanks for its made-up values
    values: dict[str, str]  # that a reply may repeat, by the label of their blanks
    asker: Asker = "agent"
    dates: str = ""  # as in `ModelCall`
    key: str = ""  # the names of the variables whose value the request carried as its credential
    credential: str = field(default="", repr=False)
    keeps_request: bool = False  # in its record, to show how it differs from another
    seals_with_key: bool = False  # even if it does not read the account

    began: float = field(default_factory=time.monotonic)
    charge: Charge | None = None  # set once the provider has the request
    response: Response | None = None  # set once a reply begins; its content, once that has ended
    chunks: list[bytes] = field(default_factory=list)  # of the content so far
    message: Message | None = None  # if the reply is one
    call: ModelCall | None = None  # set once the call has ended, in whatever way
    delay: float = 0.0  # seconds before a reply that is already known is given to the agent

    is_live: bool = True
    is_attributed: bool = True  # to one trial
    is_outage: bool = False  # the service failed in a way that need not repeat
    is_websocket: bool = False  # what passed through it could not be read
    was_delayed: bool = False  # goldgate held it back for a noticeable time
    _reply_text: bytes = b""  # the whole reply, and its message with no value cut in two

    def __post_init__(self) -> None:
        parsed = self.request.parsed
        self.tool_results = [each for message in parsed.latest for each in message.results]
        self.offers_tools = bool(parsed.tools)

    @property
    def pretended_to_create(self) -> bool:
        """Whether it was replayed though it is no call to a model, as an upload is not."""
        return not self.is_live and not self.request.model and not self.message

    def reply_contains(self, text: str) -> bool:
        return in_json(text).encode() in b"".join([*self.chunks, self._reply_text])

    def replay(self, recorded: ModelCall) -> bool:
        """Take the reply of a recorded call with the same request. Return False if it cannot be."""
        if {"dm", "md"} <= {*self.dates.split()} ^ {*recorded.dates.split()}:
            return False  # day and month have changed places
        if recorded.replayed and self.dates != recorded.dates:
            recorded = replace(recorded, replayed="timeless")
        was_keyed = is_keyed(recorded.sealed)
        if not (response := unseal(recorded, self._seal_text(was_keyed), self.credential)):
            return False
        try:
            self._read(response.with_text(fill_in(response.text, self.values)))
        except KeyError:  # the reply repeats a value that this trial has not made up
            return False
        needs_new_seal = not recorded.sealed or (self._account_key and not was_keyed)
        own = self.record()
        self.call = replace(
            recorded,
            sealed=self._seal(response) if needs_new_seal else recorded.sealed,
            reply=None,
            request=own.request,
            endpoint=own.endpoint,
            kind=own.kind,
        )
        self.is_live = False
        return True

    def finish(self, *, whole: bool) -> None:
        """End a live call: read and charge for its reply, not `whole` if the agent hung up."""
        if self.call or self.response is None:
            return self.fail(GAVE_UP)
        response = replace(self.response, content=b"".join(self.chunks))
        if message := self._read(response):
            model, usage, error = message.model, message.usage, message.error
        else:  # embeddings, say
            data = unpack(response.text)
            counts = at(data, "usage")
            usage = openai_chat.usage(counts) or ai_gateway.usage(counts)
            model, error = string(data, "model"), None
        if _is_stream(response) and not response.content.strip():
            error = CUT_SHORT
        model = model or self.request.model
        # Clients hang up at a stream's last event, and some agents as soon as they have enough.
        has_ended = not error and (whole or message is not None)
        self.is_outage = whole and bool(error)
        self.call = replace(
            self.record(),
            sealed=self._blank_and_seal(response) if has_ended else None,
            model=model,
            error=error if whole else None,
        )
        if self.charge and (bill := self.charge(model, usage, message)):
            billed = None if bill.billed_usd == bill.cost_usd else bill.billed_usd
            self.call = replace(
                self.call, usage=bill.usage, cost_usd=bill.cost_usd, billed_usd=billed
            )
        return None

    def refuse(self, response: Response, error: str) -> None:
        """End with a refusal that the same request would meet again, and which is so recorded."""
        self.response, self._reply_text = response, response.content
        self.call = replace(self.record(), error=error, sealed=self._blank_and_seal(response))

    def fail(self, error: str, *, is_outage: bool = False) -> None:
        """End with no reply, unless the call has already ended."""
        if self.call is None:
            self.call, self.is_outage = replace(self.record(), error=error), is_outage

    def release(self) -> None:
        """Free the request of a call that has ended, since it repeats the whole conversation."""
        if self.call:
            bare = SentRequest(self.request.route, {}, {"model": self.request.model})
            self.request = self.blanked = bare
            self.response = self.response and replace(self.response, content=b"")
            self.charge = None

    def record(self) -> ModelCall:
        """Return the record of the call, less all that comes from its reply."""
        request, place = self.blanked, re.sub(r"[\w-]{16,}", "", self.request.route)
        # Headers may be secret, so only their digests are kept.
        headers = {HEADERS: {name: digest(value) for name, value in request.headers.items()}}
        body = request.body | headers if isinstance(request.body, dict) else request.body
        return ModelCall(
            request.digest,
            model=self.request.model,
            seconds=round(time.monotonic() - self.began, 3),
            asker=self.asker,
            request=body if self.keeps_request else None,
            key=self.key,
            endpoint=digest(place, self.key),
            kind=request.kind,
            dates=self.dates,
        )

    def _read(self, response: Response) -> Message | None:
        message = self.message = read_reply(response.content) if response.status < 300 else None
        joined = message and [message.text, [each.tool.args for each in message.calls]]
        text = json.dumps(joined, ensure_ascii=False).encode(errors="replace")
        self.response, self.chunks, self._reply_text = response, [], response.content + text
        return message

    def _blank_and_seal(self, response: Response) -> str | None:
        """Return the reply as it is stored, with blanks for made-up values. None if too long."""
        if len(response.content) > ANSWER_BYTES:
            return None
        # Where a value also stands in the request as it is, the reply may mean that one.
        made_up = (each for each in self.values.items() if each[1] not in self.blanked.canonical)
        repeated = {label: value for label, value in made_up if self.reply_contains(value)}
        text = blank_out(response.text, repeated, is_stream=_is_stream(response))
        return self._seal(response.with_text(text))

    def _seal(self, response: Response) -> str:
        return seal(response, self._seal_text(bool(self._account_key)), self._account_key)

    def _seal_text(self, has_key: bool) -> str:
        """Return the text that a reader must know to open the reply."""
        # Where no key shows whose account it is, as in a token exchange, the made-up values do.
        if self.blanked.reads_the_account and not has_key:
            return self.blanked.canonical + self.request.canonical
        return self.blanked.canonical

    @property
    def _account_key(self) -> str:
        """The key that goes into the seal, if any does. A placeholder is no secret."""
        is_wanted = self.seals_with_key or self.blanked.reads_the_account
        return self.credential if is_wanted and PLACEHOLDER not in self.credential else ""


class Replies:
    """Recorded calls, found by their requests. Each serves once, unless it is `reusable`."""

    def __init__(self, calls: Iterable[ModelCall] = (), *, reusable: bool = False) -> None:
        self.by_digest: defaultdict[str, list[ModelCall]] = defaultdict(list)
        self._reusable = reusable
        self.add(calls)

    @classmethod
    def of(cls, recordings: Sequence[Answer], *, only_live: bool = False) -> "Replies":
        """Return the replies in these answers.

        Only the first answer with a request serves it, since two could hold the same reply.
        """
        replies = cls()
        for recording in reversed(recordings):
            calls = (call for call in recording.model_calls or () if call.asker != "start")
            calls = (call for call in calls if not (only_live and call.replayed))
            replies.by_digest.update(cls(calls).by_digest)
        return replies

    def add(self, calls: Iterable[ModelCall]) -> None:
        for call in calls:
            if call.is_recorded and not (self._reusable and call.digest in self.by_digest):
                self.by_digest[call.digest].append(call)

    def serve(self, exchange: Exchange, *, as_replay: bool = True) -> bool:
        """Give the exchange its reply, and return whether there was one.

        Without `as_replay` the call counts as live, as one that this very trial has paid for.
        """
        calls = self.by_digest.get(exchange.blanked.digest, [])
        for call in calls:
            if exchange.replay(replace(call, replayed="exact" if as_replay else None)):
                if not self._reusable:
                    calls.remove(call)
                return True
        return False


class Delays:
    """Adds up the time in which goldgate holds back any call of a trial. It is not the agent's."""

    def __init__(self) -> None:
        self._calls, self._since, self._before = 0, 0.0, 0.0

    @property
    def seconds(self) -> float:
        return self._before + (time.monotonic() - self._since if self._calls else 0.0)

    def change(self, calls: int) -> None:
        """Note that so many calls more, or fewer, are being held back."""
        self._before, self._since = self.seconds, time.monotonic()
        self._calls += calls


@dataclass(eq=False)
class Tape:
    """One attempt at a trial: what it may replay, and the calls that it has made."""

    made_up: MadeUpValues
    case: str = ""  # all that the case gives the agent, as text
    replies: Replies = field(default_factory=Replies)  # from the recordings
    attempted: Replies = field(default_factory=Replies)  # from attempts that crashed or timed out
    paid_for: Replies | None = None  # from an attempt whose calls could not all be attributed
    start_up: Sequence[Period] = ()  # when the agent may have read the clock before this trial
    charge: Callable[[], None] = lambda: None  # called before each live call; it may raise
    is_offline: bool = False  # a call that no recording holds is refused
    is_timed: bool = False  # a replayed reply takes as long as it took the model
    seals_with_key: bool = False  # every reply, and not only one that reads the account

    # What the agent is given.
    tag: str = field(default_factory=lambda: os.urandom(16).hex())
    session: str = field(default_factory=new_uuid)
    variables: dict[str, str] = field(default_factory=dict)  # for a process of the trial's own

    # What has happened.
    began: float = field(default_factory=time.time)
    exchanges: list[Exchange] = field(default_factory=list)
    turn_ends: list[int] = field(default_factory=list)  # how many exchanges there were at each
    failed_tools: set[str] = field(default_factory=set)  # the ids of calls that the agent saw fail
    delays: Delays = field(default_factory=Delays)
    is_abandoned: bool = False  # it was given up while the agent was still at work

    # Why its answer may not count.
    error: Exception | None = None  # no key, no budget, or goldgate's own delay; it is raised
    service_error: ServiceDown | None = None  # it is raised unless the agent gets round it
    rerun_alone: bool = False  # a call that may be this trial's could not be attributed
    rerun_live: bool = False  # the provider could not go on from a replayed reply

    _request_room: int = _REQUESTS_KEPT
    _given: set[str] = field(default_factory=set)

    @property
    def headers(self) -> dict[str, str]:
        """The tag, for the agent to pass on. An agent with tracing passes the second by itself."""
        return {"x-goldgate-trial": self.tag, "traceparent": f"00-{self.tag}-{self.tag[:16]}-01"}

    @property
    def caller(self) -> Caller:
        return Caller(hash(self.case), self.began)

    @property
    def has_replayed(self) -> bool:
        return any(not each.is_live and each.asker != "start" for each in self.exchanges)

    def new_exchange(
        self, request: SentRequest, asker: Asker, others: Sequence["Tape"] = ()
    ) -> Exchange:
        """Return an exchange for the request, which is on no tape yet.

        `others` are the tapes of the trials that may have sent it, if it is not this one's.
        """

        def was_given(value: str) -> bool:
            return any(tape._was_given(value) for tape in (self, *others))

        periods = [(self.began - _SKEW, time.time() + _SKEW), *self.start_up]
        parts, values, dates = self.made_up.with_blanks(
            [request.headers, request.body], periods, was_given
        )
        blanked = SentRequest(request.route, *parts) if values else request
        self._request_room -= len(blanked.canonical)
        return Exchange(
            request,
            blanked,
            self.made_up.note(blanked, values),
            asker,
            dates,
            keeps_request=self.is_offline or self._request_room >= 0,
            seals_with_key=self.seals_with_key,
        )

    def add(self, exchange: Exchange) -> None:
        """Put the exchange on the tape, and give it a recorded reply if there is one."""
        self.exchanges.append(exchange)
        if self.replies.serve(exchange):
            is_timed = self.is_timed
        else:  # an earlier attempt's reply keeps its pace, since speed must not mend a time-out
            is_timed = self.attempted.serve(exchange, as_replay=False)
        if exchange.call:
            exchange.delay = exchange.call.seconds if is_timed else 0.0
        elif self.paid_for:
            self.paid_for.serve(exchange, as_replay=False)

    def end_turn(self) -> None:
        self.turn_ends.append(len(self.exchanges))

    def void(self, error: Exception) -> None:
        """Note that the attempt says nothing about the agent. An error that ends the run stays."""
        if not isinstance(self.error, GoldgateError):
            self.error = error

    def release(self) -> None:
        """Free what it holds, since timers and late calls keep it alive long after its trial."""
        self.exchanges, self.replies, self.attempted = [], Replies(), Replies()
        self._given.clear()
        self.made_up.forget_texts()

    def _was_given(self, value: str) -> bool:
        """Return whether the case or a reply held the value, so that it is not made up."""
        # Every later request of a conversation asks this again, so a yes is remembered.
        if value not in self._given and (
            value in self.case or any(each.reply_contains(value) for each in self.exchanges)
        ):
            self._given.add(value)
        return value in self._given


def _is_stream(response: Response) -> bool:
    return "event-stream" in response.headers.get("content-type", "")
