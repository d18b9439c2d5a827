"""Deciding which base-URL variables lead through the relay, and where their calls go on to.

A variable is left alone wherever the agent might, without the relay, have called somewhere else:
its key would then be sent to the wrong host. That is judged from the agent's environment and the
files that it opens.
"""

import contextlib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import filterfalse
from pathlib import Path
from posixpath import join
from urllib.parse import urlsplit

from goldgate.config import variables
from goldgate.config.settings import SETTINGS_FILE
from goldgate.git.tree import Tree
from goldgate.llm.providers import AI_GATEWAY, ANTHROPIC, RELAYED, Provider

PLACEHOLDER = "goldgate-has-no-key"  # with which an agent can start, and replay
# Vercel's library reads the token as a JWT, and would fetch another if it had expired.
_SHAPED_PLACEHOLDERS = {"VERCEL_OIDC_TOKEN": f"{PLACEHOLDER}.eyJleHAiOjk5OTk5OTk5OTl9.none"}
_TOOL_SEARCH = "ENABLE_TOOL_SEARCH"
_SIGNED_FOR_AWS = r"AWS_ENDPOINT_URL(_\w+)?|ANTHROPIC_BEDROCK_(\w+_)?BASE_URL"

# These and `other_url_pattern` are read by `git grep` too, so they keep to POSIX's patterns.
_BUILT_NAME = r"""(\}|\+ *["'])_BASE_URL|env_prefix.{1,6}(openai|anthropic)_"""
# The relay could not connect as such a client does, and a proxy would be sent the key in the clear.
_OWN_CONNECTION = (
    r"Client\(.*(proxy|proxies|cert|verify) *=|^ +(proxy|proxies|cert|verify)=|ProxyAgent\("
    r"|rejectUnauthorized|_proxy *="
)
_SDK = r"openai|anthropic|genai|setGlobalDispatcher"
_CONTAINER = r"""(docker|podman|nerdctl)["', -]+(compose|run|exec)|(containers\.run|Container)\("""
_CERTIFICATES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")

Tables = Mapping[str, Mapping[str, str]]  # the variables of `.env` files, by path

COMMAND = "the agent's command"  # with the scripts that it runs, it stands among the agent's code
_READERS = "BaseSettings|load_dotenv|env-file"
_DEEPEST = 3  # folders down to which a `.env` is looked for
_PROGRAMS, _SCRIPTS = (".py", ".js", ".ts", ".mjs", ".cjs", ".mts"), (".sh", "Makefile")
_NOT_CODE = (
    *(f"*{ending}" for ending in (".md", ".mdx", ".rst", ".txt", ".lock")),
    *(".github/*", f"*{SETTINGS_FILE}"),
)


@dataclass(frozen=True)
class Route:
    """Where the calls go that one base-URL variable sends to the relay."""

    base: str  # where the variable pointed
    proxy: str | None = None
    certificates: frozenset[str] | None = frozenset()  # files to trust too; None trusts anyone

    @property
    def origin(self) -> str:
        return "{}://{}".format(*urlsplit(self.base))

    @property
    def is_anthropic(self) -> bool:
        """Whether it leads to Anthropic's own address, which some clients treat differently."""
        return self.base.rstrip("/") == ANTHROPIC.default_url

    def local(self, port: int) -> str:
        """Return the variable's new value. The path stays, since some code looks at it."""
        return f"http://127.0.0.1:{port}{urlsplit(self.base).path}"

    def upstream(self, path: str) -> str:
        """Return the provider's URL for a path that the relay was asked for."""
        # The AI SDK adds `/v1` to Anthropic's own address, and not to the relay's.
        lacks_version = self.is_anthropic and not re.match(r"/(v1|api)/", path)
        return self.origin + ("/v1" if lacks_version else "") + path


@dataclass
class Routes:
    """What is done with each of an agent's base-URL variables."""

    relayed: dict[str, Route] = field(default_factory=dict)  # by variable
    left_alone: dict[str, str] = field(default_factory=dict)  # why, by variable
    given: dict[str, str] = field(default_factory=dict)  # other variables that the agent needs

    def variables(self, ports: Mapping[str, int] | None = None) -> dict[str, str]:
        """Return the variables for the agent's processes. `ports` has the relay's port for each."""
        numbers = {name: ports[name] if ports else 0 for name in self.relayed}
        addresses = {name: route.local(numbers[name]) for name, route in self.relayed.items()}
        listed = {"GOLDGATE_RELAY_PORTS": " ".join(map(str, numbers.values()))} if numbers else {}
        return self.given | addresses | listed


@dataclass(frozen=True)
class AgentEnvironment:
    """Where an agent may get its model's address and key: variables, `.env` files and its code."""

    environment: Mapping[str, str]  # as the agent is given it
    loaded: Tables = field(default_factory=dict)
    unsure: Tables = field(default_factory=dict)  # it may load these where that cannot be seen
    code: Mapping[str, str] = field(default_factory=dict)  # what it runs that bears on routing

    @cached_property
    def known(self) -> dict[str, str]:
        """The variables that the agent has."""
        return _merged(*self.loaded.values(), self.environment)

    @cached_property
    def values(self) -> dict[str, str]:
        """The variables that it may have."""
        return _merged(*self.unsure.values(), self.known)

    def has(self, name: str) -> bool:
        return name in self.values

    def names_of(self, credential: str) -> list[str]:
        """Return the names of the variables that hold the credential."""
        return sorted(name for name, value in self.values.items() if value.strip() == credential)


class FileScan:
    """Follows which files an agent opens. Until its code has been seen, any file may be that."""

    def __init__(
        self, tree: Tree, environment: Mapping[str, str], command: str, pattern: str
    ) -> None:
        """Only the files that match `pattern` bear on routing."""
        self._tree, self._environment, self._command = tree, environment, command
        self._matching = tree.grep(f"{pattern}|{_READERS}", *(f":!{each}" for each in _NOT_CODE))
        self._opened: set[str] = set()
        self._folder, self._usual = Path(), dict[str, dict[str, str]]()

    @property
    def sees_code(self) -> bool:
        """Whether it runs from tracked files, and not from a build or an installed copy."""
        programs = {path for path in self._opened if path.endswith(_PROGRAMS)}
        return bool(programs) and programs <= self._tree.files.keys()

    def look_in(self, folder: Path) -> None:
        """Read the `.env` files that loaders look for. Call it before the agent starts there."""
        inner = (each for each in self._tree.folders if each.count("/") < _DEEPEST)
        paths = [join(each, name) for each in {"", *inner} for name in (".env", ".env.local")]
        paths += ["../" * up + ".env" for up in range(1, len(folder.parents) + 1)]
        self._folder, self._usual = folder, _read_dotenvs(folder, paths)

    def note(self, opened: set[str]) -> bool:
        """Add files that the agent has opened, and return whether any is new."""
        is_new = not opened <= self._opened
        self._opened |= opened
        return is_new

    def environment(self, keys: Collection[str]) -> AgentEnvironment:
        """Return the agent's environment, as far as the files opened so far show it.

        An agent that has none of these `keys` otherwise is taken to load the file that holds one.
        """
        opened, sees_code = self._opened, self.sees_code
        loaded = _read_dotenvs(self._folder, filter(variables.is_env_file, opened))
        if not any(_merged(*loaded.values(), self._environment).get(key) for key in keys):
            loaded |= {path: table for path, table in self._usual.items() if table.keys() & keys}
        unsure = {p: t for p, t in self._usual.items() if not sees_code or p.startswith("../")}
        code, command = {}, self._command
        for path in filterfalse(variables.is_env_file, self._matching):
            if path.endswith(_SCRIPTS):
                command += f"\n{self._tree.text(path)}" * (path in opened or path in self._command)
            elif path in opened or not sees_code:
                code[f"`{path}`"] = self._tree.text(path)
        if {*re.findall(_READERS, " ".join([command, *code.values()]))} == {"BaseSettings"}:
            loaded, unsure = {}, unsure | loaded  # it takes only its own fields from a file
        return AgentEnvironment(self._environment, loaded, unsure, {COMMAND: command} | code)


class _NotRelayable(Exception):
    """Why a variable is left alone."""


def pattern() -> str:
    """Return a pattern for all that `find_routes` looks for in the agent's code."""
    own = [
        word
        for api in RELAYED
        for word in (api.url_variable, *api.url_aliases, api.other_url_pattern)
        if word
    ]
    return "|".join([*own, _BUILT_NAME, _OWN_CONNECTION, _CONTAINER, _TOOL_SEARCH])


def find_routes(
    env: AgentEnvironment, listed: tuple[str, ...], recorded: Collection[str]
) -> Routes:
    """Return the route of each base-URL variable that the agent uses, or why it has none.

    `listed` are the variables that the `relay` setting names, and `recorded` the keys with which
    the agent has made calls before.
    """
    routes = Routes()
    wanted: dict[str, Provider | None] = dict.fromkeys(listed)
    for api in RELAYED:
        aliases = [alias for alias in api.url_aliases if env.has(alias)]
        # With an alias set, the main variable would take over from it in some frameworks.
        main = [api.url_variable] if env.has(api.url_variable) or not aliases else []
        wanted |= dict.fromkeys([*main, *aliases], api)
    for name, of in wanted.items():
        try:
            if of and name not in listed and not _is_used(name, of, env, recorded):
                continue
            _check_unsigned(name, {*env.values, *recorded})
            routes.relayed[name] = _with_connection(_route(name, of, env, name in listed), env)
        except _NotRelayable as why:
            routes.left_alone[name] = str(why)
    if routes.relayed:
        routes.given = _past_the_proxy(env) | _placeholders(env, routes.relayed, recorded)
        routes.given |= _tool_search(env, routes.relayed.get(ANTHROPIC.url_variable))
    return routes


def _tool_search(env: AgentEnvironment, anthropic: Route | None) -> dict[str, str]:
    """Return the variable that keeps Claude Code's tool search on, as at Anthropic's address."""
    is_chosen = env.has(_TOOL_SEARCH) or any(_TOOL_SEARCH in t for t in env.code.values())
    is_hosted = any(map(env.has, ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX")))
    had_it = anthropic and anthropic.is_anthropic and not is_hosted
    return {_TOOL_SEARCH: "true"} if had_it and not is_chosen else {}


def _past_the_proxy(env: AgentEnvironment) -> dict[str, str]:
    """Return the variables that let the agent reach the relay directly."""
    if not any(name.lower() in ("http_proxy", "all_proxy") for name in env.values):
        return {}
    hosts = env.known.get("no_proxy") or env.known.get("NO_PROXY")
    hosts = hosts if hosts == "*" else ",".join(filter(None, (hosts, "127.0.0.1")))
    return {"no_proxy": hosts, "NO_PROXY": hosts}


def _placeholders(
    env: AgentEnvironment, relayed: Collection[str], recorded: Collection[str]
) -> dict[str, str]:
    """Return a placeholder for each missing key that the agent needs to start and replay.

    No other key is made up, since an agent may choose its provider by the keys that it finds.
    """
    names = set(recorded)
    if not names and not any(env.has(key) for api in RELAYED for key in api.keys):
        # GitHub passes a secret that a job may not read as an empty string.
        names = {api.keys[0] for api in RELAYED if api.keys[0] in env.environment}
    for api in RELAYED:
        if {api.url_variable, *api.url_aliases}.isdisjoint(relayed) or any(map(env.has, api.keys)):
            names -= set(api.keys)
    missing = (name for name in sorted(names) if not env.has(name))
    return {name: _SHAPED_PLACEHOLDERS.get(name, PLACEHOLDER) for name in missing}


def _is_used(name: str, api: Provider, env: AgentEnvironment, recorded: Collection[str]) -> bool:
    """Return whether the agent may call this provider, going by its address and its keys."""
    if env.has(name) or any(re.match(api.key_pattern, value) for value in env.values.values()):
        return True
    known = {key for each in RELAYED for key in each.keys}
    is_withheld = any(not env.has(key) for key in {*recorded} - known)
    given = {*env.environment, *env.values, *recorded}
    return is_withheld or not given.isdisjoint(api.keys)


def _check_unsigned(name: str, given: Collection[str]) -> None:
    """Raise if calls to this address are signed. With a Bedrock API key they are not."""
    if re.fullmatch(_SIGNED_FOR_AWS, name) and "AWS_BEARER_TOKEN_BEDROCK" not in given:
        raise _NotRelayable("a request to Bedrock is signed for its host, and so cannot be relayed")


def _route(name: str, api: Provider | None, env: AgentEnvironment, is_listed: bool) -> Route:
    """Return where the variable would have led the agent. Raises if that is not certain."""
    for place, text in {} if is_listed else env.code.items():
        if re.search(_CONTAINER, text) and (place == COMMAND or name in text):
            raise _NotRelayable(f"{place} may hand it to a container, which cannot reach the relay")
        if re.search(_OWN_CONNECTION, text, re.MULTILINE) and re.search(_SDK, text, re.IGNORECASE):
            raise _NotRelayable(f"{place} may give the client a proxy or certificate of its own")
    if value := env.environment.get(name):
        return Route(value)
    if tables := {path: t for path, t in {**env.unsure, **env.loaded}.items() if name in t}:
        (path, table), keys = min(tables.items()), api.keys if api else ()
        # Another program may have opened it. An agent whose only key is there has loaded it.
        has_the_key = any(key in table and not env.environment.get(key) for key in keys)
        is_plain = {each[name] for each in tables.values()} == {table[name].replace("$", "")}
        is_read = path in env.loaded or name in " ".join(env.code.values()).upper()
        if not is_plain or not (is_listed or (has_the_key and is_read)):
            raise _NotRelayable(
                f"`{path}` sets it, and the agent may or may not take it from there"
            )
        return Route(table[name])
    if api is None or name != api.url_variable:
        raise _NotRelayable("it is not set")
    if not is_listed and api is not AI_GATEWAY:  # which gets only the calls that name its default
        _check_default(api, env)
    return Route(api.default_url)


def _check_default(api: Provider, env: AgentEnvironment) -> None:
    """Raise if the agent may use another address than the provider's default."""
    if api.url_variable in env.environment:
        raise _NotRelayable("it is set, but empty")
    names = "|".join((api.url_variable, *api.url_aliases, _BUILT_NAME))
    or_else = r"""["'\]]*\s*(,|\?\?|\|\||\) or)\s*"""
    same_default = rf"""{api.url_variable}{or_else}["']{api.default_url}/?["']"""
    for place, text in env.code.items():
        if re.search(names, re.sub(same_default, "", text), re.IGNORECASE):
            raise _NotRelayable(f"{place} reads it, and may have a default of its own")
        if api.other_url_pattern and re.search(api.other_url_pattern, text):
            raise _NotRelayable(f"{place} may choose another address")
    values = env.values
    if other := next(
        (n for n in values if api.other_url_pattern and re.match(api.other_url_pattern, n)), None
    ):
        raise _NotRelayable(f"{other} may lead to another address")
    for key in api.keys:
        if key in values and not re.match(api.key_pattern, values[key]):
            raise _NotRelayable(
                f"{key} does not look like a key for {urlsplit(api.default_url).hostname}"
            )


def _with_connection(route: Route, env: AgentEnvironment) -> Route:
    """Return the route with the proxy and the certificates that the agent would have used."""
    if not re.fullmatch(r"https?://(\[[\da-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/[^\s?#]*)?", route.base):
        raise _NotRelayable("its value is not a plain http(s) URL")
    known = env.known
    if (proxy := _proxy_for(route, known)) and not proxy.startswith("http"):
        raise _NotRelayable("it is reached through a SOCKS proxy")
    files = frozenset(known[name] for name in _CERTIFICATES if name in known)
    trusts_anyone = known.get("NODE_TLS_REJECT_UNAUTHORIZED") == "0"
    return replace(route, proxy=proxy, certificates=None if trusts_anyone else files)


def _proxy_for(route: Route, environment: Mapping[str, str]) -> str | None:
    def setting(name: str) -> str:
        return environment.get(f"{name}_proxy") or environment.get(f"{name.upper()}_PROXY") or ""

    address = urlsplit(route.base)
    if not (proxy := setting(address.scheme) or setting("all")):
        return None
    import urllib.request

    if urllib.request.proxy_bypass_environment(address.netloc, {"no": setting("no")}):  # type: ignore[attr-defined]
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _read_dotenvs(folder: Path, paths: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return the variables in each of the files that exists."""
    tables = {}
    for path in sorted(paths):
        with contextlib.suppress(OSError):
            if (file := folder / path).is_file():  # a pipe is for the agent to read
                tables[path] = _read_once(file.resolve(), file.stat().st_mtime_ns)
    return tables


@cache
def _read_once(file: Path, _changed_at: int) -> dict[str, str]:
    """Return a file's variables. Opened again, it would count as a file that the agent reads."""
    return dict(variables.in_dotenv(file.read_text("utf-8-sig", "replace")))


def _merged(*tables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for table in tables for name, value in table.items() if value}
