"""The pull request's comment and the job summary: as much of a report as there is room for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import quote

from goldgate.records.report import Report
from goldgate.records.secrets import Redactor
from goldgate.report import markdown_text, wording
from goldgate.report.outline import Outline
from goldgate.report.plain import clip

if TYPE_CHECKING:
    from jinja2 import Template

_SUMMARY_BYTES = 1_000_000  # GitHub discards a summary above 1 MiB
_LONGEST_NAME = 300


@dataclass(frozen=True)
class Room:
    """How much of each section is written out."""

    rows: int
    exchanges: int
    characters: int  # of one sentence or answer
    names: int = 1_000_000  # of the findings that get no row


# Detail gives way before any failing id does.
_COMMENT_ROOMS = (Room(30, 10, 1500), Room(15, 3, 1000), Room(5, 0, 600))
_SUMMARY_ROOMS = (Room(5000, 100, 4000), Room(5000, 10, 1000), Room(1000, 10, 600), *_COMMENT_ROOMS)


def comment(report: Report, *, limit: int = 65_536, run_url: str | None = None) -> str:
    return _fit(report, _COMMENT_ROOMS, limit, run_url)


def summary(report: Report) -> str:
    return _fit(report, _SUMMARY_ROOMS, _SUMMARY_BYTES, None)


def escape(text: str) -> str:
    """Any sentence as one line of Markdown, redacted and inert."""
    return markdown_text.escape(Redactor().text(text))


def _fit(report: Report, rooms: Sequence[Room], limit: int, run_url: str | None) -> str:
    """Sizes are in bytes, which is safe however the limit counts characters."""
    outline = Outline(report)
    link = run_url and quote(run_url, safe=":/?&=%#")

    def render(room: Room) -> str:
        return _template().render(outline=outline, report=outline.report, room=room, link=link)

    for room in rooms:
        if _size(text := render(room)) <= limit:
            return text
    for room in (rooms[-1], Room(0, 0, 200)):
        if (fixed := _size(render(replace(room, names=0)))) > limit:
            continue
        names = max((len(section.rows) for section in outline.findings), default=0)
        while (size := _size(text := render(replace(room, names=names)))) > limit:
            names = int(0.99 * names * (limit - fixed) / (size - fixed))
        return text
    raise ValueError(f"no report fits in {limit} characters")


def _size(text: str) -> int:
    return len(text.encode())


def _sentence(text: str, longest: int = 1000) -> str:
    return markdown_text.escape(clip(text, longest))


def _lines(text: str, longest: int) -> str:
    return "<br>".join(map(markdown_text.escape, clip(text, longest).split("\n")))


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    # No HTML escaping: whatever is not goldgate's own passes through one of these filters.
    environment = Environment(
        loader=PackageLoader("goldgate.report"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "sentence": _sentence,
        "lines": _lines,
        "name": lambda name: markdown_text.code(clip(name, _LONGEST_NAME)),
        "cell": markdown_text.cell,
        "fenced": markdown_text.fenced,
    }
    environment.globals["wording"] = wording
    return environment.get_template("comment.md.j2")
