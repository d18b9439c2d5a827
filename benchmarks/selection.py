"""What selection saves and what it misses, through the real gate on a real repository.

Run: python benchmarks/selection.py [--seed N] [--faults N]
"""

import argparse
import os
import random
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import selection_project as project

from goldgate.config.environment import Environment
from goldgate.gate.check import check
from goldgate.gate.push import record_push
from goldgate.git.repository import Repository
from goldgate.sampling.job import Job

MIX = {
    project.unrelated: 55,
    project.layout: 8,
    project.cases: 10,
    project.tool: 10,
    project.scoped_prompt: 9,
    project.main_prompt: 5,
    project.model: 3,
}
# Each fault, with the kind of pull request that it turns up in.
FAULTS = {
    "a tool takes all of another's topics": (
        project.tool,
        project.theft(topics=3, in_other_words=False),
    ),
    "a tool takes one topic": (project.tool, project.theft(topics=1, in_other_words=False)),
    "a tool takes all topics, by synonyms": (
        project.tool,
        project.theft(topics=3, in_other_words=True),
    ),
    "a tool's description drops a topic": (project.tool, project.topic_dropped),
    "a tool's parameter is renamed": (project.tool, project.parameter_renamed),
    "a scoped prompt gets a fact wrong": (project.scoped_prompt, project.scoped_fact_wrong),
    "the main prompt loses a rule": (project.main_prompt, project.main_rule_lost),
    "the model is swapped for a small one": (project.model, project.small_model),
}
# The blind spot of sentinels: few cases of a trajectory, and no shared word to find them by.
BLIND_SPOT = "a tool takes one topic, by a synonym"


class Team:
    """A repository, with its pushes gated and recorded as CI would."""

    def __init__(self, folder, seed):
        self.folder, self.root, self.seed = folder, folder / "shop", seed
        self.serial = 0
        self.blocked_by_full_run, self.missed = Counter(), Counter()
        os.environ["BENCHMARK_FOLDER"] = str(folder)
        self.root.mkdir()
        self.git("init", "-q", "-b", "main")
        self.files, self.main = {}, None
        self.first_recording = self.merge(project.initial_files(random.Random(seed)))

    def git(self, *args):
        identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com")
        return subprocess.check_output(["git", *identity, *args], cwd=self.root, text=True).strip()

    def commit(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(exist_ok=True)
            (self.root / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change")

    def edited(self, files, edit, number):
        self.serial += 1
        return files | edit(files, random.Random(f"{self.seed} {number}"), self.serial)

    def invoke(self, action, number=None):
        """The report, and the calls that the agent itself counted."""
        self.serial += 1
        (self.folder / "dice").write_text(f"{self.seed} {self.serial}")
        (self.folder / "calls").write_text("")
        with Repository(self.root) as repo:
            job = Job(repo, repo.tree("HEAD"), Environment.read(), pull_request=number)
            report = action(job, self.main and repo.tree(self.main))
        return report, (self.folder / "calls").stat().st_size

    def push(self, files, number, fault=None):
        self.commit(files)
        report, calls = self.invoke(lambda job, base: check(job, base, job.on_disk), number)
        if fault:
            # Under a number of its own, so that the pull request cannot reuse these answers.
            full, _ = self.invoke(
                lambda job, base: check(job, base, job.on_disk, everything=True), 10**6 + number
            )
            if full.verdict == "blocked":
                self.blocked_by_full_run[fault] += 1
                self.missed[fault] += report.verdict != "blocked"
        return report, calls

    def merge(self, files):
        self.commit(files)
        report, calls = self.invoke(record_push)
        assert report.verdict == "pass", report.problems
        self.files, self.main = files, self.git("rev-parse", "HEAD")
        return calls


def hundred_pull_requests(team):
    """Each has an edit, a follow-up and a push of docs. Every other agent change starts faulty."""
    kinds = [kind for kind, count in MIX.items() for _ in range(count)]
    random.Random(team.seed).shuffle(kinds)
    calls, met, totals = Counter(), Counter(), Counter()
    for number, kind in enumerate(kinds, 1):
        faults = [name for name, (where, _) in FAULTS.items() if where is kind]
        fault = faults[met[kind] // 2 % len(faults)] if faults and met[kind] % 2 == 0 else None
        met[kind] += 1
        first = team.edited(team.files, FAULTS[fault][1] if fault else kind, number)
        second = team.edited(team.files if fault else first, kind, number)
        third = team.edited(second, project.docs, number)
        for files, planted in ((first, fault), (second, None), (third, None)):
            report, spent = team.push(files, number, planted)
            calls[kind] += spent
            size = files[project.CASES].count("\n")
            totals["everything"] += size
            totals["watched"] += size * (kind is not project.unrelated)
            totals["harmless"] += not planted
            totals["not green"] += not planted and report.verdict != "pass"
        totals["recording"] += team.merge(third)
    return calls, totals


def print_savings(team, calls, totals):
    print("| Pull requests | Number | Agent calls |\n|---|---|---|")
    for kind, count in MIX.items():
        print(f"| {kind.__name__.replace('_', ' ')} | {count} | {calls[kind]:,} |")
    ours, recording = calls.total(), totals["recording"] + team.first_recording
    print(f"\ngoldgate: {ours:,} calls, and {recording:,} more to record baselines")
    for name, key in (("on each push", "everything"), ("if a watched file changed", "watched")):
        theirs = totals[key]
        ratios = (
            f"{theirs / ours:.1f} times as many ({theirs / (ours + recording):.1f} with recording)"
        )
        print(f"everything {name}: {theirs:,} calls, {ratios}")
    print(f"harmless pushes that were not green: {totals['not green']} of {totals['harmless']}")
    print(
        f"faults missed: {team.missed.total()} of {team.blocked_by_full_run.total()}\n", flush=True
    )


def more_faults(team, each):
    """A hundred pull requests hold too few faults to measure a rate of 2%."""
    edits = {name: edit for name, (_, edit) in FAULTS.items()}
    edits[BLIND_SPOT] = project.theft(topics=1, in_other_words=True)
    print("| Planted fault | Blocked by a full run | Missed |\n|---|---|---|")
    for index, (name, edit) in enumerate(edits.items(), 1):
        count = 5 * each if name == BLIND_SPOT else each  # where misses are likely, look harder
        for number in range(1000 * index, 1000 * index + count):
            team.push(team.edited(team.files, edit, number), number, name)
        print(f"| {name} | {team.blocked_by_full_run[name]} | {team.missed[name]} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=7, help="further faults of each kind")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="goldgate-selection-") as folder:
        team = Team(Path(folder), options.seed)
        print_savings(team, *hundred_pull_requests(team))
    with tempfile.TemporaryDirectory(prefix="goldgate-selection-") as folder:
        more_faults(Team(Path(folder), options.seed), options.faults)


if __name__ == "__main__":
    main()
