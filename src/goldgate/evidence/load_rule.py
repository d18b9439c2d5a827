"""Whether failures come from the way goldgate asks: they do if the agent stops failing when alone.

A flaky case also passes when it is asked again. So the trials alone must beat the others by more
than luck allows, and a trial that was picked for having failed is never counted.
"""

import random
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain, cycle, islice
from typing import Generic, TypeVar

from goldgate.evidence.statistics import luck
from goldgate.records.tally import Tally
from goldgate.together import together

K = TypeVar("K", bound=Hashable)
Passes = Callable[[K], Awaitable[bool]]  # asks a case once more
Results = Mapping[K, Sequence[bool]]  # each case's, in the order of asking

_LUCK = 0.0005
_MOST_ALONE = 24  # trials in one look
_FEW_TRIALS = 12  # a run with fewer is topped up, or nothing could be shown
_IN_VAIN = 3  # looks that cost calls, after which a run's failures are taken as they come
# Failures in a row in one process, then passes in new ones. Luck gives that to 1 case in 10,000.
_STUCK, _MENDED = 14, 4


class Crowding(Generic[K]):
    """Trials that harm each other by running at the same time."""

    def __init__(self, crowded: Passes[K], alone: Passes[K]) -> None:
        self._crowded, self._alone = crowded, alone
        self._cleared: set[K] = set()
        self._in_vain = 0

    async def shows_in(self, results: Results[K]) -> bool:
        failing = {k: own for k, own in results.items() if not all(own) and k not in self._cleared}
        at_times = {key: own for key, own in failing.items() if any(own)}
        always = {key: own for key, own in failing.items() if not any(own)}
        # Cases that are broken would make flaky ones look worse in a crowd than they are.
        sound = {key: own for key, own in results.items() if any(own)}
        for suspects, around in ((at_times, sound), (always, results)):
            if suspects and self._in_vain < _IN_VAIN and await self._look(suspects, around):
                return True
        return False

    async def _look(self, suspects: Results[K], around: Results[K]) -> bool:
        """It ends once the trials alone have won, or can no longer win."""
        overall = _tally(around.values())
        later = _tally(_after_a_failure(own) for own in suspects.values() if any(own))
        is_thin = 1 < overall.trials < _FEW_TRIALS and overall.rate <= 2 / 3
        keys, weights = list(suspects), [own.count(False) for own in suspects.values()]
        asked = failed = 0
        while is_thin or _beats(Tally(_MOST_ALONE - failed, _MOST_ALONE), overall, later):
            asked += 1
            if not await self._alone(random.choices(keys, weights)[0]):
                failed += 1
            elif is_thin:
                crowd = islice(cycle(around), _FEW_TRIALS)
                overall, is_thin = Tally.of(await together(map(self._crowded, crowd))), False
            elif _beats(Tally(asked - failed, asked), overall, later):
                return True
            forgiven = int((asked - failed) * (1 - overall.rate))  # the agent may be flaky too
            if asked == _MOST_ALONE or failed >= min(2, len(keys)) + forgiven:
                break
        if asked:
            self._cleared.update(suspects)
            self._in_vain += 1
        return False


class Leftovers(Generic[K]):
    """State that a trial leaves in the process, as when a refund works only once."""

    def __init__(self, in_old_process: Passes[K], in_new_process: Passes[K]) -> None:
        self._old, self._new = in_old_process, in_new_process
        self._cleared: set[K] = set()
        self._in_vain = 0

    async def shows_in(self, results: Results[K]) -> bool:
        stuck = [key for key, own in results.items() if _is_stuck(own)]
        for key in sorted(stuck, key=lambda key: not any(results[key])):
            if key in self._cleared or self._in_vain >= _IN_VAIN:
                continue
            self._cleared.add(key)
            if not any(results[key]) and not await self._new(key):  # the usual end, for one call
                self._cleared.update(stuck)
            elif await _always(self._old, key, False, _STUCK) and await _always(
                self._new, key, True, _MENDED
            ):
                return True
            self._in_vain += 1
        return False


async def _always(ask: Passes[K], key: K, result: bool, times: int) -> bool:
    for _ in range(times):
        if await ask(key) != result:
            return False
    return True


def _is_stuck(results: Sequence[bool]) -> bool:
    """It has never passed, or has failed twice and passed only once or only before that."""
    if all(results) or not any(results):
        return not all(results)
    later = _after_a_failure(results)
    # Of trials that run side by side, any may be the first to arrive.
    return (bool(later) and not any(later)) or (results.count(True) == 1 and len(results) > 2)


def _after_a_failure(results: Sequence[bool]) -> Sequence[bool]:
    return results[results.index(False) + 1 :]


def _tally(results: Iterable[Sequence[bool]]) -> Tally:
    return Tally.of(chain.from_iterable(results))


def _beats(alone: Tally, *crowded: Tally) -> bool:
    return any(luck([(alone, each)]) <= _LUCK for each in crowded)
