"""Each agent's footprint in the work tree: the files of its turns, and the services it used."""

from __future__ import annotations

import os
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from goldgate.agents.observing.connections import Connections
from goldgate.agents.observing.files import Observer
from goldgate.agents.observing.private_names import NameMasker
from goldgate.agents.observing.services import (
    is_among,
    is_named,
    local_models,
    on_other_hosts,
    resolved,
    ways_out,
)
from goldgate.agents.observing.sockets import Address
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.records.footprint import Footprint, stored_name

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/")  # a container makes these as it starts
_MOST_NAMED = 5
_MOST_FILES_SEARCHED = 2000
_LARGEST_SEARCHED = 200_000  # a larger file is data or a lock file, which may hold any number


@dataclass
class _Account:
    programs: Programs
    variables: dict[str, str] = field(default_factory=dict)


class Witness:
    """What happens is credited to a party, which is an agent, a `setup`, or None for everyone."""

    def __init__(self, root: Path, tree: Tree, owner: tuple[int, int] | None) -> None:
        self.files = Observer(root, tree)
        self._root, self._tree, self._owner = root, tree, owner
        self._connections: Connections | None = None
        head = root / ".git/HEAD" if (root / ".git").is_dir() else root / ".git"
        self._earlier_steps = head.stat().st_mtime, time.time()  # from the checkout until now
        self._names = cache(lambda address: bool(tree.grep(f"{address}([^0-9]|$)")))
        self._party: object = None
        self._accounts: dict[object, _Account] = {}
        self._unclaimed: defaultdict[object, set[Address]] = defaultdict(set)

    def credit(self, party: object) -> None:
        """From now on."""
        self.files.credit(party)
        if self._connections:
            self._unclaimed[self._party] |= self._connections.take_unclaimed()
        self._party = party

    def begin(
        self, party: object, variables: Mapping[str, str], interpreter: str | None
    ) -> Programs:
        """Call it before any of the party's programs starts."""
        self.files.begin(variables, interpreter, party)
        if not self._connections and self.files.is_watching:
            self._connections = Connections(self._owner)
        if party not in self._accounts:
            self._accounts[party] = _Account(Programs(self._root, self._connections))
        self._accounts[party].variables |= variables
        return self._accounts[party].programs

    def footprint(
        self, agent: Agent, parties: Collection[object] | None, dotenv: Mapping[str, str]
    ) -> Footprint | None:
        """Of these parties, or of all. `dotenv` has the variables in `.env`."""
        self.credit(self._party)
        accounts = [a for party, a in self._accounts.items() if not parties or party in parties]
        if (seen := self.files.footprint(parties)) is None:
            return None
        loads = sum((each.programs.loads for each in accounts), Counter[str]())
        texts = set[str]().union(*(each.programs.texts for each in accounts))
        # An opening that no worker accounts for was another program's, which may have read text.
        openings = self.files.openings(parties)
        code = {path for path in loads if openings[path] <= loads[path] and path not in texts}
        gateways, built = self._gateways(agent, accounts, dotenv), self._built_earlier(accounts)
        services = self._services(agent, parties, accounts, seen, dotenv)
        mask = NameMasker(self._root, self._tree, lambda: self._text_of(agent, seen))
        return replace(
            mask.footprint(seen),
            code=tuple(sorted({*map(stored_name, code)}.intersection(seen.opened))),
            services=(*gateways, *services, *map(mask.path, built)),
            has_gateway=bool(gateways),
        )

    def _built_earlier(self, accounts: list[_Account]) -> list[str]:
        """The files beyond the checkout that were read, and that an earlier step had written."""
        since, until = self._earlier_steps
        read = (item for each in accounts for item in each.programs.outside.items())
        built = {path for path, at in read if since <= at < until and not path.startswith(_SYSTEM)}
        return sorted(map(stored_name, built))[:_MOST_NAMED]

    def _gateways(
        self, agent: Agent, accounts: list[_Account], dotenv: Mapping[str, str]
    ) -> list[str]:
        """The local addresses of models that the repository names, and so may also set up."""
        given, relayed = _variables_of(accounts), agent.relayed_variables
        named = (each for each in local_models({**dotenv, **given}, relayed) if self._names(each))
        is_up = self._connections.is_service if self._connections else bool
        return sorted(str(each) for each in named if any(map(is_up, resolved(*each))))

    def _services(
        self,
        agent: Agent,
        parties: Collection[object] | None,
        accounts: list[_Account],
        seen: Footprint,
        dotenv: Mapping[str, str],
    ) -> tuple[str, ...]:
        if not self._connections or not accounts:
            return ()
        given, relayed = _variables_of(accounts), agent.relayed_variables
        exempt = ways_out(given, relayed) | ways_out(dotenv, relayed)
        certain = set[Address]().union(*(each.programs.services for each in accounts))
        # Any process may be behind these, so they count only if the agent names them.
        possible = self._connections.unix_services().union(
            *(found for party, found in self._unclaimed.items() if not parties or party in parties)
        )
        if possible - certain or agent.program:
            text = self._text_of(agent, seen)
            has_dotenv = ".env" in seen.untracked or seen.has_made(".env")
            variables = {**dotenv, **given} if has_dotenv else given
            certain |= {each for each in possible if is_named(each, text, variables)}
            # No worker speaks for a program, and a server that closes first leaves no trace here.
            certain |= on_other_hosts(text, variables) if agent.program else set()
        return tuple(sorted(stored_name(str(s)) for s in certain if not is_among(s, exempt)))

    def _text_of(self, agent: Agent, seen: Footprint) -> str:
        """The agent's settings and the files that it opened, as git has them."""
        commands = filter(None, (agent.program, agent.setup))
        lines = [each if isinstance(each, str) else " ".join(each) for each in commands]
        tracked = self._tree.files
        files = [path for path in seen.opened if path in tracked and tracked[path].is_plain]
        blobs = map(self._tree.blob, files[:_MOST_FILES_SEARCHED])
        texts = [blob.decode(errors="replace") for blob in blobs if len(blob) <= _LARGEST_SEARCHED]
        return "\n".join([*lines, *agent.env, *texts])


def _variables_of(accounts: list[_Account]) -> dict[str, str]:
    return {name: value for each in accounts for name, value in each.variables.items()}


# What one agent's programs in the work tree did, beyond what the kernel tells of files.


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
