"""Reading a suite's cases from its files, and appending cases to them."""

import contextlib
import json
import posixpath
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from goldgate.changes.detectors.paths import matcher
from goldgate.config import fields
from goldgate.config.settings import Settings
from goldgate.config.user_files import decode, parse_object
from goldgate.records.cases import Case, Expectation
from goldgate.records.errors import Diagnostic, UsageError
from goldgate.suite.case_record import EXPECTED, SPELLINGS, is_valid_field, read_case, read_shared
from goldgate.suite.formats import BY_SUFFIX, Source, format_of

_GLOB = re.compile(r"[^/]*[*?\[].*")
Read = Callable[[str], bytes | None]  # a file's bytes by its path from the repository's root


class CaseReader:
    """Gathers one suite's cases, file by file.

    A bad case is listed in `problems`, and the fields of it that do load are still among `cases`.
    A base may hold cases that only an older goldgate accepted. The pull request that mends them is
    compared with those fields, so it is neither blocked nor free to drop them.
    """

    def __init__(self, read: Read) -> None:
        self.problems: list[tuple[str, Diagnostic]] = []  # each with the file that has it
        self.paths: list[str] = []  # every file that was read, those named by `$file` too
        self._read, self._shared = read, "{}"
        self._cases: dict[str, Case] = {}
        self._used_twice: set[str] = set()

    @property
    def shared(self) -> Expectation:
        """What the suite's own checks expect of every case."""
        return _parse_shared(self._shared)

    @property
    def cases(self) -> list[Case]:
        """The cases read so far, less any whose id is used twice."""
        return [case for id_, case in self._cases.items() if id_ not in self._used_twice]

    def checked(self) -> list[Case]:
        """Return the cases, or raise one UsageError that lists every problem."""
        if self.problems:
            raise UsageError(*(diagnostic for _, diagnostic in self.problems))
        return self.cases

    def share(self, checks: dict[str, Any], path: str) -> None:
        """Give these checks to every case that is added. Raises ValueError with the cause.

        `path` is the settings file, at which the path of a `$file` starts.
        """
        source = self._with_file_texts(json.dumps(checks, default=str), path)
        _parse_shared(source)  # only to raise now, and not once for each case
        self._shared = source

    def add(self, path: str) -> None:
        """Read the cases in one file."""
        self.paths.append(path)
        for line, source in self._sources(path):
            try:
                if isinstance(source, ValueError):
                    raise source
                source = self._with_file_texts(source, path)
                self._keep(_parse_case(source, self._shared), path, line)
            except ValueError as error:
                self.problems.append((path, Diagnostic(str(error), path, line)))
                if isinstance(source, str):
                    self._salvage(source, path, line)

    def _keep(self, case: Case, path: str, line: int) -> None:
        if first := self._cases.get(case.id):
            self._used_twice.add(case.id)
            place = f"line {first.line}" + (f" of {first.path}" if first.path != path else "")
            raise ValueError(f'the id "{case.id}" is already used on {place}')
        self._cases[case.id] = replace(case, line=line, path=path)

    def _sources(self, path: str) -> Iterable[Source]:
        """Return the file's records. If it cannot be parsed, salvage single lines instead."""
        data = self._read(path) or b""
        try:
            return list(format_of(path).sources(data, path))
        except UsageError as error:
            self.problems += [(path, each) for each in error.diagnostics]
        for line, source in _json_lines(data):
            self._salvage(source, path, line)
        return []

    def _salvage(self, source: str, path: str, line: int) -> None:
        if case := _salvaged_case(source, self.shared):
            with contextlib.suppress(ValueError):
                self._keep(case, path, line)

    def _with_file_texts(self, source: str, path: str) -> str:
        """Return the JSON with each `{"$file": PATH}` replaced by that file's text."""

        def filled(value: Any) -> Any:
            if isinstance(value, list):
                return [*map(filled, value)]
            if not isinstance(value, dict):
                return value
            if "$file" in value:
                return self._file_text(value, posixpath.dirname(path))
            return {key: filled(item) for key, item in value.items()}

        if '"$file"' not in source:
            return source
        return json.dumps(filled(parse_object(source)), ensure_ascii=False)

    def _file_text(self, reference: dict[str, Any], folder: str) -> str:
        if len(reference) > 1 or not isinstance(name := reference["$file"], str):
            raise ValueError('write {"$file": "path"} with no other key')
        path = posixpath.normpath(posixpath.join(folder, name.strip().replace("\\", "/")))
        self.paths.append(path)
        if path.startswith(("/", "../")) or (data := self._read(path)) is None:
            raise ValueError(f"$file: no {path} in the repository; a path starts at this file")
        try:
            text = decode(data, path).rstrip("\n")
        except UsageError as error:
            raise ValueError(str(error)) from None
        if not text.strip():
            raise ValueError(f"$file: {path} is empty")
        return text


class SuiteOnDisk:
    """A suite's files in the working tree. Neither a commit nor a cases file need exist yet."""

    def __init__(self, root: Path, settings: Settings, suite: str) -> None:
        self._root, self._settings, self._suite = root, settings, settings.suites[suite]
        self.files = [*dict.fromkeys(f for each in self._suite.cases for f in self._files_of(each))]

    @property
    def target(self) -> str:
        """The file that takes new cases: the suite's first."""
        if not self.files:
            raise UsageError(f"{self._suite.cases[0]}: no file matches; create one for the cases")
        return self.files[0]

    def cases(self) -> list[Case]:
        """Return the suite's cases, drafts included. Raises UsageError if any is bad."""
        return self._cases({})

    def append(self, records: list[dict[str, Any]]) -> None:
        """Add records to `target`. A crash or a bad record leaves the old file as it was."""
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
        """Return the cases, with the `edited` contents in place of those files on disk."""
        reader = CaseReader(lambda name: edited.get(name) or self._read(name))
        try:
            reader.share(self._suite.checks, self._settings.path)
        except ValueError as error:
            raise UsageError(f"{self._settings.path}: checks: {error}") from None
        for name in self.files:
            reader.add(name)
        return reader.checked()

    def _files_of(self, pattern: str) -> list[str]:
        """Return the files of a folder or a glob. A plain path is returned even if absent."""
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
    """Return a cases file's bytes with records added, in its own format and line ends."""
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
        column = place - text.rfind("\n", 0, place) - 1
        at = starts[text.count("\n", 0, place)] + column
        raw = raw[:at] + added.replace("\n", newline) + raw[at:]
    return raw.encode()


def files_matching(pattern: str, paths: Iterable[str], settings: Settings) -> list[str]:
    """Return the `paths` under a folder or glob that are in a format of cases, sorted."""
    matches = matcher([f"/{pattern}"])
    # A workbook is often kept beside the CSV that was saved from it, so it has to be asked for.
    suffixes = [each for each in BY_SUFFIX if each != ".xlsx" or pattern.endswith(each)]
    readable = (path for path in paths if posixpath.splitext(path)[1].lower() in suffixes)
    return sorted(path for path in readable if matches(path) and path != settings.judge.labels)


def _json_lines(data: bytes) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that starts as a JSON object."""
    for number, line in enumerate(data.split(b"\n"), 1):
        source = line.decode("utf-8-sig", "replace").strip().removesuffix(",")
        if source.startswith("{"):
            yield number, source


@lru_cache(maxsize=100_000)  # base and head share nearly every case
def _parse_case(source: str, shared: str) -> Case:
    return read_case(parse_object(source), _parse_shared(shared))


@lru_cache(maxsize=64)
def _parse_shared(source: str) -> Expectation:
    return read_shared(parse_object(source))


def _salvaged_case(source: str, shared: Expectation) -> Case | None:
    """Return the case that the valid fields of a refused record make, if they make one."""
    with contextlib.suppress(ValueError):
        record = parse_object(source)
        if isinstance(checks := record.pop("checks", None), dict):
            record |= checks
        kept = {key: _valid_part(key, value) for key, value in record.items()}
        # A draft may expect nothing.
        case = read_case(kept | {"draft": True}, shared)
        return replace(case, draft=fields.flag(kept.get("draft") or False))
    return None


def _valid_part(key: str, value: Any) -> Any:
    """Return the value if a case may hold it; of a list of checks, the valid ones; else None."""
    if is_valid_field(key, value):
        return value
    if SPELLINGS.get(key, key) in EXPECTED and isinstance(value, list):
        return [item for item in value if is_valid_field(key, [item])] or None
    return None
