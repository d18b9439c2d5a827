"""Asking again alone, on a clock that takes no time."""

import asyncio
import random
from functools import partial

import pytest

from goldgate.agents.request import AgentRequest
from goldgate.agents.retries import RESTS, Retrier
from goldgate.agents.time_limit import ask_within
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.records.errors import ServiceDown
from goldgate.throttle import Throttle
from goldgate.together import SharedLock, together
from tests.clock import now, run_at_once

LIMIT = 15


class Agent:
    """`serve(agent, case)` says whether it answers. As in a server, a call outlives a time-out."""

    def __init__(self, serve, beside=None):
        self.serve, self.calls, self.in_flight, self.restarts = serve, 0, 0, 0
        self.shared = beside.shared if beside else (SharedLock(), [])
        throttle = Throttle("the agent", start=64, most=128)
        self.retrier = Retrier(*self.shared, throttle, LIMIT, self.restart, self.attempt)

    async def restart(self):
        self.restarts += 1

    async def attempt(self, stimulus, recording=None):
        self.calls, self.in_flight = self.calls + 1, self.in_flight + 1

        async def ask(request):
            is_answered = await asyncio.shield(self.serve(self, stimulus.input))
            return Answer() if is_answered else Answer(error="HTTP 500", error_kind="crash")

        try:
            return await ask_within(LIMIT, ask, AgentRequest(Stimulus("q")))
        finally:
            self.in_flight -= 1

    async def failures(self, cases):
        async def ask(case):
            stimulus = Stimulus(case)
            attempt = partial(self.attempt, stimulus)
            return await self.retrier.ask(stimulus, attempt, alone=False, retry=True)

        answers = await together(map(ask, cases))
        return [case for case, answer in zip(cases, answers, strict=True) if answer.error]


def run(serve, cases):
    """The agent, the cases whose failures count, and the seconds that it all took."""
    agent = Agent(serve)
    return agent, *run_at_once(agent.failures(cases))


def after_a_second(answers):
    async def serve(agent, case):
        await asyncio.sleep(1)
        return answers(agent, case)

    return serve


def by_the_minute(allowed):
    minutes = []

    def answers(agent, case):
        minutes.append(now() // 60)
        return minutes.count(minutes[-1]) <= allowed

    return after_a_second(answers)


def test_an_agent_that_takes_no_two_at_once_loses_no_case():
    agent, failed, _ = run(after_a_second(lambda agent, case: agent.in_flight == 1), range(200))
    assert (failed, agent.restarts, agent.retrier.is_rate_limited) == ([], 0, False)


def test_one_wave_of_failures_halves_the_throttle_once():
    crowds = []

    def answers(agent, case):
        crowds.append(agent.in_flight)
        return now() > 1.5

    _, failed, _ = run(after_a_second(answers), range(200))
    assert failed == [] and 32 <= max(crowds[200:]) < 64


@pytest.mark.parametrize("seconds", [1, 5, 10])
def test_a_server_that_answers_one_at_a_time_loses_no_case(seconds):
    turn = asyncio.Lock()

    async def serve(agent, case):
        async with turn:
            return await asyncio.sleep(seconds, True)

    agent, failed, _ = run(serve, range(200))
    assert failed == [] and agent.calls < 2 * 200


def test_a_rate_limit_by_the_minute_loses_no_case():
    agent, failed, _ = run(by_the_minute(50), range(200))
    assert (failed, agent.retrier.is_rate_limited) == ([], True)


def test_nor_does_one_that_another_revision_has_used_up():
    base = Agent(serve := by_the_minute(10))
    head = Agent(serve, beside=base)

    async def both():
        return [await side.failures(range(10)) for side in (base, head)]

    assert run_at_once(both())[0] == [[], []]


def test_a_bucket_that_refills_slowly_loses_hardly_a_trial():
    taken, dice = [], random.Random(1)

    async def serve(agent, case):
        await asyncio.sleep(dice.uniform(0.15, 0.45))
        taken.extend([1] * (has_token := len(taken) + 1 <= 10 + now() * 20 / 60))
        return has_token

    assert len(run(serve, range(200))[1]) <= 5


def test_a_spoilt_process_is_restarted_and_needs_no_rest():
    serve = after_a_second(lambda agent, case: agent.calls < 2 or agent.restarts)
    agent = Agent(serve)

    async def two_rounds():
        return [await agent.failures(cases) for cases in ([0], range(20))]

    assert run_at_once(two_rounds())[0] == [[], []]
    assert (agent.restarts, agent.retrier.is_rate_limited) == (1, False)


def test_a_broken_case_is_asked_again_once_and_its_failures_count():
    agent, failed, _ = run(after_a_second(lambda agent, case: case != 7), [*range(20)] * 3)
    assert (failed, agent.restarts, agent.retrier.recovered_errors) == ([7] * 3, 0, [])
    assert agent.calls == 60 + 1 + 3  # the retry, and a canary for each failure


def test_many_cases_that_hang_among_others_do_not_each_take_a_second_time_out():
    def serve(agent, case):
        return asyncio.sleep(600 if case >= 30 else 1, True)

    _, failed, seconds = run(serve, range(60))
    assert failed == [*range(30, 60)] and seconds < 10 * LIMIT


def test_an_agent_that_crashes_on_everything_is_seldom_asked_again():
    agent, failed, _ = run(after_a_second(lambda agent, case: False), range(200))
    assert len(failed) == 200 and agent.calls < 220 and agent.restarts < 10


def test_an_agent_that_breaks_down_for_good_is_rested_once():
    _, failed, seconds = run(after_a_second(lambda agent, case: now() < 1.5), range(200))
    assert failed == [*range(64, 200)] and seconds < 2 * sum(RESTS)


@pytest.mark.parametrize(("answered", "most_time_outs"), [(0, 3), (5, 18)])
def test_an_agent_that_hangs_is_given_up(answered, most_time_outs):
    def serve(agent, case):
        return asyncio.sleep(1 if case < answered and now() < 1 else 6000, True)

    _, error, seconds = run(serve, range(200))
    assert isinstance(error, ServiceDown) and "case after case timed out" in str(error)
    assert seconds < most_time_outs * LIMIT + 1


@pytest.mark.parametrize("share", [0.3, 0.5, 0.9])
def test_crashes_at_random_are_not_all_mended(share):
    dice = random.Random(1)
    serve = after_a_second(lambda agent, case: dice.random() > share)
    assert sum(bool(run(serve, [*range(20)] * 3)[1]) for _ in range(20)) >= 13


def test_a_crash_is_no_time_out_whatever_its_message_says():
    class Crashing(Agent):
        async def attempt(self, stimulus, recording=None):
            await asyncio.sleep(1)
            return Answer(error=f"OSError: timed out after {LIMIT} s", error_kind="crash")

    assert run_at_once(Crashing(None).failures(range(50)))[0] == [*range(50)]
