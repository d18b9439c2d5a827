"""One worker process, with any number of calls in flight. A message is a line of JSON.

goldgate sends `id`, `call`, `target` and `data`. The worker sends what the call prints as `log`,
what it has `used` since it last said so, and then its reply.
"""

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncIterator
from typing import Any

from goldgate.agents.printed import Log
from goldgate.agents.processes import Launcher, ProcessDied, failure

Reply = dict[str, Any]


class WorkerProcess:
    def __init__(self, language: str) -> None:
        self._language = language
        self._ids = itertools.count()
        self._waiting: dict[int, tuple[asyncio.Future[Reply], Log]] = {}
        self._died: str | None = None

    @contextlib.asynccontextmanager
    async def open(
        self, launcher: Launcher, arguments: list[str]
    ) -> AsyncIterator["WorkerProcess"]:
        self._programs = launcher.programs
        async with launcher.start(arguments, talks=True) as (self._process, self._output):
            reading = asyncio.create_task(self._read())
            try:
                yield self
            finally:
                reading.cancel()

    async def call(self, request: dict[str, Any], log: Log) -> Reply:
        if self._died:
            raise ProcessDied(self._died)
        number, reply = next(self._ids), asyncio.get_running_loop().create_future()
        self._waiting[number] = reply, log
        self._send({"id": number, **request})
        try:
            with self._output.on_failure_into(log):
                result: Reply = await reply
                return result
        finally:
            del self._waiting[number]
            if reply.cancelled():
                self._send({"id": number, "call": "cancel"})

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        if not self._process.stdin.is_closing():
            self._process.stdin.write(json.dumps(message).encode() + b"\n")

    async def _read(self) -> None:
        assert self._process.stdout
        async for line in self._process.stdout:
            # The interpreter's own start-up may print before the worker has moved stdout.
            with contextlib.suppress(ValueError, KeyError, TypeError, asyncio.InvalidStateError):
                message = json.loads(line)
                if "used" in message:
                    if self._programs:
                        self._programs.note(message["used"])
                    continue
                reply, log = self._waiting[message["id"]]
                if "log" in message:
                    log.add(message["log"].encode(errors="replace").decode())
                else:
                    reply.set_result(message)
        self._died = f"{self._language} ended with {await failure(self._process, self._output)}"
        for reply, _ in self._waiting.values():
            if not reply.done():
                reply.set_exception(ProcessDied(self._died))
