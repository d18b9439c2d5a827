"""Renders a report as JSON. Fields are only ever added; docs/troubleshooting.md lists them."""

import json
import re
from collections.abc import Sequence
from itertools import starmap

from msgspec import to_builtins
from msgspec.structs import asdict, replace

from goldgate.records.answers import Answer
from goldgate.records.report import CaseReport, Place, Report, Spend, known_cost
from goldgate.records.secrets import Redactor
from goldgate.report import wording
from goldgate.report.wording import sentence

SCHEMA = 1


def as_json(report: Report) -> str:
    """Return the report as one JSON object, with its secrets redacted."""
    report = Redactor().record(replace(report, traces=()))
    tallies = {"base": report.base_rate, "head": report.head_rate}
    data = {
        "schema": SCHEMA,
        "kind": report.kind,
        "verdict": report.verdict,
        "base": report.base,
        "head": report.head,
        "base_name": report.base_name,
        "dirty": report.dirty,
        "partial": report.partial,
        "models": report.models,
        "pass_rate": {side: tally.rate if tally else None for side, tally in tallies.items()},
        "passed": {
            side: {"passed": tally.passed, "cases": tally.trials} if tally else None
            for side, tally in tallies.items()
        },
        "changes": report.changes,
        "left_out": report.left_out,
        "cases": [_case(case) for case in report.cases],
        "scores": report.scores,
        "golden_edits": report.golden_edits,
        "score_means": report.score_means,
        "blockers": list(map(sentence, report.blockers)),
        "problems": list(map(sentence, report.problems)),
        "notes": [
            *report.notes,
            *report.unseen_calls,
            *starmap(wording.unreplayed, report.unreplayed),
        ],
        "accept_digest": report.accept_digest,
        "accepted_by": report.accepted_by,
        "estimated_calls": report.estimated_calls,
        "stopped_early": False,
        "mode": "advise" if report.advises else "block",
        "saved": asdict(report.saved),
        "confirmed": report.confirmed,
        "unreplayed": [{"id": id_} | asdict(change) for id_, change in report.unreplayed],
        **costs(report.spending),
        "seconds": round(report.seconds, 3),
    }
    return dumps(data)


def costs(spending: Sequence[Spend]) -> dict[str, object]:
    """Return the fields about cost, which every command's JSON has."""
    return {
        "cost_usd": round(known_cost(spending), 8),
        "cost_is_complete": all(s.cost_usd is not None and not s.is_estimate for s in spending),
        "cache_saved_usd": round(sum(spend.saved_usd for spend in spending), 8),
        "spending": [asdict(s) | {"usage": asdict(s.usage)} for s in spending if s.calls],
    }


def dumps(data: object, indent: int | None = None) -> str:
    """Return JSON that is safe in a job log: ASCII only, and with no `##[` for a runner to obey."""
    return json.dumps(data, default=as_builtins, indent=indent).replace("##[", "##\\u005b")


def readable(data: object, indent: int | None = None) -> str:
    """Return what `dumps` does, but with letters outside ASCII left readable."""

    def unescape(escape: re.Match[str]) -> str:
        character = chr(int(escape[1] or "0", 16))
        return character if character.isprintable() and not character.isascii() else escape[0]

    return re.sub(r"\\u(\w{4})|\\.", unescape, dumps(data, indent))


def as_builtins(record: object) -> object:
    """Return a record as plain dicts, lists and strings."""
    return to_builtins(record, enc_hook=_plain_text)


def _plain_text(value: object) -> str:
    """Return an instance of a subclass of `str` as a plain string."""
    if not isinstance(value, str):
        raise TypeError(f"{type(value).__name__} has no form in JSON")
    return str(value)


def _case(case: CaseReport) -> dict[str, object]:
    return asdict(case) | {
        "base_answer": _answer(case.base_answer),
        "head_answer": _answer(case.head_answer),
        "cause": case.cause and [Place(each.path, each.line) for each in case.cause],
        "seconds": round(case.seconds, 3),
        "growth": None,  # no field is ever removed
    }


def _answer(answer: Answer | None) -> dict[str, object] | None:
    if answer is None:
        return None
    return {"output": answer.output, "tool_calls": answer.calls, "error": answer.error}
