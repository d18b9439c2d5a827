"""The model calls that the real gate pays for, beside a path filter's, and the faults it misses.

Run: python -m benchmarks.selection [--seed N] [--cases N] [--each N] [--faults N]

Every call is counted by the stand-in model. Some pull requests of each kind are played and merged,
and their mean cost is weighted by the kind's share of real commits.

The path filter watches `agent/**`, `prompts/**`, `requirements.txt` and the cases. It runs the
whole suite on each push of a pull request whose diff touches one of them, as GitHub's `paths` does.
It runs nothing after the merge and keeps no baseline, while goldgate is charged for both.
"""

import argparse
import random
import statistics
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks import selection_project as project
from benchmarks.selection_model import behave
from goldgate.config.environment import Environment
from goldgate.gate.check import check
from goldgate.gate.push import record_push
from goldgate.gate.run import run
from goldgate.git.repository import Repository
from goldgate.sampling.job import Job
from tests.project import Project
from tests.standins.sampling_model import SamplingModel

# Of 100 real commits, 49 were unrelated, 15 harmless edits in the agent's files, 14 other code of
# the agent, and 22 changed a prompt, model or tool. The splits within those, and the upgrades
# on top, are assumed.
MIX = {
    project.unrelated: 49,
    project.layout: 15,
    project.refactor: 7,
    project.tool_result: 7,
    project.tool: 8,
    project.sub_prompt: 7,
    project.main_prompt: 4,
    project.model: 3,
    project.upgrade: 5,
}
PUSHES = (1, 3)  # the edit alone; or the edit, a second edit of the same place, and then docs
FAULTS = {
    "a tool takes all of another's topics": project.theft(topics=3, in_other_words=False),
    "a tool takes one topic, by a synonym": project.theft(topics=1, in_other_words=True),
    "a tool's description drops a topic": project.topic_dropped,
    "a tool's parameter is renamed": project.parameter_renamed,
    "a tool's code gives a wrong result": project.tool_broken,
    "a sub-prompt gets a fact wrong": project.fact_wrong,
    "the main prompt loses a rule": project.main_rule_lost,
    "the model is swapped for a small one": project.small_model,
    "code after the model cuts the answer": project.answer_cut,
}


class Team:
    """A repository, with its pushes gated and recorded as CI would."""

    def __init__(self, root, model, options):
        self.project, self.model, self.seed = Project(root), model, options.seed
        self.environment = Environment(dict(Environment.read()) | model.environment)
        self.serial = self.number = self.harmless = self.not_green = 0
        self.files, self.main = {}, None
        self.first_baseline = self.merge(
            project.initial_files(random.Random(self.seed), options.cases)
        )

    def edited(self, files, edit):
        self.serial += 1
        return files | edit(files, random.Random(f"{self.seed} {self.number}"), self.serial)

    def invoke(self, action, number=None):
        """The report, and the calls that the model counted."""
        self.model.seen.clear()
        self.model.requests.clear()
        with Repository(self.project.root, environment=self.environment) as repo:
            job = Job(repo, repo.tree("HEAD"), self.environment, pull_request=number)
            return action(job, self.main and repo.tree(self.main)), self.model.calls

    def gate(self, number, **options):
        return self.invoke(lambda job, base: check(job, base, job.on_disk, **options), number)

    def merge(self, files):
        commit = self.project.commit(files)
        report, calls = self.invoke(record_push)
        assert report.verdict == "pass", report.problems
        self.files, self.main = files, commit
        return calls

    def pull_request(self, kind, pushes):
        """The calls of a harmless pull request, and those of the baseline after its merge."""
        self.number += 1
        files, spent = self.files, 0
        for edit in (kind, kind, project.docs)[:pushes]:
            self.project.commit(files := self.edited(files, edit))
            report, calls = self.gate(self.number)
            spent += calls
            self.harmless += 1
            self.not_green += report.verdict != "pass"
        return spent, self.merge(files)

    def faulty_push(self, fault):
        """Whether the gate blocks it, whether a full run does, and the calls of each."""
        self.number += 1
        self.project.commit(self.edited(self.files, fault))
        report, calls = self.gate(self.number)
        # Under a number of its own, so that nothing of the pull request is reused.
        full, all_calls = self.gate(10**6 + self.number, everything=True)
        return report.verdict == "blocked", full.verdict == "blocked", calls, all_calls


@contextmanager
def new_team(options):
    with (
        tempfile.TemporaryDirectory(prefix="goldgate-selection-") as folder,
        SamplingModel(behave) as model,
    ):
        yield Team(Path(folder), model, options)


def savings(team, each):
    row("Pull requests", "Number", *(f"Calls + after the merge (pushes: {n})" for n in PUSHES))
    row(*["---"] * 4)
    ours = dict.fromkeys(PUSHES, team.first_baseline)
    for kind, share in MIX.items():
        cells = []
        for pushes in PUSHES:
            played = [team.pull_request(kind, pushes) for _ in range(each)]
            before, after = map(statistics.fmean, zip(*played, strict=True))
            ours[pushes] += share * (before + after)
            cells.append(f"{before:.0f} + {after:.0f}")
        row(kind.__name__.replace("_", " "), share, *cells)
    _, one_pass = team.invoke(lambda job, _: run(job))
    print(f"\nOne pass of the suite: {one_pass} calls. The first baseline: {team.first_baseline}.")
    print(f"Harmless pushes that were not green: {team.not_green} of {team.harmless}.\n")
    row("Pushes", "goldgate", "Path filter, 3 repeats", "Path filter, 1 repeat")
    row(*["---"] * 4)
    watched = sum(MIX.values()) - MIX[project.unrelated]
    for pushes, calls in ours.items():
        theirs = (watched * pushes * repeats * one_pass for repeats in (3, 1))
        row(pushes, f"{calls:,.0f}", *(f"{n:,} ({n / calls:.2f}x)" for n in theirs))
    print()


def faults(team, each):
    row("Planted fault", "A full run blocks", "Of those, missed", "Calls", "Calls of a full run")
    row(*["---"] * 5)
    for name, fault in FAULTS.items():
        ours, full, *calls = zip(*(team.faulty_push(fault) for _ in range(each)), strict=True)
        missed = sum(theirs and not own for own, theirs in zip(ours, full, strict=True))
        row(name, f"{sum(full)} of {each}", missed, *(f"{statistics.fmean(c):.0f}" for c in calls))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=1, help="of the cases and edits")
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--each", type=int, default=2, help="pull requests of each kind and length")
    parser.add_argument("--faults", type=int, default=3, help="faults of each kind")
    options = parser.parse_args()
    for measure, count in ((savings, options.each), (faults, options.faults)):
        if count:
            with new_team(options) as team:
                measure(team, count)


if __name__ == "__main__":
    main()
