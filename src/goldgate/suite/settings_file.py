"""Reading `goldgate.toml`."""

import posixpath
import re
import tomllib
from typing import Any

import msgspec
from msgspec import Struct

from goldgate.suite import fields, variables
from goldgate.suite.errors import ServiceDown, UsageError
from goldgate.suite.jsonl import decode
from goldgate.suite.settings import (
    SETTINGS_FILE,
    Agent,
    GateSettings,
    JudgeSettings,
    McpServer,
    Settings,
    StoreSettings,
    Suite,
)

# Expanded when an agent starts, so that `plan` and a fork's job work without the secrets.
_LATE = {"url", "base_url", "headers", "env", "start", "command", "setup", "model"}
_LISTS = {"watch", "ignore", "share"}
_PATHS = {"cases", "prompt", "tools", "labels"}
_TABLES: dict[str, type[Struct]] = {
    "judge": JudgeSettings,
    "gate": GateSettings,
    "store": StoreSettings,
}


def parse_settings(data: bytes | None, path: str = SETTINGS_FILE) -> Settings:
    """The settings in a file; the defaults where there is no file."""
    try:
        given = _table(tomllib.loads(decode(data or b"", path)), "", ("suites", *_TABLES))
        tables = {name: _build(kind, given.get(name, {}), name) for name, kind in _TABLES.items()}
        named = _table(given.get("suites", {}), "suites") or {"default": {}}
        suites = {name: _suite(table, f"suites.{name}") for name, table in named.items()}
    except (ValueError, ServiceDown, RecursionError) as error:
        line = re.search(r"\(at line (\d+)", str(error))
        raise UsageError(f"{path}{f':{line[1]}' if line else ''}: {error}") from None
    return Settings(suites=suites, path=path, **tables)


def _suite(value: Any, where: str) -> Suite:
    # These two read as naturally beside the agent as inside it.
    lifted = ("setup", "timeout")
    table = _table(value, where, (*Suite.__struct_fields__, *lifted))
    agent = {key: table.pop(key) for key in lifted if key in table}
    agent |= _table(table.pop("agent", {}), f"{where}.agent")
    scopes = _table(table.pop("scopes", {}), f"{where}.scopes")
    servers = _table(table.pop("mcp", {}), f"{where}.mcp")
    suite: Suite = _build(Suite, table, where)
    return msgspec.structs.replace(
        suite,
        agent=_agent(agent, f"{where}.agent"),
        scopes={path.removeprefix("./"): fields.texts(tags) for path, tags in scopes.items()},
        mcp={name: _server(server, f"{where}.mcp.{name}") for name, server in servers.items()},
    )


def _agent(table: dict[str, Any], where: str) -> Agent:
    agent: Agent = _build(Agent, table, where)
    kinds = [name for name in ("url", "python", "command", "prompt") if table.get(name)]
    if len(kinds) > 1 or (agent.kind != "http" and (agent.start or agent.base_url)):
        raise ValueError(f"{where}: choose one of url (or start), python, command and prompt")
    if agent.python and not re.fullmatch(r"[\w./-]+:[\w.]+", agent.python):
        raise ValueError(f'{where}.python: expected "module:function", not {agent.python!r}')
    if agent.prompt and not agent.model:
        raise ValueError(f"{where}: a prompt agent needs a model")
    if kinds:
        return agent
    url = "http://127.0.0.1:${PORT}/" if agent.start else "${AGENT_URL}"
    return msgspec.structs.replace(agent, url=url)


def _server(value: Any, where: str) -> McpServer:
    server: McpServer = _build(McpServer, value, where)
    if (server.command is None) == (server.url is None):
        raise ValueError(f"{where}: give the server either a command or a url")
    return server


def _build(kind: type[Struct], value: Any, where: str) -> Any:
    table = _table(value, where, kind.__struct_fields__)
    for key, item in table.items():
        if key not in _LATE:
            item = table[key] = variables.expand(item, variables.agent_environment())
        if key in _LISTS:
            table[key] = [each.removeprefix("./") for each in fields.texts(item)]
        elif key in _PATHS and isinstance(item, str):
            table[key] = _inside_repository(item, f"{where}.{key}")
        elif key in ("env", "headers") and isinstance(item, dict):
            table[key] = {name: str(each) for name, each in item.items()}
    try:
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        raise ValueError(f"{where}{place.rstrip('`')}: {cause}") from None


def _table(value: Any, where: str, known: tuple[str, ...] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{where}: expected a table")
    for key in value:
        if known is not None and key not in known:
            meant = fields.likely_meant(key, known)
            advice = f'did you mean "{meant}"?' if meant else f"known: {', '.join(known)}"
            name = f"{where}.{key}" if where else key
            raise ValueError(f'unknown setting "{name}"; {advice}')
    return dict(value)


def _inside_repository(path: str, where: str) -> str:
    tidy = posixpath.normpath(path.replace("\\", "/"))
    if tidy.startswith(("/", "../")):
        raise ValueError(f"{where}: give a path inside the repository, relative to its root")
    return tidy
