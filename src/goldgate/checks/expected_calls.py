"""A tool call as a case describes it."""

import json
import re
from collections.abc import Iterable
from typing import Any

from msgspec import UNSET, Struct, field

from goldgate.checks.matching import matches, narrows, read_wanted
from goldgate.checks.quoting import quoted
from goldgate.config import fields
from goldgate.records.answers import ToolCall
from goldgate.records.cases import Ungradable, as_text
from goldgate.records.digest import digest

_IN_NO_NAME = re.compile(r"""[*|(\[\]{}"`“”]|^'""")
_AFTER_A_PREFIX = ("__", ".", "/", ":")


def is_tool(wanted: str, called: str) -> bool:
    """Clients put a server's name in front: `pay` is called as `mcp__shop__pay` or `shop.pay`."""
    if not called.endswith(wanted):
        return False
    prefix = called.removesuffix(wanted)
    return not prefix or prefix.endswith(_AFTER_A_PREFIX)


def result_matches(wanted: Any, result: str) -> bool:
    """Whether a tool's result matches as text or, if it is JSON, as data."""
    if matches(wanted, result):
        return True
    try:
        data = json.loads(result)
    except (ValueError, RecursionError):
        return False
    # Written anew, it has no needless escapes, such as those in "kb\/returns.md".
    return matches(wanted, data) or matches(wanted, as_text(data))


def require_results(calls: Iterable[ToolCall]) -> None:
    """Raises Ungradable unless the result of each call was seen."""
    for call in calls:
        if call.result is UNSET:
            raise Ungradable(
                f"what `{call.name}` returned was not seen; "
                'have the agent report its calls, each with its "result"'
            )


class ExpectedCall(Struct, frozen=True, omit_defaults=True):
    name: str
    args: dict[str, Any] = field(default_factory=dict)
    times: int | None = None
    result: Any = None  # None: any will do

    def is_made_by(self, call: ToolCall) -> bool:
        """Whether the call has this name and these arguments, whatever it returned."""
        return is_tool(self.name, call.name) and (not self.args or matches(self.args, call.args))

    def fits(self, call: ToolCall) -> bool:
        if not self.is_made_by(call):
            return False
        if self.result is None:
            return True
        return call.result is not UNSET and result_matches(self.result, call.result)

    def require_results(self, calls: Iterable[ToolCall]) -> None:
        """Raises Ungradable if a call might fit, but its result was not seen."""
        if self.result is not None:
            require_results(filter(self.is_made_by, calls))

    def covers(self, other: "ExpectedCall") -> bool:
        """Whether every call that fits the other fits this."""
        if self.result is not None and not narrows(other.result, self.result):
            return False
        return is_tool(self.name, other.name) and narrows(other.args, self.args)

    def words(self) -> str:
        args = f" with {quoted(self.args)}" if self.args else ""
        times = f" {how_often(self.times)}" if self.times else ""
        result = "" if self.result is None else f" for the result {quoted(self.result)}"
        return f"calling {quoted(self.name)}{args}{times}{result}"


def read_calls(value: Any) -> list[ExpectedCall]:
    calls: list[ExpectedCall] = []
    for item in fields.listed(value):
        calls += [_call(item)] if isinstance(item, dict) else map(ExpectedCall, tool_names(item))
    if len({call.name for call in calls}) < len(calls):
        calls.sort(key=digest)
    return sorted(calls, key=lambda call: call.name)


def distinct(calls: list[ExpectedCall]) -> Iterable[ExpectedCall]:
    return calls if len(calls) == 1 else {digest(call): call for call in calls}.values()


def _call(record: dict[str, Any]) -> ExpectedCall:
    return ExpectedCall(**fields.read_object(record, _CALL, "a call"))


def tool_names(value: Any) -> tuple[str, ...]:
    return tuple(map(_tool_name, fields.names(value)))


def can_be_a_name(text: str) -> bool:
    return not _IN_NO_NAME.search(text)


def _tool_name(value: Any) -> str:
    if not can_be_a_name(name := fields.identifier(value)):
        raise ValueError(f"no tool is called {name!r}; list each tool by its whole name")
    return name


def how_often(times: int | None) -> str:
    return {None: "at least once", 1: "exactly once"}.get(times, f"exactly {times} times")


_CALL: fields.Readers = {
    "name": _tool_name,
    "args": lambda value: read_wanted(fields.mapping(value)),
    "times": fields.count,
    "result": read_wanted,
}
