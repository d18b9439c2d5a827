"""Golden edits: every way in which head changes what counts as correct."""

from collections.abc import Iterable, Iterator

from goldgate.gate.edits import graders
from goldgate.gate.edits.cases import case_edits
from goldgate.gate.edits.differences import details, gravest, quoted
from goldgate.gate.edits.settings import Setting, shared_settings, suite_settings
from goldgate.gate.revision import Revision
from goldgate.suite.digest import digest
from goldgate.suite.jsonl import decode
from goldgate.suite.outcomes import EditKind, GoldenEdit
from goldgate.suite.toml_lines import line_of


def golden_edits(base: Revision, head: Revision) -> list[GoldenEdit]:
    """Whether an edit masks a failure is found out later, by running its case."""
    edits = [edit for name in head.cases for edit in _in_cases(base, head, name, name)]
    if not base.cases and not base.unreadable:
        return edits  # the pull request that adds goldgate has no rules to weaken
    for name in base.cases:
        if name in head.cases:
            edits += _in_suite_settings(base, head, name, name)
        elif base.active(name):
            edits.append(_lost_suite(base, head, name))
    cases = sum(map(len, base.cases.values()))
    return [
        *edits,
        *_as_edits(shared_settings(base.settings, head.settings, cases), head),
        *graders.judge_prompt_edits(base, head),
        *graders.label_edits(base, head),
        *graders.custom_check_edits(base, head),
    ]


def _in_cases(base: Revision, head: Revision, old_name: str, name: str) -> list[GoldenEdit]:
    path = head.settings.suites[name].cases
    if old_name in base.cases:
        old_path = base.settings.suites[old_name].cases
        if graders.blob_id(base.tree, old_path) == graders.blob_id(head.tree, path):
            return []
    return case_edits(base.cases.get(old_name, []), head.cases[name], name, path)


def _in_suite_settings(
    base: Revision, head: Revision, old_name: str, name: str
) -> Iterator[GoldenEdit]:
    old, new = base.settings.suites[old_name], head.settings.suites[name]
    return _as_edits(suite_settings(old, new, head.tree.files), head, name)


def _as_edits(
    settings: Iterable[Setting], head: Revision, suite: str | None = None
) -> Iterator[GoldenEdit]:
    for setting in settings:
        if kind := gravest(setting.differences):
            name = f"suites.{suite}.{setting.name}" if suite else setting.name
            words, content = details(setting.differences), digest(setting.old, setting.new)
            path, line = head.settings.path, _line(head, name)
            yield GoldenEdit(name, kind, suite, path, line, words, content, is_case=False)


def _lost_suite(base: Revision, head: Revision, name: str) -> GoldenEdit:
    """A suite that head lacks was renamed if a new one holds most of its cases."""
    cases = base.active(name)
    ids = {case.id for case in cases}
    kept = {
        other: len(ids.intersection(case.id for case in head.active(other)))
        for other in head.cases
        if other not in base.cases
    }
    heir = max(kept, key=kept.__getitem__, default=None)
    kind: EditKind = "removed"
    content: object = sorted(ids)
    words = [f"the suite was deleted, with its {len(ids)} case{'s' * (len(ids) > 1)}"]
    if heir is not None and 2 * kept[heir] > len(ids):
        # Nothing else will compare the two, so this edit carries all that differs between them.
        inner = [*_in_cases(base, head, name, heir), *_in_suite_settings(base, head, name, heir)]
        inner = [edit for edit in inner if edit.needs_acceptance]
        kind, content = "renamed", [heir, *sorted((edit.id, edit.content) for edit in inner)]
        words = [f"the suite is now called {quoted(heir)}, and starts a new history"]
        words += [f"{quoted(edit.id)}: {'; '.join(edit.details)}" for edit in inner]
    else:
        heir = None
    path, line = head.settings.path, _line(head, f"suites.{heir}") if heir else None
    return GoldenEdit(
        f"suites.{name}", kind, name, path, line, tuple(words), digest(content), False, heir
    )


def _line(head: Revision, setting: str) -> int | None:
    path = head.settings.path
    return line_of(decode(head.tree.read(path) or b"", path), setting)
