"""The footprint of everything that runs in the work tree.

The kernel does not say which process opened a file. So all suites share one footprint, and so
does an editor that happens to be at work: that can start a needless run, and never hides one.
"""

import contextlib
import logging
import os
import posixpath
import weakref
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from goldgate.agents.observing.copies import installed_from
from goldgate.agents.observing.inotify import Inotify, Use
from goldgate.agents.observing.listeners import ports_served_from
from goldgate.agents.observing.untracked import content_key
from goldgate.git.process import GitError
from goldgate.git.tree import SUBMODULE, Tree, above, parent
from goldgate.records.footprint import Footprint, stored_name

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
        self._served: set[str] = set()  # the root, if a server was running from it already
        self._caches: set[str] = set()
        self._pythons: list[tuple[Mapping[str, str], str | None]] = []
        self._last: tuple[object, Footprint] | None = None

    def begin(self, environment: Mapping[str, str], interpreter: str | None = None) -> None:
        """Call it before a program starts with this environment."""
        if (environment, interpreter) not in self._pythons:
            self._pythons.append((environment, interpreter))
        try:
            if not self._inotify and not self._failed:
                self._watch_folders()
                self._served = {""} if ports_served_from(self._root) else set()
            if self._inotify and (cache := environment.get("PYTHONPYCACHEPREFIX")):
                self._watch_bytecode(self._inotify, cache)
        except OSError as error:
            self._fail(error)

    def footprint(self) -> Footprint | None:
        """All that was seen so far. None if anything may have been missed."""
        if self._failed or not self._inotify:
            return None if self._failed else Footprint()
        try:
            uses = self._inotify.uses()
        except OSError as error:
            self._fail(error)
            return None
        if not self._last or self._last[0] != uses:
            self._last = (uses, self._footprint_of(uses))
        return self._last[1]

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

    def installed(self) -> set[str]:
        """The folders whose code was installed as a copy, and so runs without being opened."""
        return set[str]().union(*(installed_from(self._root, *each) for each in self._pythons))

    def watch_link(self, path: str) -> None:
        """A file that is opened through a link is otherwise reported where it really is."""
        with contextlib.suppress(OSError):
            if self._inotify:
                self._inotify.watch(f"{self._root}/{path}", path)

    def looking_away(self) -> contextlib.AbstractContextManager[None]:
        """For goldgate's own use of the work tree, while no agent is at work."""
        return self._inotify.ignoring() if self._inotify else contextlib.nullcontext()

    def _fail(self, error: OSError) -> None:
        log.debug("the agent's files are not observed, so every change will count: %s", error)
        self._failed = True

    def _watch_folders(self) -> None:
        self._inotify = inotify = Inotify()
        weakref.finalize(self, inotify.close).atexit = False
        inotify.watch(str(self._root), "")
        self._folders = self._walk()
        # The walk has listed the root. Some file systems accept a watch and report nothing.
        if not any(use & Use.LISTED for _, _, use in inotify.uses()):
            raise OSError("this file system does not report the use of files")
        inotify.forget()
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

    def _footprint_of(self, uses: list[tuple[str, str, Use]]) -> Footprint:
        by_path: dict[str, Use] = {}
        for folder, name, use in uses:
            if posixpath.basename(folder) == _BYTECODE:
                if not (name.endswith(".pyc") and use & Use.OPENED):
                    continue
                use = Use.OPENED
            if name and name not in _READ_BY_GIT and name not in _OWN:
                path = _source(folder, name)
                by_path[path] = by_path.get(path, Use(0)) | use
        # A log is written and not read, and a build is written before it is read.
        read = {p for p, use in by_path.items() if use & Use.READ or not use & Use.WRITTEN}
        unwritten = {path for path in read if not by_path[path] & Use.WRITTEN}
        inputs = unwritten | {path for path in read if by_path[path] & Use.READ_FIRST}
        listed = {folder for folder, _, use in uses if use & Use.LISTED}
        listed -= {folder for folder in listed if folder.endswith(_BYTECODE)}
        imported_from = listed & self._python_folders(read)
        files, written = self._tree.files, by_path.keys() - read
        modules = {module for path in read | listed if (module := self._submodule_of(path))}
        foreign = {path for path in inputs - files.keys() if not self._submodule_of(path)}
        # An earlier step of the job may have rewritten a tracked file, from who knows what.
        try:
            foreign.update(self._tree.differing_on_disk(unwritten & files.keys()))
        except GitError:  # one of them is gone
            foreign.update(unwritten)
        keys = {path: content_key(self._root / path) for path in sorted(foreign)}
        return Footprint(
            opened=_storable((read & files.keys()) | modules | self._hard_links),
            listed=_storable(listed - imported_from),
            imported_from=_storable(imported_from),
            written=_storable(written if len(written) <= _MOST_WRITTEN else set()),
            installed=_storable(self._served | self.installed()),
            untracked={stored_name(path): key for path, key in keys.items() if key},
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


def _source(folder: str, name: str) -> str:
    """The file's path, or that of its source if it is bytecode."""
    if posixpath.basename(folder) == _BYTECODE:
        return posixpath.join(parent(folder), f"{name.partition('.')[0]}.py")
    return posixpath.join(folder, name).rstrip("/")


def _storable(paths: set[str]) -> tuple[str, ...]:
    return tuple(sorted(map(stored_name, paths)))
