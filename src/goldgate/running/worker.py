"""Calls the user's functions on the project's own interpreter, one JSON line for each call.

It runs as a script and imports nothing of goldgate, which that interpreter need not have.
"""

from __future__ import annotations

import importlib
import inspect
import json
import os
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
        self.lock = threading.Lock()
        self.functions: dict[str, Callable[..., Any] | BaseException] = {}
        self.opened: set[str] = set()
        self.loop: Any = None

    def serve(self) -> None:
        sys.addaudithook(self.note_open)
        for line in self.requests:
            request = json.loads(line)
            if request["call"] == "files":
                modules = [getattr(module, "__file__", "") for module in [*sys.modules.values()]]
                files = {*self.opened, *(name for name in modules if isinstance(name, str))}
                self.send(request, value=[os.path.realpath(name) for name in files if name])
                continue
            # Imported on the main thread, where modules expect to be.
            function = self.load(request["target"])
            if request["call"] == "load":
                self.send(request, value=None)
            else:
                threading.Thread(target=self.call, args=(request, function), daemon=True).start()
        os.killpg(0, signal.SIGKILL)  # goldgate is gone; leave nothing running

    def note_open(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            self.opened.add(os.fsdecode(arguments[0]))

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

    def call(self, request: dict[str, Any], function: Callable[..., Any] | BaseException) -> None:
        if isinstance(function, BaseException):
            self.send(request, error=f"cannot load {request['target']}: {describe(function)}")
            return
        try:
            value = CALLS[request["call"]](function, request["data"])
            self.send(request, value=self.wait_for(value) if inspect.isawaitable(value) else value)
        except BaseException as error:
            status = getattr(error, "status_code", None)  # a model SDK's rate limit
            failed = isinstance(error, AssertionError)
            self.send(request, error=describe(error), busy=status in (429, 529), assertion=failed)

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

    def send(self, request: dict[str, Any], **reply: Any) -> None:
        line = json.dumps({"id": request["id"], **reply}, default=plain_data, ensure_ascii=False)
        data = line.encode(errors="replace")
        if len(data) > self.limit:
            data = json.dumps({"id": request["id"], "too_long": True}).encode()
        with self.lock:
            self.replies.write(data + b"\n")
            self.replies.flush()


def call_agent(function: Callable[..., Any], data: dict[str, Any]) -> Any:
    first, *others = [*inspect.signature(function).parameters] or [""]
    question = data.pop("input")
    if "messages" not in others:
        said = [{"role": "user", "content": question}]
        question = data.pop("messages", said if first == "messages" else question)
    return function(question, **{name: value for name, value in data.items() if name in others})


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
    "agent": call_agent,
    "check": call_check,
}

if __name__ == "__main__":
    sys.path[:0] = [str(Path.cwd()), str(Path.cwd() / "src")]
    Worker(int(sys.argv[1])).serve()
