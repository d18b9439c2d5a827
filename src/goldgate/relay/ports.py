"""Loopback ports that listen at once, though their server is loaded only when it is called."""

import asyncio
import socket
from collections.abc import Awaitable, Callable

Serving = Callable[[], Awaitable[Callable[[], asyncio.Protocol]]]

_BACKLOG = 1024


class Port:
    def __init__(self, serving: Serving) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self.number: int = self._socket.getsockname()[1]
        self._serving, self._loop = serving, asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None
        self._server: asyncio.Server | None = None
        self._loop.add_reader(self._socket, self._called)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        if self._server:
            self._server.close()
        elif self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket)
            self._socket.close()

    def _called(self) -> None:
        self._loop.remove_reader(self._socket)
        self._task = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        self._server = await self._loop.create_server(
            await self._serving(), sock=self._socket, backlog=_BACKLOG, start_serving=False
        )
        await self._server.start_serving()
