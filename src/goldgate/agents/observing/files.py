"""The files that are used in a checkout, as a footprint.

The kernel does not say which process opened a file, so each use is credited to the party whose turn
it is. An editor that happens to be at work can start a needless run, and never hides one.
"""

import contextlib
import logging
import os
import posixpath
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from goldgate.agents.observing.inotify import FolderWatcher, Usage, Usages, Use
from goldgate.agents.observing.untracked import content_key
from goldgate.agents.packages import installed_copies
from goldgate.git.process import GitError
from goldgate.git.tree import SUBMODULE, Tree, above, parent
from goldgate.records.footprint import Footprint, hashed_name, stored_name

log = logging.getLogger(__name__)

# Whom a use is credited to: a key for an agent or for a `setup`, or None outside any turn.
Party = Hashable
Parties = Collection[Party] | None  # None is all of them

_NOT_THE_AGENTS = (".git", ".goldgate")
_READ_BY_GIT = (".gitattributes", ".gitignore", ".gitmodules")
# These are not watched. Manifests and lock files stand for what is installed.
_INSTALLED = ("node_modules", "site-packages", ".venv", ".egg-info", ".dist-info")
_BYTECODE = "__pycache__"
_INSTALLED_COPY = "(installed).py"
_MOST_FOLDERS = 100_000
_MOST_WRITTEN = 100  # more than that is a build, and not worth keeping a list of


class FileObserver:
    """Watches the checkout at `root`, which holds the revision `tree`."""

    def __init__(self, root: Path, tree: Tree) -> None:
        self._root, self._tree = root, tree
        self._watcher: FolderWatcher | None = None
        self._has_failed = False
        self._folders: list[str] = []
        self._bytecode_caches: set[str] = set()
        self._pythons: list[tuple[Party, Mapping[str, str], str | None]] = []  # as `begin` got them
        self._turns: list[tuple[Party, Usages]] = [(None, {})]  # the last is the current one
        self._cached: dict[frozenset[Party], tuple[Usages, Footprint]] = {}

    @property
    def is_watching(self) -> bool:
        return self._watcher is not None and not self._has_failed

    def begin(
        self, environment: Mapping[str, str], interpreter: str | None = None, party: Party = None
    ) -> None:
        """Start watching, if need be. Call it before a program starts with this environment."""
        if (party, environment, interpreter) not in self._pythons:
            self._pythons.append((party, environment, interpreter))
        try:
            if not self._watcher and not self._has_failed:
                self._watch_folders()
            if self._watcher and (cache := environment.get("PYTHONPYCACHEPREFIX")):
                self._watch_bytecode(self._watcher, cache)
        except OSError as error:
            self._fail(error)

    def watch_link(self, path: str) -> None:
        """Report the use of a link's target, which may be elsewhere, under the link's own path."""
        with contextlib.suppress(OSError):
            if self._watcher:
                self._watcher.watch(f"{self._root}/{path}", path)

    def credit(self, party: Party) -> None:
        """Credit what is used from now on to this party."""
        self._catch_up()
        if party != self._turns[-1][0]:
            self._turns.append((party, {}))

    def footprint(self, parties: Parties = None) -> Footprint | None:
        """Return what these parties have used so far, or None if anything may have been missed."""
        usages, key = self._usages_of(parties), frozenset(parties or ())
        if self.is_watching and (key not in self._cached or self._cached[key][0] != usages):
            self._cached[key] = usages, self._footprint_of(usages, self._installed(parties))
        if self._has_failed:
            return None
        return self._cached[key][1] if self._watcher else Footprint()

    def openings(self, parties: Parties) -> Counter[str]:
        """Return how often these parties have opened each file."""
        found = Counter[str]()
        for (folder, name), usage in self._usages_of(parties).items():
            found[_source_path(folder, name)] += usage.openings
        return found

    def from_now_on(self) -> Callable[[], set[str]]:
        """Return a function that returns the files opened since it was last called.

        Code that runs from an installed copy shows as an untracked file, `folder/(installed).py`.
        """
        count = 0
        copies = {posixpath.join(folder, _INSTALLED_COPY) for folder in self._installed(None)}

        def newly_opened() -> set[str]:
            nonlocal count
            if not self._watcher or self._has_failed:
                return set()
            entries, count = self._watcher.opened_since(count)
            return {_source_path(folder, name) for folder, name in entries} | copies

        newly_opened()
        return newly_opened

    # Choosing what to watch.

    def _watch_folders(self) -> None:
        self._watcher = watcher = FolderWatcher()
        weakref.finalize(self, watcher.close).atexit = False
        watcher.watch(str(self._root), "")
        self._folders = self._find_folders()
        # That has listed the root. Some file systems accept a watch and report nothing.
        if not any(use & Use.LISTED for use, _ in watcher.take().values()):
            raise OSError("this file system does not report the use of files")
        for folder in self._folders:
            with contextlib.suppress(FileNotFoundError):
                watcher.watch(f"{self._root}/{folder}", folder)

    def _find_folders(self) -> list[str]:
        folders = [""]
        for folder in folders:
            with (
                contextlib.suppress(FileNotFoundError, PermissionError),
                os.scandir(f"{self._root}/{folder}") as entries,
            ):
                names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
                paths = (posixpath.join(folder, n) for n in names if n not in _NOT_THE_AGENTS)
                folders += filter(self._is_worth_watching, paths)
            if len(folders) > _MOST_FOLDERS:
                raise OSError(f"the checkout has over {_MOST_FOLDERS} folders")
        return folders

    def _is_worth_watching(self, folder: str) -> bool:
        if folder in self._tree.folders:
            return True
        marks = ("pyvenv.cfg", "conda-meta")  # of a Python environment under any name
        is_environment = any((self._root / folder / mark).exists() for mark in marks)
        return not folder.endswith(_INSTALLED) and not is_environment

    def _watch_bytecode(self, watcher: FolderWatcher, cache: str) -> None:
        """Watch the folders under PYTHONPYCACHEPREFIX as if each were a `__pycache__`."""
        # Python opens no source that it has bytecode for.
        if cache not in self._bytecode_caches:
            self._bytecode_caches.add(cache)
            for folder in self._folders:
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    mirror = f"{self._root / cache}{self._root}/{folder}"
                    watcher.watch(mirror, posixpath.join(folder, _BYTECODE))

    def _fail(self, error: OSError) -> None:
        log.debug("the agent's files are not observed, so every change will count: %s", error)
        self._has_failed = True

    # Crediting each use to a party.

    def _catch_up(self) -> None:
        _merge(self._turns[-1][1], self._take())

    def _take(self) -> Usages:
        try:
            return self._watcher.take() if self._watcher and not self._has_failed else {}
        except OSError as error:
            self._fail(error)
            return {}

    def _usages_of(self, parties: Parties) -> Usages:
        self._catch_up()
        total: Usages = {}
        for party, usages in self._turns:
            if not parties or party in parties:
                _merge(total, usages)
        return total

    @contextlib.contextmanager
    def _own_reading(self, paths: Collection[str]) -> Iterator[None]:
        """Credit no party with one opening of each of these files, which goldgate makes inside."""
        self._catch_up()
        try:
            yield
        finally:
            meanwhile = self._take()
            for entry in map(posixpath.split, paths):
                usage = meanwhile.pop(entry, Usage())
                if usage.openings > 1 or usage.use & Use.WRITTEN:  # an agent used it too
                    meanwhile[entry] = usage._replace(openings=usage.openings - 1)
            _merge(self._turns[-1][1], meanwhile)

    def _installed(self, parties: Parties) -> set[str]:
        """Return the folders whose code was installed as a copy, and so runs unopened."""
        return {
            folder
            for party, environment, interpreter in self._pythons
            if not parties or party in parties
            for folder in installed_copies(self._root, environment, interpreter)
        }

    # From uses to a footprint.

    def _footprint_of(self, usages: Usages, installed: set[str]) -> Footprint:
        uses = _uses_by_path(usages)
        # A log is written and not read, and a build is written before it is read.
        read = {path for path, use in uses.items() if use & Use.READ or not use & Use.WRITTEN}
        made = {path for path, use in uses.items() if use & Use.MADE}
        listed = {
            folder
            for (folder, _), usage in usages.items()
            if usage.use & Use.LISTED and not folder.endswith(_BYTECODE)
        }
        imported_from = listed & self._python_folders(read)
        submodules = {module for path in read | listed if (module := self._submodule_of(path))}
        return Footprint(
            untracked=self._untracked_inputs({path: uses[path] for path in read}),
            opened=_stored_names((read & self._tree.files.keys()) | submodules | self._hard_links),
            listed=_stored_names(listed - imported_from),
            imported_from=_stored_names(imported_from),
            written=_hashed_names(uses.keys() - read - made),
            installed=_stored_names(installed),
            made=_hashed_names({path for path in made if os.path.lexists(self._root / path)}),
        )

    def _untracked_inputs(self, read: dict[str, Use]) -> dict[str, str]:
        """Return a content key for each file that was read and whose content git does not have."""
        tracked = self._tree.files.keys()
        unwritten = {path for path, use in read.items() if not use & Use.WRITTEN}
        inputs = unwritten | {path for path, use in read.items() if use & Use.READ_FIRST}
        untracked = {path for path in inputs - tracked if not self._submodule_of(path)}
        # An earlier step of the job may have rewritten a tracked file, from who knows what.
        try:
            with self._own_reading(to_compare := unwritten & tracked):
                untracked.update(self._tree.differing_on_disk(to_compare))
        except GitError:  # one of them is gone
            untracked.update(unwritten)
        with self._own_reading(untracked):
            keys = {path: content_key(self._root / path) for path in sorted(untracked)}
        return {stored_name(path): key for path, key in keys.items() if key}

    def _python_folders(self, read: set[str]) -> set[str]:
        """Return the folders in which a listing is taken to be Python's search for a module.

        The kernel cannot tell that from another listing, but an importer leaves other files unread.
        """
        folders = {folder for path in read if path.endswith(".py") for folder in above(path)}
        others = [p for p in self._tree.files if not p.endswith(".py")] if folders else []
        with_unread = {parent(path) for path in others if path not in read}
        with_data = {parent(path) for path in others if path in read}
        # A package that is imported only for its data, as by `importlib.resources`.
        modules = (p for p in read if p.endswith(".py") and not p.endswith("/__init__.py"))
        with_code = {""}.union(*map(above, modules))
        return folders - (with_data - (with_unread & with_code))

    @cached_property
    def _hard_links(self) -> set[str]:
        """The tracked files with a second name, under which they may have been read unseen."""
        found = set()
        for path in self._tree.files:
            with contextlib.suppress(OSError):
                if os.lstat(f"{self._root}/{path}").st_nlink > 1:
                    found.add(path)
        return found.difference(self._submodules)

    @cached_property
    def _submodules(self) -> list[str]:
        return [path for path, entry in self._tree.files.items() if entry.mode == SUBMODULE]

    def _submodule_of(self, path: str) -> str | None:
        return next((each for each in self._submodules if f"{path}/".startswith(f"{each}/")), None)


def _merge(usages: Usages, later: Usages) -> None:
    for entry, usage in later.items():
        usages[entry] = usages.get(entry, Usage()).followed_by(usage)


def _uses_by_path(usages: Usages) -> dict[str, Use]:
    """Return how each file was used. Opening bytecode counts as opening its source."""
    uses: dict[str, Use] = {}
    for (folder, name), (use, _) in usages.items():
        if posixpath.basename(folder) == _BYTECODE:
            if not (name.endswith(".pyc") and use & Use.OPENED):
                continue
            use = Use.OPENED
        if name and name not in (*_READ_BY_GIT, *_NOT_THE_AGENTS, _BYTECODE):
            path = _source_path(folder, name)
            uses[path] = uses.get(path, Use(0)) | use
    return uses


def _source_path(folder: str, name: str) -> str:
    """Return the file's path, or that of its source if it is bytecode."""
    if posixpath.basename(folder) == _BYTECODE:
        return posixpath.join(parent(folder), f"{name.partition('.')[0]}.py")
    return posixpath.join(folder, name).rstrip("/")


def _stored_names(paths: set[str]) -> tuple[str, ...]:
    return tuple(sorted(map(stored_name, paths)))


def _hashed_names(paths: set[str]) -> tuple[str, ...]:
    """Return the hashes of the paths, or none if there are too many to keep."""
    return tuple(sorted(map(hashed_name, paths))) if len(paths) <= _MOST_WRITTEN else ()
