"""Where a call runs.

Modules are imported on the main thread, and what they make, such as a SQLite connection, may
work nowhere else. So a call that is alone runs there, and so does the event loop.
"""

from __future__ import annotations

import asyncio
import contextvars
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_THREADS = 256  # for `to_thread`, whose default of a few would make trials queue


class MainThread:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._is_taken, self._starting = threading.Lock(), threading.Lock()
        self._awaited: dict[int, Future[Any]] = {}
        # One loop for all calls, since a client made at import time binds to the first it meets.
        self._loop: asyncio.AbstractEventLoop | None = None
        self._runs_loop = False
        asyncio.set_event_loop(asyncio.new_event_loop())
        self._first_loop = asyncio.get_event_loop()

    def serve(self) -> None:
        """Between jobs it runs the loop. A job may therefore run that loop, or one of its own."""
        waiter = ThreadPoolExecutor(1)
        while True:
            if self._loop and self._runs_loop:
                job = self._loop.run_until_complete(
                    self._loop.run_in_executor(waiter, self._jobs.get)
                )
            else:
                job = self._jobs.get()
            job()

    def call(self, function: Callable[[], Any]) -> Any:
        """On the main thread if that holds nothing else up; otherwise on the caller's."""
        if (self._runs_loop and self._awaited) or not self._is_taken.acquire(blocking=False):
            return function()
        context, done = contextvars.copy_context(), Future()  # type: ignore[var-annotated]

        def job() -> None:
            try:
                done.set_result(context.run(function))
            except BaseException as error:
                done.set_exception(error)

        self._jobs.put(job)
        try:
            return done.result()
        finally:
            self._is_taken.release()

    def wait_for(self, awaitable: Awaitable[Any], number: int, *, is_check: bool) -> Any:
        async def outcome() -> tuple[Any, BaseException | None]:
            try:
                return await awaitable, None
            except BaseException as error:  # a SystemExit would end the loop
                return None, error

        self._awaited[number] = asyncio.run_coroutine_threadsafe(outcome(), self._start(is_check))
        try:
            value, error = self._awaited[number].result()
        finally:
            del self._awaited[number]
        if error:
            raise error
        return value

    def cancel(self, number: int) -> None:
        if awaited := self._awaited.get(number):
            awaited.cancel()

    def _start(self, is_check: bool) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                # Where only checks are async, a trial on the main thread must not hold them up.
                first = self._first_loop
                is_spare = not (is_check or first.is_running() or first.is_closed())
                loop = self._loop = first if is_spare else asyncio.new_event_loop()
                loop.set_default_executor(ThreadPoolExecutor(_THREADS))
                if is_check:
                    threading.Thread(target=loop.run_forever, daemon=True).start()
                else:
                    self._runs_loop = True
                    self._jobs.put(lambda: None)
            return self._loop
