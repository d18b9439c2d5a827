"""What other tools' datasets expect: deepeval, pydantic-evals, OpenAI evals, LangSmith and ADK."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from goldgate.config.fields import listed, snake_case
from goldgate.dialects.loose import Data, at, mapping, objects, string, unpack
from goldgate.dialects.parts import read_calls, read_parts
from goldgate.dialects.said import is_output_tool, last_turn
from goldgate.imports.field_paths import first
from goldgate.imports.user_words import messages_in
from goldgate.records.cases import as_text

EXPECTED = (
    "expected", "expected_output", "expectedOutput", "expected_answer", "expected_response",
    "ideal", "reference", "reference_outputs", "ground_truth", "correct_answer",
)  # fmt: skip
EXPECTED_TOOLS = ("expected_tools", "expectedTools", "expected_tool_calls", "expected_tool_use")
_TOOLS_AMONG_OUTPUTS = (*EXPECTED_TOOLS, "tool_calls", "tools", "trajectory", "expected_steps")
_OF_AN_EXAMPLE = ("dataset_id", "example_id", "split", "metadata.dataset_split")
_OF_A_RUN = ("run_type", "trace_id", "traceId", "start_time", "timestamp", "time", "ts", "level")


@dataclass
class Example:
    """A record that says what should happen, as fields of a case."""

    fields: Data
    name: str = ""
    gaps: list[str] = field(default_factory=list)  # why it has to stay a draft
    is_logged: bool = False  # a trace, in which a key such as `reference` may mean anything

    @property
    def has_question(self) -> bool:
        return not self.fields.keys().isdisjoint(("input", "turns", "user"))


def examples_in(record: Data) -> Iterator[Data]:
    """The examples in a whole dataset, or else the record."""
    if cases := objects(record.get("cases")):  # pydantic-evals
        shared = listed(record.get("evaluators") or [])
        yield from ({**c, "evaluators": shared + listed(c.get("evaluators") or [])} for c in cases)
    elif inner := objects(at(record, "evalCases", "goldens", "examples")):
        yield from [record] if at(record, "input", "inputs", "messages") else inner
    elif isinstance(record.get("item"), dict) and record.keys() <= {"item", "sample"}:
        yield record["item"]
    else:
        yield record


def from_columns(row: Data) -> Data:
    """LangSmith's CSV has a column for each key: `input_question`, `output_answer`."""
    record: Data = {}
    row = {snake_case(column): cell for column, cell in row.items()}
    for column, cell in row.items():
        side, _, key = column.partition("_")
        if key and side in ("input", "output") and "input" not in row:
            record.setdefault("inputs" if side == "input" else "reference_outputs", {})[key] = cell
        else:
            record[column] = cell
    return record


def example_of(row: Data, expected: Any, tools: Any) -> Example | None:
    example = Example(
        {}, string(row, "evalId", "name", "id"), is_logged=bool(first(row, *_OF_A_RUN))
    )
    turns = objects(at(row, "conversation", "data"))
    if any(at(turn, "userContent", "expected_tool_use") is not None for turn in turns):
        script = list(map(_adk_turn, turns))
        example.fields = script[0] if len(script) == 1 else {"turns": script}
    elif "expected_tool_use" in row:
        example.fields = _adk_turn(row)
    elif goal := string(row, "scenario", "conversationScenario.conversationPlan"):
        example.fields = _simulated(row, goal)
    if not example.fields:
        if expected is None and "inputs" in row and not example.is_logged:
            expected = first(row, "outputs")
            if expected is not None and not first(row, *_OF_AN_EXAMPLE):
                example.gaps.append("its `outputs` may be what was observed, not what is right")
        example.fields = _expecting(unpack(expected), unpack(tools), "ideal" in row)
    if state := at(row, "sessionInput.state", "initial_session.state"):
        example.fields["context"] = state
    if rubric := _adk_rubric(row):
        example.fields["rubric"] = listed(example.fields.get("rubric") or []) + rubric
    if at(row, "finalSessionState"):
        example.gaps.append("for `final_session_state`, write `state` and an `after` hook")
    for evaluator in listed(row.get("evaluators") or []):
        _add_evaluator(evaluator, expected, example)
    return example if example.fields or example.gaps else None


def _expecting(expected: Any, tools: Any, any_of: bool) -> Data:
    calls = read_calls([n.strip() for n in tools.split(",")] if isinstance(tools, str) else tools)
    if messages := messages_in(expected):
        said = last_turn(messages)
        expected, calls = said.text, calls or said.calls
    elif isinstance(expected, dict):
        calls = calls or read_calls(first(expected, *_TOOLS_AMONG_OUTPUTS))
        rest = {k: v for k, v in expected.items() if not calls or k not in _TOOLS_AMONG_OUTPUTS}
        text = string(rest, "answer", "output", "response", "text", "result", *EXPECTED)
        expected = text if text and len(rest) == 1 else rest or None
    elif isinstance(expected, list) and any_of:
        choices = "".join(f"\n- {as_text(each)}" for each in expected)
        expected = expected[0] if len(expected) == 1 else f"Any one of these:{choices}"
    fields: Data = {"reference": "" if expected is None else as_text(expected).strip()}
    made = [tool for _, tool in calls if not is_output_tool(tool.name)]
    fields["must_call"] = [{"name": t.name, "args": t.args} if t.args else t.name for t in made]
    return {key: value for key, value in fields.items() if value}


def _adk_turn(turn: Data) -> Data:
    """ADK compares the whole sequence of calls, so no others are allowed."""
    steps = objects(at(turn, "intermediateData.invocationEvents"))
    made = [part for step in steps for part in objects(at(step, "content.parts"))]
    uses = at(turn, "intermediateData.toolUses", "expected_tool_use")
    calls = [mapping(part, "functionCall") for part in made] if steps else uses
    said = read_parts(at(turn, "finalResponse.parts")).text or turn.get("reference")
    asked = read_parts(at(turn, "userContent.parts"), "user").text or turn.get("query")
    fields = {"input": asked, **_expecting(said, calls, any_of=False)}
    fields |= {"rubric": rubric} if (rubric := _adk_rubric(turn)) else {}
    names = [tool.name for _, tool in read_calls(calls)]
    fields |= {"call_order": names} if len(names) > 1 else {}
    return fields if calls is None else fields | {"max_tool_calls": len(names)}


def _adk_rubric(holder: Data) -> list[str]:
    texts = (string(each, "rubricContent.textProperty") for each in objects(holder.get("rubrics")))
    return list(filter(None, texts))


def _simulated(row: Data, goal: str) -> Data:
    outcome = string(row, "expectedOutcome")
    opening = string(row, "conversationScenario.startingPrompt")
    if not outcome and not opening:
        return {}
    user = {"goal": " ".join(filter(None, (goal, string(row, "userDescription"))))}
    return {"user": user, "input": opening or None, "rubric": outcome or None}


def _add_evaluator(given: Any, expected: Any, example: Example) -> None:
    """One of pydantic-evals': a name, or a name with one argument or with named ones."""
    name, value = (
        next(iter(given.items()), ("", None)) if isinstance(given, dict) else (given, None)
    )
    fields = example.fields

    def argument(key: str) -> Any:
        return value.get(key, value) if isinstance(value, dict) else value

    if name == "EqualsExpected":
        fields |= {} if expected is None else {"equals": expected}
        if "rubric" not in fields:
            fields.pop("reference", None)
    elif name == "Equals" and "equals" not in fields:
        fields["equals"] = argument("value")
    elif name == "Contains" and isinstance(argument("value"), str):
        exact = at(value, "case_sensitive") is not False
        phrase = {"text": argument("value"), "case_sensitive": True} if exact else argument("value")
        fields.setdefault("must_include", []).append(phrase)
    elif name == "LLMJudge" and isinstance(argument("rubric"), str):
        fields.setdefault("rubric", []).append(argument("rubric"))
        fields |= {"reference": as_text(expected)} if expected else {}
    elif name == "MaxDuration" and isinstance(argument("seconds"), int | float):
        fields["max_seconds"] = argument("seconds")
    elif (name, argument("type_name")) != ("IsInstance", "str"):  # every answer is text
        example.gaps.append(f"the evaluator {name} has no equivalent")
