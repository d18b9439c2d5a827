"""A call that goes to the model: within the budget, at the lowest price, and charged for."""

import asyncio
import re
import time
from dataclasses import dataclass
from functools import partial

import aiohttp
import msgspec
from aiohttp import web

from goldgate.dialects.loose import Data, at, count
from goldgate.dialects.messages import Said
from goldgate.llm import faults
from goldgate.llm.dispatch import Api, Dispatch, Dispatcher
from goldgate.llm.endpoint import Models
from goldgate.llm.ledger import Bill
from goldgate.records.answers import Usage
from goldgate.records.errors import ServiceDown
from goldgate.records.report import Stage
from goldgate.relay.routes import Route
from goldgate.relay.steps import Step
from goldgate.relay.tape import Tape
from goldgate.relay.upstream import Upstream, as_recorded, pass_back
from goldgate.throttle import Busy, Postponed, Throttle

_AT_ONCE = 1024  # the agent decides, until the provider pushes back
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_APIS: dict[str, Api] = {"messages": "messages", "completions": "chat"}  # by the end of the path
_MODEL_IN_A_FORM = re.compile(rb'; name="model"\r\n\r\n([!-~]{1,200})\r\n')
_NOTICEABLE = 0.25  # seconds for which a call is held


@dataclass
class LiveCall:
    route: Route
    request: web.BaseRequest
    content: bytes
    step: Step
    tapes: list[Tape]  # its trial's, or those of all the trials whose it may be
    instead: web.Response | None = None  # what the agent gets if the model answers
    is_held: bool = False
    is_charged: bool = False

    @property
    def service(self) -> str:
        model, host = self.step.sent.model, self.route.origin.partition("//")[2]
        return f"`{model}` at {host}" if model else host

    @property
    def model(self) -> str | None:
        """Also of a form, as a transcription is."""
        in_form = None if self.step.sent.model else _MODEL_IN_A_FORM.search(self.content)
        return in_form[1].decode() if in_form else self.step.sent.model

    @property
    def url(self) -> str:
        return self.route.upstream(self.request.rel_url.raw_path)

    def hold(self, held: bool) -> None:
        for tape in self.tapes:
            tape.hold(held - self.is_held)
        self.is_held = held

    def note(self, refusal: Exception) -> None:
        for tape in self.tapes:
            tape.refusal = refusal


class Pacing:
    def __init__(self, models: Models, stage: Stage, *, may_mark: bool) -> None:
        self._models, self._stage, self._may_mark = models, stage, may_mark
        self._ledger, self._upstream = models.ledger, Upstream()
        self._throttles: dict[str, Throttle] = {}

    async def close(self) -> None:
        await self._upstream.close()

    async def call(self, call: LiveCall) -> web.StreamResponse:
        """Raises BudgetSpent, ServiceDown for a rate limit that lasts, and connection errors."""
        step, service, arrived = call.step, call.service, time.monotonic()
        if service not in self._throttles:
            self._throttles[service] = Throttle(service, start=_AT_ONCE, most=_AT_ONCE)
        if len(call.tapes) == 1:
            call.tapes[0].charge()
        dispatch = self._dispatch(call)
        call.hold(True)
        try:
            return await self._throttles[service].call(lambda: self._attempt(call, dispatch))
        except asyncio.CancelledError:
            # The agent's own time-out ran while the call waited here, so the trial is run again.
            if call.is_held or (not step.response and step.began - arrived > _NOTICEABLE):
                kind = Busy if dispatch.is_limited else Postponed
                for tape in call.tapes:
                    tape.interrupted = kind("the agent gave up on a call that goldgate held back")
            step.finish(whole=False)
            raise
        finally:
            call.hold(False)
            for tape in call.tapes:
                tape.was_held |= step.began - arrived > _NOTICEABLE

    async def join(self, call: LiveCall) -> web.StreamResponse:
        self._ledger.check_cost()
        for tape in call.tapes:
            tape.blind = True
        call.step.call = call.step.record()  # a WebSocket has no one reply to record
        self._ledger.record_unseen(self._stage, call.step.sent.model)
        return await self._upstream.join(call.route, call.request)

    def _dispatch(self, call: LiveCall) -> Dispatch:
        sent, dispatchers = call.step.sent, self._models.relayed
        body = sent.body if isinstance(sent.body, dict) else {}
        key = self._stage, call.service, _is_free(call)
        if key not in dispatchers:
            dispatchers[key] = Dispatcher(sent.model or "")
        api = _APIS.get(call.request.path.rpartition("/")[2], "other")
        whose = min((tape.whose for tape in call.tapes), key=lambda each: each.began)
        return Dispatch(dispatchers[key], body, call.content, api, whose, may_mark=self._may_mark)

    async def _attempt(self, call: LiveCall, dispatch: Dispatch) -> web.StreamResponse:
        sent = call.step.sent
        cap = count(sent.asked.options, *_CAPS, "generationConfig.maxOutputTokens") or None
        async with self._ledger.call(self._stage, sent.model, dispatch.tokens, cap, call.url):
            return await dispatch.attempt(partial(self._send, call, dispatch))

    async def _send(self, call: LiveCall, dispatch: Dispatch, body: Data) -> web.StreamResponse:
        step, undoing = call.step, dispatch.undoing
        content = msgspec.json.encode(body) if undoing else call.content
        call.hold(False)
        step.began, step.charge = time.monotonic(), partial(self._charge, call, dispatch)
        try:
            async with await self._upstream.send(call.route, call.request, content) as reply:
                if reply.status >= 300:
                    step.charge = None
                    await self._note_error(call, reply, dispatch)
                    return await pass_back(reply, call.request, call.route, step, None)
                dispatch.begin(_headers(reply))
                if call.instead is None:
                    return await pass_back(reply, call.request, call.route, step, undoing)
                content = undoing.whole(await reply.read()) if undoing else await reply.read()
                step.response, step.chunks = as_recorded(reply, b""), [content]
                step.finish(whole=True)
                return call.instead
        except (aiohttp.ClientError, OSError) as error:
            if call.request.transport and not call.request.transport.is_closing():
                cause = type(error).__name__
                step.fail(f"the connection to {call.service} failed: {cause}", is_outage=True)
                step.charge = step.charge if step.response else None
            step.finish(whole=False)
            raise
        except asyncio.CancelledError:
            step.finish(whole=False)
            raise
        finally:
            if step.charge:  # the provider bills a call that nobody waited for, too
                step.charge(step.sent.model, None, None)

    def _charge(
        self,
        call: LiveCall,
        dispatch: Dispatch,
        model: str | None,
        usage: Usage | None,
        said: Said | None,
    ) -> Bill | None:
        # Work that is left to the background is charged when a later call fetches it.
        is_put_off = call.request.method != "POST" or at(call.step.sent.body, "background")
        if call.is_charged or (not usage and (is_put_off or (_is_free(call) and not said))):
            return None
        model = model or call.model
        call.is_charged = True
        # A service may answer under a name of its own for the model, which has no price.
        tokens, prices = dispatch.end(usage, said), self._ledger.prices
        names = (name for name in (model, call.step.sent.model) if name)
        priced = (name for name in names if prices.known(name, Usage(), call.url) is not None)
        return self._ledger.record(self._stage, next(priced, model), tokens, call.url)

    async def _note_error(
        self, call: LiveCall, reply: aiohttp.ClientResponse, dispatch: Dispatch
    ) -> None:
        """Raises Busy for a rate limit, and Rejected for what goldgate's additions may have caused.

        Any other error is the agent's to deal with.
        """
        fault: Exception = faults.from_status(
            reply.status,
            reply.headers,
            await reply.read(),
            service=call.service,
            credentials=call.step.key or "the agent's key",
        )
        fault = dispatch.explained(fault, _headers(reply))
        if isinstance(fault, Busy) and reply.status == 429:
            call.hold(True)
            raise fault
        if dispatch.undoing and reply.status >= 400 and not isinstance(fault, Busy):
            raise faults.Rejected(str(fault), reply.status)
        if isinstance(fault, faults.Rejected) and reply.status >= 400:
            call.step.refuse(as_recorded(reply, await reply.read()), str(fault))
            for tape in call.tapes:
                tape.must_go_live |= tape.has_replayed
        elif isinstance(fault, ServiceDown):
            call.note(fault)
        call.step.fail(str(fault), is_outage=True)


def _headers(reply: aiohttp.ClientResponse) -> dict[str, str]:
    return {name.lower(): value for name, value in reply.headers.items()}


def _is_free(call: LiveCall) -> bool:
    """Whether it asks no model, as an upload or a count of tokens does not."""
    is_counting = "token" in call.request.path.rpartition("/")[2].lower()
    return call.request.method != "POST" or is_counting or not call.model
