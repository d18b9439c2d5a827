"""The commands that run the gate on the work tree: `check`, `plan` and `run`."""

import dataclasses
from pathlib import Path
from typing import Any, NoReturn

import click

from goldgate.cli import options
from goldgate.cli.output import emit, html_option, output_options
from goldgate.records.errors import UsageError

_STALE_DIGEST = "The digest given to `--accept` is not that of what is in the way now."
_UNCONFIRMED = "To confirm the replayed replies with the live model, check without `--watch`."


@click.command("check")
@options.base_option
@options.suite_option
@options.tag_option
@options.case_option
@click.option("--accept", "digest", metavar="DIGEST", help="Accept what this digest stands for.")
@options.all_option
@click.option("--fresh", is_flag=True, help="Ask anew, even where answers are stored.")
@click.option("--watch", "watches", is_flag=True, help="Check again on each save.")
@options.config_option
@options.concurrency_option
@output_options
@html_option
def check_command(
    base: str | None,
    suite: str | None,
    tags: tuple[str, ...],
    ids: tuple[str, ...],
    digest: str | None,
    everything: bool,
    fresh: bool,
    watches: bool,
    config: str,
    concurrency: int | None,
    format_: str,
    junit: Path | None,
    html: Path | None,
) -> None:
    """Run the gate: the work tree against its base."""
    from msgspec.structs import replace

    from goldgate.gate.check import check
    from goldgate.gate.plan import Choice
    from goldgate.gate.verdict import accepted

    choice = Choice(suite, tags, ids)
    if digest and choice.narrows:
        raise UsageError("--accept needs a whole check; leave out --case, --tag and --suite")
    if watches and (everything or fresh):
        raise UsageError(
            "--watch would pay for every answer on each save; leave out --all and --fresh"
        )

    def check_once() -> NoReturn:
        with options.local_job(config, concurrency) as job:
            name = options.base_name(job.repo, base)
            tree = job.repo.tree(job.repo.merge_base(name))
            report = check(
                dataclasses.replace(job, on_save=watches),
                tree,
                job.on_disk,
                base_name=name,
                everything=everything,
                fresh=fresh,
                choice=choice,
            )
        if digest and report.accept_digest:
            report = accepted(report, digest, "--accept")
            if not report.accepted_by:
                report = replace(report, notes=[*report.notes, _STALE_DIGEST])
        if watches and report.saved.calls:
            report = replace(report, notes=[*report.notes, _UNCONFIRMED])
        emit(report, format_, junit, html)

    if watches:
        from goldgate.cli.watch import watch

        watch(check_once, config)
    check_once()


@click.command("plan")
@options.base_option
@options.all_option
@options.config_option
@output_options
def plan_command(
    base: str | None, everything: bool, config: str, format_: str, junit: Path | None
) -> None:
    """Show what changed and which cases would run. Calls no agent."""
    from msgspec.structs import replace

    from goldgate.gate.check import preview

    with options.local_job(config) as job:
        base = options.base_name(job.repo, base)
        report = preview(
            job, job.repo.tree(job.repo.merge_base(base)), job.on_disk, everything=everything
        )
    emit(replace(report, base_name=base), format_, junit)


@click.command("run")
@options.suite_option
@options.tag_option
@options.case_option
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the first N cases.")
@options.trials_option
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="RATE",
    help="Fail only if the pass rate is under this, such as 0.9.",
)
@click.option("--baseline", is_flag=True, help="Record as many trials as a baseline needs.")
@click.option("--batch", is_flag=True, help="Judge through the Batch API: slow, at half price.")
@options.config_option
@options.concurrency_option
@output_options
@html_option
def run_command(
    suite: str | None,
    tags: tuple[str, ...],
    ids: tuple[str, ...],
    config: str,
    concurrency: int | None,
    format_: str,
    junit: Path | None,
    html: Path | None,
    **choices: Any,
) -> None:
    """Run the cases on the work tree, and record the results.

    With --case, it also prints that case's conversation.
    """
    from goldgate.gate.plan import Choice
    from goldgate.gate.run import run

    with options.local_job(config, concurrency) as job:
        report = run(job, Choice(suite, tags, ids), **choices)
    # A conversation holds the tools' results, and a job's log may be public.
    shown = () if "GITHUB_ACTIONS" in options.environment() else ids
    emit(report, format_, junit, html, conversations=shown)
