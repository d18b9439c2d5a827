"""`goldgate report`: past runs as one HTML file."""

from pathlib import Path

import click

from goldgate.cli import options, past
from goldgate.records.errors import UsageError


@click.command("report")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The file to write.",
)
@options.suite_option
@click.option("--limit", type=past.RUNS, default=30, show_default=True, help="Runs to show.")
@options.config_option
def command(output: Path, suite: str | None, limit: int, config: str) -> None:
    """Write the trend, each case's results and its answers as one HTML file."""
    from goldgate.history.trend_page import ROLES, as_html
    from goldgate.report.plain import plain

    with past.archive(suite, config) as archive:
        archive.fill(ROLES, limit)
        if not (names := past.known_suites(archive)):
            raise UsageError("there are no runs to report yet; `goldgate run` records one")
        page = as_html(archive, names, limit)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(page.encode())
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}; change --output") from None
    click.echo(plain(f"Wrote {output}"))
