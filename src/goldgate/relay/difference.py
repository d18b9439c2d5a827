"""Finding the first difference between the model requests of two answers."""

import difflib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from goldgate.dialects.loose import mapping
from goldgate.dialects.messages import Message, calls_with_results
from goldgate.dialects.requests import ModelRequest, read_request
from goldgate.records.answers import Answer, ModelCall
from goldgate.records.report import RequestDifference
from goldgate.records.secrets import Redactor, without_passwords
from goldgate.relay.tape import HEADERS

_MOST_LINES, _WIDTH, _LEAD = 4, 160, 40
_SIDE_BY_SIDE = 8
_IDS = ("previous_response_id", "previous_interaction_id", "thread")
_TOKEN = re.compile(r"[\w.:+-]+|\W")  # a time, a number or an id is one
_MOST_TOKENS = 20_000  # of a text that is compared word by word


def first_difference(
    base: Answer, head: Answer, again: Answer | None = None
) -> RequestDifference | None:
    """Return the first request of head's that the base did not make, and how it differs.

    It is None if the two made the same requests, or if the requests are not there to compare.
    `again` is the base's second go at the same replies. What differs there too is left out, or is
    marked `by_chance` if nothing else differs.
    """
    old, new = base.agent_calls, head.agent_calls
    if not old or not new:
        return None
    unmatched = []
    for number, call in enumerate(new, 1):
        if same := next((each for each in old if each.digest == call.digest), None):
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
    # Calls may have been made side by side, so its counterpart is the one that it is most like.
    like, parts = _nearest(comparable, call)
    if not parts:
        return RequestDifference(number, "address, attachments or order of tools")
    steady = parts
    if twins := [each for each in (again.agent_calls if again else ()) if each.request is not None]:
        varied = {name: text for name, text, _ in _nearest(twins, like)[1]}
        steady = [
            (name, was, _less_chance(was, varied.get(name, was), now)) for name, was, now in parts
        ]
        steady = [(name, was, now) for name, was, now in steady if name not in varied or was != now]
    (part, before, after), *others = steady or parts
    names = tuple(other[0] for other in others)
    return RequestDifference(number, part, *_changed(before, after), names, by_chance=not steady)


def changed_result(base: Sequence[Answer], head: Answer) -> RequestDifference | None:
    """Return the first tool result of head's that differs from two of the base's for that call.

    It needs no replay, so it sees past a request that differs by chance.
    """
    known = [_results(answer) for answer in base]
    for (name, args), (number, text) in _results(head).items():
        olds = [own[name, args][1] for own in known if (name, args) in own]
        if olds[1:] and text not in olds:
            other = next((each for each in olds if each != olds[0]), olds[0])
            if (after := _less_chance(olds[0], other, text)) != olds[0]:
                return RequestDifference(number, f"result of `{name}`", *_changed(olds[0], after))
    return None


def _results(answer: Answer) -> dict[tuple[str, str], tuple[int, str]]:
    """Return each tool result and the first model call to be sent it, by name and arguments."""
    found: dict[tuple[str, str], tuple[int, str]] = {}
    for number, call in enumerate(answer.agent_calls, 1):
        for tool in calls_with_results(
            read_request(Redactor().record(call.request or {})).messages
        ):
            if isinstance(tool.result, str):
                key = tool.name, json.dumps(tool.args, sort_keys=True)
                found.setdefault(key, (number, tool.result))
    return found


def _less_chance(before: str, again: str, after: str) -> str:
    """Return `after`, with the words of `before` put back where `again` differs from them too."""
    old, twin, new = (_TOKEN.findall(text) for text in (before, again, after))
    if before == again:
        return after
    if max(map(len, (old, twin, new))) > _MOST_TOKENS:
        return before
    edits = difflib.SequenceMatcher(None, old, twin).get_opcodes()
    varying = {at for kind, start, end, *_ in edits if kind != "equal" for at in range(start, end)}
    kept: list[str] = []
    for _, start, end, *span in difflib.SequenceMatcher(None, old, new).get_opcodes():
        is_chance = start < end and varying.issuperset(range(start, end))
        kept += old[start:end] if is_chance else new[slice(*span)]
    return "".join(kept)


def _nearest(
    calls: Sequence[ModelCall], to: ModelCall
) -> tuple[ModelCall, list[tuple[str, str, str]]]:
    """Return the call with the fewest parts that differ, and those parts."""
    found = ((each, _differing(each, to)) for each in calls[:_SIDE_BY_SIDE])
    return min(found, key=lambda each: len(each[1]))


def _differing(base: ModelCall, head: ModelCall) -> list[tuple[str, str, str]]:
    """Return each part that differs: its name, and its text on either side."""
    redactor = Redactor()
    old, new = (dict(_parts(read_request(redactor.record(each.request)))) for each in (base, head))
    # A tool that came or went is one difference, not one for each of its fields.
    gone = tuple(f"{name}: " for name in old.keys() ^ new.keys())
    parts = [
        (redactor.text(name), old.get(name, ""), new.get(name, ""))
        for name in {**old, **new}
        if not name.startswith(gone) and old.get(name, "") != new.get(name, "")
    ]
    before, after = (mapping(each.request, HEADERS).items() for each in (base, head))
    headers = sorted({name for name, _ in before ^ after}) if HEADERS in base.request else []
    return parts + [(f"header `{name}`", "", "") for name in headers]


def _parts(asked: ModelRequest) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of each part of a request."""
    yield "model", asked.model or ""
    yield "system prompt", asked.system
    for name, tool in asked.tools.items():
        yield f"tool `{name}`", name
        for key in (key for key in tool if key != "name"):
            label = "description" if key == "description" else f"`{key}`"
            yield f"tool `{name}`: {label}", _text(tool[key])
    names = {call.id: call.tool.name for message in asked.messages for call in message.calls}
    for number, message in enumerate(asked.messages, 1):
        role = (
            message.role if message.role in ("user", "assistant", "tool") else f"`{message.role}`"
        )
        yield f"message {number} ({role})", _message_text(message)
        for place, result in enumerate(message.results, 1):
            name = result.name or names.get(result.id, "")
            where = f"message {number}" + f", result {place}" * (len(message.results) > 1)
            yield f"result of {f'`{name}`' if name else 'a tool'} ({where})", result.text
    for key, value in asked.options.items():
        if key not in (HEADERS, *_IDS):
            yield f"`{key}`", _text(value)


def _message_text(message: Message) -> str:
    calls = (f"{call.tool.name}({json.dumps(call.tool.args)})" for call in message.calls)
    return "\n".join(filter(None, (message.text, *calls)))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1)


def _changed(before: str, after: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the first few lines that have gone, and the first few that have come."""
    old, new = (without_passwords(text).split("\n") if text else [] for text in (before, after))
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
    """Return a long line from shortly before the place at which it parts from the other."""
    if len(line) <= _WIDTH:
        return line
    pairs = enumerate(zip(line, "".join(counterpart) + "\n", strict=False))
    start = max(0, next((at for at, (a, b) in pairs if a != b), len(line)) - _LEAD)
    return "…" * (start > 0) + line[start : start + _WIDTH] + "…" * (start + _WIDTH < len(line))
