"""Which cases run wholly live, to check what their replays say."""

import pytest

from goldgate.evidence.spot_checks import Candidate, choose_spot_checks
from goldgate.records.answers import Answer, ModelCall, ToolCall

SEEDS = [f"tree {number}" for number in range(5)]
FLAKY = (True, False, True)


def replay(*seconds, model="small", endpoint="messages", prompt="usual", tools=()):
    traits = {"model": model, "endpoint": endpoint, "kind": prompt}
    calls = (ModelCall("d", seconds=each, **traits) for each in seconds or [1.0])
    return Answer("", tuple(map(ToolCall, tools)), model_calls=tuple(calls))


def candidate(*replays, base=(True, True, True), was_asked=False):
    return Candidate(replays or [replay()], base, was_asked)


def many(count, prefix="plain", **traits):
    return {f"{prefix} {number}": candidate(**traits) for number in range(count)}


def always_chosen(candidates):
    """Whatever the seed, and so not by luck."""
    return set.intersection(*(set(choose_spot_checks(candidates, seed)) for seed in SEEDS))


@pytest.mark.parametrize(
    ("cases", "chosen"), [(0, 0), (1, 1), (3, 3), (4, 3), (60, 3), (61, 4), (200, 10)]
)
def test_three_cases_are_chosen_or_one_in_twenty(cases, chosen):
    keys = choose_spot_checks(many(cases), "tree")
    assert len(keys) == len(set(keys)) == chosen


def test_one_revision_always_gets_the_same_cases_and_another_gets_others():
    candidates = many(60)
    assert choose_spot_checks(candidates, "tree") == choose_spot_checks(
        dict(reversed(candidates.items())), "tree"
    )
    assert always_chosen(candidates) == set()


def test_the_slowest_case_and_the_slowest_call_are_chosen():
    odd = {"many calls": candidate(replay(3, 3, 3)), "one long call": candidate(replay(1, 5, 1))}
    alike = {f"plain {number}": candidate(replay(1, 1, 1)) for number in range(58)}
    assert always_chosen(alike | odd) == set(odd)


def test_a_case_is_as_slow_as_its_slowest_replay():
    assert always_chosen(many(59) | {"odd": candidate(replay(0.1), replay(2))}) == {"odd"}


@pytest.mark.parametrize("trait", ["model", "endpoint"])
def test_each_model_and_endpoint_is_chosen_however_many_that_takes(trait):
    odd = {f"odd {n}": candidate(replay(), replay(**{trait: f"other {n}"})) for n in range(5)}
    assert always_chosen(many(50) | odd) == set(odd)


def test_a_model_that_only_a_flaky_case_uses_is_asked_too():
    odd = candidate(replay(model="large"), base=FLAKY)
    assert always_chosen(many(59) | {"odd": odd}) == {"odd"}


@pytest.mark.parametrize("other_way", [replay(tools=["refund"]), replay(prompt="triage")])
def test_a_case_with_another_tool_or_prompt_is_preferred(other_way):
    assert always_chosen(many(59) | {"odd": candidate(other_way)}) == {"odd"}


def test_other_tools_do_not_make_the_sample_larger():
    candidates = {n: candidate(replay(tools=[f"tool {n}"])) for n in range(20)}
    assert len(choose_spot_checks(candidates, "tree")) == 3


def test_other_prompts_make_it_larger_by_two_at_most():
    candidates = {n: candidate(replay(prompt=f"prompt {n}")) for n in range(20)}
    assert len(choose_spot_checks(candidates, "tree")) == 5


def test_steady_cases_come_before_flaky_ones_even_if_those_are_slow_or_take_another_way():
    odd = candidate(replay(9, prompt="triage", tools=["refund"]), base=FLAKY)
    steady = many(3)
    assert always_chosen(many(50, "flaky", base=FLAKY) | {"odd": odd} | steady) == set(steady)


def test_where_no_case_is_steady_the_slowest_flaky_one_is_chosen():
    candidates = many(59, base=FLAKY) | {"slow": candidate(replay(9), base=FLAKY)}
    assert (always_chosen(candidates), len(choose_spot_checks(candidates, "tree"))) == ({"slow"}, 3)


def test_what_earlier_runs_asked_is_all_kept_and_nothing_is_added():
    asked = many(6, "asked", was_asked=True)
    assert {frozenset(choose_spot_checks(many(54) | asked, seed)) for seed in SEEDS} == {
        frozenset(asked)
    }


def test_a_second_case_with_a_model_that_is_covered_adds_nothing():
    odd = {f"{n} {twin}": candidate(replay(model=f"m{n}")) for n in range(5) for twin in "ab"}
    assert {len(choose_spot_checks(odd, seed)) for seed in SEEDS} == {5}


@pytest.mark.parametrize(("replayed", "is_unsure"), [("exact", False), ("timeless", True)])
def test_a_date_is_unsure_if_any_call_was_replayed_in_spite_of_it(replayed, is_unsure):
    answer = Answer("", model_calls=(ModelCall("d", replayed=replayed),))
    assert candidate(replay(), answer).has_unsure_date == is_unsure
