"""Which base-URL variables lead through the relay, and where their calls go on to.

A variable is left alone wherever the agent might, without the relay, have called somewhere else.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from goldgate.records.secrets import is_secret_name
from goldgate.relay.surroundings import Surroundings


class ModelApi(NamedTuple):
    variable: str
    default: str
    keys: tuple[str, ...]
    key_shape: str  # a key of another shape is meant for another host
    aliases: tuple[str, ...] = ()  # that some frameworks read, before or after `variable`
    elsewhere: str = ""  # words that show the SDK finding its address in another way


APIS = (
    ModelApi(
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        r"sk-ant-",
        ("ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
        r"ANTHROPIC_(PROFILE|CONFIG_DIR)|Anthropic\(.*(profile|config) *=",
    ),
    ModelApi(
        "OPENAI_BASE_URL",
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        r"sk-(?!ant-|or-|[0-9a-f]{32}$)",
        ("OPENAI_API_BASE",),
        r"AZURE_OPENAI|Azure(Chat)?OpenAI|workload_?[iI]dentity|data_?[rR]esidency",
    ),
    ModelApi(
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        r"AIza|AQ\.",
        ("GEMINI_API_BASE",),
    ),
)
# These and `elsewhere` are read by `git grep` too, so they keep to POSIX's patterns.
_BUILT_NAME = r"""(\}|\+ *["'])_BASE_URL|env_prefix.{1,6}(openai|anthropic)_"""
# The relay could not connect as such a client does, and a proxy would be sent the key in the clear.
_OWN_CONNECTION = (
    r"Client\(.*(proxy|proxies|cert|verify) *=|^ +(proxy|proxies|cert|verify)=|ProxyAgent\("
    r"|rejectUnauthorized|_proxy *="
)
_SDK = r"openai|anthropic|genai|setGlobalDispatcher"


@dataclass(frozen=True)
class Route:
    variable: str
    base: str  # where it pointed
    assumed: bool = False  # it was not set, so `base` is the provider's default

    @property
    def origin(self) -> str:
        return "{}://{}".format(*urlsplit(self.base))

    def local(self, port: int) -> str:
        """The variable's new value. The path stays, since some code looks at it."""
        return f"http://127.0.0.1:{port}{urlsplit(self.base).path}"

    def upstream(self, path: str) -> str:
        # The AI SDK takes this variable to end in `/v1`, and Anthropic's own SDKs do not.
        lacks_version = self.variable == APIS[0].variable and not re.match(r"/(v1|api)/", path)
        return self.origin + ("/v1" if self.assumed and lacks_version else "") + path


@dataclass
class Routes:
    relayed: list[Route] = field(default_factory=list)
    left_alone: dict[str, str] = field(default_factory=dict)  # why, by variable


class _Doubt(Exception):
    pass


def patterns() -> list[str]:
    """What `find_routes` looks for in the agent's code."""
    own = [word for api in APIS for word in (api.variable, *api.aliases, api.elsewhere) if word]
    return [*own, _BUILT_NAME, _OWN_CONNECTION]


def find_routes(
    around: Surroundings, further: tuple[str, ...], recorded: Collection[str]
) -> Routes:
    """`recorded` names the keys with which the agent has made calls before."""
    routes = Routes()
    wanted: dict[str, ModelApi | None] = dict.fromkeys(further)
    for api in APIS:
        aliases = [alias for alias in api.aliases if around.has(alias)]
        # With an alias set, the main variable would take over from it in some frameworks.
        main = [api.variable] if around.has(api.variable) or not aliases else []
        wanted |= dict.fromkeys([*main, *aliases], api)
    for name, of in wanted.items():
        try:
            if of and name not in further and not _is_used(name, of, around, recorded):
                continue
            routes.relayed.append(_checked(_route(name, of, around, name in further), around))
        except _Doubt as doubt:
            routes.left_alone[name] = str(doubt)
    return routes


def _is_used(name: str, api: ModelApi, around: Surroundings, recorded: Collection[str]) -> bool:
    """If its key comes from somewhere that cannot be seen, so may its address."""
    secrets = (value for key, value in around.values.items() if is_secret_name(key))
    if around.has(name) or any(re.match(api.key_shape, value) for value in secrets):
        return True
    known = {key for each in APIS for key in each.keys}
    is_withheld = any(not around.has(key) for key in {*recorded} - known)
    given = {*around.environment, *around.values, *recorded}
    return is_withheld or not given.isdisjoint(api.keys)


def _route(name: str, api: ModelApi | None, around: Surroundings, vouched: bool) -> Route:
    if not vouched and (place := around.container(name)):
        raise _Doubt(f"{place} may hand it to a container, which cannot reach the relay")
    for path, text in {} if vouched else around.code.items():
        if re.search(_OWN_CONNECTION, text, re.MULTILINE) and re.search(_SDK, text, re.IGNORECASE):
            raise _Doubt(f"`{path}` may give the client a proxy or certificate of its own")
    if value := around.environment.get(name):
        return Route(name, value)
    if files := around.dotenvs_with(name):
        values = {around.dotenvs[file][name] for file in files}
        keys = api.keys if api else ()
        # An agent whose only key is in that file must be loading it.
        loaded = not any(around.environment.get(key) for key in keys) and any(
            key in around.dotenvs[files[0]] for key in keys
        )
        if len(values) > 1 or "$" in min(values) or not (loaded or vouched):
            raise _Doubt(f"`{files[0]}` sets it, and the agent may or may not load that")
        return Route(name, values.pop())
    if api is None or name != api.variable:
        raise _Doubt("it is not set")
    if not vouched:
        _check_default(api, around)
    return Route(name, api.default, assumed=True)


def _check_default(api: ModelApi, around: Surroundings) -> None:
    if api.variable in around.environment:
        raise _Doubt("it is set, but empty")
    names = "|".join((api.variable, *api.aliases, _BUILT_NAME))
    same_default = rf"""{api.variable}["'\]]*\s*(,|\?\?|\|\||\) or)\s*["']{api.default}/?["']"""
    if re.search(names, around.command):
        raise _Doubt("the agent's command reads it, and may have a default of its own")
    for path, text in around.code.items():
        if re.search(names, re.sub(same_default, "", text), re.IGNORECASE):
            raise _Doubt(f"`{path}` reads it, and may have a default of its own")
        if api.elsewhere and re.search(api.elsewhere, text):
            raise _Doubt(f"`{path}` may choose another address")
    values = around.values
    if other := next((n for n in values if api.elsewhere and re.match(api.elsewhere, n)), None):
        raise _Doubt(f"{other} may lead to another address")
    for key in api.keys:
        if key in values and not re.match(api.key_shape, values[key]):
            raise _Doubt(f"{key} does not look like a key for {urlsplit(api.default).hostname}")


def _checked(route: Route, around: Surroundings) -> Route:
    if not re.fullmatch(r"https?://(\[[\da-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/[^\s?#]*)?", route.base):
        raise _Doubt("its value is not a plain http(s) URL")
    if not (proxy_for(route, around.values) or "http").startswith("http"):
        raise _Doubt("it is reached through a SOCKS proxy")
    return route


def proxy_for(route: Route, environment: Mapping[str, str]) -> str | None:
    """The proxy through which the agent would have called."""

    def setting(name: str) -> str:
        return environment.get(f"{name}_proxy") or environment.get(f"{name.upper()}_PROXY") or ""

    address = urlsplit(route.base)
    if not (proxy := setting(address.scheme) or setting("all")):
        return None
    import urllib.request

    if urllib.request.proxy_bypass_environment(address.netloc, {"no": setting("no")}):  # type: ignore[attr-defined]
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
