"""Python agents and custom checks, called in a long-lived worker process."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from goldgate.agents.processes import Crash, Launcher, failure
from goldgate.agents.replies import TOO_LONG, answer_of, request_of
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.records.limits import ANSWER_BYTES
from goldgate.throttle import Busy

Reply = dict[str, Any]

# Given as text, since the agent's user may not be able to read goldgate's own files. The working
# directory leaves the path until the script has its imports, which a project's files could shadow.
_SCRIPT = "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv.pop())"


class _Died(Crash):
    """The worker process ended, taking every call in flight with it."""


class Functions:
    """The functions of one revision. Enter `open()` before calling any."""

    def __init__(self, launcher: Launcher, interpreter: str) -> None:
        source = Path(__file__).with_name("worker.py").read_text(encoding="utf-8")
        self._arguments = [interpreter, "-c", _SCRIPT, str(ANSWER_BYTES), source]
        self._launcher = launcher
        self._shared = _Connection()
        self._apart = asyncio.Semaphore(8)

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator["Functions"]:
        async with self._shared.open(self._launcher, self._arguments):
            yield self

    async def load(self, target: str) -> None:
        """Import now, so that a slow import does not count against the first trials."""
        await self._shared.call("load", target)

    async def ask(self, target: str, stimulus: Stimulus) -> Answer:
        reply = await self.call("agent", target, request_of(stimulus))
        if reply.get("busy"):
            raise Busy(reply["error"])
        if "error" in reply:
            raise Crash(reply["error"])
        return answer_of(reply["value"])

    async def call(self, kind: str, target: str, data: object) -> Reply:
        try:
            reply = await self._shared.call(kind, target, data)
        except _Died:
            # Any call in flight may have killed it, so from here on each gets its own process.
            async with self._apart, _Connection().open(self._launcher, self._arguments) as alone:
                reply = await alone.call(kind, target, data)
        return {"error": TOO_LONG} if reply.get("too_long") else reply

    async def used(self) -> dict[str, list[Any]] | None:
        """The `files` that the worker has read and the `ports` it has called, if it can say."""
        with contextlib.suppress(Crash, TimeoutError):
            reply = await asyncio.wait_for(self._shared.call("used"), 5)
            return reply.get("value")
        return None


class _Connection:
    """One worker process, with any number of calls in flight."""

    def __init__(self) -> None:
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Reply]] = {}
        self._died: str | None = None

    @contextlib.asynccontextmanager
    async def open(self, launcher: Launcher, arguments: list[str]) -> AsyncIterator["_Connection"]:
        async with launcher.start(arguments, talks=True) as (self._process, self._tail):
            reading = asyncio.create_task(self._read())
            try:
                yield self
            finally:
                reading.cancel()

    async def call(self, kind: str, target: str = "", data: object = None) -> Reply:
        assert self._process.stdin
        if self._died:
            raise _Died(self._died)
        number = next(self._ids)
        request = {"id": number, "call": kind, "target": target, "data": data}
        self._waiting[number] = asyncio.get_running_loop().create_future()
        if not self._process.stdin.is_closing():
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
        try:
            return await self._waiting[number]
        finally:
            del self._waiting[number]

    async def _read(self) -> None:
        assert self._process.stdout
        async for line in self._process.stdout:
            # The interpreter's own start-up may print before the worker has moved stdout.
            with contextlib.suppress(ValueError, KeyError, TypeError, asyncio.InvalidStateError):
                reply = json.loads(line)
                self._waiting[reply["id"]].set_result(reply)
        self._died = f"Python ended with {await failure(self._process, self._tail)}"
        for waiting in self._waiting.values():
            if not waiting.done():
                waiting.set_exception(_Died(self._died))
