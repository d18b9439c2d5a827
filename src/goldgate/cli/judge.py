"""`goldgate judge`: calibrate, probe and audit."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from goldgate.cli.options import concurrency_option, config_option, format_option
from goldgate.cli.output import progress
from goldgate.records.errors import UsageError

if TYPE_CHECKING:
    from goldgate.judge.quality.calibration import Calibration
    from goldgate.judge.quality.probes import Finding
    from goldgate.llm.models import Models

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

    from goldgate.cli.judging import open_desk
    from goldgate.judge.quality import calibration
    from goldgate.report.judging import calibration_lines

    with open_desk(config, format_) as desk:
        settings = desk.settings.judge
        least = settings.min_agreement if min_agreement is None else min_agreement
        if not (labels := desk.labels(file)):
            raise UsageError(
                f"{file or settings.labels}: no labels; make some with `goldgate review`, or "
                'write one object a line with "id", "output", "expectation" and "label"'
            )

        async def work(models: "Models") -> "Calibration":
            judge = desk.judge(models)
            with progress() as tick:
                result = await calibration.calibrate(judge, labels, least, partial(tick, "labels"))
            if result.passed:
                desk.store.note_calibration(judge.key, result.agreement.rate or 0.0)
            return result

        result = desk.run(work, concurrency)
        desk.finish(result.verdict, asdict(result), calibration_lines(result))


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

    from goldgate.cli.judging import open_desk
    from goldgate.judge.quality import probes
    from goldgate.judge.quality.samples import Sample
    from goldgate.report.judging import probe_lines

    with open_desk(config, format_) as desk:
        samples = desk.samples() + [Sample.of(label) for label in desk.labels()]
        cases = [case for own in desk.cases.values() for case in own]

        async def work(models: "Models") -> "dict[str, Finding]":
            other = None
            if against:
                other = desk.judge(
                    models, replace(desk.settings.judge, cheap=against, strict=against)
                )
            with progress() as tick:
                kit = probes.Probes(desk.judge(models), other, samples, cases, trials)
                return {
                    name: await kit.run(name, partial(tick, name))
                    for name in dict.fromkeys(only or PROBES)
                }

        findings = desk.run(work, concurrency)
        desk.finish(probes.verdict(findings.values()), {"probes": findings}, probe_lines(findings))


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

    from goldgate.cli.judging import open_desk
    from goldgate.judge.quality import audit as auditing
    from goldgate.judge.quality.samples import some
    from goldgate.report.judging import audit_lines

    with open_desk(config, format_) as desk:
        # A redacted answer is no longer the one that the judge passed.
        samples = some([each for each in desk.samples() if each.answer.whole], sample)
        least = desk.settings.judge.min_agreement

        async def work(models: "Models") -> auditing.Audit:
            with progress() as tick:
                judge, shown = desk.judge(models), partial(tick, "judgements")
                return await auditing.audit(judge, samples, desk.ledger, least, shown)

        result = desk.run(work, concurrency)
        desk.finish(result.verdict, asdict(result), audit_lines(result))
