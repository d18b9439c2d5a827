"""`--verbose`, and GitHub's debug switch."""

import logging

import click
import pytest

from goldgate.cli.main import cli, logging_to_stderr
from goldgate.config.environment import Environment
from goldgate.records.secrets import note_secrets


def commands_under(command):
    yield command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands_under(command.get_command(context, name))


def test_every_command_takes_it():
    for command in commands_under(cli):
        assert sum("--verbose" in each.opts for each in command.params) == 1, command.name


@pytest.mark.parametrize("args", [("--verbose", "history"), ("history", "--verbose"), ("history",)])
def test_steps_are_logged_only_on_request(project, args):
    assert ("debug: git rev-parse" in project.goldgate(*args).stderr) == ("--verbose" in args)


def test_a_job_log_gets_no_secret_no_address_and_no_command(capsys):
    note_secrets([("SHOP_PASSWORD", "open\nsesame")])
    with logging_to_stderr(Environment({"GITHUB_ACTIONS": "true", "RUNNER_DEBUG": "1"})):
        logging.getLogger("goldgate.any").debug("%s", "open\nsesame a@b.example\r::error::x ##[y]")
    assert capsys.readouterr().err == "debug: [redacted] [redacted]\ndebug: :\\:error::x ##\\[y]\n"
