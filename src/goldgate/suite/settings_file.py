"""Reading `goldgate.toml`."""

import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from goldgate.agents.kinds import KINDS, BadSetting, Kind
from goldgate.config import fields, variables
from goldgate.config.environment import Environment
from goldgate.config.settings import (
    SETTINGS_FILE,
    Connection,
    GateSettings,
    JudgeSettings,
    McpServer,
    Price,
    Settings,
    StoreSettings,
    Suite,
)
from goldgate.config.toml_lines import line_of
from goldgate.config.user_files import decode, stray_character_advice
from goldgate.llm import names
from goldgate.llm.providers import AZURE
from goldgate.records.errors import ServiceDown, UsageError
from goldgate.records.secrets import note_secrets
from goldgate.suite import setting_values

# Expanded when an agent starts, so that `plan` and a fork's job work without the secrets.
_LATE = {"url", "base_url", "headers", "env", "start", "command", "setup", "model", "body"}
_LATE |= {"api_key"}
_AS_WRITTEN = {"checks", "reply"}
_TABLES: dict[str, type[Struct]] = {
    "judge": JudgeSettings,
    "gate": GateSettings,
    "store": StoreSettings,
}


class _Bad(Exception):
    def __init__(self, setting: str, cause: str) -> None:
        super().__init__(f"{setting}: {cause}")
        self.setting = setting


def parse_settings(
    data: bytes | None, environment: Environment, path: str = SETTINGS_FILE
) -> Settings:
    """The settings in a file; the defaults where there is no file."""
    text = decode(data or b"", path)
    try:
        given = _table(tomllib.loads(text), "", ("suites", "prices", *_TABLES))
        given = _expanded(given, variables.agent_environment(environment))
        tables = {name: _build(kind, given.get(name, {}), name) for name, kind in _TABLES.items()}
        _check_connections(tables["judge"])
        named = _table(given.get("suites", {}), "suites") or {"default": {}}
        suites = {name: _suite(table, f"suites.{name}") for name, table in named.items()}
        priced = _table(given.get("prices", {}), "prices")
        prices = {name: _build(Price, table, f"prices.{name}") for name, table in priced.items()}
    except _Bad as error:
        raise UsageError.at(path, line_of(text, error.setting), str(error)) from None
    except (ValueError, RecursionError) as error:
        place = re.search(r"\(at line (\d+)", str(error))
        line = int(place[1]) if place else text.rstrip().count("\n") + 1
        stray = stray_character_advice(text, line, allows_tabs=True)
        raise UsageError.at(path, line, f"not valid TOML: {error}{stray}") from None
    note_secrets(("API_KEY", environment.get(name, "")) for name in tables["judge"].key_variables)
    return Settings(suites=suites, prices=prices, path=path, environment=environment, **tables)


def settings_on_disk(root: Path, environment: Environment, path: str) -> Settings:
    """For commands that work before there is any commit or case."""
    file = root / path
    if not file.is_file() and path != SETTINGS_FILE:
        raise UsageError(f"{path}: no such settings file in the repository")
    return parse_settings(file.read_bytes() if file.is_file() else None, environment, path)


def _expanded(
    table: dict[str, Any], environment: dict[str, str], where: str = ""
) -> dict[str, Any]:
    """With `${NAME}` filled in, but for the settings that keep it until the agent starts."""
    filled = dict(table)
    for key, item in table.items():
        if key in _LATE | _AS_WRITTEN and not where.endswith(("suites.", ".mcp.")):
            continue
        try:
            is_table = isinstance(item, dict)
            filled[key] = (
                _expanded(item, environment, f"{where}{key}.")
                if is_table
                else variables.expand(item, environment)
            )
        except ServiceDown as error:
            raise _Bad(where + key, str(error)) from None
    return filled


def _check_connections(judge: JudgeSettings) -> None:
    """Whatever might send a key to a server that it is not meant for is an error."""
    cheap, strict = judge.connection("cheap"), judge.connection("strict")
    providers = {names.split(model)[0] for model in (judge.cheap, judge.strict)}
    for name in Connection._fields:
        where, value = f"judge.{name}", getattr(judge, name)
        if isinstance(value, str) and (len(providers) > 1 or cheap.base_url != strict.base_url):
            raise _Bad(
                where,
                f"`{judge.cheap}` and `{judge.strict}` are not on one server, so say whose it is: "
                f"`{name}.cheap` or `{name}.strict`",
            )
        if judge.cheap == judge.strict and getattr(cheap, name) != getattr(strict, name):
            raise _Bad(where, "both judges are one model, so give one value for both")
    for model, (url, key) in judge.connections.items():
        where = "judge.api_key" if url is None else "judge.base_url"
        if not (provider := names.split(model)[0]).url_variable:
            raise _Bad(where, f"`{model}` takes none; it uses {provider.credentials}")
        if key is not None and not variables.is_reference(key):
            raise _Bad("judge.api_key", 'name the variable that holds it, as in "${JUDGE_API_KEY}"')
        if url is not None and not url.startswith(("http://", "https://", "${")):
            raise _Bad(where, "expected an address that starts with https:// or http://")
        if provider is AZURE and not (url and key):
            raise _Bad(where, f"`{model}` needs both `base_url` and `api_key`, or neither")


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
        scopes=dict(_scope(path, tags, f"{where}.scopes.{path}") for path, tags in scopes.items()),
        mcp={name: _server(server, f"{where}.mcp.{name}") for name, server in servers.items()},
    )


def _scope(pattern: str, value: Any, where: str) -> tuple[str, tuple[str, ...]]:
    try:
        if not (tags := fields.names(value)):
            raise ValueError("give at least one tag; `ignore` is for a file that affects no case")
        return setting_values.pattern(pattern), tags
    except ValueError as error:
        raise _Bad(where, str(error)) from None


def _agent(table: dict[str, Any], where: str) -> Kind:
    _table(table, where, tuple({key: 0 for kind in KINDS for key in kind.__struct_fields__}))
    named = [kind for kind in KINDS if any(key in table for key in kind.named_by)]
    if len(named) > 1:
        raise _Bad(where, f"choose one of {', '.join(map(_name, KINDS))}")
    [kind] = named or KINDS[:1]
    for key in table:
        if key not in kind.__struct_fields__:
            owner = next(other for other in KINDS if key in other.__struct_fields__)
            cause = f"goes with {_name(owner)}, and has no effect with {_name(kind)}; remove it"
            raise _Bad(f"{where}.{key}", cause)
    agent: Kind = _build(kind, table, where)
    try:
        return agent.checked()
    except BadSetting as error:
        raise _Bad(f"{where}.{error.setting}".rstrip("."), str(error)) from None


def _name(kind: type[Kind]) -> str:
    return " or ".join(f"`{key}`" for key in kind.named_by)


def _server(value: Any, where: str) -> McpServer:
    server: McpServer = _build(McpServer, value, where)
    if (server.command is None) == (server.url is None):
        raise _Bad(where, "give the server either a command or a url")
    return server


def _build(kind: type[Struct], value: Any, where: str) -> Any:
    table = _table(value, where, kind.__struct_fields__)
    for key, item in table.items():
        try:
            table[key] = read(item) if (read := setting_values.READERS.get(key)) else item
        except ValueError as error:
            raise _Bad(f"{where}.{key}", str(error)) from None
    try:
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        raise _Bad(where + re.sub(r"\[.*|`", "", place), cause) from None


def _table(value: Any, where: str, known: tuple[str, ...] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _Bad(where, "expected a table")
    for key in value:
        if known is not None and key not in known:
            home = next((name for name, of in _TABLES.items() if key in of.__struct_fields__), "")
            otherwise = f"it goes under [{home}]" if home else f"known: {', '.join(known)}"
            advice = fields.advice(key, known, otherwise)
            raise _Bad(f"{where}.{key}" if where else key, f"unknown setting; {advice}")
    return dict(value)
