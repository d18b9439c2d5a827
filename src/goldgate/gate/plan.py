"""What changed between two revisions, and which cases that calls for. No agent is asked."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from goldgate.changes.detectors.paths import is_doc_or_test, is_housekeeping
from goldgate.changes.diff import find_changes
from goldgate.changes.selection import History, Plan, check_scopes, select
from goldgate.changes.surface import Surface
from goldgate.changes.words import gained_words
from goldgate.edits.golden import golden_edits
from goldgate.git.tree import Tree
from goldgate.records.cases import Case
from goldgate.records.outcomes import Change, ChangeKind, GoldenEdit
from goldgate.records.report import CaseReport, Place, Report
from goldgate.sampling.job import Job
from goldgate.sampling.stored_runs import Results
from goldgate.suite.revision import Revision, load, load_base


@dataclass
class SuitePlan:
    head: Surface
    base: Surface | None  # None for a new suite
    cases: list[Case]  # head's; none if the suite was deleted
    base_cases: dict[str, Case]  # by the id that head gives them
    changes: list[Change]  # the agent's
    edited: dict[str, str]  # why each edited case runs
    everything: bool
    rows: dict[str, CaseReport] = field(init=False)

    def __post_init__(self) -> None:
        path = self.head.suite.cases_file
        self.rows = {
            case.id: CaseReport(self.head.name, case.id, Place(path, case.line), False, "")
            for case in self.cases
        }
        self.mark({})

    @property
    def compares(self) -> bool:
        """Whether head may answer differently from the base, so that both must be asked."""
        return self.base is not None and bool(self.changes or self.everything)

    @property
    def may_differ(self) -> bool:
        if self.changes or self.edited or self.everything:
            return True
        if self.base is None:
            return False
        # An MCP server's tools can come from any file, and only the running server can say.
        servers = self.head.suite.mcp
        return self.base.suite.mcp != servers or (
            any(server.command for server in servers.values())
            and any(map(may_be_read, self.base.tree.changed_paths(self.head.tree)))
        )

    def choose(self, seen: Callable[[], History]) -> Plan:
        everything = "--all was given" if self.everything else "the suite is new"
        if self.everything or self.base is None:
            why = dict.fromkeys(self.rows, everything) | self.edited
            chosen = Plan(why, frozenset(why), narrowed=False, uncovered=[])
        else:
            # A scope narrows only as far as both sides allow.
            old, new = self.base.suite.scopes, self.head.suite.scopes
            scopes = {path: old[path] + new[path] for path in old if path in new}
            words = gained_words(self.base.tree, self.head.tree, self.changes)
            chosen = select(self.cases, self.changes, scopes, self.edited, seen, words)
        self.mark(chosen.why)
        return chosen

    def mark(self, why: dict[str, str]) -> None:
        for case_id, row in self.rows.items():
            row.selected, row.why = case_id in why, why.get(case_id, "no change reaches it")


@dataclass
class Survey:
    base: Revision
    head: Revision
    suites: list[SuitePlan]
    report: Report


def plan(job: Job, base: Tree, head: Tree, *, everything: bool = False) -> Report:
    started = time.monotonic()
    found = survey(job, base, head, everything)
    report = found.report
    report.kind, report.estimated_calls = "plan", 0
    with Results(job, report.notes) as results:
        for suite in found.suites:
            chosen = suite.choose(partial(_history, results, suite))
            report.notes += chosen.uncovered
            report.estimated_calls += _first_calls(suite, chosen)
    report.seconds = time.monotonic() - started
    return report


def survey(job: Job, base_tree: Tree, head_tree: Tree, everything: bool) -> Survey:
    head = load(head_tree, job.environment, job.config)
    base = load_base(base_tree, head)
    edits = golden_edits(base, head)
    suites = list(_suites(base, head, edits, everything))
    changes = [*dict.fromkeys(change for suite in suites for change in suite.changes)]
    changes += map(_as_change, edits)
    accounted = {change.path for change in changes} | head.settings.own_files
    # Where no suite has a base, no file was weighed, and so none was left out.
    edited = base_tree.changed_paths(head_tree) if any(suite.base for suite in suites) else []
    report = Report(
        "check",
        head_tree.sha,
        base_tree.sha,
        config=job.config,
        dirty=head_tree.dirty,
        changes=changes,
        left_out=[path for path in edited if path not in accounted],
        cases=[row for suite in suites for row in suite.rows.values()],
        golden_edits=edits,
        edits_block=base.settings.gate.golden_edits == "block",
        notes=[f"The base's `{path}` does not load as a whole." for path in base.unreadable],
    )
    return Survey(base, head, suites, report)


def may_be_read(path: str) -> bool:
    """Whether a file outside the surface could still be one that an agent or its server reads."""
    return not (is_housekeeping(path) or is_doc_or_test(path) or path.startswith(".github/"))


def _suites(
    base: Revision, head: Revision, edits: list[GoldenEdit], everything: bool
) -> Iterator[SuitePlan]:
    heirs = {edit.renamed_to: edit.suite for edit in edits if edit.renamed_to and not edit.is_case}
    deleted = [name for name in base.cases if name not in head.cases and name not in heirs.values()]
    for name in [*head.cases, *deleted]:
        old_name = heirs.get(name) or name
        before = Surface(base.tree, base.settings, old_name) if old_name in base.cases else None
        after = Surface(head.tree, base.settings if name in deleted else head.settings, name)
        if name not in deleted:
            after.check_named_files()
            check_scopes(head.cases[name], after.suite.scopes)
        own = [edit for edit in edits if edit.suite == name and edit.is_case]
        new_ids = {edit.id: edit.renamed_to or edit.id for edit in own}
        yield SuitePlan(
            head=after,
            base=before,
            cases=head.active(name),
            base_cases={new_ids.get(case.id, case.id): case for case in base.active(old_name)},
            changes=_agent_changes(before, after) if before else [],
            edited=_edited(head.active(name), own, edits),
            everything=everything,
        )


def _agent_changes(base: Surface, head: Surface) -> list[Change]:
    """The base's `watch` and `ignore` bind head too, so a pull request cannot hide its own work."""
    old, new = base.suite, head.suite
    changes = find_changes(base, head)
    if (old.watch, old.ignore) != (new.watch, new.ignore):
        bound = replace(new, watch=old.watch, ignore=old.ignore)
        settings = replace(head.settings, suites=head.settings.suites | {head.name: bound})
        hidden = find_changes(base, Surface(head.tree, settings, head.name))
        paths = {change.path for change in hidden}
        changes = hidden + [change for change in changes if change.path not in paths]
    return changes


def _edited(cases: list[Case], own: list[GoldenEdit], edits: list[GoldenEdit]) -> dict[str, str]:
    kinds = {edit.renamed_to or edit.id: edit.kind for edit in own}
    others = {edit.id for edit in edits if not edit.is_case}
    why = {}
    for case in cases:
        if case.id in kinds:
            why[case.id] = f"the case was {kinds[case.id]}"
        elif others.intersection(custom_edit_ids(case)):
            why[case.id] = "its custom check changed"
    return why


def custom_edit_ids(case: Case) -> list[str]:
    return [f"custom.{name.partition(':')[0]}" for name in case.expectation.custom]


def _as_change(edit: GoldenEdit) -> Change:
    kind: ChangeKind = "case" if edit.is_case else "config"
    summary = f"{'case ' * edit.is_case}`{edit.id}` {edit.kind}"
    return Change(kind, edit.path, edit.line, edit.renamed_to or edit.id, summary)


def _history(results: Results, suite: SuitePlan) -> History:
    assert suite.base is not None
    # Working out a fingerprint reads the whole repository, so a plan avoids it where it can.
    recorded = results.store.fingerprints(suite.base.name)
    if not recorded and not results.any_published():
        return {}
    if known := recorded.get(suite.base.tree.sha):
        suite.base.fingerprint = known
    return results.baseline(suite.base, len(suite.cases)).seen(suite.cases)


def _first_calls(suite: SuitePlan, chosen: Plan) -> int:
    """Head's first pass. An edited expectation is graded on stored answers."""
    known = set() if suite.compares else {case.stimulus.key for case in suite.base_cases.values()}
    return sum(case.id in chosen.why and case.stimulus.key not in known for case in suite.cases)
