"""Find the line that broke a case, by running it with only parts of the change applied.

`hunks_of` splits a change into hunks, `apply` builds a tree from some of them, and `find_culprit`
decides which to try. Its bisection uses single trials, which are cheap and sometimes wrong. Fresh
trials with and without the suspect must then confirm it, so a slip costs calls but blames nothing.
"""

import asyncio
import difflib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from goldgate.evidence.statistics import p_value
from goldgate.git.tree import Entry, Tree
from goldgate.records.report import Place
from goldgate.records.tally import Tally

_MOST_LINES = 5000  # beyond this, matching lines is slow and the file is one hunk
_MOST_PAIRS = 400  # of an old and a new line to compare; a larger hunk is paired in order
_ALIKE = 0.5  # the share of its words that an edited line keeps

Mix = frozenset[int]  # the numbers of the hunks to apply

# The p-value that confirms a culprit. Five failures with it and four passes without just meet it.
CONFIRM_BAR, CONFIRM_TRIALS = 0.01, 4


class Hunk(NamedTuple):
    """A change to one line of a file, or to a whole file that cannot be split."""

    place: Place
    replaces: slice | None = None  # of the base's lines; None for the whole file
    lines: tuple[bytes, ...] = ()  # the new ones


@dataclass(frozen=True)
class Culprit:
    hunks: tuple[int, ...]  # one hunk; several that break the case only together; none: not found


def hunks_of(base: Tree, head: Tree, paths: Iterable[str]) -> Iterator[tuple[Place, list[Hunk]]]:
    """Yield each run of changed lines in these files: its place, and a hunk for each line."""
    for path in paths:
        entries = [tree.files.get(path) for tree in (base, head)]
        plain = all(entry and entry.is_plain for entry in entries)
        old, new = (_lines(tree, path) if plain else [] for tree in (base, head))
        if old == new or max(len(old), len(new)) > _MOST_LINES:
            yield Place(path, None), [Hunk(Place(path, None))]
        else:
            yield from _hunks_in(path, old, new)


def apply(base: Tree, head: Tree, hunks: Iterable[Hunk]) -> Tree:
    """Return the base with these hunks applied. Those of one file must be given in order."""
    by_path = defaultdict(list)
    for hunk in hunks:
        by_path[hunk.place.path].append(hunk)
    edits: dict[str, bytes | Entry | None] = {}
    for path, own in by_path.items():
        if own[0].replaces is None:
            edits[path] = head.files.get(path)
            continue
        lines = _lines(base, path)
        for hunk in reversed(own):
            lines[hunk.replaces or slice(0)] = hunk.lines
        # A last line may lack its line break, and be the last no longer.
        ended = (line if line.endswith((b"\n", b"\r")) else line + b"\n" for line in lines[:-1])
        edits[path] = b"".join([*ended, *lines[-1:]])
    return base.edited(edits) if edits else base


async def find_culprit(
    count: int, passes: Callable[[Mix], Awaitable[bool | None]], budget: int = 25
) -> Culprit:
    """Return which of the hunks 0 to `count` - 1 break a case, given that all together do.

    `passes` runs one trial on the base with a mix of hunks applied, and returns None if that mix
    does not run. It is called at most `budget` times, some of them concurrently.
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
            search.passes_needed += 1
    except _BudgetSpent:
        return Culprit(())


class _BudgetSpent(Exception):
    pass


class _Search:
    """One search's state: the calls that are left, and the mixes that are known not to run."""

    def __init__(
        self, run_trial: Callable[[Mix], Awaitable[bool | None]], budget: int, everything: Mix
    ) -> None:
        self.run_trial, self.budget, self.everything = run_trial, budget, everything
        self.passes_needed = 1  # in a row, to clear a mix; one more after each false lead
        self.unrunnable: set[Mix] = set()

    async def propose(self) -> tuple[Mix, Mix] | None:
        """Return the hunks to blame, and the others that they need in order to run; or None."""
        blamed: Mix = frozenset()
        bad = self.everything
        while True:
            good, bad = await self._bisect(blamed, bad)
            if len(bad - good) > 1:
                return None  # these hunks run only together, so none can be singled out
            blamed |= bad - good
            alone = blamed != bad and await self._passes(blamed)
            if alone is None:
                return blamed, bad - blamed
            if not alone:
                return blamed, frozenset()

    async def confirm(self, blamed: Mix, support: Mix) -> bool:
        """Return whether the case does worse with all the blamed hunks than with any left out."""
        whole = blamed | support
        parts = [whole - {hunk} for hunk in sorted(blamed)]
        grades: dict[Mix, list[bool]] = {mix: [] for mix in (whole, *parts)}
        grades[whole] += await self._grades(whole, 1)
        trials = CONFIRM_TRIALS
        while True:
            grades[whole] += await self._grades(whole, trials)
            with_all = Tally.of(grades[whole])
            if not with_all.trials or with_all.rate > 0.5:
                return False
            for part in parts:
                grades[part] += await self._grades(part, trials)
            without_one = [Tally.of(grades[part]) for part in parts]
            if all(p_value([(score, with_all)]) <= CONFIRM_BAR for score in without_one):
                return True
            if any(score.rate - with_all.rate < 0.4 for score in without_one):
                return False
            trials = 1

    async def _bisect(self, good: Mix, bad: Mix) -> tuple[Mix, Mix]:
        """Narrow a passing and a failing mix until no mix that runs lies between them."""
        while True:
            for part in _splits(sorted(bad - good)):
                passed = await self._passes(good | part)
                if passed is not None:
                    good, bad = (good | part, bad) if passed else (good, good | part)
                    break
            else:
                return good, bad

    async def _passes(self, mix: Mix) -> bool | None:
        """Return whether the case passes with this mix; None if the mix does not run."""
        if mix in self.unrunnable:
            return None
        for _ in range(self.passes_needed):
            grades = await self._grades(mix, 1)
            if not grades:
                self.unrunnable.add(mix)
                return None
            if not grades[0]:
                return False
        return True

    async def _grades(self, mix: Mix, trials: int) -> list[bool]:
        """Run trials at once, and return whether each passed, leaving out any that did not run."""
        if trials > self.budget:
            raise _BudgetSpent
        self.budget -= trials
        probes = [self.run_trial(mix) for _ in range(trials)]
        # All of them end before an exception is passed on, so that none outlives the search.
        results = await asyncio.gather(*probes, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return [result for result in results if isinstance(result, bool)]


def _splits(hunks: list[int]) -> Iterator[Mix]:
    """Yield subsets of the hunks to try, halves first."""
    # There are many, since a subset does not run if it parts hunks that need each other.
    size = len(hunks)
    for cut in sorted(range(1, size), key=lambda cut: abs(2 * cut - size)):
        yield frozenset(hunks[:cut])
        yield frozenset(hunks[cut:])
        if size > 2:
            yield frozenset(hunks[cut // 2 : cut // 2 + (size + 1) // 2])


def _hunks_in(path: str, old: list[bytes], new: list[bytes]) -> Iterator[tuple[Place, list[Hunk]]]:
    def hunk(was: range, now: range) -> Hunk:
        line = max(1, min(now.start + 1, len(new)))
        last = now.stop if len(now) > 1 else None
        place = Place(path, line, last, None if now else (was.start + 1, was.stop))
        return Hunk(place, slice(was.start, was.stop), tuple(new[now.start : now.stop]))

    matcher = difflib.SequenceMatcher(None, old, new, autojunk=len(new) > 1000)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            was, now = range(start, end), range(new_start, new_end)
            yield hunk(was, now).place, [hunk(*pair) for pair in _paired(old, new, was, now)]


def _paired(
    old: Sequence[bytes], new: Sequence[bytes], was: range, now: range
) -> Iterator[tuple[range, range]]:
    """Yield each old line's range with that of the line it became; empty where there is none."""

    def likeness(pair: tuple[int, int]) -> float:
        words = old[was[pair[0]]].split(), new[now[pair[1]]].split()
        return difflib.SequenceMatcher(None, *words).quick_ratio()

    if 1 < len(was) * len(now) <= _MOST_PAIRS:
        i, j = max(product(range(len(was)), range(len(now))), key=likeness)
        if likeness((i, j)) >= _ALIKE:
            yield from _paired(old, new, was[:i], now[:j])
            yield was[i : i + 1], now[j : j + 1]
            yield from _paired(old, new, was[i + 1 :], now[j + 1 :])
            return
    for number in range(max(len(was), len(now))):
        yield was[number : number + 1], now[number : number + 1]


def _lines(tree: Tree, path: str) -> list[bytes]:
    return tree.blob(path).splitlines(keepends=True)
