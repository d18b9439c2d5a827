"""A report as one HTML file, with all that the comment says and both sides' whole conversations."""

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
from goldgate.report.answers import Marked, Words, marked, transcript, unseen_kinds
from goldgate.report.links import NO_LINKS, Links
from goldgate.report.outline import Outline
from goldgate.report.plain import visible

_MOST_LISTED = 10_000  # cases that are only named
_MOST_ROWS = 500
_MARKED_CASES = 100  # marking words takes time, and the cases that matter come first


class ShownStep(NamedTuple):
    kind: str
    turn: int | None
    text: Marked
    parts_here: bool = False


def as_html(report: Report, links: Links = NO_LINKS) -> str:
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
    excused = "drifted" if report.kind == "check" else None
    return environment.get_template("page.html.j2").render(
        outline=outline,
        report=report,
        cases=[
            (t, rows.get((t.suite, t.id)), _steps(t, n < _MARKED_CASES and t.outcome != excused))
            for n, t in enumerate(traces)
        ],
        others=listed,
        unlisted=len(others) - len(listed),
        outcomes=dict.fromkeys(each.outcome for each in on_page),
        on_page=set(map(outline.cases.name, on_page)),
        in_two_versions={outline.cases.name(t) for t in traces if t.is_base_version},
        excused=excused,
        most_rows=_MOST_ROWS,
        links=links,
        wording=wording,
        style=style,
        script=script,
        policy=content_policy(style=style, script=script),
    )


def _steps(trace: Trace, marks: bool) -> list[Sequence[ShownStep]]:
    """The base's and head's, with the changed words marked in the first step that differs."""
    sides = [transcript(trial.answer) if trial else [] for trial in (trace.base, trace.head)]
    shown = [[ShownStep(s.kind, s.turn, (Words(s.text),)) for s in side] for side in sides]
    if not (marks and trace.base and trace.head):
        return list(shown)
    unseen = unseen_kinds(trace.base.answer, trace.head.answer)
    compared = ([n for n, step in enumerate(side) if step.kind not in unseen] for side in sides)
    for pair in zip_longest(*compared):
        steps = [None if n is None else side[n] for side, n in zip(sides, pair, strict=True)]
        before, after = (step.text if step else "" for step in steps)
        if before != after:
            both = marked(before, after, is_one_kind=len({s.kind for s in steps if s}) == 1)
            for own, number, words in zip(shown, pair, both, strict=True):
                if number is not None:
                    own[number] = own[number]._replace(text=words, parts_here=True)
            break
    return list(shown)


# The content security policy of goldgate's HTML pages.


def content_policy(**sources: str) -> str:
    """Nothing loads or runs but the page's own `style` and `script`, as given."""
    allowed = "".join(f"{kind}-src {_hash(source)}; " for kind, source in sources.items())
    return f"default-src 'none'; {allowed}base-uri 'none'; form-action 'none'"


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
