"""Which addresses are local services, and whether an agent's settings and files name one."""

import contextlib
import ipaddress
import posixpath
import re
import socket
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from urllib.parse import unquote, urlsplit

from goldgate.agents.observing.sockets import Address, is_this_machine, plain_host
from goldgate.llm.providers import RELAYED

_PRIVATE = [
    ipaddress.ip_network(each)
    for each in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
]
_DNS = 53
# The system's own, through which names and users are looked up.
_SYSTEM_SOCKET = re.compile(
    r"(/var)?/(run|lib)/(systemd|nscd|dbus|sss|avahi-daemon|user/\d+/bus)\b"
)
_MODELS = {name for api in RELAYED for name in (api.url_variable, *api.url_aliases)}
_WAYS_OUT = re.compile(
    r"(HTTPS?|ALL)_PROXY|GOPROXY|(PIP|UV)_(\w+_)?INDEX(_URL)?|NPM_CONFIG_REGISTRY"
    r"|GITHUB_(API|SERVER)_URL",
    re.IGNORECASE,
)
# What shows a client that needs no port to be written.
_USUAL_PORTS = {
    80: r"http://(localhost|[\d.]+|[\w-]+)(?![\w.:-])",
    3306: "mysql|mariadb",
    5432: "postgres|psycopg|psql|PGHOST",
    6379: "redis",
    27017: "mongo",
}
_POSTGRES_SOCKET = re.compile(r"(.*)/\.s\.PGSQL\.\d+")
_POSTGRES_FOLDERS = ("/var/run/postgresql", "/run/postgresql", "/tmp")


def is_local(address: Address) -> bool:
    """Whether it is on this machine or a private network, and is not there to look up names."""
    if not address.port:
        return not _SYSTEM_SOCKET.match(address.host)
    return address.port != _DNS and _is_near(address.host)


def resolved(host: str, port: int) -> Iterator[Address]:
    with contextlib.suppress(OSError, ValueError):
        for *_, found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            address = plain_host(str(found[0]))
            yield Address("127.0.0.1" if address in ("0.0.0.0", "::") else address, port)


def ways_out(variables: Mapping[str, str], relayed: Iterable[str]) -> set[Address]:
    """The models, proxies and package indexes in these variables, by the names of their hosts."""
    models = _MODELS.union(relayed)
    values = (v for name, v in variables.items() if name in models or _WAYS_OUT.fullmatch(name))
    return set(_addresses_in(value if "://" in value else f"http://{value}" for value in values))


def local_models(variables: Mapping[str, str], relayed: Iterable[str]) -> set[Address]:
    """The models in these variables that are on this machine or in another container."""
    names = _MODELS.union(relayed)
    near = _without_domain(value for name, value in variables.items() if name in names)
    return {each for each in near if any(map(is_local, resolved(*each)))}


def on_other_hosts(text: str, variables: Mapping[str, str]) -> set[Address]:
    """The containers and other private hosts at the URLs in the variables that the text reads."""
    urls = (value for value in _read_in(text, variables) if value.startswith("http://"))
    found = (address for each in _without_domain(urls) for address in resolved(*each))
    return {each for each in found if is_local(each) and not is_this_machine(each.host)}


def is_among(service: Address, named: Iterable[Address]) -> bool:
    return any(service in resolved(*each) for each in named if each.port == service.port != 0)


def is_named(service: Address, text: str, variables: Mapping[str, str]) -> bool:
    """Whether an agent with this text in its settings and files has the service's address."""
    if service.port:
        given = "\n".join([text, *(f"{name}={value}" for name, value in variables.items())])
        written = rf"(:|port\W{{1,6}}|-p ?|(localhost|\.\d+)\W{{1,4}}){service.port}\b"
        patterns = filter(None, (written, _USUAL_PORTS.get(service.port)))
        return any(re.search(pattern, given, re.IGNORECASE) for pattern in patterns)
    # A login session has many sockets in its variables, so only those that the agent reads count.
    given = "\n".join([text, *map(unquote, _read_in(text, variables))])
    if postgres := _POSTGRES_SOCKET.fullmatch(service.host):
        return _names_postgres(postgres[1], given, variables.get("PGHOST"))
    if service.host.endswith(".sock"):
        return posixpath.basename(service.host) in given
    return "/" in service.host and service.host in given


def _names_postgres(folder: str, text: str, host: str | None) -> bool:
    """Its clients are given the socket's folder as their host, or else try the usual folders."""
    if re.search(rf"(host\W{{1,4}}|-h ?|@){re.escape(folder)}(?![\w/.-])", text):
        return True
    if not re.search(_USUAL_PORTS[5432], text, re.IGNORECASE):
        return False
    if host:
        return host.rstrip("/") == folder
    return folder in _POSTGRES_FOLDERS and not re.search(r"postgres\S*://[^/]|host ?=", text)


def _read_in(text: str, variables: Mapping[str, str]) -> list[str]:
    """The values of the variables that it mentions. A settings class does so in lower case."""
    words = set(re.findall(r"\w+", text.lower()))
    return [value for name, value in variables.items() if name.lower() in words]


def _without_domain(urls: Iterable[str]) -> Iterator[Address]:
    """The addresses in these URLs whose host is an IP address or a single name."""
    return (each for each in _addresses_in(urls) if re.fullmatch(r"[\d.]+|[^.]+", each.host))


def _addresses_in(urls: Iterable[str]) -> Iterator[Address]:
    for url in urls:
        with contextlib.suppress(ValueError):
            parts = urlsplit(url)
            yield Address(
                parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
            )


@cache
def _is_near(host: str) -> bool:
    address = ipaddress.ip_address(host)
    return address.is_loopback or any(address in network for network in _PRIVATE)
