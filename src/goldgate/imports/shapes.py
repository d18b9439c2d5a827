"""Where the common kinds of instrumentation keep each part of a trace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from goldgate.config.fields import listed
from goldgate.imports import chat_messages as messages
from goldgate.imports.field_paths import first, lookup, unpack
from goldgate.imports.times import read_time
from goldgate.records.answers import ToolCall
from goldgate.records.cases import Stimulus

Row = dict[str, Any]

LEVELS = ("info", "warning", "error")


def _gen_ai(*names: str) -> tuple[str, ...]:
    holders = ("attributes.", "", "metadata.attributes.")
    return tuple(f"{holder}gen_ai.{name}" for name in names for holder in holders)


_ASKED = ("question", "query", "user_message", "user_input", "prompt")
_ANSWERED = ("answer", "response", "completion", "reply", "result")
TRACE_ID = ("traceId", "trace_id", "context.trace_id")
FIELDS: dict[str, tuple[str, ...]] = {
    "input": (
        "input", "inputs", "messages", *_ASKED, "request.messages", "request.input",
        *_gen_ai("input.messages", "prompt"),
    ),
    "context": (),
    "output": ("output", "outputs", *_ANSWERED, *_gen_ai("output.messages", "completion")),
    "tool_calls": ("tool_calls", "toolCalls", "tools_called"),
    "id": (*TRACE_ID, "id", "request_id", "requestId"),
    "time": ("startTime", "start_time", "startTimeUnixNano", "timestamp", "time", "created_at",
             "ts", "@timestamp"),
    "level": ("level", "levelname", "severity", "severityText", "status.status_code", "status"),
    "tags": ("tags", "metadata.tags"),
}  # fmt: skip


@dataclass(frozen=True)
class Trace:
    record: Row  # the row that holds the input, or would be expected to
    id: str | None
    time: datetime | None
    level: str  # the worst of its rows
    tags: frozenset[str]
    stimulus: Stimulus | None
    output: Any
    calls: list[ToolCall]


class Shapes:
    """Reads traces. `mapping` gives the user's own path for any of FIELDS."""

    def __init__(self, mapping: Mapping[str, str]) -> None:
        self._mapping = mapping
        self.unmatched = dict(mapping)  # those that no row has had so far

    def trace(self, rows: Sequence[Row]) -> Trace:
        timed = [(read_time(self._field(row, "time")), row) for row in rows]
        timed.sort(key=lambda pair: pair[0].timestamp() if pair[0] else 0)
        rows = [row for _, row in timed]
        steps = [row for row in rows if not _tool_name(row)] or rows
        roots_first = sorted(steps, key=lambda row: not _is_root(row))
        asked = ((row, stimulus) for row in roots_first if (stimulus := self._stimulus(row)))
        main, stimulus = next(asked, (roots_first[0], None))
        replies = [self._reply(row) for row in steps]
        own_output, own_calls = self._reply(main) if _is_root(main) else (None, [])
        outputs = [output for output, _ in replies if output is not None]
        calls = [call for _, made in replies for call in made]
        executed = [] if "tool_calls" in self._mapping else _executed(rows)
        id_ = self._field(main, "id")
        return Trace(
            record=main,
            id=None if id_ is None else str(id_),
            time=next((time for time, _ in timed if time), None),
            level=max(map(self._level, rows), key=LEVELS.index),
            tags=frozenset(tag for row in rows for tag in self._tags(row)),
            stimulus=stimulus,
            output=own_output or next(reversed(outputs), None),
            calls=executed or own_calls or calls,
        )

    def _field(self, row: Row, name: str) -> Any:
        if name not in self._mapping:
            return first(row, *FIELDS[name])
        value = lookup(row, self._mapping[name])
        if value is not None:
            self.unmatched.pop(name, None)
        return value

    def _stimulus(self, row: Row) -> Stimulus | None:
        given, context = _unwrap(self._field(row, "input"), _ASKED), self._field(row, "context")
        turns = messages.turns(given)
        if not turns:
            blank = given in (None, [], {}) or (isinstance(given, str) and not given.strip())
            return None if blank else Stimulus(input=given, context=context)
        # The system prompt and the tool results are the agent's own business.
        said = [
            {"role": turn.role, "content": turn.text}
            for turn in turns[: _after_question(turns)]
            if turn.text and turn.role in ("user", "assistant")
        ]
        if len(said) == 1:
            return Stimulus(input=said[0]["content"], context=context)
        return Stimulus(messages=said, context=context) if said else None

    def _reply(self, row: Row) -> tuple[Any, list[ToolCall]]:
        """What the agent said last and the tools that it asked for, after the last question."""
        output = _unwrap(self._field(row, "output"), _ANSWERED)
        asked, replied = messages.turns(self._field(row, "input")), messages.turns(output)
        calls = messages.tool_calls(self._field(row, "tool_calls"))
        if isinstance(text := first(output, "output", *_ANSWERED), str):  # beside other keys
            return text, calls or messages.tool_calls(first(output, "tool_calls"))
        # A chat log keeps the reply in its input; a model's later calls only repeat earlier ones.
        turns = asked + replied if _is_root(row) else replied
        since = turns[_after_question(turns) :]
        texts = [turn.text for turn in since if turn.role == "assistant" and turn.text]
        calls = calls or [call for turn in since for call in turn.calls]
        if output is not None and not replied:
            return output, calls
        return next(reversed(texts), None), calls

    def _level(self, row: Row) -> str:
        given = self._field(row, "level")
        if isinstance(given, dict):  # an OpenTelemetry status
            given = "error" if given.get("code") == 2 else given.get("code")
        if isinstance(given, int):  # an HTTP status, or a level as pino numbers them
            tens = given // 100 if given >= 100 else given // 10
            given = "error" if tens >= 5 else "warning" if tens == 4 else "info"
        word = str(given).lower()
        if first(row, "error", "exception") or any(w in word for w in _ERROR_WORDS):
            return "error"
        return "warning" if "warn" in word else "info"

    def _tags(self, row: Row) -> list[str]:
        given = unpack(self._field(row, "tags"))
        tags = given.split(",") if isinstance(given, str) else listed(given or [])
        return [str(tag).strip() for tag in tags]


_ERROR_WORDS = ("err", "fatal", "crit", "fail")


def _is_root(row: Row) -> bool:
    parents = ("parentObservationId", "parentSpanId", "parent_span_id", "parent_id")
    return bool(row.get("isRootObservation")) or first(row, *parents) is None


def _tool_name(row: Row) -> Any:
    """The tool, if this row records the running of one."""
    return first(row, *_gen_ai("tool.name")) or (row.get("type") == "TOOL" and row.get("name"))


def _executed(rows: Sequence[Row]) -> list[ToolCall]:
    calls = []
    for row in rows:
        args = unpack(first(row, *_gen_ai("tool.call.arguments"), "input"))
        if _is_decorated(args) and not args["args"]:
            args = args["kwargs"]
        calls += messages.tool_calls({"name": _tool_name(row), "args": args})
    return calls


def _is_decorated(value: Any) -> bool:
    """Whether it is how a tracing decorator records a function's arguments."""
    return isinstance(value, dict) and value.keys() == {"args", "kwargs"}


def _after_question(turns: list[messages.Turn]) -> int:
    asked = (index + 1 for index, turn in enumerate(turns) if turn.role == "user" and turn.text)
    return max(asked, default=0)


def _unwrap(value: Any, names: tuple[str, ...]) -> Any:
    """The one value inside a decorated function's arguments, or inside `{"question": ...}`."""
    value = unpack(value)
    if _is_decorated(value):
        args, named = listed(value["args"] or []), value["kwargs"] or {}
        given = [*args, *(named.values() if isinstance(named, dict) else [named])]
        value = given[0] if len(given) == 1 else value if args else named
    if isinstance(value, dict) and len(value) == 1:
        return first(value, *names, "input", "output", "message", "text") or value
    return value
