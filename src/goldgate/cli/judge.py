"""`goldgate judge`: calibrate, probe and audit."""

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

PROBES = ("length", "self-preference", "position", "vague-rubric")


@click.group("judge")
def command() -> None:
    """Measure the judge."""


@command.command()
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
                session.results.store.note_calibration(judge.key, result.agreement.rate)
            return result

        result = judging.result_of(work, session, format_)
        judging.finish(session, format_, result.verdict, asdict(result), calibration_lines(result))


@command.command()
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
                other = judging.judge_on_disk(
                    session,
                    replace(settings, cheap=against, strict=against, base_url=None, api_key=None),
                )
            with progress() as tick:
                kit = probes.Probes(
                    judging.judge_on_disk(session, settings), other, samples, cases, trials
                )
                return {
                    name: await kit.run(name, partial(tick, name))
                    for name in dict.fromkeys(only or PROBES)
                }

        findings = judging.result_of(work, session, format_)
        judging.finish(
            session,
            format_,
            probes.verdict(findings.values()),
            {"probes": findings},
            probe_lines(findings),
        )


@command.command()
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
    from goldgate.judge.samples import some
    from goldgate.report.judging import audit_lines

    with judging.session_on_disk(config, concurrency) as session:
        stored = judging.recent_samples(session, judging.cases_on_disk(session))
        # A redacted answer is no longer the one that the judge passed.
        samples = some([each for each in stored if each.answer.whole], sample)
        settings = session.rules.settings.judge

        async def work() -> auditing.Audit:
            with progress() as tick:
                judge, shown = judging.judge_on_disk(session, settings), partial(tick, "judgements")
                return await auditing.audit(
                    judge, samples, session.ledger, settings.min_agreement, shown
                )

        result = judging.result_of(work, session, format_)
        judging.finish(session, format_, result.verdict, asdict(result), audit_lines(result))
