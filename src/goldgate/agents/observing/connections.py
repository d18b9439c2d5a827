"""Watching for connections to local services that goldgate did not start.

While a program runs, the kernel's table of TCP sockets is read soon after any connection opens. One
that is still open shows which process made it. One that came and went between two looks does not.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from goldgate.agents.observing import sockets
from goldgate.agents.observing.services import is_local
from goldgate.agents.observing.sockets import Address

_SHORTEST_PAUSE = 0.01
_PAUSE_FOR_WORK = 15  # times as long as a look took, since the table is slow to read

T = TypeVar("T")
Tell = Callable[[Address], None]


class Connections:
    """Make it before the first program starts. `owner` is the user and group that they run as."""

    def __init__(self, owner: tuple[int, int] | None) -> None:
        self._owner = owner
        self._older = sockets.processes() - {os.getpid()}
        table = sockets.tcp_table()
        self._seen = set(table.links)
        # By the inode of each listener, whether something other than this command started it.
        self._is_foreign = dict.fromkeys([*table.listeners, *sockets.unix_listeners()], True)
        self._sessions: dict[int, Tell] = {}  # of the programs that are running
        self._unclaimed: set[Address] = set()
        self._lock = threading.RLock()
        self._is_looking = False

    @contextmanager
    def watching(self, session: int, tell: Tell) -> Iterator[None]:
        """`tell` is given each service that the program or a descendant is seen connected to."""
        with self._lock:
            self._sessions[session] = tell
            if not self._is_looking:
                self._is_looking = True
                threading.Thread(target=self._keep_looking, daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                del self._sessions[session]

    def take_unclaimed(self) -> set[Address]:
        """The services that some unknown process has connected to since the last call."""
        with self._lock:
            self._look()
            found, self._unclaimed = self._unclaimed, set()
        return found

    def unix_services(self) -> set[Address]:
        """All that listen. A connection to one leaves no trace."""
        with self._lock:
            paths = self._foreign_among(sockets.unix_listeners(), sockets.unix_listeners)
        return set(filter(is_local, map(Address, paths)))

    def is_service(self, address: Address) -> bool:
        if not is_local(address):
            return False
        with self._lock:
            if address.port:
                return self._is_served(address, sockets.tcp_table().listeners)
            listeners = sockets.unix_listeners()
            own = {inode: path for inode, path in listeners.items() if path == address.host}
            if own:
                return bool(self._foreign_among(own, sockets.unix_listeners))
        return Path(address.host).is_socket()  # as one that is mounted into a container

    def _keep_looking(self) -> None:
        pause, opened = _SHORTEST_PAUSE, None
        while True:
            time.sleep(pause)
            with self._lock:
                if not self._sessions:
                    self._is_looking = False
                    return
                began, before = time.thread_time(), opened
                if (opened := sockets.tcp_openings()) is None or opened != before:
                    self._look()
            pause = max(_SHORTEST_PAUSE, _PAUSE_FOR_WORK * (time.thread_time() - began))

    def _look(self) -> None:
        table = sockets.tcp_table()
        new = {link for link in table.links.keys() - self._seen if is_local(link.server)}
        self._seen = set(table.links)
        servers = {link.server for link in new}
        services = {each for each in servers if self._is_served(each, table.listeners)}
        links = [(link.server, table.links[link]) for link in new if link.server in services]
        holders = self._holders() if any(inode for _, inode in links) else {}
        for service, inode in links:
            if (pid := holders.get(inode)) == os.getpid():
                continue
            sessions = sockets.sessions_above(pid) if pid else ()
            tells = (self._sessions[each] for each in sessions if each in self._sessions)
            next(tells, self._unclaimed.add)(service)

    def _is_served(self, address: Address, listeners: dict[int, int]) -> bool:
        if not sockets.is_this_machine(address.host):
            return True
        there = {inode: port for inode, port in listeners.items() if port == address.port}
        return bool(self._foreign_among(there, lambda: sockets.tcp_table().listeners))

    def _foreign_among(self, listeners: dict[int, T], now: Callable[[], dict[int, T]]) -> set[T]:
        """An earlier step's server may begin to listen late, and `setup`'s may be a daemon."""
        if new := listeners.keys() - self._is_foreign.keys():
            held = self._holders()
            still_open = now() if new - held.keys() else {}
            self._is_foreign |= {inode: inode not in held and inode in still_open for inode in new}
        return {place for inode, place in listeners.items() if self._is_foreign[inode]}

    def _holders(self) -> dict[int, int]:
        """Among this process and all that have started since the first program did."""
        return sockets.holders(sockets.processes() - self._older, self._owner)
