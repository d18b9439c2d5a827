"""Telling goldgate's own load from flakiness and from real failures, and what that costs."""

import asyncio
import random
import statistics

import pytest

from goldgate.evidence.load_rule import Crowding, Leftovers


def look(crowded, alone, new=None, trials=3, times=100):
    """How often load is blamed, and the mean calls. Each list has each case's chance to pass."""
    random.seed(1)

    async def once():
        calls = 0

        def asker(chances):
            async def ask(case):
                nonlocal calls
                calls += 1
                return random.random() < chances[case]

            return ask

        results = {n: [random.random() < p for _ in range(trials)] for n, p in enumerate(crowded)}
        found = await Crowding(asker(crowded), asker(alone)).shows_in(results)
        found = found or await Leftovers(asker(alone), asker(new or alone)).shows_in(results)
        return found, calls

    async def many():
        return [await once() for _ in range(times)]

    return tuple(map(statistics.fmean, zip(*asyncio.run(many()), strict=True)))


@pytest.mark.parametrize("trials", [1, 3])
@pytest.mark.parametrize(
    ("chances", "most_calls"),
    [
        ([1] * 30, 0),
        ([1] * 29 + [0], 2),
        ([0] * 30, 3),
        ([0.9] * 30, 6),
        ([0.5] * 30, 16),
        ([0] * 10 + [0.9] * 20, 9),
        ([0.3] + [0.95] * 29, 6),
    ],
)
def test_flaky_and_broken_cases_are_not_blamed_on_load_and_cost_few_calls(
    chances, most_calls, trials
):
    blamed, calls = look(chances, chances, trials=trials)
    assert blamed <= 0.01 and calls <= most_calls


@pytest.mark.parametrize("trials", [1, 3])
@pytest.mark.parametrize(
    ("loaded", "alone"),
    [
        ([0.04] * 24, [1] * 24),
        ([0.04] * 24, [1] * 23 + [0]),
        ([0.04] * 24, [0.9] * 24),
        ([0.5] * 60, [1] * 60),
        ([1, 0, 0], [1] * 3),
    ],
)
def test_failures_that_go_away_alone_are_blamed_on_load(loaded, alone, trials):
    assert look(loaded, alone, trials=trials)[0] >= 0.9


def test_one_case_that_works_once_a_process_is_found_and_a_broken_one_is_tried_once():
    asked = []

    async def alone(case):
        asked.append(case)
        return case == "refund"

    async def loaded(case):
        return False

    rule, steady = Leftovers(loaded, alone), {n: [True] * 3 for n in range(20)}
    for trials in (1, 3, 12):
        assert not asyncio.run(rule.shows_in(steady | {"broken": [False] * trials}))
    assert asked == ["broken"]
    assert asyncio.run(rule.shows_in(steady | {"refund": [True, False, False]}))
    assert asyncio.run(Leftovers(loaded, alone).shows_in({"refund": [False, False, True]}))
