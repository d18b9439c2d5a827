"""A report as one HTML file, with both sides' whole conversations. It has no script."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import zip_longest
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from goldgate.records.report import Report, Trace
from goldgate.records.secrets import Redactor
from goldgate.report import wording
from goldgate.report.content_policy import content_policy
from goldgate.report.links import NO_LINKS, Links
from goldgate.report.outline import Outline
from goldgate.report.parting import Marked, Words, marked
from goldgate.report.plain import clip, visible
from goldgate.report.problem_wording import sentence
from goldgate.report.transcript import transcript

_MOST_LISTED = 10_000  # cases that are only named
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
    problems = [*report.blockers, *report.problems]
    environment = Environment(
        loader=PackageLoader("goldgate.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    style = (files("goldgate.report") / "templates" / "page.css").read_text("utf-8")
    return environment.get_template("page.html.j2").render(
        outline=outline,
        report=report,
        problems=[clip(sentence(each), 2000) for each in problems[:100]],
        cases=[
            (trace, rows.get((trace.suite, trace.id)), _steps(trace, number < _MARKED_CASES))
            for number, trace in enumerate(traces)
        ],
        others=others[:_MOST_LISTED],
        unlisted=len(others[_MOST_LISTED:]),
        links=links,
        wording=wording,
        style=style,
        policy=content_policy(style=style),
    )


def _steps(trace: Trace, marks: bool) -> list[Sequence[ShownStep]]:
    """The base's and head's, with the changed words marked in the first step that differs."""
    sides = [transcript(trial.answer) if trial else [] for trial in (trace.base, trace.head)]
    shown = [[ShownStep(s.kind, s.turn, (Words(s.text),)) for s in side] for side in sides]
    if not (marks and all(sides)):
        return list(shown)
    has_results = not any(t.answer.lacks_results for t in (trace.base, trace.head) if t)

    def compared(side: int) -> Iterator[int]:
        return (n for n, step in enumerate(sides[side]) if has_results or step.kind != "result")

    for pair in zip_longest(compared(0), compared(1)):
        texts = ["" if n is None else side[n].text for side, n in zip(sides, pair, strict=True)]
        if texts[0] != texts[1]:
            for own, number, words in zip(shown, pair, marked(*texts), strict=True):
                if number is not None:
                    own[number] = own[number]._replace(text=words, parts_here=True)
            break
    return list(shown)
