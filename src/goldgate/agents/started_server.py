"""The server that an agent's `start` command runs."""

import asyncio
import contextlib
import logging
import socket
from asyncio.subprocess import Process
from collections.abc import AsyncIterator
from dataclasses import dataclass

from goldgate.agents.processes import Crash, Launcher, Output, ProcessDied, failure
from goldgate.config.settings import Command
from goldgate.records.errors import Quoting, ServiceDown

logger = logging.getLogger(__name__)

_EXIT_SECONDS = 1.0  # for a server that has stopped listening to end


@dataclass(frozen=True)
class StartedServer:
    origin: str
    process: Process
    output: Output

    async def check_alive(self) -> None:
        """Raises ProcessDied if the server has ended. It waits a second for one that has not."""
        with contextlib.suppress(TimeoutError):
            cause = await asyncio.wait_for(failure(self.process, self.output), _EXIT_SECONDS)
            raise ProcessDied(f"the server ended with {cause}")


@contextlib.asynccontextmanager
async def started_server(
    launcher: Launcher, command: Command, timeout: float
) -> AsyncIterator[StartedServer]:
    """The server, once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = launcher.arguments(command, PORT=str(port))
    # Python would hold its prints back until long after the trial that made them.
    starting = launcher.start(arguments, talks=False, PORT=str(port), PYTHONUNBUFFERED="1")
    async with starting as (process, output):
        patience = max(timeout, 30.0)
        deadline = asyncio.get_running_loop().time() + patience
        while not (host := await _listening(port)):
            # Status 0 is a server that went into the background.
            if process.returncode:
                raise Crash(f"`start` ended with {await failure(process, output)}", output.log)
            if asyncio.get_running_loop().time() > deadline:
                logger.debug("`start` printed:\n%s", output.log.text())
                raise ServiceDown(
                    Quoting(
                        f"`start` did not listen on $PORT within {patience:g} s; "
                        "make the server read $PORT.",
                        f" It said: {output.log.gist()}",
                    )
                )
            await asyncio.sleep(0.03)
        yield StartedServer(f"http://{host}:{port}", process, output)


async def _listening(port: int) -> str | None:
    for host in ("127.0.0.1", "[::1]"):  # Node resolves "localhost" to the second
        with contextlib.suppress(OSError):
            _, writer = await asyncio.open_connection(host.strip("[]"), port)
            writer.close()
            return host
    return None
