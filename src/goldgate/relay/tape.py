"""One trial's model calls: which are replayed, which are asked, and how long they held it up."""

import contextlib
import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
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
from goldgate.records.errors import GoldgateError
from goldgate.records.limits import ANSWER_BYTES
from goldgate.relay.made_up import MadeUp, Period, blank_out, fill_in, in_json
from goldgate.relay.request import Sent
from goldgate.relay.routes import PLACEHOLDER
from goldgate.store.sealing import Response, is_keyed, seal, unseal

# One model call of a trial, from its request to its record.


HEADERS = "(headers)"  # where a record keeps them, beside the fields of its request
GAVE_UP = "the agent did not wait for the reply"
NOT_RECORDED = "no recording holds this request"

# Given the model, the usage and the message of a reply. Returns None for a call that is free.
Charge = Callable[[str | None, Usage | None, Message | None], Bill | None]


@dataclass(eq=False)
class Step:
    sent: Sent  # as the agent wrote it
    blanked: Sent  # with blanks for its made-up values
    values: dict[str, str]  # that a reply may repeat, by the label of their blanks
    asker: Asker = "agent"
    dates: str = ""
    key: str = ""  # the names of the variables whose value the request carried as its credential
    credential: str = field(default="", repr=False)
    began: float = field(default_factory=time.monotonic)
    response: Response | None = None  # set once a reply begins; its content, once that has ended
    chunks: list[bytes] = field(default_factory=list)  # of the content so far
    call: ModelCall | None = None  # set once the call has ended, in whatever way
    said: Message | None = None  # if the reply is a message
    heard: bytes = b""  # the whole reply, and what it says with no value cut in two
    is_live: bool = True
    delay: float = 0.0  # seconds before a reply that is already known is given to the agent
    is_credited: bool = True  # to one trial
    is_outage: bool = False  # the service failed in a way that need not repeat
    keeps_request: bool = False  # in its record, to show how it differs from another
    seals_with_key: bool = False  # even if it does not read the account
    charge: Charge | None = None  # set once the provider has the request

    def __post_init__(self) -> None:
        asked = self.sent.asked
        self.results = [each for said in asked.latest for each in said.results]  # of tools
        self.offers_tools = bool(asked.tools)

    def release(self) -> None:
        """Once it has ended, it lets go of its request, which repeats the whole conversation."""
        if self.call:
            self.sent = self.blanked = Sent(self.sent.route, {}, {"model": self.sent.model})
            self.response = self.response and replace(self.response, content=b"")
            self.charge = None

    @property
    def made_something(self) -> bool:
        """Whether it was replayed, and is no call to a model, such as an upload."""
        return not self.is_live and not self.sent.model and not self.said

    def has_heard(self, text: str) -> bool:
        """Whether the reply so far holds the text."""
        return in_json(text).encode() in b"".join([*self.chunks, self.heard])

    def serve(self, recorded: ModelCall) -> bool:
        """Takes its reply from a call with the same request. False if that cannot be opened."""
        if {"dm", "md"} <= {*self.dates.split()} ^ {*recorded.dates.split()}:
            return False  # day and month have changed places
        if recorded.replayed and self.dates != recorded.dates:
            recorded = replace(recorded, replayed="timeless")
        if not (
            response := unseal(recorded, self._request(is_keyed(recorded.sealed)), self.credential)
        ):
            return False
        try:
            self._read(response.with_text(fill_in(response.text, self.values)))
        except KeyError:
            return False
        is_weaker = not recorded.sealed or (self._account_key and not is_keyed(recorded.sealed))
        own, sealed = self.record(), self._seal(response) if is_weaker else recorded.sealed
        self.call = replace(recorded, sealed=sealed, reply=None, request=own.request)
        self.call, self.is_live = replace(self.call, endpoint=own.endpoint, kind=own.kind), False
        return True

    def fail(self, error: str, *, is_outage: bool = False) -> None:
        if self.call is None:
            self.call, self.is_outage = replace(self.record(), error=error), is_outage

    def refuse(self, response: Response, error: str) -> None:
        """For a refusal that the same request would meet again, and so is recorded."""
        self.response, self.heard = response, response.content
        self.call = replace(self.record(), error=error, sealed=self._sealed(response))

    def finish(self, *, whole: bool) -> None:
        """Makes the record. `whole` is false if the agent hung up."""
        if self.call or self.response is None:
            return self.fail(GAVE_UP)
        response = replace(self.response, content=b"".join(self.chunks))
        said = self._read(response)
        error = said.error if said else None
        if _is_stream(response) and not response.content.strip():
            error = CUT_SHORT
        other = None if said else unpack(response.text)  # embeddings, say
        counts = at(other, "usage")
        usage = said.usage if said else openai_chat.usage(counts) or ai_gateway.usage(counts)
        model = (said.model if said else string(other, "model")) or self.sent.model
        # Clients hang up at a stream's last event, and some agents as soon as they have enough.
        has_ended = not error and (whole or said is not None)
        self.is_outage = whole and bool(error)
        self.call = replace(
            self.record(),
            sealed=self._sealed(response) if has_ended else None,
            model=model,
            error=error if whole else None,
        )
        if self.charge and (bill := self.charge(model, usage, said)):
            billed = None if bill.billed_usd == bill.cost_usd else bill.billed_usd
            self.call = replace(
                self.call, usage=bill.usage, cost_usd=bill.cost_usd, billed_usd=billed
            )
        return None

    def record(self) -> ModelCall:
        """What is known without the reply. Headers may be secret, so only digests of them are."""
        request, place = self.blanked, re.sub(r"[\w-]{16,}", "", self.sent.route)
        outside = {HEADERS: {name: digest(value) for name, value in request.headers.items()}}
        body = request.body | outside if isinstance(request.body, dict) else request.body
        return ModelCall(
            request.digest,
            model=self.sent.model,
            seconds=round(time.monotonic() - self.began, 3),
            asker=self.asker,
            request=body if self.keeps_request else None,
            key=self.key,
            endpoint=digest(place, self.key),
            kind=request.kind,
            dates=self.dates,
        )

    def _read(self, response: Response) -> Message | None:
        said = self.said = read_reply(response.content) if response.status < 300 else None
        whole = said and [said.text, [each.tool.args for each in said.calls]]
        self.heard = response.content + json.dumps(whole, ensure_ascii=False).encode(
            errors="replace"
        )
        self.response, self.chunks = response, []
        return said

    @property
    def _account_key(self) -> str:
        """The one that goes into the seal, if any does. A placeholder is no secret."""
        is_wanted = self.seals_with_key or self.blanked.reads_the_account
        return self.credential if is_wanted and PLACEHOLDER not in self.credential else ""

    def _request(self, has_key: bool) -> str:
        """Where no key shows whose account it is, as in a token exchange, the request does."""
        shows_account = self.blanked.reads_the_account and not has_key
        return self.blanked.canonical + self.sent.canonical * shows_account

    def _seal(self, response: Response) -> str:
        return seal(response, self._request(bool(self._account_key)), self._account_key)

    def _sealed(self, response: Response) -> str | None:
        if len(response.content) > ANSWER_BYTES:
            return None
        # Where a value also stands in the request as it is, the reply may mean that one.
        made_up = (each for each in self.values.items() if each[1] not in self.blanked.canonical)
        repeated = {label: value for label, value in made_up if self.has_heard(value)}
        text = blank_out(response.text, repeated, is_stream=_is_stream(response))
        return self._seal(response.with_text(text))


def _is_stream(response: Response) -> bool:
    return "event-stream" in response.headers.get("content-type", "")


_SKEW = 2.0  # seconds
_REQUESTS_KEPT = 200_000  # characters; each repeats the conversation, and replay can rebuild it

current: ContextVar["Tape | None"] = ContextVar("tape", default=None)


class Replies:
    """Recorded calls, found by their requests. Each serves once, unless it is `reusable`."""

    def __init__(self, calls: Iterable[ModelCall] = (), *, reusable: bool = False) -> None:
        self.by_digest: defaultdict[str, list[ModelCall]] = defaultdict(list)
        self._reusable = reusable
        self.add(calls)

    @classmethod
    def of(cls, recordings: Sequence[Answer], *, only_live: bool = False) -> "Replies":
        """Only the first recording with a request serves it: two could hold the same reply."""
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

    def serve(self, step: Step, *, as_replay: bool = True) -> bool:
        """Gives the step its reply, if there is one."""
        calls = self.by_digest.get(step.blanked.digest, [])
        for call in calls:
            if step.serve(replace(call, replayed="exact" if as_replay else None)):
                if not self._reusable:
                    calls.remove(call)
                return True
        return False


@dataclass(eq=False)
class Tape:
    made_up: MadeUp
    case: str = ""  # all that the case gives the agent, as text
    replies: Replies = field(default_factory=Replies)
    start_up: Sequence[Period] = ()  # when the agent may have read the clock before this trial
    charge: Callable[[], None] = lambda: None  # called before each live call; it may raise
    is_offline: bool = False  # a call that no recording holds is refused
    is_timed: bool = False  # a replayed reply takes as long as it took the model
    seals_with_key: bool = False  # every reply, and not only one that reads the account
    paid_for: Replies | None = None  # by an attempt at this trial that had to be given up
    attempted: Replies = field(default_factory=Replies)  # asked live before it crashed or timed out
    tag: str = field(default_factory=lambda: os.urandom(16).hex())
    session: str = field(default_factory=new_uuid)
    variables: dict[str, str] = field(default_factory=dict)  # for a process of the trial's own
    steps: list[Step] = field(default_factory=list)
    failed_tools: set[str] = field(default_factory=set)  # the ids of calls that the agent saw fail
    turn_ends: list[int] = field(default_factory=list)  # how many steps there were at each
    fault: GoldgateError | None = None  # why the trial says nothing about the agent
    refusal: Exception | None = None  # the same, unless the agent gets round it
    in_doubt: bool = False  # a call that may be this trial's could not be credited
    was_held: bool = False  # goldgate held one of its calls back for a noticeable time
    interrupted: Exception | None = None  # why it is run again, whatever the agent made of that
    must_go_live: bool = False  # the provider could not go on from a replayed reply
    blind: bool = False  # something passed through that could not be read
    abandoned: bool = False  # it was given up while the agent was still at work
    began: float = field(default_factory=time.time)
    _request_room: int = _REQUESTS_KEPT
    _given: set[str] = field(default_factory=set)
    _waiting: int = 0
    _waiting_since: float = 0.0
    _waited: float = 0.0

    @property
    def headers(self) -> dict[str, str]:
        """For the agent to pass on. One that is traced passes the second on by itself."""
        return {"x-goldgate-trial": self.tag, "traceparent": f"00-{self.tag}-{self.tag[:16]}-01"}

    @property
    def whose(self) -> Caller:
        return Caller(hash(self.case), self.began)

    @property
    def has_replayed(self) -> bool:
        return any(not step.is_live and step.asker != "start" for step in self.steps)

    def step(self, sent: Sent, asker: Asker, others: Sequence["Tape"] = ()) -> Step:
        """The call, not yet entered. It may be one of the `others`' and not this tape's."""

        def was_given(value: str) -> bool:
            return any(tape._was_given(value) for tape in (self, *others))

        periods = [(self.began - _SKEW, time.time() + _SKEW), *self.start_up]
        request, values, dates = self.made_up.with_blanks(
            [sent.headers, sent.body], periods, was_given
        )
        blanked = Sent(sent.route, *request) if values else sent
        step = Step(sent, blanked, self.made_up.note(blanked, values), asker, dates)
        self._request_room -= len(blanked.canonical)
        step.keeps_request = self.is_offline or self._request_room >= 0
        step.seals_with_key = self.seals_with_key
        return step

    def _was_given(self, value: str) -> bool:
        """By the case or by a reply. Every later request of a conversation asks that again."""
        if value not in self._given and (
            value in self.case or any(step.has_heard(value) for step in self.steps)
        ):
            self._given.add(value)
        return value in self._given

    def enter(self, step: Step) -> None:
        """The step has its reply afterwards, if there is one to replay."""
        self.steps.append(step)
        if self.replies.serve(step):
            is_timed = self.is_timed
        else:  # speed alone must not mend a time-out
            is_timed = self.attempted.serve(step, as_replay=False)
        if step.call:
            step.delay = step.call.seconds * is_timed
        elif self.paid_for:
            self.paid_for.serve(step, as_replay=False)

    def release(self) -> None:
        """Once its trial has an answer. Timers and late calls keep a tape alive for long after."""
        self.steps, self.replies, self.attempted = [], Replies(), Replies()
        self._given.clear()
        self.made_up.forget_texts()

    def hold(self, change: int) -> None:
        """One call more, or one fewer, is being held back by goldgate."""
        self._waited, self._waiting_since = self.waited(), time.monotonic()
        self._waiting += change

    def waited(self) -> float:
        """Seconds so far in which a call was held back. They are not the agent's."""
        return self._waited + (time.monotonic() - self._waiting_since if self._waiting else 0.0)

    @contextlib.contextmanager
    def playing(self) -> Iterator[None]:
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)


def waited() -> float:
    """For the trial that this task is running."""
    return tape.waited() if (tape := current.get()) else 0.0


def end_turn() -> None:
    if tape := current.get():
        tape.turn_ends.append(len(tape.steps))
