"""The time limit on a trial, which does not count time spent in a small server's queue."""

import asyncio
import statistics
from collections.abc import Awaitable
from typing import NamedTuple, TypeVar

from goldgate.records.answers import Answer
from goldgate.relay import tape
from goldgate.throttle import Throttle

T = TypeVar("T")

BACKLOG_SECONDS = 20.0  # the longest wait for a server to finish calls that have timed out
_RECENT = 32
_RECHECK_SECONDS = 0.05
# Different cases that time out in a row before the agent may be down: never, and once, heard.
_SILENT_CASES = (8, 24)


class _Finished(NamedTuple):
    at: float
    seconds: float


class TimeLimit:
    """A server that answers one request at a time makes each trial wait for those before it.

    That wait is goldgate's doing. Where it shows, the clock starts when the trials ahead have
    finished, and fewer are sent at once.
    """

    def __init__(self, seconds: float, throttle: Throttle) -> None:
        self.seconds, self._throttle = seconds, throttle
        self._finished: list[_Finished] = []
        self._fastest = seconds
        self._most_at_once = 0
        self.abandoned = 0  # trials that have timed out, and may still be at work
        self.message = f"timed out after {seconds:g} s"
        self.silences = 0  # that have ended
        self._silent: set[str] = set()
        self._was_heard = False

    def ran_out(self, answer: Answer) -> bool:
        return answer.error is not None and answer.error.endswith(self.message)

    def heard(self) -> None:
        self._was_heard = True
        self._silent.clear()

    def has_gone_silent(self, case: str) -> bool:
        """Notes a time-out."""
        self._silent.add(case)
        return len(self._silent) >= _SILENT_CASES[self._was_heard]

    def end_silence(self) -> None:
        self.silences += 1
        self._throttle.hold_at(2)
        self.heard()

    def behind_abandoned(self) -> "TimeLimit | None":
        """A longer limit, once, for a trial that may queue behind those that have timed out."""
        seconds, self.abandoned = min(BACKLOG_SECONDS, self.abandoned * self.seconds), 0
        return TimeLimit(seconds, self._throttle) if seconds > self.seconds else None

    async def apply(self, trial: Awaitable[T]) -> tuple[T, float]:
        """The result and the seconds that it took. Raises TimeoutError."""
        loop = asyncio.get_running_loop()

        def own_time() -> float:
            return loop.time() - tape.waited()  # less what the relay held its calls back for

        started, before = own_time(), len(self._finished)
        self._most_at_once = max(self._most_at_once, self._throttle.in_flight)

        timer: asyncio.TimerHandle

        # As a closure, which refers to itself, it would keep `scope`'s task and answer alive.
        def when_due(scope: asyncio.Timeout) -> None:
            nonlocal timer
            ahead = self._finished[before : before + self._most_at_once]
            if (left := started + self.seconds - own_time()) > 0:
                timer = loop.call_later(max(left, _RECHECK_SECONDS), when_due, scope)
            elif self._queueing(ahead) and ahead[-1].at + self.seconds > loop.time():
                timer = loop.call_at(ahead[-1].at + self.seconds, when_due, scope)
            else:
                scope.reschedule(loop.time())

        async with asyncio.timeout(None) as scope:
            timer = loop.call_later(self.seconds, when_due, scope)
            try:
                result = await trial
            finally:
                timer.cancel()
        self._note(_Finished(loop.time(), own_time() - started))
        return result, self._finished[-1].seconds

    def _note(self, finished: _Finished) -> None:
        self._finished.append(finished)
        self._fastest = min(self._fastest, finished.seconds)
        recent = self._finished[-_RECENT:]
        if finished.seconds > self.seconds / 2 and self._queueing(recent):
            # As many at once as the server has lately finished in half of the limit.
            since = finished.at - self.seconds / 2
            self._throttle.hold_at(sum(other.at > since for other in self._finished[-256:]))

    def _queueing(self, finished: list[_Finished]) -> bool:
        """The agent can be quick, yet lately it has typically taken much longer."""
        typical = statistics.median(trial.seconds for trial in finished) if finished else 0.0
        return typical > max(self.seconds / 4, 1.4 * self._fastest)
