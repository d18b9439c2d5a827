"""Sending a call on to its provider, and the reply back as it comes."""

import asyncio
import ssl
from collections.abc import Mapping
from functools import cache

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from goldgate.llm.dispatch import Undoing
from goldgate.relay.routes import Route
from goldgate.relay.steps import Step
from goldgate.store.sealing import Response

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
    undoing: Undoing | None,
) -> web.StreamResponse:
    """The step is finished before the agent can see the end of the reply."""
    headers = _less(reply.headers, _NOT_SENT_BACK)
    if headers.get("location", "").startswith(f"{route.origin}/"):
        headers["location"] = headers["location"].removeprefix(route.origin)
    step.response = as_recorded(reply, b"")
    if reply.content.is_eof() or (
        reply.content_type == "application/json" and reply.content_length
    ):
        content = undoing.whole(await reply.read()) if undoing else await reply.read()
        step.chunks.append(content)
        step.finish(whole=True)
        return web.Response(status=reply.status, headers=headers, body=content)
    response = web.StreamResponse(status=reply.status, headers=headers)
    await response.prepare(request)
    chunks = reply.content.iter_any()
    async for chunk in undoing.stream(chunks) if undoing else chunks:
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
