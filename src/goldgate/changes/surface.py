"""A suite's agent at one revision: the files and settings that it depends on, and their hash."""

import re
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from goldgate.changes.detectors import paths
from goldgate.changes.detectors.reading import Reading
from goldgate.changes.detectors.syntax import Certainty, Kind
from goldgate.changes.membership import Membership
from goldgate.changes.tree_index import index_of
from goldgate.config.settings import Settings, Suite
from goldgate.git.tree import SYMLINK, Tree
from goldgate.records.digest import digest
from goldgate.records.errors import UsageError
from goldgate.records.footprint import Footprint, stored_name

# A fingerprint parses no more code than this, and hashes the rest byte for byte. The only cost
# is that a new comment there stops stored answers from being reused.
_MOST_PARSED_FILES, _MOST_PARSED_BYTES = 200, 400_000


class SourceRange(NamedTuple):
    """Where a prompt or a tool is written. A prompt that is a whole file has no name."""

    path: str
    name: str
    line: int
    end_line: int


class Surface:
    """The files and settings that make up one suite's agent in one tree.

    `footprint` is what the agent was seen to use; with None, an agent that goldgate starts may
    depend on any file. `bound_by` is the base's suite, whose `watch` and `ignore` apply as well, so
    that a pull request cannot take files out.
    """

    def __init__(
        self,
        tree: Tree,
        settings: Settings,
        suite: str,
        footprint: Footprint | None = None,
        bound_by: Suite | None = None,
    ) -> None:
        self.tree, self.settings, self.name = tree, settings, suite
        self.suite = settings.suites[suite]
        self.footprint = self.suite.agent.footprint_from(footprint)
        self._bound_by, self._index = bound_by, index_of(tree)
        self._by_footprint: dict[str, Surface] = {}

    def under(self, footprint: Footprint | None) -> "Surface":
        """Return the surface of the same revision with another footprint."""
        # Many stored runs opened the same files, so they share one surface and its cached hashes.
        files = footprint and replace(footprint, stimuli=(), exact="")
        if (key := digest(files)) not in self._by_footprint:
            other = Surface(self.tree, self.settings, self.name, files, self._bound_by)
            self._by_footprint[key], other._by_footprint = other, self._by_footprint
        return self._by_footprint[key]

    @cached_property
    def members(self) -> Membership:
        suites = (self.suite, *filter(None, [self._bound_by]))
        return Membership(self._index, self.settings, suites, self.footprint, self.identity)

    @cached_property
    def paths(self) -> list[str]:
        """The files whose content counts."""
        return sorted(filter(self.members.counts, self.tree.files))

    @cached_property
    def identity(self) -> dict[str, object]:
        """The agent's settings that can change an answer."""
        return self.suite.agent.identity(self.settings.environment)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that counts. Revisions that share it can share stored answers."""
        code = list(islice(filter(self._ignores_layout, self.paths), _MOST_PARSED_FILES + 1))
        parsed, size = set(), 0
        for path in code if self.footprint and len(code) <= _MOST_PARSED_FILES else ():
            if (size := size + len(self.tree.blob(path))) <= _MOST_PARSED_BYTES:
                parsed.add(path)
        return self._key(lambda path: self.state(path) if path in parsed else self.tree.files[path])

    @cached_property
    def exact(self) -> str:
        """A far quicker hash, of the raw bytes. Where it is equal, so is the fingerprint."""
        return self._key(self.tree.files.__getitem__)

    def state(self, path: str) -> object:
        """Return a value that differs between versions of a file only if the agent could tell."""
        entry = self.tree.files[path]
        return (entry.mode, self._index.meaning(path)) if self._ignores_layout(path) else entry

    def read(self, path: str) -> Reading:
        """Return what the detectors find in a file."""
        return self._index.read(path, self._is_named(path, "prompt"))

    @cached_property
    def prompts(self) -> list[SourceRange]:
        """Where the agent's prompts are written."""
        return self._ranges_of("prompt")

    @cached_property
    def tool_spans(self) -> list[SourceRange]:
        """Where the agent's tools are defined."""
        return self._ranges_of("tool")

    @cached_property
    def readings(self) -> dict[str, Reading]:
        """By path, what the detectors find in the files that hold prompts, models or tools."""
        named = self.members.named.intersection(self.paths)
        read = {p: self.read(p) for p in sorted(named.union(self._index.worth_parsing(self.paths)))}
        return {p: each for p, each in read.items() if each.is_found or self.members.is_known(p)}

    def check_named_files(self) -> None:
        """Raise UsageError if `prompt`, `tools` or `scopes` names a missing file."""
        named = [(f"agent.{key}", path) for key, path in self.suite.agent.named_files.items()]
        named += [("scopes", path) for path in self.suite.scopes if not re.search(r"[*?\[]", path)]
        for setting, path in named:
            if path and not self._exists(path):
                raise UsageError(
                    f"{self.settings.path}: suites.{self.name}.{setting} names {path}, which does "
                    "not exist or is ignored by git; correct the path or add the file"
                )

    def _key(self, state_of: Callable[[str], object]) -> str:
        states = {stored_name(path): state_of(path) for path in self.paths}
        return digest(self.identity, states, self._present, self.members.untracked)

    @cached_property
    def _present(self) -> list[tuple[str, str]]:
        """The path and mode of each file or folder whose existence counts."""
        files = self.tree.files
        noticed = self.members.noticed()
        return sorted((stored_name(p), files[p].mode if p in files else "") for p in noticed)

    def _ignores_layout(self, path: str) -> bool:
        """Return whether comments and layout in this file make no difference to the agent."""
        # That is so for loaded code and the tools file. Any other file may reach a model as it is.
        if not self._index.is_plain(path) or self._is_named(path, "prompt"):
            return False
        is_code = self.members.is_code(path) and paths.is_parsed_code(path)
        return is_code or self._is_named(path, "tools")

    def _is_named(self, path: str, setting: str) -> bool:
        """Return whether this is the file that the agent's `prompt` or `tools` setting names."""
        named = self.suite.agent.named_files.get(setting)
        return named is not None and path in (named, self.tree.resolve(named))

    def _exists(self, path: str) -> bool:
        if path in self.suite.scopes and path in self._index.by_name:
            return True  # as in `.gitignore`, a bare name matches in any folder
        entries = self._index.entries_at(path.strip("/"))
        has_link = any(self.tree.files[entry].mode == SYMLINK for entry in entries)
        is_folder = path.endswith("/") or not any(f"{path}/".startswith(f"{e}/") for e in entries)
        return bool(self.tree.resolve(path) if has_link and not is_folder else entries)

    def _ranges_of(self, kind: Kind) -> list[SourceRange]:
        return [
            SourceRange(path, found.name, found.line, found.end_line)
            for path, reading in self.readings.items()
            for found in reading.findings
            if found.kind == kind and found.certainty > Certainty.POSSIBLE and not found.is_code_too
        ]
