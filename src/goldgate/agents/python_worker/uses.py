"""Recording what the worker's process uses, by Python's audit hooks.

- `code`: a source file of the project, each time that it is opened only to be run or quoted;
- `text`: a source file that is read in any other way, so that even its comments may matter;
- `outside`: a file beyond the checkout, with when it last changed;
- `connected`: a host and port, or the path of a unix socket and 0.
"""

from __future__ import annotations

import functools
import inspect
import os
import socket
import sys
from collections import deque
from pathlib import Path
from types import FrameType
from typing import Any

_STANDARD_LIBRARY = str(Path(os.__file__).parent) + os.sep
_CODE = (".py", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
# These open a file for whoever calls them.
_HELPERS = ("tokenize", "linecache", "importlib._bootstrap_external")
# These import a file, or quote a line of it in a traceback, a warning or a stack.
_READ_AS_CODE = (
    f"{__package__}.user_code",
    *("traceback", "warnings", "_py_warnings", "inspect", "threading", "asyncio.base_tasks"),
)
# These ask for a function's source only to find the names that it uses.
_PARSERS = ("langchain_core.runnables.utils", "langgraph.pregel")


class Uses:
    def __init__(self) -> None:
        self._unsent: deque[tuple[str, Any]] = deque()  # which needs no lock
        self._seen: set[tuple[str, Any]] = set()
        self._checkout = str(Path.cwd()) + os.sep
        sys.addaudithook(self._on_event)
        self._watch_getsource()

    def take(self) -> dict[str, list[Any]] | None:
        """Return the uses since the last call by their kind, or None if there were none."""
        if not self._unsent:
            return None
        used: dict[str, list[Any]] = {"code": [], "text": [], "connected": [], "outside": []}
        while self._unsent:
            kind, what = self._unsent.popleft()
            used[kind].append(what)
        return used

    def _note_once(self, kind: str, what: object) -> None:
        if (kind, what) not in self._seen:
            self._seen.add((kind, what))
            self._unsent.append((kind, what))

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        # An exception here would be raised in the user's code.
        try:
            if event == "open" and not isinstance(arguments[0], int):
                self._on_open(os.fsdecode(arguments[0]), sys._getframe().f_back)
                if not arguments[2] & os.O_WRONLY:
                    self._on_read(arguments[0])
            elif event == "sqlite3.connect":
                self._on_read(os.fsdecode(arguments[0]).replace("file:", "").split("?")[0])
            elif event == "socket.connect" and arguments[0].type == socket.SOCK_STREAM:
                self._on_connect(arguments[1])
        except (OSError, TypeError, ValueError):
            pass

    def _on_open(self, path: str, frame: FrameType | None) -> None:
        if not path.endswith(_CODE) or not is_own(path := str(Path(path).absolute())):
            return
        while frame and _module_of(frame) in _HELPERS:
            frame = frame.f_back
        if frame and _module_of(frame) in _READ_AS_CODE:
            self._unsent.append(("code", path))
        else:
            self._note_once("text", path)

    def _on_read(self, given: Any) -> None:
        """Note a file outside the checkout, with when it last changed before its first use."""
        path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100 (it also resolves "..")
        if (
            is_own(path)
            and not path.startswith(self._checkout)
            and ("outside", path) not in self._seen
        ):
            self._seen.add(("outside", path))
            if Path(path).is_file():
                self._unsent.append(("outside", (path, Path(path).stat().st_ctime)))

    def _on_connect(self, address: Any) -> None:
        if isinstance(address, tuple):
            self._note_once("connected", (os.fsdecode(address[0]), int(address[1])))
        elif (path := os.fsdecode(address)).startswith("\0"):
            self._note_once("connected", (path.replace("\0", "@"), 0))  # as the kernel writes it
        else:
            self._note_once("connected", (str(Path(path).absolute()), 0))

    def _watch_getsource(self) -> None:
        """Note a file as text when `inspect.getsource` is asked for any of it."""
        # The audit hook would miss that: no file is opened that a traceback has already read.
        original = inspect.getsourcelines

        @functools.wraps(original)
        def getsourcelines(object: Any) -> Any:
            lines = original(object)
            caller = sys._getframe(1)
            while _module_of(caller) == "inspect" and caller.f_back:
                caller = caller.f_back
            if not _module_of(caller).startswith(_PARSERS):
                self._note_once("text", inspect.getfile(inspect.unwrap(object)))
            return lines

        inspect.getsourcelines = getsourcelines


def is_own(path: str) -> bool:
    """Return whether a file is the project's, and not Python's or an installed package's."""
    installed = "site-packages" in path or "dist-packages" in path
    return path.startswith(os.sep) and not installed and not path.startswith(_STANDARD_LIBRARY)


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
