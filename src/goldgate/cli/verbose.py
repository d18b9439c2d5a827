"""`--verbose`, which every command takes, and the log that it turns on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import click

from goldgate.config.environment import Environment

_LOGGER = logging.getLogger("goldgate")


def _turn_on(_context: click.Context, _option: click.Parameter, given: bool) -> None:
    if given:
        _LOGGER.setLevel(logging.DEBUG)


OPTION = click.Option(
    ["--verbose"],
    is_flag=True,
    expose_value=False,
    callback=_turn_on,
    help="With any command: log steps and failed trials.",
)


def with_verbose(command: click.Command) -> click.Command:
    if OPTION not in command.params:
        command.params.append(OPTION)
        for inner in command.commands.values() if isinstance(command, click.Group) else ():
            with_verbose(inner)
    return command


@contextmanager
def logging_to_stderr(environment: Environment) -> Iterator[None]:
    handler = _Lines(published="GITHUB_ACTIONS" in environment)
    _LOGGER.addHandler(handler)
    if environment.get("RUNNER_DEBUG") == "1":  # a job that was re-run with debug logging
        _LOGGER.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        _LOGGER.removeHandler(handler)
        _LOGGER.setLevel(logging.NOTSET)


class _Lines(logging.Handler):
    """Each line is masked, and neither a terminal nor a workflow runner acts on it."""

    def __init__(self, published: bool) -> None:
        super().__init__()
        self._published = published

    def emit(self, record: logging.LogRecord) -> None:
        from goldgate.records.secrets import Redactor, without_passwords
        from goldgate.report.plain import inert
        from goldgate.store.privacy import Strangers

        record.args = without_passwords(record.args)
        text = Redactor().text(self.format(record))  # before splitting: a key may span lines
        text = Strangers().hidden(text) if self._published else text
        level = record.levelname.lower()
        click.echo("\n".join(f"{level}: {inert(line)}" for line in text.splitlines()), err=True)
