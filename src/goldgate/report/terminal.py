"""Prints a report as text. Lines wrap only on a terminal, so that in a pipe each case has one."""

import io
import re
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import click

from goldgate.records.report import Report, Trace
from goldgate.records.secrets import Redactor
from goldgate.report import wording
from goldgate.report.answers import Marked, transcript
from goldgate.report.outline import Outline
from goldgate.report.plain import clip, inert
from goldgate.report.sections import Contrast, Section

_COLOURS = {"pass": "green", "blocked": "red", "inconclusive": "yellow", None: None}
_INDENT = "  "
_LONGEST = 1000  # characters of one reason
_LONGEST_RESULT = 2000  # of a tool; `--html` has it whole
_DETAIL = 10  # rows or items of a section that is not a finding; `--format json` has them all
_NAMES = 5
_EXCHANGES = 3
_MOST_WRAPPED_ROWS = 200  # rich takes about a millisecond a row
_NAME = re.compile(r"`([^`]+)`")


def show(report: Report, on_github: bool = False, conversations: Collection[str] = ()) -> None:
    """Print the report, with the whole conversation of each case whose id is in `conversations`."""
    traces = Redactor().record([trace for trace in report.traces if trace.id in conversations])
    click.echo("\n".join(_lines(Outline(report), on_github, traces)))


def show_sections(sections: Iterable[Section], footer: str) -> None:
    """Print another command's sections, which must be redacted already, and a footer."""
    lines = [line for section in sections for line in _section(section, False, most=None)]
    click.echo("\n".join([*lines[1:], "", click.style(footer, dim=True)]))


def _lines(outline: Outline, on_github: bool, traces: Sequence[Trace]) -> Iterator[str]:
    report = outline.report
    wrap = report.kind != "run"
    verdict = click.style(
        _without_backticks(outline.verdict), bold=True, fg=_COLOURS[report.verdict]
    )
    gap = "\n" if sys.stdout.isatty() else " "  # a script finds both on the first line
    yield (verdict + gap + inert(outline.context.replace("`", ""))).rstrip()
    for section in outline.findings:
        # With conversations, the user has just run the command that would be offered.
        yield from _section(replace(section, command=None) if traces else section, wrap, most=None)
    for trace in traces:
        yield from _conversation(outline, trace)
    for section in outline.details:
        if not (section.exchanges and report.kind == "run"):
            yield from _section(section, wrap, most=None if report.kind == "plan" else _DETAIL)
    if report.kind != "plan":
        yield ""
        yield click.style(wording.time_and_cost(report.seconds, report.spending), dim=True)
    # The end is what stays on the screen, so what is in the way is said again there.
    if outline.digest:
        how, words = "run again with", "--accept"
        if on_github:
            how, words = "a maintainer comments", "/goldgate accept"
        yield verdict
        yield f"{outline.offer}, {how} {click.style(f'{words} {inert(outline.digest)}', bold=True)}"


def _section(section: Section, wrap: bool, most: int | None) -> Iterator[str]:
    """Yield a section's lines, with at most `most` rows or items if that is given."""
    yield ""
    yield click.style(section.title, bold=True)
    lines = [*_table(section.header, section.rows[:most], wrap=wrap)]
    for item in section.items[:most]:
        names = item.names[:_NAMES] if most else item.names
        more = f" and {len(item.names) - len(names):,} more" if item.names[len(names) :] else ""
        lines += _wrapped(f"{_without_backticks(item.sentence)} {', '.join(names)}{more}")
    for cause in section.causes[:most]:
        places = wording.cause([wording.place(place) for place in cause.places])
        whose = f", for {', '.join(cause.names)}" if cause.names else "."
        lines += _wrapped(f"Cause: {_without_backticks(places)}{whose}")
    for contrast in section.contrasts[:_DETAIL]:
        lines += _contrast(contrast)
    for diff in section.diffs[:_EXCHANGES]:
        lines += _wrapped(_without_backticks(diff.sentence))
        lines += (_INDENT + line for line in diff.lines)
    for exchange in section.exchanges[:_EXCHANGES]:
        lines += [exchange.name, *(_INDENT + line for line in exchange.lines(400, _width(12)))]
    hidden = len(section.exchanges[_EXCHANGES:]) + len(section.contrasts[_DETAIL:])
    if most:
        hidden += len(section.rows[most:]) + len(section.items[most:])
    if hidden:
        lines.append(f"and {hidden:,} more")
    if section.command:
        lines.append(f"Reproduce: {section.command}")
    yield from (inert(_INDENT + line).rstrip() for line in lines)


def _conversation(outline: Outline, trace: Trace) -> Iterator[str]:
    """Yield head's conversation, with its tool calls and the judge's reasons."""
    if not (trial := trace.head):
        return
    texts = [] if trial.answer.turns else [f"User: {trace.asked}"]
    for step in transcript(trial.answer):
        texts.append(clip(str(step), _LONGEST_RESULT) if step.kind == "result" else str(step))
    for verdict in trial.grade.judgements if trial.grade else ():
        texts.append(f"Judge, {'pass' if verdict.passed else 'fail'}: {verdict.reason}")
    yield ""
    yield click.style(f"Conversation of {outline.name(trace)}", bold=True)
    for text in texts:
        for line in text.replace("\n", f"\n{2 * _INDENT}").split("\n"):
            yield inert(_INDENT + line).rstrip()


def _contrast(contrast: Contrast) -> Iterator[str]:
    """Yield a before and after, with changed words marked as in `git diff --word-diff`."""

    def words(text: Marked, form: str) -> str:
        return "".join(form % each.text if each.changed else each.text for each in text)

    yield ", ".join(contrast.names) or "Each of these cases"
    passages = [("Asked", clip(contrast.question, 400))] if contrast.question else []
    for difference in contrast.differences:
        passages += [("Turn", str(difference.turn))] if difference.turn else []
        passages += [("Asked", clip(difference.question, 400))] if difference.question else []
        passages += [("Before", words(difference.before, "[-%s-]"))]
        passages += [("After", words(difference.after, "{+%s+}"))]
    for label, text in passages:
        yield from _wrapped(f"{_INDENT}{label:8}{text}")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], *, wrap: bool) -> list[str]:
    """Return a table's lines. With `wrap`, its cells are wrapped to fit a terminal."""
    if not rows:
        return []
    cells = [[inert(name), *map(_cell, rest)] for name, *rest in rows]
    if wrap and len(rows) <= _MOST_WRAPPED_ROWS and (width := _width(len(_INDENT))):
        return _wrapped_table(header, cells, width)
    cells = [[cell.replace("\n", "; ") for cell in row] for row in (header, *cells)]
    widths = [min(48, max(map(len, column))) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in cells]


def _cell(text: str) -> str:
    return "\n".join(map(_without_backticks, clip(text, _LONGEST).split("\n")))


def _wrapped_table(header: Sequence[str], cells: list[list[str]], width: int) -> list[str]:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(each, overflow="fold") for each in header), box=None, pad_edge=False)
    for row in cells:
        table.add_row(*map(Text, row))
    table.columns[0].no_wrap = max(len(row[0]) for row in cells) < 0.6 * width
    Console(file=(drawn := io.StringIO()), width=width, color_system=None).print(table)
    return drawn.getvalue().splitlines()


def _wrapped(line: str) -> list[str]:
    if width := _width(len(_INDENT)):
        return textwrap.wrap(
            line, width, subsequent_indent=_INDENT, break_long_words=False, break_on_hyphens=False
        )
    return [line]


def _width(margin: int) -> int | None:
    """Return the terminal's width less `margin`, or None if the output is not a terminal."""
    return max(20, shutil.get_terminal_size().columns - margin) if sys.stdout.isatty() else None


def _without_backticks(sentence: str) -> str:
    return inert(_NAME.sub(_show_name, sentence))


def _show_name(name: re.Match[str]) -> str:
    # A path or an identifier stands out by itself, but ordinary words need quotes.
    return name[1] if re.fullmatch(r"\S*[\d/._-]\S*", name[1]) else f'"{name[1]}"'
