"""What a dataset's column means: the field that its heading names, and what a cell adds to it.

A heading is read by its words. That of an expectation has a marker, which demands or bans, and a
subject: `expected` `tools`, `forbidden` `phrases`, `gold` `answer`.
"""

import re
from functools import lru_cache
from typing import Any

from goldgate.checks.output import read_phrases
from goldgate.checks.text import contains_banned_phrase, contains_phrase
from goldgate.config.fields import listed, names, snake_case
from goldgate.dialects.loose import Data, at, mapping, objects, string, unpack
from goldgate.dialects.messages import is_output_tool, last_turn, read_calls, read_parts
from goldgate.imports.promptfoo import assertions
from goldgate.imports.values import QUESTION_KEYS, messages_in
from goldgate.records.cases import as_text
from goldgate.suite.case_record import EXPECTED, KEYS, SPELLINGS, is_note
from goldgate.suite.formats.csv_cases import read_cell

UNCLEAR = "unclear"  # an expectation for which there is no field
NOTE = "meta"

INPUTS = ("input", "inputs", "messages", *QUESTION_KEYS)
OBSERVED_CALLS = ("tool_calls", "toolCalls", "tools_called")

_CHECKS = EXPECTED - {"scores", "state"}
# The words that mark a heading as an expectation.
_DEMAND = r"expect(ed|s|ations?)?|ideal|gold(en)?|correct|(ground_?)?truths?|required?|must|should"
_BAN = r"not|never|forbidden|banned|disallowed|prohibited|unexpected|excluded?s?"
_POINTER = r"references?|targets?"  # as often a note, such as `target_language`
_MARKERS = re.compile(rf"(?<![^_])({_DEMAND}|{_BAN}|{_POINTER})(?![^_])")
# The subjects that it may have.
_ANSWER_NOUN = r"answer|response|reply|output|result|completion"
_ANSWER = rf"((final|agent|assistant|bot|model)_)?({_ANSWER_NOUN})s?(_text)?|text|value|label"
_TOOLS = r"(tool|function)s?(_(call|use|name|used|called)s?)?|calls?|(tool_)?trajectory|steps"
_PHRASES = (
    r"((answer|response|output)_)?"
    r"((key_?)?(word|phrase|term)|substring|i?contain|include|mention)s?"
)
_FACTS = r"(key_)?(fact|point|claim)s?"
_CRITERIA = r"(\w+_)?(criteri(a|on)|rubrics?|guidelines?|grading_notes)"
# Whole headings.
_QUESTION = re.compile(
    r"((user|customer|human|test|eval)_)?"
    r"(question|query|prompt|input|utterance|instruction|request|message|problem|task)(_text)?"
)
_PART_OF_A_QUESTION = re.compile(
    r"choices|options|(\w+_)?history|system(_prompt|_message)?|files|images?|context"
    r"|instruction|input|question|query|conversation|dialog(ue)?"
)
_ID = re.compile(r"((test|case|test_case|eval|question|query|sample|example|task|q)_?)?id")
_ADK_TURN_KEYS = (
    *("user_content", "final_response", "intermediate_data", "rubrics"),
    *("query", "reference", "expected_tool_use"),  # its older format
)
_ABOUT_THE_AGENT = re.compile(
    r"(?i)\A((the )?(agent|assistant|bot|model|answer|response) )?(should|must) "
    r"|\b(should|must) (not )?call (the )?\W?\w+[_-]"
)
_BETWEEN_PHRASES = re.compile(r"[;|]|,(?!\d{3})")


@lru_cache(maxsize=4096)
def field_for(heading: str, is_expected: bool = False) -> str:
    """Return the field of a case that a heading stands for, or else UNCLEAR or NOTE.

    `is_expected` says that the heading is a key inside an expectation, so it needs no marker.
    """
    name = words(heading)
    if own := own_field(name):
        return UNCLEAR if own == "checks" or (is_expected and own not in EXPECTED) else own
    if _ID.fullmatch(name) and not is_expected:
        return "id"
    if re.fullmatch(f"{_CRITERIA}|expectations?", name):
        return "rubric"
    markers, subject = _MARKERS.findall(name), _subject(name)
    otherwise = UNCLEAR if is_expected or surely_expects(name) else NOTE
    if not markers and not is_expected and not re.fullmatch("i?contains|includes", name):
        # A cases file refuses what looks like a check, whether misspelt or another tool's.
        return otherwise if name in OBSERVED_CALLS or is_note(name, _CHECKS) else UNCLEAR
    if re.search(rf"(?<![^_])({_BAN})(?![^_])", name):
        by_subject, otherwise = {_TOOLS: "must_not_call", _PHRASES: "must_not_include"}, UNCLEAR
    else:
        # `expected` alone is the answer, but `required` or `correct` alone is as often a flag.
        needs_subject = re.search("require|must|should|correct", name)
        by_subject = {
            _TOOLS: "must_call",
            _PHRASES: "must_include",
            f"{_FACTS}|behaviou?rs?|outcomes?": "rubric",
            _ANSWER if needs_subject else f"({_ANSWER})?": "reference",
        }
    for pattern, field in by_subject.items():
        if re.fullmatch(pattern, subject):
            return field
    return otherwise


@lru_cache(maxsize=4096)
def words(heading: str) -> str:
    """Return a heading in snake case: `Expected Answer (optional)` gives `expected_answer`.

    A number is a word of its own, so `expected2` gives `expected_2`.
    """
    return "_".join(re.findall(r"[^\W\d_]+|\d+", snake_case(heading.partition(" (")[0])))


def own_field(heading: str) -> str | None:
    """Return the field of a case that has this very name, in any case or spelling; else None."""
    name = SPELLINGS.get(words(heading), words(heading))
    return name if name in KEYS else None


def inputs_among(row: Data) -> list[str]:
    """Return the heading of the row's question, or of each part of it; [] if none is known.

    There are several parts in promptfoo's tables, and in LangSmith's `input_*` columns.
    """
    if variables := promptfoo_variables(row):
        return [name for name in variables if not is_about_the_answer(name)] or variables
    named = {words(heading): heading for heading, value in row.items() if value is not None}
    names = (*INPUTS, "vars", *filter(_QUESTION.fullmatch, named))
    if found := [named[name] for name in names if name in named]:
        return [min(found, key=lambda heading: not row[heading])]
    return [heading for name, heading in named.items() if re.match("inputs?_", name)]


def promptfoo_variables(row: Data) -> list[str]:
    """Return the columns that a prompt may use, if the row is from a promptfoo table; else []."""
    if not any(heading.startswith("__expected") for heading in row):
        return []
    return [key for key in row if key[:2] != "__" and field_for(key) in (NOTE, "input")]


def surely_expects(heading: str) -> bool:
    """Return whether a heading can only be an expectation. `reference` could also be a note."""
    pattern = (
        rf"(?<![^_])({_DEMAND}|{_BAN}|assert|evaluators|final_session_state|{_CRITERIA})(?![^_])"
    )
    return bool(re.search(pattern, words(heading)))


def names_the_answer(heading: str) -> bool:
    """Return whether a heading's subject is the answer: `expected_output`, but not `expected`."""
    return bool(re.search(f"({_ANSWER})$", _subject(heading)))


def may_be_the_answer(heading: str) -> bool:
    """Return whether such a column is the right answer in some files, the agent's in others."""
    return bool(re.fullmatch(r"(final_)?(answer|response|output|solution|label)s?", words(heading)))


def is_part_of_the_question(heading: str) -> bool:
    """Return whether a heading such as `choices` may belong with the question."""
    return bool(_PART_OF_A_QUESTION.fullmatch(words(heading)))


def is_about_the_answer(heading: str) -> bool:
    """Return whether a heading names a remark, an answer or retrieved text, and so no input."""
    remark = r"note|comment|description|explanation|reason|rationale|why|purpose|intent|meta"
    return bool(
        re.search(rf"{remark}|retriev|cit(ed|ation)|reference|({_ANSWER_NOUN})s?$", words(heading))
    )


def is_a_conversation(heading: str, value: Any) -> bool:
    """Return whether a cell lists a conversation's turns. Older ADK files call it `data`."""
    turns = objects(value)
    is_named = re.fullmatch(r"turns|conversation|dialog(ue)?", words(heading))
    return bool(turns and (is_named or (heading == "data" and "expected_tool_use" in turns[0])))


def fields_for(field: str, heading: str, value: Any) -> Data:
    """Return the fields that a cell gives, once its column is known to be meant for `field`.

    Under `expected_tools`, "find;track" gives `{"must_call": ["find", "track"]}`. Raises ValueError
    if the cell does not fit.
    """
    if field == "reference":
        return _reference_fields(heading, value)
    if isinstance(value, str):
        value = read_cell(value, field)
    lists_phrases = re.search("(word|phrase|term)s$", words(heading))
    if field in ("must_call", "must_not_call"):
        if field == "must_call" and str(value).lower() == "none":
            return {"max_tool_calls": 0}
        value = _expected_calls(value)
    elif "include" in field and isinstance(value, str) and lists_phrases:
        value = [phrase.strip() for phrase in _BETWEEN_PHRASES.split(value) if phrase.strip()]
    elif field == "rubric" and (stated := _adk_rubric(value)):
        value = stated
    elif field == "rubric" and re.search(f"{_FACTS}$", words(heading)):
        # Alone, a fact would be true whatever the agent said.
        value = [f"The answer says that: {as_text(fact)}" for fact in listed(value)]
    return {field: value}


def require_unambiguous(heading: str, fields: Data) -> None:
    """Raise ValueError if a column may mean something else than the fields read from it."""
    demanded = [*fields.get("must_call", ()), *listed(fields.get("must_include", []))]
    if len(demanded) > 1 and not _demands_them_all(heading):
        raise ValueError("it lists several, and does not say whether all are needed")
    criteria = map(as_text, listed(fields.get("rubric", [])))
    if any(re.fullmatch(r"[\w-]+", criterion, re.ASCII) for criterion in criteria):
        raise ValueError("one word tells a judge too little")


def may_describe_the_answer(heading: str, fields: Data) -> bool:
    """Return whether the `reference` may describe an answer, as "Should refuse" does."""
    reference = as_text(fields.get("reference", ""))
    data = unpack(reference)
    if isinstance(data, list) or (isinstance(data, dict) and not names_the_answer(heading)):
        return True  # as often a set of conditions
    if "rubric" in fields and words(heading) == "expected":
        return True  # as often a summary of the criteria
    tools = (tool.name for _, tool in read_calls(fields.get("must_call")))
    names_a_tool = any(re.search("[_-]", name) and name in reference for name in tools)
    return names_a_tool or bool(_ABOUT_THE_AGENT.search(reference))


def is_a_missing_label(answer: Any, cells: Data) -> bool:
    """Return whether an answer is a label, such as "B" or 2, that none of the `choices` bears."""
    cell = at(cells, "choices", "options")
    choices = read_cell(cell, None) if cell and isinstance(cell, str) else cell
    if not isinstance(choices, list) or not re.fullmatch(r"[A-Za-z\d]", str(answer)):
        return False
    return not any(re.search(rf'(?i)(^\(?|"){answer}([.):"]|$)', as_text(c)) for c in choices)


def states_a_condition(heading: str, value: Any) -> bool:
    """Return whether a cell is a remark that sets a condition, such as "Accept 4 or 5"."""
    is_a_remark = re.search("(note|comment)s?$", words(heading))
    return bool(is_a_remark and re.search(r"(?i)\b(should|must|accept|match)", as_text(value)))


def parts_of_numbers(fields: Data) -> list[str]:
    """Return the demanded phrases that the reference has only inside a number: 52 in 52,597.

    They pass another tool's plain search, but `must_include` matches numbers whole.
    """
    reference = as_text(fields.get("reference", ""))
    demanded = [phrase.text for phrase in read_phrases(fields.get("must_include", []))]
    return [
        each
        for each in demanded
        if contains_banned_phrase(reference, each) and not contains_phrase(reference, each)
    ]


def adk_turn(turn: Data) -> tuple[Data, Data]:
    """Return the fields for one turn of an ADK eval case, and the keys that they leave out."""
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
        "must_call": _expected_calls(calls or []),
        "rubric": _adk_rubric(turn.get("rubrics")),
        "call_order": order if len(order) > 1 else None,
    }
    fields = {key: value for key, value in fields.items() if value}
    rest = {key: value for key, value in turn.items() if words(key) not in _ADK_TURN_KEYS}
    rest["intermediate_responses"] = at(turn, "intermediateData.intermediateResponses")
    if calls is not None:
        fields["max_tool_calls"] = len(order)  # ADK allows no other calls than those listed
    return fields, rest


def assertion_fields(given: Any) -> Data:
    """Return the fields for a promptfoo assertion.

    Raises ValueError if it has no equivalent, or cannot be read without promptfoo's config.
    """
    is_plain = string(given, "type") and not re.search(r"\{\{|file://", as_text(given))
    if not is_plain or given.get("weight") == 0 or not (checks := assertions.checks_for(given)):
        raise ValueError(f"the assertion {string(given, 'type')} needs `goldgate import promptfoo`")
    fields: Data = {}
    for key, value in checks:
        assertions.add_check(fields, key, value)
    return fields


def evaluator_fields(given: Any, expected: Any) -> Data:
    """Return the fields for a pydantic-evals evaluator, or raise ValueError if there are none.

    `given` is its name, or an object of its name and arguments. `expected` is the
    `expected_output`.
    """
    name, value = given, None
    if isinstance(given, dict):
        name, value = next(iter(given.items()), ("", None))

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


def _subject(heading: str) -> str:
    """Return a heading without its markers: `expected_tools` gives `tools`."""
    return words(_MARKERS.sub("", words(heading)))


def _demands_them_all(heading: str) -> bool:
    """Return whether a heading demands all of its list. `expected_keywords` may mean any one."""
    return bool(re.search(r"must|require|(tools|calls|use|trajectory|steps)$", words(heading)))


def _reference_fields(heading: str, value: Any) -> Data:
    """Return the `reference` in a cell. An assistant's message also gives its tool calls."""
    if messages := messages_in(value):
        said = last_turn(messages)
        calls = [{"name": tool.name, "args": tool.args} for _, tool in said.calls]
        return {"reference": said.text.strip(), "must_call": _expected_calls(calls)}
    # Under these headings, a list holds several answers of which any will do.
    if re.search(r"(ideal|targets?|answers|truths|references)$", words(heading)):
        choices = read_cell(value, "input") if isinstance(value, str) else value
        if isinstance(choices, list) and not objects(choices):
            each = "".join(f"\n- {as_text(choice)}" for choice in choices)
            value = choices[0] if len(choices) == 1 else f"Any one of these:{each}"
    return {"reference": as_text(unpack(value)).strip()}


def _expected_calls(value: Any) -> list[Any]:
    """Return the entries for `must_call` in a list or a text. Raises ValueError for prose."""
    given = list(names(value.replace("|", ","))) if isinstance(value, str) else listed(value)
    tools = [tool for _, tool in read_calls(given)]
    if len(tools) < len(given) or any(" " in tool.name for tool in tools):
        raise ValueError("expected tools")
    made = [tool for tool in tools if not is_output_tool(tool.name)]
    return [{"name": tool.name, "args": tool.args} if tool.args else tool.name for tool in made]


def _adk_rubric(rubrics: Any) -> list[str]:
    """Return the statements in ADK's `rubrics`, or [] for any other value."""
    return list(filter(None, (string(r, "rubricContent.textProperty") for r in objects(rubrics))))
