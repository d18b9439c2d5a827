"""What model calls cost, and the budget that they count against.

A call's price is known only when it ends. So each trial and each call first reserves what it is
likely to cost, and waits while the reservations in flight could use up the budget.
"""

import asyncio
import statistics
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Hashable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal, NamedTuple, get_args

from msgspec.structs import replace

from goldgate.config.settings import Price
from goldgate.llm import names
from goldgate.llm.prompt_cache import MOST_TOKENS_PER_ESTIMATE
from goldgate.records.answers import Answer, Usage
from goldgate.records.errors import BudgetSpent
from goldgate.records.report import Spend, Stage

_LONG_REPLY = 8192  # tokens that any reply may have, unless its request allows fewer
_FEWEST_CASES, _MOST_CASES = 3, 50  # on which a forecast rests; one dear case must not decide it
_SHARE_AFTER_FAILURE = 1 / 8  # of the budget, reserved for a trial while none has shown a price
_UNRELAYED_MARGIN = 10  # a change may bring a dearer model, and only the relay would see that early
_JUDGE_STAGES = ("cheap judge", "strict judge")


class TokenCount(NamedTuple):
    """The tokens of one call."""

    usage: Usage
    is_estimate: bool = False  # they were counted from the size of the text
    without_goldgate: Usage | None = None  # with no cache marks or repeated trials, if that differs
    tier: str = ""  # of service, such as `priority`, `flex` or `batch`


class Bill(NamedTuple):
    """What one call would have used and cost without goldgate, and what it was charged."""

    usage: Usage | None  # None if it was estimated
    cost_usd: float | None  # None if the usage or the price was
    billed_usd: float


class Ledger:
    """The spending of one command, by stage and model. Raises BudgetSpent at the limits."""

    def __init__(
        self, max_cost_usd: float, max_agent_calls: int, prices: Mapping[str, Price] | None = None
    ) -> None:
        self.prices = Prices(prices or {})
        self._max_cost_usd, self._max_agent_calls = max_cost_usd, max_agent_calls
        self._reservations = _Reservations(lambda: self._max_cost_usd - self._spent_usd)

        # What has been spent.
        self._rows: dict[object, Spend] = {}
        self._spent_usd = self._judging_usd = 0.0
        self._agent_calls = 0
        self._has_seen_calls = self._has_unseen_trials = False
        self._used_default_price = False

        # What the next trial or call is likely to cost.
        self._trial_costs = _Samples()
        self._trial_costs_by_agent: defaultdict[Hashable, _Samples] = defaultdict(_Samples)
        self._last_cost_by_case: dict[str, float] = {}
        self._stored_costs: dict[Hashable, float] = {}  # the dearest stored trial, by agent
        self._stored_cost_margin = 1
        self._failed_agents: set[Hashable] = set()
        # These two are by stage and model.
        self._call_costs: defaultdict[tuple[Stage, object], _Samples] = defaultdict(_Samples)
        self._output_tokens: defaultdict[tuple[Stage, object], _Samples] = defaultdict(_Samples)
        self._trial_targets: list[int] = []  # the count of trials at which each `needing` is met

    # Trials

    def expect(
        self, cost_of_one_trial: float, agent: Hashable = None, *, relayed: bool = True
    ) -> None:
        """Note what a stored trial cost, so that the first new trial need not run alone.

        With None for `agent`, the cost stands for every agent that has no stored trial.
        """
        self._stored_costs[agent] = max(cost_of_one_trial, self._stored_costs.get(agent, 0.0))
        if not relayed:
            self._stored_cost_margin = _UNRELAYED_MARGIN

    def can_afford(self, trials: int, each: float | None = None) -> bool:
        """Return whether so many more trials fit, at `each` dollars or else the mean so far."""
        if each is None and self._trial_costs.count:
            each = (self._trial_costs.total + self._judging_usd) / self._trial_costs.count
        elif each is None:
            each = max(self._stored_costs.values(), default=0.0)
        fits = self._spent_usd + trials * each <= self._max_cost_usd
        return fits and self._agent_calls + trials <= self._max_agent_calls

    @contextmanager
    def needing(self, trials: int) -> Iterator[None]:
        """Declare that the block needs so many trials, to fail early if they cannot be paid for."""
        target = self._trial_costs.count + trials
        self._trial_targets.append(target)
        try:
            yield
        finally:
            self._trial_targets.remove(target)

    @asynccontextmanager
    async def trial(self, agent: Hashable) -> AsyncIterator[None]:
        """Wait until the budget can bear one more trial. Call `settle` inside the block."""
        async with self._reservations.reserve("trial", agent, lambda: self._trial_estimate(agent)):
            if self._spent_usd:  # a budget of nothing still allows an agent that costs nothing
                self.check_cost()
                self._check_forecast()
            try:
                yield
            except Exception:
                self._failed_agents.add(agent)
                raise

    def count_agent_call(self) -> None:
        if self._agent_calls >= self._max_agent_calls:
            raise BudgetSpent(
                f"the budget of {self._max_agent_calls} agent calls is spent; "
                "raise `max_agent_calls` under `[gate]`"
            )
        self._agent_calls += 1

    def settle(
        self, agent: Hashable, answer: Answer, case: str = "", *, is_driven: bool = False
    ) -> Answer:
        """Note what a trial cost, and charge any usage that only the agent itself reported.

        Returns the answer, with `cost_usd` set if such usage was charged. `is_driven` means that
        goldgate made the agent's model calls, which have therefore been charged already.
        """
        cost = sum(call.billed for call in answer.model_calls or () if not call.replayed)
        if answer.agent_calls:
            self._has_seen_calls = True
        elif is_driven:
            cost += answer.cost_usd or 0.0
        elif answer.usage:
            bill = self.record("agent", answer.model, TokenCount(answer.usage))
            answer = replace(answer, cost_usd=bill.cost_usd)
            cost += bill.billed_usd
        elif answer.model:
            self.record_unseen("agent", answer.model)
        else:
            self._has_unseen_trials = True

        if answer.error and not cost:  # it may have ended before its dear part
            self._failed_agents.add(agent)
        else:
            self._trial_costs.add(cost)
            self._trial_costs_by_agent[agent].add(cost)
            if len(self._last_cost_by_case) < _MOST_CASES:
                self._last_cost_by_case[case or answer.id] = cost
        return answer

    # Model calls

    @asynccontextmanager
    async def call(
        self, stage: Stage, model: str | None, size: int, max_tokens: int | None, url: str = ""
    ) -> AsyncIterator[None]:
        """Wait until the budget can bear a request of about `size` tokens. `record` it inside."""
        key = stage, names.identity(model or "")
        input_tokens = _rounded_up(size * MOST_TOKENS_PER_ESTIMATE)

        def estimate() -> float:
            outputs, output = self._output_tokens[key], max_tokens or _LONG_REPLY
            if outputs.count:  # short replies so far say little of the next case's
                output = min(max(_rounded_up(outputs.high), _LONG_REPLY), max_tokens or 2**31)
            cost = self.prices.charged(model, Usage(input_tokens, output), url) if model else 0.0
            # A service may bill more than the request shows: its own tools, or a cap ignored.
            if outputs.count:
                return max(cost, self._call_costs[key].high)
            stored = self._stored_costs.values() if stage == "agent" else ()
            return max(cost, outputs.margin * max(stored, default=cost))

        purpose: _Purpose = "judge" if stage in _JUDGE_STAGES else "call"
        async with self._reservations.reserve(purpose, key, estimate):
            self.check_cost()
            if stage == "agent":  # a trial that might have been replayed has not been checked
                self._check_forecast()
            yield

    def record(self, stage: Stage, model: str | None, tokens: TokenCount, url: str = "") -> Bill:
        """Charge one call to the service at `url`, and return its bill."""
        usage, normal_usage = tokens.usage, tokens.without_goldgate or tokens.usage
        # Each call is priced alone: a total would reach the dearer rate for long prompts.
        billed = self.prices.charged(model, usage, url, tokens.tier)
        normal_cost = self.prices.charged(model, normal_usage, url, tokens.tier)
        self._spent_usd += billed
        if stage in _JUDGE_STAGES:
            self._judging_usd += billed
        key = stage, names.identity(model or "")
        self._call_costs[key].add(billed)
        self._output_tokens[key].add(usage.output_tokens)

        has_price = self.prices.known(model, normal_usage, url) is not None
        self._used_default_price |= not has_price
        is_exact = has_price and not tokens.is_estimate
        self._add_row(Spend(stage, model, 1, usage, billed, not is_exact, normal_cost - billed))
        return Bill(
            usage=None if tokens.is_estimate else normal_usage,
            cost_usd=normal_cost if is_exact else None,
            billed_usd=billed,
        )

    def record_unseen(self, stage: Stage, model: str | None) -> None:
        """Count a call of which not even the size is known."""
        self._add_row(Spend(stage, model, 1, Usage(), None))

    # Totals

    def check_cost(self, planned_usd: float = 0.0) -> None:
        """Raise BudgetSpent unless there is money left, and enough for a planned batch."""
        if self._spent_usd + planned_usd >= self._max_cost_usd:
            too_small = f"is too small for a batch of ${planned_usd:.2g}"
            raise self._budget_error(too_small if planned_usd else "is spent")

    def spending(self) -> list[Spend]:
        """Return a row for each stage and model.

        An agent that ran, and none of whose model calls was ever seen, has a row of no calls.
        """
        rows = list(self._rows.values())
        is_seen = self._has_seen_calls or any(row.stage == "agent" for row in rows)
        if self._has_unseen_trials and not is_seen:
            rows.append(Spend("agent", None, 0, Usage(), None))
        return sorted(rows, key=lambda row: get_args(Stage).index(row.stage))

    def _add_row(self, call: Spend) -> None:
        # Estimated and unknown costs have rows of their own, so that they hide no exact one.
        key = (call.stage, call.model, call.cost_usd is None, call.is_estimate)
        if row := self._rows.get(key):
            call = replace(
                call,
                calls=row.calls + 1,
                usage=row.usage + call.usage,
                cost_usd=None if row.cost_usd is None else row.cost_usd + (call.cost_usd or 0.0),
                saved_usd=row.saved_usd + call.saved_usd,
            )
        self._rows[key] = call

    def _trial_estimate(self, agent: Hashable) -> float | None:
        """Return the dollars to reserve for a trial, or None if there is nothing to go by."""
        costs = self._trial_costs_by_agent[agent]
        if costs.count:
            return costs.high
        if (stored := self._stored_costs.get(agent, self._stored_costs.get(None))) is not None:
            return stored * costs.margin * self._stored_cost_margin
        return self._max_cost_usd * _SHARE_AFTER_FAILURE if agent in self._failed_agents else None

    def _check_forecast(self) -> None:
        """Raise BudgetSpent if the trials that `needing` declared will surely not fit."""
        if len(self._last_cost_by_case) < _FEWEST_CASES:
            return
        costs = self._trial_costs
        left = sum(max(0, target - costs.count) for target in self._trial_targets)
        # Judging is left out: a stored answer's is paid for with no trial to share it.
        each = min(statistics.median(self._last_cost_by_case.values()), costs.total / costs.count)
        if costs.total + left * each / costs.margin > self._max_cost_usd:
            raise self._budget_error(
                f"is too small: {left} more trials at ${each:.2g} each would bring the cost "
                f"to about ${costs.total + left * each:.2f}"
            )

    def _budget_error(self, problem: str) -> BudgetSpent:
        advice = "raise `max_cost_usd` under `[gate]`"
        if self._used_default_price:
            advice += ", or list under `[prices]` the model that is charged at the default"
        return BudgetSpent(f"the budget of ${self._max_cost_usd:g} {problem}; {advice}")


def _rounded_up(tokens: float) -> int:
    """Round up to a multiple of 256, so that few different prices are looked up."""
    return (int(tokens) // 256 + 1) * 256


# Reservations

# A "call" is the agent's or the simulated user's, and is made inside a trial. A judge's is not.
_Purpose = Literal["trial", "call", "judge"]


@dataclass
class _Samples:
    """A running summary of costs, or of lengths."""

    count: int = 0
    total: float = 0.0
    largest: float = 0.0

    def add(self, value: float) -> None:
        self.count += 1
        self.total += value
        self.largest = max(self.largest, value)

    @property
    def margin(self) -> float:
        """The factor by which so few samples may mislead: 10 after one, and 2 after nine."""
        return 1 + 9 / max(1, self.count)

    @property
    def high(self) -> float:
        """A value that the next sample is unlikely to exceed."""
        return self.largest * self.margin


@dataclass(eq=False)
class _Reservation:
    purpose: _Purpose
    group: Hashable
    estimate: Callable[[], float | None]
    granted: asyncio.Event
    microdollars: int = 0  # whole numbers, so that what is given back leaves exactly nothing


class _Reservations:
    """The money that is set aside for the trials and calls in flight."""

    def __init__(self, dollars_left: Callable[[], float]) -> None:
        self._dollars_left = dollars_left
        self._microdollars: Counter[_Purpose] = Counter()
        self._running_alone: dict[Hashable, _Reservation] = {}  # by group
        self._waiting: list[_Reservation] = []

    @asynccontextmanager
    async def reserve(
        self, purpose: _Purpose, group: Hashable, estimate: Callable[[], float | None]
    ) -> AsyncIterator[None]:
        """Wait until `estimate()` dollars fit, and keep them reserved inside the block.

        While the estimate is None, the blocks of one `group` run one at a time. A block also runs
        if there is nothing to wait for, so it must check for itself that money is left.
        """
        reservation = _Reservation(purpose, group, estimate, asyncio.Event())
        try:
            if not self._try_to_grant(reservation):
                self._waiting.append(reservation)
                await reservation.granted.wait()
            yield
        finally:
            self._microdollars[purpose] -= reservation.microdollars
            if self._running_alone.get(group) is reservation:
                del self._running_alone[group]
            others = (other for other in self._waiting if other is not reservation)
            self._waiting = [other for other in others if not self._try_to_grant(other)]

    def _try_to_grant(self, reservation: _Reservation) -> bool:
        estimate, left = reservation.estimate(), self._dollars_left()
        if estimate is None:
            if self._running_alone.setdefault(reservation.group, reservation) is not reservation:
                return False
        elif estimate and left > 0:
            competing = self._competing_microdollars(reservation.purpose)
            if competing and competing / 1e6 + estimate > left:
                return False
            reservation.microdollars = round(estimate * 1e6)
            self._microdollars[reservation.purpose] += reservation.microdollars
        reservation.granted.set()
        return True

    def _competing_microdollars(self, purpose: _Purpose) -> int:
        # A trial and its calls reserve the same money, and a call must not wait for its trial.
        reserved = self._microdollars
        if purpose == "judge":
            return reserved["judge"] + max(reserved["trial"], reserved["call"])
        return reserved["judge"] + reserved[purpose]


# Prices

# That of a dear model, so that a budget which rests on it binds too early rather than too late.
_DEFAULT_PRICE = Price(input=5.0, output=25.0)


class Prices:
    """Prices calls by the user's `[prices]` table, and otherwise by the list price."""

    def __init__(self, table: Mapping[str, Price]) -> None:
        self._table = {name.lower(): rates for name, rates in table.items()}

    def known(self, model: str | None, usage: Usage, url: str = "", tier: str = "") -> float | None:
        """Return the dollars for one call, or None if the model has no price."""
        # The table comes first: a model that has a list price may run on the user's own machine.
        if model and self._table:
            for spelling in (model.lower(), names.split(model)[1].lower(), names.bare(model)):
                if spelling in self._table:
                    return _cost_at(self._table[spelling], usage)
        return price(model, usage, url, tier)

    def charged(self, model: str | None, usage: Usage, url: str = "", tier: str = "") -> float:
        """Return the dollars for one call, at a high default price if the model has none."""
        known = self.known(model, usage, url, tier)
        return _cost_at(_DEFAULT_PRICE, usage) if known is None else known


def cost_of(answer: Answer) -> float | None:
    """Return what the agent's calls would cost without goldgate, or None if that is unknown."""
    return price(answer.model, answer.usage) if answer.cost_usd is None else answer.cost_usd


def billed_for(answer: Answer) -> float:
    """Return what the budget was charged for a trial's calls, when they were made."""
    reported = 0.0 if answer.agent_calls else cost_of(answer) or 0.0
    return reported + sum(call.billed for call in answer.model_calls or () if call.asker != "start")


@lru_cache(maxsize=4096)
def price(model: str | None, usage: Usage | None, url: str = "", tier: str = "") -> float | None:
    """Return the list price in dollars of one call to the service at `url`, or None if unlisted."""
    if not model or usage is None or not (listing := _find_listing(model, url)):
        return None
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.all_input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=usage.hour_write_tokens or None,
        web_searches=usage.web_searches or None,
        audio_seconds=usage.audio_seconds or None,
        input_audio_seconds=usage.audio_seconds or None,
    )
    name, provider = listing
    context = dict.fromkeys(("processing", "service_tier", "speed"), tier) if tier else None
    try:
        found = genai_prices.calc_price(tokens, name, provider_id=provider, price_context=context)
    except ValueError:  # counts that make no sense
        return None
    return float(found.total_price)


@cache
def _find_listing(model: str, url: str) -> tuple[str, str] | None:
    """Return the name and the provider's id under which genai-prices knows the model."""
    from genai_prices.data_snapshot import get_snapshot

    for name, provider, address in _listing_queries(model, url):
        try:
            found, _ = get_snapshot().find_provider_model(name, None, provider, address)
        except LookupError:
            continue
        return name, found.id
    return None


def _listing_queries(model: str, url: str) -> Iterator[tuple[str, str | None, str | None]]:
    """Yield each (name, provider's id, URL) to look up, the service that was called first."""
    provider, name = names.split(model)
    if url:
        yield name, None, url
    yield name, provider.price_list, None
    maker, slash, rest = name.partition("/")  # as a gateway names it: `openai/gpt-5`
    if slash:
        yield rest, maker, None
    yield names.bare(model), None, None
    yield names.bare(model), "openai", None  # no word in `text-embedding-3-small` says so


def _cost_at(rates: Price, usage: Usage) -> float:
    cached_rate = rates.input if rates.cached_input is None else rates.cached_input
    fresh_tokens = usage.all_input_tokens - usage.cache_read_tokens
    for_input = fresh_tokens * rates.input + usage.cache_read_tokens * cached_rate
    return (for_input + usage.output_tokens * rates.output) / 1e6
