"""`goldgate demo`."""

from pathlib import Path

import click

from goldgate.cli.options import environment


@click.command("demo")
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Make the repository in this new folder, and leave it there to play with.",
)
def command(keep: Path | None) -> None:
    """Watch the gate judge three changes to an example agent. Needs no key and no network."""
    from goldgate.onboarding.demo import play

    play(keep, environment())
