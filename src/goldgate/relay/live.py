"""A call that goes to the model: within the budget, and waiting out rate limits."""

import asyncio
import time
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from goldgate.dialects.loose import count
from goldgate.llm import faults
from goldgate.llm.ledger import Ledger
from goldgate.records.errors import ServiceDown
from goldgate.relay.routes import Route
from goldgate.relay.steps import Step
from goldgate.relay.tape import Tape
from goldgate.relay.upstream import Upstream, as_recorded, pass_back
from goldgate.throttle import Busy, Throttle

_AT_ONCE = 1024  # the agent decides, until the provider pushes back
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass
class LiveCall:
    route: Route
    request: web.BaseRequest
    content: bytes
    step: Step
    tapes: list[Tape]  # its trial's, or those of all the trials whose it may be
    instead: web.Response | None = None  # what the agent gets if the model answers
    is_held: bool = False

    def hold(self, held: bool) -> None:
        for tape in self.tapes:
            tape.hold(held - self.is_held)
        self.is_held = held

    def note(self, refusal: Exception) -> None:
        for tape in self.tapes:
            tape.refusal = refusal


class Pacing:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._upstream = ledger, Upstream()
        self._throttles: dict[object, Throttle] = {}

    async def close(self) -> None:
        await self._upstream.close()

    async def call(self, call: LiveCall) -> web.StreamResponse:
        """Raises BudgetSpent, ServiceDown for a rate limit that lasts, and connection errors."""
        model, host = call.step.sent.model, call.route.origin.partition("//")[2]
        service = f"`{model}` at {host}" if model else host
        if service not in self._throttles:
            self._throttles[service] = Throttle(service, start=_AT_ONCE, most=_AT_ONCE)
        if len(call.tapes) == 1:
            call.tapes[0].charge()
        call.hold(True)
        try:
            return await self._throttles[service].call(lambda: self._attempt(call, service))
        except asyncio.CancelledError:
            if call.is_held:  # its own time-out ran while the call waited here
                call.note(Busy("the agent gave up on a call that waited for a rate limit"))
            call.step.finish(whole=False)
            raise
        finally:
            call.hold(False)

    async def join(self, call: LiveCall) -> web.StreamResponse:
        self._ledger.check_cost()
        for tape in call.tapes:
            tape.blind = True
        call.step.call = call.step.record()  # a WebSocket has no one reply to record
        return await self._upstream.join(call.route, call.request)

    async def _attempt(self, call: LiveCall, service: str) -> web.StreamResponse:
        step, asked = call.step, call.step.sent.asked
        cap = count(asked.options, *_CAPS, "generationConfig.maxOutputTokens") or None
        async with self._ledger.call("agent", step.sent.model, len(call.content), cap):
            call.hold(False)
            step.began = time.monotonic()
            try:
                async with await self._upstream.send(
                    call.route, call.request, call.content
                ) as reply:
                    if reply.status >= 300:
                        await self._note_error(call, reply, service)
                    elif call.instead is not None:
                        step.response, step.chunks = as_recorded(reply, b""), [await reply.read()]
                        step.finish(whole=True)
                        return call.instead
                    return await pass_back(reply, call.request, call.route, step)
            except (aiohttp.ClientError, OSError) as error:
                hung_up = not call.request.transport or call.request.transport.is_closing()
                if not hung_up:
                    cause = type(error).__name__
                    step.fail(f"the connection to {service} failed: {cause}", is_outage=True)
                step.finish(whole=False)
                raise
            except asyncio.CancelledError:
                step.finish(whole=False)
                raise
            finally:
                if step.call and (step.said or step.call.usage):
                    self._ledger.record("agent", step.call.model, step.call.usage)

    async def _note_error(
        self, call: LiveCall, reply: aiohttp.ClientResponse, service: str
    ) -> None:
        """Raises Busy for a rate limit. Any other error is the agent's to deal with."""
        fault = faults.from_status(
            reply.status,
            reply.headers,
            await reply.read(),
            service=service,
            credentials=call.step.key or "the agent's key",
        )
        if isinstance(fault, Busy) and reply.status == 429:
            call.hold(True)
            raise fault
        if isinstance(fault, faults.Rejected) and reply.status >= 400:
            call.step.refuse(as_recorded(reply, await reply.read()), str(fault))
            for tape in call.tapes:
                tape.must_go_live |= tape.has_replayed
        elif isinstance(fault, ServiceDown):
            call.note(fault)
        call.step.fail(str(fault), is_outage=True)
