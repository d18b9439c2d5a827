"""Splitting a change into hunks, and finding those that break a case."""

import asyncio

import pytest

from benchmarks.blame import SCENARIOS, measure
from goldgate.blame import apply, find_culprit, hunks_of
from goldgate.git.repository import Repository
from goldgate.records.report import Place


def search(count, trial, budget=25):
    mixes = []

    async def passes(mix):
        mixes.append(mix)
        return trial(mix)

    hunks = asyncio.run(find_culprit(count, passes, budget)).hunks
    assert len(mixes) <= budget
    return hunks


@pytest.mark.parametrize(("count", "culprit"), [(2, 0), (2, 1), (8, 0), (8, 5), (500, 499)])
def test_one_hunk_is_found(count, culprit):
    assert search(count, lambda mix: culprit not in mix) == (culprit,)


def test_a_single_hunk_needs_no_experiment():
    assert search(1, lambda mix: False, budget=0) == (0,)


@pytest.mark.parametrize(("count", "pair"), [(2, (0, 1)), (8, (1, 6)), (8, (2, 3))])
def test_hunks_that_break_the_case_only_together(count, pair):
    assert search(count, lambda mix: not set(pair) <= mix) == pair


def test_a_hunk_that_needs_another_to_run_is_blamed_alone():
    assert search(8, lambda mix: None if 2 in mix and 7 not in mix else 2 not in mix) == (2,)


def test_two_hunks_that_cannot_run_apart_are_not_named():
    assert search(4, lambda mix: None if (1 in mix) != (2 in mix) else 1 not in mix) == ()


@pytest.mark.parametrize("result", [True, False, None])
@pytest.mark.parametrize("count", [0, 2, 3, 8])
def test_nothing_is_blamed_when_the_hunks_make_no_difference(count, result):
    assert search(count, lambda mix: result) == ()


def test_nothing_is_blamed_when_the_budget_does_not_reach_to_a_confirmation():
    assert search(8, lambda mix: 3 not in mix, budget=8) == ()


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_sampling_agent_seldom_gets_the_wrong_hunk_blamed(name):
    shares, calls = asyncio.run(measure(SCENARIOS[name], count=150, seed=0))
    assert shares["wrong"] <= 0.02 and max(calls) <= 25
    if name.startswith("one culprit"):
        assert shares["right"] >= 0.95


def test_an_exception_from_a_trial_ends_the_search():
    with pytest.raises(ZeroDivisionError):
        search(8, lambda mix: 1 / 0)


@pytest.mark.parametrize(
    ("old", "new", "whole", "singles"),
    [
        (
            "Be kind to all.\nRefunds take five days.",
            "A new rule.\nBe kind to most.\nRefunds take ten days.\nAnother.",
            Place("p", 1, 4),
            {
                Place("p", 1): "A new rule.\nBe kind to all.\nRefunds take five days.",
                Place("p", 2): "Be kind to most.\nRefunds take five days.",
                Place("p", 3): "Be kind to all.\nRefunds take ten days.\n",
                Place("p", 4): "Be kind to all.\nRefunds take five days.\nAnother.",
            },
        ),
        (
            "a\nb\nc\nd\n",
            "a\nd\n",
            Place("p", 2, removed=(2, 3)),
            {
                Place("p", 2, removed=(2, 2)): "a\nc\nd\n",
                Place("p", 2, removed=(3, 3)): "a\nb\nd\n",
            },
        ),
    ],
)
def test_a_hunk_comes_apart_into_lines_that_make_it_up(project, old, new, whole, singles):
    commits = [project.commit({"p": text}) for text in (old, new)]
    with Repository(project.root) as repo:
        base, head = map(repo.tree, commits)
        [(place, lines)] = hunks_of(base, head, ["p"])
        alone = {each.place: apply(base, head, [each]).blob("p").decode() for each in lines}
        assert (place, alone) == (whole, singles)
        assert apply(base, head, lines).blob("p").decode() == new
