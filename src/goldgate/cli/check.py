"""`goldgate check`."""

from pathlib import Path

import click

from goldgate.cli import options
from goldgate.cli.output import emit, output_options


@click.command("check")
@options.base_option
@click.option("--accept", "digest", metavar="DIGEST", help="Accept what this digest stands for.")
@options.all_option
@click.option("--fresh", is_flag=True, help="Ask anew, even where answers are stored.")
@options.config_option
@options.concurrency_option
@output_options
def command(
    base: str | None,
    digest: str | None,
    everything: bool,
    fresh: bool,
    config: str,
    concurrency: int | None,
    format_: str,
    junit: Path | None,
) -> None:
    """Run the gate: the work tree against its base."""
    from goldgate.gate.acceptance import accept
    from goldgate.gate.check import check

    with options.local_job(config, concurrency) as job:
        base = options.base_name(job.repo, base)
        base_tree = job.repo.tree(job.repo.merge_base(base))
        report = check(job, base_tree, job.on_disk, everything=everything, fresh=fresh)
    report.base_name = base
    if digest and report.accept_digest and not accept(report, digest, "--accept"):
        report.notes.append("The digest given to `--accept` is not that of what is in the way now.")
    emit(report, format_, junit)
