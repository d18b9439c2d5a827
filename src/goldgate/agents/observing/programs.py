"""What one agent's programs in the work tree did, beyond what the kernel tells of files."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from goldgate.agents.observing.connections import Connections
from goldgate.agents.observing.services import resolved
from goldgate.agents.observing.sockets import Address


class Programs:
    """`connections` is None where they cannot be watched."""

    def __init__(self, root: Path, connections: Connections | None) -> None:
        self._root, self._connections = root, connections
        self.loads = Counter[str]()  # how often a worker opened each file as code
        self.texts: set[str] = set()  # the code that a worker read as text
        self.services: set[Address] = set()
        self.outside: dict[str, float] = {}  # files beyond the checkout, and when each had changed

    def running(self, session: int) -> AbstractContextManager[None]:
        if not self._connections:
            return nullcontext()
        return self._connections.watching(session, self.services.add)

    def note(self, used: Mapping[str, list[Any]]) -> None:
        """What a worker has reported: `code` and `text` are paths, `connected` hosts and ports."""
        self.loads.update(self._relative(used["code"]))
        self.texts.update(self._relative(used["text"]))
        self.outside = dict(used["outside"]) | self.outside
        if not self._connections:
            return
        for host, port in used["connected"]:
            addresses = resolved(host, port) if port else [Address(host)]
            self.services.update(filter(self._connections.is_service, addresses))

    def _relative(self, files: Iterable[str]) -> list[str]:
        root = os.path.realpath(self._root)
        return [os.path.relpath(os.path.realpath(file), root) for file in files]
