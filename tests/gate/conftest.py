import contextlib
import itertools
import subprocess
from dataclasses import replace

import pytest

from goldgate.config.environment import Environment
from goldgate.git.repository import Repository
from goldgate.sampling.job import Job
from goldgate.suite.shards import parse_shard
from tests.gate.shop import Model, Shop
from tests.gate.stored import BEFORE, Stored
from tests.sampling.bench import idle_bench


@pytest.fixture
def ci(project, tmp_path):
    """Runs a function as a job would: in a fresh clone, sharing only the results branch."""
    remote, numbers = tmp_path / "remote.git", itertools.count()
    subprocess.run(["git", "init", "-q", "--bare", remote], check=True)

    def in_job(work, *, shard=None, pull_request=None):
        project.git("push", "-qf", str(remote), "HEAD:refs/heads/tested")
        clone = tmp_path / f"job{next(numbers)}"
        project.git("clone", "-q", "--single-branch", "-b", "tested", str(remote), str(clone))
        with Repository(clone) as repo:
            job = Job(
                repo, repo.tree("HEAD"), Environment.read(), publish=True, pull_request=pull_request
            )
            return work(replace(job, shard=shard and parse_shard(shard)))

    return in_job


@pytest.fixture
def shop(project, monkeypatch):
    with Model() as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        yield Shop(project, model, monkeypatch)


@pytest.fixture(scope="module")
def edited_toy(tmp_path_factory):
    with idle_bench(tmp_path_factory.mktemp("edited"), BEFORE) as suite:
        yield suite


@pytest.fixture
def stored(edited_toy):
    stored = Stored(edited_toy)
    yield stored
    stored.store.remove(stored.store.listing())


@pytest.fixture
def stored_with(tmp_path):
    """Gives `stored` for a toy that has these files, and had those of `before` until the change."""
    with contextlib.ExitStack() as stack:

        def start(files=None, before=BEFORE["before"]):
            return Stored(stack.enter_context(idle_bench(tmp_path, {"before": before}, files)))

        yield start
