"""Finding the lines on which each value of a valid TOML file stands. `tomllib` does not say."""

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
    """Return the first and last line of each value. A table has the line that first names it."""
    return _Reader(text).ranges


def line_of(text: str, setting: str) -> int | None:
    """Return the line of a setting such as "gate.trials", or of the nearest table around it."""
    lines = {".".join(map(str, path)): first for path, (first, _) in line_ranges(text).items()}
    while setting and setting not in lines:
        setting = setting.rpartition(".")[0]
    return lines.get(setting)


class _Reader:
    """Walks over the tokens once, and fills in `ranges`."""

    def __init__(self, text: str) -> None:
        self.ranges: dict[KeyPath, tuple[int, int]] = {}
        self._tokens = deque(each for each in _TOKEN.findall(f"{text}\n") if each[0] != "#")
        self._line = 1
        self._latest: dict[KeyPath, int] = {}  # the last position in each array of tables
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
        """Consume a `[table]` or `[[array]]` header, and return its path."""
        self._take()
        is_array = self._tokens[0] == "[" and self._take()
        path = self._key(())
        if is_array:
            self._latest[path] = self._latest.get(path, -1) + 1
            path = (*path, self._latest[path])
            self.ranges[path] = self._line, self._line
        return path

    def _key(self, path: KeyPath) -> KeyPath:
        """Consume a dotted key and the `=` or `]` after it. Return `path` with the key added."""
        while True:
            name = self._take()
            path = (*path, tomllib.loads(f"k = {name}")["k"] if name[0] in "\"'" else name)
            self.ranges.setdefault(path, (self._line, self._line))
            if self._take() != ".":
                return path
            if path in self._latest:
                path = (*path, self._latest[path])

    def _value(self, path: KeyPath) -> None:
        """Consume a value, and note its lines and those of its items."""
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
        self.ranges[path] = first, self._line
