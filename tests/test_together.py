import asyncio

from goldgate.together import SharedLock
from tests.clock import now, run_at_once


def test_a_trial_that_must_be_alone_waits_its_turn_and_holds_the_rest_back():
    lock, began = SharedLock(), {}

    async def trial(name, alone):
        async with lock.acquire(exclusive=alone):
            began[name] = round(now())
            await asyncio.sleep(1)

    async def all_of_them():
        tasks = {name: asyncio.create_task(trial(name, name.isupper())) for name in "abCdEfg"}
        await asyncio.sleep(0.5)
        tasks["E"].cancel()
        await asyncio.wait(tasks.values())

    run_at_once(all_of_them())
    assert began == {"a": 0, "b": 0, "C": 1, "d": 2, "f": 2, "g": 2}
