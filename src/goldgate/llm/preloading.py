"""Importing an SDK takes seconds, so it happens in a thread while the agent is being asked."""

import asyncio
import gc
import importlib
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import cache

_one_at_a_time = threading.Lock()


async def loaded(module: str) -> None:
    if not (loading := start_loading(module)).done():
        await asyncio.wrap_future(loading)


@cache
def start_loading(module: str) -> Future[None]:
    loading: Future[None] = Future()
    loading.set_running_or_notify_cancel()  # so that no waiter can cancel it for the others
    threading.Thread(target=_load, args=(module, loading), daemon=True).start()
    return loading


def _load(module: str, loading: Future[None]) -> None:
    with _one_at_a_time:
        # The SDK defines thousands of classes, none of them garbage. Not searching them,
        # now or later, saves about a third of the import.
        collecting, interval = gc.isenabled(), sys.getswitchinterval()
        gc.disable()
        # After each socket call, the event loop waits this long to get the interpreter back.
        sys.setswitchinterval(0.0002)
        try:
            # First, since the main thread may want it at any moment, and two threads that
            # import pydantic by different routes can each see it half made.
            importlib.import_module("genai_prices")
            with suppress(ImportError):  # connecting meets it again, and says what to install
                importlib.import_module(module)
        finally:
            sys.setswitchinterval(interval)
            gc.freeze()
            if collecting:
                gc.enable()
            loading.set_result(None)
