"""Awaiting many things at once, without a task for each."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

from goldgate.records.errors import BudgetSpent

T = TypeVar("T")
R = TypeVar("R")
Tick = Callable[[int, int], None]  # done, total

AT_ONCE = 512  # well above the throttles' limits; it bounds memory, not requests


async def together(works: Iterable[Awaitable[R]]) -> list[R]:
    """Results in order. A failure cancels the rest, but a spent budget lets paid calls finish."""
    results: dict[int, R] = {}
    spent: list[BudgetSpent] = []
    queue = enumerate(works)

    async def worker(entry: tuple[int, Awaitable[R]] | None) -> None:
        while entry:
            try:
                results[entry[0]] = await entry[1]
            except BudgetSpent as error:
                spent.append(error)
            entry = None if spent else next(queue, None)

    try:
        async with asyncio.TaskGroup() as group:
            for _, entry in zip(range(AT_ONCE), queue, strict=False):
                group.create_task(worker(entry))
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from None
    if spent:
        raise spent[0]
    return [results[index] for index in range(len(results))]


async def each(
    work: Callable[[T], Awaitable[R]], items: Sequence[T], progress: Tick | None = None
) -> list[R]:
    """`together`, telling how far it has come."""
    done = 0

    async def counted(item: T) -> R:
        nonlocal done
        result = await work(item)
        done += 1
        if progress:
            progress(done, len(items))
        return result

    # One is the usual number of criteria, and not worth a task.
    return [await counted(items[0])] if len(items) == 1 else await together(map(counted, items))


class Once:
    """Work that is done when it is first needed, however many tasks need it."""

    def __init__(self) -> None:
        self._tasks: dict[object, asyncio.Future[Any]] = {}

    async def do(self, key: object, work: Callable[[], Awaitable[T]]) -> T:
        if key not in self._tasks:
            self._tasks[key] = asyncio.ensure_future(work())
        result: T = await asyncio.shield(self._tasks[key])
        return result

    def has_begun(self, key: object) -> bool:
        return key in self._tasks

    async def cancel(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
