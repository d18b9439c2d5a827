"""A suite's agent at one revision: which files it depends on, and a key for what they hold."""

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

# A fingerprint parses no more code than this. Of the rest every byte counts, so a comment there
# costs stored answers their reuse, and nothing else.
_MOST_PARSED_FILES, _MOST_PARSED_BYTES = 200, 400_000


class SourceRange(NamedTuple):
    """Where a prompt or a tool is written. A prompt that is a whole file has no name."""

    path: str
    name: str
    line: int
    end_line: int


class Surface:
    """With no `footprint`, an agent that runs here may depend on any file.

    `bound_by` is the base's suite, whose `watch` and `ignore` hold for a pull request too.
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
        self._others: dict[str, Surface] = {}

    def under(self, footprint: Footprint | None) -> "Surface":
        """The same revision with another footprint. Many runs have seen the same files."""
        files = footprint and replace(footprint, stimuli=(), exact="")
        if (key := digest(files)) not in self._others:
            other = Surface(self.tree, self.settings, self.name, files, self._bound_by)
            self._others[key], other._others = other, self._others
        return self._others[key]

    @cached_property
    def members(self) -> Membership:
        suites = (self.suite, *filter(None, [self._bound_by]))
        return Membership(self._index, self.settings, suites, self.footprint, self.identity)

    @cached_property
    def paths(self) -> list[str]:
        return sorted(filter(self.members.counts, self.tree.files))

    @cached_property
    def identity(self) -> dict[str, object]:
        return self.suite.agent.identity(self.settings.environment)

    @cached_property
    def fingerprint(self) -> str:
        """Answers that were given with this footprint serve every revision that has this key."""
        code = list(islice(filter(self._has_layout, self.paths), _MOST_PARSED_FILES + 1))
        parsed, size = set(), 0
        for path in code if self.footprint and len(code) <= _MOST_PARSED_FILES else ():
            if (size := size + len(self.tree.blob(path))) <= _MOST_PARSED_BYTES:
                parsed.add(path)
        return self._key(lambda path: self.state(path) if path in parsed else self.tree.files[path])

    @cached_property
    def exact(self) -> str:
        """Where this is the same, so is the fingerprint. It is far quicker to work out."""
        return self._key(self.tree.files.__getitem__)

    def state(self, path: str) -> object:
        """Two versions of a file are the same to the agent if this is."""
        entry = self.tree.files[path]
        return (entry.mode, self._index.meaning(path)) if self._has_layout(path) else entry

    def read(self, path: str) -> Reading:
        return self._index.read(path, self._is_named(path, "prompt"))

    @cached_property
    def prompts(self) -> list[SourceRange]:
        return self._spans("prompt")

    @cached_property
    def tool_spans(self) -> list[SourceRange]:
        return self._spans("tool")

    @cached_property
    def readings(self) -> dict[str, Reading]:
        """The files that hold the agent's prompts, models and tools."""
        named = self.members.named.intersection(self.paths)
        read = {p: self.read(p) for p in sorted(named.union(self._index.worth_parsing(self.paths)))}
        return {p: each for p, each in read.items() if each.is_found or self.members.is_known(p)}

    def check_named_files(self) -> None:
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
        files = self.tree.files
        noticed = self.members.noticed()
        return sorted((stored_name(p), files[p].mode if p in files else "") for p in noticed)

    def _has_layout(self, path: str) -> bool:
        """Loaded code and the tools file are parsed. Any other file may reach a model as it is."""
        if not self._index.is_plain(path) or self._is_named(path, "prompt"):
            return False
        is_code = self.members.is_code(path) and paths.is_parsed_code(path)
        return is_code or self._is_named(path, "tools")

    def _is_named(self, path: str, setting: str) -> bool:
        named = self.suite.agent.named_files.get(setting)
        return named is not None and path in (named, self.tree.resolve(named))

    def _exists(self, path: str) -> bool:
        entries = self._index.entries_at(path.strip("/"))
        linked = any(self.tree.files[entry].mode == SYMLINK for entry in entries)
        is_folder = path.endswith("/") or not any(f"{path}/".startswith(f"{e}/") for e in entries)
        is_bare_name = path in self.suite.scopes and path in self._index.by_name
        return is_bare_name or bool(
            self.tree.resolve(path) if linked and not is_folder else entries
        )

    def _spans(self, kind: Kind) -> list[SourceRange]:
        return [
            SourceRange(path, found.name, found.line, found.end_line)
            for path, reading in self.readings.items()
            for found in reading.findings
            if found.kind == kind and found.certainty > Certainty.POSSIBLE and not found.is_code_too
        ]
