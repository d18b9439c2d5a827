"""`goldgate prune`: remove old runs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from goldgate.cli import past

if TYPE_CHECKING:
    from goldgate.store.run_file import Listed


@click.command("prune")
@click.option(
    "--older-than",
    type=click.IntRange(0, 36_500),
    default=90,
    show_default=True,
    metavar="DAYS",
    help="Runs younger than this stay.",
)
@click.option(
    "--remote", "--branch", "on_remote", is_flag=True, help="Prune the runs on origin too."
)
@click.option(
    "--plain-replies",
    is_flag=True,
    help="Remove from origin's runs the model replies that 0.2.0 stored unencrypted.",
)
@click.option("-y", "--yes", is_flag=True, help="Remove them. Without this, they are only listed.")
def command(older_than: int, on_remote: bool, plain_replies: bool, yes: bool) -> None:
    """List old runs, or with --yes remove them. Each suite's newest baseline stays."""
    from goldgate.records.trials import days_ago
    from goldgate.report.wording import count
    from goldgate.store import retention

    before, verb = days_ago(older_than), "Removed" if yes else "Would remove"
    with past.results() as (_, store, remote):
        if plain_replies:  # it removes no run
            here, there = [], []
            runs = count(remote.remove_plain_replies(dry_run=not yes), "run")
            click.echo(f"{verb} the unencrypted replies from {runs} on origin.")
        else:
            here = retention.prunable(store.listing(), before, {})
            there = retention.prunable(remote.files(), before, remote.owners()) if on_remote else []
        if yes and there:
            remote.remove(there)
        if yes and here:
            store.remove(here)
        for warning in remote.warnings:
            past.warn(warning)
    if not (here or there or plain_replies):
        click.echo(f"No run older than {count(older_than, 'day')} can be removed.")
        return
    _describe(f"{verb} from {store.folder.name}/results.db:", here)
    _describe(f"{verb} from origin:", there)
    if not yes:
        click.echo("Nothing was removed. To go ahead, run again with --yes.")


def _describe(heading: str, runs: Sequence["Listed"]) -> None:
    from goldgate.report.plain import plain
    from goldgate.report.wording import count

    days = defaultdict(list)
    for run in runs:
        days[run.suite].append(run.ran_at[:10])
    if runs:
        click.echo(heading)
    for suite, own in sorted(days.items()):
        click.echo(plain(f"  {suite}: {count(len(own), 'run')}, {min(own)} to {max(own)}"))
