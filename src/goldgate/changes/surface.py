"""The files that make up a suite's agent at one revision.

`among` answers for a few files without reading the rest of the repository. `paths`
applies the same rules to all of it.
"""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from goldgate.changes.claims import Claims
from goldgate.changes.detectors import paths, vocabulary
from goldgate.changes.detectors.marks import Certainty, Kind
from goldgate.changes.detectors.reading import Reading
from goldgate.changes.files import files_of
from goldgate.changes.imports import closure
from goldgate.changes.references import possible_referrers, references, through_links
from goldgate.config.settings import SETTINGS_FILE, Settings
from goldgate.git.tree import SUBMODULE, SYMLINK, Tree
from goldgate.records.digest import digest
from goldgate.records.errors import UsageError


class Span(NamedTuple):
    """Where a prompt or a tool is written. A prompt that is a whole file has no name."""

    path: str
    name: str
    line: int
    end_line: int


class Surface:
    def __init__(self, tree: Tree, settings: Settings, suite: str) -> None:
        self.tree, self.settings, self.name = tree, settings, suite
        self.suite = settings.suites[suite]
        self._files = files_of(tree)
        others = {
            name: Claims(self._files, each, settings.environment)
            for name, each in settings.suites.items()
        }
        self._claims, self._others = others.pop(suite), list(others.values())
        self._own_files = settings.own_files | {SETTINGS_FILE}
        # Where imports can be followed, or `watch` lists the code, there is no need to guess.
        agent = self.suite.agent
        self._guesses_code = bool(agent.address or agent.program) and not self.suite.watch

    def among(self, candidates: Iterable[str]) -> set[str]:
        """Those of the candidates that are on the surface."""
        wanted = {path for path in candidates if path in self.tree.files and self._may_hold(path)}
        held = self._direct(wanted)
        # Walk back from the others to whatever includes them, then forward from what is held.
        seen, pending = set(wanted), wanted - held
        while pending:
            referrers = {
                path
                for path in possible_referrers(self._files, pending)
                if path not in seen and self._may_hold(path) and self._references(path) & pending
            }
            seen |= referrers
            held |= self._direct(referrers)
            pending = referrers - held
        if wanted - held:
            held = closure(held, lambda path: self._references(path) & seen)
        return held & wanted

    @cached_property
    def paths(self) -> list[str]:
        direct = self._direct([path for path in self.tree.files if self._may_hold(path)])
        return sorted(closure(direct, self._references))

    @cached_property
    def identity(self) -> dict[str, object]:
        return self.suite.agent.identity(self.settings.environment)

    @cached_property
    def fingerprint(self) -> str:
        return digest([self.state(path) for path in self.paths], self.identity)

    @cached_property
    def prompts(self) -> list[Span]:
        return self._spans("prompt")

    @cached_property
    def tool_spans(self) -> list[Span]:
        return self._spans("tool")

    @cached_property
    def tools(self) -> frozenset[str]:
        return frozenset(span.name for span in self.tool_spans)

    @property
    def claimed(self) -> set[str]:
        """Files whose place on or off the surface depends on what some agent imports."""
        return self._claims.code.union(*(other.reach for other in self._others))

    def state(self, path: str) -> str:
        """All that a file adds to the fingerprint, with whether it brings in its neighbours."""
        content = self._counted(path, self._files.summary(path, self._is_the_prompt(path))).digest
        brings_neighbours = (
            self._guesses_code and paths.is_source(path) and bool(self._found([path]))
        )
        return digest(path.encode(errors="surrogateescape"), content, brings_neighbours)

    def read(self, path: str) -> Reading:
        return self._counted(path, self._files.read(path, self._is_the_prompt(path)))

    def check_named_files(self) -> None:
        agent = self.suite.agent
        named = [(f"agent.{key}", path) for key, path in agent.named_files.items()]
        named += [("scopes", path) for path in self.suite.scopes if not re.search(r"[*?\[]", path)]
        for setting, path in named:
            if path and not self._exists(path):
                raise UsageError(
                    f"{self.settings.path}: suites.{self.name}.{setting} names {path}, which does "
                    "not exist or is ignored by git; correct the path or add the file"
                )

    def _exists(self, path: str) -> bool:
        entries = through_links(self._files, path.strip("/"))
        linked = any(self.tree.files[entry].mode == SYMLINK for entry in entries)
        is_folder = path.endswith("/") or not any(f"{path}/".startswith(f"{e}/") for e in entries)
        is_bare_name = path in self.suite.scopes and path in self._files.by_name
        return is_bare_name or bool(
            self.tree.resolve(path) if linked and not is_folder else entries
        )

    def _counted(self, path: str, reading: Reading) -> Reading:
        return reading.only_findings() if self._is_display(path) else reading

    def _is_display(self, path: str) -> bool:
        """A page that holds prompts or model ids. The rest of it is for people."""
        if not paths.is_page(path) or self._claims.watches(path) or path in self._claims.code:
            return False
        # A command may be a terminal program whose pages are the agent.
        agent = self.suite.agent
        return bool(agent.address or not agent.program) and self._files.summary(path).is_display

    def _is_the_prompt(self, path: str) -> bool:
        prompt = self.suite.agent.named_files.get("prompt")
        return prompt is not None and path in (prompt, self.tree.resolve(prompt))

    def _may_hold(self, path: str) -> bool:
        if path in self._own_files:
            return False
        excluded = path.startswith((".goldgate/", ".github/")) or self._claims.ignores(path)
        return not excluded or path in self._claims.named

    def _references(self, path: str) -> set[str]:
        found = filter(self._may_hold, references(self._files, path))
        return set(filter(paths.is_prose, found) if self._is_display(path) else found)

    def _direct(self, candidates: Collection[str]) -> set[str]:
        """The files that are held for what they are, not because another includes them."""
        claims = self._claims
        held = (claims.named | claims.code).intersection(candidates)
        held.update(filter(claims.watches, candidates))
        rest = [path for path in candidates if path not in held]
        held.update(self._found(rest))
        if self._guesses_code:
            logic = [path for path in rest if path not in held and paths.is_logic(path)]
            folders = self._agent_folders({_folder(path) for path in logic})
            beside = (path for path in logic if _folder(path) in folders)
            held.update(p for p in beside if self._is_searched(p) and not self._is_elsewhere(p))
        return held

    def _agent_folders(self, folders: set[str]) -> set[str]:
        """Those of the folders that hold a found source file."""
        if not folders or self._claims.hides_its_code:
            return folders  # it runs from this repository, and could be anywhere in it
        sources = [path for folder in folders for path in self._sources_in(folder)]
        seeded: set[str] = set()
        # Pages are the slowest to read and the least likely, and one find settles a folder.
        for path in sorted(self._worth_parsing(sources), key=paths.is_page):
            if _folder(path) not in seeded and self._is_found(path) and not self._is_display(path):
                seeded.add(_folder(path))
        return seeded

    def _found(self, candidates: Collection[str]) -> set[str]:
        """The files in which a detector finds something."""
        return set(filter(self._is_found, self._worth_parsing(candidates)))

    def _worth_parsing(self, candidates: Collection[str]) -> set[str]:
        files = self._files
        named = {p for p in candidates if paths.says_prompt(p) or not files.is_plain(p)}
        return named.union(files.matching(vocabulary.PREFILTER, candidates))

    def _is_found(self, path: str) -> bool:
        return self._is_searched(path) and self._has_findings(path) and not self._is_elsewhere(path)

    def _is_searched(self, path: str) -> bool:
        is_folder = self.tree.files[path].mode == SUBMODULE
        return paths.is_searched(f"{path}/" if is_folder else path)

    def _has_findings(self, path: str) -> bool:
        mode = self.tree.files[path].mode
        if mode == SYMLINK:
            return paths.says_prompt(path) or paths.says_prompt(f"{path}/")
        # Nothing inside a submodule can be seen, so it may hold anything.
        return mode == SUBMODULE or self._files.has_findings(path)

    def _is_elsewhere(self, path: str) -> bool:
        """Whether another suite claims the file and this one does not."""
        if not any(other.watches(path) or path in other.reach for other in self._others):
            return False
        return not (self._claims.watches(path) or path in self._claims.code)

    def _sources_in(self, folder: str) -> list[str]:
        sources = filter(paths.is_source, self._files.by_folder[folder])
        return [path for path in sources if self._may_hold(path)]

    def _spans(self, kind: Kind) -> list[Span]:
        return [
            Span(path, found.name, found.line, found.end_line)
            for path in self.paths
            for found in self._files.summary(path, self._is_the_prompt(path)).findings
            if found.kind == kind and found.certainty > Certainty.POSSIBLE and not found.is_code_too
        ]


def _folder(path: str) -> str:
    return path.rpartition("/")[0]
