import random
from itertools import combinations, product
from math import comb, sqrt

import pytest

from goldgate.evidence import statistics
from goldgate.evidence.statistics import Difference, compare, p_value
from goldgate.records.tally import Tally


def test_one_case_gets_fishers_exact_test():
    assert p_value([(Tally(6, 6), Tally(0, 6))]) == pytest.approx(1 / comb(12, 6))
    assert p_value([(Tally(3, 4), Tally(1, 4))]) == pytest.approx(17 / 70)  # the lady tasting tea


def test_several_cases_agree_with_counting_every_deal():
    pairs = [(Tally(3, 3), Tally(1, 2)), (Tally(2, 3), Tally(0, 2)), (Tally(1, 2), Tally(1, 1))]

    def head_passes(base, head):
        results = [n < base.passed + head.passed for n in range(base.trials + head.trials)]
        return [sum(hand) for hand in combinations(results, head.trials)]

    deals = [sum(deal) for deal in product(*(head_passes(*pair) for pair in pairs))]
    assert p_value(pairs) == pytest.approx(sum(deal <= 2 for deal in deals) / len(deals))


def test_cases_that_never_vary_or_lack_a_side_say_nothing():
    assert p_value([(Tally(3, 3), Tally(1, 1)), (Tally(0, 0), Tally(0, 4))]) == 1


@pytest.mark.parametrize(
    ("pairs", "tolerance"),
    [
        ([(Tally(3, 3), Tally(0, 1))] * 40 + [(Tally(2, 3), Tally(1, 1))] * 70, 0.35),
        ([(Tally(2, 3), Tally(1, 3))] * 28 + [(Tally(1, 3), Tally(2, 3))] * 12, 0.02),
    ],
)
def test_the_normal_curve_for_large_suites_is_close_to_the_exact_sum(monkeypatch, pairs, tolerance):
    approximate = p_value(pairs)
    monkeypatch.setattr(statistics, "NORMAL_FROM_VARIANCE", 1000)
    assert approximate != p_value(pairs)
    assert approximate == pytest.approx(p_value(pairs), rel=tolerance)


@pytest.mark.parametrize(
    ("passed", "trials", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (20, 20, (0.8389, 1)), (0, 0, (0, 1))],
)
def test_wilson_interval(passed, trials, interval):
    assert Tally(passed, trials).interval == pytest.approx(interval, abs=1e-4)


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


def test_one_noisy_case_makes_the_mean_noisy_wherever_it_stands():
    pairs = [([0.0, 1.0], [0.0, 0.0, 1.0]), ([0.1] * 2, [0.1] * 3)]
    assert compare(pairs).error == compare(pairs[::-1]).error > 0


def test_the_interval_holds_the_difference_99_times_in_100():
    low, high = Difference(base=0.5, head=0.75, error=0.1).interval
    assert (low, high) == pytest.approx((0.25 - 0.2576, 0.25 + 0.2576), abs=1e-4)
