"""The tools that a suite's MCP servers offer."""

import asyncio
import contextlib
import tempfile
from typing import IO, Any

from goldgate.agents.logs import Log, shortened
from goldgate.agents.processes import Launcher
from goldgate.agents.urls import is_loopback
from goldgate.config import variables
from goldgate.config.extras import install_command
from goldgate.config.settings import McpServer
from goldgate.records.errors import Quoting, ServiceDown, UsageError

# As the SDK's own client waits. `npx` or `uvx` may first have to install the server.
_CONNECT_SECONDS, _SECONDS = 30, 300


async def list_tools(name: str, server: McpServer, launcher: Launcher) -> list[dict[str, Any]]:
    """Return the server's tools as it sends them, sorted by name. Raises ServiceDown."""
    try:
        import mcp
    except ImportError:
        raise UsageError(f"MCP servers need an extra: {install_command('mcp')}") from None
    with tempfile.TemporaryFile("w+", errors="replace") as printed:
        try:
            tools = await _all_pages(mcp, server, launcher, printed)
        except Exception as error:
            cause = _cause(error, printed)
            failed = f"the MCP server `{name}` did not list its tools"
            raise ServiceDown(Quoting(failed, f" ({cause})")) from None
    tools.sort(key=lambda tool: tool.name)
    return [tool.model_dump(by_alias=True, exclude_none=True, mode="json") for tool in tools]


async def _all_pages(
    mcp: Any, server: McpServer, launcher: Launcher, printed: IO[str]
) -> list[Any]:
    async with asyncio.timeout(_SECONDS), contextlib.AsyncExitStack() as stack:
        transport = await _transport(server, launcher, stack, printed)
        client = await stack.enter_async_context(mcp.Client(transport, cache=None))
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor is not None:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
    return tools


def _cause(error: Exception, printed: IO[str]) -> str:
    """Return the error in a few words, with the end of what the server printed."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    cause = shortened(str(error)) or type(error).__name__
    if isinstance(error, TimeoutError):
        cause = f"no answer within {_SECONDS} s"
    log = Log()
    printed.seek(0)
    for line in printed:
        log.add(line)
    return f"{cause}; it said: {said}" if (said := log.summary()) else cause


async def _transport(
    server: McpServer, launcher: Launcher, stack: contextlib.AsyncExitStack, printed: Any
) -> Any:
    """Return the SDK's transport to the server: by HTTP, or to a process that it starts."""
    import httpx2
    from mcp.client.stdio import StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    environment = launcher.environment
    if server.command is None:
        url = variables.expand(server.url, environment)
        http = httpx2.AsyncClient(
            headers=variables.expand(server.headers, environment),
            timeout=httpx2.Timeout(_CONNECT_SECONDS, read=_SECONDS),
            trust_env=not is_loopback(url),  # which no proxy can reach
        )
        return streamable_http_client(url, http_client=await stack.enter_async_context(http))
    arguments = launcher.arguments(server.command)
    if owner := launcher.owner:  # the SDK starts the process, and cannot change its user
        become = [f"--reuid={owner.uid}", f"--regid={owner.gid}", "--clear-groups"]
        arguments = ["setpriv", *become, *arguments]
    parameters = StdioServerParameters(
        command=arguments[0],
        args=arguments[1:],
        env=environment | variables.expand(server.env, environment),
        cwd=launcher.folder,
    )
    # Its log is the user's text, and must not reach a job's log as workflow commands.
    return stdio_client(parameters, errlog=printed)
