"""What a dataset's cell expects, as fields of a case."""

import re
from typing import Any

from goldgate.checks.output import read_phrases
from goldgate.checks.text import contains_banned_phrase, contains_phrase
from goldgate.config.fields import listed, names
from goldgate.dialects.loose import Data, at, mapping, objects, string, unpack
from goldgate.dialects.messages import is_output_tool, last_turn, read_calls, read_parts
from goldgate.imports.headings import demands_them_all, lists_facts, names_the_answer, words
from goldgate.imports.promptfoo import native_checks
from goldgate.imports.user_words import messages_in
from goldgate.records.cases import as_text
from goldgate.suite.formats.csv_cells import read_cell

_OF_AN_ADK_TURN = (
    *("user_content", "final_response", "intermediate_data", "rubrics"),
    *("query", "reference", "expected_tool_use"),  # its older format
)
_ABOUT_THE_AGENT = re.compile(
    r"(?i)\A((the )?(agent|assistant|bot|model|answer|response) )?(should|must) "
    r"|\b(should|must) (not )?call (the )?\W?\w+[_-]"
)
_BETWEEN_PHRASES = re.compile(r"[;|]|,(?!\d{3})")


def fields_for(field: str, heading: str, value: Any) -> Data:
    """From a column that has another name than its field. Raises ValueError if it is unclear."""
    if field == "reference":
        return _reference(heading, value)
    if isinstance(value, str):
        value = read_cell(value, field)
    if field in ("must_call", "must_not_call"):
        if field == "must_call" and str(value).lower() == "none":
            return {"max_tool_calls": 0}
        value = _calls(value)
    elif (
        "include" in field
        and isinstance(value, str)
        and re.search("(word|phrase|term)s$", words(heading))
    ):
        value = [phrase.strip() for phrase in _BETWEEN_PHRASES.split(value) if phrase.strip()]
    elif field == "rubric" and (stated := _adk_rubric(value)):
        value = stated
    elif field == "rubric" and lists_facts(heading):
        # Alone, a fact would be true whatever the agent said.
        value = [f"The answer says that: {as_text(fact)}" for fact in listed(value)]
    return {field: value}


def require_plain(heading: str, fields: Data) -> None:
    """Raises ValueError if the dataset's authors may have meant something else by the fields."""
    demanded = [*fields.get("must_call", ()), *listed(fields.get("must_include", []))]
    if len(demanded) > 1 and not demands_them_all(heading):
        raise ValueError("it lists several, of which any one may do")
    if any(
        re.fullmatch(r"[\w-]+", as_text(each), re.A) for each in listed(fields.get("rubric", []))
    ):
        raise ValueError("one word tells a judge too little")


def _reference(heading: str, value: Any) -> Data:
    if messages := messages_in(value):
        said = last_turn(messages)
        calls = [{"name": tool.name, "args": tool.args} for _, tool in said.calls]
        return {"reference": said.text.strip(), "must_call": _calls(calls)}
    if re.search(
        r"(ideal|targets?|answers|truths|references)$", words(heading)
    ):  # several answers, of which any will do
        choices = read_cell(value, "input") if isinstance(value, str) else value
        if isinstance(choices, list) and not objects(choices):
            each = "".join(f"\n- {as_text(choice)}" for choice in choices)
            value = choices[0] if len(choices) == 1 else f"Any one of these:{each}"
    return {"reference": as_text(unpack(value)).strip()}


def may_describe_the_answer(heading: str, fields: Data) -> bool:
    """Whether a case's reference may say what the agent should do, and be no answer itself."""
    reference = as_text(fields.get("reference", ""))
    data = unpack(reference)
    if isinstance(data, list) or (isinstance(data, dict) and not names_the_answer(heading)):
        return True  # as often a set of conditions
    if "rubric" in fields and words(heading) == "expected":
        return True  # as often a summary of the criteria
    tools = (tool.name for _, tool in read_calls(fields.get("must_call")))
    names_a_tool = any(re.search("[_-]", name) and name in reference for name in tools)
    return names_a_tool or bool(_ABOUT_THE_AGENT.search(reference))


def states_a_condition(heading: str, value: Any) -> bool:
    """Whether it is a remark such as "Accept 4 or 5", which the other columns may leave out."""
    is_a_remark = re.search("(note|comment)s?$", words(heading))
    return bool(is_a_remark and re.search(r"(?i)\b(should|must|accept|match)", as_text(value)))


def parts_of_numbers(fields: Data) -> list[str]:
    """The demands that the right answer meets in a plain search, but not here: 52 in 52,597."""
    reference = as_text(fields.get("reference", ""))
    demanded = [phrase.text for phrase in read_phrases(fields.get("must_include", []))]
    return [
        each
        for each in demanded
        if contains_banned_phrase(reference, each) and not contains_phrase(reference, each)
    ]


def _calls(value: Any) -> list[Any]:
    given = list(names(value.replace("|", ","))) if isinstance(value, str) else listed(value)
    tools = [tool for _, tool in read_calls(given)]
    if len(tools) < len(given) or any(" " in tool.name for tool in tools):
        raise ValueError("expected tools")
    made = [tool for tool in tools if not is_output_tool(tool.name)]
    return [{"name": tool.name, "args": tool.args} if tool.args else tool.name for tool in made]


def adk_turn(turn: Data) -> tuple[Data, Data]:
    """Its fields, and the keys that they leave out. ADK allows no other calls than those listed."""
    steps = objects(at(turn, "intermediateData.invocationEvents"))
    made = [part for step in steps for part in objects(at(step, "content.parts"))]
    uses = at(turn, "intermediateData.toolUses", "expected_tool_use")
    calls = list(filter(None, (mapping(part, "functionCall") for part in made))) if steps else uses
    said = read_parts(at(turn, "finalResponse.parts")).text or string(turn, "reference")
    asked = read_parts(at(turn, "userContent.parts"), "user").text or turn.get("query")
    order = [tool.name for _, tool in read_calls(calls)]
    fields = {
        "input": asked,
        "reference": said.strip(),
        "must_call": _calls(calls or []),
        "rubric": _adk_rubric(turn.get("rubrics")),
        "call_order": order if len(order) > 1 else None,
    }
    fields = {key: value for key, value in fields.items() if value}
    rest = {key: value for key, value in turn.items() if words(key) not in _OF_AN_ADK_TURN}
    rest["intermediate_responses"] = at(turn, "intermediateData.intermediateResponses")
    return fields if calls is None else fields | {"max_tool_calls": len(order)}, rest


def _adk_rubric(rubrics: Any) -> list[str]:
    return list(filter(None, (string(r, "rubricContent.textProperty") for r in objects(rubrics))))


def assertion_fields(given: Any) -> Data:
    """One of promptfoo's. Raises ValueError if it takes the config, or has no equivalent."""
    is_plain = string(given, "type") and not re.search(r"\{\{|file://", as_text(given))
    if not is_plain or given.get("weight") == 0 or not (checks := native_checks.checks_for(given)):
        raise ValueError(f"the assertion {string(given, 'type')} needs `goldgate import promptfoo`")
    fields: Data = {}
    for key, value in checks:
        native_checks.join(fields, key, value)
    return fields


def evaluator_fields(given: Any, expected: Any) -> Data:
    """One of pydantic-evals': a name, or a name with arguments. Raises ValueError for others."""
    name, value = (
        next(iter(given.items()), ("", None)) if isinstance(given, dict) else (given, None)
    )

    def argument(key: str) -> Any:
        return value.get(key, value) if isinstance(value, dict) else value

    if name == "EqualsExpected":
        return {"equals": expected}
    if name == "Equals":
        return {"equals": argument("value")}
    if name == "Contains" and isinstance(text := argument("value"), str):
        exact = at(value, "case_sensitive") is not False
        return {"must_include": [{"text": text, "case_sensitive": True} if exact else text]}
    if name == "LLMJudge" and isinstance(argument("rubric"), str):
        return {"rubric": [argument("rubric")]}
    if name == "MaxDuration" and isinstance(argument("seconds"), int | float):
        return {"max_seconds": argument("seconds")}
    if (name, argument("type_name")) == ("IsInstance", "str"):  # every answer is text
        return {}
    raise ValueError(f"the evaluator {name} has no equivalent")
