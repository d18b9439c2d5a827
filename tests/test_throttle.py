"""When a service is waited for, and when it is given up."""

import asyncio
from functools import partial

import pytest

from goldgate.records.errors import ServiceDown
from goldgate.throttle import ATTEMPTS, LONGEST_WAIT, PATIENCE, Busy, Throttle, Unavailable
from goldgate.together import together
from tests.clock import now, run_at_once


def ask(service, count):
    async def ask_all():
        throttle = Throttle("it", start=64, most=64)
        return await together(throttle.call(partial(service, n)) for n in range(count))

    return run_at_once(ask_all())


def busy(seconds):
    return Busy("HTTP 429", {"retry-after": str(seconds)})


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize(("asked", "opens_at"), [(15, 15), (15, 45), (60, 60)])
def test_a_first_429_is_waited_out(count, asked, opens_at):
    async def service(n):
        await asyncio.sleep(0.1)
        if now() < opens_at:
            raise busy(asked)
        return n

    assert ask(service, count)[0] == list(range(count))


def test_a_limit_by_the_minute_that_names_no_wait_is_waited_out():
    served = []

    async def service(n):
        await asyncio.sleep(0.1)
        if served.count(now() // 60) >= 50:
            raise Busy("HTTP 429")
        served.append(now() // 60)
        return n

    assert ask(service, 120)[0] == list(range(120))


@pytest.mark.parametrize("count", [8, 500])
@pytest.mark.parametrize(
    ("fault", "takes", "within"),
    [
        (Unavailable("refused"), 0, 1.5 * PATIENCE),
        (Unavailable("no connection"), 4, 2.5 * PATIENCE),
        (Busy("HTTP 529"), 0.1, 1.5 * PATIENCE),
        (busy(1), 0.1, 2 * PATIENCE),
        (busy(15), 0.1, PATIENCE + LONGEST_WAIT),
        (busy(86400), 0.1, 1),
    ],
)
def test_a_host_that_never_answers_is_given_up_on_however_long_the_queue(
    count, fault, takes, within
):
    async def service(n):
        await asyncio.sleep(takes + n % 8 / 100)
        raise fault

    error, seconds = ask(service, count)
    assert isinstance(error, ServiceDown) and seconds < within


def test_a_slow_answer_that_is_on_its_way_keeps_the_service_alive():
    slot = asyncio.Lock()

    async def service(n):
        if slot.locked():
            raise Busy("HTTP 429")
        async with slot:
            await asyncio.sleep(100)
        return n

    assert ask(service, 5)[0] == list(range(5))


def test_one_request_that_keeps_failing_is_lost_alone_now_and_later():
    attempts = []

    async def service():
        attempts.append(now())
        raise Unavailable("HTTP 504")

    async def twice():
        throttle = Throttle("it", start=1, most=1)
        for _ in range(2):
            with pytest.raises(Unavailable):
                await throttle.call(service)
            await asyncio.sleep(5 * PATIENCE)

    assert (run_at_once(twice())[0], len(attempts)) == (None, 2 * ATTEMPTS)
