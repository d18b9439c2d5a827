import pytest

from goldgate.evidence.rule import Ask, Need
from goldgate.evidence.score_rule import Limit, Values, weigh_scores

DROP = Limit(higher_is_better=True, amount=0.05)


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
    [("excused", [], []), ("unproven", [], [0]), ("base passes", ["s"], [])],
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


@pytest.mark.parametrize(
    ("excuse", "pooled", "baseline", "side_by_side"),
    [
        (None, [1, 2], [1], ([2], [5])),
        ("excused", [2], [2], ([2], [5])),
        ("unproven", [1], [1], ([2], [5])),
        ("base passes", [1], [1], ([1], [3, 4, 5])),
    ],
)
def test_the_excuse_decides_which_of_the_base_s_values_count(
    excuse, pooled, baseline, side_by_side
):
    case = values([1], [2], [3, 4, 5], excuse)
    assert (case.pooled[0], case.against_baseline[0]) == (pooled, baseline)
    assert case.side_by_side == side_by_side


@pytest.mark.parametrize("excuse", [None, "excused", "unproven", "base passes"])
def test_with_nothing_stored_the_live_values_count_whatever_the_excuse(excuse):
    case = values([], [2], [3], excuse)
    assert case.pooled == case.against_baseline == ([2], [3])


@pytest.mark.parametrize(("live", "head"), [([], 3), ([1.0] * 3, 6), ([0.0] * 3, 6)])
def test_the_cases_that_moved_are_the_suspects(live, head):
    assert weigh([SAME, values([1.0] * 3, live, [0.0] * head)]).suspects == {1}


def test_a_later_look_asks_only_for_the_trials_that_are_missing():
    case = values([1.0] * 3, [0.0], [0.0] * 4)
    assert weigh([case]).asks == [Ask(0, "head", 2), Ask(0, "base", 2)]


def test_a_suspicion_is_dropped_once_a_second_look_shows_the_live_base_no_better():
    ruling = weigh([values([1.0] * 15, [0.0, 0.1, 0.2], [0.0, 0.1, 0.2] * 2, "unproven")])
    assert (ruling.asks, ruling.waiting) == ([], {0})


def test_a_noisy_fall_is_followed_only_if_more_trials_of_the_base_could_prove_it():
    case = values([0.7, 0.9], [], [0.4, 0.5, 0.6])
    assert weigh([case]).asks and not weigh([case], base_can_run=False).asks


def fallen(cases, stored):
    """So many cases at their last look, each of which is a little worse on head."""
    return [values(stored, [0.6, 1.0] * 6, [0.7, 0.5, 0.9, *[0.5, 0.9] * 6])] * cases


def test_the_live_base_need_only_agree_with_a_fall_from_the_stored_values():
    assert weigh(fallen(5, stored=[0.6, 1.0] * 8)).blocking
    assert not weigh(fallen(5, stored=[0.5, 0.9] * 8)).blocking


@pytest.mark.parametrize(("limits", "blocks"), [(1, True), (2, False)])
def test_each_further_limit_makes_a_fall_take_more_proof(limits, blocks):
    means = {str(n): dict(enumerate(fallen(6, []) if n == 0 else [SAME])) for n in range(limits)}
    ruling = weigh_scores(means, dict.fromkeys(means, DROP), base_can_run=True)
    assert bool(ruling.blocking) == blocks


def test_a_live_base_that_falls_alone_needs_no_excuse():
    assert not weigh([values([1.0] * 3, [0.0] * 3, [1.0] * 6)]).asks


def test_excuses_are_sought_first_for_the_cases_that_fell_furthest():
    cases = [values([1.0] * 3, [now] * 3, [now] * 6) for now in (0.8, 0.2, 0.6, 0.0, 0.4)]
    assert weigh(cases).asks == [Ask(case, "excuse", 1) for case in (3, 1, 4)]
