"""Golden edits: every way in which a pull request changes what counts as correct."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from goldgate.changes.references import closure, data_named_in, imported_by
from goldgate.changes.tree_index import normalised_digest
from goldgate.checks.quoting import quoted
from goldgate.checks.whole_trial import EndState
from goldgate.config.toml_lines import line_of
from goldgate.config.user_files import decode
from goldgate.edits.case_edits import case_edits, shared_differences
from goldgate.edits.differences import Difference, details, most_serious, reworded
from goldgate.edits.hooks import changed_code
from goldgate.edits.setting_edits import SettingChange, shared_settings, suite_settings
from goldgate.git.tree import Tree
from goldgate.judge.labels import Label, parse_labels
from goldgate.records.cases import Case
from goldgate.records.digest import digest
from goldgate.records.errors import UsageError
from goldgate.records.report import EditKind, GoldenEdit
from goldgate.suite.definitions import defining_files
from goldgate.suite.revision import Revision, blob_id

_SCRIPT = re.compile(r"""["']([^"'\n]+\.py)["']""")  # by its path from the root, as for `runpy`


def golden_edits(base: Revision, head: Revision) -> list[GoldenEdit]:
    """Return the edits to cases, to settings, and to the files that grade.

    None has `masks_failure` set yet: the gate finds that out by running the case.
    """
    renamed = _renamed_suites(base, head)
    old_names = {new: old for old, new in renamed.items()}
    edits = [
        e for name in head.cases for e in _suite_edits(base, head, old_names.get(name, name), name)
    ]
    if not base.cases and not base.unreadable:
        return edits  # the pull request that adds goldgate has no rules to weaken
    for name, old in base.settings.suites.items():
        new_name = renamed.get(name, name)
        if name not in head.cases and base.active(name):
            edits.append(_missing_suite_edit(base, head, name, renamed.get(name)))
        if new := head.settings.suites.get(new_name):
            edits += _setting_edits(suite_settings(old, new, head.tree.files), head, new_name)
            edits += _hook_edits(base, head, name, new_name)
    cases = sum(map(len, base.cases.values()))
    return [
        *edits,
        *_setting_edits(shared_settings(base.settings, head.settings, cases), head),
        *_judge_prompt_edits(base, head),
        *_label_edits(base, head),
        *_custom_check_edits(base, head),
    ]


def check_files(tree: Tree, module: str) -> list[str]:
    """Return a custom check's code, and the data files and scripts that its own module names."""
    own = defining_files(tree, module)
    found = list(filter(None, map(tree.resolve, own)))
    data = {named for path in found for named in data_named_in(tree, path)}
    scripts = {name for path in found for name in _SCRIPT.findall(tree.text(path))}
    code = [*own, *(scripts & tree.files.keys())]
    return sorted(data | closure(code, partial(imported_by, tree)))


def _renamed_suites(base: Revision, head: Revision) -> dict[str, str]:
    """Return the new name of each suite that head lacks, if a new one has most of its cases."""
    renamed: dict[str, str] = {}
    for name in (name for name in base.cases if name not in head.cases):
        ids = {case.id for case in base.active(name)}
        free = (new for new in head.cases if new not in base.cases and new not in renamed.values())
        kept = {new: sum(case.id in ids for case in head.active(new)) for new in free}
        if kept and 2 * max(kept.values()) > len(ids):
            renamed[name] = max(kept, key=kept.__getitem__)
    return renamed


def _suite_edits(base: Revision, head: Revision, old_name: str, name: str) -> list[GoldenEdit]:
    """Return the edits to a suite's cases, and to the checks that they all share."""
    if old_name not in base.cases:
        return case_edits([], head.cases[name], name)
    if base.cases[old_name] is head.cases[name]:
        return []
    # A change to the suite's own checks is reported once, and not for each case.
    old, new = base.shared[old_name], head.shared[name]
    shared = SettingChange("checks", old, new, list(shared_differences(old, new)))
    found = case_edits(base.cases[old_name], head.cases[name], name, shared.differences)
    return [*found, *_setting_edits([shared], head, name)]


def _setting_edits(
    settings: Iterable[SettingChange], head: Revision, suite: str | None = None
) -> Iterator[GoldenEdit]:
    for setting in settings:
        if kind := most_serious(setting.differences):
            name = f"suites.{suite}.{setting.name}" if suite else setting.name
            words, content = details(setting.differences), digest(setting.old, setting.new)
            path, line = head.settings.path, _line(head, name)
            yield GoldenEdit(name, kind, suite, path, line, words, content, is_case=False)


def _missing_suite_edit(
    base: Revision, head: Revision, name: str, new_name: str | None
) -> GoldenEdit:
    """Return the edit for a suite that was deleted, or renamed to `new_name`."""
    ids = sorted(case.id for case in base.active(name))
    kind: EditKind = "renamed" if new_name else "removed"
    words = () if new_name else ("was deleted, with all its cases",)
    path, line = head.settings.path, _line(head, f"suites.{new_name}") if new_name else None
    content = digest(new_name or ids)
    return GoldenEdit(
        f"suites.{name}", kind, name, path, line, words, content, is_case=False, renamed_to=new_name
    )


def _line(head: Revision, setting: str) -> int | None:
    """Return the line of head's settings file on which a dotted setting stands."""
    path = head.settings.path
    return line_of(decode(head.tree.read(path) or b"", path), setting)


# The files that grade: the judge's prompt, its labels, custom checks and hooks


def _judge_prompt_edits(base: Revision, head: Revision) -> Iterator[GoldenEdit]:
    old_path, new_path = base.settings.judge.prompt, head.settings.judge.prompt
    if blob_id(base.tree, old_path) == blob_id(head.tree, new_path):
        return
    old, new = "(unreadable)", _text(head.tree, new_path)
    with contextlib.suppress(UsageError):  # the pull request may be the repair
        old = _text(base.tree, old_path)
    if old == new:
        return
    if old and new:
        words = reworded("the judge's prompt", old, new)
    else:
        words = f"the judge's prompt is now {quoted(new_path) if new else 'the built-in one'}"
    path = new_path or head.settings.path
    yield _edit("judge.prompt", "rewritten", path, (words,), digest(old, new))


def _text(tree: Tree, path: str | None) -> str:
    return decode(tree.read(path) or b"", path).strip() if path else ""


def _label_edits(base: Revision, head: Revision) -> Iterator[GoldenEdit]:
    """Yield one edit for all changes to the labels by which the judge is calibrated."""
    old_path, new_path = base.settings.judge.labels, head.settings.judge.labels
    if blob_id(base.tree, old_path) == blob_id(head.tree, new_path):
        return
    old: dict[str, Label] = {}
    with contextlib.suppress(UsageError):  # the pull request may be the repair
        old = _labels(base.tree, old_path)
    new = _labels(head.tree, new_path)
    found, content = [], {}
    for key, was in old.items():
        now = new.get(key)
        if now is None:
            found.append(Difference("loosened", f"the label {quoted(was.id)} is gone or reworded"))
        elif now.label != was.label:
            found.append(Difference("rewritten", f"the label {quoted(was.id)} was flipped"))
        else:
            continue
        content[key] = now and now.label
    if added := len(new.keys() - old.keys()):
        found.append(Difference("added", f"{added} new label{'s' * (added > 1)}"))
    if kind := most_serious(found):
        yield _edit("judge.labels", kind, new_path, details(found), digest(content))


def _labels(tree: Tree, path: str) -> dict[str, Label]:
    """Return the labels by a digest of what the judge is shown, which leaves out the id."""
    data = tree.read(path)
    labels = parse_labels(data, path) if data and data.strip() else []
    return {digest(replace(each, id="", label=False)): each for each in labels}


def _custom_check_edits(base: Revision, head: Revision) -> Iterator[GoldenEdit]:
    """Yield an edit for each module of custom checks whose code or data changed."""
    # A check that head no longer uses shows as an edit to its cases.
    for module in sorted(_custom_modules(base) & _custom_modules(head)):
        paths = {*check_files(base.tree, module), *check_files(head.tree, module)}
        touched = [p for p in sorted(paths) if blob_id(base.tree, p) != blob_id(head.tree, p)]
        states = {p: [normalised_digest(r.tree, [p]) for r in (base, head)] for p in touched}
        if changed := {path: pair for path, pair in states.items() if pair[0] != pair[1]}:
            words = tuple(f"its checks changed in {quoted(path)}" for path in changed)
            yield _edit(f"custom.{module}", "rewritten", min(changed), words, digest(changed))


def _custom_modules(revision: Revision) -> set[str]:
    cases = (case for suite in revision.cases for case in revision.active(suite))
    return {name.partition(":")[0] for case in cases for name in case.expectation.custom}


def _hook_edits(base: Revision, head: Revision, old_name: str, name: str) -> Iterator[GoldenEdit]:
    """Yield an edit for changed code of `before` or `after`, if a check reads their state."""
    old, new = base.settings.suites[old_name].agent, head.settings.suites[name].agent
    for hook in ("before", "after"):
        if not (target := getattr(new, hook)) or target != getattr(old, hook):
            continue
        if not any(map(_reads_state, base.active(old_name))):
            return
        if changed := changed_code(target, old, base.tree, head.tree):
            words = (f"the code of {quoted(target)} changed",)
            path = changed.path or head.settings.path
            edit = _edit(f"suites.{name}.agent.{hook}", "rewritten", path, words, changed.content)
            yield replace(edit, suite=name, line=changed.line)


def _reads_state(case: Case) -> bool:
    checks = case.expectation.all_checks
    return bool(case.expectation.custom) or any(isinstance(check, EndState) for check in checks)


def _edit(name: str, kind: EditKind, path: str, words: tuple[str, ...], content: str) -> GoldenEdit:
    return GoldenEdit(name, kind, path=path, details=words, content=content, is_case=False)
