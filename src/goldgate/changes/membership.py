"""Which files count for an agent. This is the only place that decides."""

import fnmatch
import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from goldgate.agents.observing.untracked import is_env_file
from goldgate.changes.builds import sources_of_committed
from goldgate.changes.detectors import paths
from goldgate.changes.imports import closure
from goldgate.changes.installation import manifests_of, workflow_files
from goldgate.changes.path_patterns import matcher
from goldgate.changes.presence import Presence
from goldgate.changes.tree_index import TreeIndex
from goldgate.config.settings import SETTINGS_FILE, Agent, Settings, Suite
from goldgate.git.tree import FILE, SUBMODULE, SYMLINK
from goldgate.records.footprint import Footprint, stored_name

_CONTAINER_TOOL = re.compile(r"\b(docker|podman|nerdctl)\b")


def is_observed(agent: Agent) -> bool:
    """Whether programs that run in the checkout take part in its answers."""
    return (agent.runs_any_revision and not agent.is_driven) or bool(agent.before or agent.after)


def rule_files(settings: Settings) -> set[str]:
    """goldgate's own files, less the texts that cases include, which the agent may read too."""
    globs = [each.replace("**/", "*") for suite in settings.suites.values() for each in suite.cases]
    texts = {p for p in settings.cases_files if not any(fnmatch.fnmatchcase(p, g) for g in globs)}
    return settings.own_files - texts | {SETTINGS_FILE}


class Membership:
    """The first suite is the agent's own. A file counts if it would for any of them."""

    def __init__(
        self,
        index: TreeIndex,
        settings: Settings,
        suites: Sequence[Suite],
        footprint: Footprint | None,
        identity: dict[str, object],
    ) -> None:
        self._index, self._files, self._identity = index, index.tree.files, identity
        self._agent = agent = suites[0].agent
        self._own_files = rule_files(settings)
        self._ignores = [matcher(suite.ignore) for suite in suites]
        self._patterns = [pattern for each in suites for pattern in (*each.watch, *each.scopes)]
        self._matches = [matcher([*suite.watch, *suite.scopes]) for suite in suites]
        self._is_unbounded = not agent.runs_any_revision and not all(s.watch for s in suites)
        self._seen = footprint or Footprint()
        self.untracked = {p: key for p, key in self._seen.untracked.items() if not self.ignores(p)}
        # What was not observed, or was made who knows how, may depend on any file.
        self._holds_all = footprint is None or not all(map(is_env_file, self.untracked))

    def holds(self, path: str) -> bool:
        """Whether the content of one of the tree's files counts."""
        if path in self.named:
            return True
        if path in self._own_files and path not in self._opened:
            return False
        counts = (
            self._holds_all
            or path in self._standing
            or self._watches(path)
            or (path.startswith(self._unseen) and not self._is_plainly_apart(path))
        )
        return counts and not self.ignores(path)

    def notices(self, entry: str) -> bool:
        """Whether it counts that a file or folder is there, whatever it holds."""
        if not self._presence or not self._presence.matters(entry) or entry in self._own_files:
            return False
        if entry in self._seen.written:  # a log that git does not ignore
            return False
        return not self.ignores(entry if entry in self._files else f"{entry}/")

    def noticed(self) -> Iterator[str]:
        entries = (*self._files, *self._index.tree.folders - {""}) if self._presence else ()
        return filter(self.notices, entries)

    def is_known(self, path: str) -> bool:
        """Whether the agent is known to use the file, which is more than that it might."""
        return path in self.named or path in self._opened or self._watches(path)

    def ignores(self, path: str) -> bool:
        return all(ignores(path) for ignores in self._ignores)

    @cached_property
    def named(self) -> set[str]:
        """The prompt file and the tools file, which nothing can take out."""
        names = self._agent.named_files.values()
        return self._through_links(
            {path for name in names for path in self._index.entries_at(name)}
        )

    @cached_property
    def _opened(self) -> set[str]:
        opened = set(self._seen.opened)
        if opened <= self._files.keys():
            return opened
        return {path for path in self._files if stored_name(path) in opened}

    @cached_property
    def _standing(self) -> set[str]:
        """The files that were opened, and those that shape the agent without being opened."""
        index, found = self._index, self._opened | workflow_files(self._index)
        found |= self._through_links({*filter(self._watches, index.links)})
        if self._agent.is_driven and not is_observed(self._agent):
            return found
        watched = filter(self._watches, self._files) if self._patterns else ()
        found |= manifests_of(index, [*self._opened, *watched])
        found |= sources_of_committed(index, self._opened)
        if is_observed(self._agent):
            found.update(index.links)  # following a link is not seen
        if self.untracked:  # such as `.env.example`, from which `.env` may be copied
            found.update(filter(is_env_file, self._files))
        return found

    @cached_property
    def _unseen(self) -> tuple[str, ...]:
        """How the paths begin of files that may be in use where nothing can be seen."""
        if self._is_unbounded or self._runs_elsewhere():
            return ("",)
        return tuple(f"{folder}/".lstrip("/") for folder in self._seen.installed)

    @cached_property
    def _presence(self) -> Presence | None:
        if self._holds_all or not is_observed(self._agent):
            return None
        settings = json.dumps(self._identity, ensure_ascii=False, default=str)
        return Presence(self._index, self._opened, self._seen, settings)

    def _runs_elsewhere(self) -> bool:
        """In a container, say, or from a program that was installed before."""
        agent, tree = self._agent, self._index.tree
        if not agent.runs_any_revision or agent.is_driven:
            return False
        programs = [p for p in self._opened if paths.is_program(p) or self._files[p].mode != FILE]
        scripts = [p for p in self._opened if paths.is_script(p)]
        texts = [tree.text(path) for path in scripts]
        texts.append(str(agent.program))
        return not (programs or self._seen.installed) or any(map(_CONTAINER_TOOL.search, texts))

    def _is_plainly_apart(self, path: str) -> bool:
        return paths.is_doc_or_test(f"{path}/" if self._files[path].mode == SUBMODULE else path)

    def _watches(self, path: str) -> bool:
        if not self._patterns:
            return False
        if path in self._patterns or any(matches(path) for matches in self._matches):
            return True
        # A pattern can point into a submodule or through a link, where the tree lists nothing.
        if self._index.is_plain(path):
            return False
        is_module = self._files[path].mode == SUBMODULE
        return any(pattern.lstrip("/").startswith(f"{path}/") for pattern in self._patterns) or (
            is_module and any(matches(f"{path}/x") for matches in self._matches)
        )

    def _through_links(self, start: set[str]) -> set[str]:
        def beyond(path: str) -> set[str]:
            is_link = self._files[path].mode == SYMLINK
            return self._index.entries_at(self._index.target(path)) if is_link else set()

        return closure(start, beyond)
