"""Reading a promptfoo config, the files that it names and its tests. No code in them is run."""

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

FILE_PREFIX = "file://"
_JAVASCRIPT_SUFFIXES = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts")
DATA_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")
# A script that computes a variable's value.
_GENERATOR = re.compile(r"def get_var\b|\A(?=.*\boutput\b).*(module\.exports|export default)", re.S)
_MOST_TESTS = 100_000
_SHORT_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_TYPED_CELL = re.compile(r"((?:not-)?[a-z][a-z0-9-]*)(?:\(([\d.]+)\))?(?::(.*))?", re.DOTALL)
# A cell that starts with none of these is the expected text.
_ASSERTION_TYPES = re.compile(
    r"(not-)?(i?contains(-\w+)?|equals|regex|starts-with|is-[\w-]+|javascript|python|ruby|fn|eval"
    r"|grade|g-eval|\w+-rubric|model-graded-\w+|factuality|similar|latency|cost|levenshtein|bleu"
    r"|gleu|meteor|rouge-n|perplexity(-score)?|classifier|moderation|webhook|word-count|guardrails"
    r"|(answer|context|conversation)-(relevance|recall|faithfulness)|finish-reason|tool-call-f1)"
)


class NoEquivalent(Exception):
    """Something in the config that goldgate cannot express. The message says what."""


class ConfigFile:
    """A config's data, as `given`, and access to the files that it names.

    A `name` is relative to the config and may start with `file://`. A `path` is from the
    repository's root.
    """

    def __init__(self, root: Path, file: Path) -> None:
        self._root, self._folder = root, file.absolute().parent.resolve()
        self.notes: dict[str, None] = {}  # what the user must know, each once
        try:
            self.path = self.located(file.name)
            if not self.path.endswith(DATA_SUFFIXES):
                raise NoEquivalent(f"{self.path}: only YAML and JSON configs are read")
            given = self.data(self.path)
        except NoEquivalent as error:
            raise UsageError(str(error)) from None
        if not isinstance(given, dict) or not given.keys() & {"tests", "scenarios", "prompts"}:
            raise UsageError(f"{self.path}: not a promptfoo config; it has no `tests`")
        self.given: Data = given

    def note(self, sentence: str) -> None:
        """Add a sentence to what the user is told after the import."""
        self.notes[sentence] = None

    def located(self, name: str) -> str:
        """Return the path of a named file. Raises NoEquivalent if it is not in the repository."""
        path = Path(os.path.normpath(self._folder / name.removeprefix(FILE_PREFIX)))
        if not path.resolve().is_relative_to(self._root.resolve()):
            raise NoEquivalent(f"{name} is outside the repository")
        if not path.is_file():
            raise NoEquivalent(f"there is no file {os.path.relpath(path, self._root.resolve())}")
        return Path(os.path.relpath(path, self._root.resolve())).as_posix()

    def matching(self, pattern: str) -> list[str]:
        """Return the names of the files that match a glob, or the pattern if none does."""
        pattern = pattern.removeprefix(FILE_PREFIX)
        found = glob.glob(pattern, root_dir=self._folder, recursive=True)  # noqa: PTH207
        return sorted(found) or [pattern]

    def function(self, name: str, default: str) -> tuple[str, str]:
        """Return the path and the function that `file://checks.py:is_polite` names."""
        file, _, function = name.removeprefix(FILE_PREFIX).partition(":")
        return self.located(file), function or default

    def text(self, path: str) -> str:
        try:
            return decode((self._root / path).read_bytes(), path)
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None

    def data(self, path: str, depth: int = 0) -> Any:
        """Return the data in a YAML, JSON or JSON Lines file, with each `$ref` resolved."""
        text = self.text(path)
        try:
            if path.endswith(".jsonl"):
                given = [_json_line(n, line) for n, line in enumerate(text.split("\n"), 1)]
                given = [each for each in given if each is not None]
            else:
                given = parse(text) if path.endswith(".json") else read_yaml(text, path)
        except ValueError as error:
            raise UsageError(f"{path}: not valid JSON: {error}") from None
        return self._resolve_refs(given, given, path, depth, [len(text) * 100 + limits.MIB])

    def loaded(self, value: Any, may_be_source: bool = False) -> Any:
        """Return the content of a `file://`, as data if it is YAML or JSON; else the value itself.

        A script raises NoEquivalent, unless it `may_be_source` that the model is asked about.
        """
        if not isinstance(value, str) or not value.startswith(FILE_PREFIX):
            return value
        path = self.function(value, "")[0] if is_code(value) else self.located(value)
        # Source code may also be just what the model is asked about.
        if is_code(value) and (not may_be_source or _GENERATOR.search(self.text(path))):
            raise NoEquivalent(f"{value} computes a value, and the import runs no code")
        return self.data(path) if path.endswith(DATA_SUFFIXES) else self.text(path).strip()

    def _resolve_refs(
        self, value: Any, document: Any, path: str, depth: int, left: list[int]
    ) -> Any:
        """Return the value with each `$ref` replaced by what it points at, if it finds that.

        `left` holds how many more values may be visited, since references can multiply a file.
        """
        left[0] -= 1
        if depth > limits.NESTING or left[0] < 0:
            raise UsageError(f"{path}: a `$ref` leads in a circle, or repeats too much")
        if isinstance(value, list):
            return [self._resolve_refs(item, document, path, depth + 1, left) for item in value]
        if not isinstance(value, dict):
            return value
        if isinstance(reference := value.get("$ref"), str):
            file, _, pointer = reference.partition("#")
            target = self.data(self.located(file), depth + 1) if file else document
            for key in filter(None, pointer.split("/")):
                if isinstance(target, list):
                    target = {str(index): item for index, item in enumerate(target)}
                target = target.get(key.replace("~1", "/")) if isinstance(target, dict) else None
            if target is not None:
                rest = {key: item for key, item in value.items() if key != "$ref"}
                found = target | rest if isinstance(target, dict) else target
                return self._resolve_refs(found, document, path, depth + 1, left)
        return {k: self._resolve_refs(v, document, path, depth + 1, left) for k, v in value.items()}


def tests_of(config: ConfigFile) -> list[Data]:
    """Return every test as promptfoo would run it. Raises UsageError.

    Tests come from the config, its files and its scenarios. Each has `defaultTest` merged in, and
    one value for each variable.
    """
    try:
        default = _with_variables(config, config.loaded(config.given.get("defaultTest") or {}), "")
    except NoEquivalent as error:
        raise UsageError(f"{config.path}: defaultTest: {error}") from None
    tests = list(_listed_tests(config, config.given.get("tests")))
    for scenario in _listed_tests(config, config.given.get("scenarios")):
        settings = list(_listed_tests(config, scenario.get("config"))) or [{}]
        own = list(_listed_tests(config, scenario.get("tests"))) or [{}]
        tests += itertools.starmap(_merged, itertools.product(settings, own))
    if not config.given.keys() & {"tests", "scenarios"} and default.get("assert"):
        tests = [{}]
    tests = [_merged(default, test) for test in tests]
    choices = [_variable_values(config, test) for test in tests]
    if sum(math.prod(map(len, each.values())) for each in choices) > _MOST_TESTS:
        raise UsageError(f"{config.path}: more than {_MOST_TESTS:,} tests; split it")
    return [
        test | {"vars": dict(zip(each, values, strict=True))}
        for test, each in zip(tests, choices, strict=True)
        for values in itertools.product(*each.values())
    ]


def assertion_in(cell: str, threshold: str = "") -> Data:
    """Return the assertion in a cell under `__expected`, such as `icontains: thanks`."""
    if cell.startswith(FILE_PREFIX):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    found = _TYPED_CELL.fullmatch(cell)
    if not found or not _ASSERTION_TYPES.fullmatch(found[1]):
        return {"type": "equals", "value": cell}
    given = {"value": (found[3] or "").strip(), "threshold": threshold or found[2]}
    return {"type": _SHORT_NAMES.get(found[1], found[1])} | {k: v for k, v in given.items() if v}


def is_code(name: str) -> bool:
    """Return whether a file's name, with or without a function after a colon, is a script's."""
    return (
        name.removeprefix(FILE_PREFIX)
        .partition(":")[0]
        .endswith((*_JAVASCRIPT_SUFFIXES, ".py", ".rb", ".sh"))
    )


def read_yaml(text: str, path: str) -> Any:
    """Return the data in YAML as promptfoo reads it. Raises UsageError.

    Unlike a cases file, this takes 1.50 for a number everywhere, and ` #7` for a comment.
    """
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


def _listed_tests(config: ConfigFile, given: Any) -> Iterator[Data]:
    """Yield the tests in a list whose entries are tests, or names of files of tests."""
    for entry in listed(given or []):
        name = entry["path"] if isinstance(entry, dict) and "path" in entry else entry
        if not isinstance(name, str):
            yield _with_variables(config, entry, "")
            continue
        for file in config.matching(name):
            if not file.endswith((*DATA_SUFFIXES, ".csv")) or "://" in file:
                config.note(f"The tests of {name} were not imported. Save them as YAML or CSV.")
                continue
            try:
                path = config.located(file)
                if path.endswith(".csv"):
                    found = [_test_in_row(row) for row in _csv_rows(config.text(path), path)]
                else:
                    found = listed(config.data(path) or [])
                yield from (
                    _with_variables(config, test, posixpath.dirname(file)) for test in found
                )
            except NoEquivalent as error:
                raise UsageError(f"{config.path}: tests: {error}") from None


def _with_variables(config: ConfigFile, test: Any, folder: str) -> Data:
    """Return the test with its `vars` read from any files, and `assert` as a list."""
    if not isinstance(test, dict):
        raise UsageError(
            f"{config.path}: expected a test with `vars` and `assert`, not {test!r:.60}"
        )
    values: Data = {}
    for each in listed(test.get("vars") or {}):
        try:
            if isinstance(each, str):
                each = config.loaded(
                    FILE_PREFIX + posixpath.join(folder, each.removeprefix(FILE_PREFIX))
                )
            if not isinstance(each, dict):
                raise NoEquivalent("expected names with their values")
        except NoEquivalent as error:
            raise UsageError(f"{config.path}: vars: {error}") from None
        values |= each
    return test | {"vars": values, "assert": listed(test.get("assert") or [])}


def _merged(default: Data, test: Data) -> Data:
    """Return the test with the default's variables, options and assertions added to its own."""
    if mapping(test, "options").get("disableDefaultAsserts"):
        default = default | {"assert": []}
    joined = {k: mapping(default, k) | mapping(test, k) for k in ("vars", "options", "metadata")}
    asserted = [*default.get("assert", []), *test.get("assert", [])]
    return default | test | joined | {"assert": asserted}


def _variable_values(config: ConfigFile, test: Data) -> dict[str, list[Any]]:
    """Return each variable's values: every text of a list, or every file of a glob."""

    def values(value: Any) -> list[Any]:
        if isinstance(value, str) and value.startswith(FILE_PREFIX):
            return [FILE_PREFIX + name for name in config.matching(value)]
        is_list = isinstance(value, list) and value and isinstance(value[0], str)
        return value if is_list and not test["options"].get("disableVarExpansion") else [value]

    return {name: values(value) for name, value in test["vars"].items()}


def _csv_rows(text: str, path: str) -> Iterator[Data]:
    """Yield each row of a CSV file by its headings. Raises UsageError."""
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


def _test_in_row(row: Data) -> Data:
    """Return the test in a CSV row, whose columns are variables unless they start with `__`."""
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
        elif column in ("__prefix", "__suffix"):
            test["options"][column[2:]] = cell
        else:
            test[column[2:]] = cell
    return test


def _json_line(number: int, line: str) -> Any:
    try:
        return parse(line) if line.strip() else None
    except ValueError:
        raise ValueError(f"line {number}") from None


_YAML_TAG = "tag:yaml.org,2002:"
_YAML_SCALARS = {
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


for _name, _pattern in _YAML_SCALARS.items():
    _Yaml12Loader.add_implicit_resolver(_YAML_TAG + _name, re.compile(f"(?:{_pattern})\\Z"), None)
