"""What changed in one suite's agent between two revisions, and what to call it."""

from collections.abc import Collection, Iterable, Iterator

from goldgate.changes.detectors import paths
from goldgate.changes.detectors.reading import Reading
from goldgate.changes.file_diff import Version, compare, removed_or_added
from goldgate.changes.installation import is_manifest
from goldgate.changes.surface import Surface
from goldgate.changes.tree_index import TreeIndex, index_of
from goldgate.git.tree import Tree, above
from goldgate.records.report import Change, ChangeKind

_MOST_BYTES_FOR_A_HINT = 60_000  # parsed for a pull request that may touch nothing of the agent


def find_changes(base: Surface, head: Surface) -> list[Change]:
    """Empty exactly when nothing that counts, on either side, differs."""
    return [*_in_settings(base, head), *_in_files(base, head)]


def why_unread_files_count(base: Surface, head: Surface, changes: Iterable[Change]) -> str | None:
    """A sentence, if a changed file counts though the base's agent is not known to use it."""
    sides = (head.under(base.footprint), base)
    reasons = (side.members.why_unread_counts(each.path) for each in changes for side in sides)
    return next(filter(None, reasons), None)


def changed_prompts(base: Tree, head: Tree, candidates: Collection[str]) -> list[Change]:
    """The prompts that were edited or added in these files, whoever reads them."""
    old, new, found, size = index_of(base), index_of(head), [], 0
    telling = new.worth_parsing([path for path in candidates if path in head.files])
    for path in sorted(telling, key=paths.says_prompt, reverse=True):
        if (size := size + len(head.blob(path))) > _MOST_BYTES_FOR_A_HINT:
            break
        if (reading := new.read(path)).is_found:
            now = _version(new, path, reading)
            was = _version(old, path, old.read(path)) if path in base.files else None
            changes = compare(was, now) if was else removed_or_added(now, "added")
            found += [change for change in changes if change.kind == "prompt"][:1]
    return found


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


def _counts(path: str, base: Surface, head: Surface) -> bool:
    sides = [side for side in (base, head) if path in side.tree.files]
    if len(sides) == 2:
        is_other_kind = base.tree.files[path].mode != head.tree.files[path].mode
        if is_other_kind and head.members.notices(path):  # such as a hook that is now executable
            return True
        return any(s.members.holds(path) for s in sides) and base.state(path) != head.state(path)
    there, other = (base, head) if sides == [base] else (head, base)
    entries = [path, *(folder for folder in above(path) if folder not in other.tree.folders)]
    return there.members.holds(path) or any(map(there.members.notices, entries))


def _in_files(base: Surface, head: Surface) -> Iterator[Change]:
    differing = [p for p in sorted(base.tree.changed_paths(head.tree)) if _counts(p, base, head)]
    gone = {path for path in differing if path not in head.tree.files}
    added = {path for path in differing if path not in base.tree.files}
    renames = base.tree.renames(head.tree) if gone and added else {}
    old_names = {new: old for old, new in renames.items() if old in gone and new in added}
    for path in differing:
        if old_path := old_names.get(path):
            old, new = _side(base, old_path), _side(head, path)
            # Code finds a file by its name, so a move can affect any case.
            kind: ChangeKind = "prompt" if new.reading.is_prompt else "code"
            yield Change(kind, path, None, None, f"`{old_path}` moved to `{path}`")
            yield from compare(old, new)
        elif path not in old_names.values():
            yield from _named(
                path, [side for side in (base, head) if path in side.tree.files], head
            )


def _named(path: str, sides: list[Surface], head: Surface) -> list[Change]:
    """Detectors speak only of a file that the agent is known to use, or that looks like its own."""
    is_known = any(side.members.is_known(path) for side in sides)
    verb = "changed" if len(sides) == 2 else "added" if sides == [head] else "removed"
    if is_manifest(path) and not paths.is_searched(path):
        return [Change("config", path, None, None, f"dependencies in `{path}` {verb}")]
    if is_known or paths.is_searched(path) or not sides[0].tree.files[path].is_plain:
        versions = [_side(side, path) for side in sides]
        if is_known or any(each.reading.is_found or not each.lines for each in versions):
            if len(versions) == 1:
                return removed_or_added(versions[0], "added" if sides == [head] else "removed")
            if changes := compare(*versions):
                return changes
    noun = "code in" if paths.is_source(path) else "file"
    return [Change("code", path, None, None, f"{noun} `{path}` {verb}")]


def _side(surface: Surface, path: str) -> Version:
    return _version(index_of(surface.tree), path, surface.read(path))


def _version(index: TreeIndex, path: str, reading: Reading) -> Version:
    entry = index.tree.files[path]
    lines = index.tree.blob(path).split(b"\n") if entry.is_plain else []
    return Version(path, entry.mode, reading, lines)
