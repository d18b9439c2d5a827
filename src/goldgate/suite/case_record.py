"""Turning one record, from a file of any format, into a case."""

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
from goldgate.config.fields import Readers, read_each
from goldgate.records.cases import Case, Check, Expectation, SimulatedUser, Stimulus, as_text
from goldgate.suite.unknown_keys import complaint, hint, is_note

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
