"""Sending a model call on to its provider, and the reply back to the agent as it comes.

The call waits for the budget and the rate limit, gets its cache marks, and is charged for.
"""

import asyncio
import re
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial

import aiohttp
import msgspec
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from goldgate.dialects.loose import Data, at, count
from goldgate.dialects.messages import Message
from goldgate.llm import faults
from goldgate.llm.dispatch import Api, Dispatch, ModelState, ReplyRestorer
from goldgate.llm.endpoint import Models
from goldgate.llm.ledger import Bill
from goldgate.records.answers import Usage
from goldgate.records.errors import ServiceDown
from goldgate.records.report import Stage
from goldgate.relay.routes import Route
from goldgate.relay.tape import Exchange, Tape
from goldgate.store.sealing import Response
from goldgate.throttle import Busy, Postponed, Throttle

_AT_ONCE = 1024  # the agent decides, until the provider pushes back
_NOTICEABLE = 0.25  # seconds for which a call is held back
_IDLE_SECONDS = 4.0  # under the 5 s after which many servers close a connection
_OUTPUT_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_APIS: dict[str, Api] = {"messages": "messages", "completions": "chat"}  # by the end of the path
_MODEL_IN_A_FORM = re.compile(rb'; name="model"\r\n\r\n([!-~]{1,200})\r\n')

_OF_ONE_HOP = ("connection", "keep-alive", "transfer-encoding", "te", "upgrade", "content-length")
_NOT_SENT_ON = (*_OF_ONE_HOP, "host", "expect", "accept-encoding", "x-goldgate-trial")
_NOT_SENT_BACK = (*_OF_ONE_HOP, "content-encoding")  # it arrives here unpacked
_OF_THE_ACCOUNT = (
    "set-cookie",
    "anthropic-organization-id",
    "openai-organization",
    "openai-project",
)

_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


@dataclass
class LiveCall:
    """An HTTP request of the agent's that may go to the provider."""

    route: Route
    request: web.BaseRequest
    content: bytes
    exchange: Exchange
    tapes: list[Tape]  # its trial's, or those of all the trials whose it may be
    instead: web.Response | None = None  # what the agent gets if the model answers
    is_waiting: bool = False  # goldgate is holding it back
    is_charged: bool = False

    @property
    def service(self) -> str:
        model, host = self.exchange.request.model, self.route.origin.partition("//")[2]
        return f"`{model}` at {host}" if model else host

    @property
    def model(self) -> str | None:
        """The model that it asks for, even in a form upload such as a transcription."""
        in_form = None if self.exchange.request.model else _MODEL_IN_A_FORM.search(self.content)
        return in_form[1].decode() if in_form else self.exchange.request.model

    @property
    def url(self) -> str:
        return self.route.upstream(self.request.rel_url.raw_path)

    @property
    def is_free(self) -> bool:
        """Whether it asks no model, as an upload or a count of tokens does not."""
        is_counting = "token" in self.request.path.rpartition("/")[2].lower()
        return self.request.method != "POST" or is_counting or not self.model

    def set_waiting(self, is_waiting: bool) -> None:
        for tape in self.tapes:
            tape.delays.change(is_waiting - self.is_waiting)
        self.is_waiting = is_waiting

    def note_service_error(self, error: ServiceDown) -> None:
        for tape in self.tapes:
            tape.service_error = error


class Forwarder:
    """Forwards one agent's calls, by the proxy and certificates that it would have used."""

    def __init__(self, models: Models, stage: Stage, *, may_mark: bool) -> None:
        """With `may_mark`, it adds cache marks to requests that have none."""
        self._models, self._ledger = models, models.ledger
        self._stage, self._may_mark = stage, may_mark
        self._throttles: dict[str, Throttle] = {}  # by service
        self._trust = cache(_ssl_context)
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(),  # the agent keeps its own
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Content-Type", "Accept"),
            max_field_size=65536,
        )

    async def close(self) -> None:
        await self._client.close()

    async def forward(self, call: LiveCall) -> web.StreamResponse:
        """Return the provider's reply, waiting out any rate limit.

        Raises BudgetSpent, ServiceDown for a rate limit that lasts, and connection errors.
        """
        exchange, service, arrived = call.exchange, call.service, time.monotonic()
        if service not in self._throttles:
            self._throttles[service] = Throttle(service, start=_AT_ONCE, most=_AT_ONCE)
        if len(call.tapes) == 1:
            call.tapes[0].charge()
        dispatch = self._dispatch(call)
        call.set_waiting(True)
        try:
            return await self._throttles[service].call(lambda: self._attempt(call, dispatch))
        except asyncio.CancelledError:
            # If the agent's own time-out ran while the call waited here, the trial is run again.
            was_delayed = not exchange.response and exchange.began - arrived > _NOTICEABLE
            if call.is_waiting or was_delayed:
                kind = Busy if dispatch.is_limited else Postponed
                for tape in call.tapes:
                    tape.void(kind("the agent gave up on a call that goldgate held back"))
            exchange.finish(whole=False)
            raise
        finally:
            call.set_waiting(False)
            exchange.was_delayed = exchange.began - arrived > _NOTICEABLE

    async def forward_websocket(self, call: LiveCall) -> web.StreamResponse:
        """Pass a WebSocket through both ways. It has no one reply to record or to price."""
        route, request, exchange = call.route, call.request, call.exchange
        self._ledger.check_cost()
        exchange.is_websocket, exchange.call = True, exchange.record()
        self._ledger.record_unseen(self._stage, exchange.request.model)
        own = [name.lower() for name in request.headers if name.lower().startswith("sec-websocket")]
        offered = request.headers.get("sec-websocket-protocol", "").replace(",", " ").split()
        try:
            far = await self._client.ws_connect(
                URL(route.upstream(request.rel_url.raw_path_qs), encoded=True),
                headers=_without(request.headers, (*_NOT_SENT_ON, *own)),
                protocols=offered,
                proxy=route.proxy,
                ssl=self._trust(route.certificates),
                max_msg_size=0,
            )
        except aiohttp.WSServerHandshakeError as error:
            return web.Response(status=error.status)
        async with far:
            near = web.WebSocketResponse(protocols=[far.protocol or ""], max_msg_size=0)
            await near.prepare(request)
            await asyncio.gather(_pump(near, far), _pump(far, near))
        return near

    def _dispatch(self, call: LiveCall) -> Dispatch:
        sent, states = call.exchange.request, self._models.relayed
        body = sent.body if isinstance(sent.body, dict) else {}
        key = self._stage, call.service, call.is_free
        if key not in states:
            states[key] = ModelState(sent.model or "")
        api = _APIS.get(call.request.path.rpartition("/")[2], "other")
        caller = min((tape.caller for tape in call.tapes), key=lambda each: each.began)
        return Dispatch(states[key], body, call.content, api, caller, may_mark=self._may_mark)

    async def _attempt(self, call: LiveCall, dispatch: Dispatch) -> web.StreamResponse:
        """Reserve the call's cost in the budget, and send it when its turn comes."""
        sent = call.exchange.request
        cap = count(sent.parsed.options, *_OUTPUT_CAPS, "generationConfig.maxOutputTokens") or None
        async with self._ledger.call(self._stage, sent.model, dispatch.tokens, cap, call.url):
            return await dispatch.attempt(partial(self._send, call, dispatch))

    async def _send(self, call: LiveCall, dispatch: Dispatch, body: Data) -> web.StreamResponse:
        exchange, restorer = call.exchange, dispatch.restorer
        content = msgspec.json.encode(body) if restorer else call.content
        call.set_waiting(False)
        exchange.began, exchange.charge = time.monotonic(), partial(self._charge, call, dispatch)
        try:
            async with await self._request(call, content) as reply:
                if reply.status >= 300:
                    exchange.charge = None
                    await _note_error(call, reply, dispatch)
                    return await _pass_back(reply, call, None)
                dispatch.begin(_lower_case(reply.headers))
                if call.instead is None:
                    return await _pass_back(reply, call, restorer)
                await _read_whole(reply, exchange, restorer)
                return call.instead
        except (aiohttp.ClientError, OSError) as error:
            if call.request.transport and not call.request.transport.is_closing():
                cause = type(error).__name__
                exchange.fail(f"the connection to {call.service} failed: {cause}", is_outage=True)
                exchange.charge = exchange.charge if exchange.response else None
            exchange.finish(whole=False)
            raise
        except asyncio.CancelledError:
            exchange.finish(whole=False)
            raise
        finally:
            if exchange.charge:  # the provider bills a call that nobody waited for, too
                exchange.charge(exchange.request.model, None, None)

    async def _request(self, call: LiveCall, content: bytes) -> aiohttp.ClientResponse:
        route, request = call.route, call.request
        return await self._client.request(
            request.method,
            URL(route.upstream(request.rel_url.raw_path_qs), encoded=True),
            headers=_without(request.headers, _NOT_SENT_ON),
            data=content or None,
            allow_redirects=False,
            proxy=route.proxy,
            ssl=self._trust(route.certificates),
        )

    def _charge(
        self,
        call: LiveCall,
        dispatch: Dispatch,
        model: str | None,
        usage: Usage | None,
        message: Message | None,
    ) -> Bill | None:
        """Enter the call in the ledger, once, and return its bill. None if it costs nothing."""
        sent = call.exchange.request
        # Work that is left to the background is charged when a later call fetches it.
        is_put_off = call.request.method != "POST" or at(sent.body, "background")
        if call.is_charged or (not usage and (is_put_off or (call.is_free and not message))):
            return None
        model = model or call.model
        call.is_charged = True
        # A service may answer under a name of its own for the model, which has no price.
        tokens, prices = dispatch.end(usage, message), self._ledger.prices
        names = (name for name in (model, sent.model) if name)
        priced = (name for name in names if prices.known(name, Usage(), call.url) is not None)
        return self._ledger.record(self._stage, next(priced, model), tokens, call.url)


async def _note_error(call: LiveCall, reply: aiohttp.ClientResponse, dispatch: Dispatch) -> None:
    """End the exchange with the provider's error, which is then the agent's to deal with.

    Raises Busy for a rate limit, and Rejected for what goldgate's additions may have caused. In
    both cases the call is sent again.
    """
    fault: Exception = faults.from_status(
        reply.status,
        reply.headers,
        await reply.read(),
        service=call.service,
        credentials=call.exchange.key or "the agent's key",
    )
    fault = dispatch.note_error(fault, _lower_case(reply.headers))
    if isinstance(fault, Busy) and reply.status == 429:
        call.set_waiting(True)
        raise fault
    if dispatch.restorer and reply.status >= 400 and not isinstance(fault, Busy):
        raise faults.Rejected(str(fault), reply.status)
    if isinstance(fault, faults.Rejected) and reply.status >= 400:
        call.exchange.refuse(_as_recorded(reply, await reply.read()), str(fault))
        for tape in call.tapes:
            tape.rerun_live |= tape.has_replayed
    elif isinstance(fault, ServiceDown):
        call.note_service_error(fault)
    call.exchange.fail(str(fault), is_outage=True)


async def _pass_back(
    reply: aiohttp.ClientResponse, call: LiveCall, restorer: ReplyRestorer | None
) -> web.StreamResponse:
    """Return the agent's response. The exchange is finished before the agent can see its end."""
    exchange, origin = call.exchange, call.route.origin
    headers = _without(reply.headers, _NOT_SENT_BACK)
    if headers.get("location", "").startswith(f"{origin}/"):
        headers["location"] = headers["location"].removeprefix(origin)
    is_document = reply.content_type == "application/json" and reply.content_length
    if is_document or reply.content.is_eof():
        content = await _read_whole(reply, exchange, restorer)
        return web.Response(status=reply.status, headers=headers, body=content)
    exchange.response = _as_recorded(reply, b"")
    response = web.StreamResponse(status=reply.status, headers=headers)
    await response.prepare(call.request)
    chunks = reply.content.iter_any()
    async for chunk in restorer.stream(chunks) if restorer else chunks:
        exchange.chunks.append(chunk)
        await response.write(chunk)
    exchange.finish(whole=True)
    return response


async def _read_whole(
    reply: aiohttp.ClientResponse, exchange: Exchange, restorer: ReplyRestorer | None
) -> bytes:
    """Finish the exchange with the whole reply, and return the content that the agent gets."""
    exchange.response = _as_recorded(reply, b"")
    content = restorer.whole(await reply.read()) if restorer else await reply.read()
    exchange.chunks = [content]
    exchange.finish(whole=True)
    return content


def _as_recorded(reply: aiohttp.ClientResponse, content: bytes) -> Response:
    headers = _without(reply.headers, (*_NOT_SENT_BACK, *_OF_THE_ACCOUNT))
    return Response(reply.status, {name.lower(): headers[name] for name in headers}, content)


async def _pump(source: _Socket, sink: _Socket) -> None:
    async for message in source:
        if message.type == aiohttp.WSMsgType.TEXT:
            await sink.send_str(message.data)
        elif message.type == aiohttp.WSMsgType.BINARY:
            await sink.send_bytes(message.data)
    await sink.close(code=source.close_code or aiohttp.WSCloseCode.OK)


def _without(headers: Mapping[str, str], names: tuple[str, ...]) -> CIMultiDict[str]:
    return CIMultiDict(
        (name, value) for name, value in headers.items() if name.lower() not in names
    )


def _lower_case(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


def _ssl_context(certificates: frozenset[str] | None) -> ssl.SSLContext | bool:
    """Return aiohttp's `ssl` argument for a route's certificates."""
    if certificates is None:
        return False
    if not (files := certificates - {ssl.get_default_verify_paths().cafile}):
        return True
    context = ssl.create_default_context()
    for file in files:
        try:
            context.load_verify_locations(file)
        except OSError:  # then the agent could not have used it either
            continue
    return context
