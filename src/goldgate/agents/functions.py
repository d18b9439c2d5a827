"""The user's functions, called in one long-lived worker process for each language."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import logging
import shutil
import tempfile
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any

from goldgate.agents.logs import Log, shortened
from goldgate.agents.processes import Crash, Launcher, ProcessDied, failure
from goldgate.agents.replies import TOO_LONG, answer_of, answer_of_body, answer_of_chunks
from goldgate.agents.request import AgentRequest, Ask
from goldgate.config.fields import language_of
from goldgate.llm.faults import says_request_too_large
from goldgate.records.answers import Answer
from goldgate.records.errors import ServiceDown
from goldgate.records.limits import ANSWER_BYTES
from goldgate.relay import tape
from goldgate.throttle import Busy
from goldgate.together import Once

logger = logging.getLogger(__name__)

_IMPORT_SECONDS = 120.0
_PACKAGE = "goldgate_worker"
# The working directory leaves the path until the worker has its imports, which it could shadow.
_PYTHON = (
    "import sys; sys.path[:] = [sys.argv.pop(), *filter(None, sys.path)];"
    f"from {_PACKAGE}.entry import main; main(int(sys.argv.pop()))"
)
# The pipes move aside, so that nothing which the user's code reads or writes can reach them.
_NODE = 'exec node --enable-source-maps "$@" 3>&1 1>&2 4<&0 </dev/null'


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
        log = Log()
        try:
            async with asyncio.timeout(_IMPORT_SECONDS):
                await (await self._shared(target)).call({"call": "load", "target": target}, log)
        except TimeoutError:
            raise ServiceDown(f"importing {target} took over {_IMPORT_SECONDS:g} s") from None
        except Crash as error:
            raise Crash(str(error), log) from None
        finally:
            if printed := log.text():
                logger.debug("importing %s printed:\n%s", target, printed)
        return partial(self._ask, target)

    async def hook(self, target: str, request: AgentRequest, **more: str) -> Any:
        """Calls a function with what it has parameters for, of the request and of `more`."""
        return (await self._for_trial("hook", target, request, **more))["value"]

    async def takes_session(self, target: str) -> bool:
        """False also where it does not load, which calling it will report."""
        return "session" in (await self.call("load", target, None)).get("value", ())

    async def call(self, kind: str, target: str, data: object) -> Reply:
        """A reply with a `value`, or with an `error` and whether that was an `assertion`."""
        message, log = {"call": kind, "target": target, "data": data}, Log()
        try:
            return _read(await (await self._shared(target)).call(message, log))
        except ProcessDied:
            # Any call in flight may have killed it, so from here on each gets its own process.
            async with self._apart, self._start(target) as alone:
                return _read(await alone.call(message, log))
        finally:
            if printed := log.text():
                logger.debug("%s printed:\n%s", target, printed)

    async def _ask(self, target: str, request: AgentRequest) -> Answer:
        reply = await self._for_trial("agent", target, request)
        if playing := tape.current.get():
            playing.failed_tools.update(reply.get("failed_tools", ()))
        if "chunks" in reply:
            return answer_of_chunks(reply["chunks"])
        if "body" in reply:  # a web framework's response
            return answer_of_body(reply["body"], reply["content_type"])
        return answer_of(reply["value"])

    async def _for_trial(self, kind: str, target: str, request: AgentRequest, **more: str) -> Reply:
        data = request.as_json() | {"is_conversation": request.is_conversation} | more
        message = {"call": kind, "target": target, "data": data}
        worker = await self._shared(target)
        reply = _read(await worker.call(message | {"headers": request.headers}, request.log))
        if reply.get("busy") and not says_request_too_large(reply["error"]):
            raise Busy(reply["error"])
        if "error" in reply:
            raise Crash(reply["error"], summary=reply.get("type", "") + reply.get("afterword", ""))
        return reply

    async def _shared(self, target: str) -> WorkerProcess:
        return await self._once.do(
            language_of(target), lambda: self._stack.enter_async_context(self._start(target))
        )

    @contextlib.asynccontextmanager
    async def _start(self, target: str) -> AsyncIterator[WorkerProcess]:
        language, limit = language_of(target), str(ANSWER_BYTES)
        # A copy, since the agent's user may not be able to read goldgate's own files.
        with tempfile.TemporaryDirectory(prefix="goldgate-") as folder:
            source, copy = Path(__file__).with_name(f"{language}_worker"), Path(folder, _PACKAGE)
            shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
            if self._launcher.owner:
                self._launcher.owner.take(Path(folder))
            arguments = {
                "python": [self._interpreter, "-c", _PYTHON, limit, folder],
                "node": ["/bin/sh", "-c", _NODE, "sh", str(copy / "entry.cjs"), limit],
            }[language]
            async with WorkerProcess(language.title()).open(self._launcher, arguments) as worker:
                yield worker


def _read(reply: Reply) -> Reply:
    if "error" in reply:
        message = shortened(reply["error"].encode(errors="replace").decode())
        reply["error"] = message + reply.get("afterword", "")
    return {"error": TOO_LONG} if reply.get("too_long") else reply


# One worker process, with any number of calls in flight. A message is a line of JSON.
#
# goldgate sends `id`, `call`, `target` and `data`. The worker sends what the call prints as `log`,
# what it has `used` since it last said so, and then its reply.


Reply = dict[str, Any]


class WorkerProcess:
    def __init__(self, language: str) -> None:
        self._language = language
        self._ids = itertools.count()
        self._waiting: dict[int, tuple[asyncio.Future[Reply], Log]] = {}
        self._died: str | None = None

    @contextlib.asynccontextmanager
    async def open(self, launcher: Launcher, arguments: list[str]) -> AsyncIterator[WorkerProcess]:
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
