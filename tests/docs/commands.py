"""Writes docs/commands.md from the commands' own help."""

from pathlib import Path

import click

from goldgate.cli.main import cli

PAGE = Path(__file__).parents[2] / "docs/commands.md"


def sections(command, name, parent=None):
    context = click.Context(command, parent, name, terminal_width=96, **command.context_settings)
    title = f"## `{context.command_path}`" if parent else "# Commands"
    lines = command.get_help(context).split("\n")
    # Every command takes it, so the page gives it once.
    text = "\n".join(line for line in lines if not (parent and line.startswith("  --verbose")))
    yield f"{title}\n\n```text\n{text}\n```\n"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from sections(command.get_command(context, child), child, context)


def page():
    return "\n".join(sections(cli, "goldgate"))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
