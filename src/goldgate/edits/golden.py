"""Golden edits: every way in which head changes what counts as correct."""

from collections.abc import Iterable, Iterator

from goldgate.config.toml_lines import line_of
from goldgate.config.user_files import decode
from goldgate.edits import expectations, graders
from goldgate.edits.case_edits import case_edits
from goldgate.edits.differences import details, gravest
from goldgate.edits.setting_edits import Setting, shared_settings, suite_settings
from goldgate.records.digest import digest
from goldgate.records.report import EditKind, GoldenEdit
from goldgate.suite.revision import Revision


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
            edits += graders.hook_edits(base, head, name, heir)
    cases = sum(map(len, base.cases.values()))
    return [
        *edits,
        *_as_edits(shared_settings(base.settings, head.settings, cases), head),
        *graders.judge_prompt_edits(base, head),
        *graders.label_edits(base, head),
        *graders.custom_check_edits(base, head),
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
    shared = Setting("checks", old, new, list(expectations.in_shared(old, new)))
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
