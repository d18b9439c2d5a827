"""Golden edits: every way in which head changes what counts as correct."""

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
from goldgate.edits.case_edits import case_edits, in_shared
from goldgate.edits.differences import Difference, details, gravest, reworded
from goldgate.edits.setting_edits import Setting, shared_settings, suite_settings
from goldgate.git.tree import Tree
from goldgate.judge.labels import Label, parse_labels
from goldgate.records.digest import digest
from goldgate.records.errors import UsageError
from goldgate.records.report import EditKind, GoldenEdit
from goldgate.suite.definitions import defining_files, definition
from goldgate.suite.revision import Revision, blob_id


def golden_edits(base: Revision, head: Revision) -> list[GoldenEdit]:
    """Whether an edit masks a failure is found out later, by running its case."""
    heirs = _heirs(base, head)
    former = {new: old for old, new in heirs.items()}
    edits = [e for name in head.cases for e in _in_cases(base, head, former.get(name, name), name)]
    if not base.cases and not base.unreadable:
        return edits  # the pull request that adds goldgate has no rules to weaken
    for name, old in base.settings.suites.items():
        heir = heirs.get(name, name)
        if name not in head.cases and base.active(name):
            edits.append(_lost_suite(base, head, name, heirs.get(name)))
        if new := head.settings.suites.get(heir):
            edits += _as_edits(suite_settings(old, new, head.tree.files), head, heir)
            edits += hook_edits(base, head, name, heir)
    cases = sum(map(len, base.cases.values()))
    return [
        *edits,
        *_as_edits(shared_settings(base.settings, head.settings, cases), head),
        *judge_prompt_edits(base, head),
        *label_edits(base, head),
        *custom_check_edits(base, head),
    ]


def _heirs(base: Revision, head: Revision) -> dict[str, str]:
    """A suite that head lacks was renamed if a new one holds most of its cases."""
    heirs: dict[str, str] = {}
    for name in (name for name in base.cases if name not in head.cases):
        ids = {case.id for case in base.active(name)}
        free = (new for new in head.cases if new not in base.cases and new not in heirs.values())
        kept = {new: sum(case.id in ids for case in head.active(new)) for new in free}
        if kept and 2 * max(kept.values()) > len(ids):
            heirs[name] = max(kept, key=kept.__getitem__)
    return heirs


def _in_cases(base: Revision, head: Revision, old_name: str, name: str) -> list[GoldenEdit]:
    if old_name not in base.cases:
        return case_edits([], head.cases[name], name)
    if base.cases[old_name] is head.cases[name]:
        return []
    # A change to the suite's own checks is told once, and not for each case.
    old, new = base.shared[old_name], head.shared[name]
    shared = Setting("checks", old, new, list(in_shared(old, new)))
    found = case_edits(base.cases[old_name], head.cases[name], name, shared.differences)
    return [*found, *_as_edits([shared], head, name)]


def _as_edits(
    settings: Iterable[Setting], head: Revision, suite: str | None = None
) -> Iterator[GoldenEdit]:
    for setting in settings:
        if kind := gravest(setting.differences):
            name = f"suites.{suite}.{setting.name}" if suite else setting.name
            words, content = details(setting.differences), digest(setting.old, setting.new)
            path, line = head.settings.path, _line(head, name)
            yield GoldenEdit(name, kind, suite, path, line, words, content, is_case=False)


def _lost_suite(base: Revision, head: Revision, name: str, heir: str | None) -> GoldenEdit:
    ids = sorted(case.id for case in base.active(name))
    kind: EditKind = "renamed" if heir else "removed"
    words = () if heir else ("was deleted, with all its cases",)
    path, line = head.settings.path, _line(head, f"suites.{heir}") if heir else None
    content = digest(heir or ids)
    return GoldenEdit(
        f"suites.{name}", kind, name, path, line, words, content, is_case=False, renamed_to=heir
    )


def _line(head: Revision, setting: str) -> int | None:
    path = head.settings.path
    return line_of(decode(head.tree.read(path) or b"", path), setting)


# Edits to the files that grade: the judge's prompt, its labels and custom checks.


_SCRIPT = re.compile(r"""["']([^"'\n]+\.py)["']""")  # by its path from the root, as for `runpy`


def judge_prompt_edits(base: Revision, head: Revision) -> Iterator[GoldenEdit]:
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


def label_edits(base: Revision, head: Revision) -> Iterator[GoldenEdit]:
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
    if kind := gravest(found):
        yield _edit("judge.labels", kind, new_path, details(found), digest(content))


def custom_check_edits(base: Revision, head: Revision) -> Iterator[GoldenEdit]:
    # A check that head no longer uses shows as an edit to its cases.
    for module in sorted(_custom_modules(base) & _custom_modules(head)):
        paths = {*check_files(base.tree, module), *check_files(head.tree, module)}
        touched = [p for p in sorted(paths) if blob_id(base.tree, p) != blob_id(head.tree, p)]
        states = {p: [normalised_digest(r.tree, [p]) for r in (base, head)] for p in touched}
        if changed := {path: pair for path, pair in states.items() if pair[0] != pair[1]}:
            words = tuple(f"its checks changed in {quoted(path)}" for path in changed)
            yield _edit(f"custom.{module}", "rewritten", min(changed), words, digest(changed))


def check_files(tree: Tree, module: str) -> list[str]:
    """A custom check's code, and the data files and scripts that its own module names."""
    own = defining_files(tree, module)
    found = list(filter(None, map(tree.resolve, own)))
    data = {named for path in found for named in data_named_in(tree, path)}
    scripts = {name for path in found for name in _SCRIPT.findall(tree.text(path))}
    code = [*own, *(scripts & tree.files.keys())]
    return sorted(data | closure(code, partial(imported_by, tree)))


def hook_edits(base: Revision, head: Revision, old_name: str, name: str) -> Iterator[GoldenEdit]:
    """`before` and `after` decide the state that checks see.

    Only the function itself is compared, since it must import the agent's code or lie beside it.
    """
    old, new = base.settings.suites[old_name].agent, head.settings.suites[name].agent
    for hook in ("before", "after"):
        if not (target := getattr(new, hook)) or target != getattr(old, hook):
            continue
        reads_state = (
            case.expectation.custom
            or any(isinstance(check, EndState) for check in case.expectation.all_checks)
            for case in base.active(old_name)
        )
        found = [definition(side.tree, target) for side in (base, head)]
        was, now = (
            each and [(node.token, len(node.children)) for node in each[1].walk()] for each in found
        )
        if was != now and any(reads_state):
            path, line = (found[1][0], found[1][1].line) if found[1] else (head.settings.path, None)
            words = (f"the code of {quoted(target)} changed",)
            id_ = f"suites.{name}.agent.{hook}"
            yield replace(
                _edit(id_, "rewritten", path, words, digest(was, now)), suite=name, line=line
            )


def _edit(name: str, kind: EditKind, path: str, words: tuple[str, ...], content: str) -> GoldenEdit:
    return GoldenEdit(name, kind, path=path, details=words, content=content, is_case=False)


def _text(tree: Tree, path: str | None) -> str:
    return decode(tree.read(path) or b"", path).strip() if path else ""


def _labels(tree: Tree, path: str) -> dict[str, Label]:
    """By what the judge is shown, since an id takes no part in calibration."""
    data = tree.read(path)
    labels = parse_labels(data, path) if data and data.strip() else []
    return {digest(replace(each, id="", label=False)): each for each in labels}


def _custom_modules(revision: Revision) -> set[str]:
    cases = (case for suite in revision.cases for case in revision.active(suite))
    return {name.partition(":")[0] for case in cases for name in case.expectation.custom}
