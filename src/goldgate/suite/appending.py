"""A suite's files on disk, and adding cases to one of them in its own format."""

import re
import shutil
from pathlib import Path
from typing import Any

from goldgate.config.settings import Settings
from goldgate.config.user_files import decode
from goldgate.records.cases import Case
from goldgate.records.errors import UsageError
from goldgate.suite.cases_file import CaseReader, files_matching
from goldgate.suite.formats import format_of

_GLOB = re.compile(r"[^/]*[*?\[].*")


class SuiteOnDisk:
    """It works before there is a commit, or even a cases file."""

    def __init__(self, root: Path, settings: Settings, suite: str) -> None:
        self._root, self._settings, self._suite = root, settings, settings.suites[suite]
        self.files = [*dict.fromkeys(f for each in self._suite.cases for f in self._found(each))]

    @property
    def target(self) -> str:
        """The file that takes new cases: the suite's first."""
        if not self.files:
            raise UsageError(f"{self._suite.cases[0]}: no file matches; create one for the cases")
        return self.files[0]

    def cases(self) -> list[Case]:
        """Drafts included. Raises UsageError."""
        return self._cases({})

    def append(self, records: list[dict[str, Any]]) -> None:
        """All that was there stays, and a crash or a bad record leaves the old file whole."""
        if not records:
            return
        data = extended(self._read(self.target) or b"", self.target, records)
        self._cases({self.target: data})
        path = (self._root / self.target).resolve()
        scratch = path.with_name(f".{path.name}.new")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch.write_bytes(data)
            if path.exists():
                shutil.copymode(path, scratch)
            scratch.replace(path)
        except OSError as error:
            raise UsageError(f"cannot write {self.target}: {error.strerror}") from None

    def _cases(self, edited: dict[str, bytes]) -> list[Case]:
        reader = CaseReader(lambda name: edited.get(name) or self._read(name))
        try:
            reader.share(self._suite.checks, self._settings.path)
        except ValueError as error:
            raise UsageError(f"{self._settings.path}: checks: {error}") from None
        for name in self.files:
            reader.add(name)
        return reader.checked()

    def _found(self, pattern: str) -> list[str]:
        folder = self._root / _GLOB.sub("", pattern)
        if (self._root / pattern).is_file() or not (folder.is_dir() or _GLOB.search(pattern)):
            return [pattern]
        below = (path.relative_to(self._root).as_posix() for path in folder.rglob("*"))
        return files_matching(pattern, below, self._settings)

    def _read(self, name: str) -> bytes | None:
        try:
            return (self._root / name).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UsageError(f"cannot read {name}: {error.strerror}") from None


def extended(data: bytes, path: str, records: list[dict[str, Any]]) -> bytes:
    """A file's bytes with records added, which take the file's own line ends."""
    if path.lower().endswith(".xlsx"):
        raise UsageError(f"{path}: goldgate writes no workbook; list a text file first in `cases`")
    text, raw = decode(data, path), data.decode()
    newline = "\r\n" if "\r\n" in raw else "\n"
    if text and not text.endswith("\n"):
        text, raw = text + "\n", raw + newline
    additions = format_of(path).additions(text, path, records)
    # Places are counted in the decoded text, which has no byte-order mark and plain line ends.
    starts = [int(raw.startswith("\ufeff")), *(end.end() for end in re.finditer("\r\n?|\n", raw))]
    for place, added in sorted(additions.items(), reverse=True):
        at = starts[text.count("\n", 0, place)] + place - text.rfind("\n", 0, place) - 1
        raw = raw[:at] + added.replace("\n", newline) + raw[at:]
    return raw.encode()
