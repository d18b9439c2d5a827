"""The toy before and after an edit to its prompt, with every answer already in the store.

No agent runs, so a test says exactly how each trial went. Trials are letters, as in `records`.
"""

import dataclasses
import itertools

from msgspec.structs import replace

from goldgate.changes.surface import Surface
from goldgate.gate.check import check
from goldgate.gate.drift import watch_drift
from goldgate.gate.push import record_push
from goldgate.records.footprint import Footprint
from goldgate.records.trials import days_ago
from goldgate.sampling.stored_runs import with_fingerprint
from goldgate.suite.revision import load
from tests.sampling.bench import graded_for
from tests.sampling.records import LIVE, run, trial
from tests.toy import prompt

BEFORE = {"before": {"prompt.md": prompt(topic0="right, as it was")}}
_ENOUGH = 24  # trials of a case on one side of a check
_READ = ("app.py", "prompt.md")
_SAID = {"p": "right", "f": "wrong"}


class Stored:
    def __init__(self, suite):
        self.job, self.store = suite.session.job, suite.session.stored_runs.store
        before = load(self.job.repo.tree("before"), self.job.environment)
        self.before, self.after = Surface(before.tree, before.settings, "toy"), suite.surface
        self._subjects, self._age = suite.subjects, itertools.count(1000, -1)
        self.asked_for_acceptances = []

    def add(self, surface, usual, other=None, *more, **fields):
        """Stores a newer run. `other` has the trials of the cases that are not as `usual`."""
        own = [
            each
            for subject in self._subjects
            for each in graded_for(subject, (other or {}).get(subject.case.id, usual))
        ]
        ran_at = days_ago(next(self._age) / 1000)
        new = run(*own, *more, git_sha=surface.tree.sha, ran_at=ran_at, **fields)
        stimuli = tuple(subject.case.stimulus.key for subject in self._subjects)
        seen = Footprint(_READ, stimuli=stimuli)
        self.store.save(with_fingerprint(new, surface, seen))
        return new

    def baseline(self, usual="ppp", drifted=(), **other):
        return self.add(self.before, usual, other, drifted=list(drifted))

    def answers(self, head=None, base=None, **fields):
        """Stores what each side will answer. A case's last letter goes on; the others pass."""

        own = self.add(self.after, "p" * 6, _padded(head), role="head", **fields)
        self.live_base(own, _padded(base))

    def live_base(self, head, other=None, *more):
        """Stores what the base answers, from its own files, beside that run of head."""
        fields = {"role": "base", "beside": head.id, "own_files": _READ}
        self.add(self.before, "p" * 6, other, *more, **fields)

    def check(self, **options):
        job = dataclasses.replace(self.job, **options)
        return _unpaid(check(job, self.before.tree, self.after.tree))

    def push(self, *accepted, before=True):
        """These pull requests were accepted. Without `before`, the earlier commit is unknown."""

        def find(numbers, since):
            self.asked_for_acceptances.append((numbers, since))
            return accepted

        return _unpaid(record_push(self.job, self.before.tree if before else None, find))

    def ungraded(self, answers=None, model=None, **fields):
        """Stores a run that was cut short while it waited for the judge's batch."""
        own = {each.case.id: "p" * 6 for each in self._subjects} | _padded(answers)
        said = (
            replace(trial(name=name, output=_SAID[letter], model=model), grade=None)
            for name in own
            for letter in own[name]
        )
        # Its trials ran alone, so that no failure is asked again to rule out load.
        self.add(self.after, "", {}, *said, complete=False, isolation="alone", **fields)

    def night(self, answers=None, *accepted, model=None, **options):
        """Runs the scheduled job, which takes up these answers."""
        self.ungraded(answers, model=model)
        job = dataclasses.replace(self.job, **options)
        return _unpaid(watch_drift(job, batch=True, accepted=lambda *_: accepted))

    def subject(self, case_id):
        return next(each for each in self._subjects if each.case.id == case_id)

    def probe(self, name, case_id, letter="p", **answer):
        """Returns a trial that is no sample, under the name by which a check has stored it."""
        own = trial(letter, case_id, purpose="probe", rules=self.subject(case_id).rules, **answer)
        return replace(own, case_id=name)

    def spot_check(self, case_id):
        name = f"live {case_id} {self.subject(case_id).rules}"
        return self.probe(name, case_id, model_calls=LIVE)

    def newest(self, role):
        return self.store.run(max(self.store.listing("toy", role)))


def _padded(side):
    def padded(own):
        return own.ljust(_ENOUGH, own[-1]) if isinstance(own, str) else own

    return {name: padded(own) for name, own in (side or {}).items()}


def _unpaid(report):
    assert not report.spending, "the agent was asked"
    return report


def outcomes(report):
    """Of the cases that do not simply pass."""
    return {row.id: row.outcome for row in report.cases if row.outcome != "passing"}


def problems(report):
    return [(each.code, each.cases) for each in (*report.blockers, *report.problems)]


def noted(report, words):
    return any(words in note for note in report.notes)
