"""The first stage of a check: what changed between two revisions, and which cases must run."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from goldgate.changes.detectors.paths import is_doc_or_test
from goldgate.changes.diff import changed_prompts, find_changes, why_unread_files_count
from goldgate.changes.earlier_steps import changed_sources
from goldgate.changes.membership import is_manifest
from goldgate.changes.selection import Called, Selection, check_scopes, select
from goldgate.changes.surface import Surface
from goldgate.config import fields
from goldgate.edits.golden import golden_edits
from goldgate.git.tree import Tree
from goldgate.records.cases import Case
from goldgate.records.errors import UsageError
from goldgate.records.footprint import Footprint, stored_name
from goldgate.records.report import Change, ChangeKind, GoldenEdit
from goldgate.sampling.job import Job
from goldgate.sampling.stored_runs import StoredRuns
from goldgate.suite.revision import Revision, load, load_base


@dataclass(frozen=True)
class Choice:
    """The cases that `--suite`, `--tag` and `--case` choose. With none given, all."""

    suite: str | None = None
    tags: Collection[str] = ()
    ids: Collection[str] = ()

    @property
    def narrows(self) -> bool:
        return bool(self.suite is not None or self.tags or self.ids)

    def includes(self, suite: str, case: Case) -> bool:
        is_named = case.id in self.ids or not set(self.tags).isdisjoint(case.tags)
        return self.suite in (None, suite) and (is_named or not (self.tags or self.ids))

    def check(self, revision: Revision) -> None:
        """Raise UsageError for a name that would choose nothing."""
        suites = [name for name in revision.cases if self.suite in (None, name)]
        if self.suite is not None and not suites:
            advice = fields.advice(self.suite, revision.cases, f"use {' or '.join(revision.cases)}")
            raise UsageError(f'no suite has the name "{self.suite}"; {advice}')
        cases = [case for suite in suites for case in revision.active(suite)]
        self._require("id", self.ids, {case.id for case in cases})
        self._require("tag", self.tags, {tag for case in cases for tag in case.tags})

    def cases(self, revision: Revision, limit: int | None = None) -> dict[str, list[Case]]:
        """Return the chosen cases by suite, or the first `limit` of them."""
        self.check(revision)
        everything = ((suite, case) for suite in revision.cases for case in revision.active(suite))
        chosen: dict[str, list[Case]] = {}
        for suite, case in [each for each in everything if self.includes(*each)][:limit]:
            chosen.setdefault(suite, []).append(case)
        return chosen

    def _require(self, noun: str, given: Collection[str], known: set[str]) -> None:
        where = f" of the suite {self.suite}" if self.suite else ""
        for name in given:
            if name not in known:
                advice = fields.advice(name, known, "drafts are not run")
                raise UsageError(f'no case{where} has the {noun} "{name}"; {advice}')


ALL_CASES = Choice()


_JUDGE_SETTINGS = ("judge.cheap", "judge.strict", "judge.prompt", "judge.base_url", "judge.api_key")


@dataclass(frozen=True)
class SuitePlan:
    """One suite on both sides, and what has changed in it."""

    head: Surface  # the files and settings that make up the agent
    base: Surface | None  # None for a new suite
    cases: Sequence[Case]  # head's; none if the suite was deleted
    base_cases: dict[str, Case]  # by the id that head gives them
    changes: Sequence[Change]  # the agent's
    edited: dict[str, str]  # why each edited or named case runs
    everything: bool  # `--all`
    unobserved: frozenset[str] = frozenset()  # the cases whose use of files was never seen
    unread: frozenset[str] = frozenset()  # the changed files that only those cases might read
    chosen: frozenset[str] | None = None  # in a partial check, the only cases that may run

    def is_chosen(self, case_id: str) -> bool:
        return self.chosen is None or case_id in self.chosen

    def has_change(self, *kinds: ChangeKind) -> bool:
        return any(change.kind in kinds for change in self.changes)

    @property
    def compares(self) -> bool:
        """Whether head may answer differently from the base, so that both must be asked."""
        return self.base is not None and bool(self.changes or self.everything)

    @property
    def may_differ(self) -> bool:
        """Whether there may be anything to run: the agent, a case or an MCP server has changed."""
        if self.changes or self.edited or self.everything:
            return True
        if self.base is None:
            return False
        # Unobserved, an MCP server's tools can come from any file, and only the server can say.
        servers = self.head.suite.mcp
        return self.base.suite.mcp != servers or (
            any(server.command for server in servers.values())
            and not self.head.suite.agent.is_observed
            and not all(map(is_doc_or_test, self.base.tree.changed_paths(self.head.tree)))
        )

    @property
    def may_change_the_model(self) -> bool:
        """Whether the model is a local gateway, and a file that nobody opens has changed."""
        seen = self.base.footprint if self.base else None
        paths = (stored_name(c.path) for c in self.changes if not is_manifest(c.path))
        return bool(seen and seen.has_gateway and not set(seen.opened).issuperset(paths))

    @property
    def why_all_counts(self) -> str | None:
        """A sentence for the report, if the suite runs for a file that its agent is not known to
        use.
        """
        return why_unread_files_count(self.base, self.head, self.changes) if self.base else None

    def select(self, called: Callable[[], Called]) -> Selection:
        """Return the cases to run, with reasons. `called` gives the tools that each has used."""
        if self.everything or self.base is None:
            why = "--all was given" if self.everything else "the suite is new"
            return Selection({case.id: why for case in self.cases} | self.edited)
        # A scope narrows only as far as both sides allow.
        old, new = self.base.suite.scopes, self.head.suite.scopes
        scopes = {path: old[path] + new[path] for path in old if path in new}
        seen = [change for change in self.changes if change.path not in self.unread]
        unknown = dict.fromkeys(self.unobserved, "it is not known which files it uses")
        return select(self.cases, seen, scopes, unknown | self.edited, called)


@dataclass(frozen=True)
class Plan:
    """Both revisions, their suites, and the edits to cases and rules."""

    base: Revision
    head: Revision
    suites: Sequence[SuitePlan]
    edits: Sequence[GoldenEdit]
    left_out: Sequence[str]  # edited files that change no agent
    unread_prompts: Sequence[Change] = ()
    partial: bool = False

    @property
    def chosen_suites(self) -> list[SuitePlan]:
        return [suite for suite in self.suites if suite.chosen is None or suite.chosen]

    @property
    def rules(self) -> Revision:
        """The revision whose judge, budget and gate settings apply."""
        return self.base if self.base.cases else self.head

    @property
    def calibrates(self) -> bool:
        """Whether a changed judge is to be measured against the labels."""
        is_changed = any(not edit.is_case and edit.id in _JUDGE_SETTINGS for edit in self.edits)
        return is_changed and not self.partial

    @property
    def has_work(self) -> bool:
        return self.calibrates or any(suite.may_differ for suite in self.chosen_suites)


def make_plan(
    job: Job,
    stored_runs: StoredRuns,
    base_tree: Tree,
    head_tree: Tree,
    everything: bool = False,
    choice: Choice = ALL_CASES,
) -> Plan:
    """Return what has changed. No agent is asked."""
    head = load(head_tree, job.environment, job.config)
    choice.check(head)
    base = load_base(base_tree, head)
    edits = golden_edits(base, head)
    suites = [_with_changes(stored_runs, suite) for suite in _suites(base, head, edits, everything)]
    accounted = {change.path for suite in suites for change in suite.changes}
    accounted |= {edit.path for edit in edits} | head.settings.own_files
    # Where no suite has a base, no file was weighed, and so none was left out.
    edited = base_tree.changed_paths(head_tree) if any(suite.base for suite in suites) else []
    left_out = [path for path in edited if path not in accounted]
    unread = changed_prompts(base_tree, head_tree, left_out)
    if choice.narrows:
        suites = [_narrowed(suite, choice) for suite in suites]
        chosen = {(suite.head.name, case_id) for suite in suites for case_id in suite.chosen or ()}
        edits = [e for e in edits if not e.is_case or (e.suite, e.renamed_to or e.id) in chosen]
    return Plan(base, head, suites, edits, left_out, unread, choice.narrows)


def shared_edit_ids(case: Case, suite: str) -> list[str]:
    """Return the ids of the edits, other than its own, that would change how a case is graded."""
    custom = [f"custom.{name.partition(':')[0]}" for name in case.expectation.custom]
    return [*custom, f"suites.{suite}.checks"]


def _suites(
    base: Revision, head: Revision, edits: list[GoldenEdit], everything: bool
) -> Iterator[SuitePlan]:
    """Yield each suite of either side, with its cases but not yet the changes to its agent."""
    old_names = {
        edit.renamed_to: edit.suite for edit in edits if edit.renamed_to and not edit.is_case
    }
    deleted = [
        name for name in base.cases if name not in head.cases and name not in old_names.values()
    ]
    for name in [*head.cases, *deleted]:
        old_name = old_names.get(name) or name
        before = Surface(base.tree, base.settings, old_name) if old_name in base.cases else None
        settings = base.settings if name in deleted else head.settings
        after = Surface(head.tree, settings, name, bound_by=before.suite if before else None)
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
            changes=[],
            edited=_edited(head.active(name), name, edits),
            everything=everything,
        )


def _with_changes(stored_runs: StoredRuns, suite: SuitePlan) -> SuitePlan:
    """Return the suite with the changes to its agent, going by the files that the base used."""
    base, head = suite.base, suite.head
    if base is None:
        return suite
    seen = Footprint(stimuli=tuple({case.stimulus.key for case in suite.base_cases.values()}))
    # Any other of the rules' files, such as a table of questions, may be read by the agent too.
    if {base.settings.path, head.settings.path}.issuperset(base.tree.changed_paths(head.tree)):
        return replace(suite, changes=find_changes(base.under(seen), head.under(seen)))
    footprint = stored_runs.observed(base, seen.stimuli)
    # The base's job did not read a new source, nor any at all if its build came from a cache.
    if footprint and (unknown := stored_runs.read_earlier(head.name) - {*footprint.read_earlier}):
        footprint = footprint.with_read_earlier(changed_sources(unknown, base.tree, head.tree))
    changes = find_changes(base.under(footprint), head.under(footprint))
    known = set((footprint or seen).stimuli)
    unseen = {name for name, case in suite.base_cases.items() if case.stimulus.key not in known}
    # A footprint clears a change only for the cases that it was made on.
    paths = {change.path for change in changes}
    further = find_changes(base.under(None), head.under(None)) if unseen else []
    further = [change for change in further if change.path not in paths]
    return replace(
        suite,
        base=base.under(footprint),
        changes=[*changes, *further],
        unread=frozenset(change.path for change in further),
        unobserved=frozenset(unseen if further else ()),
    )


def _narrowed(suite: SuitePlan, choice: Choice) -> SuitePlan:
    """Return the suite as a partial check runs it.

    The base keeps its other cases, whose stored results show whether it is sound. It loses those
    that head has edited or deleted, since grading them anew may cost.
    """
    cases = suite.base_cases | {case.id: case for case in suite.cases}
    chosen = frozenset(id_ for id_, case in cases.items() if choice.includes(suite.head.name, case))
    kept = chosen | {case.id for case in suite.cases if case.id not in suite.edited}
    edited = dict.fromkeys(choice.ids, "it was named") | suite.edited
    return replace(
        suite,
        chosen=chosen,
        base_cases={id_: case for id_, case in suite.base_cases.items() if id_ in kept},
        changes=suite.changes if chosen else [],
        edited={id_: why for id_, why in edited.items() if id_ in chosen},
    )


def _edited(cases: list[Case], suite: str, edits: list[GoldenEdit]) -> dict[str, str]:
    """Return, by case id, why each case that an edit touches has to run."""
    kinds = {e.renamed_to or e.id: e.kind for e in edits if e.is_case and e.suite == suite}
    others = {edit.id for edit in edits if not edit.is_case}
    why = {}
    for case in cases if edits else ():
        if case.id in kinds:
            why[case.id] = f"the case was {kinds[case.id]}"
        elif others.intersection(shared_edit_ids(case, suite)):
            why[case.id] = "a check that it shares changed"
    return why
