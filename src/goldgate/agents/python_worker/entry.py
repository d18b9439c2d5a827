"""The worker's end of the exchange that `agents/functions.py` describes."""

from __future__ import annotations

import concurrent
import contextvars
import inspect
import json
import os
import signal
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from . import arguments, prints, results
from .carry import carry, install_carrying
from .main_thread import MainThread
from .user_code import UserCode
from .uses import Uses, is_own

_LONGEST_ERROR = 100_000  # goldgate masks a message, and only then cuts it to size
_PLUMBING = (str(Path(__file__).parent), *concurrent.__path__, "<frozen ")  # left out of tracebacks


class Worker:
    def __init__(self, limit: int) -> None:
        # The pipes move aside, so that the user's print() and input() cannot reach them.
        self.requests, self.replies = os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.limit, self.writing = limit, threading.RLock()
        self.main, self.code, self.uses = MainThread(), UserCode(), Uses()
        prints.redirect(lambda number, text: self.send(number, {"log": text}))

    def dispatch(self) -> None:
        threads = ThreadPoolExecutor(sys.maxsize)  # no call waits for another, which may hang
        for request in map(json.loads, self.requests):
            if request["call"] == "cancel":
                self.main.cancel(request["id"])
            else:
                threads.submit(contextvars.Context().run, self.reply_to, request)
        os.killpg(0, signal.SIGKILL)  # goldgate is gone; leave nothing running

    def reply_to(self, request: dict[str, Any]) -> None:
        prints.CALL.set(request["id"])
        carry(request.get("headers"))
        try:
            reply = self.answer(request)
        except BaseException as error:
            reply = failure(error, None if self.code.has(request["target"]) else request["target"])
        with self.writing:  # or another call could reply before what it used has been sent
            if used := self.uses.take():
                self.send(request["id"], {"used": used})
        self.send(request["id"], reply)

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        call = request["call"]
        read = results.of_agent if call == "agent" else results.of_function

        def begin() -> Any:
            function = self.code.load(request["target"])
            return read(arguments.CALLS[call](function, request.get("data")))

        # A check stays off the main thread, which the agent may need at any moment.
        reply = begin() if call == "check" else self.main.call(begin)
        if inspect.isawaitable(reply):
            reply = self.main.wait_for(reply, request["id"], is_check=call == "check")
        return dict(reply)

    def send(self, number: int, message: dict[str, Any]) -> None:
        with self.writing:  # from the start, or each waiting thread would hold copies
            data = json.dumps({"id": number, **message}, ensure_ascii=False).encode(
                errors="replace"
            )
            if len(data) > self.limit:
                data = json.dumps({"id": number, "too_long": True}).encode()
            rest = memoryview(data + b"\n")
            while rest:
                rest = rest[os.write(self.replies, rest) :]


def failure(error: BaseException, unloaded: str | None) -> dict[str, Any]:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_PLUMBING)]
    prints.write("".join(report.format()))
    own = [frame for frame in report.stack if is_own(frame.filename)]
    afterword = f" ({os.path.relpath(own[-1].filename)}:{own[-1].lineno})" if own else ""
    message = f"{type(error).__name__}: {str(error)[:_LONGEST_ERROR]}"
    if unloaded:
        if isinstance(error, ModuleNotFoundError):
            afterword += "; if that is a dependency, install it with the agent's `setup`"
        return {
            "error": f"cannot load {unloaded}: {message}",
            "type": type(error).__name__,
            "afterword": afterword,
        }
    return {
        "error": message,
        "type": type(error).__name__,
        "afterword": afterword,
        "busy": getattr(error, "status_code", None) in (429, 529),  # a model SDK's rate limit
        "assertion": isinstance(error, AssertionError),
    }


def main(limit: int) -> None:
    install_carrying()
    sys.path[:1] = [str(Path.cwd()), str(Path.cwd() / "src")]
    worker = Worker(limit)
    threading.Thread(target=worker.dispatch, daemon=True).start()
    worker.main.serve()
