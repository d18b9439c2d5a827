"""Checks on the tools that the agent called: which, with what, in what order and how often."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from msgspec import UNSET, Struct, field

from goldgate.checks import forms
from goldgate.checks.matching import MISSING, matches, mismatches, narrows, pairs_off, read_wanted
from goldgate.checks.quoting import edits_to_data, quoted, shown
from goldgate.config import fields
from goldgate.records.answers import Answer, ToolCall
from goldgate.records.cases import Check, Ungradable, as_text
from goldgate.records.digest import digest

CALLS_A_TURN = 12  # the default limit, which catches an agent that loops

_NAME = {"type": "string"}

_NOT_IN_A_NAME = re.compile(r"""[*|(\[\]{}"`“”]|^'""")
_PREFIX_SEPARATORS = ("__", ".", "/", ":")


class ExpectedCall(Struct, frozen=True, omit_defaults=True):
    """A tool call as a case describes it."""

    name: str
    args: dict[str, Any] = field(default_factory=dict)
    times: int | None = None
    result: Any = None  # None: any will do

    def matches_arguments(self, call: ToolCall) -> bool:
        """Return whether the call has this name and these arguments, whatever it returned."""
        return is_tool(self.name, call.name) and (not self.args or matches(self.args, call.args))

    def fits(self, call: ToolCall) -> bool:
        """Return whether the call has this name, these arguments and this result."""
        if not self.matches_arguments(call):
            return False
        if self.result is None:
            return True
        return call.result is not UNSET and result_matches(self.result, call.result)

    def require_results(self, calls: Iterable[ToolCall]) -> None:
        """Raise Ungradable if a call might fit, but its result was not seen."""
        if self.result is not None:
            require_results(filter(self.matches_arguments, calls))

    def covers(self, other: "ExpectedCall") -> bool:
        """Return whether every call that fits `other` also fits this one."""
        if self.result is not None and not narrows(other.result, self.result):
            return False
        return is_tool(self.name, other.name) and narrows(other.args, self.args)

    def words(self) -> str:
        args = f" with {quoted(self.args)}" if self.args else ""
        times = f" {_how_often(self.times)}" if self.times else ""
        result = "" if self.result is None else f" for the result {quoted(self.result)}"
        return f"calling {quoted(self.name)}{args}{times}{result}"


class _ToolCheck(Check, frozen=True):
    call: ExpectedCall

    @property
    def needs_calls(self) -> bool:
        return True

    @property
    def needs_results(self) -> bool:
        return self.call.result is not None

    @property
    def tools(self) -> tuple[str, ...]:
        return (self.call.name,)

    @property
    def topic(self) -> object:
        return type(self), self.call.name

    def altered_to(self, new: "_ToolCheck") -> Iterator[str]:
        was, now = self.call, new.call
        call = f"the {'forbidden' if self.is_ban else 'required'} call to {quoted(was.name)}"
        yield from (f"{call} {words}" for words in edits_to_data(was.args, now.args))
        before, after = ({} if c.result is None else {"result": c.result} for c in (was, now))
        yield from (f"{call} {words}" for words in edits_to_data(before, after))
        if was.times != now.times:
            yield f"{call} is due {_how_often(now.times)} (was {_how_often(was.times)})"


class MustCall(_ToolCheck, frozen=True):
    """Each listed tool was called. One that is listed twice needs two calls."""

    key = "must_call"
    schema = forms.one_or_more(
        forms.either(
            _NAME, forms.record("name", name=_NAME, args=forms.OBJECT, times=forms.COUNT, result={})
        )
    )

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        checks: list[Check] = []
        for _, group in groupby(_read_expected_calls(value), lambda call: call.name):
            calls = list(group)
            checks += [_ban(each) if each.times == 0 else cls(each) for each in _distinct(calls)]
            if len(uncounted := [call for call in calls if call.times is None]) > 1:
                checks.append(SeparateCalls(uncounted[0], tuple(uncounted[1:])))
        return checks

    def failure(self, answer: Answer) -> str | None:
        wanted, count = self.call, sum(map(self.call.fits, answer.calls))
        if wanted.times or not count:
            wanted.require_results(answer.calls)
        if count and wanted.times in (None, count):
            return None
        if count:
            return f"{_times_called(wanted.name, count)}, expected {wanted.times}"
        if any(map(wanted.matches_arguments, answer.calls)):
            # Reasons are published and results are not, so this one cannot be quoted.
            return f"{wanted.name} returned another result, expected {shown(wanted.result)}"
        attempts = [call.args for call in answer.calls if is_tool(wanted.name, call.name)]
        if not attempts:
            return f"tool not called: {wanted.name}"
        nearest = min((list(mismatches(wanted.args, args)) for args in attempts), key=len)
        path, expected, given = nearest[0]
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


class SeparateCalls(_ToolCheck, frozen=True):
    """Entries of `must_call` that name the same tool, and so need a call each."""

    key = "must_call"
    others: tuple[ExpectedCall, ...]

    @property
    def calls(self) -> tuple[ExpectedCall, ...]:
        return self.call, *self.others

    def is_met_by(self, required: Sequence[ExpectedCall]) -> bool:
        """Return whether any answer that makes each of the `required` calls passes this check."""
        return pairs_off(self.calls, required, ExpectedCall.covers)

    def failure(self, answer: Answer) -> str | None:
        if pairs_off(self.calls, answer.calls, ExpectedCall.fits):
            return None
        for call in self.calls:
            call.require_results(answer.calls)
        count = sum(is_tool(self.call.name, call.name) for call in answer.calls)
        listed = f"a separate call for each of its {len(self.calls)} entries"
        return f"{_times_called(self.call.name, count)}, expected {listed}"

    def implies(self, other: Check) -> bool:
        return isinstance(other, SeparateCalls) and other.is_met_by(self.calls)

    def words(self) -> str:
        return f"requires {len(self.calls)} separate calls to {quoted(self.call.name)}"

    def altered_to(self, new: Any) -> Iterator[str]:
        if self.words() == new.words():
            yield f"has other entries for {quoted(self.call.name)}"
        else:
            yield f"now {new.words()} (was {len(self.calls)})"


class MustNotCall(_ToolCheck, frozen=True):
    """No call matches an entry. With `args`, only calls with those arguments are forbidden."""

    key = "must_not_call"
    schema = forms.one_or_more(
        forms.either(_NAME, forms.record("name", name=_NAME, args=forms.OBJECT))
    )
    is_ban = True

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        calls = _read_expected_calls(value)
        if any(call.times is not None for call in calls):
            raise ValueError('a forbidden call has no "times"; count calls in "must_call"')
        return [*map(_ban, _distinct(calls))]

    def failure(self, answer: Answer) -> str | None:
        # A slip in the name's spelling must not make a ban that nothing can break.
        name, args = _loose_name(self.call.name), self.call.args
        attempts = [call.args for call in answer.calls if is_tool(name, _loose_name(call.name))]
        if not any(matches(args, each, is_ban=True) for each in attempts):
            if answer.lacks_args and not all(attempts):
                raise Ungradable(
                    f"the arguments of {self.call.name} were not seen; "
                    'list each call as {"name": ..., "args": ...}'
                )
            return None
        detail = f" with {shown(self.call.args)}" if self.call.args else ""
        return f"forbidden tool called: {self.call.name}{detail}"

    def implies(self, other: Check) -> bool:
        return isinstance(other, MustNotCall) and self.call.covers(other.call)

    def words(self) -> str:
        return f"forbids {self.call.words()}"


class CallOrder(Check, frozen=True):
    """The tools were called in this order. Other calls may come between them."""

    key = "call_order"
    schema = forms.one_or_more({"type": "string"})
    names: tuple[str, ...]

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        return [cls(names)] if (names := _tool_names(value)) else []

    def failure(self, answer: Answer) -> str | None:
        called = [call.name for call in answer.calls]
        if self._is_subsequence_of(called):
            return None
        for name in self.names:
            if not any(is_tool(name, each) for each in called):
                return f"tool not called: {name}"
        return f"tools out of order: expected {', then '.join(self.names)}"

    def _is_subsequence_of(self, called: Iterable[str]) -> bool:
        remaining = iter(called)
        return all(any(is_tool(name, each) for each in remaining) for name in self.names)

    def implies(self, other: Check) -> bool:
        required = [ExpectedCall(name) for name in self.names]
        if isinstance(other, MustCall):
            return any(MustCall(call).implies(other) for call in required)
        if isinstance(other, SeparateCalls):
            return other.is_met_by(required)
        return isinstance(other, CallOrder) and other._is_subsequence_of(self.names)

    def words(self) -> str:
        return f"requires the order {', '.join(map(quoted, self.names))}"

    @property
    def needs_calls(self) -> bool:
        return True

    @property
    def tools(self) -> tuple[str, ...]:
        return self.names


class MaxToolCalls(Check, frozen=True):
    """There were at most this many tool calls. The default is 12 for each turn."""

    key = "max_tool_calls"
    schema = forms.COUNT
    limit: int
    is_default: bool = False

    @classmethod
    def read(cls, value: Any) -> list[Check]:
        return [cls(fields.count(value))]

    def failure(self, answer: Answer) -> str | None:
        count = len(answer.calls)
        return f"too many tool calls: {count}, limit {self.limit}" if count > self.limit else None

    def implies(self, other: Check) -> bool:
        return isinstance(other, MaxToolCalls) and self.limit <= other.limit

    def words(self) -> str:
        return f"limits tool calls to {self.limit}"

    def altered_to(self, new: "MaxToolCalls") -> list[str]:
        return [f"the limit on tool calls is now {new.limit} (was {self.limit})"]

    @property
    def needs_calls(self) -> bool:
        return not self.is_default


def is_tool(wanted: str, called: str) -> bool:
    """Return whether `called` names the tool `wanted`, with or without a server's prefix.

    Clients call `pay` as `mcp__shop__pay` or `shop.pay`.
    """
    if not called.endswith(wanted):
        return False
    prefix = called.removesuffix(wanted)
    return not prefix or prefix.endswith(_PREFIX_SEPARATORS)


def result_matches(wanted: Any, result: str) -> bool:
    """Return whether a tool's result matches as text or, if it is JSON, as data."""
    if matches(wanted, result):
        return True
    try:
        data = json.loads(result)
    except (ValueError, RecursionError):
        return False
    # Written anew, it has no needless escapes, such as those in "kb\/returns.md".
    return matches(wanted, data) or matches(wanted, as_text(data))


def require_results(calls: Iterable[ToolCall]) -> None:
    """Raise Ungradable unless the result of each call was seen."""
    for call in calls:
        if call.result is UNSET:
            raise Ungradable(
                f"what `{call.name}` returned was not seen; "
                'have the agent report its calls, each with its "result"'
            )


def can_be_a_name(text: str) -> bool:
    """Return whether a tool could have this name, unlike a wildcard or a quoted text."""
    return not _NOT_IN_A_NAME.search(text)


def _read_expected_calls(value: Any) -> list[ExpectedCall]:
    """Return the calls in a case's value, sorted so that their order there does not matter."""
    calls: list[ExpectedCall] = []
    for item in fields.listed(value):
        if isinstance(item, dict):
            calls.append(_read_call(item))
        else:
            calls += map(ExpectedCall, _tool_names(item))
    if len({call.name for call in calls}) < len(calls):
        calls.sort(key=digest)
    return sorted(calls, key=lambda call: call.name)


def _read_call(record: dict[str, Any]) -> ExpectedCall:
    return ExpectedCall(**fields.read_object(record, _CALL_READERS, "a call"))


def _tool_names(value: Any) -> tuple[str, ...]:
    return tuple(map(_tool_name, fields.names(value)))


def _tool_name(value: Any) -> str:
    if not can_be_a_name(name := fields.identifier(value)):
        raise ValueError(f"no tool is called {name!r}; list each tool by its whole name")
    return name


_CALL_READERS: fields.Readers = {
    "name": _tool_name,
    "args": lambda value: read_wanted(fields.mapping(value)),
    "times": fields.count,
    "result": read_wanted,
}


def _distinct(calls: list[ExpectedCall]) -> Iterable[ExpectedCall]:
    return calls if len(calls) == 1 else {digest(call): call for call in calls}.values()


def _how_often(times: int | None) -> str:
    return {None: "at least once", 1: "exactly once"}.get(times, f"exactly {times} times")


def _ban(call: ExpectedCall) -> MustNotCall:
    if call.result is not None:
        raise ValueError('a forbidden call has no "result"')
    return MustNotCall(ExpectedCall(call.name, call.args))


def _loose_name(name: str) -> str:
    """Return the name without case and separators: "payOut" and "pay-out." give "payout"."""
    folded = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
    return re.sub(r"[ -]|(?<!_)_(?!_)", "", folded)


def _times_called(name: str, count: int) -> str:
    return f"{name} called {'once' if count == 1 else f'{count} times'}"
