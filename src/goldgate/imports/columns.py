"""What the heading of a dataset's column says that it holds, going by its words.

An expectation's heading has a word that demands or bans, and a subject: `expected` `tools`,
`forbidden` `phrases`, `gold` `answer`.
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
from goldgate.imports.values import ASKED, messages_in
from goldgate.records.cases import as_text
from goldgate.suite.case_record import EXPECTED, KEYS, SPELLINGS, is_note
from goldgate.suite.formats.csv_cases import read_cell

UNCLEAR = "unclear"  # an expectation for which there is no field
NOTE = "meta"

INPUTS = ("input", "inputs", "messages", *ASKED)
OBSERVED_CALLS = ("tool_calls", "toolCalls", "tools_called")

_CHECKS = EXPECTED - {"scores", "state"}
_DEMAND = r"expect(ed|s|ations?)?|ideal|gold(en)?|correct|(ground_?)?truths?|required?|must|should"
_BAN = r"not|never|forbidden|banned|disallowed|prohibited|unexpected|excluded?s?"
_POINTER = r"references?|targets?"  # as often a note, such as `target_language`
_MARKS = re.compile(rf"(?<![^_])({_DEMAND}|{_BAN}|{_POINTER})(?![^_])")
_ANSWER_NOUN = r"answer|response|reply|output|result|completion"
_ANSWER = rf"((final|agent|assistant|bot|model)_)?({_ANSWER_NOUN})s?(_text)?|text|value|label"
_TOOLS = r"(tool|function)s?(_(call|use|name|used|called)s?)?|calls?|(tool_)?trajectory|steps"
_PHRASES = (
    r"((answer|response|output)_)?"
    r"((key_?)?(word|phrase|term)|substring|i?contain|include|mention)s?"
)
_FACTS = r"(key_)?(fact|point|claim)s?"
_CRITERIA = r"(\w+_)?(criteri(a|on)|rubrics?|guidelines?|grading_notes)"
_QUESTION = re.compile(
    r"((user|customer|human|test|eval)_)?"
    r"(question|query|prompt|input|utterance|instruction|request|message|problem|task)(_text)?"
)
_PART_OF_IT = re.compile(
    r"choices|options|(\w+_)?history|system(_prompt|_message)?|files|images?|context"
    r"|instruction|input|question|query|conversation|dialog(ue)?"
)
_ID = re.compile(r"((test|case|test_case|eval|question|query|sample|example|task|q)_?)?id")


@lru_cache(maxsize=4096)
def words(heading: str) -> str:
    """`Expected Answer (optional)` and `expectedAnswer` are both `expected_answer`."""
    return "_".join(re.findall(r"[^\W_]+", snake_case(heading.partition(" (")[0])))


def own_field(heading: str) -> str | None:
    """The field of a case that has this name."""
    name = SPELLINGS.get(words(heading), words(heading))
    return name if name in KEYS else None


@lru_cache(maxsize=4096)
def field_for(heading: str, is_expected: bool = False) -> str:
    """A field of a case, UNCLEAR or NOTE. `is_expected`: it stands inside an expectation."""
    name = words(heading)
    if own := own_field(name):
        return UNCLEAR if own == "checks" or (is_expected and own not in EXPECTED) else own
    if _ID.fullmatch(name) and not is_expected:
        return "id"
    if re.fullmatch(f"{_CRITERIA}|expectations?", name):
        return "rubric"
    marks, subject = _MARKS.findall(name), _subject(name)
    otherwise = UNCLEAR if is_expected or surely_expects(name) else NOTE
    if not marks and not is_expected and not re.fullmatch("i?contains|includes", name):
        # A cases file refuses what looks like a check, whether misspelt or another tool's.
        return otherwise if name in OBSERVED_CALLS or is_note(name, _CHECKS) else UNCLEAR
    if re.search(rf"(?<![^_])({_BAN})(?![^_])", name):
        bans = {_TOOLS: "must_not_call", _PHRASES: "must_not_include"}
        return next((field for each, field in bans.items() if re.fullmatch(each, subject)), UNCLEAR)
    demands = {
        _TOOLS: "must_call",
        _PHRASES: "must_include",
        f"{_FACTS}|behaviou?rs?|outcomes?": "rubric",
        _ANSWER if re.search("require|must|should|correct", name) else f"({_ANSWER})?": "reference",
    }
    return next((f for each, f in demands.items() if re.fullmatch(each, subject)), otherwise)


def surely_expects(heading: str) -> bool:
    """Whether it could not be a field of a log or of someone's notes, as `reference` could."""
    pattern = (
        rf"(?<![^_])({_DEMAND}|{_BAN}|assert|evaluators|final_session_state|{_CRITERIA})(?![^_])"
    )
    return bool(re.search(pattern, words(heading)))


def lists_facts(heading: str) -> bool:
    return bool(re.search(f"{_FACTS}$", words(heading)))


def demands_them_all(heading: str) -> bool:
    """Of a list under `expected_tool` or `expected_keywords`, any one may do."""
    return bool(re.search(r"must|require|(tools|calls|use|trajectory|steps)$", words(heading)))


def names_the_answer(heading: str) -> bool:
    """`expected_output` does. `expected` alone does not say what is expected."""
    return bool(re.search(f"({_ANSWER})$", _subject(heading)))


def _subject(heading: str) -> str:
    return words(_MARKS.sub("", words(heading)))


def may_be_the_answer(heading: str) -> bool:
    """Such a column holds the right answer in some files, and what the agent said in others."""
    return bool(re.fullmatch(r"(final_)?(answer|response|output|solution|label)s?", words(heading)))


def is_part_of_the_question(heading: str) -> bool:
    return bool(_PART_OF_IT.fullmatch(words(heading)))


def is_about_the_answer(heading: str) -> bool:
    """Whether a column is a remark, an answer, or what was retrieved: never the agent's input."""
    remark = r"note|comment|description|explanation|reason|rationale|why|purpose|intent|meta"
    return bool(re.search(rf"{remark}|retriev|reference|({_ANSWER_NOUN})s?$", words(heading)))


def is_a_conversation(heading: str, value: Any) -> bool:
    """Whether a column lists what a user says in turn. Older eval sets of ADK call it `data`."""
    turns = objects(value)
    is_named = re.fullmatch(r"turns|conversation|dialog(ue)?", words(heading))
    return bool(turns and (is_named or (heading == "data" and "expected_tool_use" in turns[0])))


def inputs_among(row: Data) -> list[str]:
    """The column that holds the question, or else LangSmith's: one for each key of the input."""
    if any(heading.startswith("__expected") for heading in row):  # promptfoo's prompt gets them all
        return [key for key in row if key[:2] != "__" and field_for(key) in (NOTE, "input")]
    named = {words(heading): heading for heading, value in row.items() if value is not None}
    names = (*INPUTS, "vars", *filter(_QUESTION.fullmatch, named))
    if found := [named[name] for name in names if name in named]:
        return [min(found, key=lambda heading: not row[heading])]
    return [heading for name, heading in named.items() if re.match("inputs?_", name)]


# What a dataset's cell expects, as fields of a case.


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
    if not is_plain or given.get("weight") == 0 or not (checks := assertions.checks_for(given)):
        raise ValueError(f"the assertion {string(given, 'type')} needs `goldgate import promptfoo`")
    fields: Data = {}
    for key, value in checks:
        assertions.join(fields, key, value)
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
