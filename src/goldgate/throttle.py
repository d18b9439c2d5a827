"""Calling one service as fast as it allows: adaptive concurrency, retries, and giving up."""

import asyncio
import contextlib
import random
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from goldgate.records.errors import ServiceDown

T = TypeVar("T")

FIRST_WAIT = 0.4  # seconds; it doubles with each attempt
ATTEMPTS = 5  # for one request that keeps failing while others succeed
PATIENCE = 12.0  # seconds of nothing but failures, after which the service counts as down
LONGEST_WAIT = 60.0  # the further patience with a rate limit, since those are by the minute
_SEVERAL_REQUESTS = 4 * ATTEMPTS  # failures in a row that no one request explains


class Unavailable(Exception):
    """A passing fault, such as a reset connection or a 5xx. The request is tried again."""

    retry_after = 0.0  # seconds that the service asks to be left alone for


class Busy(Unavailable):
    """The service asks for fewer requests (429, 529)."""

    def __init__(self, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}
        with contextlib.suppress(ValueError):
            self.retry_after = max(0.0, float(self.headers.get("retry-after", "")))


class Postponed(Busy):
    """A request to try again later, without lowering how many are sent at once."""


class Throttle:
    """Queues and retries the requests to one service.

    The number sent at once begins at `start`, and doubles with each round trip up to `most`. Once
    the service pushes back, it falls and then grows slowly. The service is given up when it has
    done nothing but fail for `PATIENCE` seconds, or for longer if that is a rate limit.
    """

    def __init__(self, service: str, *, start: int, most: int) -> None:
        self.service = service
        self.in_flight = 0
        self._sent_at: list[float] = []  # of the requests that await a reply, oldest first
        self._limit, self._most = float(start), most
        self._has_pushed_back = self._has_answered = False
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._paused_until = 0.0
        self._failures_in_a_row = 0
        self._failing_since = self._failed_at = self._patience = 0.0
        self._down: ServiceDown | None = None

    @property
    def limit(self) -> int:
        """How many are sent at once."""
        return int(self._limit)

    async def call(self, request: Callable[[], Awaitable[T]]) -> T:
        """Return the request's result, once it has had its turn and any retries.

        Raises Unavailable if this request keeps failing, and ServiceDown if all requests do.
        """
        faults = tries = 0
        while True:
            try:
                return await self._attempt(request, is_retry=tries > 0)
            except Unavailable as error:
                tries, faults = tries + 1, faults + (not isinstance(error, Busy))
                # While everything fails, the fault is not this request's, so it goes on.
                if faults >= ATTEMPTS and self._failures_in_a_row < _SEVERAL_REQUESTS:
                    raise
                wait = max(error.retry_after, _backoff(min(tries, ATTEMPTS - 1)))
                if isinstance(error, Busy) and not self._sent_at:
                    self._paused_until = _now() + wait
            await asyncio.sleep(wait)

    def lower_limit(self, limit: int) -> None:
        """Send at most this many at once, and from now on grow slowly."""
        self._limit = max(1.0, min(self._limit, limit))
        self._has_pushed_back = True

    def give_up(self, message: str) -> ServiceDown:
        """Make every later request fail at once, and return the error. The first message stays."""
        self._down = self._down or ServiceDown(message)
        return self._down

    async def _attempt(self, request: Callable[[], Awaitable[T]], is_retry: bool) -> T:
        await self._enter(is_retry)
        try:
            while not self._down and (pause := self._paused_until - _now()) > 0:
                await asyncio.sleep(pause)
            if self._down:
                raise ServiceDown(str(self._down))
            result = await self._send(request)
            self._has_answered, self._failures_in_a_row = True, 0
            step = 1 / (4 * self._limit) if self._has_pushed_back else 1
            self._limit = min(self._most, self._limit + step)
            return result
        except Postponed:
            raise
        except Busy:
            # The others in flight were let in, so that is how many the service takes.
            self.lower_limit(self.in_flight - 1)
            raise
        finally:
            self._leave()

    async def _send(self, request: Callable[[], Awaitable[T]]) -> T:
        sent_at = _now()
        self._sent_at.append(sent_at)
        try:
            try:
                return await request()
            finally:
                self._sent_at.remove(sent_at)
        except Unavailable as error:
            self._note_failure(error, sent_at)
            raise

    def _note_failure(self, error: Unavailable, sent_at: float) -> None:
        """Count a failure, and raise ServiceDown if the run of failures has lasted too long."""
        now = _now()
        if not self._failures_in_a_row or sent_at - self._failed_at > max(PATIENCE, self._patience):
            self._failures_in_a_row, self._failing_since, self._patience = 0, now, PATIENCE
        self._failures_in_a_row, self._failed_at = self._failures_in_a_row + 1, now
        if isinstance(error, Busy):
            # A service that has never answered gets only what it asks for, a few times over.
            asked = LONGEST_WAIT if self._has_answered else ATTEMPTS * error.retry_after
            self._patience = max(self._patience, PATIENCE + min(asked, LONGEST_WAIT))
        # An attempt that is still on its way may yet succeed, so the failures count up to there.
        next_chance = (self._sent_at[0] if self._sent_at else now) + error.retry_after
        if next_chance - self._failing_since > self._patience:
            raise self.give_up(
                f"{self.service} asks for a wait of {error.retry_after:.0f} s ({error}); "
                "re-run later"
                if error.retry_after > PATIENCE
                else f"{self.service} is not answering ({error}); re-run when it is back"
            )

    async def _enter(self, is_retry: bool) -> None:
        """Wait for a place among the requests in flight."""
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
        while self._waiting and self.in_flight < self.limit:
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self.in_flight += 1
                turn.set_result(None)


def _backoff(attempt: int) -> float:
    """Return the seconds to wait after this attempt, with some jitter."""
    return FIRST_WAIT * 2.0 ** (attempt - 1) * random.uniform(0.75, 1.25)


def _now() -> float:
    return asyncio.get_running_loop().time()
