"""`goldgate init`."""

import sys
from pathlib import Path

import click

from goldgate.cli import options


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
def command(
    cases: str | None, action: str | None, hook: bool, trial: bool | None, **agent: str | None
) -> None:
    """Write settings, starter cases and a workflow for this repository. Overwrites nothing.

    It looks for the agent, unless an option says what that is. Paths are from the repository's
    root.
    """
    from goldgate.git.repository import Repository
    from goldgate.onboarding.init import Wishes, initialise
    from goldgate.report.plain import inert

    def agrees(question: str) -> bool:
        return sys.stdin.isatty() and sys.stdout.isatty() and click.confirm(inert(question))

    stated = {name: value for name, value in agent.items() if value}
    wishes, environment = Wishes(stated, cases, action, hook, trial, agrees), options.environment()
    with Repository(Path.cwd(), environment=environment) as repo:
        for line in initialise(repo, environment, wishes):
            words = line.lstrip()
            click.echo(line.removesuffix(words) + inert(words))
