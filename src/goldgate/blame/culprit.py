"""Find by experiment which hunks of a change break a case.

Bisection proposes a culprit from single trials, which are cheap and sometimes wrong. Fresh trials
with and without it must then bear it out, so a slip in the search costs calls but names no one.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from goldgate.evidence.statistics import luck
from goldgate.records.tally import Tally

Mix = frozenset[int]

# The luck below which a culprit is confirmed: five failures with it, four passes without.
CONFIRM_BAR, CONFIRM_TRIALS = 0.01, 4


@dataclass(frozen=True)
class Culprit:
    hunks: tuple[int, ...]  # one hunk; several that break the case only together; none: not found


async def find_culprit(
    count: int, passes: Callable[[Mix], Awaitable[bool | None]], budget: int = 25
) -> Culprit:
    """Search hunks 0 to `count` - 1, all of which together are known to break the case.

    `passes` runs one trial on the base with a mix of hunks applied, and gives None if that mix
    does not run. It is called at most `budget` times, at times concurrently.
    """
    if count <= 1:
        return Culprit(tuple(range(count)))
    search = _Search(passes, budget, frozenset(range(count)))
    try:
        while True:
            proposal = await search.propose()
            if proposal is None:
                return Culprit(())
            if await search.confirm(*proposal):
                return Culprit(tuple(sorted(proposal[0])))
            search.patience += 1
    except _BudgetSpent:
        return Culprit(())


class _BudgetSpent(Exception):
    pass


class _Search:
    def __init__(
        self, passes: Callable[[Mix], Awaitable[bool | None]], budget: int, everything: Mix
    ) -> None:
        self.passes, self.budget, self.everything = passes, budget, everything
        self.patience = 1  # passes in a row that clear a mix; more after each false lead
        self.unrunnable: set[Mix] = set()

    async def propose(self) -> tuple[Mix, Mix] | None:
        """The hunks to blame, and the others that they need in order to run at all."""
        blamed: Mix = frozenset()
        bad = self.everything
        while True:
            good, bad = await self._bisect(blamed, bad)
            if len(bad - good) > 1:
                return None  # these do not run apart, so none can be seen to pass alone
            blamed |= bad - good
            alone = blamed != bad and await self._clears(blamed)
            if alone is None:
                return blamed, bad - blamed
            if not alone:
                return blamed, frozenset()

    async def confirm(self, blamed: Mix, support: Mix) -> bool:
        """Whether the case does worse with all the blamed hunks than with any one left out."""
        whole = blamed | support
        parts = [whole - {hunk} for hunk in sorted(blamed)]
        grades: dict[Mix, list[bool]] = {mix: [] for mix in (whole, *parts)}
        grades[whole] += await self._grades(whole, 1)
        trials = CONFIRM_TRIALS
        while True:
            grades[whole] += await self._grades(whole, trials)
            broken = Tally.of(grades[whole])
            if not broken.trials or broken.rate > 0.5:
                return False
            for part in parts:
                grades[part] += await self._grades(part, trials)
            healthy = [Tally.of(grades[part]) for part in parts]
            if all(luck([(score, broken)]) <= CONFIRM_BAR for score in healthy):
                return True
            if any(score.rate - broken.rate < 0.4 for score in healthy):
                return False
            trials = 1

    async def _bisect(self, good: Mix, bad: Mix) -> tuple[Mix, Mix]:
        """Close in on a passing and a failing mix, until no mix that runs lies between them."""
        while True:
            for part in _splits(sorted(bad - good)):
                cleared = await self._clears(good | part)
                if cleared is not None:
                    good, bad = (good | part, bad) if cleared else (good, good | part)
                    break
            else:
                return good, bad

    async def _clears(self, mix: Mix) -> bool | None:
        if mix in self.unrunnable:
            return None
        for _ in range(self.patience):
            grades = await self._grades(mix, 1)
            if not grades:
                self.unrunnable.add(mix)
                return None
            if not grades[0]:
                return False
        return True

    async def _grades(self, mix: Mix, trials: int) -> list[bool]:
        if trials > self.budget:
            raise _BudgetSpent
        self.budget -= trials
        probes = [self.passes(mix) for _ in range(trials)]
        # All of them end before an exception is passed on, so that none outlives the search.
        results = await asyncio.gather(*probes, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return [result for result in results if isinstance(result, bool)]


def _splits(hunks: list[int]) -> Iterator[Mix]:
    """Parts of these hunks to try, the most even first: hunks that need each other spoil some."""
    size = len(hunks)
    for cut in sorted(range(1, size), key=lambda cut: abs(2 * cut - size)):
        yield frozenset(hunks[:cut])
        yield frozenset(hunks[cut:])
        if size > 2:
            yield frozenset(hunks[cut // 2 : cut // 2 + (size + 1) // 2])
