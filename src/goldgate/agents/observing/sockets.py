"""What Linux's /proc says of sockets, and of the processes that hold them."""

import contextlib
import ctypes
import ipaddress
import os
import socket
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

_LISTENING, _OPENING = "0A", "02"  # states of a TCP socket
_ACCEPTS = "00010000"  # the flags of a unix socket that listens


class Address(NamedTuple):
    """An IP address and port, or the path of a unix socket."""

    host: str
    port: int = 0

    def __str__(self) -> str:
        if not self.port:
            return self.host
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Link(NamedTuple):
    client: Address
    server: Address


class TcpTable(NamedTuple):
    listeners: dict[int, int]  # the port, by inode
    # Each with the inode of its client's socket, which is 0 once that is closed.
    links: dict[Link, int]


def tcp_table() -> TcpTable:
    """A connection stays in it for a minute after its end, on the side that closed it first."""
    rows = [line.split(maxsplit=10) for name in ("tcp", "tcp6") for line in _table(name)]
    listeners = {int(row[9]): _address(row[1]).port for row in rows if row[3] == _LISTENING}
    ports, links = set(listeners.values()), dict[Link, int]()
    for row in rows:
        if row[3] in (_LISTENING, _OPENING):
            continue
        near, far = _address(row[1]), _address(row[2])
        if near.port not in ports:
            links[Link(near, far)] = int(row[9])
        elif is_this_machine(far.host):
            links.setdefault(Link(far, near), 0)
    return TcpTable(listeners, links)


def tcp_openings() -> int | None:
    """How many connections this machine has begun, if the kernel counts them. It is quick."""
    rows = [line.split() for line in _table("snmp") if line.startswith("Tcp:")]
    counts = dict(zip(*rows, strict=False)) if len(rows) == 2 else {}
    return int(counts.get("ActiveOpens", 0)) or None


def unix_listeners() -> dict[int, str]:
    """The path, by inode."""
    rows = (line.split(maxsplit=7) for line in _table("unix"))
    return {int(row[6]): row[7] for row in rows if len(row) == 8 and row[3] == _ACCEPTS}


def plain_host(host: str) -> str:
    """One spelling for each IP address."""
    address = ipaddress.ip_address(host)
    return str(getattr(address, "ipv4_mapped", None) or address)


@lru_cache(maxsize=256)
def is_this_machine(host: str) -> bool:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.bind((host, 0))
        return True
    return False


def processes() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208


def holders(pids: Iterable[int], owner: tuple[int, int] | None) -> dict[int, int]:
    """By inode, one of these processes that holds each socket. `owner` is their user and group."""
    found = {}
    with _looking_as(owner):
        for pid in pids:
            with contextlib.suppress(OSError):
                for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                    with contextlib.suppress(OSError):
                        if (target := str(descriptor.readlink())).startswith("socket:["):
                            found[int(target[8:-1])] = pid
    return found


def sessions_above(pid: int) -> Iterator[int]:
    """The session of a process, and those of its ancestors."""
    with contextlib.suppress(OSError):
        while pid > 1:
            status = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            pid = int(status[1])
            yield int(status[3])


@contextlib.contextmanager
def _looking_as(owner: tuple[int, int] | None) -> Iterator[None]:
    """In a container, root may not see another user's sockets. Only this thread is changed."""
    if not owner:
        yield
        return
    libc = ctypes.CDLL(None)
    group, user = libc.setfsgid(owner[1]), libc.setfsuid(owner[0])
    try:
        yield
    finally:
        libc.setfsuid(user)
        libc.setfsgid(group)


def _table(name: str) -> list[str]:
    try:
        return os.fsdecode(Path("/proc/net", name).read_bytes()).split("\n")[1:-1]
    except FileNotFoundError:  # IPv6 may be off
        return []


@lru_cache(maxsize=65536)
def _address(written: str) -> Address:
    host, _, port = written.partition(":")
    return Address(_host(host), int(port, 16))


@lru_cache(maxsize=256)
def _host(written: str) -> str:
    words = (int(written[start : start + 8], 16) for start in range(0, len(written), 8))
    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
    return plain_host(str(ipaddress.ip_address(packed)))
