"""Reading an agent's variables and files for the addresses of the services that it may use."""

import contextlib
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote, urlsplit

from goldgate.agents.observing.connections import Address, is_local, is_this_machine, resolved
from goldgate.llm.providers import RELAYED

_MODEL_URLS = {name for api in RELAYED for name in (api.url_variable, *api.url_aliases)}
_PROXY_OR_INDEX = re.compile(
    r"(HTTPS?|ALL)_PROXY|GOPROXY|(PIP|UV)_(\w+_)?INDEX(_URL)?|NPM_CONFIG_REGISTRY"
    r"|GITHUB_(API|SERVER)_URL",
    re.IGNORECASE,
)
# By port, the words that show a client which uses that port without naming it.
_USUAL_PORTS = {
    80: r"http://(localhost|[\d.]+|[\w-]+)(?![\w.:-])",
    3306: "mysql|mariadb",
    5432: "postgres|psycopg|psql|PGHOST",
    6379: "redis",
    27017: "mongo",
}
_POSTGRES_SOCKET = re.compile(r"(.*)/\.s\.PGSQL\.\d+")
_POSTGRES_FOLDERS = ("/var/run/postgresql", "/run/postgresql", "/tmp")


def exempt_addresses(variables: Mapping[str, str], relayed: Iterable[str]) -> set[Address]:
    """Return the addresses of the models, proxies and package indexes in these variables.

    They only lead elsewhere, so none is a service. `relayed` names more variables for models.
    """
    models = _MODEL_URLS.union(relayed)
    values = (
        v for name, v in variables.items() if name in models or _PROXY_OR_INDEX.fullmatch(name)
    )
    return set(_addresses_in(value if "://" in value else f"http://{value}" for value in values))


def local_models(variables: Mapping[str, str], relayed: Iterable[str]) -> set[Address]:
    """Return the addresses of the models that are on this machine or in another container."""
    names = _MODEL_URLS.union(relayed)
    near = _without_domain(value for name, value in variables.items() if name in names)
    return {each for each in near if any(map(is_local, resolved(*each)))}


def on_other_hosts(text: str, variables: Mapping[str, str]) -> set[Address]:
    """Return the private hosts, such as containers, in the variables that the text names."""
    urls = (value for value in _values_named_in(text, variables) if value.startswith("http://"))
    found = (address for each in _without_domain(urls) for address in resolved(*each))
    return {each for each in found if is_local(each) and not is_this_machine(each.host)}


def is_among(service: Address, named: Iterable[Address]) -> bool:
    """Return whether one of the addresses, whose hosts may be names, leads to the service."""
    return any(service in resolved(*each) for each in named if each.port == service.port != 0)


def is_named(service: Address, text: str, variables: Mapping[str, str]) -> bool:
    """Return whether the service's address is in an agent's `text` or in its variables."""
    if service.port:
        given = "\n".join([text, *(f"{name}={value}" for name, value in variables.items())])
        written = rf"(:|port\W{{1,6}}|-p ?|(localhost|\.\d+)\W{{1,4}}){service.port}\b"
        patterns = filter(None, (written, _USUAL_PORTS.get(service.port)))
        return any(re.search(pattern, given, re.IGNORECASE) for pattern in patterns)
    # A login session has many sockets in its variables, so only those that the agent reads count.
    given = "\n".join([text, *map(unquote, _values_named_in(text, variables))])
    if postgres := _POSTGRES_SOCKET.fullmatch(service.host):
        return _names_postgres(postgres[1], given, variables.get("PGHOST"))
    if service.host.endswith(".sock"):
        return posixpath.basename(service.host) in given
    return "/" in service.host and service.host in given


def _names_postgres(folder: str, text: str, host: str | None) -> bool:
    """Return whether the text has a Postgres client that would use the socket in this folder."""
    # Its clients are given the socket's folder as their host, or else try the usual folders.
    if re.search(rf"(host\W{{1,4}}|-h ?|@){re.escape(folder)}(?![\w/.-])", text):
        return True
    if not re.search(_USUAL_PORTS[5432], text, re.IGNORECASE):
        return False
    if host:
        return host.rstrip("/") == folder
    return folder in _POSTGRES_FOLDERS and not re.search(r"postgres\S*://[^/]|host ?=", text)


def _values_named_in(text: str, variables: Mapping[str, str]) -> list[str]:
    """Return the values of the variables that the text names, also in lower case."""
    words = set(re.findall(r"\w+", text.lower()))
    return [value for name, value in variables.items() if name.lower() in words]


def _without_domain(urls: Iterable[str]) -> Iterator[Address]:
    """Yield the addresses in these URLs whose host is an IP address or a single name."""
    return (each for each in _addresses_in(urls) if re.fullmatch(r"[\d.]+|[^.]+", each.host))


def _addresses_in(urls: Iterable[str]) -> Iterator[Address]:
    for url in urls:
        with contextlib.suppress(ValueError):
            parts = urlsplit(url)
            yield Address(
                parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
            )
