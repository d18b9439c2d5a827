"""What one model's prompt cache holds, and which prefixes are worth putting there.

Claude bills a quarter more to write a prefix, and a tenth at most to read it. Whether a prefix
will recur is not known, so a kind of mark is made only while it would have paid off so far.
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

# A request as a provider's prompt cache sees it: a chain of ever longer prefixes.


MARK = "cache_control"

# Where a block stands: the body's key, the message's index if it is in one, and its own index.
Place = tuple[str, int | None, int]

DENSEST = 2  # times as many tokens as `tokens_in` gives, which is for English
_BYTES_PER_TOKEN = 4
_PICTURE, _PICTURE_TOKENS = re.compile(rb"[A-Za-z0-9+/]{6400,}"), 1600  # billed by area, not size
_STEP = 2048  # bytes
_IN_ORDER = (
    *("tools", "system", "instructions", "systemInstruction"),
    *("prompt", "messages", "input", "contents"),
)
# A change to one of these leaves only the tools and the system prompt cached.
_SETTINGS = ("tool_choice", "thinking", "output_config", "thread")
_UNMARKABLE = ("thinking", "redacted_thinking")


class Prefix(NamedTuple):
    id: int
    tokens: int  # estimated
    place: Place | None = None  # of its last block, if that can take a mark
    is_cached: bool = False  # the provider keeps it with no mark of goldgate's


def tokens_in(content: bytes) -> int:
    """An estimate, from the size."""
    pictures = 0
    if b"base64" in content:
        content, pictures = _PICTURE.subn(b"", content)
    return len(content) // _BYTES_PER_TOKEN + pictures * _PICTURE_TOKENS


def by_size(body: Data) -> list[Prefix]:
    """For a provider that caches by itself, and wherever two prompts begin to differ."""
    text = msgspec.json.encode([body.get(key) for key in _IN_ORDER])
    prefixes, id_, total = [], 0, tokens_in(text)
    for end in range(_STEP, len(text) + 1, _STEP):
        id_ = hash((id_, text[end - _STEP : end]))
        prefixes.append(Prefix(id_, total * end // len(text), is_cached=True))
    return prefixes


def by_block(body: Data, held: Sequence[Prefix] = ()) -> list[Prefix]:
    """For Anthropic's Messages API. `held` is of the thread that the request continues."""
    prefixes = [Prefix(each.id, each.tokens) for each in held]
    id_, tokens = prefixes[-1][:2] if held else (0, 0)
    settings = msgspec.json.encode([body.get(key) for key in _SETTINGS])
    for place, role, block in _blocks(body):
        text = msgspec.json.encode({key: block[key] for key in sorted(block) if key != MARK})
        id_, tokens = hash((id_, role, role and settings, text)), tokens + tokens_in(text)
        own = place if _takes_a_mark(block) else None
        prefixes.append(Prefix(id_, tokens, own, is_cached=bool(block.get(MARK))))
    if prefixes and body.get(MARK):
        prefixes[-1] = prefixes[-1]._replace(is_cached=True)
    return prefixes


def with_marks(body: Data, places: Collection[Place]) -> Data:
    """A copy of the body, with a mark on each of these blocks."""
    body = dict(body)
    for key, message, index in places:
        if message is None:
            body[key] = _marked(body[key], index)
        else:
            body[key] = messages = list(body[key])
            said = messages[message]
            messages[message] = said | {"content": _marked(said["content"], index)}
    return body


def _blocks(body: Data) -> Iterator[tuple[Place, str, Data]]:
    """Each with the role of its message, in the order in which the model reads them."""
    for key in ("tools", "system"):
        for index, block in enumerate(_listed(body.get(key))):
            yield (key, None, index), "", block
    for number, message in enumerate(_listed(body.get("messages"))):
        for index, block in enumerate(_listed(message.get("content"))):
            yield ("messages", number, index), string(message, "role"), block


def _listed(content: Any) -> list[Data]:
    """Empty for a list with anything but objects in it, which the provider will refuse."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    blocks = objects(content)
    return blocks if blocks == content else []


def _takes_a_mark(block: Data) -> bool:
    is_empty = block.get("type") == "text" and not string(block, "text").strip()
    return not (is_empty or block.get("type") in _UNMARKABLE or block.get("defer_loading"))


def _marked(content: Any, index: int) -> list[Data]:
    blocks = list(_listed(content))
    blocks[index] = blocks[index] | {MARK: {"type": "ephemeral"}}
    return blocks


LIFE = 300.0  # seconds for which a provider keeps a prefix after its last use
_WRITE_PREMIUM, _READ_SAVING = 0.25, 0.9
_MOST_MARKS = 4
_MOST_WAITS = 2  # for the suite's prompt, and for the case's own part
_MISSES_ALLOWED = 3


class Caller(NamedTuple):
    """The trial that makes a call."""

    case: int  # the same for all its trials
    began: float


@dataclass(eq=False)
class _Account:
    """The tokens that one kind of mark would have written and read, had it always been made."""

    free_first: bool  # the first is made on trust
    written: int = 0
    read: int = 0

    def write(self, tokens: int) -> None:
        self.written += 0 if self.free_first else tokens
        self.free_first = False

    @property
    def pays(self) -> bool:
        """What has not been read yet counts as lost."""
        return self.read * _READ_SAVING >= self.written * _WRITE_PREMIUM


@dataclass
class _Entry:
    seen_at: float = -math.inf
    kept_at: float = -math.inf  # when the provider last wrote or read it
    writing: asyncio.Event | None = None  # set when the reply of the call that writes it begins
    # The tokens that each account would have written for it, beyond a shorter prefix.
    stakes: dict[_Account, int] = field(default_factory=dict)
    askers: set[Caller] = field(default_factory=set)  # until they are of two cases
    is_common: bool = False  # to several cases

    @property
    def is_seen(self) -> bool:
        return time.monotonic() - self.seen_at < LIFE

    @property
    def is_kept(self) -> bool:
        return time.monotonic() - self.kept_at < LIFE


Candidates = dict[_Account, Prefix]


class Plan(NamedTuple):
    """What one call does with the cache."""

    marks: list[Place]
    read: int  # the tokens that it should find there
    entries: list[_Entry]  # that it writes or reads
    begun: asyncio.Event


class PromptCache:
    def __init__(self, least: int) -> None:
        """The provider caches no prefix of fewer than `least` tokens."""
        self._least = least
        self._entries: defaultdict[int, _Entry] = defaultdict(_Entry)  # by prefix
        self._swept_at = time.monotonic()
        self._shared = _Account(free_first=True)  # marks on what an earlier request had too
        # Marks on a request's end. Other trials read an opening; only a next call reads the rest.
        self._opening, self._later = _Account(free_first=False), _Account(free_first=False)
        self._misses = 0  # beyond the hits

    def note(self, prefixes: Sequence[Prefix], *, is_opening: bool) -> Candidates:
        """Enters a request in two accounts. Returns the prefix that each would mark."""
        prefixes = [each for each in prefixes if each.tokens >= self._least]
        seen = [each for each in prefixes if self._entry(each).is_seen]
        for prefix in seen:
            for account, tokens in self._entry(prefix).stakes.items():
                account.read += tokens
        for prefix in prefixes:
            self._entry(prefix).seen_at = time.monotonic()

        # A mark on the end is answerable only for what is new in the request.
        staked = [each for each in seen if self._shared in self._entry(each).stakes]
        whole = self._opening if is_opening else self._later
        parts = {self._shared: (staked, seen), whole: (seen, prefixes[len(seen) :])}
        candidates = {}
        for account, (before, own) in parts.items():
            if last := next((each for each in reversed(own) if each.place), None):
                candidates[account] = last
                if (tokens := last.tokens - (before[-1].tokens if before else 0)) > 0:
                    self._entry(last).stakes[account] = tokens
                    account.write(tokens)
        return candidates

    def repeated(self, prefixes: Sequence[Prefix], caller: Caller) -> int:
        """The tokens of a request that only other trials of its case have sent before.

        Outside a test, nobody asks the same question twice in a minute, so those are not cached.
        """
        usual = sent = 0
        for prefix in prefixes:
            entry = self._entry(prefix)
            entry.is_common |= any(other.case != caller.case for other in entry.askers)
            if entry.is_common or caller in entry.askers:
                usual = prefix.tokens
            if entry.askers:
                sent = prefix.tokens
            if not entry.is_common:
                entry.askers.add(caller)
        return max(0, sent - usual)

    async def plan(self, prefixes: Sequence[Prefix], candidates: Candidates | None) -> Plan:
        """Returns once no other call is writing much of this one. `end` the plan afterwards.

        With None for `candidates`, the plan has no marks.
        """
        self._sweep()
        prefixes = [each for each in prefixes if each.tokens >= self._least]
        may_mark = candidates is not None and self._misses <= _MISSES_ALLOWED
        # A call reads only as far as its last mark.
        reach = max((each.tokens for each in prefixes if each.is_cached or may_mark), default=0)
        prefixes = [each for each in prefixes if each.tokens <= reach]
        for _ in range(_MOST_WAITS):
            if writing := self._worth_waiting_for(prefixes):
                await writing.wait()

        kept = self._longest_kept(prefixes)
        paying = [prefix for account, prefix in (candidates or {}).items() if account.pays]
        marked = _to_mark(prefixes, kept, paying) if may_mark else []
        used = {*marked, *(each for each in prefixes if each.is_cached)}
        read = 0
        if kept and used:
            read, used = kept.tokens, used | {kept}
        entries = list(map(self._entry, used))
        plan = Plan([each.place for each in marked if each.place], read, entries, asyncio.Event())
        for entry in entries:
            if not entry.is_kept and not entry.writing:
                entry.writing = plan.begun
        return plan

    def end(self, plan: Plan, *, is_kept: bool) -> None:
        """Lets the calls go that wait for this one. Only the first call of it counts."""
        if not plan.begun.is_set():
            for entry in plan.entries:
                entry.kept_at = time.monotonic() if is_kept else entry.kept_at
                entry.writing = None if entry.writing is plan.begun else entry.writing
            plan.begun.set()

    def check(self, plan: Plan, usage: Usage) -> None:
        """Marking stops where nothing is read back, as at a gateway with many accounts."""
        if plan.marks and plan.read and usage.cache_read_tokens:
            self._misses -= 1
        elif plan.marks and plan.read and usage.cache_write_tokens:
            self._misses += 1

    def _worth_waiting_for(self, prefixes: Sequence[Prefix]) -> asyncio.Event | None:
        kept = self._longest_kept(prefixes)
        enough = self._least + (kept.tokens if kept else 0)
        entries = (self._entry(each) for each in reversed(prefixes) if each.tokens >= enough)
        return next((entry.writing for entry in entries if entry.writing), None)

    def _longest_kept(self, prefixes: Sequence[Prefix]) -> Prefix | None:
        return next((each for each in reversed(prefixes) if self._entry(each).is_kept), None)

    def _entry(self, prefix: Prefix) -> _Entry:
        return self._entries[prefix.id]

    def _sweep(self) -> None:
        if time.monotonic() - self._swept_at > LIFE / 10:
            self._swept_at = time.monotonic()
            for id_, entry in list(self._entries.items()):
                if not (entry.is_seen or entry.is_kept or entry.writing):
                    del self._entries[id_]


def _to_mark(
    prefixes: Sequence[Prefix], kept: Prefix | None, paying: Sequence[Prefix]
) -> list[Prefix]:
    """Those that pay, one that reads what is kept, and the system prompt if that is free."""
    markable = [each for each in prefixes if each.place]
    wanted = [each for each in paying if not kept or each.tokens > kept.tokens]
    if kept:
        # In a thread that the provider holds, only a later block can be marked.
        reading = next((each for each in markable if each.tokens >= kept.tokens), None)
        premium = (reading.tokens - kept.tokens) * _WRITE_PREMIUM if reading else 0
        wanted += [reading] if reading and premium < kept.tokens * _READ_SAVING else []
    # A mark on the way to a later one costs nothing, and serves the other cases.
    furthest = max((p.tokens for p in prefixes if p.is_cached or p in wanted), default=0)
    before_messages = (p for p in reversed(markable) if p.place and p.place[0] != "messages")
    wanted += [each for each in before_messages if each.tokens < furthest][:1]
    room = _MOST_MARKS - sum(each.is_cached for each in prefixes)
    return [each for each in dict.fromkeys(wanted) if not each.is_cached][:room]
