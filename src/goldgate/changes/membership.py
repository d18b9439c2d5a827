"""Which files count for an agent, so that a change to one runs its suite.

A file's content counts if the agent or an earlier step of the job opened it, if the settings name
or watch it, or if it shapes the installation, as a lock file does. Where goldgate could not observe
the agent, more files count. Even a file that is never opened may count by existing, if the agent
could notice it.
"""

import fnmatch
import json
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from goldgate.changes.builds import sources_of_committed
from goldgate.changes.detectors import paths
from goldgate.changes.detectors.paths import matcher
from goldgate.changes.references import closure
from goldgate.changes.tree_index import TreeIndex
from goldgate.config.settings import SETTINGS_FILE, Settings, Suite
from goldgate.config.variables import is_env_file
from goldgate.git.tree import FILE, SUBMODULE, SYMLINK, above, parent
from goldgate.records.footprint import Footprint, stored_name

_CONTAINER_TOOL = re.compile(r"\b(docker|podman|nerdctl)\b")


class Membership:
    """Decides which of one tree's files count for an agent with a given footprint.

    `suites` starts with the agent's own suite, and a file counts if it would under any of them.
    `identity` holds the agent's settings, which can name files. `footprint` is None if the agent
    was never observed.
    """

    def __init__(
        self,
        index: TreeIndex,
        settings: Settings,
        suites: Sequence[Suite],
        footprint: Footprint | None,
        identity: dict[str, object],
    ) -> None:
        self._index, self._files, self._identity = index, index.tree.files, identity
        self._agent = suites[0].agent
        self._own_files = _goldgate_files(settings)
        self._ignores = [matcher(suite.ignore) for suite in suites]
        self._patterns = [pattern for each in suites for pattern in (*each.watch, *each.scopes)]
        self._matches = [matcher([*suite.watch, *suite.scopes]) for suite in suites]
        self._has_watch = all(suite.watch for suite in suites)
        self._footprint = footprint or Footprint()
        self._read_earlier = frozenset(self._footprint.read_earlier)
        self.untracked = {
            p: key for p, key in self._footprint.untracked.items() if not self.ignores(p)
        }
        # An agent that was never observed may use any file, and a build may be made from any.
        self._untracked_builds = sorted(path for path in self.untracked if not is_env_file(path))
        self._all_count = footprint is None or bool(self._untracked_builds)

    def counts(self, path: str) -> bool:
        """Return whether the content of this file of the tree counts."""
        if path in self.named:
            return True
        if (path in self._own_files or self._is_agent_output(path)) and path not in self._opened:
            return False
        counts = (
            self._all_count
            or path in self._direct
            or stored_name(path) in self._read_earlier
            or self._watches(path)
            or (path.startswith(self._unobserved_prefixes) and not self._is_doc_or_test(path))
        )
        return counts and not self.ignores(path)

    def notices(self, entry: str) -> bool:
        """Return whether the mere existence of this file or folder counts."""
        if not self._presence or not self._presence.matters(entry) or entry in self._own_files:
            return False
        if self._footprint.only_wrote(entry) or self._is_agent_output(entry):
            return False
        return not self.ignores(entry if entry in self._files else f"{entry}/")

    def noticed(self) -> Iterator[str]:
        """Return the tree's files and folders whose existence counts."""
        entries = (*self._files, *self._index.tree.folders - {""}) if self._presence else ()
        return filter(self.notices, entries)

    def is_known(self, path: str) -> bool:
        """Return whether the file is named, watched or opened, and so counts for certain."""
        return path in self.named or path in self._opened or self._watches(path)

    def is_code(self, path: str) -> bool:
        """Return whether the agent was seen to load the file as code, and in no other way."""
        return stored_name(path) in self._code

    def why_unread_counts(self, path: str) -> str | None:
        """Return a sentence for the report, if the file counts only as a precaution."""
        if path not in self._files or not self.counts(path):
            return None
        if self.is_known(path) or path in self._direct:
            return None
        if self._untracked_builds:
            builds = _first_and_count(self._untracked_builds)
            return (
                f"Every change counts, since the agent reads {builds}, which git "
                "does not hold as it is. Make that in `setup`, or `ignore` it."
            )
        if self._all_count:
            return "Every change counts, since no stored run of the base shows what the agent uses."
        if stored_name(path) in self._read_earlier:
            return (
                f"`{path}` counts, since an earlier step of the job may build from it. If the "
                "agent uses nothing of that, `ignore` the file, or see docs/changes.md in goldgate."
            )
        if self._why_unobservable:
            return f"Every change but docs and tests counts, since {self._why_unobservable}"
        return (
            "Code counts whether or not it is used, since the agent runs from an installed copy. "
            "Install it as editable."
        )

    def ignores(self, path: str) -> bool:
        return all(ignores(path) for ignores in self._ignores)

    @cached_property
    def named(self) -> set[str]:
        """The files that the agent's `prompt` and `tools` name. They count despite `ignore`."""
        names = self._agent.named_files.values()
        return self._through_links(
            {path for name in names for path in self._index.entries_at(name)}
        )

    @cached_property
    def _opened(self) -> set[str]:
        """The tree's files that the agent opened."""
        opened = set(self._footprint.opened)
        if opened <= self._files.keys():
            return opened
        return {path for path in self._files if stored_name(path) in opened}

    @cached_property
    def _code(self) -> frozenset[str]:
        return frozenset(self._footprint.code) - self._read_earlier

    @cached_property
    def _direct(self) -> set[str]:
        """The files that were opened, and those that shape the agent without being opened."""
        index = self._index
        found = self._opened | _workflow_files(index)
        found |= self._through_links({*filter(self._watches, index.links)})
        if self._agent.runs_any_revision and not self._agent.is_observed:  # it is only a prompt
            return found
        watched = filter(self._watches, self._files) if self._patterns else ()
        found |= _manifests_of(index, [*self._opened, *watched])
        found |= sources_of_committed(index, self._opened)
        if self._agent.is_observed:
            found.update(index.links)  # a footprint shows a link's target, and not the link
        if self.untracked:  # such as `.env.example`, from which `.env` may be copied
            found.update(filter(is_env_file, self._files))
        return found

    @cached_property
    def _unobserved_prefixes(self) -> tuple[str, ...]:
        """The folders whose files may be in use unobserved, as `"pkg/"`; `""` for all."""
        if self._why_unobservable:
            return ("",)
        return tuple(f"{folder}/".lstrip("/") for folder in self._footprint.installed)

    @cached_property
    def _presence(self) -> "_Presence | None":
        if self._all_count or not self._agent.is_observed:
            return None
        settings = json.dumps(self._identity, ensure_ascii=False, default=str)
        return _Presence(self._index, self._opened, self._footprint, settings)

    @cached_property
    def _why_unobservable(self) -> str | None:
        """The end of a sentence on why the footprint may miss any file; None if it cannot."""
        agent, tree = self._agent, self._index.tree
        if not self._has_watch and not agent.runs_any_revision:
            return "goldgate does not start the agent. List its files in `watch`."
        if not self._has_watch and self._footprint.services:
            services = _first_and_count(self._footprint.services)
            return (
                f"the agent uses {services}, a local service or a file that "
                "goldgate did not start or make. List the files behind that in `watch`."
            )
        if not (agent.function or agent.program):
            return None
        scripts = [tree.text(path) for path in self._opened if paths.is_script(path)]
        if any(map(_CONTAINER_TOOL.search, [*scripts, str(agent.program)])):
            return "the agent runs in a container."
        programs = [p for p in self._opened if paths.is_program(p) or self._files[p].mode != FILE]
        if not programs and not self._footprint.installed:
            return "the agent opens no program in the repository."
        return None

    def _is_agent_output(self, entry: str) -> bool:
        """Return whether the agent made this file or folder, and nobody has committed it."""
        if not self._footprint.made or not any(
            map(self._footprint.has_made, (entry, *above(entry)))
        ):
            return False
        return self._index.entries_at(entry) <= self._index.tree.uncommitted

    def _is_doc_or_test(self, path: str) -> bool:
        return paths.is_doc_or_test(f"{path}/" if self._files[path].mode == SUBMODULE else path)

    def _watches(self, path: str) -> bool:
        """Return whether `watch` or `scopes` matches the file."""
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
        """Return these files, and all that the symlinks among them lead to."""

        def beyond(path: str) -> set[str]:
            is_link = self._files[path].mode == SYMLINK
            return self._index.entries_at(self._index.target(path)) if is_link else set()

        return closure(start, beyond)


def _goldgate_files(settings: Settings) -> set[str]:
    """Return goldgate's own files: settings, cases and the like.

    Texts that cases include are left out, since the agent may read those too.
    """
    globs = [each.replace("**/", "*") for suite in settings.suites.values() for each in suite.cases]
    texts = {p for p in settings.cases_files if not any(fnmatch.fnmatchcase(p, g) for g in globs)}
    return settings.own_files - texts | {SETTINGS_FILE}


def _first_and_count(names: Sequence[str]) -> str:
    return f"`{names[0]}`" + (f" (and {len(names) - 1} more)" if len(names) > 1 else "")


# Files that shape the agent without being opened by it


# Installers read these, often in an earlier step. Runtimes only test that some exist. Neither
# shows in a footprint.
_MANIFEST = re.compile(
    r"""
    .*[.-]lock(b|file|\.json|\.ya?ml|\.toml)? | pylock\..*\.toml | npm-shrinkwrap\.json
    | pyproject\.toml | setup\.(py|cfg) | (uv|pixi|poetry)\.toml | Pipfile | environment\.ya?ml
    | .*(requirements|constraints).*\.(txt|in)
    | package\.json | pnpm-workspace\.yaml | deno\.jsonc? | bunfig\.toml | [tj]sconfig.*\.json
    | \.(npm|yarn|nvm)rc(\.yml)? | \.[a-z]+-versions? | \.?mise\.toml
    | go\.(mod|sum|work) | Cargo\.toml | Gemfile | composer\.json | mix\.exs | pom\.xml
    | .*\.gradle(\.kts)? | .*\.[cf]sproj | Package\.(swift|resolved) | pubspec\.yaml | flake\.nix
    | \.env(\.(?!example|sample|template)[^/]+)?
    """,
    re.VERBOSE,
)
_MANIFEST_FOLDERS = ("requirements", "patches")
_WORKFLOW_FOLDERS = (".github/workflows", ".gitea/workflows", ".forgejo/workflows", ".circleci")
_OTHER_PIPELINES = (".gitlab-ci.yml", "azure-pipelines.yml", "bitbucket-pipelines.yml")
_LOCAL_STEP = re.compile(r"""\buses:\s*["']?\./([\w./-]+)""")
_PATH = re.compile(r"[\w.][\w./-]*")


def is_manifest(path: str) -> bool:
    """Return whether the file says what to install or how to run, as a lock file or `.env` does."""
    return _MANIFEST.fullmatch(path.rpartition("/")[2]) is not None


def _manifests_of(index: TreeIndex, files: Iterable[str]) -> set[str]:
    """Return the manifests of the projects that these files are in, and of the root."""
    projects = {""}.union(*map(above, {path.rpartition("/")[0] + "/" for path in files}))
    found = {p for folder in projects for p in index.by_folder.get(folder, ()) if is_manifest(p)}
    beside = (f"{folder}/{name}".lstrip("/") for folder in projects for name in _MANIFEST_FOLDERS)
    return found.union(*(index.by_folder.get(folder, ()) for folder in beside))


def _workflow_files(index: TreeIndex) -> set[str]:
    """Return the workflows that run goldgate, with their local actions and the files they name."""
    tree = index.tree

    def local_actions(path: str) -> set[str]:
        used = _LOCAL_STEP.findall(tree.text(path)) if path.endswith((".yml", ".yaml")) else []
        return {file for place in used for file in index.entries_at(place.rstrip("/"))}

    workflows = [path for folder in _WORKFLOW_FOLDERS for path in index.by_folder.get(folder, ())]
    workflows += [path for path in _OTHER_PIPELINES if path in tree.files]
    found: set[str] = set()
    for workflow in workflows:
        parts = closure([workflow], local_actions)
        if any("goldgate" in tree.text(path).lower() for path in parts):
            found |= parts
    named = {name.removeprefix("./") for path in found for name in _PATH.findall(tree.text(path))}
    return found | {p for p in named if p in tree.files and not paths.is_doc_or_test(p)}


# Files that count by existing


_MOST_FILES_SEARCHED = 500
_LARGEST_SEARCHED = 500_000
_MODULE_SUFFIXES = (".py", ".pyc", ".so")

_COMMENT = re.compile(r"""^\s*(?:#|//|/?\*).*|\s(?:#|//)\s[^"'`\n]*$""", re.MULTILINE)
_WORD = re.compile(r"[\w.+-]+")
# The last part of a quoted path, as in "./local", or the part before a blank, as in "texts/{id}".
_PATH_END = re.compile(r"""["'`/]([\w .-]{1,100}+)(?=/?["'`]|/[\w.-]*+[{$%*])|(\w++)(?=/\$)""")
_SUFFIX = re.compile(r"""["'`}*](\.\w+)(?=["'`])""")


class _Names(NamedTuple):
    """The pieces of some text from which a file's name could be built."""

    words: frozenset[str]
    path_ends: frozenset[str]  # "local" in "./local"
    suffixes: frozenset[str]  # ".md" in "{name}.md"


_NAMES_BY_BLOB: dict[tuple[str, bool], _Names] = {}  # a cache that all revisions share


class _Presence:
    """Guesses which files and folders an agent would notice being added or removed.

    A footprint shows the folders that were listed, but not a `stat` or an open that failed. For
    those, the test is whether the name, or a telling part of it, appears in a file that the agent
    opened or in `settings`, the text of its settings.
    """

    def __init__(
        self, index: TreeIndex, opened: Collection[str], footprint: Footprint, settings: str
    ) -> None:
        self._index, self._opened, self._settings = index, opened, settings
        self._listed, self._imported_from = set(footprint.listed), set(footprint.imported_from)
        # An agent that opens `en.md` may try `fr.md`, and an importer tries `x.ts` before `x.js`.
        self._stems = {posixpath.splitext(path)[0] for path in opened}
        data = [path for path in opened if not paths.is_source(path) and not is_manifest(path)]
        self._data_folders_and_suffixes = {
            (parent(path), posixpath.splitext(path)[1]) for path in data
        }
        # A search path tries `brand/system.j2` before `base/system.j2`.
        self._data_names = {posixpath.basename(path) for path in data}

    def matters(self, entry: str) -> bool:
        """Return whether the agent could tell if this file or folder is there."""
        folder, _, name = stored_name(entry).rpartition("/")
        stem = name.rpartition(".")[0] or name
        suffix = name[len(stem) :]
        if folder in self._listed:
            return True
        if (names := self._names) is None:
            return not paths.is_doc_or_test(entry)
        if name in names.words or name in names.path_ends:
            return True
        if (within := folder.rpartition("/")[2]) in names.path_ends:
            return True
        if folder in self._imported_from and self._is_module(entry):
            return True
        is_like_one_read = (
            (folder, suffix) in self._data_folders_and_suffixes
            or (name in self._data_names and (not within or within in names.words))
            or (folder in self._imported_from and suffix in names.suffixes)
            or (stem in names.path_ends or entry.removesuffix(suffix) in self._stems)
        )
        return is_like_one_read and not paths.is_project_note(entry)

    def _is_module(self, entry: str) -> bool:
        return entry.endswith(_MODULE_SUFFIXES) or f"{entry}/__init__.py" in self._index.tree.files

    @cached_property
    def _names(self) -> _Names | None:
        """The names in all that the agent opened; None if that is too much to search."""
        if len(self._opened) > _MOST_FILES_SEARCHED:
            return None
        files = (path for path in self._opened if not is_manifest(path))
        each = [_names_in(self._settings, is_code=True), *map(self._names_of, files)]
        return _Names(*(frozenset().union(*parts) for parts in zip(*each, strict=True)))

    def _names_of(self, path: str) -> _Names:
        entry = self._index.tree.files[path]
        key = (entry.blob, paths.is_program(path))
        if key not in _NAMES_BY_BLOB:
            data = self._index.tree.blob(path)[:_LARGEST_SEARCHED] if entry.is_plain else b""
            text = "" if b"\0" in data else data.decode(errors="replace")
            _NAMES_BY_BLOB[key] = _names_in(text, is_code=key[1])
        return _NAMES_BY_BLOB[key]


def _names_in(text: str, *, is_code: bool) -> _Names:
    """Return the names in a text. Parts of paths are taken only from code, which can join them."""
    code = _COMMENT.sub("", text) if is_code else ""
    words = set(_WORD.findall(code if is_code else text))
    return _Names(
        frozenset(words).union(word.rstrip(".") for word in words),
        frozenset(quoted or bare for quoted, bare in _PATH_END.findall(code)),
        frozenset(_SUFFIX.findall(code)),
    )
