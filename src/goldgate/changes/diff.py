"""What changed in one suite's agent between two revisions."""

from collections.abc import Iterable, Iterator

from goldgate.changes.file_diff import Version, compare, removed_or_added
from goldgate.changes.surface import Surface
from goldgate.records.outcomes import Change, ChangeKind


def find_changes(base: Surface, head: Surface) -> list[Change]:
    """The list is empty exactly when the two fingerprints are equal."""
    changes = [*_in_settings(base, head), *_in_files(base, head)]
    return changes or list(_in_membership(base, head))


def _in_settings(base: Surface, head: Surface) -> Iterator[Change]:
    old, new, path = base.identity, head.identity, head.settings.path
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key), new.get(key)
        if before == after:
            continue
        if "model" in key.lower() and before and after:
            yield Change("model", path, None, key, f"model `{before}` → `{after}`")
        else:
            yield Change("config", path, None, key, f"agent setting `{key}` changed")


def _states(surface: Surface, candidates: Iterable[str]) -> dict[str, str]:
    return {path: surface.state(path) for path in surface.among(candidates)}


def _differing(base: Surface, head: Surface, candidates: Iterable[str]) -> list[str]:
    new, old = _states(head, candidates), _states(base, candidates)
    return sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))


def _in_files(base: Surface, head: Surface) -> Iterator[Change]:
    differing = _differing(base, head, base.tree.changed_paths(head.tree))
    gone = {path for path in differing if path not in head.tree.files}
    added = {path for path in differing if path not in base.tree.files}
    renames = base.tree.renames(head.tree) if gone and added else {}
    old_names = {new: old for old, new in renames.items() if old in gone and new in added}
    for path in differing:
        if old_path := old_names.get(path):
            old, new = _version(base, old_path), _version(head, path)
            # Code finds a file by its name, so a move can affect any case.
            kind: ChangeKind = "prompt" if new.reading.is_prompt else "code"
            yield Change(kind, path, None, None, f"`{old_path}` moved to `{path}`")
            yield from compare(old, new)
        elif path in added:
            yield from removed_or_added(_version(head, path), "added")
        elif path in gone:
            if path not in old_names.values():
                yield from removed_or_added(_version(base, path), "removed")
        else:
            yield from compare(_version(base, path), _version(head, path)) or [_moved_edge(path)]


def _in_membership(base: Surface, head: Surface) -> Iterator[Change]:
    """Settings, or another suite's imports, can move an untouched file on or off the surface."""
    same_rules = _rules(base) == _rules(head)
    candidates = base.claimed ^ head.claimed if same_rules else {*base.paths, *head.paths}
    return map(_moved_edge, _differing(base, head, candidates))


def _rules(surface: Surface) -> object:
    settings = surface.settings
    suites = [
        (name, suite.cases, suite.watch, suite.ignore, [*suite.scopes], suite.agent, suite.mcp)
        for name, suite in settings.suites.items()
    ]
    return suites, settings.path, settings.judge.prompt, settings.judge.labels


def _moved_edge(path: str) -> Change:
    return Change("config", path, None, None, f"whether `{path}` is part of the agent changed")


def _version(surface: Surface, path: str) -> Version:
    entry = surface.tree.files[path]
    data = surface.tree.blob(path) if entry.is_plain else b""
    return Version(path, entry.mode, surface.read(path), data.split(b"\n"))
