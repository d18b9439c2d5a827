"""Awaiting many judgements at once."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
Tick = Callable[[int, int], None]  # done, total

AT_ONCE = 512  # above any throttle's limit; it bounds memory, not requests


async def each(
    work: Callable[[T], Awaitable[R]],
    items: Sequence[T],
    progress: Tick | None = None,
) -> list[R]:
    """Results in order. After a failure nothing new starts, and what is paid for finishes."""
    results: dict[int, R] = {}
    failures: list[Exception] = []
    queue = iter(enumerate(items))

    async def worker() -> None:
        while not failures and (entry := next(queue, None)):
            try:
                results[entry[0]] = await work(entry[1])
            except Exception as error:
                failures.append(error)
            if progress:
                progress(len(results), len(items))

    if len(items) == 1:  # the usual number of criteria, and not worth a task
        await worker()
    else:
        await asyncio.gather(*(worker() for _ in range(min(AT_ONCE, len(items)))))
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(items))]
