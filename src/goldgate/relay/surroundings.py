"""The places from which an agent may get its model's address and key."""

import asyncio
import contextlib
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from goldgate.config import variables
from goldgate.config.settings import SETTINGS_FILE, Command
from goldgate.git.tree import Tree
from goldgate.records.secrets import is_secret_name

_DOTENVS = (".env", ".env.local", ".env.development", ".env.production", ".env.test")
_SAMPLES = (".example", ".sample", ".template")
_LOADS_DOTENV = "dotenv|env.?file"
_DOTENV_NAME = re.compile(r"""(?:["']|file[= ])([\w./-]*\.env(?:\.\w+)*)(?=["'\s]|$)""")
_DEEPEST = 3  # folders down to which a `.env` is looked for
_NOT_CODE = (
    *(f"*{ending}" for ending in (".md", ".mdx", ".rst", ".txt", ".lock", *_SAMPLES)),
    *("test_*.py", "*/test_*.py", "*conftest.py", "*.test.*", "*.spec.*"),
    *(".github/*", f"*{SETTINGS_FILE}"),
)
_PROGRAMS = (".py", ".js", ".ts", ".mjs", ".cjs", ".mts", ".sh")
_STARTS_CONTAINER = re.compile(
    r"""\b(docker|podman|nerdctl|kubectl|finch)\b["', -]+(compose|run|exec|container)\b"""
    r"|\bcontainers\.run\(|\bDockerContainer\(|\bGenericContainer\("
)


@dataclass(frozen=True)
class Surroundings:
    environment: Mapping[str, str]  # as the agent is given it
    dotenvs: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by path
    code: Mapping[str, str] = field(default_factory=dict)  # the files that mention these matters
    command: str = ""  # that starts the agent, with the scripts that it names

    @cached_property
    def values(self) -> dict[str, str]:
        """Every variable that has a value anywhere."""
        tables = [*self.dotenvs.values(), self.environment]
        return {name: value for table in tables for name, value in table.items() if value}

    def has(self, name: str) -> bool:
        return name in self.values

    def dotenvs_with(self, name: str) -> list[str]:
        return [path for path, table in self.dotenvs.items() if name in table]

    def container(self, name: str) -> str | None:
        """What may pass the variable on to a container."""
        if _STARTS_CONTAINER.search(self.command):
            return "the agent's command"
        for path, text in self.code.items():
            if name in text and _STARTS_CONTAINER.search(text) and path.endswith(_PROGRAMS):
                return f"`{path}`"
        return None

    def names_of(self, credential: str) -> list[str]:
        found = (name for name, value in self.values.items() if value.strip() == credential)
        return sorted(filter(is_secret_name, found))


async def survey(
    tree: Tree,
    root: Path,
    environment: Mapping[str, str],
    command: Command,
    words: list[str],
    setup: Command = "",
) -> Surroundings:
    """`words` are patterns; the files that hold one are read."""
    ignored = (f":!{pattern}" for pattern in _NOT_CODE)
    paths = await asyncio.to_thread(tree.grep, "|".join([*words, _LOADS_DOTENV]), *ignored)
    code = {path: tree.text(path) for path in paths if not _is_dotenv(path)}
    if setup:  # it has yet to run, and may write a `.env`
        code["setup"] = _with_scripts(tree, setup)
    start = _with_scripts(tree, command)
    named = {name for text in (start, *code.values()) for name in _DOTENV_NAME.findall(text)}
    return Surroundings(environment, _dotenvs(tree, root, named), code, start)


def _with_scripts(tree: Tree, command: Command) -> str:
    line = command if isinstance(command, str) else " ".join(command)
    named = [posixpath.normpath(word.strip("\"';")) for word in line.split()]
    named += ["Makefile"] * ("make" in named)
    return "\n".join([line, *(tree.text(path) for path in named if path in tree.files)])


def _is_dotenv(path: str) -> bool:
    return posixpath.basename(path) in _DOTENVS


def _dotenvs(tree: Tree, root: Path, named: set[str]) -> dict[str, dict[str, str]]:
    """Those with the usual names, and those that the agent names."""
    names = [*_DOTENVS, *sorted(name for name in named if not name.endswith(_SAMPLES))]
    tops = {tuple(path.split("/")[:-1][:_DEEPEST]) for path in tree.files}
    folders = sorted({"/".join(top[:depth]) for top in tops for depth in range(_DEEPEST + 1)})
    paths = [posixpath.normpath(posixpath.join(f, name)) for f in folders for name in names]
    paths += ["../" * up + ".env" for up in range(1, len(root.parents) + 1)]  # loaders look there
    texts = {path: tree.text(path) for path in paths if path in tree.files}
    for path in paths:
        with contextlib.suppress(OSError):
            file = root / path
            if path not in texts and file.is_file():  # a pipe is for the agent to read
                texts[path] = _read_once(file, file.stat().st_mtime_ns)
    return {path: dict(variables.in_dotenv(text)) for path, text in texts.items()}


@cache
def _read_once(file: Path, _changed_at: int) -> str:
    """Opened again while an agent runs, it would count as a file that the agent reads."""
    return file.read_text("utf-8-sig", "replace")
