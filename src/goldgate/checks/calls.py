"""Checks on the tools that the agent called."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from msgspec import Struct, field

from goldgate.checks import forms
from goldgate.checks.matching import MISSING, matches, mismatches, narrows, pairs_off, read_wanted
from goldgate.checks.quoting import edits_to_data, quoted, shown
from goldgate.config import fields
from goldgate.records.answers import Answer, ToolCall
from goldgate.records.check import Check
from goldgate.records.digest import digest

_NAME = {"type": "string"}
_WILDCARD = re.compile(r"[*|(]")


def is_tool(wanted: str, called: str) -> bool:
    """An MCP client puts the server's name in front: `pay` is called as `mcp__shop__pay`."""
    return called == wanted or (called.startswith("mcp__") and called[5:].endswith(f"__{wanted}"))


class ExpectedCall(Struct, frozen=True, omit_defaults=True):
    name: str
    args: dict[str, Any] = field(default_factory=dict)
    times: int | None = None

    def fits(self, call: ToolCall) -> bool:
        return is_tool(self.name, call.name) and (not self.args or matches(self.args, call.args))

    def covers(self, other: "ExpectedCall") -> bool:
        """Whether every call that fits the other fits this."""
        return is_tool(self.name, other.name) and narrows(other.args, self.args)

    def words(self) -> str:
        args = f" with {quoted(self.args)}" if self.args else ""
        return f"calling {quoted(self.name)}{args}{f' {_times(self.times)}' if self.times else ''}"


class _OnOneTool(Check, frozen=True):
    call: ExpectedCall

    @property
    def needs_calls(self) -> bool:
        return True

    @property
    def tools(self) -> tuple[str, ...]:
        return (self.call.name,)

    @property
    def topic(self) -> object:
        return type(self), self.call.name

    def altered_to(self, new: "_OnOneTool") -> Iterator[str]:
        was, now = self.call, new.call
        call = f"the {'forbidden' if self.is_ban else 'required'} call to {quoted(was.name)}"
        yield from (f"{call} {words}" for words in edits_to_data(was.args, now.args))
        if was.times != now.times:
            yield f"{call} is due {_times(now.times)} (was {_times(was.times)})"


class MustCall(_OnOneTool, frozen=True):
    """Each listed tool was called. One that is listed twice needs two calls."""

    key = "must_call"
    schema = forms.one_or_more(
        forms.either(_NAME, forms.record("name", name=_NAME, args=forms.OBJECT, times=forms.COUNT))
    )

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        checks: list[Check] = []
        for _, group in groupby(_calls(value), lambda call: call.name):
            calls = list(group)
            checks += [
                MustNotCall(ExpectedCall(each.name, each.args)) if each.times == 0 else cls(each)
                for each in _distinct(calls)
            ]
            if len(uncounted := [call for call in calls if call.times is None]) > 1:
                checks.append(SeparateCalls(uncounted[0], tuple(uncounted[1:])))
        return checks

    def failure(self, answer: Answer) -> str | None:
        wanted, count = self.call, sum(map(self.call.fits, answer.calls))
        if count:
            is_right = wanted.times in (None, count)
            return None if is_right else f"{_called(wanted.name, count)}, expected {wanted.times}"
        tries = [call.args for call in answer.calls if is_tool(wanted.name, call.name)]
        if not tries:
            return f"tool not called: {wanted.name}"
        path, expected, given = min((list(mismatches(wanted.args, t)) for t in tries), key=len)[0]
        path = path or "arguments"
        sent = f"without {path}" if given is MISSING else f"with {path} = {shown(given)}"
        return f"{wanted.name} called {sent}, expected {shown(expected)}"

    def implies(self, other: Check) -> bool:
        if isinstance(other, SeparateCalls):
            return other.is_met_by([self.call] * min(self.call.times or 1, len(other.calls)))
        if not isinstance(other, MustCall) or not other.call.covers(self.call):
            return False
        # With narrower arguments, the calls that they leave out are no longer counted.
        times = other.call.times
        return times is None or (times == self.call.times and self.call.covers(other.call))

    def words(self) -> str:
        return f"requires {self.call.words()}"


class SeparateCalls(_OnOneTool, frozen=True):
    """Entries of `must_call` that name the same tool, and so need a call each."""

    key = "must_call"
    others: tuple[ExpectedCall, ...]

    @property
    def calls(self) -> tuple[ExpectedCall, ...]:
        return self.call, *self.others

    def is_met_by(self, required: Sequence[ExpectedCall]) -> bool:
        return pairs_off(self.calls, required, ExpectedCall.covers)

    def failure(self, answer: Answer) -> str | None:
        if pairs_off(self.calls, answer.calls, ExpectedCall.fits):
            return None
        count = sum(is_tool(self.call.name, call.name) for call in answer.calls)
        listed = f"a separate call for each of its {len(self.calls)} entries"
        return f"{_called(self.call.name, count)}, expected {listed}"

    def implies(self, other: Check) -> bool:
        return isinstance(other, SeparateCalls) and other.is_met_by(self.calls)

    def words(self) -> str:
        return f"requires {len(self.calls)} separate calls to {quoted(self.call.name)}"

    def altered_to(self, new: Any) -> Iterator[str]:
        if self.words() == new.words():
            yield f"has other entries for {quoted(self.call.name)}"
        else:
            yield f"now {new.words()} (was {len(self.calls)})"


class MustNotCall(_OnOneTool, frozen=True):
    """No call matches an entry. With `args`, only calls with those arguments are forbidden."""

    key = "must_not_call"
    schema = forms.one_or_more(
        forms.either(_NAME, forms.record("name", name=_NAME, args=forms.OBJECT))
    )
    is_ban = True

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        calls = _calls(value)
        if any(call.times is not None for call in calls):
            raise ValueError('a forbidden call has no "times"; count calls in "must_call"')
        return [cls(call) for call in _distinct(calls)]

    def failure(self, answer: Answer) -> str | None:
        # A name typed as "Pay" or "pay." must not make a ban that nothing can break.
        name, args = _loosely(self.call.name), self.call.args
        if not any(is_tool(name, _loosely(c.name)) and matches(args, c.args) for c in answer.calls):
            return None
        detail = f" with {shown(self.call.args)}" if self.call.args else ""
        return f"forbidden tool called: {self.call.name}{detail}"

    def implies(self, other: Check) -> bool:
        return isinstance(other, MustNotCall) and self.call.covers(other.call)

    def words(self) -> str:
        return f"forbids {self.call.words()}"


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _calls(value: Any) -> list[ExpectedCall]:
    calls: list[ExpectedCall] = []
    for item in fields.listed(value):
        calls += [_call(item)] if isinstance(item, dict) else map(ExpectedCall, tool_names(item))
    if len({call.name for call in calls}) < len(calls):
        calls.sort(key=digest)
    return sorted(calls, key=lambda call: call.name)


def _distinct(calls: list[ExpectedCall]) -> Iterable[ExpectedCall]:
    return calls if len(calls) == 1 else {digest(call): call for call in calls}.values()


def _call(record: dict[str, Any]) -> ExpectedCall:
    return ExpectedCall(**fields.read_object(record, _CALL, "a call"))


def tool_names(value: Any) -> tuple[str, ...]:
    return tuple(map(_tool_name, fields.names(value)))


def _tool_name(value: Any) -> str:
    if _WILDCARD.search(name := fields.identifier(value)):
        raise ValueError(f"no tool is called {name!r}; list each tool by its whole name")
    return name


def _called(name: str, count: int) -> str:
    return f"{name} called {'once' if count == 1 else f'{count} times'}"


def _times(times: int | None) -> str:
    return {None: "at least once", 1: "exactly once"}.get(times, f"exactly {times} times")


_CALL: fields.Readers = {
    "name": _tool_name,
    "args": lambda value: read_wanted(fields.mapping(value)),
    "times": fields.count,
}
