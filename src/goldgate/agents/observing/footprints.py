"""Each agent's footprint in the work tree: the files used in its turns, and its local services."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from goldgate.agents.observing.connections import Address, ConnectionWatcher, resolved
from goldgate.agents.observing.files import FileObserver, Parties, Party
from goldgate.agents.observing.private_names import NameMasker
from goldgate.agents.observing.services import (
    exempt_addresses,
    is_among,
    is_named,
    local_models,
    on_other_hosts,
)
from goldgate.config.settings import Agent
from goldgate.git.tree import Tree
from goldgate.records.footprint import Footprint, stored_name

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/")  # a container makes these as it starts
_MOST_OUTSIDE_FILES = 5
_MOST_FILES_SEARCHED = 2000
_LARGEST_SEARCHED = 200_000  # a larger file is data or a lock file, which may hold any number


class ProgramUses:
    """What one party's programs used, beyond what inotify tells of files."""

    def __init__(self, root: Path, connections: ConnectionWatcher | None) -> None:
        """`connections` is None where they cannot be watched."""
        self._root, self._connections = root, connections
        self.variables: dict[str, str] = {}  # that the programs were started with
        self.code_loads = Counter[str]()  # how often a worker opened each file as code
        self.code_read_as_text: set[str] = set()
        self.services: set[Address] = set()
        self.outside_files: dict[str, float] = {}  # beyond the checkout, and when each had changed

    def watching(self, session: int) -> AbstractContextManager[None]:
        """Meanwhile, record the services that the processes of this session connect to."""
        if not self._connections:
            return nullcontext()
        return self._connections.watching(session, self.services.add)

    def add_report(self, used: Mapping[str, list[Any]]) -> None:
        """Record a worker's `used` message."""
        self.code_loads.update(self._relative(used["code"]))
        self.code_read_as_text.update(self._relative(used["text"]))
        self.outside_files = dict(used["outside"]) | self.outside_files
        if not self._connections:
            return
        for host, port in used["connected"]:
            addresses = resolved(host, port) if port else [Address(host)]
            self.services.update(filter(self._connections.is_service, addresses))

    def _relative(self, files: Iterable[str]) -> list[str]:
        root = os.path.realpath(self._root)
        return [os.path.relpath(os.path.realpath(file), root) for file in files]


class FootprintRecorder:
    """Watches the work tree and the local network, and credits each use to the current party."""

    def __init__(
        self, root: Path, tree: Tree, owner: tuple[int, int] | None, dotenv: Mapping[str, str]
    ) -> None:
        """`owner` is the user and group that programs run as. `dotenv` has `.env`'s variables."""
        self.files = FileObserver(root, tree)
        self._root, self._tree, self._owner, self._dotenv = root, tree, owner, dotenv
        self._connections: ConnectionWatcher | None = None
        # The job's earlier steps ran between the checkout and now.
        head = root / ".git/HEAD" if (root / ".git").is_dir() else root / ".git"
        self._earlier_steps = head.stat().st_mtime, time.time()
        self._repository_names = cache(lambda address: bool(tree.grep(f"{address}([^0-9]|$)")))
        self._party: Party = None
        self._uses: dict[Party, ProgramUses] = {}
        # The services that an unknown process connected to in each party's turns.
        self._unclaimed: defaultdict[Party, set[Address]] = defaultdict(set)

    def begin(
        self, party: Party, variables: Mapping[str, str], interpreter: str | None
    ) -> ProgramUses:
        """Start watching, and return the party's record. Call it before its programs start."""
        self.files.begin(variables, interpreter, party)
        if not self._connections and self.files.is_watching:
            self._connections = ConnectionWatcher(self._owner)
        if party not in self._uses:
            self._uses[party] = ProgramUses(self._root, self._connections)
        self._uses[party].variables |= variables
        return self._uses[party]

    def credit(self, party: Party) -> None:
        """Credit what is used from now on to this party."""
        self.files.credit(party)
        if self._connections:
            self._unclaimed[self._party] |= self._connections.take_unclaimed()
        self._party = party

    def footprint(self, agent: Agent, parties: Parties) -> Footprint | None:
        """Return what these parties have used so far, or None if files could not be watched."""
        self.credit(self._party)
        if (files := self.files.footprint(parties)) is None:
            return None
        records = [each for party, each in self._uses.items() if not parties or party in parties]
        uses = self._total(records)
        # An opening that no worker accounts for was another program's, which may have read text.
        openings = self.files.openings(parties)
        loaded = {path for path, loads in uses.code_loads.items() if openings[path] <= loads}
        only_code = set(map(stored_name, loaded - uses.code_read_as_text))
        gateways = self._gateways(agent, uses)
        services = self._services(agent, parties, uses, files) if records else []
        mask = NameMasker(self._root, self._tree, lambda: self._text_of(agent, files))
        return replace(
            mask.footprint(files),
            code=tuple(sorted(only_code.intersection(files.opened))),
            services=(*gateways, *services, *map(mask.path, self._built_earlier(records))),
            has_gateway=bool(gateways),
        )

    def _total(self, records: list[ProgramUses]) -> ProgramUses:
        total = ProgramUses(self._root, None)
        for each in records:
            total.variables |= each.variables
            total.code_loads += each.code_loads
            total.code_read_as_text |= each.code_read_as_text
            total.services |= each.services
        return total

    def _built_earlier(self, records: list[ProgramUses]) -> list[str]:
        """Return some files beyond the checkout that were read, and that an earlier step wrote."""
        since, until = self._earlier_steps
        built = {
            path
            for each in records
            for path, changed_at in each.outside_files.items()
            if since <= changed_at < until and not path.startswith(_SYSTEM_FOLDERS)
        }
        return sorted(map(stored_name, built))[:_MOST_OUTSIDE_FILES]

    def _gateways(self, agent: Agent, uses: ProgramUses) -> list[str]:
        """Return the local addresses of models that the repository names, and so may set up."""
        models = local_models({**self._dotenv, **uses.variables}, agent.relayed_variables)
        named = filter(self._repository_names, models)
        is_up = self._connections.is_service if self._connections else bool
        return sorted(str(each) for each in named if any(map(is_up, resolved(*each))))

    def _services(
        self, agent: Agent, parties: Parties, uses: ProgramUses, files: Footprint
    ) -> list[str]:
        """Return the local services that the agent used, other than models, proxies and indexes."""
        if not self._connections:
            return []
        used = set(uses.services)
        # Any process may be behind these, so they count only if the agent names them.
        possible = self._connections.unix_services().union(
            *(found for party, found in self._unclaimed.items() if not parties or party in parties)
        )
        if possible - used or agent.program:
            text = self._text_of(agent, files)
            reads_dotenv = ".env" in files.untracked or files.has_made(".env")
            variables = {**self._dotenv, **uses.variables} if reads_dotenv else uses.variables
            used |= {each for each in possible if is_named(each, text, variables)}
            # No worker reports for a program, and a server that closes first leaves no trace here.
            if agent.program:
                used |= on_other_hosts(text, variables)
        exempt = exempt_addresses(uses.variables, agent.relayed_variables)
        exempt |= exempt_addresses(self._dotenv, agent.relayed_variables)
        return sorted(stored_name(str(each)) for each in used if not is_among(each, exempt))

    def _text_of(self, agent: Agent, files: Footprint) -> str:
        """Return the agent's commands, its variables' names and the files that it opened."""
        commands = filter(None, (agent.program, agent.setup))
        lines = [each if isinstance(each, str) else " ".join(each) for each in commands]
        tracked = self._tree.files
        paths = [path for path in files.opened if path in tracked and tracked[path].is_plain]
        blobs = map(self._tree.blob, paths[:_MOST_FILES_SEARCHED])  # from git, or they would count
        texts = [blob.decode(errors="replace") for blob in blobs if len(blob) <= _LARGEST_SEARCHED]
        return "\n".join([*lines, *agent.env, *texts])
