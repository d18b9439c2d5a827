"""The lines on which each part of a valid TOML file is written, which tomllib does not tell."""

import re
import tomllib
from collections import deque

KeyPath = tuple[str | int, ...]  # keys, and positions in arrays

_TOKEN = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+"{3,5}'
    r"|'''.*?'{3,5}"
    r"""|"(?:[^"\\]|\\.)*+"|'[^']*'|#[^\n]*|[\w-]+|\S|\n""",
    re.DOTALL,
)


def line_ranges(text: str) -> dict[KeyPath, tuple[int, int]]:
    """The first and last line of each value. A table's is the line that first names it."""
    return _Reader(text).spans


def line_of(text: str, setting: str) -> int | None:
    """The line of a dotted name or, failing that, of the nearest table around it."""
    lines = {".".join(map(str, path)): first for path, (first, _) in line_ranges(text).items()}
    while setting and setting not in lines:
        setting = setting.rpartition(".")[0]
    return lines.get(setting)


class _Reader:
    def __init__(self, text: str) -> None:
        self.spans: dict[KeyPath, tuple[int, int]] = {}
        self._tokens = deque(each for each in _TOKEN.findall(f"{text}\n") if each[0] != "#")
        self._line = 1
        self._latest: dict[KeyPath, int] = {}  # in each array of tables
        table: KeyPath = ()
        while self._tokens:
            if self._tokens[0] == "[":
                table = self._header()
            elif self._tokens[0] in ("\n", "]"):
                self._take()
            else:
                self._value(self._key(table))

    def _take(self) -> str:
        token: str = self._tokens.popleft()
        self._line += token.count("\n")
        return token

    def _header(self) -> KeyPath:
        self._take()
        is_array = self._tokens[0] == "[" and self._take()
        path = self._key(())
        if is_array:
            self._latest[path] = self._latest.get(path, -1) + 1
            path = (*path, self._latest[path])
            self.spans[path] = self._line, self._line
        return path

    def _key(self, path: KeyPath) -> KeyPath:
        """Takes a dotted key, and the `=` or `]` after it."""
        while True:
            name = self._take()
            path = (*path, tomllib.loads(f"k = {name}")["k"] if name[0] in "\"'" else name)
            self.spans.setdefault(path, (self._line, self._line))
            if self._take() != ".":
                return path
            if path in self._latest:
                path = (*path, self._latest[path])

    def _value(self, path: KeyPath) -> None:
        first, opening, count = self._line, self._take(), 0
        if opening in ("[", "{"):
            while self._tokens[0] not in ("]", "}"):
                if self._tokens[0] in (",", "\n"):
                    self._take()
                else:
                    self._value((*path, count) if opening == "[" else self._key(path))
                    count += 1
            self._take()
        while self._tokens[0] not in (",", "\n", "]", "}"):  # the rest of a number or a date
            self._take()
        self.spans[path] = first, self._line
