"""The time limit on a turn. Time for which the relay delays a model call does not count."""

import asyncio

from msgspec.structs import replace

from goldgate.agents.request import AgentRequest, Ask
from goldgate.records.answers import Answer

_RECHECK_SECONDS = 0.05


async def ask_within(seconds: float, ask: Ask, request: AgentRequest) -> Answer:
    """Return the agent's answer with the time that it took, or a `timed_out` answer."""
    loop = asyncio.get_running_loop()

    def agent_time() -> float:
        return loop.time() - (request.tape.delays.seconds if request.tape else 0.0)

    started = agent_time()
    timer: asyncio.TimerHandle

    # `scope` is an argument: this closure refers to itself, and would keep the answer alive.
    def check_deadline(scope: asyncio.Timeout) -> None:
        nonlocal timer
        if (left := started + seconds - agent_time()) > 0:
            timer = loop.call_later(max(left, _RECHECK_SECONDS), check_deadline, scope)
        else:
            scope.reschedule(loop.time())

    try:
        async with asyncio.timeout(None) as scope:
            timer = loop.call_later(seconds, check_deadline, scope)
            try:
                answer = await ask(request)
            finally:
                timer.cancel()
    except TimeoutError:
        return timed_out(seconds)
    return replace(answer, seconds=round(agent_time() - started, 3))


def timed_out(seconds: float, so_far: Answer | None = None) -> Answer:
    """Return the answer for a turn that reached this time limit, with what it had done `so_far`."""
    error = f"timed out after {seconds:g} s"
    return replace(so_far or Answer(), error=error, error_kind="timeout", seconds=seconds)
