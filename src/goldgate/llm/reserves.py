"""Money set aside for what is in flight, since a call's price is known only when it ends."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

HeldFor = Literal["trial", "call", "judge"]  # a call is made inside a trial; a judge's is not

_DOUBT = 9  # after one sample the next may be ten times as large; after nine, twice


@dataclass
class Seen:
    """The costs, or lengths, that one kind of thing has had so far."""

    count: int = 0
    total: float = 0.0
    most: float = 0.0

    def add(self, value: float) -> None:
        self.count, self.total = self.count + 1, self.total + value
        self.most = max(self.most, value)

    @property
    def doubt(self) -> float:
        """The factor by which so few samples may mislead."""
        return 1 + _DOUBT / max(1, self.count)

    @property
    def high(self) -> float:
        return self.most * self.doubt


@dataclass(eq=False)
class _Hold:
    purpose: HeldFor
    kind: Hashable
    likely: Callable[[], float | None]
    admitted: asyncio.Event
    millionths: int = 0  # whole numbers, so that what is given back leaves exactly nothing


class Reserves:
    def __init__(self, left: Callable[[], float]) -> None:
        self._left = left
        self._held: Counter[HeldFor] = Counter()
        self._scouts: dict[Hashable, _Hold] = {}
        self._waiting: list[_Hold] = []

    @asynccontextmanager
    async def hold(
        self, purpose: HeldFor, kind: Hashable, likely: Callable[[], float | None]
    ) -> AsyncIterator[None]:
        """Enters once `likely` dollars fit, or alone among its `kind` while that gives None.

        It also enters when there is nothing to wait for, so the caller checks what is left.
        """
        hold = _Hold(purpose, kind, likely, asyncio.Event())
        try:
            if not self._admit(hold):
                self._waiting.append(hold)
                await hold.admitted.wait()
            yield
        finally:
            self._held[purpose] -= hold.millionths
            if self._scouts.get(kind) is hold:
                del self._scouts[kind]
            others = (other for other in self._waiting if other is not hold)
            self._waiting = [other for other in others if not self._admit(other)]

    def _admit(self, hold: _Hold) -> bool:
        likely, left = hold.likely(), self._left()
        if likely is None:
            if self._scouts.setdefault(hold.kind, hold) is not hold:
                return False
        elif likely and left > 0:
            held = self._held_against(hold.purpose)
            if held and held / 1e6 + likely > left:
                return False
            hold.millionths = round(likely * 1e6)
            self._held[hold.purpose] += hold.millionths
        hold.admitted.set()
        return True

    def _held_against(self, purpose: HeldFor) -> int:
        """A trial and its calls reserve the same money, and a call must not wait for its trial."""
        held = self._held
        agents = max(held["trial"], held["call"]) if purpose == "judge" else held[purpose]
        return agents + held["judge"]
