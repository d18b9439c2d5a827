"""The relay's HTTP server: it replays each request, refuses it, or sends it on to the provider.

This file imports aiohttp, so it is loaded only once an agent is likely to call a model.
"""

import asyncio
import logging
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import aiohttp
from aiohttp import web

from goldgate.records.errors import BudgetSpent, NoKey, ServiceDown
from goldgate.relay.forwarding import Forwarder, LiveCall
from goldgate.relay.request import CREDENTIAL_HEADERS, CREDENTIAL_PARAMETER, SentRequest
from goldgate.relay.routes import PLACEHOLDER, Route
from goldgate.relay.tape import NOT_RECORDED, Exchange, Tape

if TYPE_CHECKING:
    from goldgate.relay.relay import Interceptor

log = logging.getLogger(__name__)

_TAG = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")
_UPLOAD_URL = "x-goog-upload-url"


class Server:
    """Answers the model calls of one running copy of an agent."""

    def __init__(self, interceptor: "Interceptor", forwarder: Forwarder) -> None:
        self._interceptor, self._relay, self._forwarder = interceptor, interceptor.relay, forwarder
        self._servers: list[web.Server] = []
        self._checked: set[object] = set()  # the kinds of start-up call that have been made live

    def protocol_for(self, variable: str, own: Tape | None) -> Callable[[], asyncio.Protocol]:
        """Return the protocol factory for the port that a base-URL variable leads to.

        If `own` is given, every call to that port is its trial's.
        """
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
            if server not in self._servers:
                self._servers.append(server)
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
            if self._interceptor.is_misrouted():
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
        """Find the trial that made the call, and return the reply."""
        attribution, tag = self._interceptor.attribution, _tag(request)
        if attribution.was_abandoned(tag):
            return _refusal(400, "its trial has been given up")
        url = route.upstream(request.rel_url.raw_path_qs)
        is_fixed = partial(self._relay.fixed.contains, lead_in="")
        sent = SentRequest.over_http(request.method, url, request.headers, content, is_fixed)
        tape = own or attribution.tape_of(sent, tag)
        tapes = [tape] if tape else [each for each in attribution.tapes if each.rerun_alone]
        exchange = self._exchange(sent, request, tape, tapes)
        log.debug("%s: %s", sent.route, "live" if exchange.is_live else "replayed")
        try:
            call = LiveCall(route, request, content, exchange, tapes or [self._interceptor.outside])
            return _with_local_upload_url(await self._reply(call), call)
        finally:
            # The trials in doubt will run again, and should not pay for this a second time.
            if tapes and not exchange.is_attributed and exchange.is_live and exchange.call:
                self._interceptor.paid_for.add([exchange.call])
            exchange.release()

    def _exchange(
        self, sent: SentRequest, request: web.BaseRequest, tape: Tape | None, tapes: list[Tape]
    ) -> Exchange:
        """Return the call's exchange, with its reply if that is recorded.

        It is put on the `tape` of its trial or, if that is not known, on all the possible `tapes`.
        """
        outside = self._interceptor.outside
        is_starting = not tape and not self._interceptor.attribution.has_begun
        exchange = (tape or outside).new_exchange(sent, "start" if is_starting else "agent", tapes)
        keys = _credentials(request)
        exchange.credential = " ".join(keys)
        names_of = self._relay.environment.names_of
        exchange.key = " ".join(name for key in keys for name in names_of(key))
        if tape:
            tape.add(exchange)
        else:
            exchange.is_attributed = False
            for each in tapes:
                if each.replies.serve(exchange):
                    break
            for each in [outside] if is_starting else tapes:
                each.exchanges.append(exchange)
        # An agent may embed its documents as it starts, or in whichever trial first needs them.
        may_be_shared = tape and tape.replies.by_digest and "embed" in sent.route.lower()
        if exchange.is_live and (is_starting or may_be_shared):
            self._relay.shared_replies.serve(exchange)
        return exchange

    async def _reply(self, call: LiveCall) -> web.StreamResponse:
        exchange = call.exchange
        if not (reply := exchange.response):
            return await self._live_reply(call)
        if exchange.delay:
            await asyncio.sleep(exchange.delay)
        replayed = web.Response(status=reply.status, headers=reply.headers, body=reply.content)
        kind = exchange.request.kind, exchange.key
        if exchange.asker != "start" or PLACEHOLDER in exchange.credential or kind in self._checked:
            return replayed
        # No live trial makes a start-up call again, so one of each kind is checked here.
        self._checked.add(kind)
        again = replace(exchange, call=None, response=None)
        return await self._live_reply(replace(call, exchange=again, instead=replayed))

    async def _live_reply(self, call: LiveCall) -> web.StreamResponse:
        """Return the provider's reply, or a refusal if the call must not or cannot be made."""
        exchange, tapes = call.exchange, call.tapes
        for tape in tapes:
            # A file or a conversation that a replayed call seemed to make is the recording's.
            tape.rerun_live |= any(each.pretended_to_create for each in tape.exchanges)
        if any(tape.is_offline or tape.rerun_live for tape in tapes):
            exchange.fail(NOT_RECORDED)
            return _refusal(400, NOT_RECORDED)
        try:
            if PLACEHOLDER in exchange.credential:
                is_private = exchange.request.reads_the_account
                why = "reads the account" if is_private else "no recording holds"
                raise NoKey(
                    f"the agent makes a model call that {why}, and this job has no key for it; "
                    "re-run it with the key"
                )
            if "upgrade" in call.request.headers.get("connection", "").lower():
                return await self._forwarder.forward_websocket(call)
            return await self._forwarder.forward(call)
        except (NoKey, BudgetSpent) as error:
            exchange.fail(str(error))
            for tape in tapes:
                tape.void(error)
            return _refusal(401 if isinstance(error, NoKey) else 400, str(error))
        except ServiceDown as error:  # it has answered 429 for too long
            exchange.fail(str(error), is_outage=True)
            call.note_service_error(error)
            return _refusal(429, str(error))


def _tag(request: web.BaseRequest) -> str | None:
    """Return the trial's tag. A server may have passed on either header, or begun its own trace."""
    given = (request.headers.get(name, "") for name in ("x-goldgate-trial", "traceparent"))
    return next(iter(_TAG.findall(" ".join(given))), None)


def _credentials(request: web.BaseRequest) -> list[str]:
    given = [request.headers.get(name, "") for name in CREDENTIAL_HEADERS]
    given.append(request.query.get(CREDENTIAL_PARAMETER, ""))
    return [each.removeprefix("Bearer ").strip() for each in given if each]


def _with_local_upload_url(response: web.StreamResponse, call: LiveCall) -> web.StreamResponse:
    """Return the response, with any address that it gives for an upload pointed at the relay.

    A replayed address is used up, so the upload has to be replayed too.
    """
    address, origin = response.headers.get(_UPLOAD_URL, ""), call.route.origin
    if address.startswith(f"{origin}/"):
        response.headers[_UPLOAD_URL] = f"http://{call.request.host}{address.removeprefix(origin)}"
    return response


def _refusal(status: int, message: str) -> web.Response:
    error = {"type": "invalid_request_error", "message": f"goldgate: {message}"}
    body = {"type": "error", "error": error}
    return web.json_response(body, status=status, headers={"x-should-retry": "false"})
