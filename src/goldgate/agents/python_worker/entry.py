"""The worker's end of the exchange that `agents/functions.py` describes."""

from __future__ import annotations

import concurrent
import contextvars
import inspect
import io
import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from . import calls, trial_tags
from .main_thread import MainThread
from .user_code import UserCode
from .uses import Uses, is_own

# Characters of a log or an error in one message. goldgate masks them, and only then cuts them.
_LONGEST_PIECE = 100_000
_PLUMBING = (str(Path(__file__).parent), *concurrent.__path__, "<frozen ")  # left out of tracebacks

_current_call: contextvars.ContextVar[int | None] = contextvars.ContextVar("call", default=None)


def main(limit: int) -> None:
    """Serve calls until goldgate closes the pipe. A message may have up to `limit` bytes."""
    trial_tags.install()
    sys.path[:1] = [str(Path.cwd()), str(Path.cwd() / "src")]
    worker = _Worker(limit)
    threading.Thread(target=worker.dispatch, daemon=True).start()
    worker.main_thread.serve()


class _Worker:
    def __init__(self, limit: int) -> None:
        # The pipes move aside, so that the user's print() and input() cannot reach them.
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._limit, self._writing = limit, threading.RLock()
        self.main_thread, self._code, self._uses = MainThread(), UserCode(), Uses()
        self._output = _CallOutput(self._send)
        # Kept here, since the user's code may replace them, and must not thereby close them.
        self._streams = sys.stdout, sys.stderr = self._text_stream(), self._text_stream()

    def dispatch(self) -> None:
        """Read goldgate's messages, and start a thread for each call."""
        threads = ThreadPoolExecutor(sys.maxsize)  # no call waits for another, which may hang
        for request in map(json.loads, self._requests):
            if request["call"] == "cancel":
                self.main_thread.cancel(request["id"])
            else:
                threads.submit(contextvars.Context().run, self._reply_to, request)
        os.killpg(0, signal.SIGKILL)  # goldgate is gone; leave nothing running

    def _reply_to(self, request: dict[str, Any]) -> None:
        _current_call.set(request["id"])
        trial_tags.set_tag(request.get("headers"))
        try:
            reply = self._call(request)
        except BaseException as error:
            reply = self._failure(error, request["target"])
        with self._writing:  # or another call could reply before what it used has been sent
            if used := self._uses.take():
                self._send(request["id"], {"used": used})
        self._send(request["id"], reply)

    def _call(self, request: dict[str, Any]) -> dict[str, Any]:
        is_check = request["call"] == "check"

        def begin() -> Any:
            function = self._code.load(request["target"])
            return calls.call(request["call"], function, request.get("data"))

        # A check stays off the main thread, which the agent may need at any moment.
        reply = begin() if is_check else self.main_thread.call(begin)
        if inspect.isawaitable(reply):
            reply = self.main_thread.wait_for(reply, request["id"], is_check=is_check)
        return dict(reply)

    def _failure(self, error: BaseException, target: str) -> dict[str, Any]:
        """Write the traceback to the call's log, and return the reply for the error."""
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [each for each in report.stack if not each.filename.startswith(_PLUMBING)]
        self._output.write("".join(report.format()).encode(errors="backslashreplace"))
        own = [frame for frame in report.stack if is_own(frame.filename)]
        afterword = f" ({os.path.relpath(own[-1].filename)}:{own[-1].lineno})" if own else ""
        name = type(error).__name__
        message = f"{name}: {str(error)[:_LONGEST_PIECE]}"
        if not self._code.is_loaded(target):
            if isinstance(error, ModuleNotFoundError):
                afterword += "; if that is a dependency, install it with the agent's `setup`"
            return {
                "error": f"cannot load {target}: {message}",
                "type": name,
                "afterword": afterword,
            }
        return {
            "error": message,
            "type": name,
            "afterword": afterword,
            "busy": getattr(error, "status_code", None) in (429, 529),  # a model SDK's rate limit
            "assertion": isinstance(error, AssertionError),
        }

    def _send(self, number: int, message: dict[str, Any]) -> None:
        with self._writing:  # from the start, or each waiting thread would hold copies
            data = json.dumps({"id": number, **message}, ensure_ascii=False).encode(
                errors="replace"
            )
            if len(data) > self._limit:
                data = json.dumps({"id": number, "too_long": True}).encode()
            rest = memoryview(data + b"\n")
            while rest:
                rest = rest[os.write(self._replies, rest) :]

    def _text_stream(self) -> io.TextIOWrapper:
        raw: Any = _CallOutput(self._send)
        return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)


class _CallOutput(io.RawIOBase):
    """A stream that sends what is written to the log of the current call.

    What no call owns, as in a thread or child of the user's own, goes to the real stderr.
    """

    name = "<stderr>"

    def __init__(self, send: Callable[[int, dict[str, Any]], None]) -> None:
        self._send, self._process = send, os.getpid()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def close(self) -> None:
        pass

    def write(self, data: Any) -> int:
        number = _current_call.get()
        if number is None or os.getpid() != self._process:
            return os.write(2, data)
        text = bytes(data).decode(errors="replace")
        for start in range(0, len(text), _LONGEST_PIECE):
            self._send(number, {"log": text[start : start + _LONGEST_PIECE]})
        return len(data)
