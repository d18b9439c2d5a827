"""Following a custom check's imports to the files of the same repository."""

import posixpath
import re
from collections.abc import Callable, Iterable

from goldgate.changes.detectors import paths, python
from goldgate.changes.detectors.paths import Language
from goldgate.changes.tree_index import index_of
from goldgate.git.tree import Tree, above

_ROOTS = ("", "src")
_SPECIFIER = re.compile(rb"""\b(?:from|import|require)\s*\(?\s*["']((?:\.|[@~#]/)[^"'\n]*)["']""")
_SCRIPT_SUFFIXES = (".ts", ".tsx", ".js", ".mjs", ".cjs", ".jsx", ".mts")
_names: dict[tuple[str, Language], list[str]] = {}


def module_files(tree: Tree, module_name: str, roots: Iterable[str] = _ROOTS) -> list[str]:
    """What Python runs to import a module: its file and its packages' `__init__.py` files."""
    parts = re.split(r"[./]", module_name.removesuffix(".py").removeprefix("./"))
    stems = [
        posixpath.join(root, *parts[:length])
        for root in roots
        for length in range(1, len(parts) + 1)
    ]
    candidates = [name for stem in stems for name in (f"{stem}.py", f"{stem}/__init__.py")]
    return [path for path in candidates if _exists(tree, path)]


def imported_by(tree: Tree, path: str) -> list[str]:
    language, found = paths.language_of(path), tree.resolve(path)
    if found is None or not paths.is_parsed_code(path):
        return []
    key = (tree.files[found].blob, language)
    if key not in _names:
        data = tree.read(found) or b""
        specifiers = (name.decode(errors="replace") for name in _SPECIFIER.findall(data))
        _names[key] = python.imports(data) if language is Language.PYTHON else list(specifiers)
    resolve = _python_files if language is Language.PYTHON else _script_files
    return [file for name in set(_names[key]) for file in resolve(tree, name, path)]


def closure(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    reached = set(start)
    pending = list(reached)
    while pending:
        new = set(neighbours(pending.pop())) - reached
        reached |= new
        pending += new
    return reached


def _exists(tree: Tree, path: str) -> bool:
    # Most candidates are misses, and most trees have no link that could hide one.
    return path in tree.files or bool(index_of(tree).links and tree.resolve(path))


def _python_files(tree: Tree, name: str, importer: str) -> list[str]:
    module = name.lstrip(".")
    if level := len(name) - len(module):
        package = list(above(importer))[level - 1 : level]
        return module_files(tree, "__init__", package) + module_files(tree, module, package)
    # A script's own folder is on the path, and so is a project that lives below the root.
    return module_files(tree, module, {*_ROOTS, *above(importer)})


def _script_files(tree: Tree, specifier: str, importer: str) -> list[str]:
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
