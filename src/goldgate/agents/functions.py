"""The user's functions, called in one long-lived worker process for each language."""

import asyncio
import contextlib
import logging
import shutil
import tempfile
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any

from goldgate.agents.kinds.kind import AgentRequest, Ask
from goldgate.agents.printed import Log, shortened
from goldgate.agents.processes import Crash, Launcher, ProcessDied
from goldgate.agents.replies import TOO_LONG, answer_of, answer_of_body, answer_of_chunks
from goldgate.agents.worker_process import Reply, WorkerProcess
from goldgate.agents.workplace import Once
from goldgate.config.fields import language_of
from goldgate.llm.faults import is_too_large
from goldgate.records.answers import Answer
from goldgate.records.errors import ServiceDown
from goldgate.records.limits import ANSWER_BYTES
from goldgate.relay import tape
from goldgate.throttle import Busy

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
        if reply.get("busy") and not is_too_large(reply["error"]):
            raise Busy(reply["error"])
        if "error" in reply:
            raise Crash(reply["error"])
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
