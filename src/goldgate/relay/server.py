"""Sending a call on to its provider, and the reply back as it comes."""

import asyncio
import logging
import re
import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING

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
from goldgate.records.errors import BudgetSpent, NoKey, ServiceDown
from goldgate.records.report import Stage
from goldgate.relay.request import CREDENTIAL_HEADERS, CREDENTIAL_PARAMETER, Sent
from goldgate.relay.routes import PLACEHOLDER, Route
from goldgate.relay.tape import NOT_RECORDED, Step, Tape
from goldgate.store.sealing import Response
from goldgate.throttle import Busy, Postponed, Throttle

if TYPE_CHECKING:
    from goldgate.relay.relay import Tap

_OF_ONE_HOP = ("connection", "keep-alive", "transfer-encoding", "te", "upgrade", "content-length")
_NOT_SENT_ON = (*_OF_ONE_HOP, "host", "expect", "accept-encoding", "x-goldgate-trial")
_NOT_SENT_BACK = (*_OF_ONE_HOP, "content-encoding")  # it arrives here unpacked
_OF_THE_ACCOUNT = (
    "set-cookie",
    "anthropic-organization-id",
    "openai-organization",
    "openai-project",
)
_IDLE_SECONDS = 4.0  # under the 5 s after which many servers close a connection


class Upstream:
    """It connects as the agent would have: by the same proxy, trusting the same certificates."""

    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(),  # the agent keeps its own
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Content-Type", "Accept"),
            max_field_size=65536,
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self, route: Route, request: web.BaseRequest, content: bytes
    ) -> aiohttp.ClientResponse:
        return await self._session.request(
            request.method,
            URL(route.upstream(request.rel_url.raw_path_qs), encoded=True),
            headers=_less(request.headers, _NOT_SENT_ON),
            data=content or None,
            allow_redirects=False,
            proxy=route.proxy,
            ssl=_trust(route.certificates),
        )

    async def join(self, route: Route, request: web.BaseRequest) -> web.StreamResponse:
        """A WebSocket, passed through both ways."""
        own = [name.lower() for name in request.headers if name.lower().startswith("sec-websocket")]
        offered = request.headers.get("sec-websocket-protocol", "").replace(",", " ").split()
        try:
            far = await self._session.ws_connect(
                URL(route.upstream(request.rel_url.raw_path_qs), encoded=True),
                headers=_less(request.headers, (*_NOT_SENT_ON, *own)),
                protocols=offered,
                proxy=route.proxy,
                ssl=_trust(route.certificates),
                max_msg_size=0,
            )
        except aiohttp.WSServerHandshakeError as error:
            return web.Response(status=error.status)
        async with far:
            near = web.WebSocketResponse(protocols=[far.protocol or ""], max_msg_size=0)
            await near.prepare(request)
            await asyncio.gather(_pump(near, far), _pump(far, near))
        return near


async def pass_back(
    reply: aiohttp.ClientResponse,
    request: web.BaseRequest,
    route: Route,
    step: Step,
    restorer: ReplyRestorer | None,
) -> web.StreamResponse:
    """The step is finished before the agent can see the end of the reply."""
    headers = _less(reply.headers, _NOT_SENT_BACK)
    if headers.get("location", "").startswith(f"{route.origin}/"):
        headers["location"] = headers["location"].removeprefix(route.origin)
    step.response = as_recorded(reply, b"")
    if reply.content.is_eof() or (
        reply.content_type == "application/json" and reply.content_length
    ):
        content = restorer.whole(await reply.read()) if restorer else await reply.read()
        step.chunks.append(content)
        step.finish(whole=True)
        return web.Response(status=reply.status, headers=headers, body=content)
    response = web.StreamResponse(status=reply.status, headers=headers)
    await response.prepare(request)
    chunks = reply.content.iter_any()
    async for chunk in restorer.stream(chunks) if restorer else chunks:
        step.chunks.append(chunk)
        await response.write(chunk)
    step.finish(whole=True)
    return response


def as_recorded(reply: aiohttp.ClientResponse, content: bytes) -> Response:
    headers = _less(reply.headers, (*_NOT_SENT_BACK, *_OF_THE_ACCOUNT))
    return Response(reply.status, {name.lower(): headers[name] for name in headers}, content)


_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


async def _pump(source: _Socket, sink: _Socket) -> None:
    async for message in source:
        if message.type == aiohttp.WSMsgType.TEXT:
            await sink.send_str(message.data)
        elif message.type == aiohttp.WSMsgType.BINARY:
            await sink.send_bytes(message.data)
    await sink.close(code=source.close_code or aiohttp.WSCloseCode.OK)


def _less(headers: Mapping[str, str], names: tuple[str, ...]) -> CIMultiDict[str]:
    return CIMultiDict(
        (name, value) for name, value in headers.items() if name.lower() not in names
    )


@cache
def _trust(certificates: frozenset[str] | None) -> ssl.SSLContext | bool:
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


# A call that goes to the model: within the budget, at the lowest price, and charged for.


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
            dispatchers[key] = ModelState(sent.model or "")
        api = _APIS.get(call.request.path.rpartition("/")[2], "other")
        whose = min((tape.whose for tape in call.tapes), key=lambda each: each.began)
        return Dispatch(dispatchers[key], body, call.content, api, whose, may_mark=self._may_mark)

    async def _attempt(self, call: LiveCall, dispatch: Dispatch) -> web.StreamResponse:
        sent = call.step.sent
        cap = count(sent.asked.options, *_CAPS, "generationConfig.maxOutputTokens") or None
        async with self._ledger.call(self._stage, sent.model, dispatch.tokens, cap, call.url):
            return await dispatch.attempt(partial(self._send, call, dispatch))

    async def _send(self, call: LiveCall, dispatch: Dispatch, body: Data) -> web.StreamResponse:
        step, restorer = call.step, dispatch.restorer
        content = msgspec.json.encode(body) if restorer else call.content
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
                    return await pass_back(reply, call.request, call.route, step, restorer)
                content = restorer.whole(await reply.read()) if restorer else await reply.read()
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
        said: Message | None,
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
        fault = dispatch.note_error(fault, _headers(reply))
        if isinstance(fault, Busy) and reply.status == 429:
            call.hold(True)
            raise fault
        if dispatch.restorer and reply.status >= 400 and not isinstance(fault, Busy):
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


# What the relay does with one HTTP request: replay it, refuse it, or send it on.


log = logging.getLogger(__name__)

_TAG = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")
_UPLOAD_URL = "x-goog-upload-url"


class Handling:
    def __init__(self, tap: "Tap", pacing: Pacing) -> None:
        self._tap, self._relay, self._pacing = tap, tap.relay, pacing
        self._servers: list[web.Server] = []
        self._checked: set[object] = set()

    def server(self, variable: str, own: Tape | None) -> Callable[[], asyncio.Protocol]:
        """For the port that a variable leads to. Every call to it is `own`'s, if that is given."""
        self._servers = [each for each in self._servers if each.connections]
        server = web.Server(
            partial(self._handle, variable, own),
            handler_cancellation=True,  # so that the provider stops when the agent does
            access_log=None,
            logger=log,
            auto_decompress=False,
            max_line_size=65536,
            max_field_size=65536,
        )

        def connection() -> asyncio.Protocol:
            self._servers += [] if server in self._servers else [server]
            return server()

        return connection

    async def close(self) -> None:
        for server in self._servers:
            for connection in server.connections:
                if connection.transport:
                    connection.transport.abort()
        await asyncio.sleep(0)  # for the calls in flight to be cancelled, and entered in the ledger

    async def _handle(
        self, variable: str, own: Tape | None, request: web.BaseRequest
    ) -> web.StreamResponse:
        try:
            if request.headers.get("expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            content = await request.content.read()
            if self._tap.is_misrouted():
                return _refusal(400, "the agent will be started again")
            return await self._answer(self._relay.routes.relayed[variable], own, request, content)
        except (aiohttp.ClientError, OSError):
            # The agent sees a broken connection, as it would have without the relay.
            if request.transport:
                request.transport.abort()
            raise asyncio.CancelledError from None

    async def _answer(
        self, route: Route, own: Tape | None, request: web.BaseRequest, content: bytes
    ) -> web.StreamResponse:
        crediting, tag = self._tap.crediting, _tag(request)
        url = route.upstream(request.rel_url.raw_path_qs)
        is_fixed = partial(self._relay.fixed.holds, lead_in="")
        sent = Sent.over_http(request.method, url, request.headers, content, is_fixed)
        if crediting.was_abandoned(tag):
            return _refusal(400, "its trial has been given up")
        tape = own or crediting.credit(sent, tag)
        tapes = [tape] if tape else [each for each in crediting.tapes if each.in_doubt]
        step = self._step(sent, request, tape, tapes)
        log.debug("%s: %s", sent.route, "live" if step.is_live else "replayed")
        try:
            call = LiveCall(route, request, content, step, tapes or [self._tap.rest])
            return _leading_back(await self._reply(call), call)
        finally:
            if not step.is_credited and tapes and step.is_live and step.call:
                self._tap.paid_for.add([step.call])
            step.release()

    async def _reply(self, call: LiveCall) -> web.StreamResponse:
        step = call.step
        if reply := step.response:
            if step.delay:
                await asyncio.sleep(step.delay)
            replayed = web.Response(status=reply.status, headers=reply.headers, body=reply.content)
            kind = step.sent.kind, step.key
            if step.asker != "start" or PLACEHOLDER in step.credential or kind in self._checked:
                return replayed
            # No live trial makes a start-up call again, so one of each kind is checked here.
            self._checked.add(kind)
            call.step, call.instead = replace(step, call=None, response=None), replayed
        return await self._live(call)

    def _step(
        self, sent: Sent, request: web.BaseRequest, tape: Tape | None, tapes: list[Tape]
    ) -> Step:
        """The call, entered on each tape whose it may be, with its reply if that is recorded."""
        rest, is_starting = self._tap.rest, not tape and not self._tap.crediting.has_begun
        step = (tape or rest).step(sent, "start" if is_starting else "agent", tapes)
        given = [request.headers.get(name, "") for name in CREDENTIAL_HEADERS]
        given.append(request.query.get(CREDENTIAL_PARAMETER, ""))
        keys = [each.removeprefix("Bearer ").strip() for each in given if each]
        step.credential = " ".join(keys)
        step.key = " ".join(name for key in keys for name in self._relay.around.names_of(key))
        if tape:
            tape.enter(step)
        else:  # the trials in doubt go on, so that what they pay for serves when they run again
            step.is_credited = False
            any(each.replies.serve(step) for each in tapes)
            for each in tapes or [rest] * is_starting:
                each.steps.append(step)
        may_be_cached = tape and tape.replies.by_digest and "embed" in sent.route.lower()
        if step.is_live and (is_starting or may_be_cached):
            self._relay.shared.serve(step)
        return step

    async def _live(self, call: LiveCall) -> web.StreamResponse:
        step, tapes = call.step, call.tapes
        for tape in tapes:
            # A file or a conversation that a replayed call seemed to make is the recording's.
            tape.must_go_live |= any(each.made_something for each in tape.steps)
        if any(tape.is_offline or tape.must_go_live for tape in tapes):
            step.fail(NOT_RECORDED)
            return _refusal(400, NOT_RECORDED)
        try:
            if PLACEHOLDER in step.credential:
                why = "reads the account" if step.sent.reads_the_account else "no recording holds"
                raise NoKey(
                    f"the agent makes a model call that {why}, and this job has no key for it; "
                    "re-run it with the key"
                )
            if "upgrade" in call.request.headers.get("connection", "").lower():
                return await self._pacing.join(call)
            return await self._pacing.call(call)
        except (NoKey, BudgetSpent) as error:
            step.fail(str(error))
            for tape in tapes:
                tape.fault = tape.fault or error
            return _refusal(401 if isinstance(error, NoKey) else 400, str(error))
        except ServiceDown as error:  # it has answered 429 for too long
            step.fail(str(error), is_outage=True)
            call.note(error)
            return _refusal(429, str(error))


def _leading_back(response: web.StreamResponse, call: LiveCall) -> web.StreamResponse:
    """Gemini says where to send a file. That must be here too, as a replayed address is used up."""
    address, origin = response.headers.get(_UPLOAD_URL, ""), call.route.origin
    if address.startswith(f"{origin}/"):
        response.headers[_UPLOAD_URL] = f"http://{call.request.host}{address.removeprefix(origin)}"
    return response


def _tag(request: web.BaseRequest) -> str | None:
    """A server may have passed on either header, or begun a trace of its own."""
    given = (request.headers.get(name, "") for name in ("x-goldgate-trial", "traceparent"))
    return next(iter(_TAG.findall(" ".join(given))), None)


def _refusal(status: int, message: str) -> web.Response:
    error = {"type": "invalid_request_error", "message": f"goldgate: {message}"}
    body = {"type": "error", "error": error}
    return web.json_response(body, status=status, headers={"x-should-retry": "false"})
