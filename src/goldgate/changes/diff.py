"""What changed in one suite's agent between two revisions, named as a reviewer would name it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from goldgate.changes.detectors import paths
from goldgate.changes.detectors.reading import Finding, Reading, Token
from goldgate.changes.detectors.syntax import Certainty, Kind
from goldgate.changes.membership import is_manifest
from goldgate.changes.surface import Surface
from goldgate.changes.tree_index import TreeIndex, index_of
from goldgate.git.tree import SUBMODULE, SYMLINK, Tree, above
from goldgate.records.errors import Quoting
from goldgate.records.report import Change, ChangeKind
from goldgate.records.trials import Run, Tools

_MOST_BYTES_FOR_A_HINT = 60_000  # parsed for a pull request that may touch nothing of the agent

_Groups = dict[tuple[str, str], list[Finding]]  # by kind and name


class Version(NamedTuple):
    """One file as it is in one revision."""

    path: str
    mode: str
    reading: Reading
    lines: list[bytes]


def find_changes(base: Surface, head: Surface) -> list[Change]:
    """Return the changes to the agent's settings and files; none if nothing that counts differs."""
    return [*_setting_changes(base, head), *_file_changes(base, head)]


def why_unread_files_count(base: Surface, head: Surface, changes: Iterable[Change]) -> str | None:
    """Return a sentence for the report, if a changed file counts only as a precaution."""
    sides = (head.under(base.footprint), base)
    reasons = (side.members.why_unread_counts(each.path) for each in changes for side in sides)
    return next(filter(None, reasons), None)


def changed_prompts(base: Tree, head: Tree, candidates: Collection[str]) -> list[Change]:
    """Return the prompts that were edited or added in these files, even if no agent reads them."""
    old, new, found, size = index_of(base), index_of(head), [], 0
    worth_parsing = new.worth_parsing([path for path in candidates if path in head.files])
    for path in sorted(worth_parsing, key=paths.says_prompt, reverse=True):
        if (size := size + len(head.blob(path))) > _MOST_BYTES_FOR_A_HINT:
            break
        if (reading := new.read(path)).is_found:
            now = _version(new, path, reading)
            was = _version(old, path, old.read(path)) if path in base.files else None
            changes = compare(was, now) if was else _added_or_removed_file(now, "added")
            found += [change for change in changes if change.kind == "prompt"][:1]
    return found


def tool_changes(before: Tools, after: Tools, path: str) -> Iterator[Change]:
    """Yield the tools that differ between two listings of a suite's MCP servers."""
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
    """Return a sentence for each MCP tool or model that differs from those of a stored run.

    The run has today's fingerprint, so whatever differs changed outside the repository.
    """
    both = stored.mcp_tools.keys() & tools.keys()
    before, after = ({name: side[name] for name in both} for side in (stored.mcp_tools, tools))
    drift = "Drift outside the repository: "
    found = [f"{drift}MCP {change.summary}." for change in tool_changes(before, after, "")]
    earlier = {stored.agent_model, *(trial.answer.model for trial in stored.trials)}
    if model and stored.agent_model and model not in earlier:  # an agent may use several
        names = f"`{model}`, and was `{stored.agent_model}`"
        found.append(Quoting(f"{drift}the model that answers is ", names, ".", instead="another"))
    return found


def _setting_changes(base: Surface, head: Surface) -> Iterator[Change]:
    old, new, path = base.identity, head.identity, head.settings.path
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key), new.get(key)
        if before == after:
            continue
        if "model" in key.lower() and before and after:
            yield Change("model", path, None, key, f"model `{before}` → `{after}`")
        else:
            yield Change("config", path, None, key, f"agent setting `{key}` changed")


def _file_changes(base: Surface, head: Surface) -> Iterator[Change]:
    differing = [p for p in sorted(base.tree.changed_paths(head.tree)) if _matters(p, base, head)]
    gone = {path for path in differing if path not in head.tree.files}
    added = {path for path in differing if path not in base.tree.files}
    renames = base.tree.renames(head.tree) if gone and added else {}
    old_names = {new: old for old, new in renames.items() if old in gone and new in added}
    for path in differing:
        if old_path := old_names.get(path):
            old, new = _version_in(base, old_path), _version_in(head, path)
            # Code finds a file by its name, so a move can affect any case.
            kind: ChangeKind = "prompt" if new.reading.is_prompt else "code"
            yield Change(kind, path, None, None, f"`{old_path}` moved to `{path}`")
            yield from compare(old, new)
        elif path not in old_names.values():
            yield from _changes_in_file(path, base, head)


def _matters(path: str, base: Surface, head: Surface) -> bool:
    """Return whether the difference at this path counts for the agent on either side."""
    sides = [side for side in (base, head) if path in side.tree.files]
    if len(sides) == 2:
        is_other_kind = base.tree.files[path].mode != head.tree.files[path].mode
        if is_other_kind and head.members.notices(path):  # such as a hook that is now executable
            return True
        return any(s.members.counts(path) for s in sides) and base.state(path) != head.state(path)
    there, other = (base, head) if sides == [base] else (head, base)
    entries = [path, *(folder for folder in above(path) if folder not in other.tree.folders)]
    return there.members.counts(path) or any(map(there.members.notices, entries))


def _changes_in_file(path: str, base: Surface, head: Surface) -> list[Change]:
    """Return one or more changes that describe how a file differs."""
    sides = [side for side in (base, head) if path in side.tree.files]
    verb = "changed" if len(sides) == 2 else "added" if sides == [head] else "removed"
    if is_manifest(path) and not paths.is_searched(path):
        return [Change("config", path, None, None, f"dependencies in `{path}` {verb}")]
    # The detectors are trusted only on a file that the agent uses, or that looks like an agent's.
    is_known = any(side.members.is_known(path) for side in sides)
    if is_known or paths.is_searched(path) or not sides[0].tree.files[path].is_plain:
        versions = [_version_in(side, path) for side in sides]
        if is_known or any(each.reading.is_found or not each.lines for each in versions):
            if len(versions) == 1:
                return _added_or_removed_file(versions[0], verb)
            if changes := compare(*versions):
                return changes
    noun = "code in" if paths.is_source(path) else "file"
    return [Change("code", path, None, None, f"{noun} `{path}` {verb}")]


def _version_in(surface: Surface, path: str) -> Version:
    return _version(index_of(surface.tree), path, surface.read(path))


def _version(index: TreeIndex, path: str, reading: Reading) -> Version:
    entry = index.tree.files[path]
    lines = index.tree.blob(path).split(b"\n") if entry.is_plain else []
    return Version(path, entry.mode, reading, lines)


# Two versions of one file


def compare(old: Version, new: Version) -> list[Change]:
    """Return the prompts, models and tools that differ between two versions of a file.

    If anything else differs too, one more change stands for the rest of the file.
    """
    if old.reading.digest == new.reading.digest:
        return []
    changes = _finding_changes(old, new)
    one_sided = _one_sided(*(_groups(side.reading.findings) for side in (old, new)))
    before, after = (
        [token for token in side.reading.outline if token.finding not in one_sided]
        for side in (old, new)
    )
    if changes and _comparable(before) == _comparable(after):
        # A change to a tool of unknown name may do more than it says.
        unnamed = next((c for c in changes if c.kind == "tool" and not c.name), None)
        return [*changes, _file_change(new, unnamed.line, "changed")] if unnamed else changes
    index = first_difference(_comparable(before), _comparable(after))
    rest = _file_change(new, after[min(index, len(after) - 1)].line if after else None, "changed")
    return changes if any(c.kind == rest.kind for c in changes) else [*changes, rest]


def first_difference(old: Sequence[object], new: Sequence[object]) -> int:
    """Return the first index at which two sequences differ, or the length of the shorter."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _added_or_removed_file(version: Version, verb: str) -> list[Change]:
    """Return the changes for a file that was "added" or "removed", as `verb` says."""
    nothing = Version(version.path, version.mode, Reading(""), [])
    changes = _finding_changes(*((nothing, version) if verb == "added" else (version, nothing)))
    whole = _file_change(version, None, verb)
    # A data file that holds one tool's definition is that tool, and no more.
    is_all_findings = all(
        t.finding or t.text in (")", "(documents") for t in version.reading.outline
    )
    if changes and is_all_findings and not version.reading.is_prompt:
        return changes
    return [whole, *(c for c in changes if c.kind != whole.kind)]


def _file_change(version: Version, line: int | None, verb: str) -> Change:
    """Return a change that names only the file, and the line if there is one."""
    path = version.path
    if version.mode in (SYMLINK, SUBMODULE):
        noun = "symlink" if version.mode == SYMLINK else "submodule"
        is_prompt = version.reading.is_prompt or paths.says_prompt(f"{path}/")
        kind: ChangeKind = "prompt" if is_prompt else "code"
        return Change(kind, path, None, None, f"{noun} `{path}` {verb}")
    kind = "prompt" if version.reading.is_prompt else "code"
    noun = "prompt" if kind == "prompt" else "code in" if paths.is_source(path) else "file"
    ending = f", line {line}" if line else f" {verb}"
    return Change(kind, path, line, None, f"{noun} `{path}`{ending}")


def _comparable(tokens: list[Token]) -> list[object]:
    return [token.finding or token.text for token in tokens]


def _finding_changes(old: Version, new: Version) -> list[Change]:
    """Return a change for each prompt, model and tool that differs."""
    sure = _named_changes(old, new, guesses=False)
    # A guess is worth reporting only where nothing surer of its kind changed, and only once.
    guesses = {change.kind: change for change in reversed(_named_changes(old, new, guesses=True))}
    kinds = {change.kind for change in sure}
    return sure + [change for kind, change in guesses.items() if kind not in kinds]


def _named_changes(old: Version, new: Version, *, guesses: bool) -> list[Change]:
    """Return the changes among the findings that are only guesses, or among all the others."""
    before, after = (
        _groups(f for f in side.reading.findings if (f.certainty is Certainty.POSSIBLE) == guesses)
        for side in (old, new)
    )
    one_sided = _one_sided(before, after)
    changes = []
    for key in after | before:
        was, now = before.get(key, []), after.get(key, [])
        if not (_differ(was, now) if was and now else key in one_sided):
            continue
        lost, gained = _missing(was, now), _missing(now, was)
        subject = (gained or now or lost)[0]
        line = subject.line if now else None
        if lost and gained:
            offset = first_difference(_source(old, lost[0]), _source(new, subject))
            line = min(subject.line + offset, subject.end_line)
        verb = "changed" if was and now else "added" if now else "removed"
        what = _how_changed(subject.kind, lost, gained, verb)
        # The variable that holds a list, a schema or an alias is not the name that the model uses.
        is_guess = subject.kind == "tool" and (subject.is_code_too or not subject.is_name_known)
        name = None if is_guess else subject.name or None
        summary = _summary(subject, what, new.path, line)
        changes.append(Change(subject.kind, new.path, line, name, summary))
    return changes


def _groups(findings: Iterable[Finding]) -> _Groups:
    groups: _Groups = defaultdict(list)
    for finding in findings:
        groups[finding.kind, finding.name].append(finding)
    return groups


def _differ(old: list[Finding], new: list[Finding]) -> bool:
    """Return whether the findings of one name differ. Code that picks a model must pick another."""
    picks_model = all(each.kind == "model" and each.is_code_too for each in (*old, *new))
    if picks_model and _model_values(old) == _model_values(new):
        return False
    return [each.parts for each in old] != [each.parts for each in new]


def _one_sided(old: _Groups, new: _Groups) -> set[tuple[str, str]]:
    """Return the kind and name of each finding that only one version has.

    A model is known by its value, and so is left out if it was only renamed. So is a variable such
    as `bound_model`, of which nothing but the name suggests a model.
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


def _model_values(findings: list[Finding]) -> list[str]:
    return [each.value or each.expression for each in findings]


def _model_ids(models: list[Finding]) -> str:
    """Return up to three of the model ids, as "`a`, `b`"; empty if none is written out."""
    return ", ".join(list(dict.fromkeys(f"`{f.value}`" for f in models if f.value))[:3])


def _missing(findings: list[Finding], others: list[Finding]) -> list[Finding]:
    """Return the findings whose content none of `others` has."""
    known = {frozenset(other.parts.items()) for other in others}
    return [finding for finding in findings if frozenset(finding.parts.items()) not in known]


def _source(version: Version, finding: Finding) -> list[bytes]:
    return version.lines[finding.line - 1 : finding.end_line]


def _how_changed(kind: Kind, lost: list[Finding], gained: list[Finding], verb: str) -> str:
    """Return words such as "`a` → `b`" or "description changed"; `verb` if none are better."""
    if kind == "model":
        old, new = _model_ids(lost), _model_ids(gained)
        if old and new and old != new:
            return f"{old} → {new}"
        if bool(old) != bool(new):
            return f"{old} removed" if old else f"{new} added"
    if kind == "tool" and lost and gained:
        before, after = lost[0].parts, gained[0].parts
        parts = sorted(p for p in before | after if before.get(p) != after.get(p))
        return f"{' and '.join(parts)} changed"
    return verb


def _summary(finding: Finding, what: str, path: str, line: int | None) -> str:
    """Return the line of the report for a finding, given the words from `_how_changed`."""
    place = f"`{path}`" + (f", line {line}" if line else "")
    name = f" `{finding.name}`" if finding.name else ""
    if finding.kind == "model":
        return f"model {what}" if "`" in what else f"model setting{name} {what} in {place}"
    if finding.kind == "tool":
        if finding.is_code_too:
            return f"tool list or schema{name} in {place}: {what.removeprefix('definition ')}"
        return f"tool{name}: {what}"
    prompt = f"prompt{name} in {place}" if name else f"prompt {place}"
    return prompt if what == "changed" else f"{prompt} {what}"
