"""Builds that the agent runs from, and telling when one is behind its sources."""

import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from goldgate.agents.observing.private_names import path_finder
from goldgate.changes.detectors import paths
from goldgate.changes.detectors.paths import Language
from goldgate.changes.tree_index import TreeIndex
from goldgate.config.variables import is_env_file
from goldgate.git.tree import Tree, above, parent
from goldgate.records.footprint import Footprint

_BUILD_NAMES = ("dist", "build", "out", "output", "target")
_BUILD_FOLDER = re.compile(rf"((?:[^/]+/)*?)\.?(?:{'|'.join(_BUILD_NAMES)})/")
_SCRIPTS = (Language.TYPESCRIPT, Language.JSX)
_COMPILED = ("", ".class", ".jar", ".so", ".dll", ".wasm")


class StaleBuild(NamedTuple):
    built: str  # the agent read this
    source: str  # and not this, which is newer


def sources_of_committed(index: TreeIndex, opened: Collection[str]) -> set[str]:
    """Return the files in the `src/` beside each committed build that was read in its place."""
    return {path for _, folder in _committed_builds(opened) for path in index.entries_at(folder)}


def stale_builds(
    root: Path,
    index: TreeIndex,
    seen: Footprint,
    changed: Collection[str] | None,
    before: Footprint | None = None,
) -> Iterator[StaleBuild]:
    """Yield each build that the agent read in place of a newer source.

    `seen` is the agent's footprint in the work tree at `root`. `before` is its footprint on the
    base, from which the `changed` files differ. With no base, `changed` is None, and only the
    times of the files can tell.
    """
    opened, files = set(seen.opened), index.tree.files
    find = path_finder(root)
    built = {find(path): key for path, key in seen.untracked.items() if not is_env_file(path)}
    built_before = {find(path): key for path, key in before.untracked.items()} if before else {}
    suspects = changed if changed is not None else files if built else ()
    unread = (path for path in suspects if path in files and path not in opened)
    sources = sorted(path for path in unread if not paths.is_doc_or_test(path))

    for build, folder in _committed_builds(opened - set(built)):
        if changed and not any(path.startswith(build) for path in changed):
            yield from (StaleBuild(build, p) for p in sources if p.startswith(f"{folder}/"))

    # An agent that makes an index only if there is none reads the sources only that once.
    if changed and before and built:
        for source in sorted(_no_longer_read(changed, files, seen, before)):
            place = next(p for p in (source, *above(source)) if (root / p).exists())
            edited = (root / place).stat().st_mtime_ns
            yield from (StaleBuild(path, source) for path in built if _newest(root / path) < edited)

    by_stem = {_stem(path): path for path in built}
    # One file stands for each untracked folder, which is as new as the newest file in it.
    builds = {_untracked_top(index, path): path for path in built}
    times = {top: _newest(root / top) for top in builds} if sources else {}
    for source in sources:
        edited = _newest(root / source)
        if (twin := by_stem.get(_stem(source))) and _may_be_twins(source, twin):
            if built_before.get(twin) == built[twin] or _newest(root / twin) < edited:
                yield StaleBuild(twin, source)
        else:
            behind = (path for top, path in builds.items() if times[top] < edited)
            yield from (StaleBuild(path, source) for path in behind if _may_build(source, path))


def older_builds(root: Path, tree: Tree, changed: Collection[str]) -> Iterator[StaleBuild]:
    """Yield each untracked build folder that is older than a changed file in the `src/` beside it.

    This is for an agent that was not observed, which may or may not run from that folder.
    """
    for source in sorted(p for p in changed if p in tree.files and not paths.is_doc_or_test(p)):
        projects = (parent(each) for each in above(source) if posixpath.basename(each) == "src")
        for folder in (posixpath.join(each, name) for each in projects for name in _BUILD_NAMES):
            is_untracked = folder not in tree.folders and (root / folder).is_dir()
            if is_untracked and _newest(root / folder) < _newest(root / source):
                yield StaleBuild(f"{folder}/", source)


def _no_longer_read(
    changed: Collection[str], files: Collection[str], seen: Footprint, before: Footprint
) -> Iterator[str]:
    """Yield the changed files that the agent used to open, or to look for, and now does not."""
    was_opened = {p for p in set(before.opened).difference(seen.opened) if not paths.is_source(p)}
    # A listing alone may have been an editor's.
    unlisted = set(before.listed).difference(seen.listed, seen.imported_from)
    unlisted.intersection_update(map(parent, was_opened))
    for path in set(changed).difference(seen.opened):
        if parent(path) in unlisted or (path in was_opened and path in files):
            yield path


def _committed_builds(opened: Collection[str]) -> list[tuple[str, str]]:
    """Return pairs such as `("dist/", "src")`, where the agent opened only the first's code."""
    builds = {(m[0], f"{m[1]}src") for path in opened if (m := _BUILD_FOLDER.match(path))}
    code = [path for path in opened if paths.is_source(path)] if builds else []
    return sorted(pair for pair in builds if not any(p.startswith(f"{pair[1]}/") for p in code))


def _may_be_twins(source: str, built: str) -> bool:
    """Return whether a file may be built from its namesake, as `rules.txt` from `rules.yaml`."""
    found = _BUILD_FOLDER.match(built)
    if found and paths.is_source(built):  # `dist/index.js` is no twin of `site/index.html`
        return _may_build(source, built) or paths.language_of(source) is paths.language_of(built)
    is_near = source.startswith(found[1]) if found else parent(source) == parent(built)
    return is_near or _may_build(source, built)


def _may_build(source: str, built: str) -> bool:
    """Return whether, by their folders and languages, `built` may be made from `source`."""
    language, found = paths.language_of(source), _BUILD_FOLDER.match(built)
    if found and source.startswith(f"{found[1]}src/"):
        return True
    if language in _SCRIPTS and paths.language_of(built) is Language.JSX:
        return source.startswith(found[1] if found else "")
    return language is Language.OTHER_SOURCE and posixpath.splitext(built)[1] in _COMPILED


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _untracked_top(index: TreeIndex, path: str) -> str:
    """Return the outermost untracked folder that holds the file, or else the file."""
    return [path, *(folder for folder in above(path) if folder not in index.tree.folders)][-1]


def _newest(place: Path) -> int:
    """Return when a file, or the newest file in a folder, was modified; 0 if there is none."""
    files = place.rglob("*") if place.is_dir() else [place]
    return max((file.stat().st_mtime_ns for file in files if file.is_file()), default=0)
