"""The folder that a revision's programs run in, and the variables that they get there.

The revision on disk runs in the work tree. Any other gets a scratch checkout, which borrows the
untracked files that it needs from the work tree.
"""

import contextlib
import os
import pwd
import secrets
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from goldgate.agents.packages import LocalPackages, python_prefixes
from goldgate.agents.processes import Owner
from goldgate.config import variables
from goldgate.config.environment import Environment
from goldgate.config.settings import Agent
from goldgate.git.repository import Repository
from goldgate.git.tree import Tree

# What a scratch checkout borrows from the work tree, unless `setup` is there to make its own.
_DEPENDENCIES = (".venv", "node_modules")
_CONTAINER_MARK = "GOLDGATE_CONTAINER"  # the Dockerfile sets it
_DEFAULT_USER = "runner"


class Checkouts:
    """`on_disk` is the revision that the work tree holds, and `environment` is goldgate's own."""

    def __init__(self, repo: Repository, on_disk: Tree, environment: Environment) -> None:
        self._repo, self._on_disk, self._environment = repo, on_disk, environment
        self.owner = Owner.of(repo.root)
        self.in_container = bool(environment.get(_CONTAINER_MARK))  # the action's own
        self._instance_names: defaultdict[object, str] = defaultdict(_new_instance_name)
        # Both are read now, or the reading would be taken for the agent's.
        self._untracked = repo.untracked()
        self.dotenv: bytes | None = None
        with contextlib.suppress(OSError):
            self.dotenv = (repo.root / ".env").read_bytes()

    def create(self, tree: Tree) -> Path:
        """Check the revision out in a scratch folder, with a copy of `.env`, and return that."""
        folder = self._repo.checkout(tree)
        # Through a link, one side's reading and writing would be the other's too.
        if self.dotenv is not None and not os.path.lexists(dotenv := folder / ".env"):
            dotenv.touch(mode=0o600)
            moved = partial(self._pointed_at, folder)
            dotenv.write_bytes(os.fsencode(variables.edit_dotenv(os.fsdecode(self.dotenv), moved)))
        if self.owner:
            self._repo.scratch.chmod(0o711)
            self.owner.take(folder.parent)
        return folder

    def lend_to(self, folder: Path, tree: Tree, agent: Agent) -> list[str]:
        """Link what the agent needs from the work tree into a scratch checkout of `tree`.

        Returns the folders from which Python must import the repository's own packages there.
        """
        self._link(folder, agent.share)
        if agent.setup:
            return []
        root = self._repo.root
        local = LocalPackages(root, self._untracked, folder, tree.changed_paths(self._on_disk))
        local.link_node_modules()
        self._link(folder, _DEPENDENCIES)
        prefixes = python_prefixes(root, self.environment_in(root, agent), agent.interpreter)
        return local.python_path(prefixes)

    def environment_in(
        self, folder: Path, agent: Agent, python_path: list[str] | None = None
    ) -> dict[str, str]:
        """Return the environment of the agent's programs in this folder."""
        given = variables.agent_environment(self._environment)
        given[variables.INSTANCE] = self._instance_names[folder, agent.setup]
        given |= variables.expand(agent.env, given)
        environment = {name: self._pointed_at(folder, value) for name, value in given.items()}
        if python_path:
            first = filter(None, [environment.get("PYTHONPATH")])
            environment["PYTHONPATH"] = os.pathsep.join([*first, *python_path])
        if agent.setup and folder != self._repo.root:
            # Its `setup` must not install into the environment that the other side is using.
            own = str(folder / ".venv")
            environment |= {"VIRTUAL_ENV": own, "UV_PROJECT_ENVIRONMENT": own}
        active = [f"{environment['VIRTUAL_ENV']}/bin"] if "VIRTUAL_ENV" in environment else []
        path = [f"{folder}/.venv/bin", *active, environment.get("PATH", os.defpath)]
        environment |= {"PATH": os.pathsep.join(path), "PWD": str(folder)}
        environment.setdefault("PYTHONDONTWRITEBYTECODE", "1")  # the work tree stays as it was
        environment.setdefault("PYTHONHASHSEED", "0")  # or a set's order would defeat replay
        if self.owner:
            environment["HOME"] = self._home(self.owner, environment.get("HOME", ""))
            user = self._user_name(self.owner, environment["HOME"])
            environment |= {name: user for name in ("USER", "LOGNAME") if name not in agent.env}
        return environment

    def _link(self, folder: Path, paths: Iterable[str]) -> None:
        for path in paths:
            source, link = self._repo.root / path, folder / path
            if source.exists() and not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(source)

    def _pointed_at(self, folder: Path, value: str) -> str:
        """Return a value such as PYTHONPATH's, with its work-tree paths moved to `folder`.

        An untracked path that the folder lacks is left as it is.
        """
        root = self._repo.root

        def moved(path: str) -> str:
            if not Path(path).is_relative_to(root):
                return path
            inside, tree = Path(path).relative_to(root), self._on_disk
            is_tracked = str(inside) in tree.files or str(inside) in tree.folders
            return str(folder / inside) if is_tracked or (folder / inside).exists() else path

        if str(root) not in value:
            return value
        return os.pathsep.join(map(moved, value.split(os.pathsep)))

    def _home(self, owner: Owner, given: str) -> str:
        """Return the `given` home folder if it is the owner's, or else a scratch one that is."""
        if given and Path(given).is_dir() and Path(given).stat().st_uid == owner.uid:
            return given
        home = self._repo.scratch / "home"
        if not home.exists():
            self._repo.scratch.chmod(0o711)
            home.mkdir()
            owner.take(home)
        return str(home)

    def _user_name(self, owner: Owner, home: str) -> str:
        """Return the owner's name. In the container, an owner with none is given an account."""
        # The workspace belongs to a user of the runner, whom the image cannot know. Python's
        # `getpass`, Node's `os.userInfo`, libpq and ssh all fail for a user with no name.
        try:
            return pwd.getpwuid(owner.uid).pw_name
        except KeyError:
            if self.in_container:
                with Path("/etc/passwd").open("a") as accounts:
                    accounts.write(f"{_DEFAULT_USER}:x:{owner.uid}:{owner.gid}::{home}:/bin/sh\n")
            return _DEFAULT_USER


def _new_instance_name() -> str:
    """Return a value for GOLDGATE_INSTANCE: sixteen hex digits, the first of them a letter."""
    # The relay knows that shape for a made-up id, and SQL wants a name to begin with a letter.
    return "a" + secrets.token_hex(8)[1:]
