"""A promptfoo config and the files that it names. None of the project's code is run."""

import glob
import itertools
import json
import math
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from goldgate.config.fields import listed
from goldgate.config.user_files import decode, stray_character_advice
from goldgate.dialects.loose import Data, mapping, parse
from goldgate.records import limits
from goldgate.records.errors import UsageError
from goldgate.suite.formats.tables import csv_table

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


# YAML as promptfoo reads it, which takes for numbers and comments what a cases file would not.


_TAG = "tag:yaml.org,2002:"
_PLAIN = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,99})",
    "float": r"[-+]?([0-9]*\.[0-9]+|[0-9]+\.)([eE][-+]?[0-9]{1,2})?",
    "merge": r"<<",
}


class _Yaml12Loader(yaml.SafeLoader):
    """YAML 1.2, in which `no` and dates are text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} appears twice", key.start_mark)
            seen.add(str(key.value))
        return node


for _name, _pattern in _PLAIN.items():
    _Yaml12Loader.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})\\Z"), None)


def read_yaml(text: str, path: str) -> Any:
    """JSON data. Raises UsageError."""
    try:
        size, pieces = 0, []
        for piece in json.JSONEncoder(default=str).iterencode(yaml.load(text, _Yaml12Loader)):
            if (size := size + len(piece)) > 100 * len(text) + limits.MIB:
                raise ValueError("the aliases repeat too much text")
            pieces.append(piece)
        return parse("".join(pieces))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        stray = stray_character_advice(text, line)
        raise UsageError.at(path, line, f"not valid YAML: {error.problem}{stray}") from None
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None


# Every test of a config: from files and scenarios, with its defaults, one for each value.


MOST_TESTS = 100_000

_SHORT_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_TYPED_CELL = re.compile(r"((?:not-)?[a-z][a-z0-9-]*)(?:\(([\d.]+)\))?(?::(.*))?", re.DOTALL)
# A cell that starts with none of these is the expected text.
_TYPES = re.compile(
    r"(not-)?(i?contains(-\w+)?|equals|regex|starts-with|is-[\w-]+|javascript|python|ruby|fn|eval"
    r"|grade|g-eval|\w+-rubric|model-graded-\w+|factuality|similar|latency|cost|levenshtein|bleu"
    r"|gleu|meteor|rouge-n|perplexity(-score)?|classifier|moderation|webhook|word-count|guardrails"
    r"|(answer|context|conversation)-(relevance|recall|faithfulness)|finish-reason|tool-call-f1)"
)


def tests_of(config: ConfigFile) -> list[Data]:
    try:
        default = _whole(config, config.loaded(config.given.get("defaultTest") or {}), "")
    except NoEquivalent as error:
        raise UsageError(f"{config.path}: defaultTest: {error}") from None
    tests = list(_tests(config, config.given.get("tests")))
    for scenario in _tests(config, config.given.get("scenarios")):
        settings = list(_tests(config, scenario.get("config"))) or [{}]
        own = list(_tests(config, scenario.get("tests"))) or [{}]
        tests += itertools.starmap(_merged, itertools.product(settings, own))
    if not config.given.keys() & {"tests", "scenarios"} and default.get("assert"):
        tests = [{}]
    tests = [_merged(default, test) for test in tests]
    choices = [_choices(config, test) for test in tests]
    if sum(math.prod(map(len, each.values())) for each in choices) > MOST_TESTS:
        raise UsageError(f"{config.path}: more than {MOST_TESTS:,} tests; split it")
    return [
        test | {"vars": dict(zip(each, values, strict=True))}
        for test, each in zip(tests, choices, strict=True)
        for values in itertools.product(*each.values())
    ]


def _tests(config: ConfigFile, given: Any) -> Iterator[Data]:
    for entry in listed(given or []):
        name = entry["path"] if isinstance(entry, dict) and "path" in entry else entry
        if not isinstance(name, str):
            yield _whole(config, entry, "")
            continue
        for file in config.matching(name):
            if not file.endswith((*DATA, ".csv")) or "://" in file:
                config.note(f"The tests of {name} were not imported. Save them as YAML or CSV.")
                continue
            try:
                path = config.located(file)
                rows = _rows(config.text(path), path) if path.endswith(".csv") else None
                found = listed(config.data(path) or []) if rows is None else map(_of_row, rows)
                yield from (_whole(config, test, posixpath.dirname(file)) for test in found)
            except NoEquivalent as error:
                raise UsageError(f"{config.path}: tests: {error}") from None


def _whole(config: ConfigFile, test: Any, folder: str) -> Data:
    """With its variables, which may be in files of their own."""
    if not isinstance(test, dict):
        raise UsageError(
            f"{config.path}: expected a test with `vars` and `assert`, not {test!r:.60}"
        )
    values: Data = {}
    for each in listed(test.get("vars") or {}):
        try:
            if isinstance(each, str):
                each = config.loaded(FILE + posixpath.join(folder, each.removeprefix(FILE)))
            if not isinstance(each, dict):
                raise NoEquivalent("expected names with their values")
        except NoEquivalent as error:
            raise UsageError(f"{config.path}: vars: {error}") from None
        values |= each
    return test | {"vars": values, "assert": listed(test.get("assert") or [])}


def _merged(default: Data, test: Data) -> Data:
    if mapping(test, "options").get("disableDefaultAsserts"):
        default = default | {"assert": []}
    joined = {k: mapping(default, k) | mapping(test, k) for k in ("vars", "options", "metadata")}
    asserted = [*default.get("assert", []), *test.get("assert", [])]
    return default | test | joined | {"assert": asserted}


def _choices(config: ConfigFile, test: Data) -> dict[str, list[Any]]:
    """promptfoo runs a test once for each text of a list, and for each file of a glob."""

    def values(value: Any) -> list[Any]:
        if isinstance(value, str) and value.startswith(FILE):
            return [FILE + name for name in config.matching(value)]
        is_list = isinstance(value, list) and value and isinstance(value[0], str)
        return value if is_list and not test["options"].get("disableVarExpansion") else [value]

    return {name: values(value) for name, value in test["vars"].items()}


def _rows(text: str, path: str) -> Iterator[Data]:
    if not (table := csv_table(text, path)):
        return
    names = table.header.cells
    if len({*names} - {""}) < len(list(filter(None, names))):
        raise UsageError.at(path, table.header.line, "two columns have the same name")
    for line, _, cells in table.rows:
        if any(cells[len(names) :]):
            raise UsageError.at(path, line, f"{len(cells)} cells under {len(names)} columns")
        yield {
            name: cell for name, cell in itertools.zip_longest(names, cells, fillvalue="") if name
        }


def _of_row(row: Data) -> Data:
    test: Data = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    for column, cell in row.items():
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif not cell.strip():
            continue
        elif column.startswith("__expected"):
            threshold = row.get(f"__config:{column}:threshold", "").strip()
            test["assert"].append(assertion_in(cell.strip(), threshold))
        elif column.startswith("__metadata:"):
            test["metadata"][column.partition(":")[2].removesuffix("[]")] = cell
        else:
            (test["options"] if column in ("__prefix", "__suffix") else test)[column[2:]] = cell
    return test


def assertion_in(cell: str, threshold: str = "") -> Data:
    """What a cell under `__expected` asserts."""
    if cell.startswith(FILE):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    found = _TYPED_CELL.fullmatch(cell)
    if not found or not _TYPES.fullmatch(found[1]):
        return {"type": "equals", "value": cell}
    given = {"value": (found[3] or "").strip(), "threshold": threshold or found[2]}
    return {"type": _SHORT_NAMES.get(found[1], found[1])} | {k: v for k, v in given.items() if v}
