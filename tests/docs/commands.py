"""Writes docs/commands.md from the commands' own help."""

import inspect
from collections import Counter
from pathlib import Path

import click

from goldgate.cli.main import cli

PAGE = Path(__file__).parents[2] / "docs/commands.md"
SHARED_BY = 4  # an option of so many commands is explained once


def leaves(command, name, parent=None):
    context = click.Context(command, parent, name)
    if not isinstance(command, click.Group):
        yield context
        return
    for child in command.list_commands(context):
        yield from leaves(command.get_command(context, child), child, context)


def options(context):
    """Each one's spelling and help, less the range of numbers that it takes."""
    for option in context.command.params:
        if isinstance(option, click.Option) and option.name != "verbose":
            spelling = option.get_help_record(context)[0].replace("INTEGER RANGE", "N")
            default = f" Default: {option.default}." if option.show_default else ""
            yield spelling, " ".join(option.help.split()) + default


def listed(pairs):
    width = max(len(spelling) for spelling, _ in pairs)
    return "```text\n" + "".join(f"{name:{width}}  {text}\n" for name, text in pairs) + "```"


def section(context, shared):
    usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)[1:]])
    yield f"## `{usage}`"
    yield inspect.cleandoc(context.command.help)
    if own := [each for each in options(context) if each not in shared]:
        yield listed(own)
    if names := [f"`{each[0].split()[0]}`" for each in options(context) if each in shared]:
        yield f"Also {', '.join(names)}."


def page():
    commands = list(leaves(cli, "goldgate"))
    uses = Counter(option for context in commands for option in options(context))
    shared = [option for option, count in uses.items() if count >= SHARED_BY]
    parts = [
        "# Commands",
        inspect.cleandoc(cli.help).split("\n\n")[-1],
        "Every command takes `--help` and `--verbose`. Several take these:",
        listed(shared),
        *(part for context in commands for part in section(context, shared)),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
