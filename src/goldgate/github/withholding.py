"""A report with nothing that an agent or a model said. A field that has no rule is dropped."""

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from goldgate.records.answers import Usage
from goldgate.records.errors import WITHHELD, Quoting
from goldgate.records.report import (
    CaseReport,
    CaseScore,
    Change,
    GoldenEdit,
    Moved,
    Place,
    Problem,
    Report,
    RequestDifference,
    Saved,
    ScoreChange,
    ScoreMean,
    Spend,
)
from goldgate.records.tally import Tally

S = TypeVar("S", bound=Struct)
IsPublic = Callable[[str], bool]  # whether the repository holds this text

_NAME = re.compile(r"`(.*?)`", re.DOTALL)


class Rule(Enum):
    """A `Quoting` loses its quote under any of them, and a record follows its own rules."""

    OURS = auto()  # numbers, and the words of goldgate or the repository: as they are
    THEIRS = auto()  # only that there was something is told
    IF_PUBLIC = auto()  # kept where the repository holds it
    NAMING = auto()  # our words, around names in backticks that are kept IF_PUBLIC


def _rules(**names: str) -> dict[str, Rule]:
    return {name: Rule[rule.upper()] for rule, listed in names.items() for name in listed.split()}


RULES: dict[type[Struct], dict[str, Rule]] = {
    Report: _rules(
        ours="""kind head base base_name config dirty verdict base_rate head_rate changes left_out
            score_means
            cases golden_edits edits_block blockers problems notes accept_digest accepted_by
            estimated_calls spending seconds saved confirmed unreplayed advises unseen_calls
            withholds_answers still_broken wider_digests scores changed_most partial""",
        if_public="models",
    ),
    CaseReport: _rules(
        ours="""suite id place selected why outcome base head seconds cause turn unchanged
            request_change may_be_worse undecided""",
        theirs="reason forbidden",
    ),
    Problem: _rules(ours="code cases place facts advice", theirs="detail"),
    RequestDifference: _rules(
        ours="call by_chance", naming="part others", if_public="before after"
    ),
    GoldenEdit: _rules(
        ours="id kind suite path line details content is_case renamed_to masks_failure"
    ),
    Change: _rules(ours="kind path line name summary"),
    Spend: _rules(ours="stage calls usage cost_usd is_estimate saved_usd", if_public="model"),
    Usage: _rules(
        ours="""input_tokens output_tokens cache_read_tokens cache_write_tokens
            hour_write_tokens web_searches audio_seconds"""
    ),
    Place: _rules(ours="path line last removed"),
    ScoreChange: _rules(ours="suite name base head change cases interval blocks moved"),
    Moved: _rules(ours="id base head lost"),
    Saved: _rules(ours="calls cost_usd"),
    ScoreMean: _rules(ours="suite name mean cases"),
    CaseScore: _rules(ours="id mean missed"),
    Tally: _rules(ours="passed trials"),
}


def withheld(report: Report, is_public: IsPublic) -> Report:
    """The report with its verdict, ids, counts and places, and none of the agent's words."""
    bare = _record(report, is_public)
    return replace(
        bare,
        # Those that differed only in their quotes are now the same.
        problems=list(dict.fromkeys(bare.problems)),
        notes=list(dict.fromkeys(bare.notes)),
        withholds_answers=report.relevant,
    )


def _record(record: S, is_public: IsPublic) -> S:
    """Made anew from the fields that have a rule, so that any other takes its default."""
    rules = RULES[type(record)].items()
    fields = {name: _value(getattr(record, name), rule, is_public) for name, rule in rules}
    return type(record)(**fields)


def _value(value: Any, rule: Rule, is_public: IsPublic) -> Any:
    if isinstance(value, Struct):
        return _record(value, is_public) if type(value) in RULES else None
    if isinstance(value, list | tuple):
        items = (_value(item, rule, is_public) for item in value)
        return type(value)(item for item in items if item is not None)
    if isinstance(value, str):
        return value and _text(value, rule, is_public)
    return value if isinstance(value, int | float) else None


def _text(text: str, rule: Rule, is_public: IsPublic) -> str | None:
    if isinstance(text, Quoting):
        return text.unquoted
    match rule:
        case Rule.OURS:
            return text
        case Rule.THEIRS:
            return WITHHELD
        case Rule.IF_PUBLIC:
            return text if is_public(text) else None
        case Rule.NAMING:
            return _NAME.sub(lambda name: name[0] if is_public(name[1]) else "`…`", text)
