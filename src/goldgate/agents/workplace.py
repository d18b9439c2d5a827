"""Getting a revision ready to run: its checkout, its `setup`, and its agent's turn.

Agents take turns in the work tree, since the kernel does not say which process opened a file. What
is used during an agent's turn is that agent's footprint. A scratch checkout needs no turn.
"""

import asyncio
import contextlib
import re
import shutil
import sys
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from pathlib import Path

from goldgate.agents.checkouts import Checkouts
from goldgate.agents.observing.access_times import files_read
from goldgate.agents.observing.files import FileObserver, Party
from goldgate.agents.observing.footprints import FootprintRecorder
from goldgate.agents.processes import Crash, Launcher
from goldgate.config import variables
from goldgate.config.environment import Environment
from goldgate.config.settings import Agent, Command
from goldgate.git.repository import Repository
from goldgate.git.tree import Tree
from goldgate.llm.endpoint import Models
from goldgate.records.digest import digest
from goldgate.records.errors import GoldgateError, Quoting, ServiceDown
from goldgate.records.footprint import Footprint
from goldgate.records.secrets import exempt_public_words, note_secrets
from goldgate.relay.relay import Interceptor, Relay
from goldgate.relay.routes import PLACEHOLDER
from goldgate.together import Once

_SETUP_SECONDS = 1800
_CONTAINER_ADVICE = (
    ". If it needs a compiler, Node or another of the runner's tools, "
    "use the `host` action: this container has only Python, uv and git"
)

# The digest of the agent whose suite the current task works for. `Workplaces.turn` sets it.
_current_agent: ContextVar[str | None] = ContextVar("current_agent", default=None)


class Workplaces:
    """The places where one command's revisions run. `on_disk` is the work tree's revision."""

    def __init__(
        self,
        repo: Repository,
        on_disk: Tree,
        environment: Environment,
        models: Models,
        count_setups: Callable[[int], None] = lambda change: None,
    ) -> None:
        """`count_setups` is called with 1 when a `setup` begins, and with -1 when it ends."""
        self.repo, self.on_disk, self.environment = repo, on_disk, environment
        self._models, self._count_setups = models, count_setups
        self._checkouts = Checkouts(repo, on_disk, environment)
        text = (self._checkouts.dotenv or b"").decode("utf-8-sig", errors="replace")
        dotenv = list(variables.in_dotenv(text))
        note_secrets(dotenv)  # an agent may load these, and then repeat one
        exempt_public_words(on_disk.has_match)

        self._recorder = FootprintRecorder(repo.root, on_disk, self._checkouts.owner, dict(dotenv))
        self._turns = _Turns(self._recorder.credit)
        self._had_a_turn: set[str] = set()

        self._once, self._setup_relays = Once(), contextlib.AsyncExitStack()
        # These three go by the tree's id.
        self._scratch_folders: dict[str, Path] = {}
        self._before_setup: defaultdict[str, list[asyncio.Future[None]]] = defaultdict(list)
        self._setup_begun: set[str] = set()

    async def prepare(self, tree: Tree, agent: Agent) -> Launcher:
        """Return a launcher for the revision, having checked it out and run `setup`, each once.

        In the work tree it waits for the agent's turn, so hold nothing that another agent needs.
        """
        if tree.id == self.on_disk.id:
            return await self._prepare_work_tree(agent)
        checkouts = self._checkouts
        folder = await self._once.do(tree.id, partial(asyncio.to_thread, checkouts.create, tree))
        self._scratch_folders[tree.id] = folder
        python_path = checkouts.lend_to(folder, tree, agent)
        environment = checkouts.environment_in(folder, agent, python_path)
        launcher = Launcher(folder, environment, checkouts.owner)
        await self._wait_for_work_before_setup(tree, folder, agent)
        await self._set_up_once(tree, folder, agent, partial(self._set_up, launcher, tree, agent))
        return launcher

    async def before_setup(self, tree: Tree, work: Awaitable[None]) -> bool:
        """Do the work, making the revision's `setup` wait. Return False if one had begun."""
        is_first = tree.id not in self._setup_begun
        self._before_setup[tree.id].append(task := asyncio.ensure_future(work))
        await task
        return is_first

    @contextlib.asynccontextmanager
    async def turn(self, agent: Agent) -> AsyncIterator[None]:
        """Wrap a suite's work, so that what it uses in the work tree is credited to this agent.

        The wait for the turn comes only when the first of its programs is about to start.
        """
        token = _current_agent.set(key := digest(agent))
        self._turns.enter(key)
        try:
            if key in self._had_a_turn:  # its programs may be running already
                await self._turns.take(key)
            yield
        finally:
            self._turns.leave(key)
            _current_agent.reset(token)

    @contextlib.asynccontextmanager
    async def without_turn(self) -> AsyncIterator[None]:
        """Let other agents have their turns during a long wait in which this one is not asked."""
        if (key := _current_agent.get()) is None:
            yield
            return
        self._turns.leave(key)
        try:
            yield
        finally:
            self._turns.enter(key)
        if key in self._had_a_turn:
            await self._turns.take(key)

    def footprint(self, tree: Tree, agent: Agent) -> Footprint | None:
        """Return what the agent has used so far, or None if that was not observed."""
        if tree.id != self.on_disk.id:
            return None
        key = digest(agent)
        # An agent that took no turn may have run during anyone's, so it gets all that was used.
        parties = (None, key, _setup_party(agent)) if key in self._had_a_turn else None
        return self._recorder.footprint(agent, parties)

    def opened_by_setup(self, agent: Agent) -> tuple[str, ...]:
        """Return the tracked files that the agent's `setup` has opened in the work tree."""
        seen = self._recorder.files.footprint([_setup_party(agent)])
        return seen.opened if seen else ()

    def read_in_checkout(self, tree: Tree, paths: Iterable[str]) -> set[str]:
        """Return those of the files that have been read in the revision's scratch checkout."""
        folder = self._scratch_folders.get(tree.id)
        return files_read(folder, paths) if folder else set()

    def watch(self, launcher: Launcher, tree: Tree, agent: Agent) -> Callable[[], set[str]]:
        """Return a function that returns the files newly opened in the launcher's folder."""
        if launcher.folder == self.repo.root:
            return self._recorder.files.from_now_on()
        observer = FileObserver(launcher.folder, tree)
        observer.begin(launcher.environment, agent.interpreter)
        for path in filter(variables.is_env_file, agent.share):
            observer.watch_link(path)
        return observer.from_now_on()

    def interpreter(self, launcher: Launcher, agent: Agent) -> str:
        """Return the project's Python: the `interpreter` setting, or the first on its PATH."""
        if agent.interpreter and "/" in agent.interpreter:
            own = launcher.folder / agent.interpreter
            return str(own if own.exists() else self.repo.root / agent.interpreter)
        found = shutil.which("python3", path=launcher.environment["PATH"])
        return agent.interpreter or found or sys.executable

    async def close(self) -> None:
        await self._once.cancel()
        await self._setup_relays.aclose()

    async def _prepare_work_tree(self, agent: Agent) -> Launcher:
        root, tree = self.repo.root, self.on_disk
        environment = self._checkouts.environment_in(root, agent)
        key = _current_agent.get() if agent.is_observed or agent.setup else None
        # Without the turn, since the work that goes first may need one too.
        await self._wait_for_work_before_setup(tree, root, agent)
        if key is not None:
            await self._turns.take(key)
            while self._work_before_setup(tree, root, agent):  # more came while it queued
                self._turns.give_up(key)
                await self._wait_for_work_before_setup(tree, root, agent)
                await self._turns.take(key)
            self._had_a_turn.add(key)
        uses = self._recorder.begin(key, environment, agent.interpreter)
        # What `setup` connects to, such as a private mirror, is no service of the agent's.
        unwatched = Launcher(root, environment, self._checkouts.owner)
        await self._set_up_once(tree, root, agent, partial(self._set_up_in, key, unwatched, agent))
        return replace(unwatched, uses=uses)

    # Running `setup`.

    def _work_before_setup(
        self, tree: Tree, folder: Path, agent: Agent
    ) -> list[asyncio.Future[None]]:
        """Return the unfinished work that must end before the agent's `setup` begins there."""
        if not agent.setup or self._once.has_begun((folder, agent.setup)):
            return []
        return [task for task in self._before_setup[tree.id] if not task.done()]

    async def _wait_for_work_before_setup(self, tree: Tree, folder: Path, agent: Agent) -> None:
        while work := self._work_before_setup(tree, folder, agent):
            await asyncio.wait(work)

    async def _set_up_once(
        self, tree: Tree, folder: Path, agent: Agent, set_up: Callable[[], Awaitable[None]]
    ) -> None:
        if agent.setup:
            self._setup_begun.add(tree.id)
            await self._once.do((folder, agent.setup), set_up)

    async def _set_up_in(self, turn: str | None, launcher: Launcher, agent: Agent) -> None:
        """Run `setup` in the work tree in one agent's turn, crediting every agent that has it."""
        if turn is None:
            return await self._set_up(launcher, self.on_disk, agent)
        self._recorder.credit(_setup_party(agent))
        self._turns.enter(turn)  # it goes on even if the suite that needed it is called off
        try:
            await self._set_up(launcher, self.on_disk, agent)
        finally:
            self._recorder.credit(turn)
            self._turns.leave(turn)

    async def _set_up(self, launcher: Launcher, tree: Tree, agent: Agent) -> None:
        """Run `setup` with a relay of its own, which stays open for what it leaves running."""
        assert agent.setup
        relay = Relay(agent, tree, launcher.folder, self._models, "setup")
        interceptor = Interceptor(relay)
        self._setup_relays.push_async_callback(relay.close)
        self._setup_relays.push_async_callback(interceptor.close)
        await relay.prepare()
        # Nothing of it is replayed, so a missing key must stay missing.
        routed = {
            name: value for name, value in interceptor.variables().items() if value != PLACEHOLDER
        }
        launcher = replace(launcher, environment=launcher.environment | routed)
        self._count_setups(1)
        try:
            await self._run_setup(launcher, agent.setup)
        finally:
            self._count_setups(-1)
            # Such as a spent budget, which may have left an index half built.
            if isinstance(interceptor.outside.error, GoldgateError):
                raise interceptor.outside.error

    async def _run_setup(self, launcher: Launcher, setup: Command) -> None:
        """Raises ServiceDown if it fails."""
        line = setup if isinstance(setup, str) else " ".join(setup)
        uses_bare_pip = re.search(r"\bpip3? install\b", line) and "venv" not in line
        try:
            async with asyncio.timeout(_SETUP_SECONDS):
                if uses_bare_pip and launcher.folder != self.repo.root:
                    outside = variables.agent_environment(self.environment)
                    make_venv = ("python3", "-m", "venv", "--system-site-packages", ".venv")
                    await replace(launcher, environment=outside).run(make_venv)
                return await launcher.run(setup)
        except Crash as error:
            cause = str(error)
        except TimeoutError:
            cause = f"not finished after {_SETUP_SECONDS} s"
        advice = "; mend it, or re-run" + _CONTAINER_ADVICE * self._checkouts.in_container
        raise ServiceDown(Quoting("`setup` failed", f" ({cause})", advice))


def _setup_party(agent: Agent) -> Party:
    return "setup", agent.setup


class _Turns:
    """First come, first served. An agent keeps its turn until the last of its suites has left."""

    def __init__(self, on_change: Callable[[str | None], None]) -> None:
        """`on_change` is called with the agent whose turn begins, or None if it is nobody's."""
        self._on_change = on_change
        self._suites = Counter[str]()  # at work, by agent
        self._queue: deque[str] = deque()  # the first has the turn
        self._queue_moved = asyncio.Event()

    def enter(self, agent: str) -> None:
        """Count one more of the agent's suites as at work. That alone asks for no turn."""
        self._suites[agent] += 1

    def leave(self, agent: str) -> None:
        self._suites[agent] -= 1
        if not self._suites[agent]:
            self.give_up(agent)

    async def take(self, agent: str) -> None:
        """Wait until it is the agent's turn, or until none of its suites is at work."""
        while self._suites[agent]:
            if agent not in self._queue:
                self._queue.append(agent)
                if len(self._queue) == 1:
                    self._on_change(agent)
            if self._queue[0] == agent:
                return
            await self._queue_moved.wait()

    def give_up(self, agent: str) -> None:
        """Give up the agent's turn, or its place in the queue."""
        if agent not in self._queue:
            return
        had_the_turn = self._queue[0] == agent
        self._queue.remove(agent)
        if had_the_turn:
            self._on_change(self._queue[0] if self._queue else None)
        self._queue_moved.set()
        self._queue_moved = asyncio.Event()
