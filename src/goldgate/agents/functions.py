"""Calling the user's functions, in one long-lived worker process for each language.

A function is named by a target, such as `app:answer` or `src/agent.ts:answer`. The workers are in
`python_worker/` and `node_worker/`. Each message to or from one is a line of JSON, with the `id`
of its call, and any number of calls may be in flight.

goldgate sends a `target`, its `data`, and the kind of `call`: load, agent, hook, check or cancel.
The worker sends back, in this order:

- what the call prints, as `log`;
- the files and services that the process has `used` since it last said so;
- the reply: a `value`, the `chunks` of a stream, a response's `body`, `too_long`, or an `error`
  with its `type` and an `afterword` that says where it was raised.
"""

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
from goldgate.agents.observing.footprints import ProgramUses
from goldgate.agents.processes import Crash, Launcher, ProcessDied, Program
from goldgate.agents.replies import TOO_LONG, answer_of, answer_of_body, answer_of_chunks
from goldgate.agents.request import AgentRequest, Ask, request_of
from goldgate.config.fields import language_of
from goldgate.llm.faults import says_request_too_large
from goldgate.records.answers import Answer
from goldgate.records.errors import ServiceDown
from goldgate.records.limits import ANSWER_BYTES
from goldgate.throttle import Busy
from goldgate.together import Once

logger = logging.getLogger(__name__)

Reply = dict[str, Any]

_IMPORT_SECONDS = 120.0
_SPARE_WORKERS = 8  # at once, for calls that each need a process of their own
_PACKAGE = "goldgate_worker"
# The working directory leaves the path until the worker has its imports, which it could shadow.
_START_PYTHON = (
    "import sys; sys.path[:] = [sys.argv.pop(), *filter(None, sys.path)];"
    f"from {_PACKAGE}.entry import main; main(int(sys.argv.pop()))"
)
# The pipes move aside, so that nothing which the user's code reads or writes can reach them.
_START_NODE = 'exec node --enable-source-maps "$@" 3>&1 1>&2 4<&0 </dev/null'


class Functions:
    """The functions of one revision. A target's file name says which language it is in."""

    def __init__(self, launcher: Launcher, interpreter: str) -> None:
        self._launcher, self._interpreter = launcher, interpreter
        self._once, self._stack = Once(), contextlib.AsyncExitStack()
        self._spare_workers = asyncio.Semaphore(_SPARE_WORKERS)

    async def load_agent(self, target: str) -> Ask:
        """Import an agent's function, and return the function that asks it one turn."""
        # Now, so that a slow import does not count against the first trials.
        log = Log()
        try:
            async with asyncio.timeout(_IMPORT_SECONDS):
                worker = await self._shared_worker(target)
                await worker.call({"call": "load", "target": target}, log)
        except TimeoutError:
            raise ServiceDown(f"importing {target} took over {_IMPORT_SECONDS:g} s") from None
        except Crash as error:
            raise Crash(str(error), log) from None
        finally:
            if printed := log.text():
                logger.debug("importing %s printed:\n%s", target, printed)
        return partial(self._ask, target)

    async def call_hook(self, target: str, request: AgentRequest, **more: str) -> Any:
        """Return a hook's result. It gets the parts of `request` and `more` that it names."""
        return (await self._call_in_trial("hook", target, request, **more))["value"]

    async def takes_session(self, target: str) -> bool:
        """Return whether the function has a `session` parameter. False if it does not load."""
        return "session" in (await self.call("load", target, None)).get("value", ())

    async def call(self, kind: str, target: str, data: object) -> Reply:
        """Call a function outside any trial, such as a custom check, and return the reply.

        It has a `value`, or an `error` and whether that was an `assertion`. Raises Crash if the
        call ends the process.
        """
        message, log = {"call": kind, "target": target, "data": data}, Log()
        try:
            return await (await self._shared_worker(target)).call(message, log)
        except ProcessDied:
            # Any call in flight may have killed it, so from here on each gets its own process.
            async with self._spare_workers, self._start_worker(target) as worker:
                return await worker.call(message, log)
        finally:
            if printed := log.text():
                logger.debug("%s printed:\n%s", target, printed)

    async def close(self) -> None:
        await self._once.cancel()
        await self._stack.aclose()

    async def _ask(self, target: str, request: AgentRequest) -> Answer:
        reply = await self._call_in_trial("agent", target, request)
        if request.tape:
            request.tape.failed_tools.update(reply.get("failed_tools", ()))
        if "chunks" in reply:
            return answer_of_chunks(reply["chunks"])
        if "body" in reply:  # a web framework's response
            return answer_of_body(reply["body"], reply["content_type"])
        return answer_of(reply["value"])

    async def _call_in_trial(
        self, kind: str, target: str, request: AgentRequest, **more: str
    ) -> Reply:
        """Return the reply of an agent or a hook. Raises Busy for a rate limit, or else Crash."""
        trial = {"session": request.session, "is_conversation": request.is_conversation}
        data = request_of(request.stimulus) | trial | more
        message = {"call": kind, "target": target, "data": data, "headers": request.headers}
        reply = await (await self._shared_worker(target)).call(message, request.log)
        if reply.get("busy") and not says_request_too_large(reply["error"]):
            raise Busy(reply["error"])
        if "error" in reply:
            raise Crash(reply["error"], summary=reply.get("type", "") + reply.get("afterword", ""))
        return reply

    async def _shared_worker(self, target: str) -> "_Worker":
        return await self._once.do(
            language_of(target), lambda: self._stack.enter_async_context(self._start_worker(target))
        )

    @contextlib.asynccontextmanager
    async def _start_worker(self, target: str) -> AsyncIterator["_Worker"]:
        language, limit, launcher = language_of(target), str(ANSWER_BYTES), self._launcher
        # A copy, since the agent's user may not be able to read goldgate's own files.
        with tempfile.TemporaryDirectory(prefix="goldgate-") as folder:
            source, copy = Path(__file__).with_name(f"{language}_worker"), Path(folder, _PACKAGE)
            shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
            if launcher.owner:
                launcher.owner.take(Path(folder))
            arguments = {
                "python": [self._interpreter, "-c", _START_PYTHON, limit, folder],
                "node": ["/bin/sh", "-c", _START_NODE, "sh", str(copy / "entry.cjs"), limit],
            }[language]
            async with launcher.start(arguments, piped=True) as program:
                with contextlib.closing(_Worker(language, program, launcher.uses)) as worker:
                    yield worker


class _Worker:
    """goldgate's end of the exchange with one worker process."""

    def __init__(self, language: str, program: Program, uses: ProgramUses | None) -> None:
        self._language, self._program, self._uses = language.title(), program, uses
        self._ids = itertools.count()
        self._in_flight: dict[int, tuple[asyncio.Future[Reply], Log]] = {}
        self._death: str | None = None
        self._reading = asyncio.create_task(self._read())

    async def call(self, message: dict[str, Any], log: Log) -> Reply:
        """Return the worker's reply, and add what the call prints to `log`. Raises ProcessDied."""
        if self._death:
            raise self._died()
        number, reply = next(self._ids), asyncio.get_running_loop().create_future()
        self._in_flight[number] = reply, log
        self._send({"id": number, **message})
        try:
            with self._program.output_on_failure(log):
                return _with_whole_error(await reply)
        finally:
            del self._in_flight[number]
            if reply.cancelled():
                self._send({"id": number, "call": "cancel"})

    def close(self) -> None:
        self._reading.cancel()

    def _send(self, message: dict[str, Any]) -> None:
        if not self._program.stdin.is_closing():
            self._program.stdin.write(json.dumps(message).encode() + b"\n")

    async def _read(self) -> None:
        async for line in self._program.stdout:
            # The interpreter's own start-up may print before the worker has moved stdout.
            with contextlib.suppress(ValueError, KeyError, TypeError, asyncio.InvalidStateError):
                self._receive(json.loads(line))
        self._death = await self._program.failure()
        for reply, _ in self._in_flight.values():
            if not reply.done():
                reply.set_exception(self._died())

    def _receive(self, message: dict[str, Any]) -> None:
        if "used" in message:
            if self._uses:
                self._uses.add_report(message["used"])
            return
        reply, log = self._in_flight[message["id"]]
        if "log" in message:
            log.add(_valid_text(message["log"]))
        else:
            reply.set_result(message)

    def _died(self) -> ProcessDied:
        ended = f"{self._language} ended"
        return ProcessDied(f"{ended} with {self._death}", summary=ended)


def _with_whole_error(reply: Reply) -> Reply:
    """Return the reply with its `error`, if it has one, masked, shortened and ready to show."""
    if reply.get("too_long"):
        return {"error": TOO_LONG}
    if "error" in reply:
        reply["error"] = shortened(_valid_text(reply["error"])) + reply.get("afterword", "")
    return reply


def _valid_text(text: str) -> str:
    """Return the text less any half of a surrogate pair, which JSON allows and UTF-8 does not."""
    return text.encode(errors="replace").decode()
