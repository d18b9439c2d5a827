"""The user's functions, called in one long-lived worker process for each language."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any

from goldgate.agents.kinds.kind import AgentRequest, Ask
from goldgate.agents.processes import Crash, Launcher, failure
from goldgate.agents.replies import TOO_LONG, answer_of
from goldgate.agents.workplace import Once
from goldgate.config.targets import language_of
from goldgate.records.answers import Answer
from goldgate.records.errors import ServiceDown
from goldgate.records.limits import ANSWER_BYTES
from goldgate.throttle import Busy

Reply = dict[str, Any]

_IMPORT_SECONDS = 120.0
# Given as text, since the agent's user may not be able to read goldgate's own files. The working
# directory leaves the path until the script has its imports, which a project's files could shadow.
_SCRIPT = "import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv.pop())"


class _Died(Crash):
    """The worker process ended, taking every call in flight with it."""


class Functions:
    """The functions of one revision. A target's file name says which language it is in."""

    def __init__(self, launcher: Launcher, interpreter: str) -> None:
        self._launcher, self._interpreter = launcher, interpreter
        self._once, self._stack = Once(), contextlib.AsyncExitStack()
        self._apart = asyncio.Semaphore(8)

    async def close(self) -> None:
        await self._once.cancel()
        await self._stack.aclose()

    async def agent(self, target: str) -> Ask:
        """Imports now, so that a slow import does not count against the first trials."""
        try:
            async with asyncio.timeout(_IMPORT_SECONDS):
                await (await self._shared(target)).call("load", target)
        except TimeoutError:
            raise ServiceDown(f"importing {target} took over {_IMPORT_SECONDS:g} s") from None
        return partial(self._ask, target)

    async def hook(self, target: str, request: AgentRequest) -> Any:
        """Calls a function with the parts of the request that it has parameters for."""
        return _value(await self.call("hook", target, _arguments(request)))

    async def takes_session(self, target: str) -> bool:
        return "session" in _value(await self.call("load", target, None))

    async def call(self, kind: str, target: str, data: object) -> Reply:
        try:
            reply = await (await self._shared(target)).call(kind, target, data)
        except _Died:
            # Any call in flight may have killed it, so from here on each gets its own process.
            async with self._apart, self._start(target) as alone:
                reply = await alone.call(kind, target, data)
        return {"error": TOO_LONG} if reply.get("too_long") else reply

    async def used(self, target: str) -> dict[str, list[Any]] | None:
        """The `files` that a target's worker has read and the `ports` it called, if it can say."""
        with contextlib.suppress(Crash, TimeoutError):
            reply = await asyncio.wait_for((await self._shared(target)).call("used"), 5)
            return reply.get("value")
        return None

    async def _ask(self, target: str, request: AgentRequest) -> Answer:
        return answer_of(_value(await self.call("agent", target, _arguments(request))))

    async def _shared(self, target: str) -> "_Connection":
        return await self._once.do(
            language_of(target), lambda: self._stack.enter_async_context(self._start(target))
        )

    def _start(self, target: str) -> contextlib.AbstractAsyncContextManager["_Connection"]:
        if language_of(target) == "node":
            arguments = ["node", "-e", _source("worker.cjs"), str(ANSWER_BYTES)]
        else:
            arguments = [self._interpreter, "-c", _SCRIPT, str(ANSWER_BYTES), _source("worker.py")]
        return _Connection().open(self._launcher, arguments)


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _arguments(request: AgentRequest) -> dict[str, Any]:
    return request.as_json() | {"session": request.session}


def _value(reply: Reply) -> Any:
    if reply.get("busy"):
        raise Busy(reply["error"])
    if "error" in reply:
        raise Crash(reply["error"])
    return reply["value"]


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
