"""Importing what a target names."""

from __future__ import annotations

import importlib
import re
import sys
import threading
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from . import frameworks, methods
from .uses import is_own

_RELATIVE_IMPORT = re.compile(rb"^\s*from +\.", re.MULTILINE)


class UserCode:
    def __init__(self) -> None:
        self._loading = threading.Lock()
        self._loaded: dict[str, Any] = {}
        self._failed: dict[str, tuple[BaseException, Any]] = {}
        _cache_bytecode_of_packages()

    def has(self, target: str) -> bool:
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
            found: Any = importlib.import_module(_module_in(module) if is_file else module)
            for name in attributes.split("."):
                found = methods.attribute(found, name)
            self._loaded[target] = frameworks.as_function(found)
        except BaseException as error:
            self._failed[target] = error, error.__traceback__
            raise


def _module_in(name: str) -> str:
    """The name under which the file's own project imports it. Puts its top folder on the path."""
    root = Path.cwd()
    file = (root / name).with_suffix(".py")
    top = file.parent
    while top != root and (top / "__init__.py").is_file():
        top = top.parent
    if top == file.parent and file.is_file():
        namesake = getattr(sys.modules.get(file.stem), "__file__", str(file)) != str(file)
        if namesake or _imports_relatively(file):  # a package with no __init__.py
            top = root / "src" if root / "src" in top.parents else root
    sys.path.insert(0, str(top))
    sys.path.append(str(file.parent))  # a script imports its neighbours by their bare names
    parts = file.relative_to(top).with_suffix("").parts
    return ".".join(part for part in parts if part != "__init__")


def _imports_relatively(file: Path) -> bool:
    with open(file, "rb") as source:  # noqa: PTH123 - so that `Uses` sees who opens it
        return _RELATIVE_IMPORT.search(source.read()) is not None


def _cache_bytecode_of_packages() -> None:
    """The project's own modules are always read from source, and leave nothing beside them."""
    cached = SourceFileLoader.get_code

    def get_code(self: Any, name: str) -> Any:
        if is_own(str(Path(self.path).absolute())):
            return self.source_to_code(self.get_data(self.path), self.path)
        return cached(self, name)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
    sys.dont_write_bytecode = False
