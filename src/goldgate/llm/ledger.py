"""Tokens and dollars by stage and model, and the budget that they count against."""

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
from goldgate.llm.prompt_cache import DENSEST
from goldgate.records.answers import Answer, Usage
from goldgate.records.errors import BudgetSpent
from goldgate.records.report import Spend, Stage

# What a call or an answer costs: at the user's own price, its list price, or else a default.


# That of a dear model, so that a budget which rests on it binds too early rather than too late.
_DEFAULT_PRICE = Price(input=5.0, output=25.0)


class Prices:
    def __init__(self, own: Mapping[str, Price]) -> None:
        """`own` is the table `[prices]`."""
        self._own = {name.lower(): each for name, each in own.items()}

    def known(self, model: str | None, usage: Usage, url: str = "", tier: str = "") -> float | None:
        """The dollars for one call, or None if the model has no price.

        The user's own comes first: a model that is listed somewhere may run on their machine.
        """
        if not (self._own and model):
            return price(model, usage, url, tier)
        spellings = (model.lower(), names.split(model)[1].lower(), names.bare(model))
        own = next((self._own[each] for each in spellings if each in self._own), None)
        return _at(own, usage) if own else price(model, usage, url, tier)

    def charged(self, model: str | None, usage: Usage, url: str = "", tier: str = "") -> float:
        """As `known`, or else at the default."""
        known = self.known(model, usage, url, tier)
        return _at(_DEFAULT_PRICE, usage) if known is None else known


def cost_of(answer: Answer) -> float | None:
    """What the agent's calls would cost it without goldgate. None if a price is not known."""
    return price(answer.model, answer.usage) if answer.cost_usd is None else answer.cost_usd


def billed_for(answer: Answer) -> float:
    """What the budget was charged for a trial's calls, when they were made."""
    own = 0.0 if answer.agent_calls else cost_of(answer) or 0.0
    return own + sum(call.billed for call in answer.model_calls or () if call.asker != "start")


@lru_cache(maxsize=4096)
def price(model: str | None, usage: Usage | None, url: str = "", tier: str = "") -> float | None:
    """The list price in dollars of one call to the service at `url`. None if it is not listed."""
    if not model or usage is None or not (listing := _listing(model, url)):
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
def _listing(model: str, url: str) -> tuple[str, str] | None:
    """The name and the provider under which genai-prices knows the model."""
    from genai_prices.data_snapshot import get_snapshot

    for name, provider, address in _places(model, url):
        try:
            found, _ = get_snapshot().find_provider_model(name, None, provider, address)
        except LookupError:
            continue
        return name, found.id
    return None


def _places(model: str, url: str) -> Iterator[tuple[str, str | None, str | None]]:
    """Where to look, as a name with a provider or an address. The service itself comes first."""
    provider, name = names.split(model)
    if url:
        yield name, None, url
    yield name, provider.price_list, None
    maker, slash, rest = name.partition("/")  # as a gateway names it: `openai/gpt-5`
    if slash:
        yield rest, maker, None
    yield names.bare(model), None, None
    yield names.bare(model), "openai", None  # no word in `text-embedding-3-small` says so


def _at(rates: Price, usage: Usage) -> float:
    read = rates.input if rates.cached_input is None else rates.cached_input
    fresh = usage.all_input_tokens - usage.cache_read_tokens
    return (
        fresh * rates.input + usage.cache_read_tokens * read + usage.output_tokens * rates.output
    ) / 1e6


# Money set aside for what is in flight, since a call's price is known only when it ends.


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


_LONG_REPLY = 8192  # tokens that any reply may have, unless its request allows fewer
_FEWEST_CASES, _MOST_CASES = 3, 50  # on which a forecast rests; one dear case must not decide it
_AFTER_A_FAILURE = 1 / 8  # of the budget, held for a trial while no trial has shown a price
_A_DEARER_MODEL = 10  # a change may bring one, and only the relay would see that before it is paid


class TokenCount(NamedTuple):
    """The tokens of one call."""

    usage: Usage
    is_estimate: bool = False  # they were counted by size
    own: Usage | None = None  # without goldgate's marks and repeated trials, if that differs
    tier: str = ""  # of service, such as `priority`, `flex` or `batch`


class Bill(NamedTuple):
    """One call, as it would have been without goldgate, and as it was."""

    usage: Usage | None  # None if it was estimated
    cost_usd: float | None  # None if that or the price was
    billed_usd: float


class Ledger:
    def __init__(
        self, max_cost_usd: float, max_agent_calls: int, prices: Mapping[str, Price] | None = None
    ) -> None:
        self.prices = Prices(prices or {})
        self._max_cost_usd, self._max_agent_calls = max_cost_usd, max_agent_calls
        self._agent_calls = 0
        self._known_cost = self._judges_cost = 0.0
        self._rows: dict[object, Spend] = {}
        self._has_seen_calls = self._has_unseen_trials = False
        self._reserves = Reserves(lambda: self._max_cost_usd - self._known_cost)
        self._expected: dict[Hashable, float] = {}
        self._margin = 1
        self._failed: set[Hashable] = set()
        self._used_default = False
        self._trials = Seen()
        self._by_case: dict[str, float] = {}  # what its last trial cost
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

    def can_afford(self, trials: int, each: float | None = None) -> bool:
        """Whether so many more trials fit. By default each costs the mean so far, with judging."""
        if each is None:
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

    def settle(
        self, agent: Hashable, answer: Answer, case: str = "", *, is_driven: bool = False
    ) -> Answer:
        """Learns what a trial costs, and enters the usage that only the agent reports.

        Returns the answer with the cost of that usage. If goldgate drove the agent's calls, they
        have been entered already.
        """
        cost = sum(call.billed for call in answer.model_calls or () if not call.replayed)
        if answer.agent_calls:
            self._has_seen_calls = True
        elif is_driven:
            cost += answer.cost_usd or 0.0
        elif answer.usage:
            bill = self.record("agent", answer.model, TokenCount(answer.usage))
            answer, cost = replace(answer, cost_usd=bill.cost_usd), cost + bill.billed_usd
        elif answer.model:
            self.record_unseen("agent", answer.model)
        else:
            self._has_unseen_trials = True
        if answer.error and not cost:  # it may have ended before its dear part
            self._failed.add(agent)
        else:
            self._trials.add(cost)
            if len(self._by_case) < _MOST_CASES:
                self._by_case[case or answer.id] = cost
            self._trials_of[agent].add(cost)
        return answer

    @asynccontextmanager
    async def call(
        self, stage: Stage, model: str | None, size: int, max_tokens: int | None, url: str = ""
    ) -> AsyncIterator[None]:
        """Waits until the budget can bear a request of about `size` tokens. `record` it inside."""
        key = (stage, names.identity(model or ""))
        tokens = _rounded_up(size * DENSEST)

        def likely() -> float:
            output = max_tokens or _LONG_REPLY
            if (seen := self._outputs[key]).count:  # short replies say little of the next case's
                output = min(max(_rounded_up(seen.high), _LONG_REPLY), max_tokens or 2**31)
            shown = self.prices.charged(model, Usage(tokens, output), url) if model else 0.0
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

    def record(self, stage: Stage, model: str | None, tokens: TokenCount, url: str = "") -> Bill:
        """Charges one call to the service at `url`."""
        usage, is_estimate, own, tier = tokens
        own = own or usage
        # Each call is priced alone: a total would reach the dearer rate for long prompts.
        billed = self.prices.charged(model, usage, url, tier)
        unmarked = billed if own == usage else self.prices.charged(model, own, url, tier)
        self._known_cost += billed
        self._judges_cost += billed * _judges(stage)
        self._costs[stage, names.identity(model or "")].add(billed)
        self._outputs[stage, names.identity(model or "")].add(usage.output_tokens)
        has_price = self.prices.known(model, own, url) is not None
        self._used_default |= not has_price
        is_known = has_price and not is_estimate
        self._enter(Spend(stage, model, 1, usage, billed, not is_known, unmarked - billed))
        return Bill(None if is_estimate else own, unmarked if is_known else None, billed)

    def record_unseen(self, stage: Stage, model: str | None) -> None:
        """A call was made, but not even its size is known."""
        self._enter(Spend(stage, model, 1, Usage(), None))

    def spending(self) -> list[Spend]:
        """With a row of no calls if the agent ran, and none of its calls was ever seen."""
        rows = list(self._rows.values())
        is_seen = self._has_seen_calls or any(row.stage == "agent" for row in rows)
        if self._has_unseen_trials and not is_seen:
            rows.append(Spend("agent", None, 0, Usage(), None))
        return sorted(rows, key=lambda row: get_args(Stage).index(row.stage))

    def _enter(self, call: Spend) -> None:
        """What is estimated or unknown has its own row, so that it hides nothing that is known."""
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

    def _mean(self) -> float:
        return (self._trials.total + self._judges_cost) / self._trials.count

    def _check_needs(self) -> None:
        if len(self._by_case) < _FEWEST_CASES:
            return
        ended = self._trials.count
        left = sum(max(0, target - ended) for target in self._targets)
        # Judging is left out: a stored answer's is paid for with no trial to share it.
        each = min(statistics.median(self._by_case.values()), self._trials.total / ended)
        if self._trials.total + left * each / self._trials.doubt > self._max_cost_usd:
            raise self._spent(
                f"is too small: {left} more trials at ${each:.2g} each would bring the cost "
                f"to about ${self._trials.total + left * each:.2f}"
            )

    def _spent(self, state: str) -> BudgetSpent:
        advice = "raise `max_cost_usd` under `[gate]`"
        if self._used_default:
            advice += ", or list under `[prices]` the model that is charged at the default"
        return BudgetSpent(f"the budget of ${self._max_cost_usd:g} {state}; {advice}")


def _judges(stage: Stage) -> bool:
    return stage in ("cheap judge", "strict judge")


def _rounded_up(tokens: float) -> int:
    """So that few different prices are looked up."""
    return (int(tokens) // 256 + 1) * 256
