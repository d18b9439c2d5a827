"""Reading `goldgate.toml`. In this file, `where` is the dotted name of a table or a setting."""

import posixpath
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from goldgate.agents.kinds import KINDS, BadSetting, Kind
from goldgate.config import fields, variables
from goldgate.config.environment import Environment
from goldgate.config.fields import is_target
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
from goldgate.records.errors import Diagnostic, ServiceDown, UsageError
from goldgate.records.measures import LIMITED_MEASURES
from goldgate.records.secrets import note_secrets

# Expanded when an agent starts, so that `plan` and a fork's job work without the secrets.
_EXPANDED_LATE = {"url", "base_url", "headers", "env", "start", "command", "setup", "model", "body"}
_EXPANDED_LATE |= {"api_key"}
_NEVER_EXPANDED = {"checks", "reply"}
_TABLES: dict[str, type[Struct]] = {
    "judge": JudgeSettings,
    "gate": GateSettings,
    "store": StoreSettings,
}


class SettingError(UsageError):
    """One `setting` of a file, such as `suites.default.agent.python`, is bad for this `cause`."""

    def __init__(self, setting: str, cause: str, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.setting, self.cause = setting, cause


def parse_settings(
    data: bytes | None, environment: Environment, path: str = SETTINGS_FILE
) -> Settings:
    """Return the settings in a file's bytes, or the defaults if `data` is None.

    Raises SettingError for the first bad setting, or UsageError if the file is not TOML.
    """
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
    except _Invalid as error:
        diagnostic = Diagnostic(str(error), path, line_of(text, error.setting) or 1)
        raise SettingError(error.setting, error.cause, diagnostic) from None
    except (ValueError, RecursionError) as error:
        place = re.search(r"\(at line (\d+)", str(error))
        line = int(place[1]) if place else text.rstrip().count("\n") + 1
        stray = stray_character_advice(text, line, allows_tabs=True)
        raise UsageError.at(path, line, f"not valid TOML: {error}{stray}") from None
    note_secrets(("API_KEY", environment.get(name, "")) for name in tables["judge"].key_variables)
    return Settings(suites=suites, prices=prices, path=path, environment=environment, **tables)


def settings_on_disk(root: Path, environment: Environment, path: str) -> Settings:
    """Return the settings in the working tree, for commands that need no commit or case."""
    file = root / path
    if not file.is_file() and path != SETTINGS_FILE:
        raise UsageError(f"{path}: no such settings file in the repository")
    return parse_settings(file.read_bytes() if file.is_file() else None, environment, path)


class _Invalid(Exception):
    """A bad setting. `parse_settings` finds its line by the dotted name."""

    def __init__(self, setting: str, cause: str) -> None:
        super().__init__(f"{setting}: {cause}")
        self.setting, self.cause = setting, cause


def _expanded(
    table: dict[str, Any], environment: dict[str, str], where: str = ""
) -> dict[str, Any]:
    """Return the table with each `${NAME}` filled in, except where that is done later or never."""
    filled = dict(table)
    for key, item in table.items():
        is_a_name = where.endswith(("suites.", ".mcp."))  # a suite may well be called "model"
        if key in _EXPANDED_LATE | _NEVER_EXPANDED and not is_a_name:
            continue
        try:
            if isinstance(item, dict):
                filled[key] = _expanded(item, environment, f"{where}{key}.")
            else:
                filled[key] = variables.expand(item, environment)
        except ServiceDown as error:
            raise _Invalid(where + key, str(error)) from None
    return filled


def _check_connections(judge: JudgeSettings) -> None:
    """Refuse judge settings that could send a key to a server it is not meant for."""
    cheap, strict = judge.connection("cheap"), judge.connection("strict")
    providers = {names.split(model)[0] for model in (judge.cheap, judge.strict)}
    for name in Connection._fields:
        where, value = f"judge.{name}", getattr(judge, name)
        if isinstance(value, str) and (len(providers) > 1 or cheap.base_url != strict.base_url):
            raise _Invalid(
                where,
                f"`{judge.cheap}` and `{judge.strict}` are not on one server, so say whose it is: "
                f"`{name}.cheap` or `{name}.strict`",
            )
        if judge.cheap == judge.strict and getattr(cheap, name) != getattr(strict, name):
            raise _Invalid(where, "both judges are one model, so give one value for both")
    for model, (url, key) in judge.connections.items():
        where = "judge.api_key" if url is None else "judge.base_url"
        if not (provider := names.split(model)[0]).url_variable:
            raise _Invalid(where, f"`{model}` takes none; it uses {provider.credentials}")
        if key is not None and not variables.is_reference(key):
            raise _Invalid(
                "judge.api_key", 'name the variable that holds it, as in "${JUDGE_API_KEY}"'
            )
        if url is not None and not url.startswith(("http://", "https://", "${")):
            raise _Invalid(where, "expected an address that starts with https:// or http://")
        if provider is AZURE and not (url and key):
            raise _Invalid(where, f"`{model}` needs both `base_url` and `api_key`, or neither")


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
    """Return the file pattern and the tags of one entry under `scopes`."""
    try:
        if not (tags := fields.names(value)):
            raise ValueError("give at least one tag; `ignore` is for a file that affects no case")
        return _pattern(pattern), tags
    except ValueError as error:
        raise _Invalid(where, str(error)) from None


def _agent(table: dict[str, Any], where: str) -> Kind:
    """Return the agent, of the kind that the table's keys select."""
    _table(table, where, tuple({key: 0 for kind in KINDS for key in kind.__struct_fields__}))
    named = [kind for kind in KINDS if any(key in table for key in kind.named_by)]
    if len(named) > 1:
        raise _Invalid(where, f"choose one of {', '.join(map(_selecting_keys, KINDS))}")
    [kind] = named or KINDS[:1]
    for key in table:
        if key not in kind.__struct_fields__:
            owner = next(other for other in KINDS if key in other.__struct_fields__)
            its_kind, this_kind = _selecting_keys(owner), _selecting_keys(kind)
            cause = f"goes with {its_kind}, and has no effect with {this_kind}; remove it"
            raise _Invalid(f"{where}.{key}", cause)
    agent: Kind = _build(kind, table, where)
    try:
        return agent.checked()
    except BadSetting as error:
        raise _Invalid(f"{where}.{error.setting}".rstrip("."), str(error)) from None


def _selecting_keys(kind: type[Kind]) -> str:
    """Return the keys that select a kind of agent, joined by "or" for a message."""
    return " or ".join(f"`{key}`" for key in kind.named_by)


def _server(value: Any, where: str) -> McpServer:
    server: McpServer = _build(McpServer, value, where)
    if (server.command is None) == (server.url is None):
        raise _Invalid(where, "give the server either a command or a url")
    return server


def _build(kind: type[Struct], value: Any, where: str) -> Any:
    """Return the struct of this kind that a table describes."""
    table = _table(value, where, kind.__struct_fields__)
    for key, item in table.items():
        try:
            table[key] = read(item) if (read := _READERS.get(key)) else item
        except ValueError as error:
            raise _Invalid(f"{where}.{key}", str(error)) from None
    try:
        return msgspec.convert(table, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        raise _Invalid(where + re.sub(r"\[.*|`", "", place), cause) from None


def _table(value: Any, where: str, known: tuple[str, ...] | None = None) -> dict[str, Any]:
    """Return a copy of a TOML table. Refuse any other value, and any key not in `known`."""
    if not isinstance(value, dict):
        raise _Invalid(where, "expected a table")
    for key in value:
        if known is not None and key not in known:
            home = next((name for name, of in _TABLES.items() if key in of.__struct_fields__), "")
            otherwise = f"it goes under [{home}]" if home else f"known: {', '.join(known)}"
            advice = fields.advice(key, known, otherwise)
            raise _Invalid(f"{where}.{key}" if where else key, f"unknown setting; {advice}")
    return dict(value)


def _pattern(text: str) -> str:
    """Return a file pattern without outer spaces or a leading `./`."""
    # A backslash escapes, as in .gitignore, so a Windows path would silently match nothing.
    if re.search(r"\\(\w|\*|$)", text):
        raise ValueError(f"write {text} with forward slashes")
    return text.strip().removeprefix("./")


def _patterns(item: Any) -> list[str]:
    return [*map(_pattern, fields.texts(item))]


def _path(item: Any) -> str:
    tidy = posixpath.normpath(fields.text(item).strip().replace("\\", "/"))
    if tidy.startswith(("/", "../")):
        raise ValueError("give a path inside the repository, relative to its root")
    return tidy


def _paths(item: Any) -> list[str]:
    if not (paths := [*map(_path, fields.texts(item))]):
        raise ValueError("name at least one file")
    return paths


def _one_of(*words: str) -> Callable[[Any], str]:
    def read(item: Any) -> str:
        if (word := fields.text(item).strip().lower()) not in words:
            choices = " or ".join(f'"{each}"' for each in words)
            raise ValueError(f"expected {choices}, not {item!r}")
        return word

    return read


def _target(item: Any) -> str:
    """Return the name of a function, such as `app.agent:answer` or `agent.ts:answer`."""
    target = fields.text(item).strip().replace("\\", "/").removeprefix("./")
    if not is_target(target):
        raise ValueError(f'expected "module:function" or "file.ts:function", not {item!r}')
    return target


def _command(item: Any) -> Any:
    if not (item.strip() if isinstance(item, str) else item):
        raise ValueError("is empty")
    return item


def _flag_or_names(item: Any) -> bool | tuple[str, ...]:
    """Return a flag, or else the names given. No names at all means true."""
    is_flag = str(item).strip().lower() in fields.FLAG_WORDS
    return fields.flag(item) if is_flag else fields.names(item) or True


def _expressions(item: Any) -> list[str]:
    for text in (texts := [*fields.texts(item)]):
        try:
            re.compile(text)
        except re.error as error:
            raise ValueError(f"{text!r} is not a regular expression ({error})") from None
    return texts


def _texts_by_name(item: Any) -> dict[str, str]:
    pairs = fields.mapping(item).items()
    return {name: str(v).lower() if isinstance(v, bool) else str(v) for name, v in pairs}


def _numbers_by_name(item: Any, example: str) -> dict[str, float]:
    if not isinstance(item, dict):
        raise ValueError(f"expected a table, such as {example}")
    return fields.read_each(item, dict.fromkeys(item, fields.amount))


def _max_drops(item: Any) -> dict[str, float]:
    for name, drop in (drops := _numbers_by_name(item, "{ complete = 0.1 }")).items():
        if name in LIMITED_MEASURES:
            raise ValueError(f'"{name}" is no score; it goes in `max_growth`')
        if drop > 1:
            raise ValueError(f"{name}: a score runs from 0 to 1, so it cannot fall by {drop:g}")
    return drops


def _max_growths(item: Any) -> dict[str, float]:
    for name, ratio in (ratios := _numbers_by_name(item, "{ cost = 2.0 }")).items():
        if name not in LIMITED_MEASURES:
            advice = fields.advice(name, LIMITED_MEASURES, f"known: {', '.join(LIMITED_MEASURES)}")
            raise ValueError(f'"{name}" cannot be limited; {advice}')
        if ratio < 1:
            raise ValueError(f"{name}: expected a ratio of 1 or more; 1.2 allows 20% more")
    return ratios


# The reader of each setting whose type does not say it all. Each returns the tidied value, or
# raises ValueError.
_READERS: fields.Readers = {
    **dict.fromkeys(("watch", "ignore", "share"), _patterns),
    **dict.fromkeys(("prompt", "tools", "labels"), _path),
    **dict.fromkeys(("python", "node", "before", "after"), _target),
    **dict.fromkeys(("command", "start"), _command),
    **dict.fromkeys(("serves_head", "accept_own", "publish_answers", "cache"), fields.flag),
    **dict.fromkeys(("env", "headers"), _texts_by_name),
    "cases": _paths,
    "relay": _flag_or_names,
    "vary": _expressions,
    "max_drop": _max_drops,
    "max_growth": _max_growths,
    "api": _one_of("openai", "anthropic", "ai-sdk"),
    "golden_edits": _one_of("block", "warn"),
    "mode": _one_of("block", "advise"),
    "sent_as": _one_of("system", "messages"),
}
