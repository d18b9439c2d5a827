"""Telling a rate limit from crashes that are the agent's own, on a clock that takes no time."""

import asyncio
import random

import pytest

from goldgate.agents.rate_limit import RESTS, Canary, RateLimit
from goldgate.agents.traffic import Traffic
from goldgate.records.answers import Answer
from tests.clock import now, run_at_once


class Agent:
    def __init__(self, answers):
        self.answers, self.in_flight, self.restarts = answers, 0, 0

    async def ask(self):
        self.in_flight += 1
        await asyncio.sleep(0.3)
        is_answered = self.answers(self)
        await asyncio.sleep(0.01)
        self.in_flight -= 1
        return Answer(error=None if is_answered else "HTTP 500")

    async def restart(self):
        self.restarts += 1


def explained(answers):
    """Whether a crash is put down to a limit, and the seconds that it took to say."""
    limit, agent = RateLimit(Traffic()), Agent(answers)
    for case in range(8):
        limit.answered(str(case), Canary(agent.ask, agent.restart, needs_quiet=False))
    return run_at_once(limit.explains_crash(0))


def test_an_empty_bucket_of_fifty_a_minute_is_a_limit():
    taken = []

    def answers(agent):
        taken.extend([1] * (has_token := len(taken) + 1 <= now() * 50 / 60))
        return has_token

    assert explained(answers)[0] is True


def test_a_window_that_opens_after_a_minute_is_a_limit():
    assert explained(lambda agent: now() > 60)[0] is True


@pytest.mark.parametrize(
    "answers",
    [lambda agent: True, lambda agent: agent.in_flight == 1, lambda agent: agent.restarts > 0],
    ids=["one broken case", "no two at once", "a spoilt process"],
)
def test_other_crashes_are_told_apart_without_a_rest(answers):
    is_limit, seconds = explained(answers)
    assert is_limit is False and seconds < RESTS[0] + 2


@pytest.mark.parametrize("share", [0.2, 0.5, 0.9, 1])
def test_crashing_at_random_is_no_limit(share):
    dice = random.Random(1)
    assert not any(explained(lambda agent: dice.random() > share)[0] for _ in range(40))


def test_a_trial_that_must_be_alone_waits_its_turn_and_holds_the_rest_back():
    traffic, began = Traffic(), {}

    async def trial(name, alone):
        async with traffic.enter(alone=alone):
            began[name] = round(now())
            await asyncio.sleep(1)

    async def all_of_them():
        tasks = {name: asyncio.create_task(trial(name, name.isupper())) for name in "abCdEfg"}
        await asyncio.sleep(0.5)
        tasks["E"].cancel()
        await asyncio.wait(tasks.values())

    run_at_once(all_of_them())
    assert began == {"a": 0, "b": 0, "C": 1, "d": 2, "f": 2, "g": 2}
