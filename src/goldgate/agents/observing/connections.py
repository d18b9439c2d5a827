"""Watching for connections to services: local servers that goldgate did not start.

While a program runs, the kernel's table of TCP sockets is read soon after any connection opens. One
that is still open shows which process made it. One that came and went between two scans does not,
and is unclaimed.
"""

import contextlib
import ctypes
import ipaddress
import os
import re
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")

_SHORTEST_PAUSE = 0.01
_PAUSE_FACTOR = 15  # times as long as a scan took, since the table is slow to read
_DNS_PORT = 53
_PRIVATE_NETWORKS = [
    ipaddress.ip_network(each)
    for each in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
]
# The system's own, through which names and users are looked up.
_SYSTEM_SOCKET = re.compile(
    r"(/var)?/(run|lib)/(systemd|nscd|dbus|sss|avahi-daemon|user/\d+/bus)\b"
)


class Address(NamedTuple):
    """A host and port, or the path of a unix socket."""

    host: str
    port: int = 0

    def __str__(self) -> str:
        if not self.port:
            return self.host
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class ConnectionWatcher:
    """Make it before the first program starts. `owner` is the user and group that they run as."""

    def __init__(self, owner: tuple[int, int] | None) -> None:
        self._owner = owner
        self._older_processes = _processes() - {os.getpid()}
        table = _tcp_table()
        self._seen = set(table.connections)
        # By the inode of each listener, whether something other than this command started it.
        self._is_foreign = dict.fromkeys([*table.listeners, *_unix_listeners()], True)
        self._sessions: dict[int, Callable[[Address], None]] = {}  # of the running programs
        self._unclaimed: set[Address] = set()
        self._lock = threading.RLock()
        self._is_scanning = False

    @contextlib.contextmanager
    def watching(self, session: int, report: Callable[[Address], None]) -> Iterator[None]:
        """Meanwhile, `report` each service that the session or a descendant is connected to."""
        with self._lock:
            self._sessions[session] = report
            if not self._is_scanning:
                self._is_scanning = True
                threading.Thread(target=self._keep_scanning, daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                del self._sessions[session]

    def take_unclaimed(self) -> set[Address]:
        """Return the services that some unknown process has connected to since the last call."""
        with self._lock:
            self._scan()
            found, self._unclaimed = self._unclaimed, set()
        return found

    def unix_services(self) -> set[Address]:
        """Return every service on a unix socket, since a connection to one leaves no trace."""
        with self._lock:
            paths = self._foreign_among(_unix_listeners(), _unix_listeners)
        return set(filter(is_local, map(Address, paths)))

    def is_service(self, address: Address) -> bool:
        """Return whether the address is local, and served by something goldgate did not start."""
        if not is_local(address):
            return False
        with self._lock:
            if address.port:
                return self._is_tcp_service(address, _tcp_table().listeners)
            there = {
                inode: path for inode, path in _unix_listeners().items() if path == address.host
            }
            if there:
                return bool(self._foreign_among(there, _unix_listeners))
        return Path(address.host).is_socket()  # as one that is mounted into a container

    def _keep_scanning(self) -> None:
        pause, openings = _SHORTEST_PAUSE, None
        while True:
            time.sleep(pause)
            with self._lock:
                if not self._sessions:
                    self._is_scanning = False
                    return
                began, before = time.thread_time(), openings
                if (openings := _tcp_openings()) is None or openings != before:
                    self._scan()
            pause = max(_SHORTEST_PAUSE, _PAUSE_FACTOR * (time.thread_time() - began))

    def _scan(self) -> None:
        """Report each new connection to a service to the session that made it, if that is known."""
        table = _tcp_table()
        new = {each for each in table.connections.keys() - self._seen if is_local(each.server)}
        self._seen = set(table.connections)
        servers = {each.server for each in new}
        services = {each for each in servers if self._is_tcp_service(each, table.listeners)}
        found = [(each.server, table.connections[each]) for each in new if each.server in services]
        owners = self._socket_owners() if any(inode for _, inode in found) else {}
        for service, inode in found:
            if (pid := owners.get(inode)) == os.getpid():
                continue
            sessions = _sessions_above(pid) if pid else ()
            reports = (self._sessions[each] for each in sessions if each in self._sessions)
            next(reports, self._unclaimed.add)(service)

    def _is_tcp_service(self, address: Address, listeners: dict[int, int]) -> bool:
        if not is_this_machine(address.host):
            return True
        there = {inode: port for inode, port in listeners.items() if port == address.port}
        return bool(self._foreign_among(there, lambda: _tcp_table().listeners))

    def _foreign_among(self, listeners: dict[int, T], reread: Callable[[], dict[int, T]]) -> set[T]:
        """Return the ports or paths of the listeners that no process of this command has open."""
        # Neither age nor ancestry will do: an earlier step's server may begin to listen late,
        # and `setup`'s may be a daemon.
        if new := listeners.keys() - self._is_foreign.keys():
            ours = self._socket_owners()
            still_open = reread() if new - ours.keys() else {}
            self._is_foreign |= {inode: inode not in ours and inode in still_open for inode in new}
        return {place for inode, place in listeners.items() if self._is_foreign[inode]}

    def _socket_owners(self) -> dict[int, int]:
        """Return by inode which process has each socket open, of this one and all newer ones."""
        with _as_user(self._owner):
            return dict(_open_sockets(_processes() - self._older_processes))


def is_local(address: Address) -> bool:
    """Return whether it is on this machine or a private network, and is no name service."""
    if not address.port:
        return not _SYSTEM_SOCKET.match(address.host)
    return address.port != _DNS_PORT and _is_private(address.host)


def resolved(host: str, port: int) -> Iterator[Address]:
    """Yield the host's IP addresses, each with the port. Nothing if the host is unknown."""
    with contextlib.suppress(OSError, ValueError):
        for *_, found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            address = _canonical_ip(str(found[0]))
            yield Address("127.0.0.1" if address in ("0.0.0.0", "::") else address, port)


@lru_cache(maxsize=256)
def is_this_machine(ip: str) -> bool:
    family = socket.AF_INET6 if ":" in ip else socket.AF_INET
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.bind((ip, 0))
        return True
    return False


@cache
def _is_private(ip: str) -> bool:
    address = ipaddress.ip_address(ip)
    return address.is_loopback or any(address in network for network in _PRIVATE_NETWORKS)


def _canonical_ip(ip: str | bytes) -> str:
    """Return one spelling for each address: `127.0.0.1` for `::ffff:127.0.0.1`."""
    address = ipaddress.ip_address(ip)
    return str(getattr(address, "ipv4_mapped", None) or address)


# What Linux's /proc says of sockets, and of the processes that have them open.

_TCP_LISTEN, _TCP_SYN_SENT = "0A", "02"
_UNIX_LISTEN = "00010000"


class _Connection(NamedTuple):
    client: Address
    server: Address


class _TcpTable(NamedTuple):
    listeners: dict[int, int]  # the port, by inode
    connections: dict[_Connection, int]  # the inode of the client's socket, or 0 once it is closed


def _tcp_table() -> _TcpTable:
    # A connection stays in it for a minute after its end, on the side that closed it first.
    rows = [line.split(maxsplit=10) for name in ("tcp", "tcp6") for line in _rows(name)]
    listeners = {int(row[9]): _parse_address(row[1]).port for row in rows if row[3] == _TCP_LISTEN}
    ports, connections = set(listeners.values()), dict[_Connection, int]()
    for row in rows:
        if row[3] in (_TCP_LISTEN, _TCP_SYN_SENT):
            continue
        near, far = _parse_address(row[1]), _parse_address(row[2])
        if near.port not in ports:
            connections[_Connection(near, far)] = int(row[9])
        elif is_this_machine(far.host):
            connections.setdefault(_Connection(far, near), 0)
    return _TcpTable(listeners, connections)


def _tcp_openings() -> int | None:
    """Return how many connections this machine has begun, if the kernel counts. It is quick."""
    rows = [line.split() for line in _rows("snmp") if line.startswith("Tcp:")]
    counts = dict(zip(*rows, strict=False)) if len(rows) == 2 else {}
    return int(counts.get("ActiveOpens", 0)) or None


def _unix_listeners() -> dict[int, str]:
    """Return the path of each listening unix socket, by inode."""
    rows = (line.split(maxsplit=7) for line in _rows("unix"))
    return {int(row[6]): row[7] for row in rows if len(row) == 8 and row[3] == _UNIX_LISTEN}


def _rows(table: str) -> list[str]:
    try:
        return os.fsdecode(Path("/proc/net", table).read_bytes()).split("\n")[1:-1]
    except FileNotFoundError:  # IPv6 may be off
        return []


@lru_cache(maxsize=65536)
def _parse_address(written: str) -> Address:
    """Return 127.0.0.1:80 for `0100007F:0050`."""
    host, _, port = written.partition(":")
    return Address(_parse_ip(host), int(port, 16))


@lru_cache(maxsize=256)
def _parse_ip(written: str) -> str:
    words = (int(written[start : start + 8], 16) for start in range(0, len(written), 8))
    return _canonical_ip(b"".join(word.to_bytes(4, sys.byteorder) for word in words))


def _processes() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208


def _open_sockets(pids: Iterable[int]) -> Iterator[tuple[int, int]]:
    """Yield the inode of each socket that these processes have open, with the process's id."""
    for pid in pids:
        with contextlib.suppress(OSError):
            for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    if (target := str(descriptor.readlink())).startswith("socket:["):
                        yield int(target[8:-1]), pid


def _sessions_above(pid: int) -> Iterator[int]:
    """Yield the session of a process, and then those of its ancestors."""
    with contextlib.suppress(OSError):
        while pid > 1:
            status = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            pid = int(status[1])
            yield int(status[3])


@contextlib.contextmanager
def _as_user(owner: tuple[int, int] | None) -> Iterator[None]:
    """Meanwhile, access files as this user and group, in this thread only."""
    # In a container, root may not see another user's sockets.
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
