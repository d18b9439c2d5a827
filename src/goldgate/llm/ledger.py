"""Tokens and dollars by stage and model, and the budget that they count against."""

from collections import defaultdict
from collections.abc import AsyncIterator, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import get_args

from goldgate.llm import names
from goldgate.llm.prices import price
from goldgate.llm.reserves import Reserves, Seen
from goldgate.records.answers import Answer, ModelCall, Usage
from goldgate.records.errors import BudgetSpent
from goldgate.records.outcomes import Spend, Stage

_BYTES_PER_TOKEN = 2  # the densest of ordinary text; English has about 4
_UNCAPPED_TOKENS = 8192  # assumed of a request with no cap, until its model has answered
_AFTER_A_FAILURE = 1 / 8  # of the budget, held for a trial while no trial has shown a price
_A_DEARER_MODEL = 10  # a change may bring one, and only the relay would see that before it is paid


class Ledger:
    def __init__(self, max_cost_usd: float, max_agent_calls: int) -> None:
        self._max_cost_usd, self._max_agent_calls = max_cost_usd, max_agent_calls
        self._agent_calls = 0
        self._known_cost = self._judges_cost = 0.0
        self._rows: dict[tuple[Stage, str | None, bool], Spend] = {}
        self._reserves = Reserves(lambda: self._max_cost_usd - self._known_cost)
        self._expected: dict[Hashable, float] = {}
        self._margin = 1
        self._failed: set[Hashable] = set()
        self._trials = Seen()
        self._trials_of: defaultdict[Hashable, Seen] = defaultdict(Seen)
        self._costs: defaultdict[tuple[Stage, object], Seen] = defaultdict(Seen)
        self._outputs: defaultdict[tuple[Stage, object], Seen] = defaultdict(Seen)
        self._targets: list[int] = []  # how many trials will have ended when a need is met

    def expect(
        self, cost_of_one_trial: float, agent: Hashable = None, *, relayed: bool = True
    ) -> None:
        """What a stored trial of this agent, or of any, cost. It spares the trial sent alone."""
        self._expected[agent] = max(cost_of_one_trial, self._expected.get(agent, 0.0))
        self._margin = self._margin if relayed else _A_DEARER_MODEL

    def can_afford(self, trials: int) -> bool:
        """Whether so many more trials fit, at the mean cost so far, judging included."""
        each = self._mean() if self._trials.count else max(self._expected.values(), default=0.0)
        fits = self._known_cost + trials * each <= self._max_cost_usd
        return fits and self._agent_calls + trials <= self._max_agent_calls

    @contextmanager
    def needing(self, trials: int) -> Iterator[None]:
        """Inside, no trial starts once it is plain that so many cannot be paid for."""
        target = self._trials.count + trials
        self._targets.append(target)
        try:
            yield
        finally:
            self._targets.remove(target)

    @asynccontextmanager
    async def trial(self, agent: Hashable) -> AsyncIterator[None]:
        """Waits until the budget can bear one more trial. `settle` it before leaving."""

        def likely() -> float | None:
            if (seen := self._trials_of[agent]).count:
                return seen.high
            if (expected := self._expected.get(agent, self._expected.get(None))) is not None:
                return expected * seen.doubt * self._margin
            return self._max_cost_usd * _AFTER_A_FAILURE if agent in self._failed else None

        async with self._reserves.hold("trial", agent, likely):
            if self._known_cost:  # a budget of nothing still allows an agent that costs nothing
                self.check_cost()
                self._check_needs()
            try:
                yield
            except Exception:
                self._failed.add(agent)
                raise

    def settle(self, agent: Hashable, answer: Answer) -> None:
        """Learns what a trial costs. Its calls are entered with `record`."""
        calls = answer.model_calls or ()
        paid: list[Answer | ModelCall] = [call for call in calls if not call.replayed]
        if not answer.agent_calls:  # then its own report is all there is
            paid.append(answer)
        cost = sum(each.cost_usd or price(each.model, each.usage) or 0.0 for each in paid)
        if answer.error and not cost:  # it may have ended before its dear part
            self._failed.add(agent)
        else:
            self._trials.add(cost)
            self._trials_of[agent].add(cost)

    @asynccontextmanager
    async def call(
        self, stage: Stage, model: str | None, size: int, max_tokens: int | None
    ) -> AsyncIterator[None]:
        """Waits until the budget can bear a request of `size` bytes. `record` it before leaving."""
        key = (stage, names.identity(model or ""))
        tokens = _rounded_up(size / _BYTES_PER_TOKEN)

        def likely() -> float:
            output = max_tokens or _UNCAPPED_TOKENS
            if (seen := self._outputs[key]).count:
                output = min(_rounded_up(seen.high), max_tokens or 2**31)
            shown = price(model, Usage(tokens, output)) or 0.0
            # A service may bill more than the request shows: its own tools, or a cap ignored.
            if seen.count:
                return max(shown, self._costs[key].high)
            stored = self._expected.values() if stage == "agent" else ()
            return max(shown, seen.doubt * max(stored, default=shown))

        async with self._reserves.hold("judge" if _judges(stage) else "call", key, likely):
            self.check_cost()
            if stage == "agent":  # a trial that might have been replayed has not been checked
                self._check_needs()
            yield

    def count_agent_call(self) -> None:
        if self._agent_calls >= self._max_agent_calls:
            raise BudgetSpent(
                f"the budget of {self._max_agent_calls} agent calls is spent; "
                "raise `max_agent_calls` under `[gate]`"
            )
        self._agent_calls += 1

    def check_cost(self, planned_usd: float = 0.0) -> None:
        """Raises BudgetSpent unless there is money left, and enough for what is planned."""
        if self._known_cost + planned_usd >= self._max_cost_usd:
            small = f"is too small for a batch of ${planned_usd:.2g}"
            raise self._spent(small if planned_usd else "is spent")

    def record(
        self, stage: Stage, model: str | None, usage: Usage | None, *, batch: bool = False
    ) -> None:
        # Each call is priced alone: a total would reach the dearer rate for long prompts.
        cost = price(model, usage, batch=batch)
        if model and usage and cost is not None:
            self._known_cost += cost
            self._judges_cost += cost * _judges(stage)
            self._costs[stage, names.identity(model)].add(cost)
            self._outputs[stage, names.identity(model)].add(usage.output_tokens)
        # Calls of unknown cost get their own row, so that they hide nothing that is known.
        key = (stage, model, cost is None)
        row = self._rows.get(key) or Spend(stage, model, 0, Usage(), 0.0)
        total = None if cost is None else cost + (row.cost_usd or 0.0)
        self._rows[key] = Spend(stage, model, row.calls + 1, row.usage + (usage or Usage()), total)

    def spending(self) -> list[Spend]:
        return sorted(self._rows.values(), key=lambda row: get_args(Stage).index(row.stage))

    def _mean(self) -> float:
        return (self._trials.total + self._judges_cost) / self._trials.count

    def _check_needs(self) -> None:
        if not (ended := self._trials.count):
            return
        left = sum(max(0, target - ended) for target in self._targets)
        # Judging is left out: a stored answer's is paid for with no trial to share it.
        each = self._trials.total / ended
        if self._trials.total + left * each / self._trials.doubt > self._max_cost_usd:
            raise self._spent(
                f"is too small: {left} more trials at ${each:.2g} each would bring the cost "
                f"to about ${(ended + left) * each:.2f}"
            )

    def _spent(self, state: str) -> BudgetSpent:
        return BudgetSpent(
            f"the budget of ${self._max_cost_usd:g} {state}; raise `max_cost_usd` under `[gate]`"
        )


def _judges(stage: Stage) -> bool:
    return stage in ("cheap judge", "strict judge")


def _rounded_up(tokens: float) -> int:
    """So that few different prices are looked up."""
    return (int(tokens) // 256 + 1) * 256
