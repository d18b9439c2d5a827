"""The files that are used in a checkout.

The kernel does not say which process opened a file, so each use is credited to the party whose turn
it is. An editor that happens to be at work can start a needless run, and never hides one.
"""

import contextlib
import logging
import os
import posixpath
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from goldgate.agents.observing.inotify import Inotify, Usage, Usages, Use
from goldgate.agents.observing.untracked import content_key
from goldgate.agents.packages import installed_from
from goldgate.git.process import GitError
from goldgate.git.tree import SUBMODULE, Tree, above, parent
from goldgate.records.footprint import Footprint, hashed_name, stored_name

log = logging.getLogger(__name__)

_OWN = (".git", ".goldgate")
_READ_BY_GIT = (".gitattributes", ".gitignore", ".gitmodules")
# Manifests and lock files stand for what is installed.
_INSTALLED = ("node_modules", "site-packages", ".venv", ".egg-info", ".dist-info")
_BYTECODE = "__pycache__"
_COPY = "(installed).py"
_MOST_FOLDERS = 100_000
_MOST_WRITTEN = 100  # more than that is a build, and not worth keeping a list of


class Observer:
    """`tree` is the revision that the folder holds."""

    def __init__(self, root: Path, tree: Tree) -> None:
        self._root, self._tree = root, tree
        self._inotify: Inotify | None = None
        self._folders: list[str] = []
        self._failed = False
        self._caches: set[str] = set()
        self._pythons: list[tuple[object, Mapping[str, str], str | None]] = []
        self._turns: list[tuple[object, Usages]] = [(None, {})]  # each with its party
        self._last: dict[object, tuple[Usages, Footprint]] = {}  # by parties

    @property
    def is_watching(self) -> bool:
        return self._inotify is not None and not self._failed

    def begin(
        self, environment: Mapping[str, str], interpreter: str | None = None, party: object = None
    ) -> None:
        """Call it before a program starts with this environment."""
        if (party, environment, interpreter) not in self._pythons:
            self._pythons.append((party, environment, interpreter))
        try:
            if not self._inotify and not self._failed:
                self._watch_folders()
            if self._inotify and (cache := environment.get("PYTHONPYCACHEPREFIX")):
                self._watch_bytecode(self._inotify, cache)
        except OSError as error:
            self._fail(error)

    def credit(self, party: object) -> None:
        """What is used from now on is that party's."""
        _add(self._turns[-1][1], self._take())
        if party != self._turns[-1][0]:
            self._turns.append((party, {}))

    def footprint(self, parties: Collection[object] | None = None) -> Footprint | None:
        """What these parties, or all, have used so far. None if anything may have been missed."""
        uses, key = self._uses_of(parties), parties and frozenset(parties)
        if self._inotify and not self._failed and self._last.get(key, [None])[0] != uses:
            self._last[key] = (uses, self._footprint_of(uses, self.installed(parties)))
        if self._failed:
            return None
        return self._last[key][1] if self._inotify else Footprint()

    def openings(self, parties: Collection[object] | None) -> Counter[str]:
        """How often they have opened each file."""
        found = Counter[str]()
        for (folder, name), usage in self._uses_of(parties).items():
            found[_source(folder, name)] += usage.openings
        return found

    def from_now_on(self) -> Callable[[], set[str]]:
        """A function that gives the files seen to be opened since it was last called.

        Code that runs from an installed copy shows as an untracked file.
        """
        count, copies = 0, {posixpath.join(folder, _COPY) for folder in self.installed()}

        def opened() -> set[str]:
            nonlocal count
            if not self._inotify or self._failed:
                return set()
            names, count = self._inotify.opened_since(count)
            return {_source(folder, name) for folder, name in names} | copies

        opened()
        return opened

    def installed(self, parties: Collection[object] | None = None) -> set[str]:
        """The folders whose code was installed as a copy, and so runs without being opened."""
        return {
            folder
            for party, environment, interpreter in self._pythons
            if not parties or party in parties
            for folder in installed_from(self._root, environment, interpreter)
        }

    def watch_link(self, path: str) -> None:
        """A file that is opened through a link is otherwise reported where it really is."""
        with contextlib.suppress(OSError):
            if self._inotify:
                self._inotify.watch(f"{self._root}/{path}", path)

    @contextlib.contextmanager
    def reading(self, paths: Collection[str]) -> Iterator[None]:
        """Inside, goldgate opens each of these files once itself, which is no party's use."""
        _add(self._turns[-1][1], self._take())
        try:
            yield
        finally:
            meanwhile = self._take()
            for path in paths:
                place = posixpath.split(path)
                usage = meanwhile.pop(place, Usage())
                if usage.openings > 1 or usage.use & Use.WRITTEN:  # an agent used it too
                    meanwhile[place] = usage._replace(openings=usage.openings - 1)
            _add(self._turns[-1][1], meanwhile)

    def _take(self) -> Usages:
        try:
            return self._inotify.take() if self._inotify and not self._failed else {}
        except OSError as error:
            self._fail(error)
            return {}

    def _uses_of(self, parties: Collection[object] | None) -> Usages:
        _add(self._turns[-1][1], self._take())
        uses: Usages = {}
        for party, own in self._turns:
            if not parties or party in parties:
                _add(uses, own)
        return uses

    def _fail(self, error: OSError) -> None:
        log.debug("the agent's files are not observed, so every change will count: %s", error)
        self._failed = True

    def _watch_folders(self) -> None:
        self._inotify = inotify = Inotify()
        weakref.finalize(self, inotify.close).atexit = False
        inotify.watch(str(self._root), "")
        self._folders = self._walk()
        # The walk has listed the root. Some file systems accept a watch and report nothing.
        if not any(use & Use.LISTED for use, _ in inotify.take().values()):
            raise OSError("this file system does not report the use of files")
        for folder in self._folders:
            with contextlib.suppress(FileNotFoundError):
                inotify.watch(f"{self._root}/{folder}", folder)

    def _walk(self) -> list[str]:
        folders = [""]
        for folder in folders:
            with (
                contextlib.suppress(FileNotFoundError, PermissionError),
                os.scandir(f"{self._root}/{folder}") as entries,
            ):
                inner = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
                paths = (posixpath.join(folder, name) for name in inner if name not in _OWN)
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

    def _watch_bytecode(self, inotify: Inotify, cache: str) -> None:
        """Python opens no source that it has bytecode for, and keeps that in a mirror of it."""
        if cache not in self._caches:
            self._caches.add(cache)
            for folder in self._folders:
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    mirror = f"{self._root / cache}{self._root}/{folder}"
                    inotify.watch(mirror, posixpath.join(folder, _BYTECODE))

    def _footprint_of(self, uses: Usages, installed: set[str]) -> Footprint:
        by_path: dict[str, Use] = {}
        for (folder, name), (use, _) in uses.items():
            if posixpath.basename(folder) == _BYTECODE:
                if not (name.endswith(".pyc") and use & Use.OPENED):
                    continue
                use = Use.OPENED
            if name and name not in (*_READ_BY_GIT, *_OWN, _BYTECODE):
                path = _source(folder, name)
                by_path[path] = by_path.get(path, Use(0)) | use
        # A log is written and not read, and a build is written before it is read.
        read = {p for p, use in by_path.items() if use & Use.READ or not use & Use.WRITTEN}
        unwritten = {path for path in read if not by_path[path] & Use.WRITTEN}
        inputs = unwritten | {path for path in read if by_path[path] & Use.READ_FIRST}
        listed = {folder for (folder, _), (use, _) in uses.items() if use & Use.LISTED}
        listed -= {folder for folder in listed if folder.endswith(_BYTECODE)}
        imported_from = listed & self._python_folders(read)
        files = self._tree.files
        made = {path for path, use in by_path.items() if use & Use.MADE}
        written = by_path.keys() - read - made
        modules = {module for path in read | listed if (module := self._submodule_of(path))}
        foreign = {path for path in inputs - files.keys() if not self._submodule_of(path)}
        # An earlier step of the job may have rewritten a tracked file, from who knows what.
        try:
            with self.reading(tracked := unwritten & files.keys()):
                foreign.update(self._tree.differing_on_disk(tracked))
        except GitError:  # one of them is gone
            foreign.update(unwritten)
        with self.reading(foreign):
            keys = {path: content_key(self._root / path) for path in sorted(foreign)}
        left = {path for path in made if os.path.lexists(self._root / path)}
        return Footprint(
            opened=_storable((read & files.keys()) | modules | self._hard_links),
            listed=_storable(listed - imported_from),
            imported_from=_storable(imported_from),
            written=_hashed(written if len(written) <= _MOST_WRITTEN else set()),
            installed=_storable(installed),
            untracked={stored_name(path): key for path, key in keys.items() if key},
            made=_hashed(left if len(left) <= _MOST_WRITTEN else set()),
        )

    def _python_folders(self, read: set[str]) -> set[str]:
        """Python lists each folder on its way to a module, and looks only at the modules there.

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
        """A file with a second name may have been read under that one."""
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


def _hashed(paths: set[str]) -> tuple[str, ...]:
    return tuple(sorted(map(hashed_name, paths)))


def _add(uses: Usages, later: Usages) -> None:
    for place, usage in later.items():
        uses[place] = uses.get(place, Usage()).followed_by(usage)


def _source(folder: str, name: str) -> str:
    """The file's path, or that of its source if it is bytecode."""
    if posixpath.basename(folder) == _BYTECODE:
        return posixpath.join(parent(folder), f"{name.partition('.')[0]}.py")
    return posixpath.join(folder, name).rstrip("/")


def _storable(paths: set[str]) -> tuple[str, ...]:
    return tuple(sorted(map(stored_name, paths)))
