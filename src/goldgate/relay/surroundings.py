"""Where an agent gets its model's address and key: its environment, and the files that it opens."""

import contextlib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import filterfalse
from pathlib import Path
from posixpath import join

from goldgate.config import variables
from goldgate.config.settings import SETTINGS_FILE
from goldgate.git.tree import Tree

Tables = Mapping[str, Mapping[str, str]]  # the variables of `.env` files, by path

COMMAND = "the agent's command"  # with the scripts that it runs, it stands among the agent's code
_READERS = "BaseSettings|load_dotenv|env-file"
_DEEPEST = 3  # folders down to which a `.env` is looked for
_PROGRAMS, _SCRIPTS = (".py", ".js", ".ts", ".mjs", ".cjs", ".mts"), (".sh", "Makefile")
_NOT_CODE = (
    *(f"*{ending}" for ending in (".md", ".mdx", ".rst", ".txt", ".lock")),
    *(".github/*", f"*{SETTINGS_FILE}"),
)


@dataclass(frozen=True)
class Surroundings:
    environment: Mapping[str, str]  # as the agent is given it
    loaded: Tables = field(default_factory=dict)
    unsure: Tables = field(default_factory=dict)  # it may load these where that cannot be seen
    code: Mapping[str, str] = field(default_factory=dict)  # what it runs that bears on routing

    @cached_property
    def known(self) -> dict[str, str]:
        """The variables that the agent has."""
        return _merged(*self.loaded.values(), self.environment)

    @cached_property
    def values(self) -> dict[str, str]:
        """The variables that it may have."""
        return _merged(*self.unsure.values(), self.known)

    def has(self, name: str) -> bool:
        return name in self.values

    def names_of(self, credential: str) -> list[str]:
        """The variables that hold it."""
        return sorted(name for name, value in self.values.items() if value.strip() == credential)


class Survey:
    """Follows which files an agent opens. While its code has not been seen, any file may be it."""

    def __init__(
        self, tree: Tree, environment: Mapping[str, str], command: str, pattern: str
    ) -> None:
        """Only the files that match `pattern` bear on routing."""
        self._tree, self._environment, self._command = tree, environment, command
        self._matching = tree.grep(f"{pattern}|{_READERS}", *(f":!{each}" for each in _NOT_CODE))
        self._opened: set[str] = set()
        self._folder, self._usual = Path(), dict[str, dict[str, str]]()

    @property
    def sees_code(self) -> bool:
        """Whether it runs from tracked files, and not from a build or an installed copy."""
        programs = {path for path in self._opened if path.endswith(_PROGRAMS)}
        return bool(programs) and programs <= self._tree.files.keys()

    def look_in(self, folder: Path) -> None:
        """Reads the `.env` files that loaders look for. Call it before the agent starts there."""
        inner = (each for each in self._tree.folders if each.count("/") < _DEEPEST)
        paths = [join(each, name) for each in {"", *inner} for name in (".env", ".env.local")]
        paths += ["../" * up + ".env" for up in range(1, len(folder.parents) + 1)]
        self._folder, self._usual = folder, _read_dotenvs(folder, paths)

    def note(self, opened: set[str]) -> bool:
        """Whether any of the files is new."""
        is_new = not opened <= self._opened
        self._opened |= opened
        return is_new

    def surroundings(self, keys: Collection[str]) -> Surroundings:
        """An agent that has none of these `keys` otherwise must load the file that holds one."""
        opened, sees_code = self._opened, self.sees_code
        loaded = _read_dotenvs(self._folder, filter(_is_dotenv, opened))
        if not any(_merged(*loaded.values(), self._environment).get(key) for key in keys):
            loaded |= {path: table for path, table in self._usual.items() if table.keys() & keys}
        unsure = {p: t for p, t in self._usual.items() if not sees_code or p.startswith("../")}
        code, command = {}, self._command
        for path in filterfalse(_is_dotenv, self._matching):
            if path.endswith(_SCRIPTS):
                command += f"\n{self._tree.text(path)}" * (path in opened or path in self._command)
            elif path in opened or not sees_code:
                code[f"`{path}`"] = self._tree.text(path)
        if {*re.findall(_READERS, " ".join([command, *code.values()]))} == {"BaseSettings"}:
            loaded, unsure = {}, unsure | loaded  # it takes only its own fields from a file
        return Surroundings(self._environment, loaded, unsure, {COMMAND: command} | code)


def _is_dotenv(path: str) -> bool:
    return bool(re.search(r"\.env(\.[^/]+)?$", path))


def _read_dotenvs(folder: Path, paths: Iterable[str]) -> dict[str, dict[str, str]]:
    """The variables in each of the files that exists."""
    tables = {}
    for path in sorted(paths):
        with contextlib.suppress(OSError):
            if (file := folder / path).is_file():  # a pipe is for the agent to read
                tables[path] = _read_once(file.resolve(), file.stat().st_mtime_ns)
    return tables


@cache
def _read_once(file: Path, _changed_at: int) -> dict[str, str]:
    """Opened again while an agent runs, it would count as a file that the agent reads."""
    return dict(variables.in_dotenv(file.read_text("utf-8-sig", "replace")))


def _merged(*tables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for table in tables for name, value in table.items() if value}
