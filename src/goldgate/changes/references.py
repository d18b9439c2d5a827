"""The data files that a custom check names. They are among the rules, so they must be known
without running it."""

import fnmatch
import posixpath
import re
from itertools import pairwise

from goldgate.changes.detectors import paths, reading
from goldgate.changes.detectors.paths import Language
from goldgate.changes.detectors.syntax import Node, Role
from goldgate.changes.tree_index import TreeIndex, index_of
from goldgate.git.tree import Tree, above

_FILE_NAME = re.compile(r"[^\n\"'<>|]{1,200}\.[A-Za-z]\w{0,9}(?=(\?\w+)?$)")
_ANY_FILE = re.compile(r"((\*\*|\{\})/)?(\*|\{\})\.\w+")
_BARE_NAME = re.compile(r"[^/*{}\n]{1,200}\.[A-Za-z]\w{0,9}")
_UNKNOWN_START = re.compile(r"^(?:(?:\.{1,2}|[@~]|\{\}|\*\*?)?/)+")
_DATA = (Language.PROSE, Language.YAML, Language.TOML, Language.JSON)


def data_named_in(tree: Tree, path: str) -> set[str]:
    names = _mentions(reading.syntax_of(path, tree.read(path) or b""))
    return {found for name in names for found in _mentioned(index_of(tree), name, path)}


def _mentions(root: Node) -> set[str]:
    """Strings that may be the names of files; `{}` and `*` stand for unknown parts."""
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


def _mentioned(index: TreeIndex, name: str, source: str) -> list[str]:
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
