"""Calls the user's functions on the project's own interpreter, one JSON line for each call.

It runs as a script and imports nothing of goldgate, which that interpreter need not have.
"""

from __future__ import annotations

import importlib
import inspect
import json
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Worker:
    def __init__(self, limit: int) -> None:
        # The pipes move aside, so that the user's print() and input() cannot reach them.
        self.requests, self.replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.limit = limit
        self.lock, self.loading, self.main_is_busy = (threading.Lock() for _ in range(3))
        self.for_main: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self.functions: dict[str, Callable[..., Any] | BaseException] = {}
        self.opened: set[str] = set()
        self.ports: set[int] = set()
        self.loop: Any = None

    def serve(self) -> None:
        """The main thread takes a call whenever it is free, as modules and their objects expect."""
        sys.addaudithook(self.note_use)
        threading.Thread(target=self.dispatch, daemon=True).start()
        while True:
            request = self.for_main.get()
            reply = self.answer(request)
            self.main_is_busy.release()
            self.send(reply)

    def dispatch(self) -> None:
        for request in map(json.loads, self.requests):
            if request["call"] in ("load", "agent", "hook") and self.main_is_busy.acquire(
                blocking=False
            ):
                self.for_main.put(request)
            else:
                threading.Thread(target=self.reply_to, args=(request,), daemon=True).start()
        os.killpg(0, signal.SIGKILL)  # goldgate is gone; leave nothing running

    def reply_to(self, request: dict[str, Any]) -> None:
        self.send(self.answer(request))

    def note_use(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            self.opened.add(os.fsdecode(arguments[0]))
        elif event == "socket.connect" and isinstance(arguments[1], tuple):
            self.ports.add(arguments[1][1])

    def used(self) -> dict[str, list[Any]]:
        modules = [getattr(module, "__file__", "") for module in [*sys.modules.values()]]
        files = {*self.opened, *(name for name in modules if isinstance(name, str))}
        return {"files": [os.path.realpath(name) for name in files if name], "ports": [*self.ports]}

    def load(self, target: str) -> Callable[..., Any] | BaseException:
        if target not in self.functions:
            module, _, attributes = target.partition(":")
            if module.endswith(".py") or "/" in module:
                sys.path.insert(0, str(Path(module).parent.resolve()))
                module = Path(module).stem
            try:
                found: Any = importlib.import_module(module)
                for name in attributes.split("."):
                    found = getattr(found, name)
            except BaseException as error:
                found = error
            self.functions[target] = found
        return self.functions[target]

    def answer(self, request: dict[str, Any]) -> bytes:
        if request["call"] == "used":
            return self.encode(request, value=self.used())
        with self.loading:
            function = self.load(request["target"])
        if isinstance(function, BaseException):
            error = f"cannot load {request['target']}: {describe(function)}"
            if isinstance(function, ModuleNotFoundError):
                error += "; if that is a dependency, install it with the agent's `setup`"
            return self.encode(request, error=error)
        try:
            value = CALLS[request["call"]](function, request["data"])
            value = self.wait_for(value) if inspect.isawaitable(value) else value
            return self.encode(request, value=value)
        except BaseException as error:
            busy = getattr(error, "status_code", None) in (429, 529)  # a model SDK's rate limit
            failed = isinstance(error, AssertionError)
            return self.encode(request, error=describe(error), busy=busy, assertion=failed)

    def wait_for(self, awaitable: Any) -> Any:
        import asyncio

        async def result() -> Any:
            return await awaitable

        # One loop for all calls, since a client made at import time binds to the first it meets.
        with self.lock:
            if self.loop is None:
                self.loop = asyncio.new_event_loop()
                threading.Thread(target=self.loop.run_forever, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(result(), self.loop).result()

    def encode(self, request: dict[str, Any], **reply: Any) -> bytes:
        line = json.dumps({"id": request["id"], **reply}, default=plain_data, ensure_ascii=False)
        data = line.encode(errors="replace")
        return data if len(data) <= self.limit else self.encode(request, too_long=True)

    def send(self, reply: bytes) -> None:
        with self.lock:
            self.replies.write(reply + b"\n")
            self.replies.flush()


def call_agent(function: Callable[..., Any], data: dict[str, Any]) -> Any:
    first, *others = [*inspect.signature(function).parameters] or [""]
    question = data.pop("input")
    if "messages" not in others:
        said = [{"role": "user", "content": question}]
        question = data.pop("messages", said if first == "messages" else question)
    return function(question, **{name: value for name, value in data.items() if name in others})


def call_hook(function: Callable[..., Any], data: dict[str, Any]) -> Any:
    names = inspect.signature(function).parameters
    return function(**{name: value for name, value in data.items() if name in names})


def call_check(function: Callable[..., Any], data: list[Any]) -> Any:
    return function(*data[: len(inspect.signature(function).parameters)])


def plain_data(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if inspect.isgenerator(value) or inspect.isasyncgen(value):
        raise TypeError("the function returned a stream; return the whole answer")
    if type(value).__module__ in ("datetime", "decimal", "uuid"):
        return str(value)
    raise TypeError(f"the function returned a {type(value).__name__}, which is not JSON data")


def describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename.startswith(f"{Path.cwd()}{os.sep}")]
    own = [frame for frame in own if "site-packages" not in frame.filename]
    place = f" ({os.path.relpath(own[-1].filename)}:{own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {str(error)[:500]}{place}"


CALLS: dict[str, Callable[[Callable[..., Any], Any], Any]] = {
    "load": lambda function, data: [*inspect.signature(function).parameters],
    "hook": call_hook,
    "agent": call_agent,
    "check": call_check,
}

if __name__ == "__main__":
    sys.path[:0] = [str(Path.cwd()), str(Path.cwd() / "src")]
    Worker(int(sys.argv[1])).serve()
