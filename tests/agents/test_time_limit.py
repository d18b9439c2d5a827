"""The time limit on a trial, on a clock that takes no time."""

import asyncio

from goldgate.agents.time_limit import TimeLimit
from goldgate.throttle import Throttle
from goldgate.together import together
from tests.clock import run_at_once


def timed_out(serve, count):
    async def ask_all():
        throttle = Throttle("the agent", start=64, most=64)
        limit = TimeLimit(15, throttle)

        async def ask(number):
            try:
                await throttle.call(lambda: limit.apply(serve(number)))
            except TimeoutError:
                return [number]
            return []

        return [number for own in await together(map(ask, range(count))) for number in own]

    return run_at_once(ask_all())[0]


def test_a_server_that_answers_one_at_a_time_is_not_timed_out_by_the_queue():
    turn = asyncio.Lock()

    async def serve(number):
        async with turn:
            await asyncio.sleep(1)

    assert timed_out(serve, 200) == []


def test_a_slow_answer_among_quick_ones_is_timed_out():
    assert timed_out(lambda number: asyncio.sleep(16 if number == 7 else 1), 32) == [7]
