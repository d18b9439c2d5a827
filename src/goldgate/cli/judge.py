"""The commands that measure the judge: `judge calibrate`, `probe` and `audit`, and `review`."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from goldgate.cli.options import concurrency_option, config_option, format_option
from goldgate.cli.output import progress
from goldgate.records.errors import UsageError

if TYPE_CHECKING:
    from goldgate.judge.calibration import Calibration
    from goldgate.judge.probes import ProbeResult
    from goldgate.judge.samples import Sample


PROBES = ("length", "self-preference", "position", "vague-rubric")

_KEYS = {"p": "pass", "y": "pass", "f": "fail", "n": "fail", "s": "skip", "q": "quit"}
_END_OF_INPUT = ("", "\x04")


@click.group("judge")
def judge_command() -> None:
    """Measure the judge."""


@judge_command.command()
@click.option(
    "--labels",
    "file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A labels file other than the one in the settings.",
)
@click.option(
    "--min-agreement",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Fail under this share, from 0 to 1, in place of the one in the settings.",
)
@config_option
@concurrency_option
@format_option
def calibrate(
    file: Path | None,
    min_agreement: float | None,
    config: str,
    concurrency: int | None,
    format_: str,
) -> None:
    """Score the judge against the labels. Exits 1 if they agree too little."""
    from msgspec.structs import asdict

    from goldgate.cli import judging
    from goldgate.judge import calibration
    from goldgate.report.judging import calibration_lines

    with judging.session_on_disk(config, concurrency) as session:
        settings = session.rules.settings.judge
        least = settings.min_agreement if min_agreement is None else min_agreement
        if not (labels := judging.labels_on_disk(session, file)):
            raise UsageError(
                f"{file or settings.labels}: no labels; make some with `goldgate review`, or "
                'write one object a line with "id", "output", "expectation" and "label"'
            )

        async def work() -> "Calibration":
            judge = judging.judge_on_disk(session, settings)
            with progress() as tick:
                result = await calibration.calibrate(judge, labels, least, partial(tick, "labels"))
            if result.passed:
                session.stored_runs.store.note_calibration(judge.key, result.agreement.rate)
            return result

        result = judging.result_of(work, session, format_)
        judging.finish(session, format_, result.verdict, asdict(result), calibration_lines(result))


@judge_command.command()
@click.option("--only", type=click.Choice(PROBES), multiple=True, help="Run just this probe.")
@click.option("--against", metavar="MODEL", help="A judge of another family, for self-preference.")
@click.option(
    "--trials",
    type=click.IntRange(min=10),
    default=30,
    show_default=True,
    help="Answers tried in each test for bias.",
)
@config_option
@concurrency_option
@format_option
def probe(
    only: tuple[str, ...],
    against: str | None,
    trials: int,
    config: str,
    concurrency: int | None,
    format_: str,
) -> None:
    """Test the judge for bias, and the rubrics for vagueness. Exits 1 if either is found."""
    from msgspec.structs import replace

    from goldgate.cli import judging
    from goldgate.judge import probes
    from goldgate.judge.samples import Sample
    from goldgate.report.judging import probe_lines

    with judging.session_on_disk(config, concurrency) as session:
        settings, by_suite = session.rules.settings.judge, judging.cases_on_disk(session)
        samples = judging.recent_samples(session, by_suite)
        samples += map(Sample.of, judging.labels_on_disk(session))
        cases = [case for own in by_suite.values() for case in own]

        async def work() -> "dict[str, ProbeResult]":
            other = None
            if against:
                its = replace(settings, cheap=against, strict=against, base_url=None, api_key=None)
                other = judging.judge_on_disk(session, its)
            judge = judging.judge_on_disk(session, settings)
            with progress() as tick:
                kit = probes.Probes(judge, other, samples, cases, trials)
                return {
                    name: await kit.run(name, partial(tick, name))
                    for name in dict.fromkeys(only or PROBES)
                }

        findings = judging.result_of(work, session, format_)
        verdict = probes.verdict(findings.values())
        judging.finish(session, format_, verdict, {"probes": findings}, probe_lines(findings))


@judge_command.command()
@click.option(
    "--sample", type=click.IntRange(min=1), metavar="N", help="Only N answers, chosen at random."
)
@config_option
@concurrency_option
@format_option
def audit(sample: int | None, config: str, concurrency: int | None, format_: str) -> None:
    """Have the strict judge re-grade stored answers. Exits 1 if it overturns too many passes."""
    from msgspec.structs import asdict

    from goldgate.cli import judging
    from goldgate.judge import audit as auditing
    from goldgate.judge.samples import shuffled
    from goldgate.report.judging import audit_lines

    with judging.session_on_disk(config, concurrency) as session:
        stored = judging.recent_samples(session, judging.cases_on_disk(session))
        # A redacted answer is no longer the one that the judge passed.
        samples = shuffled([each for each in stored if each.answer.whole], sample)
        settings = session.rules.settings.judge

        async def work() -> auditing.Audit:
            with progress() as tick:
                judge, shown = judging.judge_on_disk(session, settings), partial(tick, "judgements")
                return await auditing.audit(
                    judge, samples, session.ledger, settings.min_agreement, shown
                )

        result = judging.result_of(work, session, format_)
        judging.finish(session, format_, result.verdict, asdict(result), audit_lines(result))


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
def review_command(passes: int, config: str, format_: str) -> None:
    """Label the last week's judged answers yourself, one key each. Stop and resume at any time."""
    from goldgate.cli import judging
    from goldgate.judge.samples import (
        NO_SAMPLES,
        check_appendable,
        judge_passed,
        keep_verdict,
        to_review,
    )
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
                    keep_verdict(sample, choice == "pass", session.stored_runs.store, path)
                    done[judge_passed(sample) == (choice == "pass")] += 1
                    say(_reveal(sample, choice))
        reviewed, left = done.total(), len(waiting) - done.total()
        if format_ == "json":
            counts = {"reviewed": reviewed, "agreed": done[True], "left": left}
            judging.finish(session, format_, "pass", counts, [])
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
    """Return the line that shows the judge's verdict, once the person has given theirs."""
    from goldgate.report.plain import plain

    assert sample.grade
    status, reason = sample.grade.status, sample.grade.reason.removeprefix("judge: ")
    colour = "green" if status == choice else "yellow"
    return f"{click.style(f'You: {choice}. Judge: {status}', fg=colour)} ({plain(reason)})\n"


def _choose(read_key: Callable[[], str]) -> str:
    """Wait for a known key, and return "pass", "fail", "skip" or "quit"."""
    while (key := read_key()) not in _END_OF_INPUT:
        if key.lower() in _KEYS:
            return _KEYS[key.lower()]
    return "quit"


@contextmanager
def _keyboard() -> Iterator[Callable[[], str]]:
    """Yield a function that reads one key from a terminal, or one character from a pipe."""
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
