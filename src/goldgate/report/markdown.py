"""The pull request's comment and the job summary: as much of a report as there is room for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING

from goldgate.records.report import Place, Report
from goldgate.records.secrets import Redactor
from goldgate.report import wording
from goldgate.report.answers import Marked
from goldgate.report.links import NO_LINKS, Links, address
from goldgate.report.outline import Outline
from goldgate.report.plain import clip, inert
from goldgate.report.wording import named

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
    return _escape(Redactor().text(text))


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
    return _escape(clip(text, longest))


def _lines(text: str, longest: int) -> str:
    return "<br>".join(map(_escape, clip(text, longest).split("\n")))


def _marked(text: Marked, tag: str) -> str:
    """Escaping drops the spaces at the ends of a piece, so they are put back."""
    pieces = []
    for words in text:
        shown = _escape(words.text, may_start_a_line=False)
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
        "name": lambda name: code(clip(name, _LONGEST_NAME)),
        "flattened": lambda groups: [name for group in groups for name in group.names],
        "cell": cell,
        "fenced": fenced,
    }
    environment.globals["wording"] = wording
    return environment.get_template("comment.md.j2")


# Other people's text, made inert in GitHub's Markdown.
#
# GitHub finds mentions, issue numbers and links after it has parsed the Markdown, so a backslash
# does not stop them. Only code is left alone, so every word that is in doubt is set as code.


_NAME = re.compile(r"`([^`]+)`")
_WORD = re.compile(r'(?:"[^"]*"|[^ ])+| +')  # a quoted phrase is kept in one piece
_ACTIVE = re.compile(r"[\\`*\[\]<>&~|@#$]|://|(?<![^\W_])_|_(?![^\W_])|www\.|gh-\d|:[\w+-]+:", re.I)
_STARTS_A_BLOCK = re.compile(r"[-+=]+|\d+[.)]")
# What a program might look for in the source: a hidden marker, or a maintainer's command.
_MACHINE_READ = re.compile(r"<(?=!--)|^\s*/(?=goldgate)|/(?=goldgate\s+accept)", re.I)
_LONG_RUN = re.compile(r"`{9}(?=`)")  # the parser stops counting backticks at 80


def _escape(text: str, *, may_start_a_line: bool = True) -> str:
    """A redacted sentence as one line of Markdown. Names between backticks stay code."""
    runs = groupby(_pieces(_disarm(text).strip(), may_start_a_line), key=lambda piece: piece[0])
    joined = ((is_code, "".join(text for _, text in run)) for is_code, run in runs)
    return "".join(_span(text) if is_code else text for is_code, text in joined)


def code(name: str) -> str:
    return _span(_disarm(name) or " ")


def cell(markdown: str) -> str:
    """A table splits its cells at `|` even inside code."""
    return markdown.replace("|", "\\|")


def fenced(lines: list[str], language: str = "text") -> str:
    body = _LONG_RUN.sub(r"\g<0> ", "\n".join(map(_disarm, lines)))
    fence = "`" * max(3, _longest_run(body) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def _disarm(text: str) -> str:
    return _MACHINE_READ.sub(r"\g<0>\\", inert(text))


def _pieces(text: str, may_start_a_line: bool) -> Iterator[tuple[bool, str]]:
    """The text in order, each piece with whether it is to be code."""
    for index, part in enumerate(_NAME.split(text)):
        if index % 2:
            yield True, part
            continue
        for position, word in enumerate(_WORD.findall(part)):
            if may_start_a_line and index == position == 0 and _STARTS_A_BLOCK.fullmatch(word):
                yield True, word
            elif _ACTIVE.search(word):
                core = word.rstrip(".,;")
                yield True, core
                if core != word:
                    yield False, word[len(core) :]
            else:
                yield False, word


def _span(text: str) -> str:
    text = _LONG_RUN.sub(r"\g<0> ", text)
    fence = "`" * (_longest_run(text) + 1)
    pad = " " if len(fence) > 1 else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
