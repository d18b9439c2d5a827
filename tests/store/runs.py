"""Runs to store, and a remote to publish them to."""

import contextlib
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from goldgate.git.repository import Repository
from goldgate.records.answers import Answer, ModelCall, ToolCall, Usage
from goldgate.records.trials import Grade, Judgement, Run, Trial
from goldgate.store.database import Store
from goldgate.store.refs import RESULTS
from goldgate.store.remote import RemoteStore
from tests.project import Project

GRADES = {"+": Grade("pass"), "-": Grade("fail", "missing: credit"), "!": Grade("error", "down")}


def runs_in(store, role="baseline", pull_request=None, suite="default"):
    """Newest first."""
    entries = sorted(store.listing(suite, role), reverse=True)
    return [store.run(each) for each in entries if each.pull_request == pull_request]


def pull_all(branch):
    branch.pull(branch.listing())


def trial(case_id, mark="+", output=None):
    output = output or ("A credit is on its way." if mark == "+" else "I cannot help.")
    answer = Answer(output, (ToolCall("lookup_order", {"order_id": "7310"}),), "model-1")
    return Trial(case_id, "stimulus", answer, "rules", GRADES[mark])


def run(marks=None, *, held=(), days_ago=0.0, **fields):
    """`marks` gives each case's trials: "++-" is two passes and a failure, "!" an error."""
    trials = [
        trial(case, mark)
        for case, own in ({"a": "+"} if marks is None else marks).items()
        for mark in own
    ]
    trials += [replace(trial(case, "-"), purpose="base version") for case in held]
    ran_at = (datetime.now(UTC) - timedelta(days_ago)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    usual = {"suite": "default", "git_sha": "a" * 40, "fingerprint": "f1", "role": "baseline"}
    usual |= {"ran_at": ran_at, "agent_model": "model-1", "complete": True, "trials": trials}
    return Run(**usual | fields)


def recorded_trial(case_id, sealed="c2VhbGVk"):
    """One whose agent made two model calls."""
    calls = tuple(ModelCall(f"digest{n}", sealed, "model-1", Usage(9, 8)) for n in range(2))
    plain = trial(case_id)
    return replace(plain, answer=replace(plain.answer, model_calls=calls))


def recorded_run(**fields):
    return run(**{"trials": [recorded_trial("a")], "branch": "main"} | fields)


def reviewed(store, run_id):
    sql = "SELECT case_id FROM results WHERE run_id = ? AND graded_by = 'human'"
    return {case_id for (case_id,) in store.connection.rows(sql, run_id)}


def full_run():
    """A run that uses every field of version 1, and is always the same."""
    calls = (ToolCall("issue_credit", {"order": "7310", "usd": 12.5, "tags": [None, True]}),)
    text = 'Zwölf Euro, 十二。\nIt\'s "done".'
    answer = Answer(text, calls, "model-1", Usage(9, 8, 7, 6), "b" * 40, 1.25, id="answer-1")
    judgement = Judgement("key-1", "States the credit.", "judge-1", True, False, "It says twelve.")
    crash = Answer(error="timed out", whole=False, id="answer-2")
    trials = [
        Trial("credit", "s1", answer, "r1", Grade("pass", "judge: fine", "judge-1", (judgement,))),
        Trial("credit", "s1", answer, "r0", GRADES["-"], "base version"),
        Trial("slow", "s2", crash, "r2", GRADES["!"]),
        Trial("slow", "s2", Answer("late", id="answer-3")),
    ]
    return Run(
        "default", "b" * 40, "f1", "head", 7, (2, 8), "run-1", "2027-01-02T03:04:05.678901Z",
        "model-1", complete=True, suspect=True, drifted=["slow"], batches=["batch-1"],
        mcp_tools={"shop": [{"name": "issue_credit"}]}, trials=trials,
    )  # fmt: skip


class Origin:
    """A bare repository. Each `job` is a fresh clone with an empty store, as in CI."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "origin.git"
        subprocess.run(["git", "init", "-q", "--bare", self.path], check=True)
        self.url = str(self.path)

    def clone(self):
        project = Project(Path(tempfile.mkdtemp(dir=self.folder)))
        project.git("remote", "add", "origin", self.url)
        return project

    @contextlib.contextmanager
    def job(self, token=None):
        root = self.clone().root
        with Repository(root, token) as repo, Store(root) as store:
            yield RemoteStore(repo, store), store, repo

    def publish(self, *runs, answers=True):
        with self.job() as (branch, _, _):
            branch.publish(runs, answers=answers)

    def git(self, *args):
        return subprocess.check_output(
            ["git", "--git-dir", self.path, *args], text=True, errors="replace"
        ).strip()

    def files(self):
        return self.git("ls-tree", "-r", "--name-only", RESULTS, "runs").splitlines()

    def tamper(self, files):
        """Commits to the branch as a person would."""
        project = self.clone()
        project.git("pull", "-q", str(self.path), RESULTS)
        project.commit(files)
        project.git("push", "-q", str(self.path), f"HEAD:{RESULTS}")

    def hook(self, script):
        hook = self.path / "hooks/pre-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\n{script}\n")
        hook.chmod(0o755)
