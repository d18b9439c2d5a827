import random
from math import sqrt

import pytest

from goldgate.evidence.rule import Ask, Need
from goldgate.evidence.score_rule import Limit, Values, weigh_scores
from goldgate.evidence.statistics import compare

DROP = Limit(higher_is_better=True, amount=0.05)


def test_each_case_weighs_the_same_however_many_trials_it_has():
    found = compare([([1.0] * 15, [0.5]), ([0.0], [0.1, 0.3])])
    assert (found.base, found.head) == pytest.approx((0.5, 0.35))


@pytest.mark.parametrize(("base", "head"), [(1, 1), (3, 3), (15, 1), (1, 3)])
def test_the_error_is_that_of_the_noise_whatever_the_cases_means(base, head):
    rng = random.Random(0)

    def pair():
        mean = rng.uniform(0, 100)
        return [[rng.gauss(mean, 0.15) for _ in range(trials)] for trials in (base, head)]

    error = 0.15 * sqrt((1 / base + 1 / head) / 2000)
    assert compare(pair() for _ in range(2000)).error == pytest.approx(error, rel=0.06)


def test_a_few_odd_values_among_many_stored_ones_are_as_likely_as_they_are():
    # Of the 153 ways to deal two noughts among 18 trials, 3 give both to head.
    assert compare([([1.0] * 15, [1.0, 0.0, 0.0])]).p_value == pytest.approx(3 / 153, rel=0.2)


def test_where_nothing_varies_one_case_is_enough_but_one_trial_is_not():
    steady = [([0.1] * 2, [0.1] * 3)] * 9
    assert compare([*steady, ([1.0] * 2, [0.0] * 3)]).p_value == 0
    assert compare([*steady, ([1.0], [0.0] * 3)]).p_value > 0.05
    assert compare(steady).p_value == 1


def values(stored, live, head, excuse=None):
    return Values(stored, live, head, Need(len(head), len(live)), excuse)


def weigh(cases, limit=DROP, base_can_run=True):
    named = {"s": dict(enumerate(cases))}
    return weigh_scores(named, {"s": limit}, base_can_run=base_can_run)


SAME = values([1.0] * 3, [], [1.0] * 3)


def test_only_the_cases_that_moved_get_more_trials_and_the_live_base_must_agree():
    first = weigh([values([1.0] * 3, [], [0.0] * 3), *[SAME] * 9])
    assert not first.blocking and first.asks == [Ask(0, "head", 1), Ask(0, "base", 1)]
    assert weigh([values([1.0] * 3, [1.0] * 3, [0.0] * 6), *[SAME] * 9]).blocking == ["s"]


def test_a_fall_of_exactly_the_limit_is_allowed_and_costs_no_trial():
    ruling = weigh([values([1.0] * 3, [], [0.0] * 3), *[SAME] * 19])
    assert not (ruling.blocking or ruling.asks)


@pytest.mark.parametrize(
    ("excuse", "blocking", "waiting"),
    [("found", [], []), ("none", [], [0]), ("ruled out", ["s"], [])],
)
def test_a_fall_on_both_sides_needs_an_excuse(excuse, blocking, waiting):
    assert weigh([values([1.0] * 3, [0.0] * 3, [0.0] * 6)]).asks == [Ask(0, "excuse", 1)]
    ruling = weigh([values([1.0] * 3, [0.0] * 3, [0.0] * 6, excuse)])
    assert (list(ruling.blocking), list(ruling.waiting), ruling.asks or []) == (
        blocking,
        waiting,
        [],
    )


def test_a_mean_is_followed_though_another_blocks():
    sure, unsure = values([1.0] * 3, [1.0] * 3, [0.0] * 6), values([1.0] * 3, [], [0.0] * 3)
    both = {"a": {0: sure}, "b": {1: unsure}}
    ruling = weigh_scores(both, dict.fromkeys(both, DROP), base_can_run=True)
    assert ruling.blocking == ["a"] and {ask.case for ask in ruling.asks} == {1}


@pytest.mark.parametrize(("now", "blocks"), [(4.0, False), (4.1, True), (0.1, False)])
def test_a_measure_is_limited_by_a_ratio(now, blocks):
    twice = Limit(higher_is_better=False, amount=0.0, share=1.0)
    assert bool(weigh([values([2.0] * 3, [2.0] * 3, [now] * 6)], twice).blocking) == blocks


def test_a_value_that_the_stored_trials_lack_is_asked_of_the_live_base():
    assert weigh([values([], [], [5.0] * 3)]).asks == [Ask(0, "base", 1)]
    assert not weigh([values([], [], [5.0] * 3)], base_can_run=False).asks
