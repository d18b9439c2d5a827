"""Reasons to doubt that the base ran its own code, with all that it needs.

A base that fails clears the pull request, so it must not have failed for one of these.
"""

import contextlib
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from goldgate.agents.processes import Crash, Launcher
from goldgate.agents.runner import Runner
from goldgate.git.tree import Tree

_MANIFEST = re.compile(
    r"requirements.*\.txt|pyproject\.toml|setup\.(py|cfg)|Pipfile|package(-lock)?\.json"
    r"|pnpm-lock\.yaml|.*\.lockb?|go\.(mod|sum)|Cargo\.toml|Gemfile"
)
_LOCAL_SERVER = re.compile(r"(localhost|127\.0\.0\.1):\d+")
_CLUTTER = re.compile(
    r"__pycache__|\..*_cache|\.goldgate|\.venv|node_modules|\.idea|\.vscode|\.DS_Store|.*\.egg-info"
)
# Fails if the interpreter's path or an installed package leads into the folder that it is given.
_FIND_INSTALL = """
import glob, os, sys
root = sys.argv[1]
paths = [os.path.realpath(p) + '/' for p in sys.path if p and 'site-packages' not in p]
notes = [f for p in sys.path if p for name in ('*.dist-info/direct_url.json', '__editable__*')
         for f in glob.glob(os.path.join(p, name))]
texts = paths + [open(f).read().replace('"', '/') for f in notes if os.path.isfile(f)]
sys.exit(any(root + '/' in text and not text.startswith(sys.prefix + '/lib') for text in texts))
"""


async def doubt(base: Runner, head: Tree) -> str | None:
    """For a base that goldgate starts itself."""
    if not _in_scratch(base):
        return None
    changed = base.tree.changed_paths(head)
    if not base.agent.setup and (found := next(_in_dependencies(base, head, changed), None)):
        return f"{found}; give the agent a `setup`"
    if base.agent.function:
        return await _in_worker(base, changed)
    return await _in_program(base, await base.workplaces.prepare(base.tree, base.agent))


async def lacking(base: Runner) -> tuple[str, ...]:
    """The work tree's untracked files and folders that the base's checkout does not have."""
    if not _in_scratch(base):
        return ()
    folder = (await base.workplaces.prepare(base.tree, base.agent)).folder
    return tuple(
        path
        for path in base.workplaces.repo.untracked()
        if not os.path.lexists(folder / path) and not _CLUTTER.fullmatch(PurePosixPath(path).name)
    )


def _in_scratch(base: Runner) -> bool:
    return not base.agent.is_driven and base.tree.id != base.workplaces.on_disk.id


def _in_dependencies(base: Runner, head: Tree, changed: Collection[str]) -> Iterator[str]:
    for path in changed:
        is_manifest = _MANIFEST.fullmatch(PurePosixPath(path).name)
        if is_manifest and _dependencies(base.tree, path) != _dependencies(head, path):
            yield f"it ran on head's dependencies, and `{path}` changed"
    for link in _workspace_packages(base.workplaces.repo.root):
        yield f"`{link}` links to head's code"


def _dependencies(tree: Tree, path: str) -> object:
    """A manifest, less the parts of pyproject.toml and package.json that install nothing."""

    def relevant(table: dict[str, Any]) -> list[object]:
        return [
            value if "dependenc" in key.lower() else relevant(value)
            for key, value in table.items()
            if "dependenc" in key.lower() or (isinstance(value, dict) and relevant(value))
        ]

    data = tree.read(path) or b""
    with contextlib.suppress(ValueError, AttributeError):
        if path.endswith("pyproject.toml"):
            return relevant(tomllib.loads(data.decode()))
        if path.endswith("package.json"):
            return relevant(json.loads(data))
    return data


def _workspace_packages(root: Path) -> Iterator[Path]:
    modules = root / "node_modules"
    for package in [*modules.glob("*"), *modules.glob("@*/*")]:
        target = package.resolve()
        if target.is_relative_to(root) and not target.is_relative_to(modules):
            yield package.relative_to(root)


async def _in_worker(base: Runner, changed: Collection[str]) -> str | None:
    used = await (await base.functions()).used(base.agent.function or "")
    if used is None:
        return "its process ended before it could say which files it had read"
    root, files = base.workplaces.repo.root, used["files"]
    if port := _served_from(root, used["ports"]):
        return f"it called port {port}, where head's code is served; use `start` and $PORT"
    installed = {name.rpartition("site-packages/")[2] for name in files if "site-packages/" in name}
    for path in changed:
        copied = any(f"/{path}".endswith(f"/{name}") for name in installed)
        if copied or str(root / path) in files:
            return f"it read head's `{path}`; give the agent a `setup` that installs each revision"
    return None


def _served_from(root: Path, ports: Collection[int]) -> int | None:
    """One of the ports on which a program that was started in the work tree is listening."""
    import psutil

    for process in psutil.process_iter() if ports else ():
        with contextlib.suppress(psutil.Error):
            if process.pid != os.getpid() and Path(process.cwd()).is_relative_to(root):
                for connection in process.net_connections("tcp"):
                    if connection.status == psutil.CONN_LISTEN and connection.laddr[1] in ports:
                        return int(connection.laddr[1])
    return None


async def _in_program(base: Runner, launcher: Launcher) -> str | None:
    root = str(base.workplaces.repo.root)
    command = base.agent.program or ""
    words = command.split() if isinstance(command, str) else list(command)
    line = " ".join(words)
    if _LOCAL_SERVER.search(line):
        return "its command talks to a server that head uses too; use `start` and $PORT"
    outside_venv = re.sub(r"\S*/bin/python\S*", "", line)
    if f"{root}/" in f"{outside_venv}/".replace(" ", "/") or base.tree.grep(re.escape(root)):
        return "it names the work tree by its full path; use relative paths"
    named = [word for word in words if re.fullmatch(r"(.*/)?python[\d.]*", word)]
    python = next(iter(named), base.workplaces.interpreter(launcher, base.agent))
    with contextlib.suppress(Crash):
        await launcher.run((python, "-c", _FIND_INSTALL, root))
        return None
    return "head's code is installed in its Python environment; give the agent a `setup`"
