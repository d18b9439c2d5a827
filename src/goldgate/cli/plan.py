"""`goldgate plan`."""

from pathlib import Path

import click

from goldgate.cli import options
from goldgate.cli.output import emit, output_options


@click.command("plan")
@options.base_option
@options.all_option
@options.config_option
@output_options
def command(
    base: str | None, everything: bool, config: str, format_: str, junit: Path | None
) -> None:
    """Show what changed and which cases would run. Calls no agent."""
    from msgspec.structs import replace

    from goldgate.gate.preview import preview

    with options.local_job(config) as job:
        base = options.base_name(job.repo, base)
        report = preview(
            job, job.repo.tree(job.repo.merge_base(base)), job.on_disk, everything=everything
        )
    emit(replace(report, base_name=base), format_, junit)
