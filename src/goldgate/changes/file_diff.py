"""Naming the differences between two versions of one file, as a reviewer would."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from goldgate.changes.detectors import paths
from goldgate.changes.detectors.marks import Certainty, Detection, Kind
from goldgate.changes.detectors.reading import Reading, Token
from goldgate.git.tree import SUBMODULE, SYMLINK
from goldgate.records.report import Change, ChangeKind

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
    shared = _groups(old.reading.findings).keys() & _groups(new.reading.findings).keys()
    before, after = (
        [token for token in side.reading.outline if not token.finding or token.finding in shared]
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
    # An id that left one name and came to another is one move, not a removal and an addition.
    moved = _models_only_in(before, after) & _models_only_in(after, before)
    changes = []
    for key in after | before:
        was, now = before.get(key, []), after.get(key, [])
        is_move = key[0] == "model" and not (was and now) and _ids(was + now) in moved
        if [f.parts for f in was] == [f.parts for f in now] or (is_move and was):
            continue
        lost, gained = _missing(was, now), _missing(now, was)
        subject = (gained or now or lost)[0]
        line = subject.line if now else None
        if lost and gained:
            offset = first_difference(_source(old, lost[0]), _source(new, subject))
            line = min(subject.line + offset, subject.end_line)
        verb = "changed" if was and now else "added" if now else "removed"
        what = _what(subject.kind, lost, gained, verb)
        if is_move:
            what = f"{_ids(now)} moved within `{new.path}`"
        # What a list, a schema or an alias is called in the source is not what the model calls.
        is_guess = subject.kind == "tool" and (subject.is_code_too or not subject.is_name_known)
        name = None if is_guess else subject.name or None
        summary = _summary(subject, what, new.path, line)
        changes.append(Change(subject.kind, new.path, line, name, summary))
    return changes


def _models_only_in(groups: _Groups, others: _Groups) -> set[str]:
    return {_ids(groups[key]) for key in groups.keys() - others.keys() if key[0] == "model"} - {""}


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
