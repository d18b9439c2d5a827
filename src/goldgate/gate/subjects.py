"""Which versions of which cases a comparison runs."""

import statistics
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass

from goldgate.gate.sides import Sides
from goldgate.sampling.grader import Subject
from goldgate.suite.shards import share_of


@dataclass(frozen=True)
class Subjects:
    """The cases of one suite. The mappings are by the id that head gives a case."""

    of_head: Mapping[str, Subject]
    # The base's version of each case that head has edited or deleted. Head is held to these too,
    # so that an edit cannot hide a failure.
    base_versions: Mapping[str, Subject]
    shared: Set[Subject]  # those of head's that ask the agent what the base's asked
    why: Mapping[str, str]  # each case that runs in this job, with the reason
    selected: Sequence[Subject]  # every version of those cases
    compared: Sequence[Subject]  # the selected ones that both sides answer
    regressed_before: Set[Subject]  # on an earlier push of this pull request
    watched: Set[Subject]  # they get many more trials
    notes: Sequence[str]

    @property
    def on_both_sides(self) -> list[Subject]:
        """The subjects for which the base may have stored answers, selected or not."""
        shared = (subject for subject in self.of_head.values() if subject in self.shared)
        return [*shared, *self.base_versions.values()]

    def not_in(self, decided: Collection[Subject]) -> list[Subject]:
        """Return the compared subjects that are still to be decided."""
        return [subject for subject in self.compared if subject not in decided]


def select_subjects(sides: Sides) -> Subjects:
    """Return the suite's cases, and which of them this job runs. No agent is asked."""
    suite, grader = sides.suite, sides.session.grader
    of_head = {case.id: grader.subject(case, sides.head.runner) for case in suite.cases}
    base_versions = _base_versions(sides, of_head) if suite.compares else {}
    shared = {
        of_head[case.id]
        for case in suite.cases
        if (old := suite.base_cases.get(case.id)) and old.stimulus.key == case.stimulus.key
    }

    selection = suite.select(lambda: sides.base.baseline.tools_called(suite.cases))
    why = dict.fromkeys(base_versions, "its rules changed") | selection.why
    why = {case_id: reason for case_id, reason in why.items() if suite.is_chosen(case_id)}
    if part := sides.session.job.part:
        versions = base_versions | of_head
        mine = share_of({id_: _usual_seconds(sides, versions[id_]) for id_ in why}, part)
        why = {case_id: reason for case_id, reason in why.items() if case_id in mine}

    everything = [*of_head.items(), *base_versions.items()]
    selected = [subject for case_id, subject in everything if case_id in why]
    comparable = shared.union(base_versions.values()) if suite.compares else set()
    regressed = {s for _, s in everything if s.case.id in sides.earlier_checks.regressed}
    critical = {subject for _, subject in everything if subject.case.critical}
    return Subjects(
        of_head,
        base_versions,
        shared,
        why,
        selected,
        compared=[subject for subject in selected if subject in comparable],
        regressed_before=regressed,
        # Under `--watch` a half-typed line breaks every case, which says nothing of the next save.
        watched=critical if sides.session.job.on_save else critical | regressed,
        notes=selection.uncovered,
    )


def _base_versions(sides: Sides, of_head: Mapping[str, Subject]) -> dict[str, Subject]:
    """Return the base's version of each case that head lacks, or asks or grades differently."""
    found = {}
    for case_id, case in sides.suite.base_cases.items():
        old = sides.session.grader.subject(case, sides.base.check_runner, purpose="base version")
        new = of_head.get(case_id)
        if not new or (new.rules, new.case.stimulus.key) != (old.rules, case.stimulus.key):
            found[case_id] = old
    return found


def _usual_seconds(sides: Sides, subject: Subject) -> float:
    stored = sides.base.baseline.of(subject.case)
    return statistics.fmean([trial.answer.seconds for trial in stored] or [1.0])
