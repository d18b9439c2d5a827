"""The time limit on a turn, less the time for which the relay held its model calls back."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import TypeVar

from goldgate.records.answers import Answer
from goldgate.relay import tape

T = TypeVar("T")

_RECHECK_SECONDS = 0.05


@dataclass(frozen=True)
class TimeLimit:
    seconds: float

    @property
    def message(self) -> str:
        return f"timed out after {self.seconds:g} s"

    def ran_out(self, answer: Answer) -> bool:
        return answer.error is not None and answer.error.endswith(self.message)

    async def apply(self, turn: Awaitable[T]) -> tuple[T, float]:
        """The result and the seconds that it took. Raises TimeoutError."""
        loop = asyncio.get_running_loop()

        def own_time() -> float:
            return loop.time() - tape.waited()

        started = own_time()
        timer: asyncio.TimerHandle

        # As a closure, which refers to itself, it would keep `scope`'s task and answer alive.
        def when_due(scope: asyncio.Timeout) -> None:
            nonlocal timer
            if (left := started + self.seconds - own_time()) > 0:
                timer = loop.call_later(max(left, _RECHECK_SECONDS), when_due, scope)
            else:
                scope.reschedule(loop.time())

        async with asyncio.timeout(None) as scope:
            timer = loop.call_later(self.seconds, when_due, scope)
            try:
                result = await turn
            finally:
                timer.cancel()
        return result, own_time() - started
