"""Which proxy a request goes through."""

import contextlib
import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    """None for this machine, which a proxy would take to be its own."""

    def setting(name: str) -> str:
        return environment.get(f"{name}_proxy", environment.get(f"{name.upper()}_PROXY", ""))

    import urllib.request  # slow to import, and `is_loopback` is also wanted where nothing is asked

    address = urlsplit(url)
    bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    if is_loopback(url) or bypass(address.netloc.rpartition("@")[2], {"no": setting("no")}):
        return None
    return setting(address.scheme) or None


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host.rstrip(".").rpartition(".")[2] == "localhost"
