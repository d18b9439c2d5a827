"""`goldgate action`, which the GitHub Action runs."""

import click


@click.command("action")
@click.pass_context
def action_command(ctx: click.Context) -> None:
    """Do what a GitHub Actions event calls for.

    Inputs come from INPUT_* variables, or from GITHUB_TOKEN, ANTHROPIC_API_KEY and AGENT_URL.
    """
    from goldgate.cli.output import progress
    from goldgate.github.action import Action

    with progress() as show:
        status = Action(ctx.obj, show).run()
    ctx.exit(status)
