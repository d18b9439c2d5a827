"""Renders a report in GitHub's Markdown, for the pull request's comment and the job summary.

Text from an agent or a user must not act there. GitHub finds mentions, issue numbers and links
after it has parsed the Markdown, so a backslash does not stop them. Only code is left alone, so
every word that is in doubt is set as code.
"""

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
from goldgate.report.wording import name_list

if TYPE_CHECKING:
    from jinja2 import Template

_SUMMARY_BYTES = 1_000_000  # GitHub discards a summary above 1 MiB
_LONGEST_NAME = 300
_NAME = re.compile(r"`([^`]+)`")
_WORD = re.compile(r'(?:"[^"]*"|[^ ])+| +')  # a quoted phrase is kept in one piece
_HAS_MEANING = re.compile(
    r"[\\`*\[\]<>&~|@#$]|://|(?<![^\W_])_|_(?![^\W_])|www\.|gh-\d|:[\w+-]+:", re.I
)
_STARTS_A_BLOCK = re.compile(r"[-+=]+|\d+[.)]")
# What a program might look for in the source: a hidden marker, or a maintainer's command.
_MACHINE_READ = re.compile(r"<(?=!--)|^\s*/(?=goldgate)|/(?=goldgate\s+accept)", re.I)
_LONG_RUN = re.compile(r"`{9}(?=`)")  # the parser stops counting backticks at 80


@dataclass(frozen=True)
class _Room:
    """Limits on how much of each section is written out."""

    rows: int
    exchanges: int  # quoted answers and requests
    characters: int  # of one sentence or answer
    names: int = 1_000_000  # case ids in one list


# Tried in order. Answers are dropped first, then rows, and the ids of failing cases last.
_COMMENT_ROOMS = (_Room(30, 10, 1500), _Room(15, 3, 1000), _Room(5, 0, 600))


_SUMMARY_ROOMS = (
    _Room(5000, 100, 4000),
    _Room(5000, 10, 1000),
    _Room(1000, 10, 600),
    *_COMMENT_ROOMS,
)


def comment(report: Report, *, limit: int = 65_536, links: Links = NO_LINKS) -> str:
    """Return the report as a comment of at most `limit` bytes."""
    return _render_within(report, _COMMENT_ROOMS, limit, links)


def summary(report: Report, links: Links = NO_LINKS) -> str:
    """Return the report as a job summary, which has room for more detail."""
    return _render_within(report, _SUMMARY_ROOMS, _SUMMARY_BYTES, replace(links, summary=None))


def escape(text: str) -> str:
    """Return any sentence as one line of Markdown, with no secret and nothing that can act."""
    return _escape_redacted(Redactor().text(text))


def code(name: str) -> str:
    """Return a name as inline code, whatever characters it holds."""
    return _code_span(_neutralise(name) or " ")


def _render_within(report: Report, rooms: Sequence[_Room], limit: int, links: Links) -> str:
    """Return the fullest rendering of the report that fits in `limit` bytes."""
    outline = Outline(report)
    if report.kind == "check" and not report.relevant:
        # Most pull requests touch no agent, and importing Jinja would be much of their job's time.
        return _short_report(outline)

    def render(room: _Room) -> str:
        return _template().render(outline=outline, report=outline.report, room=room, links=links)

    for room in rooms:
        if _size(text := render(room)) <= limit:
            return text
    # Even the last is too long, so list only as many ids as fit.
    for room in (rooms[-1], _Room(0, 0, 200)):
        if (fixed := _size(render(replace(room, names=0)))) > limit:
            continue
        names = max((len(section.rows) for section in outline.findings), default=0)
        while (size := _size(text := render(replace(room, names=names)))) > limit:
            names = int(0.99 * names * (limit - fixed) / (size - fixed))
        return text
    raise ValueError(f"no report fits in {limit} characters")


def _short_report(outline: Outline) -> str:
    """Return the report of a pull request that changes no agent, without using a template."""
    report = outline.report
    paragraphs = [f"**{_sentence(outline.verdict)}**<br>{_sentence(outline.context)}"]
    paragraphs += map(_sentence, report.notes[:5])
    if report.left_out:
        paragraphs += [
            _sentence(f"Edited, but not taken to change the agent: {name_list(report.left_out)}")
        ]
    took = wording.time_and_cost(report.seconds, report.spending)
    footer = f"<sub>goldgate · {_sentence(wording.commit(report))} · {took}</sub>\n"
    return "\n\n".join([*paragraphs, footer])


def _size(text: str) -> int:
    return len(text.encode())  # bytes, which is safe however GitHub counts characters


# The template and its filters.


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
        "lines": _multiline,
        "marked": _marked,
        "linked": _linked,
        "address": address,
        "name": lambda name: code(clip(name, _LONGEST_NAME)),
        "flattened": lambda groups: [name for group in groups for name in group.names],
        "cell": _cell,
        "fenced": _fenced,
    }
    environment.globals["wording"] = wording
    return environment.get_template("comment.md.j2")


def _sentence(text: str, longest: int = 1000) -> str:
    return _escape_redacted(clip(text, longest))


def _multiline(text: str, longest: int) -> str:
    return "<br>".join(map(_escape_redacted, clip(text, longest).split("\n")))


def _marked(text: Marked, tag: str) -> str:
    """Return the text with its changed words inside `tag`, which is `del` or `ins`."""
    pieces = []
    for words in text:
        if words.is_code and words.text.strip():
            shown = code(words.text.strip())
        else:
            shown = _escape_redacted(words.text, may_start_a_line=False)
        # Escaping drops the spaces at the ends of a piece, so they are put back.
        before, after = (" " * end.isspace() for end in (words.text[:1], words.text[-1:]))
        pieces.append(f"<{tag}>{shown}</{tag}>" if words.changed else before + shown + after)
    return "".join(pieces)


def _linked(place: Place, links: Links) -> str:
    shown, url = _sentence(wording.place(place)), links.to(place)
    return f"[{shown}]({address(url)})" if url else shown


def _cell(markdown: str) -> str:
    """Escape `|`, at which a table splits its cells even inside code."""
    return markdown.replace("|", "\\|")


def _fenced(lines: list[str], language: str = "text") -> str:
    """Return the lines as a code block that none of them can close."""
    body = _LONG_RUN.sub(r"\g<0> ", "\n".join(map(_neutralise, lines)))
    fence = "`" * max(3, _longest_run(body) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


# Escaping.


def _escape_redacted(text: str, *, may_start_a_line: bool = True) -> str:
    """Return a redacted sentence as one line of Markdown. Names in backticks stay code."""
    runs = groupby(_pieces(_neutralise(text).strip(), may_start_a_line), key=lambda piece: piece[0])
    joined = ((is_code, "".join(text for _, text in run)) for is_code, run in runs)
    return "".join(_code_span(text) if is_code else text for is_code, text in joined)


def _neutralise(text: str) -> str:
    """Return the text as one line in which no program will find a marker or a command."""
    return _MACHINE_READ.sub(r"\g<0>\\", inert(text))


def _pieces(text: str, may_start_a_line: bool) -> Iterator[tuple[bool, str]]:
    """Yield each piece of the text in order, with whether it must be set as code."""
    for index, part in enumerate(_NAME.split(text)):
        if index % 2:
            yield True, part
            continue
        for position, word in enumerate(_WORD.findall(part)):
            if may_start_a_line and index == position == 0 and _STARTS_A_BLOCK.fullmatch(word):
                yield True, word
            elif _HAS_MEANING.search(word):
                core = word.rstrip(".,;")
                yield True, core
                if core != word:
                    yield False, word[len(core) :]
            else:
                yield False, word


def _code_span(text: str) -> str:
    text = _LONG_RUN.sub(r"\g<0> ", text)
    fence = "`" * (_longest_run(text) + 1)
    pad = " " if len(fence) > 1 else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
