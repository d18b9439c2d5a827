"""Asking an agent that is behind a URL."""

import asyncio
import contextlib
import ipaddress
import re
import urllib.request
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from goldgate.agents.connector import Connector
from goldgate.agents.http_reply import answer_in
from goldgate.agents.http_request import APIS, filled, values_of
from goldgate.agents.kinds.http_agent import HttpAgent
from goldgate.agents.kinds.kind import AgentRequest, Ask
from goldgate.agents.processes import Crash, Launcher, Output
from goldgate.agents.started_server import started_server
from goldgate.config import variables
from goldgate.records.answers import Answer
from goldgate.records.cases import as_text
from goldgate.records.errors import UsageError
from goldgate.throttle import Unavailable

_CONNECT_SECONDS = 4.0
_PAUSES_AFTER_DROPS = (0.0, 0.05, 0.3)
_DROPPED = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientPayloadError)


@contextlib.asynccontextmanager
async def http_agent(launcher: Launcher, agent: HttpAgent) -> AsyncIterator[Ask]:
    async with contextlib.AsyncExitStack() as stack:
        url, output = agent.url, None
        if agent.start:
            starting = started_server(launcher, agent.start, agent.timeout)
            origin, output = await stack.enter_async_context(starting)
            url = origin + re.sub(r"^\w+://[^/]*", "", url)
        connector = await stack.enter_async_context(Connector())
        yield _Client(agent, url, launcher.environment, connector, output).ask


class _Client:
    def __init__(
        self,
        agent: HttpAgent,
        url: str,
        environment: Mapping[str, str],
        connector: aiohttp.BaseConnector,
        output: Output | None,
    ) -> None:
        self._agent, self._connector, self._output = agent, connector, output
        self._api = APIS[agent.api] if agent.api else None
        address = urlsplit(variables.expand(url, environment))
        if address.scheme not in ("http", "https") or not address.hostname:
            raise UsageError("the agent's url must start with http:// or https://")
        if self._api and f"{self._api.route}/".startswith(address.path.rstrip("/") + "/"):
            address = address._replace(path=self._api.route)
        self._url = address.geturl()
        self._proxy = _proxy_for(address.scheme, address.netloc, environment)
        self._headers = variables.expand(agent.headers, environment)
        self._body = variables.expand(agent.body, environment)

    async def ask(self, request: AgentRequest) -> Answer:
        if self._output is None:
            return await self._post(request)
        with self._output.on_failure_into(request.log):
            try:
                return await self._post(request)
            except Crash:
                await self._output.settle()
                raise

    async def _post(self, request: AgentRequest) -> Answer:
        values = values_of(request.stimulus, request.session)
        url, body = filled(self._url, values), self._body_of(request, values)
        own = {name: as_text(value) for name, value in filled(self._headers, values).items()}
        headers = {**(self._api.headers if self._api else {}), **own, **request.headers}
        async with self._session(request, url) as session:
            for pause in _PAUSES_AFTER_DROPS:
                await asyncio.sleep(pause)
                try:
                    async with session.post(url, json=body, headers=headers) as response:
                        return await answer_in(response, self._agent.reply, request.log)
                except aiohttp.ClientResponseError as error:  # it quotes the URL, and so its keys
                    raise Unavailable(f"{type(error).__name__}: {error.message}") from None
                except aiohttp.ClientError as error:
                    refused = isinstance(error, aiohttp.ClientConnectorError)
                    if refused or not isinstance(error, _DROPPED):
                        raise Unavailable(str(error).replace(url, "its url")) from None
        # A simple server does this when its handler raises, so it is this case's crash.
        raise Crash("the server closed the connection without an answer")

    def _body_of(self, request: AgentRequest, values: dict[str, Any]) -> Any:
        body = filled(self._body, values)
        if self._api:
            return self._api.body(values["messages"], request.session, self._url) | (body or {})
        return request.as_json(self._agent) if self._body is None else body

    def _session(self, request: AgentRequest, url: str) -> aiohttp.ClientSession:
        """Cookies go from turn to turn, and never from one trial to the next."""
        if "cookies" not in request.memory:
            request.memory["cookies"] = aiohttp.CookieJar(unsafe=True, treat_as_secure_origin=url)
        return aiohttp.ClientSession(
            connector=self._connector,
            connector_owner=False,
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=request.memory["cookies"],
            proxy=self._proxy,
        )


def _proxy_for(scheme: str, netloc: str, environment: Mapping[str, str]) -> str | None:
    def setting(name: str) -> str:
        return environment.get(f"{name}_proxy", environment.get(f"{name.upper()}_PROXY", ""))

    host = urlsplit(f"//{netloc}").hostname or ""
    is_local = host.rstrip(".").rpartition(".")[2] == "localhost"
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        is_local = address.is_loopback or address.is_unspecified
    bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    if is_local or bypass(netloc.rpartition("@")[2], {"no": setting("no")}):
        return None
    return setting(scheme) or None
