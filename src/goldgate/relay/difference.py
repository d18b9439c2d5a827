"""What the model now sees: the first request of head's that the base did not make."""

import difflib
import json
from collections.abc import Iterator
from typing import Any

from goldgate.dialects.requests import ModelRequest, read_request
from goldgate.dialects.said import Said
from goldgate.records.answers import Answer, ModelCall
from goldgate.records.report import RequestDifference
from goldgate.records.secrets import Redactor
from goldgate.relay import clock
from goldgate.relay.sent import IDLE_FIELDS

_MOST_LINES, _WIDTH, _LEAD = 4, 160, 40
_IDS = ("previous_response_id", "thread")


def first_difference(base: Answer, head: Answer) -> RequestDifference | None:
    """None if the two made the same requests, or if the requests are not there to compare."""
    old, new = ([c for c in each.model_calls or () if c.asker == "agent"] for each in (base, head))
    if not old or not new:
        return None
    unmatched = []
    for number, call in enumerate(new, 1):
        if same := next((each for each in old if _is_same(each, call)), None):
            old.remove(same)
        else:
            unmatched.append((number, call))
    if not unmatched:
        return RequestDifference(len(new) + 1, "a call that is no longer made") if old else None
    number, call = unmatched[0]
    if not old:
        return RequestDifference(number, "a call that the base did not make")
    comparable = [each for each in old if each.request is not None]
    if call.request is None or not comparable:
        return None
    # Of calls made side by side, its counterpart is the one that it is most like.
    beside = [comparable[0], *(each for each in comparable[1:] if each.alongside)]
    parts = min((_differing(each, call) for each in beside), key=len)
    if not parts:
        return RequestDifference(number, "address, headers, attachments or order of tools")
    (part, before, after), *others = parts
    return RequestDifference(number, part, *_changed(before, after), tuple(o[0] for o in others))


def _is_same(one: ModelCall, other: ModelCall) -> bool:
    timeless = bool(one.timeless_digest) and one.timeless_digest == other.timeless_digest
    return timeless or one.digest == other.digest


def _differing(base: ModelCall, head: ModelCall) -> list[tuple[str, str, str]]:
    redactor = Redactor()
    old, new = (dict(_parts(read_request(redactor.record(each.request)))) for each in (base, head))
    shown = {*base.readings, *head.readings}
    # A tool that came or went is one difference, not one for each of its fields.
    gone = tuple(f"{name}: " for name in old.keys() ^ new.keys())
    return [
        (redactor.text(name), before, after)
        for name in {**old, **new}
        if not name.startswith(gone)
        for before, after in [_less_clock(old.get(name, ""), new.get(name, ""), shown)]
        if before != after
    ]


def _less_clock(before: str, after: str, shown: set[str]) -> tuple[str, str]:
    """A line that differs only in the time is given the same on both sides."""
    earlier = {clock.without(line, shown): line for line in before.split("\n")}
    lines = (earlier.get(clock.without(line, shown), line) for line in after.split("\n"))
    return before, "\n".join(lines)


def _parts(asked: ModelRequest) -> Iterator[tuple[str, str]]:
    yield "model", asked.model or ""
    yield "system prompt", asked.system
    for name, tool in asked.tools.items():
        yield f"tool `{name}`", name
        for key in (key for key in tool if key != "name"):
            label = "description" if key == "description" else f"`{key}`"
            yield f"tool `{name}`: {label}", _text(tool[key])
    names = {call.id: call.tool.name for said in asked.messages for call in said.calls}
    for number, said in enumerate(asked.messages, 1):
        yield f"message {number} ({said.role})", _spoken(said)
        for place, result in enumerate(said.results, 1):
            name = result.name or names.get(result.id, "")
            where = f"message {number}" + f", result {place}" * (len(said.results) > 1)
            yield f"result of {f'`{name}`' if name else 'a tool'} ({where})", result.text
    for key, value in asked.options.items():
        if key not in (*IDLE_FIELDS, *_IDS):
            yield f"`{key}`", _text(value)


def _spoken(said: Said) -> str:
    calls = (f"{call.tool.name}({json.dumps(call.tool.args)})" for call in said.calls)
    return "\n".join(filter(None, (said.text, *calls)))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)


def _changed(before: str, after: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    old, new = (text.split("\n") if text else [] for text in (before, after))
    gone: list[str] = []
    come: list[str] = []
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(
        None, old, new
    ).get_opcodes():
        if kind != "equal":
            olds, news = old[start:end][:_MOST_LINES], new[new_start:new_end][:_MOST_LINES]
            gone += (_cut(line, news[at : at + 1]) for at, line in enumerate(olds))
            come += (_cut(line, olds[at : at + 1]) for at, line in enumerate(news))
    return tuple(gone[:_MOST_LINES]), tuple(come[:_MOST_LINES])


def _cut(line: str, counterpart: list[str]) -> str:
    """A long line, from shortly before the place at which it parts from the other."""
    if len(line) <= _WIDTH:
        return line
    pairs = enumerate(zip(line, "".join(counterpart) + "\n", strict=False))
    start = max(0, next((at for at, (a, b) in pairs if a != b), len(line)) - _LEAD)
    return "…" * (start > 0) + line[start : start + _WIDTH] + "…" * (start + _WIDTH < len(line))
