"""What changed in one suite's agent between two revisions, and what to call it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from goldgate.changes.detectors import paths
from goldgate.changes.detectors.reading import Reading, Token
from goldgate.changes.detectors.syntax import Certainty, Detection, Kind
from goldgate.changes.membership import is_manifest
from goldgate.changes.surface import Surface
from goldgate.changes.tree_index import TreeIndex, index_of
from goldgate.git.tree import SUBMODULE, SYMLINK, Tree, above
from goldgate.records.errors import Quoting
from goldgate.records.report import Change, ChangeKind
from goldgate.records.trials import Run, Tools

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
        return any(s.members.counts(path) for s in sides) and base.state(path) != head.state(path)
    there, other = (base, head) if sides == [base] else (head, base)
    entries = [path, *(folder for folder in above(path) if folder not in other.tree.folders)]
    return there.members.counts(path) or any(map(there.members.notices, entries))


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


def _side(surface: Surface, path: str) -> "Version":
    return _version(index_of(surface.tree), path, surface.read(path))


def _version(index: TreeIndex, path: str, reading: Reading) -> "Version":
    entry = index.tree.files[path]
    lines = index.tree.blob(path).split(b"\n") if entry.is_plain else []
    return Version(path, entry.mode, reading, lines)


# Naming the differences between two versions of one file, as a reviewer would.


_Groups = dict[tuple[str, str], list[Detection]]


class Version(NamedTuple):
    path: str
    mode: str
    reading: Reading
    lines: list[bytes]


def compare(old: Version, new: Version) -> list[Change]:
    """Only `tool` changes come back if nothing but tools' definitions changed."""
    if old.reading.digest == new.reading.digest:
        return []
    changes = _in_findings(old, new)
    added_or_removed = _added_or_removed(*(_groups(side.reading.findings) for side in (old, new)))
    before, after = (
        [token for token in side.reading.outline if token.finding not in added_or_removed]
        for side in (old, new)
    )
    if changes and _meaning(before) == _meaning(after):
        vague = next((c for c in changes if c.kind == "tool" and not c.name), None)
        return [*changes, _whole(new, vague.line, "changed")] if vague else changes
    index = first_difference(_meaning(before), _meaning(after))
    rest = _whole(new, after[min(index, len(after) - 1)].line if after else None, "changed")
    return changes if any(c.kind == rest.kind for c in changes) else [*changes, rest]


def removed_or_added(version: Version, verb: Literal["added", "removed"]) -> list[Change]:
    nothing = Version(version.path, version.mode, Reading(""), [])
    changes = _in_findings(*((nothing, version) if verb == "added" else (version, nothing)))
    whole = _whole(version, None, verb)
    # A data file that holds one tool's definition is that tool, and no more.
    is_all_findings = all(
        t.finding or t.text in (")", "(documents") for t in version.reading.outline
    )
    if changes and is_all_findings and not version.reading.is_prompt:
        return changes
    return [whole, *(c for c in changes if c.kind != whole.kind)]


def _whole(version: Version, line: int | None, verb: str) -> Change:
    path = version.path
    if version.mode in (SYMLINK, SUBMODULE):
        noun = "symlink" if version.mode == SYMLINK else "submodule"
        is_prompt = version.reading.is_prompt or paths.says_prompt(f"{path}/")
        kind: ChangeKind = "prompt" if is_prompt else "code"
        return Change(kind, path, None, None, f"{noun} `{path}` {verb}")
    kind = "prompt" if version.reading.is_prompt else "code"
    noun = "prompt" if kind == "prompt" else "code in" if paths.is_source(path) else "file"
    return Change(
        kind, path, line, None, f"{noun} `{path}`" + (f", line {line}" if line else f" {verb}")
    )


def _meaning(tokens: list[Token]) -> list[object]:
    return [token.finding or token.text for token in tokens]


def first_difference(old: Sequence[object], new: Sequence[object]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _groups(findings: Iterable[Detection]) -> _Groups:
    groups: _Groups = defaultdict(list)
    for finding in findings:
        groups[finding.kind, finding.name].append(finding)
    return groups


def _in_findings(old: Version, new: Version) -> list[Change]:
    strong = _named_changes(old, new, possible=False)
    # A hunch is worth saying only where nothing surer of its kind changed, and only once.
    hunches = {change.kind: change for change in reversed(_named_changes(old, new, possible=True))}
    kinds = {change.kind for change in strong}
    return strong + [change for kind, change in hunches.items() if kind not in kinds]


def _named_changes(old: Version, new: Version, *, possible: bool) -> list[Change]:
    before, after = (
        _groups(f for f in side.reading.findings if (f.certainty is Certainty.POSSIBLE) == possible)
        for side in (old, new)
    )
    added_or_removed = _added_or_removed(before, after)
    changes = []
    for key in after | before:
        was, now = before.get(key, []), after.get(key, [])
        if not (_differ(was, now) if was and now else key in added_or_removed):
            continue
        lost, gained = _missing(was, now), _missing(now, was)
        subject = (gained or now or lost)[0]
        line = subject.line if now else None
        if lost and gained:
            offset = first_difference(_source(old, lost[0]), _source(new, subject))
            line = min(subject.line + offset, subject.end_line)
        verb = "changed" if was and now else "added" if now else "removed"
        what = _what(subject.kind, lost, gained, verb)
        # What a list, a schema or an alias is called in the source is not what the model calls.
        is_guess = subject.kind == "tool" and (subject.is_code_too or not subject.is_name_known)
        name = None if is_guess else subject.name or None
        summary = _summary(subject, what, new.path, line)
        changes.append(Change(subject.kind, new.path, line, name, summary))
    return changes


def _differ(old: list[Detection], new: list[Detection]) -> bool:
    """Return whether the findings of one name differ. Those of a model must differ in value."""
    if [each.parts for each in old] == [each.parts for each in new]:
        return False
    return old[0].kind != "model" or _model_values(old) != _model_values(new)


def _added_or_removed(old: _Groups, new: _Groups) -> set[tuple[str, str]]:
    """Return the kind and name of each finding that only one version has.

    A model is known by its value, and so is left out if it was only renamed. So is a variable
    such as `bound_model`, of which nothing but the name suggests a model.
    """
    found = set()
    for own, other in ((old, new), (new, old)):
        renamed = [_model_values(other[key]) for key in other.keys() - own.keys()]
        for kind, name in own.keys() - other.keys():
            findings = own[kind, name]
            is_guess = all(each.certainty is Certainty.POSSIBLE for each in findings)
            if kind != "model" or not (is_guess or _model_values(findings) in renamed):
                found.add((kind, name))
    return found


def _model_values(findings: list[Detection]) -> list[str]:
    return [each.value or each.expression for each in findings]


def _ids(models: list[Detection]) -> str:
    return ", ".join(list(dict.fromkeys(f"`{f.value}`" for f in models if f.value))[:3])


def _missing(findings: list[Detection], others: list[Detection]) -> list[Detection]:
    known = {frozenset(other.parts.items()) for other in others}
    return [finding for finding in findings if frozenset(finding.parts.items()) not in known]


def _source(version: Version, finding: Detection) -> list[bytes]:
    return version.lines[finding.line - 1 : finding.end_line]


def _what(kind: Kind, lost: list[Detection], gained: list[Detection], verb: str) -> str:
    if kind == "model":
        old, new = _ids(lost), _ids(gained)
        if old and new and old != new:
            return f"{old} → {new}"
        if bool(old) != bool(new):
            return f"{old} removed" if old else f"{new} added"
    if kind == "tool" and lost and gained:
        before, after = lost[0].parts, gained[0].parts
        parts = sorted(p for p in before | after if before.get(p) != after.get(p))
        return f"{' and '.join(parts)} changed"
    return verb


def _summary(finding: Detection, what: str, path: str, line: int | None) -> str:
    place = f"`{path}`" + (f", line {line}" if line else "")
    name = f" `{finding.name}`" if finding.name else ""
    if finding.kind == "model":
        return f"model {what}" if "`" in what else f"model setting{name} {what} in {place}"
    if finding.kind == "tool":
        if finding.is_code_too:
            return f"tool list or schema{name} in {place}: {what.removeprefix('definition ')}"
        return f"tool{name}: {what}"
    return f"prompt{name}{' in' if name else ''} {place}" + (
        "" if what == "changed" else f" {what}"
    )


# How two listings of a suite's MCP servers differ.


def tool_changes(before: Tools, after: Tools, path: str) -> Iterator[Change]:
    for server in sorted(before.keys() | after.keys()):
        old, new = (
            {tool["name"]: tool for tool in side.get(server, [])} for side in (before, after)
        )
        for name in sorted(old.keys() | new.keys()):
            if name not in old or name not in new:
                what = "added" if name in new else "removed"
            else:
                keys = sorted(old[name].keys() | new[name].keys())
                parts = [key for key in keys if old[name].get(key) != new[name].get(key)]
                what = f"{', '.join(parts)} changed" if parts else ""
            if what:
                yield Change("tool", path, None, name, f"tool `{name}` of `{server}`: {what}")


def outside_changes(stored: Run, tools: Tools, model: str | None) -> list[str]:
    """Sentences on what is no longer as it was in a stored run of the same fingerprint."""
    both = stored.mcp_tools.keys() & tools.keys()
    before, after = ({name: side[name] for name in both} for side in (stored.mcp_tools, tools))
    drift = "Drift outside the repository: "
    found = [f"{drift}MCP {change.summary}." for change in tool_changes(before, after, "")]
    earlier = {stored.agent_model, *(trial.answer.model for trial in stored.trials)}
    if model and stored.agent_model and model not in earlier:  # an agent may use several
        names = f"`{model}`, and was `{stored.agent_model}`"
        found.append(Quoting(f"{drift}the model that answers is ", names, ".", instead="another"))
    return found
