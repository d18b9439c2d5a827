"""The files that a source file refers to: those that it imports, and data files that it names.

A custom check's files decide what counts as correct, so they must be known without running it.
"""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterable
from itertools import pairwise

from goldgate.changes.detectors import paths, python, reading
from goldgate.changes.detectors.paths import Language
from goldgate.changes.detectors.syntax import Node, Role
from goldgate.changes.tree_index import TreeIndex, index_of
from goldgate.git.tree import Tree, above

_ROOTS = ("", "src")
_SPECIFIER = re.compile(rb"""\b(?:from|import|require)\s*\(?\s*["']((?:\.|[@~#]/)[^"'\n]*)["']""")
_SCRIPT_SUFFIXES = (".ts", ".tsx", ".js", ".mjs", ".cjs", ".jsx", ".mts")

_FILE_NAME = re.compile(r"[^\n\"'<>|]{1,200}\.[A-Za-z]\w{0,9}(?=(\?\w+)?$)")
_ANY_FILE = re.compile(r"((\*\*|\{\})/)?(\*|\{\})\.\w+")
_BARE_NAME = re.compile(r"[^/*{}\n]{1,200}\.[A-Za-z]\w{0,9}")
_UNKNOWN_START = re.compile(r"^(?:(?:\.{1,2}|[@~]|\{\}|\*\*?)?/)+")
_DATA = (Language.PROSE, Language.YAML, Language.TOML, Language.JSON)


def closure(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """Return `start` and all that can be reached from it through `neighbours`."""
    reached = set(start)
    pending = list(reached)
    while pending:
        new = set(neighbours(pending.pop())) - reached
        reached |= new
        pending += new
    return reached


def module_files(tree: Tree, module_name: str, roots: Iterable[str] = _ROOTS) -> list[str]:
    """Return what Python runs to import a module: its file and its packages' `__init__.py`."""
    parts = re.split(r"[./]", module_name.removesuffix(".py").removeprefix("./"))
    stems = [
        posixpath.join(root, *parts[:length])
        for root in roots
        for length in range(1, len(parts) + 1)
    ]
    candidates = [name for stem in stems for name in (f"{stem}.py", f"{stem}/__init__.py")]
    return [path for path in candidates if _exists(tree, path)]


def imported_by(tree: Tree, path: str) -> list[str]:
    """Return the files of the tree that a Python, JavaScript or TypeScript file imports."""
    if not paths.is_parsed_code(path) or (data := tree.read(path)) is None:
        return []
    if paths.language_of(path) is Language.PYTHON:
        return [
            file for name in set(python.imports(data)) for file in _python_files(tree, name, path)
        ]
    specifiers = {name.decode(errors="replace") for name in _SPECIFIER.findall(data)}
    return [file for name in specifiers for file in _script_files(tree, name, path)]


def data_named_in(tree: Tree, path: str) -> set[str]:
    """Return the data files of the tree whose names appear as strings in a source file."""
    names = _file_names_in(reading.syntax_of(path, tree.read(path) or b""))
    return {found for name in names for found in _files_matching(index_of(tree), name, path)}


def _exists(tree: Tree, path: str) -> bool:
    # Most candidates are misses, and most trees have no link that could hide one.
    return path in tree.files or bool(index_of(tree).links and tree.resolve(path))


def _python_files(tree: Tree, name: str, importer: str) -> list[str]:
    """Return the files that `importer` may load by importing a dotted name."""
    module = name.lstrip(".")
    if level := len(name) - len(module):
        package = list(above(importer))[level - 1 : level]
        return module_files(tree, "__init__", package) + module_files(tree, module, package)
    # A script's own folder is on the path, and so is a project that lives below the root.
    return module_files(tree, module, {*_ROOTS, *above(importer)})


def _script_files(tree: Tree, specifier: str, importer: str) -> list[str]:
    """Return the file that `importer` loads for a specifier such as `./tools`, if any."""
    if specifier.startswith("."):
        stems = [posixpath.join(posixpath.dirname(importer), specifier)]
    else:  # `@/lib/x`, by convention a project's root or its src/
        stems = [posixpath.join(a, r, specifier[2:]) for a in above(importer) for r in _ROOTS]
    for stem in map(posixpath.normpath, stems):
        bare = re.sub(r"\.[mc]?jsx?$", "", stem)  # TypeScript imports x.ts as x.js
        names = [stem, *(f"{bare}{i}{end}" for i in ("", "/index") for end in _SCRIPT_SUFFIXES)]
        if found := next((name for name in names if _exists(tree, name)), None):
            return [found]
    return []


def _file_names_in(root: Node) -> set[str]:
    """Return the strings that may name files to read; `{}` and `*` stand for unknown parts."""
    nodes = [node for node in root.walk() if node.text or node.name]
    written = {text for call in filter(_writes_file, nodes) for text in call.having(Role.TEXT)}
    strings = [node.text for node in nodes if node.role is Role.TEXT and node not in written]
    names = {name[0] for s in strings if (name := _FILE_NAME.match(s))}
    # In `HERE / "docs" / "a.md"` and `Path("policies").glob("*.md")` the folder stands apart.
    names |= {
        f"{a}/{b}" for a, b in pairwise(strings) if a.isidentifier() and _BARE_NAME.fullmatch(b)
    }
    patterns = {name.rpartition("/")[2] for name in names if _ANY_FILE.fullmatch(name)}
    folders = {s.strip("/") for s in strings if re.fullmatch(r"[\w./-]{1,80}", s)}
    return names | {f"{folder}/{pattern}" for folder in folders for pattern in patterns}


def _writes_file(node: Node) -> bool:
    if node.name == "open":
        return any(mode.text in ("w", "wb") for mode in node.having(Role.TEXT))
    return node.name.endswith(("writeFile", "writeFileSync"))


def _files_matching(index: TreeIndex, name: str, source: str) -> list[str]:
    """Return the data files that a name may stand for, when it is written in the file `source`."""
    ending = _UNKNOWN_START.sub("", name).replace("{}", "*")
    if "*" not in posixpath.basename(ending):
        candidates = index.by_name.get(posixpath.basename(ending), [])
    else:
        candidates = list(index.tree.files) if "/" in ending else []
    glob = ending.replace("[", "[[]").replace("/**/", "/")
    matches = [p for p in candidates if fnmatch.fnmatchcase(f"/{p}", f"*/{glob}") and _is_data(p)]
    # The code may have built the rest of the path, so failing a near match any match counts,
    # except among docs and tests, where a name such as index.md means little.
    near = {posixpath.join(folder, ending) for folder in above(source)}
    return [p for p in matches if p in near] or [p for p in matches if not paths.is_doc_or_test(p)]


def _is_data(path: str) -> bool:
    is_text = paths.language_of(path) in _DATA or path.endswith((".csv", ".jsonl", ".xml", ".html"))
    return is_text and not paths.is_housekeeping(path) and not path.endswith("pyproject.toml")
