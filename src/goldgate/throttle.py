"""How hard to press one service: adaptive concurrency, bounded retries, and giving up."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from goldgate.records.errors import ServiceDown

T = TypeVar("T")

FIRST_WAIT = 0.4  # seconds; it doubles with each attempt
ATTEMPTS = 5  # for one request that keeps failing while others succeed
PATIENCE = 12.0  # seconds of nothing but failures, after which the service counts as down
LONGEST_WAIT = 60.0  # rate limits are by the minute, so a longer `retry-after` is an outage
_LOST_IN_A_ROW = 4  # requests that used all their attempts, with no success between them


class Unavailable(Exception):
    """A passing fault, such as a reset connection or a 5xx. The request is tried again."""


class Busy(Unavailable):
    """The service asks for fewer requests (429, 529)."""

    def __init__(self, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        try:
            self.retry_after = max(0.0, float((headers or {}).get("retry-after", "")))
        except ValueError:
            self.retry_after = 0.0


class Throttle:
    """Concurrency doubles with each round trip until the service pushes back, then creeps."""

    def __init__(self, service: str, *, start: int, most: int) -> None:
        self.service = service
        self.in_flight = 0
        self._sending = 0  # of those, the ones past the pause: a queued successor is not one yet
        self._limit, self._most = float(start), most
        self._pushed_back = self._answered = False
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._paused_until = 0.0
        self._failing_since: float | None = None
        self._lost = self._failures = 0
        self._down: ServiceDown | None = None

    async def call(self, request: Callable[[], Awaitable[T]]) -> T:
        """Raises Unavailable if this request keeps failing, ServiceDown if they all do."""
        faults = refusals = 0
        while True:
            try:
                return await self._attempt(request, is_retry=faults + refusals > 0)
            except Busy as error:
                refusals += 1
                wait = self._slow_down(error, refusals)
            except Unavailable as error:
                faults += 1
                self._note_failure(error, lost=faults == ATTEMPTS)
                if faults == ATTEMPTS:
                    raise
                wait = _backoff(faults)
            await asyncio.sleep(wait)

    def hold_at(self, limit: int) -> None:
        """Send at most this many at once, and from now on grow slowly."""
        self._limit = max(1.0, min(self._limit, limit))
        self._pushed_back = True

    def give_up(self, message: str) -> ServiceDown:
        """Fail every later request at once, with the first such message."""
        self._down = self._down or ServiceDown(message)
        return self._down

    async def _attempt(self, request: Callable[[], Awaitable[T]], is_retry: bool) -> T:
        await self._enter(is_retry)
        try:
            while not self._down and (pause := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            if self._down:
                raise ServiceDown(str(self._down))
            self._sending += 1
            try:
                result = await request()
            finally:
                self._sending -= 1
            self._answered, self._failing_since, self._lost = True, None, 0
            step = 1 / (4 * self._limit) if self._pushed_back else 1
            self._limit = min(self._most, self._limit + step)
            return result
        except Busy:
            # The others in flight were let in, so that is how many the service takes.
            self.hold_at(self.in_flight - 1)
            raise
        finally:
            self._leave()

    def _slow_down(self, error: Busy, refusals: int) -> float:
        if error.retry_after > (LONGEST_WAIT if self._answered else PATIENCE):
            raise self.give_up(
                f"{self.service} asks for a wait of {error.retry_after:.0f} s ({error}); "
                "re-run later"
            )
        wait = max(error.retry_after, _backoff(min(refusals, ATTEMPTS - 1)))
        if not self._sending:
            self._note_failure(error, lost=False)
            self._paused_until = time.monotonic() + wait
        return wait

    def _note_failure(self, error: Unavailable, lost: bool) -> None:
        self._failing_since = self._failing_since or time.monotonic()
        self._lost += lost
        self._failures += 1
        # In a long queue some request is always on its way, even to a host that is not there.
        absent = not self._answered and self._failures >= _LOST_IN_A_ROW * ATTEMPTS
        silent = (absent or not self._sending) and time.monotonic() - self._failing_since > PATIENCE
        if silent or self._lost >= _LOST_IN_A_ROW:
            raise self.give_up(f"{self.service} is not answering ({error}); re-run when it is back")

    async def _enter(self, is_retry: bool) -> None:
        turn = asyncio.get_running_loop().create_future()
        # Retries go first, or a dead service would be noticed only after the whole queue.
        (self._waiting.appendleft if is_retry else self._waiting.append)(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._leave()
            raise

    def _leave(self) -> None:
        self.in_flight -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self.in_flight < int(self._limit):
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self.in_flight += 1
                turn.set_result(None)


def _backoff(attempt: int) -> float:
    return FIRST_WAIT * 2.0 ** (attempt - 1) * random.uniform(0.75, 1.25)
