"""Sending one model's calls at the lowest price: with cache marks, and within its rate limits.

The relay's calls and goldgate's own both go through here.
"""

import asyncio
import bisect
import contextlib
import re
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from goldgate.dialects import anthropic_messages, openai_chat
from goldgate.dialects.loose import Data, at, count, mapping, objects, string
from goldgate.dialects.messages import Message
from goldgate.llm import names
from goldgate.llm.faults import Rejected
from goldgate.llm.ledger import TokenCount
from goldgate.llm.prompt_cache import (
    DENSEST,
    MARK,
    Caller,
    Plan,
    Prefix,
    PromptCache,
    by_block,
    by_size,
    tokens_in,
    with_marks,
)
from goldgate.records.answers import Usage
from goldgate.records.cases import as_text
from goldgate.throttle import Busy, Postponed

# Pacing one model's calls by the limits that its replies' headers state.


Need = Mapping[str, float]  # by limit: what one call takes of it

_PERIOD = 60.0  # seconds in which a limit fills up again, evenly
_UNUSED = 0.95  # of a limit; what remains is stated to the nearest thousand
# By limit. Anthropic's `tokens` is left out, as it only repeats the tighter of its two.
_HEADERS = {
    "requests": ("anthropic-ratelimit-requests-{}", "x-ratelimit-{}-requests"),
    "input": ("anthropic-ratelimit-input-tokens-{}",),
    "output": ("anthropic-ratelimit-output-tokens-{}",),
    "tokens": ("x-ratelimit-{}-tokens",),
}


def need_of(tokens: int, cached: int, output: float) -> Need:
    """Claude's limit leaves out the tokens that are read from the cache. OpenAI's does not."""
    fresh = max(0, tokens - cached)
    return {"requests": 1, "input": fresh, "output": output, "tokens": tokens + output}


class Ticket(NamedTuple):
    """A call that has been let go."""

    sent_at: float
    need: Need
    taken: Need  # by all the calls up to and including it


@dataclass
class _Bucket:
    limit: float
    level: float
    at: float  # when it had that level

    def fill(self) -> float:
        """Returns the level now."""
        now = time.monotonic()
        self.level = min(self.limit, self.level + (now - self.at) * self.limit / _PERIOD)
        self.at = now
        return self.level

    def seconds_until(self, amount: float) -> float:
        return (min(amount, self.limit) - self.fill()) * _PERIOD / self.limit


class RateLimits:
    def __init__(self) -> None:
        self.were_reached = False
        self._buckets: dict[str, _Bucket] = {}
        self._taken: defaultdict[str, float] = defaultdict(float)
        self._newest = 0.0  # when the call was sent whose headers were last read
        self._queue: list[tuple[float, asyncio.Event]] = []

    async def admit(self, need: Need, since: float) -> Ticket:
        """Returns once the limits have room. The work that began first, at `since`, goes first.

        So a conversation goes on before a new one begins, and finds its prefix still cached.
        """
        entry = since, asyncio.Event()
        bisect.insort(self._queue, entry, key=lambda each: each[0])
        try:
            while (wait := self._wait(need) if self._queue[0] is entry else _PERIOD) > 0:
                self.were_reached = True
                entry[1].clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(entry[1].wait(), wait)
        finally:
            self._queue.remove(entry)
            self._wake()
        for name, amount in need.items():
            self._taken[name] += amount
            if name in self._buckets:
                self._buckets[name].level -= amount
        return Ticket(time.monotonic(), need, dict(self._taken))

    def note(self, ticket: Ticket, headers: Mapping[str, str]) -> bool:
        """Learns from a reply's headers. Returns whether a limit has no room for such a call."""
        stated = _stated(headers)
        if ticket.sent_at >= self._newest:
            self._newest = ticket.sent_at
            for name, (limit, remaining) in stated.items():
                taken_since = self._taken[name] - ticket.taken[name]
                self._buckets[name] = _Bucket(limit, remaining - taken_since, ticket.sent_at)
            self._wake()
        return any(remaining < ticket.need[name] for name, (_, remaining) in stated.items())

    def _wait(self, need: Need) -> float:
        return max((b.seconds_until(need[name]) for name, b in self._buckets.items()), default=0)

    def _wake(self) -> None:
        if self._queue:
            self._queue[0][1].set()


def _exceeds_whole_limit(need: Need, headers: Mapping[str, str]) -> bool:
    """Whether a call that was turned away needs more than the whole of a limit that is unused."""
    stated = _stated(headers).items()
    return any(need[name] > limit and left >= _UNUSED * limit for name, (limit, left) in stated)


def _stated(headers: Mapping[str, str]) -> dict[str, tuple[int, int]]:
    """Each limit that the headers state, and what remains of it."""
    stated = {}
    for name, patterns in _HEADERS.items():
        for pattern in patterns:
            limit, remaining = (headers.get(pattern.format(w), "") for w in ("limit", "remaining"))
            if limit.isdecimal() and remaining.isdecimal() and int(limit):
                stated[name] = int(limit), int(remaining)
    return stated


# Taking what goldgate asked for out of a reply, so that the agent gets the one it would have.


_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")
_DATA = re.compile(rb'^(?:data: ?)?(\{.*"usage".*\})\r?$', re.MULTILINE)
_FINISH = re.compile(rb'"finish_reason": ?"\w')
_CACHED = ("cache_creation_input_tokens", "cache_read_input_tokens")


class ReplyRestorer:
    """For a request that got cache marks, or else was asked for its usage."""

    def __init__(self, *, is_marked: bool) -> None:
        self._is_marked = is_marked
        self._given: Data = {}

    @property
    def usage(self) -> Usage | None:
        """As the provider gave it."""
        read = anthropic_messages.usage if self._is_marked else openai_chat.usage
        return read(self._given)

    def whole(self, content: bytes) -> bytes:
        """One JSON value, or all the events of a stream."""
        if content.lstrip().startswith(b"{"):
            return self._json(content) if self._is_marked else content
        return b"".join(map(self._event, _EVENT_END.split(content)))

    async def stream(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Each event as soon as it is complete.

        But the one that ends a completion waits for the usage, since an agent may hang up on it.
        """
        rest = ready = b""
        async for chunk in chunks:
            *events, rest = _EVENT_END.split(rest + chunk)
            ready += b"".join(map(self._event, events))
            if ready and (self._given or not _FINISH.search(ready)):
                yield ready
                ready = b""
        if last := ready + self.whole(rest):
            yield last

    def _event(self, event: bytes) -> bytes:
        if not (found := _DATA.search(event)):
            return event
        data = self._json(found[1])
        return data and event[: found.start(1)] + data + event[found.end(1) :]

    def _json(self, content: bytes) -> bytes:
        """Empty for an event that holds nothing but the usage."""
        try:
            data: Any = msgspec.json.decode(content)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return content
        usage = mapping(data, "usage", "message.usage")
        self._given |= {key: value for key, value in usage.items() if value is not None}
        if self._is_marked:
            _count_as_uncached(usage)
        elif usage and not data.get("choices"):
            return b""
        elif not usage:
            data.pop("usage", None)
        return msgspec.json.encode(data)


def _count_as_uncached(usage: Data) -> None:
    for part in (usage, *objects(usage.get("iterations"))):
        if cached := sum(count(part, name) for name in _CACHED):
            part["input_tokens"] = count(part, "input_tokens") + cached
            part |= {name: 0 for name in _CACHED if count(part, name)}
        if by_life := mapping(part, "cache_creation"):
            part["cache_creation"] = dict.fromkeys(by_life, 0)


T = TypeVar("T")
Api = Literal["messages", "chat", "other"]  # Anthropic's Messages, or OpenAI's Chat Completions

SURELY_BEGUN = 10.0  # seconds; a reply that is not streamed begins long before it is seen to
_THREADS_HELD = 1024
_REFUSALS_ALLOWED = 2


class ModelState:
    """What has been learnt about one model at one service."""

    def __init__(self, model: str) -> None:
        self.is_claude = names.family(model) == "claude"
        self.cache, self.limits = PromptCache(names.least_cached(model)), RateLimits()
        self.threads: dict[str, list[Prefix]] = {}  # by the id of their last reply
        self.outputs: deque[int] = deque(maxlen=100)  # tokens, of the latest replies
        self.refusals = 0  # of what goldgate adds to a request, less the times that it was taken


class Dispatch:
    """One call, however often it is attempted."""

    def __init__(
        self,
        to: ModelState,
        body: Data,
        content: bytes,
        api: Api,
        caller: Caller,
        *,
        may_mark: bool,
    ) -> None:
        """`content` is the body as it would be sent."""
        self._to, self._body, self._since = to, body, caller.began
        self._takes_marks = takes_marks = to.is_claude and api == "messages"
        held = to.threads.get(string(body, "thread.previous_message_id"), [])
        self.tokens = tokens_in(content) + (held[-1].tokens if held else 0)  # an estimate
        self._prefixes = by_block(body, held) if takes_marks else by_size(body)
        self._repeated = to.cache.repeated(self._prefixes, caller)
        may_mark &= takes_marks and f'"{MARK}"'.encode() not in content
        is_opening = not held and len(objects(body.get("messages"))) == 1
        noted = to.cache.note(self._prefixes, is_opening=is_opening) if may_mark else None
        self._candidates = noted
        self._lacks_usage = (
            api == "chat" and body.get("stream") and not at(body, "stream_options.include_usage")
        )
        self._was_refused = False
        self._plan: Plan
        self._ticket: Ticket
        self.restorer: ReplyRestorer | None = None  # set if the latest attempt's body has additions

    @property
    def is_marked(self) -> bool:
        return bool(self._plan.marks)

    @property
    def is_limited(self) -> bool:
        """Whether the model's rate limits have been reached."""
        return self._to.limits.were_reached

    async def attempt(self, send: Callable[[Data], Awaitable[T]]) -> T:
        """Returns what `send` does, which is given the body, and calls `begin` and `end`.

        If `send` raises Rejected for a body with additions, it is given the body as it came.
        """
        try:
            return await self._attempt(send)
        except Rejected:
            if not self.restorer:
                raise
        self._was_refused = True
        return await self._attempt(send)

    def begin(self, headers: Mapping[str, str]) -> None:
        """The model has begun to answer."""
        self._to.refusals += self._was_refused - bool(self.restorer)
        self._to.limits.note(self._ticket, headers)
        self._to.cache.end(self._plan, is_kept=True)

    def end(self, usage: Usage | None, said: Message | None) -> TokenCount:
        """Returns the tokens to charge, given the reply as the agent sees it."""
        usage = self.restorer.usage if self.restorer else usage
        if usage:
            self._to.outputs.append(usage.output_tokens)
            self._to.cache.check(self._plan, usage)
        if said and said.id and "thread" in self._body:
            threads = self._to.threads
            threads[said.id] = self._prefixes
            if len(threads) > _THREADS_HELD:
                del threads[next(iter(threads))]
        tier = string(self._body, "service_tier", "speed")
        # Some servers count every call as nothing.
        if usage and (usage.all_input_tokens or usage.audio_seconds):
            return TokenCount(usage, own=self._without_goldgate(usage), tier=tier)
        written = [said.text, [call.tool.args for call in said.calls]] if said else []
        # Thinking is billed and not shown, so a reply that was left is as long as the others.
        output = max(tokens_in(as_text(written).encode(errors="replace")), self._usual_output)
        read = min(self._plan.read, self.tokens)
        return TokenCount(Usage(self.tokens - read, output, read), is_estimate=True, tier=tier)

    def note_error(self, fault: Exception, headers: Mapping[str, str]) -> Exception:
        """Learns from a reply that is an error. A 429 that no wait can clear becomes Rejected."""
        limits = self._to.limits
        is_full = limits.note(self._ticket, headers)
        if not isinstance(fault, Busy):
            return fault
        limits.were_reached = True
        if _exceeds_whole_limit(self._ticket.need, headers):
            return Rejected(str(fault), 429)
        return Postponed(str(fault), headers) if is_full else fault

    @property
    def _usual_output(self) -> int:
        return sum(self._to.outputs) // max(1, len(self._to.outputs))

    def _without_goldgate(self, usage: Usage) -> Usage:
        if self.is_marked:
            return usage.uncached
        if not self._repeated:
            return usage
        # Any more tokens than that are of a thread that the provider holds.
        per_token = min(usage.all_input_tokens / max(1, self.tokens), DENSEST)
        repeated = min(round(self._repeated * per_token), usage.cache_read_tokens)
        anew = Usage(cache_write_tokens=repeated) if self._takes_marks else Usage(repeated)
        return usage + anew + Usage(cache_read_tokens=-repeated)

    async def _attempt(self, send: Callable[[Data], Awaitable[T]]) -> T:
        to = self._to
        may_add = not self._was_refused and to.refusals <= _REFUSALS_ALLOWED
        plan = await to.cache.plan(self._prefixes, self._candidates if may_add else None)
        self._plan = plan
        try:
            body = with_marks(self._body, plan.marks) if plan.marks else self._body
            if may_add and self._lacks_usage:
                options = mapping(body, "stream_options") | {"include_usage": True}
                body = body | {"stream_options": options}
            self.restorer = None if body is self._body else ReplyRestorer(is_marked=self.is_marked)
            need = need_of(self.tokens, plan.read, self._usual_output)
            self._ticket = await to.limits.admit(need, self._since)
            return await self._send(send, body, plan)
        finally:
            to.cache.end(plan, is_kept=False)

    async def _send(self, send: Callable[[Data], Awaitable[T]], body: Data, plan: Plan) -> T:
        def keep() -> None:
            self._to.cache.end(plan, is_kept=True)

        timer = asyncio.get_running_loop().call_later(SURELY_BEGUN, keep)
        try:
            return await send(body)
        except asyncio.CancelledError:  # the provider has read the request all the same
            keep()
            raise
        finally:
            timer.cancel()
