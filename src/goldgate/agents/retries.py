"""A trial that crashed or timed out is asked again alone before its failure counts.

The failure may be goldgate's own doing, since it runs many trials at once. A canary tells the two
apart: it is a stimulus that the agent has already answered, run again on its own recording. If the
canary passes, the failure is the case's. If it fails too, the agent as a whole is in trouble, and
the next remedy is tried: a restart, and then longer and longer pauses.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.throttle import Throttle
from goldgate.together import SharedLock

log = logging.getLogger(__name__)

RESTS = (2.0, 10.0, 20.0, 35.0)  # seconds; together they outlast a rate limit by the minute
_MOST_TIME_OUTS = 8  # cases that time out with no answer between them, before goldgate gives up

# Places in the list of remedies.
_ALONE, _RESTART, _FIRST_REST, _SECOND_REST = range(4)

Attempt = Callable[[], Awaitable[Answer]]


class Retrier:
    """Throttles and retries the trials of one revision's agent."""

    def __init__(
        self,
        trials: SharedLock,
        revisions: list["Retrier"],
        throttle: Throttle,
        timeout: float,
        restart: Callable[[], Awaitable[None]],
        replay: Callable[[Stimulus, Answer], Awaitable[Answer]],
    ) -> None:
        """Every running trial holds `trials`. `replay` runs a stimulus on a recording.

        `revisions` has the retriers of the agent's other revisions, and this one adds itself.
        """
        self.recovered_errors: list[str] = []  # of first attempts whose retries got an answer
        self.is_rate_limited = False  # a retry has got its answer only after a rest
        self._trials, self._revisions = trials, revisions
        self._throttle, self._timeout = throttle, timeout
        self._restart, self._replay = restart, replay
        # These three go by the stimulus's key.
        self._canaries: dict[str, Attempt] = {}  # the newest last
        self._failed_alone: set[str] = set()  # since their own last answer
        self._timed_out: set[str] = set()  # since the agent's last answer
        self._failures_since_recovery = 0  # of stimuli that were not known to fail alone
        self._halvings = 0  # of the throttle
        self._quickest_answer = timeout
        self._resting_has_failed = False
        revisions.append(self)

    async def ask(
        self, stimulus: Stimulus, attempt: Attempt, *, alone: bool, retry: bool
    ) -> Answer:
        """Return the answer that counts: the first, or with `retry` a later one if that failed.

        With `alone`, no other trial runs beside even the first attempt. Raises Unavailable and
        ServiceDown, as the throttle does.
        """

        async def recorded_attempt() -> Answer:
            answer = await attempt()
            self._record(stimulus, answer)
            return answer

        async def trial() -> Answer:
            halvings = self._halvings
            async with self._trials.acquire(exclusive=alone):
                first = await recorded_attempt()
            if first.error is None or not retry:
                return first
            async with self._trials.acquire(exclusive=True):
                answer = await self._retry(stimulus.key, recorded_attempt, first)
            if answer.error is not None:
                return answer
            self.recovered_errors.append(first.error)
            self._failures_since_recovery = 0
            self._slow_down(halvings, first)
            return replace(answer, first_error=first.error)

        return await self._throttle.call(trial)

    def close(self) -> None:
        """Drop the canaries, so that no other revision runs one on an agent that has ended."""
        self._canaries.clear()

    def _record(self, stimulus: Stimulus, answer: Answer) -> None:
        """Remember an answer as the newest canary, or a time-out as one more in a row."""
        if answer.error is None:
            recording = Answer(model_calls=answer.model_calls, id=answer.id)
            self._canaries.pop(stimulus.key, None)
            self._canaries[stimulus.key] = partial(self._replay, stimulus, recording)
            self._failed_alone.discard(stimulus.key)
            self._timed_out.clear()
            self._quickest_answer = min(self._quickest_answer, answer.seconds)
        elif answer.error_kind == "timeout":
            self._timed_out.add(stimulus.key)

    def _slow_down(self, halvings_at_start: int, failed: Answer) -> None:
        """Halve the concurrency, once for all the trials that failed under the same limit.

        Each further one of them that timed out, as in a server's queue, takes one more off.
        """
        if halvings_at_start == self._halvings:
            self._throttle.lower_limit(self._throttle.limit // 2)
            self._halvings += 1
        elif failed.error_kind == "timeout":
            self._throttle.lower_limit(self._throttle.limit - 1)

    async def _retry(self, key: str, attempt: Attempt, failed: Answer) -> Answer:
        """Return a good answer, or else the last failure. A hopeless retry is skipped."""
        failures = self._failures_since_recovery
        if failures and not self._canaries and len(self._timed_out) >= _MOST_TIME_OUTS:
            raise self._throttle.give_up(
                f"the agent is not answering: case after case timed out at "
                f"{self._timeout:g} s; see that it is up, or raise its `timeout`"
            )
        # A retry that takes a time-out or a restart grows rare while none helps: after 1, 2, 4...
        is_slow = not self._canaries or failed.error_kind == "timeout"
        is_hopeless = key in self._failed_alone or (is_slow and failures.bit_count() > 1)
        if key not in self._failed_alone:
            self._failures_since_recovery += 1
        if is_hopeless and not await self._canary_fails(key):
            return failed
        self._failed_alone.add(key)
        return await self._try_remedies(key, attempt, failed)

    async def _try_remedies(self, key: str, attempt: Attempt, answer: Answer) -> Answer:
        """Attempt the trial after each remedy, until it is answered or the failure is its own."""
        # The remedies up to this one are tried whatever the canary says.
        if self.is_rate_limited:
            at_least = _SECOND_REST  # the allowance may come back just in time for the canary
        elif self._canaries:
            at_least = _ALONE
        else:
            at_least = _RESTART  # a process that has never answered may be stuck
        for place, remedy in enumerate(self._remedies()):
            await remedy()
            # Calls that timed out may still occupy the server, so the canary goes first.
            if self._timed_out and await self._canary_fails(key):
                continue
            answer = await attempt()
            if answer.error is None:
                self.is_rate_limited |= place >= _FIRST_REST
                return answer
            if place < at_least:
                continue
            if answer.error_kind == "timeout" or not await self._canary_fails(key):
                return answer
        # Nothing helps, so from now on the agent is treated as one that has never answered.
        self._canaries.clear()
        self.is_rate_limited, self._resting_has_failed = False, True
        return answer

    def _remedies(self) -> list[Callable[[], Awaitable[None]]]:
        if self._resting_has_failed:
            return [_only_be_alone, self._restart]
        # The last rest lets a server finish the calls that timed out, one after another.
        backlog = [len(self._timed_out) * self._quickest_answer] if self._timed_out else []
        rests = (partial(_rest, seconds) for seconds in (*RESTS, *backlog))
        return [_only_be_alone, self._restart, *rests]

    async def _canary_fails(self, key: str) -> bool:
        """Run a canary, this stimulus's own if it has one. Return False if there is none."""
        # Another revision's canary shows a rate limit which that revision has used up.
        for retrier in [self] if self._resting_has_failed else [self, *self._revisions]:
            if canaries := retrier._canaries:
                canary = canaries.get(key) or next(reversed(canaries.values()))
                return (await canary()).error is not None
        return False


async def _only_be_alone() -> None:
    """Do nothing: the first remedy is that no other trial is running."""


async def _rest(seconds: float) -> None:
    log.info("the agent fails on what it has answered; resting it for %g s", seconds)
    await asyncio.sleep(seconds)
