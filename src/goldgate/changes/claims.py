"""The files that a suite's settings tie to its agent, before any detector has looked."""

import contextlib
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable
from functools import cached_property

from goldgate.changes.detectors import paths
from goldgate.changes.files import Files
from goldgate.changes.imports import closure, imported_by, module_files
from goldgate.changes.references import references, through_links
from goldgate.config import variables
from goldgate.config.environment import Environment
from goldgate.config.settings import Command, Suite
from goldgate.git.tree import SUBMODULE


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """A test for paths against patterns written as in `.gitignore`."""
    if not (lines := list(patterns)):
        return lambda _: False
    import pathspec

    return pathspec.GitIgnoreSpec.from_lines(lines).match_file


class Claims:
    def __init__(self, files: Files, suite: Suite, environment: Environment) -> None:
        self._environment = environment
        self._files, self._suite = files, suite
        self._patterns = [*suite.watch, *suite.scopes]
        self._matches = matcher(self._patterns)
        self.ignores = matcher(suite.ignore)

    @cached_property
    def named(self) -> set[str]:
        """The prompt file and the tools file, which nothing can take off the surface."""
        names = self._suite.agent.named_files.values()
        return {path for name in names for path in through_links(self._files, name)}

    @cached_property
    def code(self) -> set[str]:
        """The files that the agent is started from, and all that they import."""
        agent, tree = self._suite.agent, self._files.tree
        servers = [server.command for server in self._suite.mcp.values()]
        commands = [agent.program, agent.setup, *servers, tuple(agent.env.values())]
        start = [path for command in commands if command for path in self._named_in(command)]
        if agent.function:
            start += module_files(tree, agent.function.partition(":")[0])
        reached = closure(start, lambda path: imported_by(tree, path))
        return {entry for path in reached for entry in through_links(self._files, path)}

    @cached_property
    def hides_its_code(self) -> bool:
        """Whether the agent is started by a command, such as `npm start`, that names no source."""
        command = self._suite.agent.program
        return command is not None and not any(map(paths.is_source, self._named_in(command)))

    @cached_property
    def reach(self) -> set[str]:
        """The named files and the code, with whatever they include."""
        return closure(self.named | self.code, lambda path: references(self._files, path))

    def watches(self, path: str) -> bool:
        if self._matches(path) or path in self._suite.scopes:
            return True
        # A pattern can point into a submodule or through a link, where the tree lists nothing.
        return not self._files.is_plain(path) and (
            any(pattern.lstrip("/").startswith(f"{path}/") for pattern in self._patterns)
            or (self._files.tree.files[path].mode == SUBMODULE and self._matches(f"{path}/x"))
        )

    def _named_in(self, command: Command) -> list[str]:
        tree, words = self._files.tree, _words(variables.expand_public(command, self._environment))
        folders = [
            "",
            *(w for w in words if any(f"{f}/".startswith(f"{w}/") for f in self._folders)),
        ]
        named = [posixpath.normpath(posixpath.join(f, word)) for f in folders for word in words]
        found = [path for path in named if tree.resolve(path) and not paths.is_housekeeping(path)]
        for before, word in zip(["", *words], words, strict=False):
            if before == "-m" or re.fullmatch(r"[\w.]+:[A-Za-z_][\w.()]*", word):
                module = word.partition(":")[0]
                found += module_files(tree, f"{module}.__main__", [*folders, "src"])
            elif before == "run":  # go run ./cmd/agent
                found += filter(paths.is_logic, self._folders.get(word, []))
        return found

    @property
    def _folders(self) -> dict[str, list[str]]:
        return self._files.by_folder


def _words(command: Command) -> list[str]:
    """The words of a command, also of those quoted inside it, as in `sh -c "..."`."""
    words = [command] if isinstance(command, str) else list(command)
    for word in words:
        with contextlib.suppress(ValueError):
            if len(inner := shlex.split(word)) > 1:
                words += inner
    pieces = [piece for word in words for piece in re.split(r"[=;&|]", word)]
    return [piece.removeprefix("./").rstrip("/") for piece in pieces if piece.strip("./")]
