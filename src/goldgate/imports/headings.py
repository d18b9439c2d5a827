"""What the heading of a dataset's column says that it holds, going by its words.

An expectation's heading has a word that demands or bans, and a subject: `expected` `tools`,
`forbidden` `phrases`, `gold` `answer`.
"""

import re
from functools import lru_cache
from typing import Any

from goldgate.config.fields import snake_case
from goldgate.dialects.loose import Data, objects
from goldgate.imports.user_words import ASKED
from goldgate.suite.case_record import EXPECTED, KEYS, SPELLINGS
from goldgate.suite.unknown_keys import is_note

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
