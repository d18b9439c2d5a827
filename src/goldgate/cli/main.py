"""The `goldgate` command: finds a subcommand, sets up its log, and turns errors into a status."""

import atexit
import gc
import importlib
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from goldgate.config.environment import Environment
from goldgate.records.errors import GoldgateError

# Each command's module in this package, and its name there. Only the one that runs is imported.
COMMANDS = {
    "demo": "onboarding:demo_command",
    "init": "onboarding:init_command",
    "plan": "check:plan_command",
    "check": "check:check_command",
    "run": "check:run_command",
    "action": "action:action_command",
    "history": "history:history_command",
    "show": "history:show_command",
    "report": "history:report_command",
    "prune": "history:prune_command",
    "judge": "judge:judge_command",
    "review": "judge:review_command",
    "import": "import_:command",
    "compare": "experiments:compare_command",
    "mutate": "experiments:mutate_command",
    "suggest": "experiments:suggest_command",
    "schema": "onboarding:schema_command",
}

_LOGGER = logging.getLogger("goldgate")


class Goldgate(click.Group):
    """A group that imports a subcommand only when it is needed."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # In the C locale with PYTHONUTF8=0, an id or a path beyond ASCII would match nothing.
        if sys.getfilesystemencoding() == "ascii":
            os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, name = COMMANDS[cmd_name].partition(":")
        return _with_verbose(getattr(importlib.import_module(f"goldgate.cli.{module}"), name))

    def invoke(self, ctx: click.Context) -> Any:
        # Collecting garbage among freshly imported modules would take a third of a short command.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        ctx.obj = Environment.read()
        ctx.color = False if ctx.obj.get("NO_COLOR") else ctx.color
        # SIGTERM unwinds like Ctrl-C, so that children end and scratch folders go. A shell
        # starts background jobs with SIGINT ignored, so its handler is put back first.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        before = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        try:
            with logging_to_stderr(ctx.obj):
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except GoldgateError as error:
            _fail(ctx, error.message, error.exit_status)
        except KeyboardInterrupt:
            _fail(ctx, "interrupted; the answers so far are kept", GoldgateError.exit_status)
        except Exception:
            # Python's own status for a crash is 1, which here would read as "blocked".
            _fail(ctx, f"a bug in goldgate:\n{traceback.format_exc()}", GoldgateError.exit_status)
        finally:
            signal.signal(signal.SIGTERM, before)


def _fail(ctx: click.Context, message: str, status: int) -> None:
    from goldgate.cli.output import show_error

    show_error(message)
    ctx.exit(status)


def _turn_on_log(_context: click.Context, _option: click.Parameter, given: bool) -> None:
    if given:
        _LOGGER.setLevel(logging.DEBUG)


_VERBOSE = click.Option(
    ["--verbose"],
    is_flag=True,
    expose_value=False,
    callback=_turn_on_log,
    help="With any command: log steps and failed trials.",
)


@click.group(
    cls=Goldgate, params=[_VERBOSE], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="goldgate")
def cli() -> None:
    """Did this change make the AI agent worse?

    Exit status: 0 pass, 1 blocked, 2 bad usage, settings or cases, 3 inconclusive.
    """


def _with_verbose(command: click.Command) -> click.Command:
    """Give a command and its subcommands the `--verbose` option, and return it."""
    if _VERBOSE not in command.params:
        command.params.append(_VERBOSE)
        for inner in command.commands.values() if isinstance(command, click.Group) else ():
            _with_verbose(inner)
    return command


@contextmanager
def logging_to_stderr(environment: Environment) -> Iterator[None]:
    """Send goldgate's log to standard error while the block runs."""
    handler = _MaskingHandler(published="GITHUB_ACTIONS" in environment)
    _LOGGER.addHandler(handler)
    if environment.get("RUNNER_DEBUG") == "1":  # a job that was re-run with debug logging
        _LOGGER.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        _LOGGER.removeHandler(handler)
        _LOGGER.setLevel(logging.NOTSET)


class _MaskingHandler(logging.Handler):
    """Logs with secrets masked, in lines on which no terminal or workflow runner will act.

    A `published` log, such as a job's, also has personal data masked.
    """

    def __init__(self, published: bool) -> None:
        super().__init__()
        self._published = published

    def emit(self, record: logging.LogRecord) -> None:
        from goldgate.records.secrets import Redactor, without_passwords
        from goldgate.report.plain import inert
        from goldgate.store.privacy import PersonalDataMasker

        record.args = without_passwords(record.args)
        text = Redactor().text(self.format(record))  # before splitting: a key may span lines
        text = PersonalDataMasker().mask(text) if self._published else text
        level = record.levelname.lower()
        click.echo("\n".join(f"{level}: {inert(line)}" for line in text.splitlines()), err=True)
