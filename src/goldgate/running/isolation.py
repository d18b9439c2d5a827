"""Reasons to doubt that the base ran its own code, with all that it needs.

A base that fails clears the pull request, so it must not have failed for one of these.
"""

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from goldgate.running.processes import Crash, Launcher
from goldgate.running.runner import Runner
from goldgate.running.workplace import DEPENDENCIES

_MANIFEST = re.compile(
    r"requirements.*\.txt|pyproject\.toml|setup\.(py|cfg)|Pipfile|package(-lock)?\.json"
    r"|pnpm-lock\.yaml|.*\.lockb?|go\.(mod|sum)|Cargo\.toml|Gemfile"
)
_LOCAL_SERVER = re.compile(r"(localhost|127\.0\.0\.1):\d+")
_CACHES = {"__pycache__", ".goldgate", *DEPENDENCIES}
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


async def doubt(base: Runner, surface: Collection[str], changed: Collection[str]) -> str | None:
    """For a base that goldgate starts itself. `changed`: the paths that differ on head."""
    if base.agent.kind == "prompt" or base.tree.id == base.workplaces.on_disk.id:
        return None
    launcher = await base.workplaces.prepare(base.tree, base.agent)
    found = next(_in_checkout(base, launcher.folder, surface, changed), None)
    if base.agent.kind == "python":
        return found or await _in_worker(base, changed)
    return found or await _in_program(base, launcher)


def _in_checkout(
    base: Runner, folder: Path, surface: Collection[str], changed: Collection[str]
) -> Iterator[str]:
    repo = base.workplaces.repo
    for path in changed:
        if not base.agent.setup and _MANIFEST.fullmatch(PurePosixPath(path).name):
            yield f"it ran on head's dependencies, and `{path}` changed; give the agent a `setup`"
    lacking = {
        PurePosixPath(path).name: path
        for path in repo.untracked()
        if not os.path.lexists(folder / path) and PurePosixPath(path).name not in _CACHES
    }
    settings = repr(base.agent).encode()
    for text in [settings, *(base.tree.read(path) or b"" for path in surface)] if lacking else []:
        for name, path in lacking.items():
            word = os.fsencode(name)
            if word in text and re.search(rb"(?<![\w-])%b(?![\w-])" % re.escape(word), text):
                yield f"its checkout lacks `{path}`; make that in `setup`, or list it in `share`"
    if not base.agent.setup and (link := next(_workspace_packages(repo.root), None)):
        yield f"`{link}` links to head's code; give the agent a `setup`"


def _workspace_packages(root: Path) -> Iterator[Path]:
    modules = root / "node_modules"
    for package in [*modules.glob("*"), *modules.glob("@*/*")]:
        target = package.resolve()
        if target.is_relative_to(root) and not target.is_relative_to(modules):
            yield package.relative_to(root)


async def _in_worker(base: Runner, changed: Collection[str]) -> str | None:
    files = await (await base.functions()).files_used()
    if files is None:
        return "its process ended before it could say which files it had read"
    root = base.workplaces.repo.root
    installed = {name.rpartition("site-packages/")[2] for name in files if "site-packages/" in name}
    for path in changed:
        copied = any(f"/{path}".endswith(f"/{name}") for name in installed)
        if copied or str(root / path) in files:
            return f"it read head's `{path}`; give the agent a `setup` that installs each revision"
    return None


async def _in_program(base: Runner, launcher: Launcher) -> str | None:
    root = str(base.workplaces.repo.root)
    command = base.agent.command or base.agent.start or ""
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
