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
@click.option("--branch", "remote", is_flag=True, help="Prune origin's results branch too.")
@click.option("-y", "--yes", is_flag=True, help="Remove them. Without this, they are only listed.")
def command(older_than: int, remote: bool, yes: bool) -> None:
    """List old runs, or with --yes remove them. Each suite's newest baseline stays."""
    from goldgate.records.trials import days_ago
    from goldgate.report.wording import count
    from goldgate.store import prune
    from goldgate.store.branch import BRANCH

    before = days_ago(older_than)
    with past.results() as (_, store, branch):
        here = prune.prunable(store.listing(), before)
        there = prune.prunable(branch.files(), before) if remote else []
        for warning in branch.warnings:
            past.warn(warning)
        if not here and not there:
            click.echo(f"No run older than {count(older_than, 'day')} can be removed.")
            return
        if yes and there:
            branch.remove(there)
        if yes and here:
            prune.remove(store, here)
    verb = "Removed" if yes else "Would remove"
    _describe(f"{verb} from {store.folder.name}/results.db:", here)
    _describe(f"{verb} from the branch {BRANCH}:", there)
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
