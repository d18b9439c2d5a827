"""Where a URL leads: to this machine, to the same CI job, or through a proxy."""

import contextlib
import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

_DOCKER_BRIDGES = ipaddress.ip_network("172.16.0.0/12")


def is_loopback(url: str) -> bool:
    """Return whether the URL's host is this machine, as `localhost` and `0.0.0.0` are."""
    host = urlsplit(url).hostname or ""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host.rstrip(".").rpartition(".")[2] == "localhost"


def is_inside_job(url: str, environment: Mapping[str, str]) -> bool:
    """Return whether the URL's host is this machine, its Docker host or a service container."""
    if is_loopback(url):
        return True
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host) in _DOCKER_BRIDGES and host.endswith(".0.1")
    except ValueError:
        return "." not in host and "GITHUB_ACTIONS" in environment


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    """Return the proxy that `HTTPS_PROXY`, `NO_PROXY` and the like give for the URL, if any."""
    import urllib.request  # slow, and this module is imported whenever settings are read

    def setting(name: str) -> str:
        return environment.get(f"{name}_proxy", environment.get(f"{name.upper()}_PROXY", ""))

    if is_loopback(url):  # a proxy would take that to mean its own machine
        return None
    address = urlsplit(url)
    is_exempt = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    if is_exempt(address.netloc.rpartition("@")[2], {"no": setting("no")}):
        return None
    return setting(address.scheme) or None
