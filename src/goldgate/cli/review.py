"""`goldgate review`."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from goldgate.cli.options import config_option, format_option

if TYPE_CHECKING:
    from goldgate.judge.samples import Sample

_KEYS = {"p": "pass", "y": "pass", "f": "fail", "n": "fail", "s": "skip", "q": "quit"}
_END_OF_INPUT = ("", "\x04")


@click.command("review")
@click.option(
    "--passes",
    type=click.IntRange(min=0),
    default=10,
    show_default=True,
    help="How many of the judge's passes to mix in with its fails.",
)
@config_option
@format_option
def command(passes: int, config: str, format_: str) -> None:
    """Label the last week's judged answers yourself, one key each. Stop and resume at any time."""
    from goldgate.cli import judging
    from goldgate.judge.samples import (
        NO_SAMPLES,
        check_appendable,
        judge_passed,
        keep_verdict,
        to_review,
    )
    from goldgate.records.errors import UsageError
    from goldgate.report.plain import plain

    def say(line: str = "") -> None:
        click.echo(line, err=format_ == "json")

    with judging.session_on_disk(config) as session:
        labels = session.rules.settings.judge.labels
        path = session.job.repo.root / labels
        check_appendable(path, labels)
        if not (samples := judging.recent_samples(session, judging.cases_on_disk(session))):
            raise UsageError(NO_SAMPLES)
        waiting = to_review(samples, judging.labels_on_disk(session), passes)
        done: Counter[bool] = Counter()  # by whether the person agreed
        with _keyboard() as read_key, suppress(KeyboardInterrupt):
            for number, sample in enumerate(waiting, 1):
                _show(sample, f"{number} of {len(waiting)}", say)
                if (choice := _choose(read_key)) == "quit":
                    break
                if choice != "skip":
                    keep_verdict(sample, choice == "pass", session.results.store, path)
                    done[judge_passed(sample) == (choice == "pass")] += 1
                    say(_reveal(sample, choice))
        reviewed, left = done.total(), len(waiting) - done.total()
        if format_ == "json":
            judging.finish(
                session,
                format_,
                "pass",
                {"reviewed": reviewed, "agreed": done[True], "left": left},
                [],
            )
        if reviewed:
            say(plain(f"You agreed with the judge on {done[True]} of {reviewed}. Commit {labels}."))
        say(f"{left} left; run `goldgate review` to go on." if left else "Nothing left to review.")


def _show(sample: "Sample", position: str, say: Callable[[str], None]) -> None:
    from goldgate.report.judging import card
    from goldgate.report.plain import plain

    say(click.style(f"── {position}: {plain(sample.id)} ──", bold=True))
    for heading, lines in card(sample):
        say(click.style(heading, dim=True))
        for line in lines:
            say(f"  {line}")
    say(click.style("[p]ass  [f]ail  [s]kip  [q]uit", bold=True))


def _reveal(sample: "Sample", choice: str) -> str:
    from goldgate.report.plain import plain

    assert sample.grade
    status, reason = sample.grade.status, sample.grade.reason.removeprefix("judge: ")
    colour = "green" if status == choice else "yellow"
    return f"{click.style(f'You: {choice}. Judge: {status}', fg=colour)} ({plain(reason)})\n"


def _choose(read_key: Callable[[], str]) -> str:
    while (key := read_key()) not in _END_OF_INPUT:
        if key.lower() in _KEYS:
            return _KEYS[key.lower()]
    return "quit"


@contextmanager
def _keyboard() -> Iterator[Callable[[], str]]:
    """Single keys from a terminal, or characters from a pipe."""
    if not sys.stdin.isatty():
        yield lambda: sys.stdin.read(1)
        return
    import termios
    import tty

    terminal = sys.stdin.fileno()
    before = termios.tcgetattr(terminal)
    tty.setcbreak(terminal)
    try:
        # The first byte only: an arrow or End key is several, the last of which is a letter.
        yield lambda: os.read(terminal, 64)[:1].decode("latin-1")
    finally:
        termios.tcsetattr(terminal, termios.TCSADRAIN, before)
