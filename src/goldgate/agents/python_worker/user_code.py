"""Importing the function that a target names: `app:answer` or `src/app.py:Bot.reply`."""

from __future__ import annotations

import importlib
import inspect
import re
import sys
import threading
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from . import frameworks
from .uses import is_own

_RELATIVE_IMPORT = re.compile(rb"^\s*from +\.", re.MULTILINE)
_MOST_INSTANCES = 2000  # far more trials than are in flight; nothing says when one has ended


class UserCode:
    """Imports each target once. One that fails raises the same error each time."""

    def __init__(self) -> None:
        self._loading = threading.Lock()
        self._loaded: dict[str, Any] = {}
        self._failed: dict[str, tuple[BaseException, Any]] = {}
        _cache_bytecode_of_packages()

    def is_loaded(self, target: str) -> bool:
        return target in self._loaded

    def load(self, target: str) -> Any:
        if target not in self._loaded:
            with self._loading:
                self._import(target)
        return self._loaded[target]

    def _import(self, target: str) -> None:
        if target in self._failed:
            error, frames = self._failed[target]
            raise error.with_traceback(frames)
        if target in self._loaded:
            return
        module, _, attributes = target.partition(":")
        try:
            is_file = module.endswith(".py") or "/" in module
            found: Any = importlib.import_module(_module_name_of(module) if is_file else module)
            for name in attributes.split("."):
                found = _attribute(found, name)
            self._loaded[target] = frameworks.as_function(found)
        except BaseException as error:
            self._failed[target] = error, error.__traceback__
            raise


def _attribute(owner: Any, name: str) -> Any:
    """Return the attribute. For `Class.method`, return a function that takes the session.

    That calls the method on an instance of each trial's own, which may keep a history.
    """
    found = getattr(owner, name)
    if not (inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, name, 0))):
        return found
    own = [*inspect.signature(found).parameters][1:]
    instances: dict[str, Any] = {}

    def call(question: Any, session: str, **more: Any) -> Any:
        if session not in instances:
            instances[session] = owner()
            if len(instances) > _MOST_INSTANCES:
                instances.pop(next(iter(instances)), None)
        more.update({"session": session} if "session" in own else {})
        return found(instances[session], question, **more)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = dict.fromkeys([*(own or ["question"]), "session"])
    signature = inspect.Signature([inspect.Parameter(each, kind) for each in names])
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _module_name_of(name: str) -> str:
    """Return the module name that a file has in its project, having put that on `sys.path`."""
    root = Path.cwd()
    file = (root / name).with_suffix(".py")
    top = file.parent
    while top != root and (top / "__init__.py").is_file():
        top = top.parent
    if top == file.parent and file.is_file():
        name_is_taken = getattr(sys.modules.get(file.stem), "__file__", str(file)) != str(file)
        if name_is_taken or _imports_relatively(file):  # a package with no __init__.py
            top = root / "src" if root / "src" in top.parents else root
    sys.path.insert(0, str(top))
    sys.path.append(str(file.parent))  # a script imports its neighbours by their bare names
    parts = file.relative_to(top).with_suffix("").parts
    return ".".join(part for part in parts if part != "__init__")


def _imports_relatively(file: Path) -> bool:
    with open(file, "rb") as source:  # noqa: PTH123 - so that `Uses` sees who opens it
        return _RELATIVE_IMPORT.search(source.read()) is not None


def _cache_bytecode_of_packages() -> None:
    """Let installed packages use and write bytecode, but never the project's own modules."""
    cached = SourceFileLoader.get_code

    def get_code(self: Any, name: str) -> Any:
        if is_own(str(Path(self.path).absolute())):
            return self.source_to_code(self.get_data(self.path), self.path)
        return cached(self, name)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
    sys.dont_write_bytecode = False
