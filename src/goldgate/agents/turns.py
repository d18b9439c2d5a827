"""Agents take turns in the work tree, since the kernel does not say which process opened a file."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable


class Turns:
    """First come, first served. An agent keeps its turn until the last of its suites has left."""

    def __init__(self, on_change: Callable[[str | None], None]) -> None:
        """`on_change` is told whose turn begins, or None if it is nobody's."""
        self._on_change = on_change
        self._suites = Counter[str]()  # at work, by agent
        self._queue: deque[str] = deque()  # the first has the turn
        self._moved = asyncio.Event()

    def enter(self, agent: str) -> None:
        """One more of the agent's suites is at work. That alone asks for no turn."""
        self._suites[agent] += 1

    def leave(self, agent: str) -> None:
        self._suites[agent] -= 1
        if not self._suites[agent]:
            self.give_up(agent)

    async def take(self, agent: str) -> None:
        """Returns once it is the agent's turn, or none of its suites is at work."""
        while self._suites[agent]:
            if agent not in self._queue:
                self._queue.append(agent)
                if len(self._queue) == 1:
                    self._on_change(agent)
            if self._queue[0] == agent:
                return
            await self._moved.wait()

    def give_up(self, agent: str) -> None:
        """Its turn, or its place in the queue."""
        if agent not in self._queue:
            return
        had_the_turn = self._queue[0] == agent
        self._queue.remove(agent)
        if had_the_turn:
            self._on_change(self._queue[0] if self._queue else None)
        self._moved.set()
        self._moved = asyncio.Event()
