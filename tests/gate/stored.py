"""The toy before and after an edit to its prompt, with every answer already in the store.

No agent runs, so a test says exactly how each trial went. Trials are letters, as in `records`.
"""

import dataclasses
import itertools

from goldgate.changes.surface import Surface
from goldgate.gate.check import check
from goldgate.gate.push import record_push
from goldgate.records.footprint import Footprint
from goldgate.records.trials import days_ago
from goldgate.sampling.stored_runs import with_fingerprint
from goldgate.suite.revision import load
from tests.sampling.bench import graded_for
from tests.sampling.records import run
from tests.toy import prompt

BEFORE = {"before": {"prompt.md": prompt(topic0="right, as it was")}}
_ENOUGH = 24  # trials of a case on one side of a check


class Stored:
    def __init__(self, suite):
        self.job, self.store = suite.session.job, suite.session.stored_runs.store
        before = load(self.job.repo.tree("before"), self.job.environment)
        self.before, self.after = Surface(before.tree, before.settings, "toy"), suite.surface
        self._subjects, self._age = suite.subjects, itertools.count(1000, -1)
        self.asked_for_acceptances = []

    def add(self, surface, usual, other=None, **fields):
        """Stores a newer run. `other` has the trials of the cases that are not as `usual`."""
        own = [
            trial
            for subject in self._subjects
            for trial in graded_for(subject, (other or {}).get(subject.case.id, usual))
        ]
        new = run(*own, git_sha=surface.tree.sha, ran_at=days_ago(next(self._age) / 1000), **fields)
        stimuli = tuple(subject.case.stimulus.key for subject in self._subjects)
        seen = Footprint(("app.py", "prompt.md"), stimuli=stimuli)
        self.store.save(with_fingerprint(new, surface, seen))
        return new

    def baseline(self, usual="ppp", drifted=(), **other):
        return self.add(self.before, usual, other, drifted=list(drifted))

    def answers(self, head=None, base=None, **fields):
        """Stores what each side will answer. A case's last letter goes on; the others pass."""

        def padded(side):
            return {name: own.ljust(_ENOUGH, own[-1]) for name, own in (side or {}).items()}

        own = self.add(self.after, "p" * 6, padded(head), role="head", **fields)
        self.add(self.before, "p" * 6, padded(base), role="base", beside=own.id)

    def check(self, **options):
        job = dataclasses.replace(self.job, **options)
        return _unpaid(check(job, self.before.tree, self.after.tree))

    def push(self, *accepted, before=True):
        """These pull requests were accepted. Without `before`, the earlier commit is unknown."""

        def find(numbers, since):
            self.asked_for_acceptances.append((numbers, since))
            return accepted

        return _unpaid(record_push(self.job, self.before.tree if before else None, find))

    def newest(self, role):
        return self.store.run(max(self.store.listing("toy", role)))


def _unpaid(report):
    assert not report.spending, "the agent was asked"
    return report


def outcomes(report):
    """Of the cases that do not simply pass."""
    return {row.id: row.outcome for row in report.cases if row.outcome != "passing"}


def problems(report):
    return [(each.code, each.cases) for each in (*report.blockers, *report.problems)]
