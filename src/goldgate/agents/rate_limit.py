"""A rate limit behind the agent that shows only as crashes, such as HTTP 500.

No error text is read. Under a limit the agent also crashes on what it has just answered, and a
rest mends that. A broken case, or one call in five crashing, does not look like this.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from itertools import cycle, islice
from typing import NamedTuple

from goldgate.agents.traffic import Traffic
from goldgate.records.answers import Answer
from goldgate.together import together

log = logging.getLogger(__name__)

RESTS = (2.0, 10.0, 20.0, 35.0)  # seconds; together they outlast a limit by the minute
_BURST = 4
_IN_A_ROW = 8  # answers that show a recovery
_LOOKS = 2  # that find nothing, after which only a run of crashes is looked into


class Canary(NamedTuple):
    """A trial that the agent has answered."""

    ask_again: Callable[[], Awaitable[Answer]]
    restart_agent: Callable[[], Awaitable[None]]
    needs_quiet: bool  # no other trial may run beside it


class RateLimit:
    """One for both sides of a gate, since they use up the same allowance."""

    def __init__(self, traffic: Traffic) -> None:
        self.rest = 0.0  # seconds that mend the agent; 0 until a limit has shown
        self.looks = 0
        self._traffic, self._one_look = traffic, asyncio.Lock()
        self._canaries: dict[str, Canary] = {}
        self._last_refusing_look = self._crashes_in_a_row = 0
        self._rested_in_vain = False

    def answered(self, key: str, canary: Canary) -> None:
        self._crashes_in_a_row = 0
        self._canaries.pop(key, None)
        self._canaries[key] = canary
        if len(self._canaries) > _IN_A_ROW:
            del self._canaries[next(iter(self._canaries))]

    async def explains_crash(self, looks_before: int) -> bool:
        """`looks_before` is `looks` as the trial began. Trials that ran together share a look."""
        self._crashes_in_a_row += 1
        async with self._one_look:
            if self.looks == looks_before and self._is_worth_a_look():
                async with self._traffic.enter(alone=True):
                    is_refusing = bool(self._canaries) and await self._is_refusing()
                    self.looks += 1
                    self._last_refusing_look = self.looks if is_refusing else 0
        return self._last_refusing_look > looks_before

    def _is_worth_a_look(self) -> bool:
        if self.rest or self._rested_in_vain:
            return bool(self.rest)
        return self.looks < _LOOKS or self._crashes_in_a_row >= _BURST * 2**self.looks

    async def _is_refusing(self) -> bool:
        crashes = await self._burst()
        if self.rest:
            return crashes > 0
        if crashes < _BURST / 2 or crashes + await self._burst() < 1.5 * _BURST:
            return False
        # If calm and a new process are enough, the trouble is load or state, and no limit.
        if await self._recovers(len(self._canaries)):
            return False
        for rest in RESTS:
            log.info("the agent crashes on what it has answered; resting it for %g s", rest)
            await asyncio.sleep(rest)
            if await self._recovers(_IN_A_ROW):
                self.rest = rest
                return True
        self._rested_in_vain = True
        return False

    async def _burst(self) -> int:
        """How many crash."""
        canaries = self._newest(_BURST)
        if any(canary.needs_quiet for canary in canaries):
            answers = [await canary.ask_again() for canary in canaries]
        else:
            answers = await together(canary.ask_again() for canary in canaries)
        return sum(answer.error is not None for answer in answers)

    async def _recovers(self, count: int) -> bool:
        canaries = self._newest(count)
        for restart in {canary.restart_agent for canary in canaries}:
            await restart()
        for canary in canaries:
            if (await canary.ask_again()).error is not None:
                return False
        return True

    def _newest(self, count: int) -> list[Canary]:
        return list(islice(cycle(reversed(self._canaries.values())), count))
