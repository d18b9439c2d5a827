"""Renders a report as one HTML file: the comment's findings, and the whole conversations."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from itertools import zip_longest
from typing import NamedTuple
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from goldgate.records.report import CaseReport, Report, Trace
from goldgate.records.secrets import Redactor
from goldgate.report import wording
from goldgate.report.answers import Marked, Words, incomparable_kinds, marked, transcript
from goldgate.report.links import NO_LINKS, Links
from goldgate.report.outline import Outline
from goldgate.report.plain import visible

_MOST_LISTED = 10_000  # cases that are only named
_MOST_ROWS = 500
_MARKED_CASES = 100  # marking words takes time, and the cases that matter come first


class _ShownStep(NamedTuple):
    kind: str
    turn: int | None
    text: Marked
    is_first_difference: bool = False


def as_html(report: Report, links: Links = NO_LINKS) -> str:
    """Return the page. It needs no network, and shows the agent's text only as text."""
    outline = Outline(report)
    traces, report = Redactor().record(list(report.traces)), outline.report
    rows = {(case.suite, case.id): case for case in report.cases}
    shown = {(trace.suite, trace.id) for trace in traces}
    others = [case for key, case in rows.items() if case.selected and key not in shown]
    environment = Environment(
        loader=PackageLoader("goldgate.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.filters["quoted"] = lambda name: quote(name, safe="", errors="replace")
    templates = files("goldgate.report") / "templates"
    style, script = ((templates / name).read_text("utf-8") for name in ("page.css", "page.js"))
    listed = others[:_MOST_LISTED]
    on_page: list[Trace | CaseReport] = [*traces, *listed]
    # Where the base fails too, a marked difference would blame the change.
    unblamed = "drifted" if report.kind == "check" else None
    cases = []
    for number, trace in enumerate(traces):
        mark_changes = number < _MARKED_CASES and trace.outcome != unblamed
        steps = _steps_of_both_sides(trace, mark_changes)
        cases.append((trace, rows.get((trace.suite, trace.id)), steps))
    return environment.get_template("page.html.j2").render(
        outline=outline,
        report=report,
        cases=cases,
        others=listed,
        unlisted=len(others) - len(listed),
        outcomes=dict.fromkeys(each.outcome for each in on_page),
        on_page=set(map(outline.name, on_page)),
        in_two_versions={outline.name(t) for t in traces if t.is_base_version},
        unblamed=unblamed,
        most_rows=_MOST_ROWS,
        links=links,
        wording=wording,
        style=style,
        script=script,
        policy=content_policy(style=style, script=script),
    )


def content_policy(**sources: str) -> str:
    """Return a content security policy that allows only the given `style` and `script`."""
    allowed = "".join(f"{kind}-src {_hash(source)}; " for kind, source in sources.items())
    return f"default-src 'none'; {allowed}base-uri 'none'; form-action 'none'"


def _steps_of_both_sides(trace: Trace, mark_changes: bool) -> list[Sequence[_ShownStep]]:
    """Return the base's steps and head's, marking the changed words in the first that differs."""
    sides = [transcript(trial.answer) if trial else [] for trial in (trace.base, trace.head)]
    shown = [[_ShownStep(s.kind, s.turn, (Words(s.text),)) for s in side] for side in sides]
    if not (mark_changes and trace.base and trace.head):
        return list(shown)
    skipped = incomparable_kinds(trace.base.answer, trace.head.answer)
    compared = ([n for n, step in enumerate(side) if step.kind not in skipped] for side in sides)
    for pair in zip_longest(*compared):
        steps = [None if n is None else side[n] for side, n in zip(sides, pair, strict=True)]
        before, after = (step.text if step else "" for step in steps)
        if before != after:
            both = marked(before, after, is_one_kind=len({s.kind for s in steps if s}) == 1)
            for own, number, words in zip(shown, pair, both, strict=True):
                if number is not None:
                    own[number] = own[number]._replace(text=words, is_first_difference=True)
            break
    return list(shown)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
