"""The pull request's comment and the job summary: as much of a report as there is room for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from goldgate.records.report import Place, Report
from goldgate.records.secrets import Redactor
from goldgate.report import markdown_text, wording
from goldgate.report.links import NO_LINKS, Links, address
from goldgate.report.outline import Outline
from goldgate.report.parting import Marked
from goldgate.report.plain import clip
from goldgate.report.problem_wording import named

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
    names: int = 1_000_000  # of the cases in a row, and of those that get none


# Detail gives way before any failing id does.
_COMMENT_ROOMS = (Room(30, 10, 1500), Room(15, 3, 1000), Room(5, 0, 600))
_SUMMARY_ROOMS = (Room(5000, 100, 4000), Room(5000, 10, 1000), Room(1000, 10, 600), *_COMMENT_ROOMS)


def comment(report: Report, *, limit: int = 65_536, links: Links = NO_LINKS) -> str:
    return _fit(report, _COMMENT_ROOMS, limit, links)


def summary(report: Report, links: Links = NO_LINKS) -> str:
    return _fit(report, _SUMMARY_ROOMS, _SUMMARY_BYTES, replace(links, summary=None))


def escape(text: str) -> str:
    """Any sentence as one line of Markdown, redacted and inert."""
    return markdown_text.escape(Redactor().text(text))


def _fit(report: Report, rooms: Sequence[Room], limit: int, links: Links) -> str:
    """Sizes are in bytes, which is safe however the limit counts characters."""
    outline = Outline(report)
    if report.kind == "check" and not report.relevant:
        return _in_brief(outline)

    def render(room: Room) -> str:
        return _template().render(outline=outline, report=outline.report, room=room, links=links)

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


def _in_brief(outline: Outline) -> str:
    """Most pull requests touch no agent, and loading the templates would take much of their job."""
    report = outline.report
    paragraphs = [f"**{_sentence(outline.verdict)}**<br>{_sentence(outline.context)}"]
    paragraphs += map(_sentence, report.notes[:5])
    if report.left_out:
        paragraphs += [
            _sentence(f"Edited, but not taken to change the agent: {named(report.left_out)}")
        ]
    took = wording.time_and_cost(report.seconds, report.spending)
    footer = f"<sub>goldgate · {_sentence(wording.commit(report))} · {took}</sub>\n"
    return "\n\n".join([*paragraphs, footer])


def _size(text: str) -> int:
    return len(text.encode())


def _sentence(text: str, longest: int = 1000) -> str:
    return markdown_text.escape(clip(text, longest))


def _lines(text: str, longest: int) -> str:
    return "<br>".join(map(markdown_text.escape, clip(text, longest).split("\n")))


def _marked(text: Marked, tag: str) -> str:
    """Escaping drops the spaces at the ends of a piece, so they are put back."""
    pieces = []
    for words in text:
        shown = markdown_text.escape(words.text, may_start_a_line=False)
        before, after = (" " * end.isspace() for end in (words.text[:1], words.text[-1:]))
        pieces.append(f"<{tag}>{shown}</{tag}>" if words.changed else before + shown + after)
    return "".join(pieces)


def _linked(place: Place, links: Links) -> str:
    shown, url = _sentence(wording.place(place)), links.to(place)
    return f"[{shown}]({address(url)})" if url else shown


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
        "marked": _marked,
        "linked": _linked,
        "address": address,
        "name": lambda name: markdown_text.code(clip(name, _LONGEST_NAME)),
        "flattened": lambda groups: [name for group in groups for name in group.names],
        "cell": markdown_text.cell,
        "fenced": markdown_text.fenced,
    }
    environment.globals["wording"] = wording
    return environment.get_template("comment.md.j2")
