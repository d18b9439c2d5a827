"""One rule for load: a trial that crashed or timed out is asked again alone before it counts.

A canary tells whose fault a failure is. It is a stimulus that the agent has answered, asked again
on its own recording. If that fails too, the agent is unwell, and the next remedy is tried.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from goldgate.agents.time_limit import TimeLimit
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.throttle import Throttle

log = logging.getLogger(__name__)

RESTS = (2.0, 10.0, 20.0, 35.0)  # seconds; together they outlast a rate limit by the minute
_SILENT_CASES = 8  # that time out with no answer between them, before the agent is given up

Attempt = Callable[[], Awaitable[Answer]]


class Traffic:
    """Who may run beside whom. First come, first served."""

    def __init__(self) -> None:
        self._door, self._empty = asyncio.Lock(), asyncio.Event()
        self._inside = 0

    @contextlib.asynccontextmanager
    async def enter(self, *, alone: bool) -> AsyncIterator[None]:
        if alone:
            async with self._door:
                if self._inside:
                    await self._empty.wait()
                yield
            return
        async with self._door:
            self._inside += 1
            self._empty.clear()
        try:
            yield
        finally:
            self._inside -= 1
            if not self._inside:
                self._empty.set()


class Load:
    """The trials of one revision's agent."""

    def __init__(
        self,
        traffic: Traffic,
        revisions: list["Load"],
        throttle: Throttle,
        limit: TimeLimit,
        restart: Callable[[], Awaitable[None]],
        replay: Callable[[Stimulus, Answer], Awaitable[Answer]],
    ) -> None:
        """It joins the other `revisions` of its agent. `replay` runs a trial on a recording."""
        self.mended: list[str] = []  # the errors of first attempts whose trials got an answer
        self.needs_rest = False  # a rest has mended a trial, as it does behind a rate limit
        self._traffic, self._revisions = traffic, revisions
        self._throttle, self._limit = throttle, limit
        self._restart, self._replay = restart, replay
        self._canaries: dict[str, Attempt] = {}  # by stimulus, the newest last
        self._broken: set[str] = set()  # the stimuli that failed alone since their last answer
        self._silent: set[str] = set()  # those that timed out since the agent's last answer
        self._in_vain = 0  # new failures since the last that was mended
        self._wave = 0  # how often the throttle has been halved
        self._quickest = limit.seconds  # of the answers
        self._rested_in_vain = False
        revisions.append(self)

    def close(self) -> None:
        """Its agent has ended, and can be no other revision's canary."""
        self._canaries.clear()

    async def ask(
        self, stimulus: Stimulus, attempt: Attempt, *, alone: bool, retry: bool
    ) -> Answer:
        """The answer that counts. Raises Unavailable and ServiceDown, as the throttle does."""

        async def noted_attempt() -> Answer:
            return self._noted(stimulus, await attempt())

        async def trial() -> Answer:
            wave = self._wave
            async with self._traffic.enter(alone=alone):
                first = await noted_attempt()
            if first.error is None or not retry:
                return first
            async with self._traffic.enter(alone=True):
                answer = await self._ask_again(stimulus.key, noted_attempt, first)
            if answer.error is None:
                self.mended.append(first.error)
                answer, self._in_vain = replace(answer, first_error=first.error), 0
                self._slow_down(wave, first)
            return answer

        return await self._throttle.call(trial)

    def _slow_down(self, wave: int, failed: Answer) -> None:
        """By half for each wave of failures, and by one more for each that timed out in a queue."""
        if wave == self._wave:
            self._throttle.lower_limit(self._throttle.limit // 2)
            self._wave += 1
        elif self._limit.ran_out(failed):
            self._throttle.lower_limit(self._throttle.limit - 1)

    def _noted(self, stimulus: Stimulus, answer: Answer) -> Answer:
        if answer.error is None:
            recording = Answer(model_calls=answer.model_calls, id=answer.id)
            self._canaries.pop(stimulus.key, None)
            self._canaries[stimulus.key] = partial(self._replay, stimulus, recording)
            self._broken.discard(stimulus.key)
            self._silent.clear()
            self._quickest = min(self._quickest, answer.seconds)
        elif self._limit.ran_out(answer):
            self._silent.add(stimulus.key)
        return answer

    async def _ask_again(self, key: str, attempt: Attempt, failed: Answer) -> Answer:
        """A good answer, or else the last failure."""
        if self._in_vain and not self._canaries and len(self._silent) >= _SILENT_CASES:
            raise self._throttle.give_up(
                f"the agent is not answering: case after case timed out at "
                f"{self._limit.seconds:g} s; see that it is up, or raise its `timeout`"
            )
        # A retry that takes a time-out or a restart grows rare while none helps: after 1, 2, 4...
        is_dear = not self._canaries or self._limit.ran_out(failed)
        is_hopeless = key in self._broken or (is_dear and self._in_vain.bit_count() > 1)
        self._in_vain += key not in self._broken
        if is_hopeless and not await self._canary_fails(key):
            return failed
        self._broken.add(key)
        return await self._climb(key, attempt, failed)

    async def _climb(self, key: str, attempt: Attempt, answer: Answer) -> Answer:
        """Tries each remedy in turn, until the trial is answered or the failure is its own."""
        remedies = [_nothing, self._restart]
        # A process that has never answered may be stuck. Behind a rate limit, the allowance may
        # come back just in time for the canary. So these are tried whatever the canary says.
        sure_to_try = 4 if self.needs_rest else 1 if self._canaries else 2
        if not self._rested_in_vain:
            # The last rest lets a server finish the calls that timed out, one after another.
            backlog = [len(self._silent) * self._quickest] if self._silent else []
            remedies += [partial(_rest, seconds) for seconds in (*RESTS, *backlog)]
        for tried, remedy in enumerate(remedies, 1):
            await remedy()
            # Calls that timed out may still hold the server, so the canary goes first.
            if self._silent and await self._canary_fails(key):
                continue
            if (answer := await attempt()).error is None:
                self.needs_rest |= tried > 2
                return answer
            if tried < sure_to_try:
                continue
            if self._limit.ran_out(answer) or not await self._canary_fails(key):
                return answer
        # Nothing helps, so the agent is as one that has never answered.
        self._canaries.clear()
        self.needs_rest, self._rested_in_vain = False, True
        return answer

    async def _canary_fails(self, key: str) -> bool:
        """False if there is none. Another revision's shows a rate limit that it has used up."""
        for load in [self] if self._rested_in_vain else [self, *self._revisions]:
            if canaries := load._canaries:
                canary = canaries.get(key) or next(reversed(canaries.values()))
                return (await canary()).error is not None
        return False


async def _nothing() -> None:
    """Being alone is the first remedy."""


async def _rest(seconds: float) -> None:
    log.info("the agent fails on what it has answered; resting it for %g s", seconds)
    await asyncio.sleep(seconds)
