"""The folder and environment in which one revision's programs run."""

import asyncio
import contextlib
import os
import re
import secrets
import shutil
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from goldgate.agents.local_packages import LocalPackages
from goldgate.agents.observing.copies import python_prefixes
from goldgate.agents.observing.observer import Observer
from goldgate.agents.observing.untracked import is_env_file
from goldgate.agents.processes import Crash, Launcher, Owner
from goldgate.config import variables
from goldgate.config.environment import Environment
from goldgate.config.settings import Agent, Command
from goldgate.git.repository import Repository
from goldgate.git.tree import Tree
from goldgate.records.errors import ServiceDown
from goldgate.records.footprint import Footprint
from goldgate.records.secrets import note_secrets

T = TypeVar("T")

SETUP_SECONDS = 1800
# What a scratch checkout borrows from the work tree, unless `setup` is there to make its own.
DEPENDENCIES = (".venv", "node_modules")


class Once:
    """Work that is done when it is first needed, however many tasks need it."""

    def __init__(self) -> None:
        self._tasks: dict[object, asyncio.Future[Any]] = {}

    async def do(self, key: object, work: Callable[[], Awaitable[T]]) -> T:
        if key not in self._tasks:
            self._tasks[key] = asyncio.ensure_future(work())
        result: T = await asyncio.shield(self._tasks[key])
        return result

    async def cancel(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)


class Workplaces:
    """The revision on disk runs where it is. Any other gets a scratch checkout."""

    def __init__(self, repo: Repository, on_disk: Tree, environment: Environment) -> None:
        self.environment = environment
        self.repo, self.on_disk = repo, on_disk
        self.once = Once()
        self._before_setup: defaultdict[str, list[asyncio.Future[None]]] = defaultdict(list)
        self._setting_up: set[str] = set()  # revisions
        self._instances: defaultdict[object, str] = defaultdict(_instance_name)
        self.observer = Observer(repo.root, on_disk)
        self._untracked = repo.untracked()  # now, or git's listing would be taken for the agent's
        self._owner = Owner.of(repo.root)
        with contextlib.suppress(OSError):  # an agent may load this, and then repeat it
            dotenv = (repo.root / ".env").read_text(encoding="utf-8-sig", errors="replace")
            note_secrets(variables.in_dotenv(dotenv))

    async def prepare(self, tree: Tree, agent: Agent) -> Launcher:
        """Checks the revision out and runs `setup`, each only once."""
        scratch = tree.id != self.on_disk.id
        folder = self.repo.root
        if scratch:
            folder = await self.once.do(tree.id, lambda: asyncio.to_thread(self._checkout, tree))
            self._share(folder, (".env", *agent.share))
        own = self._borrow_packages(tree, folder, agent) if scratch and not agent.setup else []
        launcher = Launcher(folder, self._environment(folder, agent, own), self._owner)
        if not scratch:
            self.observer.begin(launcher.environment, agent.interpreter)
        if setup := agent.setup:
            if first := self._before_setup[tree.id]:
                await asyncio.wait(first)
            self._setting_up.add(tree.id)
            await self.once.do(
                (folder, setup), lambda: _set_up(launcher, setup, scratch, self.environment)
            )
        return launcher

    async def before_setup(self, tree: Tree, work: Awaitable[None]) -> bool:
        """Does the work, and holds that revision's `setup` back. False if one had begun."""
        is_first = tree.id not in self._setting_up
        self._before_setup[tree.id].append(task := asyncio.ensure_future(work))
        await task
        return is_first

    @contextlib.asynccontextmanager
    async def turn(self, agent: Agent) -> AsyncIterator[None]:
        """Inside, the files that are opened in the work tree are this agent's."""
        yield

    def watch(self, launcher: Launcher, tree: Tree, agent: Agent) -> Callable[[], set[str]]:
        """A function that gives the files opened in the launcher's folder since its last call."""
        if launcher.folder == self.repo.root:
            return self.observer.from_now_on()
        observer = Observer(launcher.folder, tree)
        observer.begin(launcher.environment, agent.interpreter)
        for path in filter(is_env_file, (".env", *agent.share)):
            observer.watch_link(path)
        return observer.from_now_on()

    def footprint(self, tree: Tree, agent: Agent) -> Footprint | None:
        """What the revision's programs have used so far. Only the work tree has one."""
        return self.observer.footprint() if tree.id == self.on_disk.id else None

    def interpreter(self, launcher: Launcher, agent: Agent) -> str:
        """The project's Python, which is the first on the launcher's PATH unless it is set."""
        if agent.interpreter and "/" in agent.interpreter:
            own = launcher.folder / agent.interpreter
            return str(own if own.exists() else self.repo.root / agent.interpreter)
        found = shutil.which("python3", path=launcher.environment["PATH"])
        return agent.interpreter or found or sys.executable

    def _checkout(self, tree: Tree) -> Path:
        folder = self.repo.checkout(tree)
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
        if self._owner and not _owns(self._owner, environment.get("HOME", "")):
            environment["HOME"] = str(self._home(self._owner))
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


async def _set_up(launcher: Launcher, setup: Command, scratch: bool, outside: Environment) -> None:
    line = setup if isinstance(setup, str) else " ".join(setup)
    try:
        async with asyncio.timeout(SETUP_SECONDS):
            if scratch and re.search(r"\bpip3? install\b", line) and "venv" not in line:
                plain = replace(launcher, environment=variables.agent_environment(outside))
                await plain.run(("python3", "-m", "venv", "--system-site-packages", ".venv"))
            await launcher.run(setup)
    except (Crash, TimeoutError) as error:
        cause = str(error) or f"not finished after {SETUP_SECONDS} s"
        raise ServiceDown(f"`setup` failed ({cause}); mend it, or re-run") from None


def _instance_name() -> str:
    """Sixteen hex digits, which the relay knows for a made-up id. SQL wants a letter first."""
    return "a" + secrets.token_hex(8)[1:]


def _owns(owner: Owner, folder: str) -> bool:
    return bool(folder) and Path(folder).is_dir() and Path(folder).stat().st_uid == owner.uid
