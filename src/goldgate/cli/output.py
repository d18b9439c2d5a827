"""How a command prints its report and shows that it is at work."""

import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TypeVar

import click

from goldgate.records.errors import UsageError

if TYPE_CHECKING:
    from goldgate.records.report import Report

F = TypeVar("F", bound=Callable[..., object])

BAR_AFTER = 0.7  # seconds before a terminal gets a progress bar
LINE_EVERY = 5.0  # seconds between lines of progress anywhere else
_NOT_BEGUN = ("working", 0, 0)


def output_options(command: F) -> F:
    """Give a command `--format` and `--junit`."""
    format_ = click.option(
        "--format",
        "format_",
        type=click.Choice(["text", "json", "junit", "markdown"]),
        default="text",
        help="What to print on standard output.",
    )
    junit = click.option(
        "--junit",
        type=click.Path(dir_okay=False, writable=True, path_type=Path),
        help="Also write JUnit XML to this file.",
    )
    return format_(junit(command))


html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write the whole conversations to this file, as one HTML page.",
)


def emit(
    report: "Report",
    format_: str,
    junit: Path | None,
    html: Path | None = None,
    conversations: Collection[str] = (),
) -> NoReturn:
    """Print the report, and exit with the status of its verdict.

    As text, it has the whole conversations of the cases whose ids are in `conversations`.
    """
    from goldgate.report.json_ import as_json
    from goldgate.report.markdown import comment
    from goldgate.report.terminal import show

    if format_ == "text":
        show(report, conversations=conversations)
    else:
        render = {"json": as_json, "junit": _as_junit, "markdown": comment}[format_]
        click.echo(render(report).rstrip("\n"))
    if junit:
        write_file(junit, _as_junit(report), "--junit")
    if html:
        from goldgate.report.page import as_html

        write_file(html, as_html(report), "--html")
    raise click.exceptions.Exit(report.exit_status)


def show_error(message: str) -> None:
    from goldgate.report.plain import plain

    for line in message.split("\n"):
        click.echo(f"error: {plain(line)}", err=True)


def warn(sentence: str) -> None:
    from goldgate.report.plain import plain

    click.echo(f"warning: {plain(sentence)}", err=True)


def write_file(path: Path, text: str, option: str) -> None:
    """Write the file that an option names, or raise UsageError."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; change {option}") from None


def _as_junit(report: "Report") -> str:
    from goldgate.report.junit import as_junit

    return as_junit(report)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function of label, done and total. A thread shows them, so it never blocks."""
    meter = _Meter()
    thread = threading.Thread(target=meter.bar if sys.stderr.isatty() else meter.lines, daemon=True)
    thread.start()
    try:
        yield meter.update
    finally:
        meter.finished.set()
        thread.join()


class _Meter:
    """The latest progress. `bar` or `lines` shows it until `finished` is set."""

    def __init__(self) -> None:
        self.finished = threading.Event()
        self._state = _NOT_BEGUN

    def update(self, label: str, done: int, total: int) -> None:
        self._state = (label, done, total)

    def lines(self) -> None:
        shown = _NOT_BEGUN
        while not self.finished.wait(LINE_EVERY):
            if self._state != shown:
                shown = self._state
                click.echo(_caption(*shown), err=True)

    def bar(self) -> None:
        if self.finished.wait(BAR_AFTER):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        columns = BarColumn(), TextColumn("{task.description}", markup=False)
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as live:
            task = live.add_task(_caption(*self._state), total=None)
            while not self.finished.wait(0.1):
                label, done, total = self._state
                caption = _caption(label, done, total)
                live.update(task, description=caption, completed=done, total=total or None)


def _caption(label: str, done: int, total: int) -> str:
    from goldgate.report.plain import plain

    return plain(f"{label} {done:,}/{total:,}" if total else label)
