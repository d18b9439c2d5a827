"""The files that a file pulls in: included text, symlink targets, and its prompts and tools."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Collection

from goldgate.changes.detectors import paths
from goldgate.changes.files import Files
from goldgate.changes.imports import ancestors, imported_by
from goldgate.git.tree import SYMLINK

_UNKNOWN_START = re.compile(r"^(?:(?:\.{1,2}|[@~]|\{\}|\*\*?)?/)+")
_SPECIAL = re.compile(r"[][.^$*+?(){}|\\]")


def references(files: Files, path: str) -> set[str]:
    if files.tree.files[path].mode == SYMLINK:
        return through_links(files, _target(files, path))
    if not files.is_plain(path):
        return set()
    named = [p for name in files.summary(path).mentions for p in _mentioned(files, name, path)]
    imported = [p for p in imported_by(files.tree, path) if _is_agent_module(p)]
    return {p for each in named + imported for p in through_links(files, each)}


def possible_referrers(files: Files, targets: Collection[str]) -> list[str]:
    """Every file whose references can hold one of the targets, found without parsing any."""
    needles = sorted({needle for target in targets for needle in _needles(target)})
    found = files.matching("|".join(needles), files.tree.files) if needles else []
    return found + files.links


def through_links(files: Files, path: str) -> set[str]:
    """The entries that a path stands for: a file, a folder's files, or the link on its way."""
    entries = files.tree.files
    if path in entries:
        return {path}
    if link := next((folder for folder in ancestors(path) if folder in entries), None):
        return {link}
    return {each for each in entries if each.startswith(f"{path}/")}


def _target(files: Files, link: str) -> str:
    target = os.fsdecode(files.tree.blob(link))
    return posixpath.normpath(posixpath.join(posixpath.dirname(link), target)).lstrip("/")


def _is_agent_module(path: str) -> bool:
    """A plain function in tools/ is a tool only because the agent's code imports it."""
    return paths.is_logic(path) and (paths.says_tool(path) or paths.says_prompt(path))


def _mentioned(files: Files, name: str, source: str) -> list[str]:
    ending = _UNKNOWN_START.sub("", name).replace("{}", "*")
    if "*" not in posixpath.basename(ending):
        candidates = files.by_name.get(posixpath.basename(ending), [])
    elif "/" in ending:
        folder = posixpath.basename(posixpath.dirname(ending.replace("/**/", "/")))
        pattern = re.compile(rf"(^|/){re.escape(folder)}(/|$)")
        candidates = [p for f, held in files.by_folder.items() if pattern.search(f) for p in held]
    else:
        return []
    glob = ending.replace("[", "[[]").replace("/**/", "/")
    matches = [
        p
        for p in candidates
        if fnmatch.fnmatchcase(f"/{p}", f"*/{glob}") and paths.is_includable(p)
    ]
    # The code may have built the rest of the path, so failing a near match any match counts,
    # except among docs and tests, where a name such as index.md means little.
    near = {posixpath.join(folder, ending) for folder in ancestors(source)}
    return [p for p in matches if p in near] or [p for p in matches if not paths.is_doc_or_test(p)]


def _needles(target: str) -> list[str]:
    folder, name = posixpath.split(target)
    stem, suffix = posixpath.splitext(name)
    if paths.is_includable(target):
        return [_escape(name), f"[}}*]{_escape(suffix)}"]
    if _is_agent_module(target):
        return [_escape(posixpath.basename(folder) if stem in ("index", "__init__") else stem)]
    return []


def _escape(text: str) -> str:
    """Unlike `re.escape`, this gives a pattern that git reads too."""
    return _SPECIAL.sub(r"\\\g<0>", text).replace("\n", ".")
