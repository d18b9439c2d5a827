"""Running coroutines side by side: many at once, only once, or with no other beside them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

from goldgate.records.errors import BudgetSpent

T = TypeVar("T")
R = TypeVar("R")
Tick = Callable[[int, int], None]  # is told of progress: how many are done, and of how many

AT_ONCE = 512  # well above the throttles' limits; it bounds memory, not requests


async def together(works: Iterable[Awaitable[R]]) -> list[R]:
    """Await the works, up to `AT_ONCE` at a time, and return their results in order.

    The first error cancels the rest and is raised. BudgetSpent alone lets the works that have
    begun finish first, since their calls are paid for.
    """
    results: dict[int, R] = {}
    spent: list[BudgetSpent] = []
    queue = enumerate(works)

    async def worker(entry: tuple[int, Awaitable[R]] | None) -> None:
        while entry:
            index, work = entry
            try:
                results[index] = await work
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
    """Return `work(item)` for each item, run `together`. Call `progress` as each one ends."""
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
        """Return the result of the first work with this key. Cancelling a caller leaves it on."""
        if key not in self._tasks:
            self._tasks[key] = asyncio.ensure_future(work())
        result: T = await asyncio.shield(self._tasks[key])
        return result

    def has_begun(self, key: object) -> bool:
        return key in self._tasks

    async def cancel(self) -> None:
        """Cancel all the work, and wait for it to end."""
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)


class SharedLock:
    """A readers-writer lock: many tasks share it, or one has it alone. First come, first served."""

    def __init__(self) -> None:
        self._door = asyncio.Lock()  # an exclusive holder keeps it shut; the others pass through
        self._sharers = 0
        self._no_sharers = asyncio.Event()

    @contextlib.asynccontextmanager
    async def acquire(self, *, exclusive: bool) -> AsyncIterator[None]:
        if exclusive:
            async with self._door:
                if self._sharers:
                    await self._no_sharers.wait()
                yield
            return
        async with self._door:
            self._sharers += 1
            self._no_sharers.clear()
        try:
            yield
        finally:
            self._sharers -= 1
            if not self._sharers:
                self._no_sharers.set()
