"""Turning one record, from a file of any format, into a case."""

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

NOTHING = Expectation()


def read_case(record: dict[str, Any], shared: Expectation = NOTHING) -> Case:
    """`shared` holds the suite's own checks. Raises ValueError with the cause."""
    known, notes = _sort_keys(record)
    own, given = read_each(known, _OWN), read_each(known, _STIMULUS)
    if "id" not in own:
        raise ValueError(f'the case has no "id"{hint("id", notes)}')
    script = given.pop("turns", [])
    stimulus = Stimulus(turns=tuple(said for said, _ in script) or None, **given)
    _check_openings(stimulus, notes)
    expectation = _expectation(known, tuple(expected for _, expected in script))
    if shared is not NOTHING:
        expectation = _joined(expectation, shared)
    if not (
        own.get("draft") or expectation.all_checks or expectation.criteria or expectation.scores
    ):
        advice = hint("reference", notes) or '; add a check or a rubric, or "draft": true'
        raise ValueError(f"the case expects nothing{advice}")
    own["meta"] = own.get("meta", {}) | notes
    return Case(stimulus=stimulus, expectation=with_a_limit(expectation, stimulus), **own)


def read_shared(table: dict[str, Any]) -> Expectation:
    """A suite's `checks`, which every case gets."""
    known, _ = _sort_keys({"checks": table})
    if "reference" in known:
        raise ValueError("reference: an expected answer belongs to one case")
    return _expectation(known) if known else NOTHING


def _check_openings(stimulus: Stimulus, notes: Iterable[str]) -> None:
    has_input = stimulus.input is not None
    if stimulus.turns and (has_input or stimulus.user):
        other = "input" if has_input else "user"
        raise ValueError(f'give the case either "turns" or "{other}"')
    if has_input == bool(stimulus.messages) and (
        has_input or not (stimulus.turns or stimulus.user)
    ):
        raise ValueError(f'give the case either "input" or "messages"{hint("input", notes)}')


def _expectation(known: dict[str, Any], turns: tuple[Expectation, ...] = ()) -> Expectation:
    checks: list[Check] = []
    for key in sorted(known.keys() & _CHECKS.keys(), key=_RANK.__getitem__):
        checks += _read_check(key, json.encode(known[key]))
    return Expectation(tuple(checks), turns=turns, **read_each(known, _JUDGED))


@lru_cache(maxsize=1024)  # many cases name the same tools and bans
def _read_check(key: str, value: bytes) -> Sequence[Check]:
    checks: Sequence[Check] = read_each({key: json.decode(value)}, _CHECKS)[key]
    return checks


def _joined(own: Expectation, shared: Expectation) -> Expectation:
    checks = _in_order(*own.checks, *shared.checks)
    # A rubric takes the place of agreement with the reference, but the suite's must not.
    rubric = sorted({*own.own_criteria, *shared.rubric}) if shared.rubric else own.rubric
    grounded = own.grounded or shared.grounded
    scores = tuple(sorted({*own.scores, *shared.scores}, key=lambda score: score.name))
    for one, other in pairwise(scores):
        if one.name == other.name:
            raise ValueError(f'scores: the suite\'s checks already have a score "{one.name}"')
    return replace(own, checks=checks, rubric=tuple(rubric), grounded=grounded, scores=scores)


def with_a_limit(expectation: Expectation, stimulus: Stimulus) -> Expectation:
    """Unless the case limits its tool calls, each turn adds its own limit or the default."""
    if _stated_limits(expectation):
        return expectation
    limit = CALLS_A_TURN * (stimulus.user.max_turns if stimulus.user else 1)
    if expectation.turns:
        limit = sum(max([CALLS_A_TURN, *_stated_limits(turn)]) for turn in expectation.turns)
    return replace(expectation, checks=_in_order(*expectation.checks, MaxToolCalls(limit, True)))


def _stated_limits(expectation: Expectation) -> list[int]:
    return [check.limit for check in expectation.checks if type(check) is MaxToolCalls]


def _in_order(*checks: Check) -> tuple[Check, ...]:
    return tuple(sorted(checks, key=lambda check: _RANK[check.key]))


def _sort_keys(record: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a record into known fields, under their main names, and the user's own notes."""
    known: dict[str, Any] = {}
    notes: dict[str, Any] = {}
    for key, value in [*record.items(), *_checks(record).items()]:
        name = SPELLINGS.get(key, key)
        if value is None or key == "checks" or (value == "" and name not in ("input", "equals")):
            continue
        if name not in KEYS:
            # A key such as "score" or "stores" is a common note, so its value has to tell.
            if not is_note(key, KEYS if is_written_as_scores(value) else _BUT_SCORES):
                raise ValueError(complaint(key, KEYS))
            notes[key] = value
        elif name not in known:
            known[name] = value
        elif name in ("must_include", "must_not_include", "rubric"):
            known[name] = fields.listed(known[name]) + fields.listed(value)
        else:
            raise ValueError(f'"{name}" is given twice')
    return known, notes


def _checks(record: dict[str, Any]) -> dict[str, Any]:
    checks = record.get("checks") or {}
    if not isinstance(checks, dict):
        raise ValueError('checks: expected an object, such as {"must_contain": ["3 March"]}')
    for key in checks:
        if SPELLINGS.get(key, key) not in EXPECTED:
            raise ValueError(complaint(key, KEYS, "checks."))
    return checks


def _script(value: Any) -> list[tuple[Any, Expectation]]:
    if not isinstance(value, list) or not value:
        raise ValueError('expected a list such as [{"input": "Hi"}]; notes belong under "meta"')
    turns = {f"turn {number}": turn for number, turn in enumerate(value, 1)}
    return list(read_each(turns, dict.fromkeys(turns, _turn)).values())


def _turn(value: Any) -> tuple[Any, Expectation]:
    known, notes = _sort_keys(value if isinstance(value, dict) else {"input": fields.text(value)})
    if "input" not in known:
        raise ValueError(f'has no "input"{hint("input", notes)}')
    if misplaced := known.keys() - OF_A_TURN - {"input", "meta"}:
        raise ValueError(f'"{min(misplaced)}" belongs to the whole case')
    return known["input"], _expectation(known)


def _user(value: Any) -> SimulatedUser:
    if not isinstance(value, dict):
        raise ValueError('expected {"goal": ...} for a model to play; notes belong under "meta"')
    readers: Readers = {"goal": fields.text, "max_turns": fields.count}
    user = SimulatedUser(**fields.read_object(value, readers, "a user"))
    if not user.max_turns:
        raise ValueError("max_turns: expected 1 or more")
    return user


_OWN: Readers = {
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
    "turns": _script,
    "user": _user,
}
_JUDGED: Readers = {
    "rubric": lambda value: tuple(sorted(set(fields.texts(value)))),
    "reference": lambda value: fields.text(as_text(value)),
    "grounded": fields.flag,
    "scores": read_scores,
}
_CHECKS: Readers = {check.key: check.read for check in CHECKS}
_RANK = {key: rank for rank, key in enumerate(_CHECKS)}

SPELLINGS = {other: check.key for check in CHECKS for other in check.spellings}
SPELLINGS["judge_expectation"] = "rubric"
EXPECTED = frozenset({*_CHECKS, *_JUDGED})
OF_A_TURN = EXPECTED - {check.key for check in CHECKS if not check.fits_a_turn} - {"scores"}
KEYS = frozenset({*_OWN, *_STIMULUS, *EXPECTED, *SPELLINGS, "checks"})
_BUT_SCORES = KEYS - {"scores"}


# Telling a user's own note on a case from a field that is misspelt, or another tool's check.


# Words that lie close to a field's name, but that people mean as they are.
_ORDINARY = re.compile(
    r"customers?|contents?|preferences?|referenced_\w+|\wid|id\w|calls?|match"
    r"|stages?|stats|estate|slate|users|returns?|turn|criticality|rounded"
)
# Kept as notes, these would look like checks and check nothing. None: no field is like it.
_BORROWED = {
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
_STAND_INS = {
    "id": r"\w*id\w?|name",
    "input": r"question|query|prompt|content|user_\w+",
    "reference": r"expected\w*|answer",
}
_NEGATION = re.compile(r"not|n'?t_(?!any)|never|(^|_)(no|nto|ot)_|exclude")


@lru_cache(maxsize=256)
def is_note(key: str, known: frozenset[str]) -> bool:
    return not (_borrowed(snake_case(key)) or _meant(key, known))


def complaint(key: str, known: frozenset[str], prefix: str = "") -> str:
    meant = _meant(key, known)
    advice = f'did you mean "{meant}"?' if meant and meant != key else "it is not a check."
    return f'unknown key "{prefix}{key}"; {advice} Notes belong under "meta"'


def hint(missing: str, notes: Iterable[str]) -> str:
    """Names a note that may have been meant as the field that a case lacks."""
    alike = (key for key in notes if re.fullmatch(_STAND_INS[missing], snake_case(key)))
    return next((f'; "{key}" is only a note, did you mean "{missing}"?' for key in alike), "")


def _borrowed(spelt: str) -> str | None:
    return next((pattern for pattern in _BORROWED if re.fullmatch(pattern, spelt)), None)


def _meant(key: str, known: frozenset[str]) -> str | None:
    # A column's heading may carry a remark: "Rubric (optional)".
    spelt = snake_case(key.partition(" (")[0]).removeprefix("checks_")
    if _ORDINARY.fullmatch(spelt) or (spelt in ("id", "input", "context", "user") and "(" in key):
        return None
    if spelt not in known and (pattern := _borrowed(spelt)) and _BORROWED[pattern]:
        return _BORROWED[pattern]
    # Checks as other tools name them: "should_call", "contains", "shouldnt_contain".
    verb = re.sub(r"^(must|should|expected|expect|does|do)_?", "", spelt).removesuffix("s")
    verb = re.sub(r"^(n'?t|no|never)_", "not_", verb)
    if f"must_{verb}" in known:
        return f"must_{verb}"
    # A near miss is never offered in place of its opposite.
    negated = bool(_NEGATION.search(spelt))
    return likely_meant(spelt, [name for name in known if ("_not_" in name) == negated])
