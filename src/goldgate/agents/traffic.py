"""Which trials may be under way together, across every agent and revision of one command."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator


class Traffic:
    """First come, first served. Base and head share one, as they may share a database."""

    def __init__(self) -> None:
        self._inside = 0
        self._is_alone = False
        self._waiting: deque[tuple[asyncio.Future[None], bool]] = deque()

    @contextlib.asynccontextmanager
    async def enter(self, *, alone: bool) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append((turn, alone))
        self._admit()
        try:
            await turn
            yield
        finally:
            self._inside -= not turn.cancelled()
            self._admit()

    def _admit(self) -> None:
        while self._waiting:
            turn, alone = self._waiting[0]
            if not turn.cancelled():
                if self._inside and (alone or self._is_alone):
                    return
                self._inside, self._is_alone = self._inside + 1, alone
                turn.set_result(None)
            self._waiting.popleft()
