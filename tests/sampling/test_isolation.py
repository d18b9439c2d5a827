"""Telling goldgate's own load from flakiness and from real failures, and what that costs."""

import asyncio
import random
import statistics

import pytest

from goldgate.agents.kinds import HttpAgent, PythonAgent
from goldgate.records.answers import Answer
from goldgate.records.cases import Case, Expectation, Stimulus
from goldgate.records.trials import Grade, Trial
from goldgate.sampling.baseline import Recordings
from goldgate.sampling.grader import Subject
from goldgate.sampling.isolation import Isolator


class Agent:
    """Stands in for a runner. `chances` has each case's chance to pass, by the way of asking."""

    agent = PythonAgent(python="app:answer")

    def __init__(self, chances, dice):
        self.chances, self.dice, self.isolation, self.calls = chances, dice, "together", 0

    async def restart(self):
        """It keeps no state."""

    async def ask(self, stimulus, isolation="together", **options):
        self.calls += 1
        chance = self.chances[isolation][stimulus.input]
        return Answer("pass" if self.dice.random() < chance else "fail")


async def graded(subject, trial):
    return Trial(trial.case_id, trial.stimulus, trial.answer, grade=Grade(trial.answer.output))


def look(crowded, alone, new=None, trials=3):
    """The way of asking that each of 100 runs ends with, and the mean calls to find it."""
    dice = random.Random(1)
    random.seed(1)
    chances = {"together": crowded, "one at a time": alone, "own process": new or alone}

    async def once():
        agent, fresh = Agent(chances, dice), {}
        for number in range(len(crowded)):
            subject = Subject(Case(str(number), Stimulus(number), Expectation()), "", agent)
            answers = [await agent.ask(subject.case.stimulus) for _ in range(trials)]
            fresh[subject] = [await graded(subject, Trial("", "", each)) for each in answers]
        agent.calls = 0
        isolator = Isolator(agent, graded, "together", Recordings())
        is_mended = await isolator.finds_load_failures(fresh)
        return isolator.isolation if is_mended else None, agent.calls

    async def many():
        return [await once() for _ in range(100)]

    ways, calls = zip(*asyncio.run(many()), strict=True)
    return ways, statistics.fmean(calls)


@pytest.mark.parametrize("trials", [1, 3])
@pytest.mark.parametrize(
    ("chances", "most_calls"),
    [
        ([1] * 30, 0),
        ([1] * 29 + [0], 3),
        ([0] * 30, 6),
        ([0.9] * 30, 12),
        ([0.5] * 30, 16),
        ([0] * 10 + [0.9] * 20, 32),
        ([0.3] + [0.95] * 29, 8),
    ],
)
def test_flaky_and_broken_cases_are_not_put_down_to_load_and_cost_few_calls(
    chances, most_calls, trials
):
    ways, calls = look(chances, chances, trials=trials)
    assert ways.count(None) >= 99 and calls <= most_calls


@pytest.mark.parametrize("trials", [1, 3])
@pytest.mark.parametrize(
    ("crowded", "alone"),
    [
        ([0.04] * 24, [1] * 24),
        ([0.04] * 24, [0] + [1] * 23),
        ([0.04] * 24, [0.9] * 24),
        ([0.5] * 60, [1] * 60),
        ([1, 0, 0], [1] * 3),
    ],
)
def test_failures_that_go_away_alone_are_put_down_to_load(crowded, alone, trials):
    assert look(crowded, alone, trials=trials)[0].count("one at a time") >= 80


def test_a_case_that_passes_only_in_a_new_process_gets_one():
    old = [1] * 20 + [0]
    assert set(look(old, old, [1] * 21)[0]) == {"own process"}


@pytest.mark.parametrize("is_distrusted", [False, True])
def test_a_failure_is_tried_again_on_its_own_replies_and_with_no_retry_to_hide_a_crash(
    is_distrusted,
):
    asked, recordings = [], Recordings()

    class Failing(Agent):
        async def ask(self, stimulus, recordings=(), retry=True, **options):
            asked.append((*recordings, retry))
            return Answer("fail")

    agent, last = Failing({}, None), Answer("fail")
    subject = Subject(Case("a", Stimulus("a"), Expectation()), "", agent)
    if is_distrusted:
        recordings.distrust()
    isolator = Isolator(agent, graded, "together", recordings)
    failures = [Trial("a", "", last, grade=Grade("fail"))] * 3
    assert not asyncio.run(isolator.finds_load_failures({subject: failures}))
    assert asked and all(each == ((False,) if is_distrusted else (last, False)) for each in asked)


def test_a_server_that_goldgate_cannot_restart_is_not_tried_in_a_new_process(monkeypatch):
    monkeypatch.setattr(Agent, "agent", HttpAgent(url="http://127.0.0.1:9"))
    old = [1] * 20 + [0]
    assert set(look(old, old, [1] * 21)[0]) == {None}
