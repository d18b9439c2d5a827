"""Sending a model call at the lowest price: with cache marks, and within the rate limits.

The relay's calls and goldgate's own both go through a `Dispatch`. It may add two things to a
request: Anthropic's cache marks (`prompt_cache.py` decides where), and `include_usage` to a
streamed chat completion. A `ReplyRestorer` then takes their traces out of the reply.
"""

import asyncio
import bisect
import contextlib
import re
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from goldgate.dialects import anthropic_messages, openai_chat
from goldgate.dialects.loose import Data, at, count, mapping, objects, string
from goldgate.dialects.messages import Message
from goldgate.llm import names
from goldgate.llm.faults import Rejected
from goldgate.llm.ledger import TokenCount
from goldgate.llm.prompt_cache import (
    MARK,
    MOST_TOKENS_PER_ESTIMATE,
    CachePlan,
    Caller,
    Prefix,
    PromptCache,
    block_prefixes,
    byte_prefixes,
    estimate_tokens,
    with_marks,
)
from goldgate.records.answers import Usage
from goldgate.records.cases import as_text
from goldgate.throttle import Busy, Postponed

T = TypeVar("T")
Api = Literal["messages", "chat", "other"]  # Anthropic's Messages, or OpenAI's Chat Completions

_CACHED_AFTER = 10.0  # seconds by which a prompt has been read, though no reply shows it yet
_MOST_THREADS = 1024
_MOST_REJECTIONS = 2


class ModelState:
    """What earlier calls have shown about one model at one service."""

    def __init__(self, model: str) -> None:
        self.is_claude = names.family(model) == "claude"
        self.cache = PromptCache(names.least_cached(model))
        self.limits = _RateLimits()
        # Conversations that the provider stores, by the id of their last reply.
        self.threads: dict[str, list[Prefix]] = {}
        self.outputs: deque[int] = deque(maxlen=100)  # the tokens of each of the latest replies
        self.rejections = 0  # of goldgate's additions, less the times that they were accepted

    @property
    def mean_output(self) -> int:
        return sum(self.outputs) // max(1, len(self.outputs))


class Dispatch:
    """One model call, through all of its attempts.

    Call `attempt` with a function that sends a body. That function calls `begin` when a reply
    starts and `end` when it is over, or else `note_error`.
    """

    def __init__(
        self,
        state: ModelState,
        body: Data,
        content: bytes,
        api: Api,
        caller: Caller,
        *,
        may_mark: bool,
    ) -> None:
        """`content` is `body` as it was encoded."""
        self._state, self._body, self._caller = state, body, caller
        thread = state.threads.get(string(body, "thread.previous_message_id"), [])
        self.tokens = estimate_tokens(content) + (thread[-1].tokens if thread else 0)
        self._uses_marks = state.is_claude and api == "messages"
        self._prefixes = block_prefixes(body, thread) if self._uses_marks else byte_prefixes(body)
        self._repeated_tokens = state.cache.repeated_tokens(self._prefixes, caller)

        self._candidates = None
        has_own_marks = f'"{MARK}"'.encode() in content
        if may_mark and self._uses_marks and not has_own_marks:
            is_first_turn = not thread and len(objects(body.get("messages"))) == 1
            self._candidates = state.cache.candidates(self._prefixes, is_first_turn=is_first_turn)
        self._lacks_usage = (
            api == "chat" and body.get("stream") and not at(body, "stream_options.include_usage")
        )
        self._was_rejected = False  # with goldgate's additions

        # Each attempt sets these anew.
        self._plan: CachePlan
        self._ticket: _Ticket
        self.restorer: ReplyRestorer | None = None  # None if nothing was added to the body

    @property
    def is_limited(self) -> bool:
        """Whether any call has had to wait for the model's rate limits."""
        return self._state.limits.were_reached

    async def attempt(self, send: Callable[[Data], Awaitable[T]]) -> T:
        """Wait for the call's turn, and return `send(body)` with goldgate's additions in the body.

        If that raises Rejected, the body is sent once more without them.
        """
        try:
            return await self._attempt(send)
        except Rejected:
            if not self.restorer:
                raise
        self._was_rejected = True
        return await self._attempt(send)

    def begin(self, headers: Mapping[str, str]) -> None:
        """Note that the model has begun a reply, which has these headers."""
        if self._was_rejected:
            self._state.rejections += 1
        elif self.restorer:
            self._state.rejections -= 1
        self._state.limits.update(self._ticket, headers)
        self._plan.finish(is_cached=True)

    def end(self, usage: Usage | None, message: Message | None) -> TokenCount:
        """Return the tokens to charge, given the restored reply. Without usage, estimate them."""
        state = self._state
        usage = self.restorer.usage if self.restorer else usage
        if usage:
            state.outputs.append(usage.output_tokens)
            state.cache.note_usage(self._plan, usage)
        if message and message.id and "thread" in self._body:
            state.threads[message.id] = self._prefixes
            if len(state.threads) > _MOST_THREADS:
                del state.threads[next(iter(state.threads))]

        tier = string(self._body, "service_tier", "speed")
        if usage and (usage.all_input_tokens or usage.audio_seconds):  # some servers report zeros
            return TokenCount(usage, without_goldgate=self._without_goldgate(usage), tier=tier)
        written = [message.text, [call.tool.args for call in message.calls]] if message else []
        # Thinking is billed and not shown, so count an abandoned reply as long as the others.
        output = max(estimate_tokens(as_text(written).encode(errors="replace")), state.mean_output)
        read = min(self._plan.read_tokens, self.tokens)
        return TokenCount(Usage(self.tokens - read, output, read), is_estimate=True, tier=tier)

    def note_error(self, fault: Exception, headers: Mapping[str, str]) -> Exception:
        """Learn the rate limits from an error reply, and return the exception to raise.

        That is `fault`, except that Busy becomes Postponed if the stated limits explain it, and
        Rejected if no wait could help.
        """
        limits, demand = self._state.limits, self._ticket.demand
        limits.update(self._ticket, headers)
        if not isinstance(fault, Busy):
            return fault
        limits.were_reached = True
        stated = _stated_limits(headers).items()
        if any(demand[name] > each.limit and each.is_unused for name, each in stated):
            return Rejected(str(fault), 429)
        if any(demand[name] > each.remaining for name, each in stated):
            return Postponed(str(fault), headers)
        return fault

    async def _attempt(self, send: Callable[[Data], Awaitable[T]]) -> T:
        state = self._state
        may_add = not self._was_rejected and state.rejections <= _MOST_REJECTIONS
        plan = await state.cache.plan(self._prefixes, self._candidates if may_add else None)
        self._plan = plan
        try:
            body = with_marks(self._body, plan.marks) if plan.marks else self._body
            if may_add and self._lacks_usage:
                options = mapping(body, "stream_options") | {"include_usage": True}
                body = body | {"stream_options": options}
            is_changed = body is not self._body
            self.restorer = ReplyRestorer(is_marked=bool(plan.marks)) if is_changed else None

            demand = _demand(self.tokens, plan.read_tokens, state.mean_output)
            self._ticket = await state.limits.admit(demand, self._caller.began)

            note_cached = partial(plan.finish, is_cached=True)
            timer = asyncio.get_running_loop().call_later(_CACHED_AFTER, note_cached)
            try:
                return await send(body)
            except asyncio.CancelledError:  # the provider has read the request all the same
                note_cached()
                raise
            finally:
                timer.cancel()
        finally:
            plan.finish(is_cached=False)

    def _without_goldgate(self, usage: Usage) -> Usage:
        """Return the usage as it would be without goldgate's marks and its repeated trials."""
        if self._plan.marks:
            return usage.uncached
        if not self._repeated_tokens:
            return usage
        # Any tokens beyond that bound are of a thread that the provider stores.
        scale = min(usage.all_input_tokens / max(1, self.tokens), MOST_TOKENS_PER_ESTIMATE)
        repeated = min(round(self._repeated_tokens * scale), usage.cache_read_tokens)
        uncached = Usage(cache_write_tokens=repeated) if self._uses_marks else Usage(repeated)
        return usage + uncached + Usage(cache_read_tokens=-repeated)


# Restoring replies

_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")
_DATA_WITH_USAGE = re.compile(rb'^(?:data: ?)?(\{.*"usage".*\})\r?$', re.MULTILINE)
_FINISH_REASON = re.compile(rb'"finish_reason": ?"\w')
_CACHE_COUNTS = ("cache_creation_input_tokens", "cache_read_input_tokens")


class ReplyRestorer:
    """Turns a reply into the one that the agent would have got without goldgate's additions.

    After cache marks, cached tokens are shown as plain input. After `include_usage`, the usage is
    taken out of the stream.
    """

    def __init__(self, *, is_marked: bool) -> None:
        self._is_marked = is_marked
        self._usage: Data = {}

    @property
    def usage(self) -> Usage | None:
        """The usage that the provider reported, in what has been restored so far."""
        read = anthropic_messages.usage if self._is_marked else openai_chat.usage
        return read(self._usage)

    def whole(self, content: bytes) -> bytes:
        """Restore a complete reply: one JSON object, or all the events of a stream."""
        if content.lstrip().startswith(b"{"):
            return self._restore_json(content) if self._is_marked else content
        return b"".join(map(self._restore_event, _EVENT_END.split(content)))

    async def stream(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Restore a stream, and yield each event as soon as it is complete."""
        rest = ready = b""
        async for chunk in chunks:
            *events, rest = _EVENT_END.split(rest + chunk)
            ready += b"".join(map(self._restore_event, events))
            # An agent may hang up at the finish reason, so that event waits for the usage.
            if ready and (self._usage or not _FINISH_REASON.search(ready)):
                yield ready
                ready = b""
        if last := ready + self.whole(rest):
            yield last

    def _restore_event(self, event: bytes) -> bytes:
        if not (found := _DATA_WITH_USAGE.search(event)):
            return event
        data = self._restore_json(found[1])
        return data and event[: found.start(1)] + data + event[found.end(1) :]

    def _restore_json(self, content: bytes) -> bytes:
        """Return the restored object, or nothing if it was only there to carry the usage."""
        try:
            data: Any = msgspec.json.decode(content)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return content
        usage = mapping(data, "usage", "message.usage")
        self._usage |= {key: value for key, value in usage.items() if value is not None}
        if self._is_marked:
            _count_as_uncached(usage)
        elif usage and not data.get("choices"):
            return b""
        elif not usage:
            data.pop("usage", None)
        return msgspec.json.encode(data)


def _count_as_uncached(usage: Data) -> None:
    """Move the cached tokens of Anthropic's `usage` object into `input_tokens`, in place."""
    for part in (usage, *objects(usage.get("iterations"))):
        if cached := sum(count(part, name) for name in _CACHE_COUNTS):
            part["input_tokens"] = count(part, "input_tokens") + cached
            part |= {name: 0 for name in _CACHE_COUNTS if count(part, name)}
        if by_lifetime := mapping(part, "cache_creation"):
            part["cache_creation"] = dict.fromkeys(by_lifetime, 0)


# Rate limits

_Demand = Mapping[str, float]  # how much a call takes of each limit in `_LIMIT_HEADERS`

_REFILL_SECONDS = 60.0  # in which a limit fills up again, evenly
# Anthropic's `tokens` is left out, as it only repeats the tighter of its two limits on tokens.
_LIMIT_HEADERS = {
    "requests": ("anthropic-ratelimit-requests-{}", "x-ratelimit-{}-requests"),
    "input": ("anthropic-ratelimit-input-tokens-{}",),
    "output": ("anthropic-ratelimit-output-tokens-{}",),
    "tokens": ("x-ratelimit-{}-tokens",),
}


class _Ticket(NamedTuple):
    """A call that the rate limits have let through."""

    sent_at: float
    demand: _Demand
    total: _Demand  # of all the calls up to and including this one


class _RateLimits:
    """Paces one model's calls by the limits that the headers of its replies state."""

    def __init__(self) -> None:
        self.were_reached = False
        self._buckets: dict[str, _TokenBucket] = {}
        self._total: defaultdict[str, float] = defaultdict(float)
        self._updated_at = 0.0  # when the call was sent whose headers were last read
        self._queue: list[tuple[float, asyncio.Event]] = []

    async def admit(self, demand: _Demand, trial_began: float) -> _Ticket:
        """Wait until every limit has room for the demand, and take that room."""
        # The oldest trial goes first. So a conversation goes on before a new one begins, and
        # finds its prefix still cached.
        woken = asyncio.Event()
        entry = trial_began, woken
        bisect.insort(self._queue, entry, key=lambda each: each[0])
        try:
            while self._queue[0] is not entry or self._seconds_until(demand) > 0:
                self.were_reached = True
                woken.clear()
                wait = self._seconds_until(demand) if self._queue[0] is entry else _REFILL_SECONDS
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), wait)
        finally:
            self._queue.remove(entry)
            self._wake_first()
        for name, amount in demand.items():
            self._total[name] += amount
            if name in self._buckets:
                self._buckets[name].level -= amount
        return _Ticket(_now(), demand, dict(self._total))

    def update(self, ticket: _Ticket, headers: Mapping[str, str]) -> None:
        """Set the buckets from a reply's headers, unless a later call's have been read."""
        if ticket.sent_at >= self._updated_at:
            self._updated_at = ticket.sent_at
            for name, (limit, remaining) in _stated_limits(headers).items():
                taken_since = self._total[name] - ticket.total[name]
                # It refills from now. The headers were written at some time since the call was
                # sent, and already count the refill until then.
                self._buckets[name] = _TokenBucket(limit, remaining - taken_since, _now())
            self._wake_first()

    def _seconds_until(self, demand: _Demand) -> float:
        waits = (bucket.seconds_until(demand[name]) for name, bucket in self._buckets.items())
        return max(waits, default=0)

    def _wake_first(self) -> None:
        if self._queue:
            self._queue[0][1].set()


@dataclass
class _TokenBucket:
    limit: float
    level: float
    filled_at: float

    def seconds_until(self, amount: float) -> float:
        """Refill the bucket, and return how long it is until it holds the amount, or is full."""
        now, per_second = _now(), self.limit / _REFILL_SECONDS
        self.level = min(self.limit, self.level + (now - self.filled_at) * per_second)
        self.filled_at = now
        return (min(amount, self.limit) - self.level) / per_second


class _StatedLimit(NamedTuple):
    limit: int
    remaining: int

    @property
    def is_unused(self) -> bool:
        return self.remaining >= 0.95 * self.limit  # it is stated to the nearest thousand


def _stated_limits(headers: Mapping[str, str]) -> dict[str, _StatedLimit]:
    stated = {}
    for name, patterns in _LIMIT_HEADERS.items():
        for pattern in patterns:
            limit = headers.get(pattern.format("limit"), "")
            remaining = headers.get(pattern.format("remaining"), "")
            if limit.isdecimal() and remaining.isdecimal() and int(limit):
                stated[name] = _StatedLimit(int(limit), int(remaining))
    return stated


def _demand(tokens: int, cached: int, output: float) -> _Demand:
    # Anthropic's limit leaves out the tokens that are read from the cache. OpenAI's does not.
    fresh = max(0, tokens - cached)
    return {"requests": 1, "input": fresh, "output": output, "tokens": tokens + output}


def _now() -> float:
    return asyncio.get_running_loop().time()
