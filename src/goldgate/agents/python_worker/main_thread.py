"""Choosing the thread and the event loop that a call runs on.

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
        self._trials_on_loop: set[int] = set()
        # One loop for all calls, since a client made at import time binds to the first it meets.
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_of_checks: asyncio.AbstractEventLoop | None = None
        self._loop_at_import = _new_loop()
        asyncio.set_event_loop(self._loop_at_import)

    def serve(self) -> None:
        """Run jobs on this thread for ever, and the event loop between them.

        The loop is stopped during a job, which may therefore run that loop or one of its own.
        """
        waiter = ThreadPoolExecutor(1)
        while True:
            if loop := self._loop:
                job = loop.run_until_complete(loop.run_in_executor(waiter, self._jobs.get))
            else:
                job = self._jobs.get()
            job()

    def call(self, function: Callable[[], Any]) -> Any:
        """Return the function's result. It runs on the main thread if free, or else on this one."""
        if self._trials_on_loop or not self._is_taken.acquire(blocking=False):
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
        """Run the awaitable of call `number` on an event loop, and return its result."""

        async def outcome() -> tuple[Any, BaseException | None]:
            try:
                return await awaitable, None
            except BaseException as error:  # a SystemExit would end the loop
                return None, error

        with self._starting:
            loop = self._loop_for_checks() if is_check else self._loop_for_trials()
        if not is_check:
            self._trials_on_loop.add(number)
        self._awaited[number] = asyncio.run_coroutine_threadsafe(outcome(), loop)
        try:
            value, error = self._awaited[number].result()
        finally:
            del self._awaited[number]
            self._trials_on_loop.discard(number)
        if error:
            raise error
        return value

    def cancel(self, number: int) -> None:
        if awaited := self._awaited.get(number):
            awaited.cancel()

    def _loop_for_trials(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            first = self._loop_at_import
            self._loop = _new_loop() if first.is_running() or first.is_closed() else first
            self._jobs.put(lambda: None)  # wakes `serve`, which then runs the loop
        return self._loop

    def _loop_for_checks(self) -> asyncio.AbstractEventLoop:
        """Return the trials' loop if there is one yet, or else a loop on a thread of its own."""
        # Where only checks are async, a trial on the main thread must not hold them up.
        self._loop_of_checks = self._loop_of_checks or self._loop
        if self._loop_of_checks is None:
            self._loop_of_checks = _new_loop()
            threading.Thread(target=self._loop_of_checks.run_forever, daemon=True).start()
        return self._loop_of_checks


def _new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    return loop
