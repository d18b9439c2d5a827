"""A repository on a forge: a bare remote, its pull requests, and the jobs that events start."""

import itertools
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from tests.project import Project
from tests.standins.github import REPOSITORY, TOKEN

ZEROS = "0" * 40
PROMPT = "prompts/system.md"
RULES = "Refunds take five days.\nShipping is free.\nWe open at nine.\n"
CASES = [
    {"id": "refund", "input": "How long is a refund?", "must_include": ["five days"]},
    {"id": "shipping", "input": "What does shipping cost?", "must_include": ["free"]},
    {"id": "hours", "input": "When do you open?", "must_include": ["nine"]},
]
SETTINGS = '[suites.shop]\nagent = { command = "sh agent.sh" }\nwatch = ["prompts/**"]\n'
# The agent recites its prompt, or the file $OUTSIDE where there is one, and counts its calls.
AGENT = 'cat >/dev/null; echo >>"${CALLS:-/dev/null}"\n'
AGENT += f'cat "$OUTSIDE" 2>/dev/null || cat {PROMPT}\n'
APP = {"README.md": "A shop.\n", "agent.sh": AGENT, PROMPT: RULES}
GATE = {"goldgate.toml": SETTINGS, "evals/cases.jsonl": CASES}
BREAK = {PROMPT: RULES.replace("five days", "a while")}
HARMLESS = {PROMPT: RULES + "Be kind.\n"}


@dataclass
class Finished:
    status: int
    log: str
    outputs: dict
    summary: str
    calls: int
    workspace: Project

    @property
    def result(self):
        return self.status, self.outputs["verdict"]


class Hosted:
    def __init__(self, folder, github):
        self.folder, self.github = folder, github
        self.remote = folder / "remote.git"
        self.author = Project(folder / "author")
        self.author.git("init", "-q", "--bare", "-b", "main", str(self.remote))
        self.author.git("remote", "add", "origin", str(self.remote))
        self._jobs = itertools.count(1)
        self.earlier_step = None  # a shell command that runs between the checkout and goldgate

    def tip(self, ref="main"):
        return self.author.git("--git-dir", str(self.remote), "rev-parse", ref)

    def stored(self):
        """The files of the stored results."""
        git = ("--git-dir", str(self.remote))
        if not self.author.git(*git, "for-each-ref", "refs/goldgate/results"):
            return set()
        return set(
            self.author.git(*git, "ls-tree", "-r", "--name-only", "refs/goldgate/results").split()
        )

    def push(self, files, branch="main", start=None):
        """A commit on a branch, which `start` makes or resets."""
        if start or self.author.git("branch", "--show-current") != branch:
            self.author.git("checkout", "-q", "-B", branch, start or branch)
        sha = self.author.commit(files)
        self.author.git("push", "-q", "--force", "origin", branch)
        return sha

    def pull(self, files, number=1, base="main", afresh=False, **who):
        """Open a pull request, or push to it, and make its test merge as GitHub does."""
        branch = f"change-{number}"
        head = self.push(files, branch, base if afresh or number not in self.github.pulls else None)
        self.author.git("checkout", "-q", "--detach", base)
        self.author.git("merge", "-q", "--no-ff", "-m", "Test merge", branch)
        merge, parent = self.author.git("rev-parse", "HEAD", "HEAD^").split()
        self.author.git("push", "-q", "--force", "origin", f"HEAD:refs/pull/{number}/merge")
        self.github.set_pull(number, base=(base, parent), head=(branch, head), merge=merge, **who)
        pull = self.github.pulls[number]
        return {"action": "opened", "number": number, "pull_request": pull, "sender": pull["user"]}

    def gate(self, event, **options):
        return self.job("pull_request", event, event["pull_request"]["merge_commit_sha"], **options)

    def record(self, branch="main", before=ZEROS, **options):
        sha = self.tip(branch)
        event = {"ref": f"refs/heads/{branch}", "before": before, "after": sha}
        return self.job("push", event, sha, **options)

    def land(self, files, branch="main", **options):
        """Push a commit, and run its job."""
        before = self.tip(branch)
        self.push(files, branch)
        return self.record(branch, before, **options)

    def merge(self, number=1, how="merge"):
        """Merge a pull request as one of GitHub's three buttons does."""
        git, pull = self.author.git, self.github.pulls[number]
        base, head = pull["base"]["ref"], pull["head"]["ref"]
        before = self.tip(base)
        git("checkout", "-q", base)
        if how == "merge":
            git("merge", "-q", "--no-ff", "-m", "Merge", head)
        elif how == "squash":
            git("merge", "-q", "--squash", head)
            git("commit", "-q", "-m", "Squash")
        else:
            git("cherry-pick", "-x", f"{base}..{head}")
        git("push", "-q", "origin", base)
        self.github.set_merged(number, git("rev-list", f"{before}..{base}").split())

    def dispatched(self, branch="main", **options):
        event = {"ref": f"refs/heads/{branch}"}
        return self.job("workflow_dispatch", event, self.tip(branch), **options)

    def queued(self, event):
        """The merge queue's job for a pull request into main."""
        group = {
            "base_ref": "refs/heads/main",
            "base_sha": self.tip(),
            "head_ref": f"refs/heads/gh-readonly-queue/main/pr-{event['number']}-{self.tip()}",
            "head_sha": event["pull_request"]["merge_commit_sha"],
        }
        return self.job("merge_group", {"merge_group": group}, group["head_sha"])

    def say(self, body, by="maintainer", number=1, **options):
        """Post a comment, and run the job that it starts."""
        event = {
            "action": "created",
            "issue": {"number": number, "pull_request": {}},
            "comment": self.github.comment(body, by, number),
        }
        return self.job("issue_comment", event, **options)

    def checkout(self, sha, depth=1):
        """What actions/checkout leaves: a detached, shallow clone without credentials."""
        workspace = Project(self.folder / f"job-{next(self._jobs)}" / "shop")
        workspace.git("remote", "add", "origin", self.remote.as_uri())
        workspace.git("fetch", "-q", *([f"--depth={depth}"] if depth else []), "origin", sha)
        workspace.git("checkout", "-q", "--detach", sha)
        return workspace

    def prepare(self, name, event, sha=None, depth=1, env=None, **inputs):
        """A job's workspace and environment."""
        sha = sha or self.tip()
        workspace = self.checkout(sha, depth)
        if self.earlier_step:
            # Files are stamped by a coarse clock, which ticks at least every 10 ms.
            step = f"sleep 0.02; {self.earlier_step}; sleep 0.02"
            subprocess.run(["sh", "-ec", step], cwd=workspace.root, check=True)
        files = workspace.root.parent
        (files / "event").write_text(json.dumps({"repository": self.github.repository(), **event}))
        for each in ("output", "summary", "calls"):
            (files / each).touch()
        inputs = {"github_token": TOKEN, **inputs}
        return workspace, {
            **{f"INPUT_{key.upper().replace('_', '-')}": value for key, value in inputs.items()},
            "CALLS": str(files / "calls"),
            "OUTSIDE": str(self.folder / "outside"),
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.github.api,
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(files / "event"),
            "GITHUB_OUTPUT": str(files / "output"),
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": "7",
            "GITHUB_SERVER_URL": self.github.url,
            "GITHUB_SHA": sha,
            "GITHUB_STEP_SUMMARY": str(files / "summary"),
            "GITHUB_WORKFLOW": "goldgate",
            "GITHUB_WORKFLOW_REF": f"{REPOSITORY}/.github/workflows/goldgate.yml@refs/heads/main",
            "GITHUB_WORKSPACE": str(workspace.root),
            **(env or {}),
        }

    def job(self, name, event, sha=None, **options):
        workspace, env = self.prepare(name, event, sha, **options)
        with mock.patch.dict(os.environ, env):
            done = workspace.goldgate("action")
        return finished(workspace, env, done.exit_code, done.output)


def launch(workspace, env, meanwhile=lambda process: None, program=("-m", "goldgate")):
    """A prepared job in a process of its own."""
    with subprocess.Popen(
        [sys.executable, "-I", *program, "action"],
        cwd=workspace.root,
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        meanwhile(process)
        log, _ = process.communicate(timeout=120)
    return finished(workspace, env, process.returncode, log)


def finished(workspace, env, status, log):
    outputs, summary, calls = (
        Path(env[name]).read_text() for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "CALLS")
    )
    outputs = dict(line.split("=", 1) for line in outputs.splitlines())
    return Finished(status, log, outputs, summary, len(calls), workspace)
