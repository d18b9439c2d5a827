"""Edits to the files that grade: the judge's prompt, its labels and custom checks."""

import contextlib
import re
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from goldgate.changes.imports import closure, imported_by
from goldgate.changes.references import data_named_in
from goldgate.changes.tree_index import normalised_digest
from goldgate.checks.quoting import quoted
from goldgate.checks.whole_trial import EndState
from goldgate.config.user_files import decode
from goldgate.edits.differences import Difference, details, gravest, reworded
from goldgate.git.tree import Tree
from goldgate.judge.labels import Label, parse_labels
from goldgate.records.digest import digest
from goldgate.records.errors import UsageError
from goldgate.records.report import EditKind, GoldenEdit
from goldgate.suite.definitions import defining_files, definition
from goldgate.suite.revision import Revision, blob_id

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
