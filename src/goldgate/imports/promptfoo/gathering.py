"""Every test of a config: from files and scenarios, with its defaults, one for each value."""

import itertools
import math
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from goldgate.config.fields import listed
from goldgate.dialects.loose import Data, mapping
from goldgate.imports.promptfoo.config_file import DATA, FILE, ConfigFile, NoEquivalent
from goldgate.records.errors import UsageError
from goldgate.suite.formats.tables import csv_table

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
