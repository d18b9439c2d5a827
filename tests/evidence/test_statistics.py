from itertools import combinations, product
from math import comb

import pytest

from goldgate.evidence import statistics
from goldgate.evidence.statistics import p_value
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


def test_the_normal_curve_for_large_suites_is_close_to_the_exact_sum(monkeypatch):
    pairs = [(Tally(3, 3), Tally(0, 1))] * 40 + [(Tally(2, 3), Tally(1, 1))] * 70
    approximate = p_value(pairs)
    monkeypatch.setattr(statistics, "NORMAL_FROM_VARIANCE", 1000)
    assert approximate != p_value(pairs)
    assert approximate == pytest.approx(p_value(pairs), rel=0.35)


@pytest.mark.parametrize(
    ("passed", "trials", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (20, 20, (0.8389, 1)), (0, 0, (0, 1))],
)
def test_wilson_interval(passed, trials, interval):
    assert Tally(passed, trials).interval == pytest.approx(interval, abs=1e-4)
