"""What the relay does with one HTTP request: replay it, refuse it, or send it on."""

import asyncio
import logging
import re
from collections.abc import Callable
from functools import partial

import aiohttp
import msgspec
from aiohttp import web

from goldgate.records.errors import BudgetSpent, NoKey, ServiceDown
from goldgate.relay import held
from goldgate.relay.crediting import Crediting
from goldgate.relay.keys import PLACEHOLDER, credentials
from goldgate.relay.live import LiveCall, Pacing
from goldgate.relay.relaying import Relay
from goldgate.relay.routes import Route
from goldgate.relay.sent import Sent
from goldgate.relay.steps import Step, content_of
from goldgate.relay.stored_replies import Spares
from goldgate.relay.tape import Tape

log = logging.getLogger(__name__)

_GIVES_CREDENTIALS = re.compile(r"oauth|/token\b|secret|api_keys|auth_tokens|/sessions$")
_TAG = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")


class Handling:
    def __init__(
        self, relay: Relay, pacing: Pacing, crediting: Crediting, spares: Spares, rest: Tape
    ) -> None:
        """`rest` takes the faults of calls that belong to no trial."""
        self._around, self._hindsight, self._pacing = relay.around, relay.hindsight, pacing
        self._crediting, self._spares, self._rest = crediting, spares, rest
        self._files_with = relay.files_with
        self._servers: list[web.Server] = []

    def server(self, route: Route, own: Tape | None) -> Callable[[], asyncio.Protocol]:
        """For one port. Every call to it is `own`'s, if that is given."""
        self._servers = [each for each in self._servers if each.connections]
        server = web.Server(
            partial(self._handle, route, own),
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
        self, route: Route, own: Tape | None, request: web.BaseRequest
    ) -> web.StreamResponse:
        try:
            return await self._answer(route, own, request)
        except (aiohttp.ClientError, OSError):
            # The agent sees a broken connection, as it would have without the relay.
            if request.transport:
                request.transport.abort()
            raise asyncio.CancelledError from None

    async def _answer(
        self, route: Route, own: Tape | None, request: web.BaseRequest
    ) -> web.StreamResponse:
        if request.headers.get("expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        content, tag = await request.content.read(), self._tag(request)
        url = route.upstream(request.rel_url.raw_path_qs)
        keys = credentials(request.headers, request.query)
        has_key = any(key == PLACEHOLDER or self._around.names_of(key) for key in keys)
        sent = Sent.over_http(
            request.method, url, request.headers, content, self._files_with, has_key
        )
        if self._crediting.was_abandoned(tag):
            return _refusal(400, "its trial has been given up")
        if _GIVES_CREDENTIALS.search(request.path) and not sent.asked.messages:
            return await self._pacing.pass_unseen(route, request, content)
        tape = own or self._crediting.credit(sent, tag)
        tapes = [tape] if tape else [each for each in self._crediting.tapes if each.in_doubt]
        step = tape.begin(sent) if tape else self._uncredited(sent, tapes)
        if not step.call and (step.asker == "start" or (tape and tape.recordings.calls)):
            self._hindsight.serve(step)
        log.debug("%s: %s", sent.route, "replayed" if step.call else "live")
        if step.call:
            headers = {"content-type": step.call.content_type}
            return web.Response(body=content_of(step.call), headers=headers)
        try:
            return await self._live(route, request, content, step, tapes or [self._rest])
        finally:
            if not tape and tapes:
                self._spares.add(step)

    def _tag(self, request: web.BaseRequest) -> str | None:
        """A server may have passed on either header, or begun a trace of its own."""
        given = (request.headers.get(name, "") for name in ("x-goldgate-trial", "traceparent"))
        return next(iter(_TAG.findall(" ".join(given))), None)

    def _uncredited(self, sent: Sent, doubted: list[Tape]) -> Step:
        """The trials in doubt go on, so that what they pay for serves when they are run again."""
        if not self._crediting.has_begun:
            return self._rest.begin(sent, "start")
        step = (doubted[0] if doubted else self._rest).step(sent)
        if holder := next((tape for tape in doubted if tape.recordings.serve(step)), None):
            holder.steps.append(step)
        return step

    async def _live(
        self, route: Route, request: web.BaseRequest, content: bytes, step: Step, tapes: list[Tape]
    ) -> web.StreamResponse:
        keys = list(credentials(request.headers, request.query))
        step.key = " ".join(name for key in keys for name in self._around.names_of(key))
        earlier = [each for tape in tapes for each in tape.steps]
        try:
            if PLACEHOLDER in keys:
                raise NoKey(
                    "the agent makes a model call that no recording holds, and this job has no "
                    "key for it; re-run it with the key"
                )
            if held.leans_on_replay(step.sent, earlier):
                for tape in tapes:
                    tape.must_go_live = True
                return _refusal(400, "the trial will be run again without replay")
            if "upgrade" in request.headers.get("connection", "").lower():
                return await self._pacing.join(route, request, step, tapes)
            if isinstance(step.sent.body, dict) and not all(each.is_live for each in earlier):
                body = held.unfolded(step.sent, msgspec.json.decode(content), earlier)
                content = msgspec.json.encode(body) if body else content
            return await self._pacing.call(LiveCall(route, request, content, step, tapes))
        except (NoKey, BudgetSpent) as error:
            step.fail(str(error))
            for tape in tapes:
                tape.fault = tape.fault or error
            return _refusal(401 if isinstance(error, NoKey) else 400, str(error))
        except ServiceDown as error:  # it has answered 429 for too long
            step.fail(str(error))
            for tape in tapes:
                tape.refusal = error
            return _refusal(429, str(error))


def _refusal(status: int, message: str) -> web.Response:
    error = {"type": "invalid_request_error", "message": f"goldgate: {message}"}
    body = {"type": "error", "error": error}
    return web.json_response(body, status=status, headers={"x-should-retry": "false"})
