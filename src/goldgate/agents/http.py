"""An agent behind a URL, and the command that may start it."""

import asyncio
import contextlib
import json
import re
import socket
import urllib.request
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import aiohttp

from goldgate.agents.connector import Connector
from goldgate.agents.kinds.http_agent import HttpAgent
from goldgate.agents.kinds.kind import AgentRequest, Ask
from goldgate.agents.processes import Crash, Launcher, failure
from goldgate.agents.replies import answer_in_text, answer_of, read_limited
from goldgate.config import variables
from goldgate.config.settings import Command
from goldgate.records.answers import Answer
from goldgate.records.errors import ServiceDown, UsageError
from goldgate.throttle import Busy, Unavailable

_CONNECT_SECONDS = 4.0
_PAUSES_AFTER_DROPS = (0.0, 0.05, 0.3)
_DROPPED = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientPayloadError)
_WEB_PAGE = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)


@contextlib.asynccontextmanager
async def http_agent(launcher: Launcher, agent: HttpAgent) -> AsyncIterator[Ask]:
    async with contextlib.AsyncExitStack() as stack:
        url = agent.url
        if agent.start:
            origin = await stack.enter_async_context(_server(launcher, agent.start, agent.timeout))
            url = origin + re.sub(r"^\w+://[^/]*", "", url)
        url = variables.expand(url, launcher.environment)
        address = urlsplit(url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise UsageError("the agent's url must start with http:// or https://")
        direct = agent.start or urllib.request.proxy_bypass(address.hostname)
        session = aiohttp.ClientSession(
            headers=variables.expand(agent.headers, launcher.environment),
            connector=Connector(),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),  # a cookie would carry one trial into the next
            proxy=None if direct else urllib.request.getproxies().get(address.scheme),
        )
        await stack.enter_async_context(session)
        yield lambda request: _post(session, url, request)


async def _post(session: aiohttp.ClientSession, url: str, request: AgentRequest) -> Answer:
    for pause in _PAUSES_AFTER_DROPS:
        await asyncio.sleep(pause)
        try:
            async with session.post(
                url, json=request.as_json(), headers=request.headers
            ) as response:
                return _answer_in(response, await read_limited(response.content.read))
        except aiohttp.ClientResponseError as error:  # its text holds the URL, which may hold a key
            raise Unavailable(f"{type(error).__name__}: {error.message}") from None
        except aiohttp.ClientError as error:
            if isinstance(error, aiohttp.ClientConnectorError) or not isinstance(error, _DROPPED):
                raise Unavailable(str(error).replace(url, "its url")) from None
    # A simple server does this when its handler raises, so it is this case's crash.
    raise Crash("the server closed the connection without an answer")


def _answer_in(response: aiohttp.ClientResponse, text: str) -> Answer:
    _check_status(response, text)
    if _WEB_PAGE.match(text):
        raise Unavailable("it sent a web page in place of an answer")
    try:
        reply = json.loads(text)
    except (ValueError, RecursionError):
        if response.content_type == "application/json":
            raise Crash("the reply is not valid JSON") from None
        return answer_in_text(text)
    is_text = response.content_type != "application/json" and not isinstance(reply, dict)
    return answer_in_text(text) if is_text else answer_of(reply)


def _check_status(response: aiohttp.ClientResponse, text: str) -> None:
    status = f"HTTP {response.status}"
    if response.status in (429, 529):
        raise Busy(status, response.headers)
    if response.status in (408, 502, 503, 504):
        raise Unavailable(status)
    if response.status == 401:
        raise ServiceDown(f"the agent refused the request ({status}); check its `headers`")
    if response.status >= 300:
        said = "" if _WEB_PAGE.match(text) else " ".join(text.split())[:300]
        raise Crash(f"{status}: {said}" if said else status)


@contextlib.asynccontextmanager
async def _server(launcher: Launcher, command: Command, timeout: float) -> AsyncIterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = launcher.arguments(command, PORT=str(port))
    async with launcher.start(arguments, talks=False, PORT=str(port)) as (process, tail):
        patience = max(timeout, 30.0)
        deadline = asyncio.get_running_loop().time() + patience
        while not (host := await _listening(port)):
            # Status 0 is a server that went into the background.
            if process.returncode:
                raise Crash(f"`start` ended with {await failure(process, tail)}")
            if asyncio.get_running_loop().time() > deadline:
                raise ServiceDown(
                    f"`start` did not listen on $PORT within {patience:g} s; "
                    f"make the server read $PORT. It said: {await tail.last_lines()}"
                )
            await asyncio.sleep(0.03)
        yield f"http://{host}:{port}"


async def _listening(port: int) -> str | None:
    for host in ("127.0.0.1", "[::1]"):  # Node resolves "localhost" to the second
        with contextlib.suppress(OSError):
            _, writer = await asyncio.open_connection(host.strip("[]"), port)
            writer.close()
            return host
    return None
