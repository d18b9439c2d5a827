"""A promptfoo config and the files that it names. None of the project's code is run."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from goldgate.config.user_files import decode
from goldgate.dialects.loose import Data, parse
from goldgate.imports.promptfoo.yaml_files import read_yaml
from goldgate.records import limits
from goldgate.records.errors import UsageError

FILE = "file://"
JAVASCRIPT = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts")
DATA = (".yaml", ".yml", ".json", ".jsonl")
_GENERATOR = re.compile(r"def get_var\b|\A(?=.*\boutput\b).*(module\.exports|export default)", re.S)


class NoEquivalent(Exception):
    """Something that cannot be carried over. The message says what."""


class ConfigFile:
    def __init__(self, root: Path, file: Path) -> None:
        self._root, self._folder = root, file.absolute().parent.resolve()
        self.notes: dict[str, None] = {}  # what the user must know, each once
        try:
            self.path = self.located(file.name)
            if not self.path.endswith(DATA):
                raise NoEquivalent(f"{self.path}: only YAML and JSON configs are read")
            given = self.data(self.path)
        except NoEquivalent as error:
            raise UsageError(str(error)) from None
        if not isinstance(given, dict) or not given.keys() & {"tests", "scenarios", "prompts"}:
            raise UsageError(f"{self.path}: not a promptfoo config; it has no `tests`")
        self.given: Data = given

    def note(self, sentence: str) -> None:
        self.notes[sentence] = None

    def located(self, name: str) -> str:
        """The path from the repository's root of a file that the config names."""
        path = Path(os.path.normpath(self._folder / name.removeprefix(FILE)))
        if not path.resolve().is_relative_to(self._root.resolve()):
            raise NoEquivalent(f"{name} is outside the repository")
        if not path.is_file():
            raise NoEquivalent(f"there is no file {os.path.relpath(path, self._root.resolve())}")
        return Path(os.path.relpath(path, self._root.resolve())).as_posix()

    def matching(self, pattern: str) -> list[str]:
        """The files of a glob, as the config would name them."""
        pattern = pattern.removeprefix(FILE)
        found = glob.glob(pattern, root_dir=self._folder, recursive=True)  # noqa: PTH207
        return sorted(found) or [pattern]

    def function(self, name: str, default: str) -> tuple[str, str]:
        """The file and the function of `file://checks.py:is_polite`."""
        file, _, function = name.removeprefix(FILE).partition(":")
        return self.located(file), function or default

    def text(self, path: str) -> str:
        try:
            return decode((self._root / path).read_bytes(), path)
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None

    def data(self, path: str, depth: int = 0) -> Any:
        text = self.text(path)
        try:
            if path.endswith(".jsonl"):
                given = [_json_line(n, line) for n, line in enumerate(text.split("\n"), 1)]
                given = [each for each in given if each is not None]
            else:
                given = parse(text) if path.endswith(".json") else read_yaml(text, path)
        except ValueError as error:
            raise UsageError(f"{path}: not valid JSON: {error}") from None
        return self._followed(given, given, path, depth, [len(text) * 100 + limits.MIB])

    def loaded(self, value: Any, may_be_source: bool = False) -> Any:
        """The content of a `file://`, as data if the file is YAML or JSON. Else the value."""
        if not isinstance(value, str) or not value.startswith(FILE):
            return value
        path = self.function(value, "")[0] if is_code(value) else self.located(value)
        # Source code may also be just what the model is asked about.
        if is_code(value) and (not may_be_source or _GENERATOR.search(self.text(path))):
            raise NoEquivalent(f"{value} computes a value, and the import runs no code")
        return self.data(path) if path.endswith(DATA) else self.text(path).strip()

    def _followed(self, value: Any, document: Any, path: str, depth: int, left: list[int]) -> Any:
        """With each `$ref` replaced by what it points at, but for a JSON Schema's own."""
        left[0] -= 1
        if depth > limits.NESTING or left[0] < 0:
            raise UsageError(f"{path}: a `$ref` leads in a circle, or repeats too much")
        if isinstance(value, list):
            return [self._followed(item, document, path, depth + 1, left) for item in value]
        if not isinstance(value, dict):
            return value
        if isinstance(reference := value.get("$ref"), str):
            file, _, pointer = reference.partition("#")
            target = self.data(self.located(file), depth + 1) if file else document
            for key in filter(None, pointer.split("/")):
                listed = dict(enumerate(target)) if isinstance(target, list) else {}
                holder = target if isinstance(target, dict) else {str(k): listed[k] for k in listed}
                target = holder.get(key.replace("~1", "/"))
            if target is not None:
                rest = {key: item for key, item in value.items() if key != "$ref"}
                found = target | rest if isinstance(target, dict) else target
                return self._followed(found, document, path, depth + 1, left)
        return {k: self._followed(v, document, path, depth + 1, left) for k, v in value.items()}


def is_code(name: str) -> bool:
    return name.removeprefix(FILE).partition(":")[0].endswith((*JAVASCRIPT, ".py", ".rb", ".sh"))


def _json_line(number: int, line: str) -> Any:
    try:
        return parse(line) if line.strip() else None
    except ValueError:
        raise ValueError(f"line {number}") from None
