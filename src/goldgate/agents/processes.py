"""Starting users' programs, and ending them together with their children."""

import asyncio
import contextlib
import logging
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE, STDOUT, Process
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from goldgate.agents.logs import Log
from goldgate.agents.observing.footprints import ProgramUses
from goldgate.config import variables
from goldgate.config.settings import Command
from goldgate.records.limits import ANSWER_BYTES

logger = logging.getLogger(__name__)


class Crash(Exception):
    """The user's program failed to give an answer."""

    def __init__(self, message: str, log: Log | None = None, *, summary: str = "") -> None:
        super().__init__(message)
        self.log = log  # of a program that did not start, and so printed for no trial
        # What happened, with none of the program's own words: "KeyError (app.py:7)".
        self.summary = summary or "it crashed"


class ProcessDied(Crash):
    """A worker or a server ended, taking every call in flight with it."""


class Owner(NamedTuple):
    """The user and group that the agent's programs run as."""

    uid: int
    gid: int

    @staticmethod
    def of(folder: Path) -> "Owner | None":
        """Return the folder's owner if goldgate is root and the owner is not, as in a container."""
        found = folder.stat()
        return Owner(found.st_uid, found.st_gid) if os.geteuid() == 0 and found.st_uid else None

    def take(self, folder: Path) -> None:
        """Make this user the owner of the folder and of all that it holds."""
        for path in [folder, *folder.rglob("*")]:
            os.lchown(path, self.uid, self.gid)


@dataclass(frozen=True)
class Launcher:
    """Starts programs in one folder, with one environment."""

    folder: Path
    environment: dict[str, str]
    owner: Owner | None
    uses: ProgramUses | None = None  # None outside the work tree, which alone is observed

    def arguments(self, command: Command, **extra: str) -> list[str]:
        """Return the arguments that run a command: a line for the shell, or a list of words."""
        # The shell expands a line's `${NAME}` itself, so a value is never read as code.
        if isinstance(command, str):
            return ["/bin/sh", "-c", command]
        return list(variables.expand(command, self.environment | extra))

    @contextlib.asynccontextmanager
    async def start(
        self, arguments: list[str], *, piped: bool, **extra: str
    ) -> AsyncIterator["Program"]:
        """Start a program with `extra` variables, and kill it and its children on leaving.

        If `piped`, the caller has its stdin and stdout, and its log is only of its stderr.
        """
        spawning = asyncio.ensure_future(
            asyncio.create_subprocess_exec(
                *arguments,
                stdin=PIPE if piped else DEVNULL,
                stdout=PIPE,
                stderr=PIPE if piped else STDOUT,
                cwd=self.folder,
                env=self.environment | extra,
                limit=2 * ANSWER_BYTES,
                start_new_session=True,
                user=self.owner.uid if self.owner else None,
                group=self.owner.gid if self.owner else None,
                extra_groups=[] if self.owner else None,
            )
        )
        try:
            # Cancelled midway, asyncio would end the process alone and wait for its children.
            await asyncio.wait([spawning])
            if error := spawning.exception():
                message = f"cannot start {arguments[0]}: {getattr(error, 'strerror', error)}"
                raise Crash(message, summary=message)
            process = spawning.result()
            with self.uses.watching(process.pid) if self.uses else contextlib.nullcontext():
                yield Program(process)
        finally:
            await asyncio.wait([spawning])
            if not spawning.exception():
                await _end(spawning.result())

    async def run(self, command: Command) -> None:
        """Run a command to its end. Raises Crash unless its exit status is 0."""
        async with self.start(self.arguments(command), piped=False) as program:
            if await program.exit_status():
                cause = await program.failure()
                logger.debug("a command failed, and printed:\n%s", program.log.text())
                raise Crash(cause)


class Program:
    """A started program. Its output is read into `log` as it comes, so that no pipe fills."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.log = Log()
        self._listeners = {self.log}
        self._reading = asyncio.create_task(self._read(process.stderr or self.stdout))

    @property
    def stdin(self) -> asyncio.StreamWriter:
        assert self.process.stdin
        return self.process.stdin

    @property
    def stdout(self) -> asyncio.StreamReader:
        assert self.process.stdout
        return self.process.stdout

    def kill(self) -> None:
        _kill_group(self.process)

    async def exit_status(self) -> int:
        return await _exit_status(self.process)

    async def failure(self) -> str:
        """Wait for the program to end, and return how: "exit status 1: KeyError: 'sku'"."""
        status = await self.exit_status()
        await self.wait_for_output()
        said = self.log.summary()
        ending = f"exit status {status}" if status >= 0 else f"killed by signal {-status}"
        return f"{ending}: {said}" if said else ending

    async def wait_for_output(self) -> None:
        """Wait a moment for more output, since a server may print a traceback after its reply."""
        await asyncio.wait([self._reading], timeout=0.2)

    @contextlib.contextmanager
    def output_on_failure(self, log: Log) -> Iterator[None]:
        """If the block raises, add to `log` what the program printed meanwhile.

        Many trials share one program, so a trial that succeeds takes none of its output.
        """
        meanwhile = Log()
        self._listeners.add(meanwhile)
        try:
            yield
        except BaseException:
            log.add(meanwhile.text())
            raise
        finally:
            self._listeners.remove(meanwhile)

    async def _read(self, stream: asyncio.StreamReader) -> None:
        # Whole lines, so that no listener starts in the middle of a secret.
        rest = b""
        while chunk := await stream.read(65536):
            lines, end, rest = (rest + chunk).rpartition(b"\n")
            if len(rest) > ANSWER_BYTES:
                lines, rest = lines + end + rest, b""
            self._add_to_logs(lines + end)
        self._add_to_logs(rest)

    def _add_to_logs(self, data: bytes) -> None:
        text = data.decode(errors="replace")
        for log in self._listeners:
            log.add(text)


async def _end(process: Process) -> None:
    _kill_group(process)
    try:
        await _exit_status(process)
    finally:
        # A daemon may still hold the pipes, and asyncio has no public way to close them.
        process._transport.close()  # type: ignore[attr-defined]


def _kill_group(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


async def _exit_status(process: Process) -> int:
    # `wait()` alone also waits for children that inherited the pipes.
    while process.returncode is None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 0.25)
    return process.returncode
