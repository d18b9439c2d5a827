"""Turning one record, from a file of any format, into a case.

A key that is no field of a case becomes a note in `meta`. The end of this file tells such a note
from a misspelt field or another tool's check, which is refused.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from msgspec import json
from msgspec.structs import replace

from goldgate.checks.calls import CALLS_A_TURN, MaxToolCalls
from goldgate.checks.registry import CHECKS
from goldgate.checks.scores import is_written_as_scores, read_scores
from goldgate.config import fields
from goldgate.config.fields import Readers, likely_meant, read_each, snake_case
from goldgate.records.cases import Case, Check, Expectation, SimulatedUser, Stimulus, as_text

_NO_CHECKS = Expectation()


def read_case(record: dict[str, Any], shared: Expectation = _NO_CHECKS) -> Case:
    """Return the case that a record describes, or raise ValueError with the cause.

    `shared` holds the suite's own checks, which are added to the case's.
    """
    known, notes = _fields_and_notes(record)
    own, given = read_each(known, _DESCRIPTIVE), read_each(known, _STIMULUS)
    if "id" not in own:
        raise ValueError(f'the case has no "id"{_note_hint("id", notes)}')
    script = given.pop("turns", [])
    stimulus = Stimulus(turns=tuple(said for said, _ in script) or None, **given)
    _require_one_input(stimulus, notes)
    expectation = _read_expectation(known, tuple(expected for _, expected in script))
    if shared is not _NO_CHECKS:
        expectation = _with_shared(expectation, shared)
    if not expects_something(expectation) and not own.get("draft"):
        advice = _note_hint("reference", notes) or '; add a check or a rubric, or "draft": true'
        raise ValueError(f"the case expects nothing{advice}")
    own["meta"] = own.get("meta", {}) | notes
    return Case(stimulus=stimulus, expectation=with_a_limit(expectation, stimulus), **own)


def read_shared(table: dict[str, Any]) -> Expectation:
    """Return what a suite's `checks` table expects of every case. Raises ValueError."""
    known, _ = _fields_and_notes({"checks": table})
    if "reference" in known:
        raise ValueError("reference: an expected answer belongs to one case")
    return _read_expectation(known) if known else _NO_CHECKS


def with_a_limit(expectation: Expectation, stimulus: Stimulus) -> Expectation:
    """Return the expectation with a limit on tool calls, if the case states none itself.

    The limit is a sum over the turns: `CALLS_A_TURN` for each, or the turn's own if that is higher.
    """
    if _stated_limits(expectation):
        return expectation
    limit = CALLS_A_TURN * (stimulus.user.max_turns if stimulus.user else 1)
    if expectation.turns:
        limit = sum(max([CALLS_A_TURN, *_stated_limits(turn)]) for turn in expectation.turns)
    return replace(expectation, checks=_in_order(*expectation.checks, MaxToolCalls(limit, True)))


def expects_something(expectation: Expectation) -> bool:
    """Return whether there is a check, a criterion or a score, other than the default limit."""
    checks = expectation.all_checks
    stated = any(not (isinstance(each, MaxToolCalls) and each.is_default) for each in checks)
    return stated or bool(expectation.criteria or expectation.scores)


def is_valid_field(key: str, value: Any) -> bool:
    """Return whether a case may have this value under this key."""
    opening = {} if key in ("messages", "turns") else {"input": ""}
    try:
        read_case({"id": "any", "draft": True, "rubric": "any", **opening, key: value})
    except ValueError:
        return False
    return True


def _require_one_input(stimulus: Stimulus, notes: Iterable[str]) -> None:
    """Raise ValueError unless the case says in just one way what the agent is asked."""
    has_input = stimulus.input is not None
    if stimulus.turns and (has_input or stimulus.user):
        other = "input" if has_input else "user"
        raise ValueError(f'give the case either "turns" or "{other}"')
    has_both = has_input and stimulus.messages
    has_none = not (has_input or stimulus.messages or stimulus.turns or stimulus.user)
    if has_both or has_none:
        raise ValueError(f'give the case either "input" or "messages"{_note_hint("input", notes)}')


def _read_expectation(known: dict[str, Any], turns: tuple[Expectation, ...] = ()) -> Expectation:
    """Return the checks, criteria and scores among a record's fields."""
    checks: list[Check] = []
    for key in sorted(known.keys() & _CHECKS.keys(), key=_RANK.__getitem__):
        checks += _read_check(key, json.encode(known[key]))
    return Expectation(tuple(checks), turns=turns, **read_each(known, _JUDGED))


@lru_cache(maxsize=1024)  # many cases name the same tools and bans
def _read_check(key: str, value: bytes) -> Sequence[Check]:
    checks: Sequence[Check] = read_each({key: json.decode(value)}, _CHECKS)[key]
    return checks


def _with_shared(own: Expectation, shared: Expectation) -> Expectation:
    """Return a case's own expectation joined with that of its suite."""
    checks = _in_order(*own.checks, *shared.checks)
    # A rubric takes the place of agreement with the reference, but the suite's must not.
    rubric = sorted({*own.own_criteria, *shared.rubric}) if shared.rubric else own.rubric
    grounded = own.grounded or shared.grounded
    scores = tuple(sorted({*own.scores, *shared.scores}, key=lambda score: score.name))
    for one, other in pairwise(scores):
        if one.name == other.name:
            raise ValueError(f'scores: the suite\'s checks already have a score "{one.name}"')
    return replace(own, checks=checks, rubric=tuple(rubric), grounded=grounded, scores=scores)


def _stated_limits(expectation: Expectation) -> list[int]:
    return [check.limit for check in expectation.checks if type(check) is MaxToolCalls]


def _in_order(*checks: Check) -> tuple[Check, ...]:
    """Return the checks in the order in which they are applied."""
    return tuple(sorted(checks, key=lambda check: _RANK[check.key]))


def _fields_and_notes(record: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a record into known fields, under their main names, and the user's own notes."""
    known: dict[str, Any] = {}
    notes: dict[str, Any] = {}
    for key, value in [*record.items(), *_nested_checks(record).items()]:
        name = SPELLINGS.get(key, key)
        if value is None or key == "checks" or (value == "" and name not in ("input", "equals")):
            continue
        if name not in KEYS:
            # A key such as "score" or "stores" is a common note, so its value has to tell.
            if not is_note(key, KEYS if is_written_as_scores(value) else _BUT_SCORES):
                raise ValueError(_unknown_key_message(key, KEYS))
            notes[key] = value
        elif name not in known:
            known[name] = value
        elif name in ("must_include", "must_not_include", "rubric"):
            known[name] = fields.listed(known[name]) + fields.listed(value)
        else:
            raise ValueError(f'"{name}" is given twice')
    return known, notes


def _nested_checks(record: dict[str, Any]) -> dict[str, Any]:
    """Return the record's `checks` object. Raises ValueError if it holds anything else."""
    checks = record.get("checks") or {}
    if not isinstance(checks, dict):
        raise ValueError('checks: expected an object, such as {"must_contain": ["3 March"]}')
    for key in checks:
        if SPELLINGS.get(key, key) not in EXPECTED:
            raise ValueError(_unknown_key_message(key, KEYS, "checks."))
    return checks


def _read_turns(value: Any) -> list[tuple[Any, Expectation]]:
    """Return the input and the expectation of each turn of a scripted conversation."""
    if not isinstance(value, list) or not value:
        raise ValueError('expected a list such as [{"input": "Hi"}]; notes belong under "meta"')
    turns = {f"turn {number}": turn for number, turn in enumerate(value, 1)}
    return list(read_each(turns, dict.fromkeys(turns, _read_turn)).values())


def _read_turn(value: Any) -> tuple[Any, Expectation]:
    known, notes = _fields_and_notes(
        value if isinstance(value, dict) else {"input": fields.text(value)}
    )
    if "input" not in known:
        raise ValueError(f'has no "input"{_note_hint("input", notes)}')
    if misplaced := known.keys() - OF_A_TURN - {"input", "meta"}:
        raise ValueError(f'"{min(misplaced)}" belongs to the whole case')
    return known["input"], _read_expectation(known)


def _read_user(value: Any) -> SimulatedUser:
    if not isinstance(value, dict):
        raise ValueError('expected {"goal": ...} for a model to play; notes belong under "meta"')
    readers: Readers = {"goal": fields.text, "max_turns": fields.count}
    user = SimulatedUser(**fields.read_object(value, readers, "a user"))
    if not user.max_turns:
        raise ValueError("max_turns: expected 1 or more")
    return user


# The reader of each field, grouped by the part of a case that it fills.
_DESCRIPTIVE: Readers = {
    "id": fields.identifier,
    "tags": lambda value: tuple(sorted(set(fields.names(value)))),
    "meta": lambda value: value if isinstance(value, dict) else {"meta": value},
    "draft": fields.flag,
    "critical": fields.flag,
}
_STIMULUS: Readers = {
    "input": lambda value: value,
    "messages": fields.messages,
    "context": lambda value: value,
    "tool_results": fields.mapping,
    "turns": _read_turns,
    "user": _read_user,
}
_JUDGED: Readers = {
    "rubric": lambda value: tuple(sorted(set(fields.texts(value)))),
    "reference": lambda value: fields.text(as_text(value)),
    "grounded": fields.flag,
    "scores": read_scores,
}
_CHECKS: Readers = {check.key: check.read for check in CHECKS}
_RANK = {key: rank for rank, key in enumerate(_CHECKS)}

# Each other name that a field goes by, with its main name.
SPELLINGS = {other: check.key for check in CHECKS for other in check.spellings}
SPELLINGS["judge_expectation"] = "rubric"
EXPECTED = frozenset({*_CHECKS, *_JUDGED})  # the fields that say what should happen
# Those of them that one turn of a conversation may have.
OF_A_TURN = EXPECTED - {check.key for check in CHECKS if not check.fits_a_turn} - {"scores"}
# Every key that a case may have, other than the user's notes.
KEYS = frozenset({*_DESCRIPTIVE, *_STIMULUS, *EXPECTED, *SPELLINGS, "checks"})
_BUT_SCORES = KEYS - {"scores"}


# Words that lie close to a field's name, but that people mean as they are.
_ORDINARY_WORDS = re.compile(
    r"customers?|contents?|preferences?|referenced_\w+|\wid|id\w|calls?|match"
    r"|stages?|stats|estate|slate|users|returns?|turn|criticality|rounded"
)
# Other tools' names for checks, each with the nearest field here, or None if there is none.
# They are refused: kept as notes, they would look like checks and check nothing.
_FOREIGN_CHECKS = {
    r"(expected|required)_(tool|function|call|action|trajectory)\w*|tools?_called": "must_call",
    r"(forbidden|banned|disallowed)_(tool|function|call|action)\w*": "must_not_call",
    r"(forbidden|banned|disallowed)_(pattern|regex)\w*|not_regex": "must_not_match",
    r"(forbidden|banned|disallowed)(_\w+)?": "must_not_include",
    r"(must_|should_)?excludes?|not_icontains?|(i?contains|includes)_none": "must_not_include",
    r"(expected|required)_(phrase|keyword|substring|word|term)s?": "must_include",
    r"icontains?|i?contains_all": "must_include",
    r"(i?contains|includes)_any|(any|one)_of": "must_include_any",
    r"max_(calls|tools|steps)|no_tool(s|_calls?)?": "max_tool_calls",
    r"(tool|expected)_(order|sequence)": "call_order",
    r"regexp?|matches|(expected_)?(regex|pattern)|(starts|ends)_?with": "must_match",
    r"(expected|reference|ideal|golden|gold|correct)_(output|answer|response|result|text|reply)s?"
    r"|_+expected\d*|ideal|ground_truth": "reference",
    r"exact(_match)?|(must|should)_(equal|be)": "equals",
    r"(expected|required|min)_(source|citation)s": "must_cite",
    r"(expected|final|end)_state": "state",
    r"is_(valid_)?json|(expected|output|response)_schema|schema": "json_schema",
    r"max_(latency|duration|time|ms)\w*|timeout\w*|latency_(limit|budget)\w*": "max_seconds",
    r"max_(cost|price|spend)\w*|cost_(limit|budget)\w*": "max_cost_usd",
    r"javascript|python|validators?|(evaluator|scorer|grader)s?": "custom",
    r"llm_(rubric|judge)|g_eval|criteria|criterion|expectations?"
    r"|expected_(behaviou?r|outcome)": "rubric",
    r"assert(ion)?s?|expects?": "checks",
    r"skip(ped)?|disabled?|xfail": "draft",
    r"max_turns": "user",
    r"retrieves": "scores",
    r"must_\w+|(max|min)_(\w+_)?(token|length|word|char|character|score|sentence)s?"
    r"|(should_)?not_(i?contains?|equals?|starts|ends)\w*|threshold|only|enabled"
    r"|should(_not|nt)?_(mention|say|refuse|use|have)\w*|expect_\w+|expected_(json|args|arguments)"
    r"|case_(in)?sensitive|ignore_case|(word|token|length)_limit": None,
}
# For a field that a case lacks, the notes that may have been meant as that field.
_SIMILAR_NOTES = {
    "id": r"\w*id\w?|name",
    "input": r"question|query|prompt|content|user_\w+",
    "reference": r"expected\w*|answer",
}
_NEGATION = re.compile(r"not|n'?t_(?!any)|never|(^|_)(no|nto|ot)_|exclude")


@lru_cache(maxsize=256)
def is_note(key: str, known: frozenset[str]) -> bool:
    """Return whether an unknown key is a note: neither a near miss nor another tool's check."""
    return not (_foreign_pattern(snake_case(key)) or _intended_field(key, known))


def _unknown_key_message(key: str, known: frozenset[str], prefix: str = "") -> str:
    meant = _intended_field(key, known)
    advice = f'did you mean "{meant}"?' if meant and meant != key else "it is not a check."
    return f'unknown key "{prefix}{key}"; {advice} Notes belong under "meta"'


def _note_hint(missing: str, notes: Iterable[str]) -> str:
    """Return advice that names a note which may be the `missing` field, or else ""."""
    alike = (key for key in notes if re.fullmatch(_SIMILAR_NOTES[missing], snake_case(key)))
    return next((f'; "{key}" is only a note, did you mean "{missing}"?' for key in alike), "")


def _foreign_pattern(spelt: str) -> str | None:
    """Return the key of `_FOREIGN_CHECKS` that a snake-case name matches, if any."""
    return next((pattern for pattern in _FOREIGN_CHECKS if re.fullmatch(pattern, spelt)), None)


def _intended_field(key: str, known: frozenset[str]) -> str | None:
    """Return the field that an unknown key was probably meant as, if there is one."""
    # A column's heading may carry a remark: "Rubric (optional)".
    spelt = snake_case(key.partition(" (")[0]).removeprefix("checks_")
    if _ORDINARY_WORDS.fullmatch(spelt) or (
        spelt in ("id", "input", "context", "user") and "(" in key
    ):
        return None
    if spelt not in known and (pattern := _foreign_pattern(spelt)) and _FOREIGN_CHECKS[pattern]:
        return _FOREIGN_CHECKS[pattern]
    # Checks as other tools name them: "should_call", "contains", "shouldnt_contain".
    verb = re.sub(r"^(must|should|expected|expect|does|do)_?", "", spelt).removesuffix("s")
    verb = re.sub(r"^(n'?t|no|never)_", "not_", verb)
    if f"must_{verb}" in known:
        return f"must_{verb}"
    # A near miss is never offered in place of its opposite.
    negated = bool(_NEGATION.search(spelt))
    return likely_meant(spelt, [name for name in known if ("_not_" in name) == negated])
