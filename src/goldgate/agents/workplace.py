"""The folder and environment in which one revision's programs run."""

import asyncio
import contextlib
import os
import pwd
import re
import secrets
import shutil
import sys
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

from goldgate.agents.observing.files import Observer
from goldgate.agents.observing.footprints import Witness
from goldgate.agents.observing.untracked import is_env_file
from goldgate.agents.packages import LocalPackages, python_prefixes
from goldgate.agents.processes import Crash, Launcher, Owner
from goldgate.config import variables
from goldgate.config.environment import Environment
from goldgate.config.settings import Agent, Command
from goldgate.git.repository import Repository
from goldgate.git.tree import Tree
from goldgate.llm.endpoint import Models
from goldgate.records.digest import digest
from goldgate.records.errors import Quoting, ServiceDown
from goldgate.records.footprint import Footprint
from goldgate.records.secrets import exempt_public_words, note_secrets
from goldgate.relay.relay import Relay, Tap
from goldgate.relay.routes import PLACEHOLDER
from goldgate.together import Once

SETUP_SECONDS = 1800
# What a scratch checkout borrows from the work tree, unless `setup` is there to make its own.
DEPENDENCIES = (".venv", "node_modules")

_agent_at_work: ContextVar[str | None] = ContextVar("agent_at_work", default=None)


class Workplaces:
    """The revision on disk runs where it is. Any other gets a scratch checkout."""

    def __init__(
        self, repo: Repository, on_disk: Tree, environment: Environment, models: Models
    ) -> None:
        self.environment, self._models = environment, models
        self.repo, self.on_disk = repo, on_disk
        self._once, self._relays = Once(), contextlib.AsyncExitStack()
        self._before_setup: defaultdict[str, list[asyncio.Future[None]]] = defaultdict(list)
        self._setting_up: set[str] = set()  # revisions
        self._instances: defaultdict[object, str] = defaultdict(_instance_name)
        self._untracked = repo.untracked()  # now, or git's listing would be taken for the agent's
        self._owner = Owner.of(repo.root)
        self._witness = Witness(repo.root, on_disk, self._owner)
        self._turns = Turns(self._witness.credit)
        self._takers: set[str] = set()  # the agents that have had a turn
        self._dotenv: bytes | None = None
        with contextlib.suppress(OSError):  # an agent may load this, and then repeat it
            self._dotenv = (repo.root / ".env").read_bytes()
        text = (self._dotenv or b"").decode("utf-8-sig", errors="replace")
        note_secrets(pairs := list(variables.in_dotenv(text)))
        exempt_public_words(on_disk.has_match)
        self._dotenv_variables = dict(pairs)

    async def close(self) -> None:
        await self._once.cancel()
        await self._relays.aclose()

    async def prepare(self, tree: Tree, agent: Agent) -> Launcher:
        """Checks the revision out and runs `setup`, each only once.

        In the work tree it waits for the agent's turn, so hold nothing that another agent needs.
        """
        if tree.id == self.on_disk.id:
            return await self._prepare_work_tree(agent)
        folder = await self._once.do(tree.id, lambda: asyncio.to_thread(self._checkout, tree))
        self._share(folder, agent.share)
        own = [] if agent.setup else self._borrow_packages(tree, folder, agent)
        launcher = Launcher(folder, self._environment(folder, agent, own), self._owner)
        if setup := agent.setup:
            while first := self._ahead_of_setup(tree, folder, setup):
                await asyncio.wait(first)
            self._setting_up.add(tree.id)
            await self._once.do((folder, setup), lambda: self._set_up(launcher, tree, agent))
        return launcher

    async def before_setup(self, tree: Tree, work: Awaitable[None]) -> bool:
        """Does the work, and holds that revision's `setup` back. False if one had begun."""
        is_first = tree.id not in self._setting_up
        self._before_setup[tree.id].append(task := asyncio.ensure_future(work))
        await task
        return is_first

    @contextlib.asynccontextmanager
    async def turn(self, agent: Agent) -> AsyncIterator[None]:
        """For a suite's work. What its programs use in the work tree is credited to this agent.

        The wait for the turn comes only when the first of them is about to start.
        """
        token = _agent_at_work.set(key := digest(agent))
        self._turns.enter(key)
        try:
            if key in self._takers:
                await self._turns.take(key)
            yield
        finally:
            self._turns.leave(key)
            _agent_at_work.reset(token)

    @contextlib.asynccontextmanager
    async def without_turn(self) -> AsyncIterator[None]:
        """For a long wait in which a suite asks its agent nothing. Others have their turns."""
        if (key := _agent_at_work.get()) is None:
            yield
            return
        self._turns.leave(key)
        try:
            yield
        finally:
            self._turns.enter(key)
        if key in self._takers:
            await self._turns.take(key)

    def watch(self, launcher: Launcher, tree: Tree, agent: Agent) -> Callable[[], set[str]]:
        """A function that gives the files opened in the launcher's folder since its last call."""
        if launcher.folder == self.repo.root:
            return self._witness.files.from_now_on()
        observer = Observer(launcher.folder, tree)
        observer.begin(launcher.environment, agent.interpreter)
        for path in filter(is_env_file, agent.share):
            observer.watch_link(path)
        return observer.from_now_on()

    def footprint(self, tree: Tree, agent: Agent) -> Footprint | None:
        """What the agent has used so far. Only the work tree has one.

        An agent that took no turn may have run during anyone's, so it gets all that was used.
        """
        if tree.id != self.on_disk.id:
            return None
        key = digest(agent)
        parties = (None, key, ("setup", agent.setup)) if key in self._takers else None
        return self._witness.footprint(agent, parties, self._dotenv_variables)

    def opened_by_setup(self, agent: Agent) -> tuple[str, ...]:
        """The tracked files that its `setup` has opened in the work tree."""
        seen = self._witness.files.footprint([("setup", agent.setup)])
        return seen.opened if seen else ()

    def interpreter(self, launcher: Launcher, agent: Agent) -> str:
        """The project's Python, which is the first on the launcher's PATH unless it is set."""
        if agent.interpreter and "/" in agent.interpreter:
            own = launcher.folder / agent.interpreter
            return str(own if own.exists() else self.repo.root / agent.interpreter)
        found = shutil.which("python3", path=launcher.environment["PATH"])
        return agent.interpreter or found or sys.executable

    async def _prepare_work_tree(self, agent: Agent) -> Launcher:
        root, setup = self.repo.root, agent.setup
        environment = self._environment(root, agent, [])
        key = _agent_at_work.get() if agent.is_observed or setup else None
        while True:
            # Without the turn, since the work that goes first may need one too.
            while first := self._ahead_of_setup(self.on_disk, root, setup):
                await asyncio.wait(first)
            if key is None:
                break
            await self._turns.take(key)
            if not self._ahead_of_setup(self.on_disk, root, setup):
                self._takers.add(key)
                break
            self._turns.give_up(key)
        programs = self._witness.begin(key, environment, agent.interpreter)
        launcher = Launcher(root, environment, self._owner, programs)
        if setup:
            self._setting_up.add(self.on_disk.id)
            await self._once.do((root, setup), lambda: self._set_up_work_tree(launcher, agent, key))
        return launcher

    async def _set_up_work_tree(self, launcher: Launcher, agent: Agent, key: str | None) -> None:
        """It runs in one agent's turn, and counts for each agent that has this `setup`."""
        # It fetches packages, perhaps from a private mirror, which is no service of the agent's.
        launcher = replace(launcher, programs=None)
        if key is None:
            return await self._set_up(launcher, self.on_disk, agent)
        self._witness.credit(("setup", agent.setup))
        self._turns.enter(key)  # it goes on even if the suite that needed it is called off
        try:
            await self._set_up(launcher, self.on_disk, agent)
        finally:
            self._witness.credit(key)
            self._turns.leave(key)

    async def _set_up(self, launcher: Launcher, tree: Tree, agent: Agent) -> None:
        """Runs `setup` with a relay of its own, which stays open for what it leaves running."""
        assert agent.setup
        relay = Relay(agent, tree, launcher.folder, self._models, "setup")
        tap = Tap(relay)
        self._relays.push_async_callback(relay.close)
        self._relays.push_async_callback(tap.close)
        await relay.prepare()
        # Nothing of it is replayed, so a missing key must stay missing.
        routed = {name: value for name, value in tap.variables().items() if value != PLACEHOLDER}
        launcher = replace(launcher, environment=launcher.environment | routed)
        is_scratch = launcher.folder != self.repo.root
        try:
            await _run_setup(launcher, agent.setup, is_scratch, self.environment)
        finally:
            if tap.rest.fault:  # such as a spent budget, which may have left an index half built
                raise tap.rest.fault

    def _ahead_of_setup(
        self, tree: Tree, folder: Path, setup: Command | None
    ) -> list[asyncio.Future[None]]:
        """The work that must end before this `setup` begins."""
        if not setup or self._once.has_begun((folder, setup)):
            return []
        return [task for task in self._before_setup[tree.id] if not task.done()]

    def _checkout(self, tree: Tree) -> Path:
        folder = self.repo.checkout(tree)
        # Through a link, one side's reading and writing would be the other's too.
        if self._dotenv is not None and not os.path.lexists(dotenv := folder / ".env"):
            dotenv.touch(mode=0o600)
            dotenv.write_bytes(self._dotenv)
        if self._owner:
            self.repo.scratch.chmod(0o711)
            self._owner.take(folder.parent)
        return folder

    def _share(self, folder: Path, paths: tuple[str, ...]) -> None:
        for path in paths:
            source, link = self.repo.root / path, folder / path
            if source.exists() and not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(source)

    def _borrow_packages(self, tree: Tree, folder: Path, agent: Agent) -> list[str]:
        """Gives the folders from which Python must import the repository's own packages."""
        root = self.repo.root
        local = LocalPackages(root, self._untracked, folder, tree.changed_paths(self.on_disk))
        local.link_node_modules()
        self._share(folder, DEPENDENCIES)
        environment = self._environment(root, agent, [])
        return local.python_path(python_prefixes(root, environment, agent.interpreter))

    def _environment(self, folder: Path, agent: Agent, imports: list[str]) -> dict[str, str]:
        given = variables.agent_environment(self.environment)
        given[variables.INSTANCE] = self._instances[folder, agent.setup]
        given |= variables.expand(agent.env, given)
        environment = {name: self._moved(value, folder) for name, value in given.items()}
        if imports:
            first = filter(None, [environment.get("PYTHONPATH")])
            environment["PYTHONPATH"] = os.pathsep.join([*first, *imports])
        if agent.setup and folder != self.repo.root:
            # Its set-up must not install into the environment that the other side is using.
            environment |= dict.fromkeys(
                ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"), str(folder / ".venv")
            )
        active = [f"{environment['VIRTUAL_ENV']}/bin"] if "VIRTUAL_ENV" in environment else []
        path = [f"{folder}/.venv/bin", *active, environment.get("PATH", os.defpath)]
        environment |= {"PATH": os.pathsep.join(path), "PWD": str(folder)}
        environment.setdefault("PYTHONDONTWRITEBYTECODE", "1")  # the work tree stays as it was
        environment.setdefault("PYTHONHASHSEED", "0")  # or a set's order would defeat replay
        if self._owner:
            if not _owns(self._owner, environment.get("HOME", "")):
                environment["HOME"] = str(self._home(self._owner))
            user = name_the_owner(self._owner, environment["HOME"], self.environment)
            environment |= {name: user for name in ("USER", "LOGNAME") if name not in agent.env}
        return environment

    def _moved(self, value: str, folder: Path) -> str:
        """A variable such as PYTHONPATH, pointed at the checkout in place of the work tree."""

        def move(path: str) -> str:
            if not Path(path).is_relative_to(self.repo.root):
                return path
            there = folder / Path(path).relative_to(self.repo.root)
            return str(there) if there.exists() else path

        if str(self.repo.root) not in value:
            return value
        return os.pathsep.join(map(move, value.split(os.pathsep)))

    def _home(self, owner: Owner) -> Path:
        home = self.repo.scratch / "home"
        if not home.exists():
            self.repo.scratch.chmod(0o711)
            home.mkdir()
            owner.take(home)
        return home


async def _run_setup(
    launcher: Launcher, setup: Command, scratch: bool, outside: Environment
) -> None:
    line = setup if isinstance(setup, str) else " ".join(setup)
    try:
        async with asyncio.timeout(SETUP_SECONDS):
            if scratch and re.search(r"\bpip3? install\b", line) and "venv" not in line:
                plain = replace(launcher, environment=variables.agent_environment(outside))
                await plain.run(("python3", "-m", "venv", "--system-site-packages", ".venv"))
            await launcher.run(setup)
    except (Crash, TimeoutError) as error:
        cause = str(error) or f"not finished after {SETUP_SECONDS} s"
        raise ServiceDown(Quoting("`setup` failed", f" ({cause})", setup_advice(outside))) from None


def _instance_name() -> str:
    """Sixteen hex digits, which the relay knows for a made-up id. SQL wants a letter first."""
    return "a" + secrets.token_hex(8)[1:]


def _owns(owner: Owner, folder: str) -> bool:
    return bool(folder) and Path(folder).is_dir() and Path(folder).stat().st_uid == owner.uid


# Agents take turns in the work tree, since the kernel does not say which process opened a file.


class Turns:
    """First come, first served. An agent keeps its turn until the last of its suites has left."""

    def __init__(self, on_change: Callable[[str | None], None]) -> None:
        """`on_change` is told whose turn begins, or None if it is nobody's."""
        self._on_change = on_change
        self._suites = Counter[str]()  # at work, by agent
        self._queue: deque[str] = deque()  # the first has the turn
        self._moved = asyncio.Event()

    def enter(self, agent: str) -> None:
        """One more of the agent's suites is at work. That alone asks for no turn."""
        self._suites[agent] += 1

    def leave(self, agent: str) -> None:
        self._suites[agent] -= 1
        if not self._suites[agent]:
            self.give_up(agent)

    async def take(self, agent: str) -> None:
        """Returns once it is the agent's turn, or none of its suites is at work."""
        while self._suites[agent]:
            if agent not in self._queue:
                self._queue.append(agent)
                if len(self._queue) == 1:
                    self._on_change(agent)
            if self._queue[0] == agent:
                return
            await self._moved.wait()

    def give_up(self, agent: str) -> None:
        """Its turn, or its place in the queue."""
        if agent not in self._queue:
            return
        had_the_turn = self._queue[0] == agent
        self._queue.remove(agent)
        if had_the_turn:
            self._on_change(self._queue[0] if self._queue else None)
        self._moved.set()
        self._moved = asyncio.Event()


# What is different inside the action's container.


_MARK = "GOLDGATE_CONTAINER"  # the Dockerfile sets it
_USER = "runner"


def name_the_owner(owner: Owner, home: str, environment: Mapping[str, str]) -> str:
    """Returns the user's name. In the container, one that has none is given an account.

    The workspace belongs to a user of the runner, whom the image cannot know. Python's `getpass`,
    Node's `os.userInfo`, libpq and ssh all fail for a user with no name.
    """
    try:
        return pwd.getpwuid(owner.uid).pw_name
    except KeyError:
        if environment.get(_MARK):
            with Path("/etc/passwd").open("a") as accounts:
                accounts.write(f"{_USER}:x:{owner.uid}:{owner.gid}::{home}:/bin/sh\n")
        return _USER


def setup_advice(environment: Mapping[str, str]) -> str:
    """How the sentence about a failed `setup` ends."""
    if not environment.get(_MARK):
        return "; mend it, or re-run"
    return (
        "; mend it, or re-run. If it needs a compiler, Node or another of the runner's tools, "
        "use the `host` action: this container has only Python, uv and git"
    )
