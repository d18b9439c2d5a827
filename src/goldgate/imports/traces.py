"""Reading a trace from its rows, however it was instrumented, and choosing traces by filters."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from goldgate.config.fields import listed
from goldgate.dialects import telemetry
from goldgate.dialects.agent_replies import Unreadable, read_value
from goldgate.dialects.loose import at, unpack
from goldgate.dialects.messages import Call, Message, is_output_tool, last_turn, read_calls
from goldgate.imports.columns import INPUTS, OBSERVED_CALLS, words
from goldgate.imports.datasets import EXCUSED, Example, FieldMap, example_of, paths_for
from goldgate.imports.values import first, gather, lookup, messages_in, stimulus_in, traced_argument
from goldgate.records.answers import ToolCall
from goldgate.records.cases import Stimulus

Row = dict[str, Any]

LEVELS = ("info", "warning", "error")

_ANSWERED = ("answer", "response", "completion", "reply", "result")
TRACE_ID = ("traceId", "trace_id", "context.trace_id")
# Where each part of a trace is looked for, unless `--map` says.
FIELDS: dict[str, tuple[str, ...]] = {
    "input": (*INPUTS, "request.messages", "request.input"),
    "context": (),
    "output": ("output", "outputs", *_ANSWERED, "actual_output"),
    "tool_calls": OBSERVED_CALLS,
    "id": (*TRACE_ID, "id", "request_id", "requestId"),
    "time": ("startTime", "start_time", "startTimeUnixNano", "start_time_unix_nano", "timestamp",
             "time", "created_at", "ts", "@timestamp"),
    "level": ("level", "levelname", "severity", "severityText", "status.status_code", "status",
              "status_code"),
    "tags": ("tags", "metadata.tags"),
}  # fmt: skip
_ERROR_WORDS = ("err", "fatal", "crit", "fail")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LATEST_SECONDS = 1e11  # the year 5138: a larger number counts something finer than seconds


@dataclass(frozen=True)
class LoggedTrace:
    """One request to the agent, from a span tree, a line of a log or a row of a dataset."""

    record: Row  # the row that holds the input, or would be expected to
    id: str | None
    time: datetime | None
    level: str  # the worst of its rows
    tags: frozenset[str]
    stimulus: Stimulus | None
    output: Any
    calls: list[ToolCall]
    example: Example | None  # the record, read as a row of a dataset


@dataclass(frozen=True)
class Filters:
    """Which traces the user asked for."""

    since: datetime | None = None
    until: datetime | None = None
    level: str | None = None  # this one or worse
    tags: tuple[str, ...] = ()  # any of them
    ids: tuple[str, ...] = ()

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels that pass the filter."""
        return LEVELS[LEVELS.index(self.level) :] if self.level else LEVELS

    def reason_to_skip(self, trace: LoggedTrace) -> str | None:
        """Return why a trace is not wanted, in words that follow "Left out 3"; else None."""
        if self.since or self.until:
            if trace.time is None:
                return "with no readable time (see --map time=PATH)"
            early = self.since and trace.time < self.since
            if early or (self.until and trace.time >= self.until):
                return "outside the time window"
        matches = (
            trace.level in self.levels
            and (not self.tags or not trace.tags.isdisjoint(self.tags))
            and (not self.ids or trace.id in self.ids)
        )
        return None if matches else "not matching the filters"


class _Step(NamedTuple):
    """One row of a trace."""

    row: Row
    time: datetime | None
    input: Any
    output: Any
    tool_run: tuple[str, Any] | None  # the tool's name and arguments, if the row is a tool's span
    by_library: bool  # its input is a library's arguments, not the application's


class TraceReader:
    """Reads traces. `mapped` has the user's own paths for any of FIELDS, or a case's fields."""

    def __init__(self, mapped: FieldMap = ()) -> None:
        self.mapped, self._mapping = mapped, dict(mapped)
        # The options whose path no row has had so far.
        self.unmatched = [(field, path) for field, path in mapped if field != EXCUSED]

    def read(self, rows: Sequence[Row]) -> LoggedTrace:
        """Return the trace that these rows make up."""
        every = sorted(map(self._step, rows), key=lambda s: s.time.timestamp() if s.time else 0)
        steps = [step for step in every if not step.tool_run] or every
        main, stimulus = self._question(steps)
        output, requested = self._output_and_calls(main, steps)
        executed = [] if "tool_calls" in self._mapping else _executed_calls(every, requested)
        id_ = self._field(main.row, "id")
        example = None if len(rows) > 1 else example_of(main.row, self.mapped)
        context = self._field(main.row, "context")
        if len(paths_for("input", self.mapped)) > 1 and any((main.input or {}).values()):
            stimulus = Stimulus(input=main.input, context=context)  # no part is a mere wrapper
        elif example and example.asked is not None and not example.is_logged:
            # A dataset's system prompt is part of the question.
            roles = ("system",) if example.expects else ()
            stimulus = stimulus_in(example.asked, context, roles)
        self._note_matches(rows, example)
        return LoggedTrace(
            record=main.row,
            id=None if id_ is None else str(id_),
            time=next((step.time for step in every if step.time), None),
            level=max(map(self._level, rows), key=LEVELS.index),
            tags=frozenset(tag for row in rows for tag in self._tags(row)),
            stimulus=stimulus,
            output=output,
            calls=[call for call in executed or requested if not is_output_tool(call.name)],
            example=example,
        )

    def _note_matches(self, rows: Sequence[Row], example: Example | None) -> None:
        """Take out of `unmatched` each `--map` option whose path this trace has."""
        columns = example.columns if example else []
        met = {words(name.rpartition("[].")[2]) for name, _ in columns}  # those of turns too
        self.unmatched = [
            (field, path)
            for field, path in self.unmatched
            if words(path) not in met and all(lookup(row, path) is None for row in rows)
        ]

    def _output_and_calls(self, main: _Step, steps: list[_Step]) -> tuple[Any, list[ToolCall]]:
        """Return the last output and the calls asked for. A root step's own come first."""
        replies = [self._reply(step) for step in steps]
        own_output, own_calls = self._reply(main) if _is_root(main.row) else (None, [])
        outputs = [output for output, _ in replies if output is not None]
        # Each layer of a framework records the same call again.
        calls = {call.id or id(call): call for _, made in replies for call in made}.values()
        requested = [ToolCall(tool.name, tool.args) for _, tool in own_calls or calls]
        return own_output or next(reversed(outputs), None), requested

    def _step(self, row: Row) -> _Step:
        given = telemetry.attributes(row)
        asked, said = self._field(row, "input"), self._field(row, "output")
        # A library's own list of messages is surer than the arguments that it was called with.
        if "input" not in self._mapping and (asked is None or at(given, "llm.input_messages")):
            asked = telemetry.span_input(given)
        if "output" not in self._mapping and said is None:
            said = telemetry.span_output(given)
        time, run = _read_time(self._field(row, "time")), telemetry.tool_run(row, given)
        return _Step(row, time, asked, said, run, bool(telemetry.span_kind(given)))

    def _field(self, row: Row, name: str) -> Any:
        """Return one of FIELDS from a row, by the user's path or else by the usual ones."""
        if name in self._mapping:
            if name in ("input", "context"):
                return gather(row, paths_for(name, self.mapped))
            return lookup(row, self._mapping[name])
        found = first(row, *FIELDS[name])
        if found is None and any(not key.islower() for key in row):  # a table's headings
            return first({words(key): cell for key, cell in row.items()}, *FIELDS[name])
        return found

    def _question(self, steps: list[_Step]) -> tuple[_Step, Stimulus | None]:
        """Return the step that holds the user's question, and that question if there is any.

        It is the outermost step with an input, unless that input is a library's bundle of
        arguments.
        """
        found = [
            (step, stimulus)
            for step in sorted(steps, key=lambda step: not _is_root(step.row))
            if (stimulus := stimulus_in(step.input, self._field(step.row, "context")))
        ]
        for step, stimulus in found:
            if isinstance(stimulus.question, str) or (_is_root(step.row) and not step.by_library):
                return step, stimulus
        return found[0] if found else (min(steps, key=lambda step: not _is_root(step.row)), None)

    def _reply(self, step: _Step) -> tuple[Any, list[Call]]:
        """Return what the agent said last in a step, and its tool calls since the last question."""
        output = traced_argument(step.output)
        listed_calls = read_calls(unpack(self._field(step.row, "tool_calls")))
        # A chat log keeps the reply in its input; a model's later calls only repeat earlier ones.
        before = last_turn(messages_in(step.input)) if _is_root(step.row) else Message()
        said = Message() if output is None else None
        with contextlib.suppress(Unreadable):
            said = said or read_value(output)
        if said is None:
            text = first(output, *_ANSWERED, "message", "text")
            return text if isinstance(text, str) else output, listed_calls or before.calls
        calls = before.calls + [call for call in said.calls if call not in before.calls]
        return said.text or before.text or None, listed_calls or calls

    def _level(self, row: Row) -> str:
        """Return a row's level as one of LEVELS."""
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


def typed_time(text: str) -> datetime:
    """Return the moment that a user typed: a time, or an age such as `24h`. Raises ValueError."""
    if age := re.fullmatch(r"(\d{1,4}) ?([mhdw])", text):
        return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
    if moment := _read_time(text):
        return moment
    raise ValueError("expected an age such as 90m, 24h or 7d, or a time such as 2027-01-31T09:00")


def _read_time(value: Any) -> datetime | None:
    """Return the moment in ISO 8601 (UTC by default) or Unix time in any unit; else None."""
    text = str(value).strip()
    try:
        if re.fullmatch(r"\d{9,19}(\.\d+)?", text):
            seconds = float(text)
            while seconds > _LATEST_SECONDS:
                seconds /= 1000
            return datetime.fromtimestamp(seconds, UTC)
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def _is_root(row: Row) -> bool:
    parents = (
        "parentObservationId",
        "parentSpanId",
        "parent_span_id",
        "parent_id",
        "parent_run_id",
    )
    return bool(row.get("isRootObservation")) or first(row, *parents) is None


def _executed_calls(steps: list[_Step], requested: list[ToolCall]) -> list[ToolCall]:
    """Return the calls that tools' spans record. `requested` supplies missing argument names."""
    calls: list[ToolCall] = []
    for name, args in filter(None, (step.tool_run for step in steps)):
        if isinstance(args, dict) and args.keys() == {"args", "kwargs"} and not args["args"]:
            args = args["kwargs"]
        if isinstance(args, dict) and args.keys() == {"input"}:
            args = args["input"]
        if not isinstance(args, dict):  # the one argument, without its name
            asked_for = (call for call in requested if call.name == name and call not in calls)
            args = next((call.args for call in asked_for), args)
        found = read_calls({"name": name, "args": args})
        calls += [tool for _, tool in found if tool not in calls[-1:]]  # one run, several spans
    return calls
