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
from goldgate.agents.observing.footprints import Programs
from goldgate.config import variables
from goldgate.config.settings import Command
from goldgate.records.limits import ANSWER_BYTES

logger = logging.getLogger(__name__)


class Crash(Exception):
    """The user's program failed to give an answer."""

    def __init__(self, message: str, log: Log | None = None, *, summary: str = "") -> None:
        super().__init__(message)
        self.summary = summary  # the error's type and place, with none of the program's words
        self.log = log  # of a program that did not start, and so printed for no trial


class ProcessDied(Crash):
    """A worker or a server ended, taking every call in flight with it."""


class Owner(NamedTuple):
    uid: int
    gid: int

    @staticmethod
    def of(folder: Path) -> "Owner | None":
        """Whom to run as: in a container goldgate is root, and the workspace is not."""
        found = folder.stat()
        return Owner(found.st_uid, found.st_gid) if os.geteuid() == 0 and found.st_uid else None

    def take(self, folder: Path) -> None:
        for path in [folder, *folder.rglob("*")]:
            os.lchown(path, self.uid, self.gid)


class Output:
    """What a program prints beside its replies. Reading it keeps the pipe from filling."""

    def __init__(self, stream: asyncio.StreamReader | None) -> None:
        assert stream is not None
        self.log = Log()
        self._listeners = {self.log}
        self._reading = asyncio.create_task(self._read(stream))

    async def settle(self) -> None:
        """Waits a moment for the rest, since a server may print a traceback after its reply."""
        await asyncio.wait([self._reading], timeout=0.2)

    @contextlib.contextmanager
    def on_failure_into(self, log: Log) -> Iterator[None]:
        """Many trials share this output, so one takes it only if it fails."""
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
            self._tell(lines + end)
        self._tell(rest)

    def _tell(self, data: bytes) -> None:
        text = data.decode(errors="replace")
        for log in self._listeners:
            log.add(text)


@dataclass(frozen=True)
class Launcher:
    """Starts programs in one folder, with one environment."""

    folder: Path
    environment: dict[str, str]
    owner: Owner | None
    programs: Programs | None = None  # what they do is observed only in the work tree

    def arguments(self, command: Command, **extra: str) -> list[str]:
        # The shell expands a line's `${NAME}` itself, so a value is never read as code.
        if isinstance(command, str):
            return ["/bin/sh", "-c", command]
        return list(variables.expand(command, self.environment | extra))

    @contextlib.asynccontextmanager
    async def start(
        self, arguments: list[str], *, talks: bool, **extra: str
    ) -> AsyncIterator[tuple[Process, Output]]:
        """A program that `talks` has pipes for stdin and stdout; any other only has a log."""
        spawning = asyncio.ensure_future(
            asyncio.create_subprocess_exec(
                *arguments,
                stdin=PIPE if talks else DEVNULL,
                stdout=PIPE,
                stderr=PIPE if talks else STDOUT,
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
                raise Crash(f"cannot start {arguments[0]}: {getattr(error, 'strerror', error)}")
            process = spawning.result()
            with self.programs.running(process.pid) if self.programs else contextlib.nullcontext():
                yield process, Output(process.stderr if talks else process.stdout)
        finally:
            await asyncio.wait([spawning])
            if not spawning.exception():
                await _end(spawning.result())

    async def run(self, command: Command) -> None:
        async with self.start(self.arguments(command), talks=False) as (process, output):
            if await exited(process):
                cause = await failure(process, output)
                logger.debug("a command failed, and printed:\n%s", output.log.text())
                raise Crash(cause)


async def _end(process: Process) -> None:
    end_group(process)
    try:
        await exited(process)
    finally:
        # A daemon may still hold the pipes, and asyncio has no public way to close them.
        process._transport.close()  # type: ignore[attr-defined]


def end_group(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


async def exited(process: Process) -> int:
    """The exit status. `wait()` alone also waits for children that inherited the pipes."""
    while process.returncode is None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 0.25)
    return process.returncode


async def failure(process: Process, output: Output) -> str:
    status = await exited(process)
    await output.settle()
    said = output.log.gist()
    ending = f"exit status {status}" if status >= 0 else f"killed by signal {-status}"
    return f"{ending}: {said}" if said else ending
