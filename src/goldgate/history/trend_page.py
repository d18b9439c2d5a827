"""Past runs as one HTML file. Users' text reaches it only as JSON, which a script shows as text."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from goldgate.history import queries
from goldgate.history.pages import kind, when
from goldgate.history.queries import Entry, Result
from goldgate.history.side_by_side import Side, questions
from goldgate.records.secrets import Redactor
from goldgate.records.trials import Role, now
from goldgate.report.plain import clip
from goldgate.report.wording import percent
from goldgate.store.database import Store
from goldgate.suite.revision import Revision

ROLES: tuple[Role, ...] = ("baseline", "local")  # a pull request is not part of the trend
_LONGEST = 4000  # characters of one passage
_MARKS = {"pass": "p", "fail": "f", "error": "e"}


def as_html(store: Store, suites: Sequence[str], limit: int, today: Revision | None) -> str:
    environment = Environment(
        loader=PackageLoader("goldgate.history"), autoescape=True, undefined=StrictUndefined
    )
    folder = files("goldgate.history") / "templates"
    style, script = ((folder / name).read_text("utf-8") for name in ("report.css", "report.js"))
    return environment.get_template("report.html.j2").render(
        suites=[_suite(store, suite, limit, today) for suite in suites],
        written=now()[:16].replace("T", " "),
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'",
    )


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _suite(store: Store, suite: str, limit: int, today: Revision | None) -> dict[str, Any]:
    redact = Redactor().text
    # A suite that has only been checked, and never run, still has something to show.
    entries = queries.latest(store, suite, ROLES, limit) or queries.latest(
        store, suite, queries.SHOWN, limit
    )
    flaky = {case.case_id for case in queries.flakiest(store, entries)}
    entries.reverse()
    asked = questions(today, suite)
    tags = {case.id: case.tags for case in today.cases.get(suite, [])} if today else {}

    def side(result: Result | None) -> dict[str, str] | None:
        passages = Side(result, queries.answer(store, result)).passages() if result else {}
        return {label: clip(redact(text), _LONGEST) for label, text in passages.items()} or None

    cases = [
        {
            "id": redact(case_id),
            "tags": list(map(redact, tags.get(case_id, ()))),
            "question": clip(redact(asked.get(case_id, "")), _LONGEST),
            "marks": row.marks.ljust(len(entries), "-"),
            "flaky": case_id in flaky,
            "before": side(row.turned_from or row.previous),
            "after": side(row.newest),
        }
        for case_id, row in sorted(_rows(store, entries).items())
    ]
    return {"name": redact(suite), "runs": list(map(_run, entries)), "cases": cases}


class _Row:
    """One case's marks, and of its results only those that the page shows."""

    def __init__(self) -> None:
        self.marks = ""
        self.newest: Result | None = None
        self.previous: Result | None = None
        self.turned_from: Result | None = None

    def add(self, column: int, result: Result) -> None:
        passed, trials = result.tally.passed, result.tally.trials
        mixed = result.status == "pass" and 0 < passed < trials
        self.marks = self.marks.ljust(column, "-") + ("m" if mixed else _MARKS[result.status])
        self.previous, self.newest = self.newest, result
        if self.previous and self.previous.status not in (result.status, "error"):
            self.turned_from = self.previous


def _rows(store: Store, oldest_first: Sequence[Entry]) -> dict[str, _Row]:
    rows: dict[str, _Row] = {}
    for column, entry in enumerate(oldest_first):
        for case_id, result in queries.results(store, entry).items():
            if case_id not in rows:
                rows[case_id] = _Row()
            rows[case_id].add(column, result)
    return rows


def _run(entry: Entry) -> dict[str, Any]:
    return {
        "when": when(entry),
        "commit": entry.git_sha[:7],
        "kind": kind(entry),
        "model": entry.agent_model and Redactor().text(entry.agent_model),
        "passed": entry.passed,
        "cases": entry.cases,
        "percent": percent(entry.rate),
        "suspect": entry.suspect,
    }
