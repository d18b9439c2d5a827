"""Deciding where in a request a cache mark pays off.

A provider's prompt cache sees a request as a chain of ever longer prefixes. Claude caches the
prefix that ends at a block with a `cache_control` mark. It bills a quarter more to write that
prefix, and a tenth at most to read it. Whether a prefix will recur is not known in advance, so each
strategy for marking is followed only while it would have paid off so far.
"""

import asyncio
import math
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from goldgate.dialects.loose import Data, objects, string
from goldgate.records.answers import Usage

MARK = "cache_control"
LIFE = 300.0  # seconds for which a provider keeps a prefix after its last use
MOST_TOKENS_PER_ESTIMATE = 2  # `estimate_tokens` is for English, and other text has more

_WRITE_PREMIUM, _READ_SAVING = 0.25, 0.9  # as shares of the price of plain input
_MOST_MARKS = 4  # that the API takes in a request
_MOST_WAITS = 2  # one for the suite's prompt, and one for the case's own part
_MOST_MISSES = 3

# Where a block stands: the body's key, the message's index if it is in one, and its own index.
Place = tuple[str, int | None, int]


class Prefix(NamedTuple):
    id: int  # a hash of all that is in it
    tokens: int  # estimated
    place: Place | None = None  # of its last block; None if that cannot take a mark
    needs_no_mark: bool = False  # the agent marked it, or the provider caches by itself


class Caller(NamedTuple):
    """The trial that makes a call."""

    case: int  # the same for all the trials of one case
    began: float


@dataclass(eq=False)
class _Strategy:
    """A way of placing marks, with the tokens that it would have written and read so far."""

    is_first_free: bool  # the first write is not counted, so that the strategy gets a try
    written: int = 0
    read: int = 0

    def count_write(self, tokens: int) -> None:
        self.written += 0 if self.is_first_free else tokens
        self.is_first_free = False

    @property
    def pays(self) -> bool:
        """Whether it has saved more than it cost. What has not been read yet counts as lost."""
        return self.read * _READ_SAVING >= self.written * _WRITE_PREMIUM


Candidates = dict[_Strategy, Prefix]  # the prefix that each strategy would mark in a request


@dataclass
class _Entry:
    """What is known about one prefix."""

    seen_at: float = -math.inf  # when a request last had it
    cached_at: float = -math.inf  # when the provider last wrote or read it
    being_written: asyncio.Event | None = None  # the `finished` of the plan that writes it
    # The tokens that each strategy would have written for it, beyond a shorter prefix.
    written_by: dict[_Strategy, int] = field(default_factory=dict)
    callers: set[Caller] = field(default_factory=set)  # gathered until it is common
    is_common: bool = False  # to several cases

    @property
    def is_recent(self) -> bool:
        return time.monotonic() - self.seen_at < LIFE

    @property
    def is_cached(self) -> bool:
        return time.monotonic() - self.cached_at < LIFE


class CachePlan(NamedTuple):
    """What one attempt at a call does with the cache."""

    marks: list[Place]
    read_tokens: int  # that it should find there
    entries: list[_Entry]  # that it writes or reads
    finished: asyncio.Event

    def finish(self, *, is_cached: bool) -> None:
        """Release the calls that wait for this one's prefixes. A second call does nothing."""
        if self.finished.is_set():
            return
        for entry in self.entries:
            if is_cached:
                entry.cached_at = time.monotonic()
            if entry.being_written is self.finished:
                entry.being_written = None
        self.finished.set()


class PromptCache:
    """goldgate's picture of what one model's prompt cache holds."""

    def __init__(self, least_tokens: int) -> None:
        self._least_tokens = least_tokens  # the provider caches no shorter prefix
        self._entries: defaultdict[int, _Entry] = defaultdict(_Entry)  # by `Prefix.id`
        self._swept_at = time.monotonic()
        self._misses = (
            0  # marked calls that did not read what they should have, less those that did
        )
        # One strategy marks the longest prefix that an earlier request had too. The others mark
        # a request's end: other trials read a first turn, but only the next call reads a later one.
        self._mark_shared = _Strategy(is_first_free=True)
        self._mark_first_turn = _Strategy(is_first_free=False)
        self._mark_later_turn = _Strategy(is_first_free=False)

    def candidates(self, prefixes: Sequence[Prefix], *, is_first_turn: bool) -> Candidates:
        """Count a new request in each strategy's tally, and return what each would mark in it."""
        prefixes = [each for each in prefixes if each.tokens >= self._least_tokens]
        seen = [each for each in prefixes if self._entry(each).is_recent]
        for prefix in seen:
            for strategy, tokens in self._entry(prefix).written_by.items():
                strategy.read += tokens
        for prefix in prefixes:
            self._entry(prefix).seen_at = time.monotonic()

        # A mark is charged only for the tokens beyond the prefixes that were paid for before.
        shared = [each for each in seen if self._mark_shared in self._entry(each).written_by]
        mark_end = self._mark_first_turn if is_first_turn else self._mark_later_turn
        candidates = {}
        for strategy, paid_for, choices in (
            (self._mark_shared, shared, seen),
            (mark_end, seen, prefixes[len(seen) :]),
        ):
            if last := next((each for each in reversed(choices) if each.place), None):
                candidates[strategy] = last
                if (tokens := last.tokens - (paid_for[-1].tokens if paid_for else 0)) > 0:
                    self._entry(last).written_by[strategy] = tokens
                    strategy.count_write(tokens)
        return candidates

    def repeated_tokens(self, prefixes: Sequence[Prefix], caller: Caller) -> int:
        """Return how many tokens of a request only other trials of its case have sent before.

        Outside a test nobody asks the same question twice in a minute, so in production those
        tokens would not be cached.
        """
        normally_cached = sent_before = 0
        for prefix in prefixes:
            entry = self._entry(prefix)
            entry.is_common |= any(other.case != caller.case for other in entry.callers)
            if entry.is_common or caller in entry.callers:
                normally_cached = prefix.tokens
            if entry.callers:
                sent_before = prefix.tokens
            if not entry.is_common:
                entry.callers.add(caller)
        return max(0, sent_before - normally_cached)

    async def plan(self, prefixes: Sequence[Prefix], candidates: Candidates | None) -> CachePlan:
        """Return the marks for one attempt: none if `candidates` is None. `finish` the plan later.

        It first waits for any other call that is writing a large part of this one to the cache.
        """
        self._forget_expired()
        prefixes = [each for each in prefixes if each.tokens >= self._least_tokens]
        may_mark = candidates is not None and self._misses <= _MOST_MISSES
        # A call reads only as far as its last mark.
        reach = max((each.tokens for each in prefixes if each.needs_no_mark or may_mark), default=0)
        prefixes = [each for each in prefixes if each.tokens <= reach]
        for _ in range(_MOST_WAITS):
            if write := self._write_worth_waiting_for(prefixes):
                await write.wait()

        cached = self._longest_cached(prefixes)
        paying = [prefix for strategy, prefix in (candidates or {}).items() if strategy.pays]
        marked = _choose_marks(prefixes, cached, paying) if may_mark else []
        used = {*marked, *(each for each in prefixes if each.needs_no_mark)}
        read_tokens = 0
        if cached and used:
            read_tokens = cached.tokens
            used.add(cached)
        places = [each.place for each in marked if each.place]
        plan = CachePlan(places, read_tokens, list(map(self._entry, used)), asyncio.Event())
        for entry in plan.entries:
            if not entry.is_cached and not entry.being_written:
                entry.being_written = plan.finished
        return plan

    def note_usage(self, plan: CachePlan, usage: Usage) -> None:
        """Count whether a marked call read what it should have. Too many misses stop the marks."""
        # At a gateway that spreads calls over many accounts, nothing is ever read back.
        if plan.marks and plan.read_tokens:
            if usage.cache_read_tokens:
                self._misses -= 1
            elif usage.cache_write_tokens:
                self._misses += 1

    def _write_worth_waiting_for(self, prefixes: Sequence[Prefix]) -> asyncio.Event | None:
        cached = self._longest_cached(prefixes)
        enough = self._least_tokens + (cached.tokens if cached else 0)
        entries = (self._entry(each) for each in reversed(prefixes) if each.tokens >= enough)
        return next((entry.being_written for entry in entries if entry.being_written), None)

    def _longest_cached(self, prefixes: Sequence[Prefix]) -> Prefix | None:
        return next((each for each in reversed(prefixes) if self._entry(each).is_cached), None)

    def _entry(self, prefix: Prefix) -> _Entry:
        return self._entries[prefix.id]

    def _forget_expired(self) -> None:
        if time.monotonic() - self._swept_at > LIFE / 10:
            self._swept_at = time.monotonic()
            for id_, entry in list(self._entries.items()):
                if not (entry.is_recent or entry.is_cached or entry.being_written):
                    del self._entries[id_]


def _choose_marks(
    prefixes: Sequence[Prefix], cached: Prefix | None, paying: Sequence[Prefix]
) -> list[Prefix]:
    """Return the prefixes to mark: those that pay, one to read `cached`, and the system prompt."""
    markable = [each for each in prefixes if each.place]
    wanted = [each for each in paying if not cached or each.tokens > cached.tokens]
    if cached:
        # In a thread that the provider stores, only a later block can be marked.
        reader = next((each for each in markable if each.tokens >= cached.tokens), None)
        saving = cached.tokens * _READ_SAVING
        if reader and (reader.tokens - cached.tokens) * _WRITE_PREMIUM < saving:
            wanted.append(reader)
    # A mark on the way to a later one costs nothing, and serves the other cases.
    furthest = max((p.tokens for p in prefixes if p.needs_no_mark or p in wanted), default=0)
    before_messages = (p for p in reversed(markable) if p.place and p.place[0] != "messages")
    wanted += [each for each in before_messages if each.tokens < furthest][:1]
    room = _MOST_MARKS - sum(each.needs_no_mark for each in prefixes)
    return [each for each in dict.fromkeys(wanted) if not each.needs_no_mark][:room]


# Splitting a request into prefixes

_BYTES_PER_TOKEN = 4
_IMAGE = re.compile(rb"[A-Za-z0-9+/]{6400,}")
_IMAGE_TOKENS = 1600  # an image is billed by its area, not its size
_PREFIX_BYTES = 2048
_PROMPT_KEYS = (  # of any API's body, in the order in which a model reads them
    *("tools", "system", "instructions", "systemInstruction"),
    *("prompt", "messages", "input", "contents"),
)
# A change to one of these leaves only the tools and the system prompt cached.
_SETTINGS = ("tool_choice", "thinking", "output_config", "thread")
_UNMARKABLE = ("thinking", "redacted_thinking")


def estimate_tokens(content: bytes) -> int:
    images = 0
    if b"base64" in content:
        content, images = _IMAGE.subn(b"", content)
    return len(content) // _BYTES_PER_TOKEN + images * _IMAGE_TOKENS


def byte_prefixes(body: Data) -> list[Prefix]:
    """Return a prefix for every 2 KB of the prompt, for a provider that caches without marks."""
    text = msgspec.json.encode([body.get(key) for key in _PROMPT_KEYS])
    prefixes, id_, total = [], 0, estimate_tokens(text)
    for end in range(_PREFIX_BYTES, len(text) + 1, _PREFIX_BYTES):
        id_ = hash((id_, text[end - _PREFIX_BYTES : end]))
        prefixes.append(Prefix(id_, total * end // len(text), needs_no_mark=True))
    return prefixes


def block_prefixes(body: Data, thread: Sequence[Prefix] = ()) -> list[Prefix]:
    """Return a prefix for each block of a request to Anthropic's Messages API.

    `thread` has the prefixes of the stored conversation that the request continues, if any.
    """
    prefixes = [Prefix(each.id, each.tokens) for each in thread]
    id_, tokens = (thread[-1].id, thread[-1].tokens) if thread else (0, 0)
    settings = msgspec.json.encode([body.get(key) for key in _SETTINGS])
    for place, role, block in _blocks(body):
        text = msgspec.json.encode({key: block[key] for key in sorted(block) if key != MARK})
        id_ = hash((id_, role, role and settings, text))
        tokens += estimate_tokens(text)
        has_mark = bool(block.get(MARK))
        prefixes.append(Prefix(id_, tokens, place if _can_mark(block) else None, has_mark))
    if prefixes and body.get(MARK):  # a mark on the body stands for one on its last block
        prefixes[-1] = prefixes[-1]._replace(needs_no_mark=True)
    return prefixes


def with_marks(body: Data, places: Collection[Place]) -> Data:
    """Return a copy of the body with a mark on the block at each place."""
    body = dict(body)
    for key, number, index in places:
        if number is None:
            body[key] = _with_mark(body[key], index)
        else:
            body[key] = messages = list(body[key])
            content = _with_mark(messages[number]["content"], index)
            messages[number] = messages[number] | {"content": content}
    return body


def _blocks(body: Data) -> Iterator[tuple[Place, str, Data]]:
    """Yield each block with its place and its message's role, in the model's reading order."""
    for key in ("tools", "system"):
        for index, block in enumerate(_as_blocks(body.get(key))):
            yield (key, None, index), "", block
    for number, message in enumerate(_as_blocks(body.get("messages"))):
        for index, block in enumerate(_as_blocks(message.get("content"))):
            yield ("messages", number, index), string(message, "role"), block


def _as_blocks(content: Any) -> list[Data]:
    """Return text or a list as blocks. A malformed list gives none: the provider will refuse it."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    blocks = objects(content)
    return blocks if blocks == content else []


def _can_mark(block: Data) -> bool:
    is_empty = block.get("type") == "text" and not string(block, "text").strip()
    return not (is_empty or block.get("type") in _UNMARKABLE or block.get("defer_loading"))


def _with_mark(content: Any, index: int) -> list[Data]:
    blocks = list(_as_blocks(content))
    blocks[index] = blocks[index] | {MARK: {"type": "ephemeral"}}
    return blocks
