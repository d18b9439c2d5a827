"""The commands for getting started: `demo`, `init` and `schema`."""

import json
import sys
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
def demo_command(keep: Path | None) -> None:
    """Watch the gate judge three changes to an example agent. Needs no key and no network."""
    from goldgate.onboarding.demo import play

    play(keep, environment())


@click.command("init")
@click.option("--python", metavar="MODULE:FUNCTION", help="The agent is this Python function.")
@click.option(
    "--node", metavar="FILE:FUNCTION", help="The agent is this TypeScript or JS function."
)
@click.option("--command", metavar="LINE", help="The agent is this command, run once a trial.")
@click.option("--start", metavar="LINE", help="The agent is a server that this starts on $PORT.")
@click.option("--url", metavar="URL", help="The agent answers a POST here. It may hold ${PORT}.")
@click.option("--prompt", metavar="FILE", help="The agent is this system prompt.")
@click.option("--tools", metavar="FILE", help="The prompt's tool schemas.")
@click.option("--model", metavar="NAME", help="The prompt's model.")
@click.option("--setup", metavar="LINE", help="The command that installs what the agent needs.")
@click.option("--cases", metavar="FILE", help="The cases file. It is started if it is not there.")
@click.option("--action", metavar="OWNER/REPO@REF", help="Where the workflow gets goldgate.")
@click.option("--hook", is_flag=True, help="Also run the smoke cases before each push.")
@click.option(
    "--try/--no-try",
    "trial",
    default=None,
    help="Run `setup` and ask the agent one question. By default, only if free or agreed to.",
)
def init_command(
    cases: str | None, action: str | None, hook: bool, trial: bool | None, **agent: str | None
) -> None:
    """Write settings, starter cases and a workflow for this repository. Overwrites nothing.

    It looks for the agent, unless an option says what that is. Paths are from the repository's
    root.
    """
    from goldgate.git.repository import Repository
    from goldgate.onboarding.init import InitOptions, initialise
    from goldgate.report.plain import inert

    def say(line: str) -> None:
        words = line.lstrip()
        click.echo(line.removesuffix(words) + inert(words))

    def confirm(question: str) -> bool:
        return sys.stdin.isatty() and sys.stdout.isatty() and click.confirm(inert(question))

    stated = {name: value for name, value in agent.items() if value}
    options = InitOptions(stated, cases, action, hook, trial)
    with Repository(Path.cwd(), environment=environment()) as repo:
        initialise(repo, environment(), options, say, confirm)


@click.command("schema")
@click.argument("of", type=click.Choice(["cases", "settings"]))
def schema_command(of: str) -> None:
    """Print the JSON Schema of a cases file or of goldgate.toml, for an editor."""
    from goldgate.suite.editor_schemas import cases_schema, settings_schema

    click.echo(json.dumps(cases_schema() if of == "cases" else settings_schema(), indent=2))
