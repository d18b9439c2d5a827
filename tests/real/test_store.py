"""The store on a real forge, with many jobs at once."""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from goldgate.git.repository import Repository
from goldgate.store.database import Store
from goldgate.store.refs import RESULTS
from goldgate.store.remote import RemoteStore
from tests.gate import shop
from tests.github.hosted import ZEROS, finished
from tests.project import Project
from tests.store.runs import run

pytestmark = pytest.mark.real

JOBS, TRIALS = 20, 3
PATIENCE = 600  # seconds


class Forge:
    """A private repository on Gitea, whose API the jobs use too."""

    def __init__(self, gitea, folder):
        self.gitea, self.folder = gitea, folder
        gitea.ask("maintainer", "POST", "/user/repos", name="shop", private=True)
        self.url = f"{gitea.url}/maintainer/shop.git"
        self.signed_in = self.url.replace("//", f"//maintainer:{gitea.tokens['maintainer']}@")
        self.author = Project(folder / "author")
        self.author.git("remote", "add", "origin", self.signed_in)

    def push(self, files, branch):
        sha = self.author.commit(files)
        self.author.git("push", "-q", "origin", f"HEAD:refs/heads/{branch}")
        return sha

    def pull(self, files, branch):
        self.author.git("checkout", "-q", "--detach", "main")
        self.push(files, branch)
        path = "/repos/maintainer/shop/pulls"
        return self.gitea.ask("maintainer", "POST", path, base="main", head=branch, title=branch)

    def clone(self, name, *options):
        self.author.git("clone", "-q", *options, self.signed_in, str(self.folder / name / "shop"))
        return Project(self.folder / name / "shop")

    def gate(self, pull, user="gate"):
        event = {"action": "opened", "pull_request": pull}
        return self.job("pull_request", event, pull["head"]["ref"], user)

    def job(self, name, event, branch, user="gate"):
        workspace = self.clone(f"job-{branch}", "--depth=1", f"--branch={branch}")
        workspace.git("remote", "set-url", "origin", self.url)
        names = ("GITHUB_EVENT_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "CALLS")
        files = {each: workspace.root.with_name(each) for each in names}
        for path in files.values():
            path.touch()
        repository = {"default_branch": "main", "private": True}
        files["GITHUB_EVENT_PATH"].write_text(json.dumps({"repository": repository, **event}))
        env = {each: str(path) for each, path in files.items()} | {
            "GITHUB_API_URL": self.gitea.api,
            "GITHUB_EVENT_NAME": name,
            "GITHUB_REPOSITORY": "maintainer/shop",
            "INPUT_GITHUB-TOKEN": self.gitea.tokens[user],
        }
        done = goldgate(workspace, "action", env=env)
        return finished(workspace, env, done.returncode, done.stdout + done.stderr)

    def results_tip(self):
        return self.author.git("ls-remote", "origin", RESULTS)


def goldgate(project, *args, env=None):
    command, env = [sys.executable, "-I", "-m", "goldgate", *args], os.environ | (env or {})
    options = {"capture_output": True, "text": True, "timeout": PATIENCE}
    return subprocess.run(command, cwd=project.root, env=env, **options)


def answer_all_at_once(model):
    """No job has an answer until every job has asked, so they all end together."""
    asking, all_are_asking = set(), threading.Event()

    def say(seen):
        asking.add(seen.system)
        if len(asking) == JOBS:
            all_are_asking.set()
        all_are_asking.wait(PATIENCE)
        return f"It has shipped, in parcel {os.urandom(2).hex()}."

    model.behave = say


def test_twenty_jobs_and_a_prune_lose_nothing_and_a_read_only_job_replays(
    tmp_path, gitea, model, monkeypatch
):
    forge = Forge(gitea, tmp_path)
    patient = {"goldgate.toml": shop.settings(f"agent.timeout = {PATIENCE}")}
    sha = forge.push(shop.files(cases=1) | patient, "main")
    model.behave = lambda seen: f"It has shipped, in parcel {model.calls}."
    done = forge.job("push", {"ref": "refs/heads/main", "before": ZEROS, "after": sha}, "main")
    assert done.result == (0, "pass"), done.log
    with Repository(forge.author.root) as repo, Store(tmp_path) as store:
        old = run(suite="shop", role="head", pull_request=999, days_ago=200)
        RemoteStore(repo, store).publish([old], answers=True)
    pulls = [forge.pull({"prompt.md": f"Shop {n}.\n"}, f"change-{n}") for n in range(JOBS)]

    answer_all_at_once(model)
    tip, pruner = forge.results_tip(), forge.clone("pruner")
    with ThreadPoolExecutor(JOBS) as pool:
        jobs = [pool.submit(forge.gate, pull) for pull in pulls]
        while forge.results_tip() == tip and not all(job.done() for job in jobs):
            time.sleep(0.2)
        pruned = goldgate(pruner, "prune", "--remote", "--yes")
    assert "Removed from origin:\n  shop: 1 run" in pruned.stdout, pruned.stderr
    for done in (job.result() for job in jobs):
        assert done.result == (0, "pass"), done.log
        assert "not stored" not in done.log

    clone = forge.clone("developer")
    everything = clone.git("cat-file", "--batch-all-objects", "--batch-check").splitlines()
    assert len(everything) == len(forge.author.git("rev-list", "--objects", "--all").splitlines())
    clone.git("fetch", "-q", "origin", RESULTS)
    files = clone.git("ls-tree", "-r", "--name-only", "FETCH_HEAD", "runs")
    assert len(files.split()) == JOBS + 1
    with Repository(clone.root) as repo, Store(clone.root) as store:
        remote = RemoteStore(repo, store)
        remote.pull(remote.listing(), recordings=True)
        runs = [store.run(each) for each in store.listing()]
    recorded = {each.pull_request: sum(t.answer.is_recorded for t in each.trials) for each in runs}
    assert recorded == dict.fromkeys([None, *(pull["number"] for pull in pulls)], TRIALS)

    refactor = shop.app("said = ask(question)\nreturn said.lower()", "head")
    pull, calls = forge.pull({"app.py": refactor}, "refactor"), len(model.requests)
    refs = forge.author.git("ls-remote", "origin", "refs/goldgate/*")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    done = forge.gate(pull, "reader")
    assert done.result == (0, "pass"), done.log
    assert f"Replay saved {TRIALS} model calls" in done.log
    assert len(model.requests) == calls
    assert forge.author.git("ls-remote", "origin", "refs/goldgate/*") == refs
