"""A job that ends early keeps what it has paid for, so its re-run pays only for the rest."""

import random
import signal
import time

import pytest

from goldgate.store.refs import RECORDINGS, RESULTS
from tests.gate import shop
from tests.github.hosted import ZEROS, Hosted, launch

pytestmark = pytest.mark.slow

CASES, TRIALS = 3, 9
PUBLISHING_OFTEN = (
    "-c",
    "import goldgate.sampling.session as session; session.PUBLISH_SECONDS = 0.05\n"
    "import runpy; runpy.run_module('goldgate', run_name='__main__')",
)


class Rationed:
    """Lets the model answer so many calls in all. The next one waits until more are allowed."""

    def __init__(self, model):
        self._model, self._allowed, self._held_at = model, float("inf"), None
        model.behave = self._say

    def hold_after(self, calls):
        self._allowed = calls

    def wait(self):
        until(lambda: self._held_at == self._allowed)

    def calls_of(self, rerun):
        """The call that is being held is never answered, and all later ones are."""
        before, self._allowed, self._model.behave = self._model.calls, 0, shipped
        done = rerun()
        assert done.result == (0, "pass"), done.log
        return self._model.calls - before

    def _say(self, seen):
        while self._model.calls >= self._allowed and not self._model.closing.wait(0.01):
            self._held_at = self._model.calls
        return shipped(seen)


def shipped(seen):
    return f"It has shipped, in parcel {random.randrange(10**9)}."


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def hosted(tmp_path, github):
    hosted = Hosted(tmp_path, github)
    hosted.push(shop.files(cases=CASES))
    return hosted


@pytest.fixture
def ration(model):
    return Rationed(model)


def push_job(hosted):
    event = {"ref": "refs/heads/main", "before": ZEROS, "after": hosted.tip()}
    return hosted.prepare("push", event, concurrency="1")


def recordings(hosted):
    listing = ("for-each-ref", "--format=%(refname)", RECORDINGS)
    return hosted.author.git("--git-dir", str(hosted.remote), *listing).split()


def hook(hosted, name, script):
    path = hosted.remote / "hooks" / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_cancelled_job_publishes_every_answer(hosted, ration, ending):
    def cancel(process):
        ration.wait()
        process.send_signal(ending)

    ration.hold_after(5)
    done = launch(*push_job(hosted), cancel)
    assert done.result == (3, "inconclusive"), done.log
    assert ration.calls_of(hosted.record) == TRIALS - 5


def test_so_does_that_of_a_pull_request(hosted, model, ration):
    def cancel(process):
        ration.wait()
        process.send_signal(signal.SIGINT)

    hosted.record()
    event = hosted.pull({"prompt.md": "You work for a good shop.\n"})
    merge = event["pull_request"]["merge_commit_sha"]
    ration.hold_after(model.calls + 5)
    launch(*hosted.prepare("pull_request", event, merge, concurrency="1"), cancel)
    assert ration.calls_of(lambda: hosted.gate(event)) == TRIALS - 5


def test_a_killed_job_loses_only_what_came_after_it_last_published(hosted, ration):
    def kill(process):
        until(lambda: any(ref.endswith("partial-4of4") for ref in recordings(hosted)))
        hook(hosted, "pre-receive", "! grep -q 'partial-.of[56]$'")
        ration.hold_after(6)
        ration.wait()
        process.kill()

    ration.hold_after(4)
    done = launch(*push_job(hosted), kill, PUBLISHING_OFTEN)
    assert done.status == -signal.SIGKILL
    assert ration.calls_of(hosted.record) == TRIALS - 4


@pytest.mark.parametrize("moment", ["pre-receive", "post-receive"])
@pytest.mark.parametrize("ref", [RECORDINGS, RESULTS])
def test_a_job_that_is_cancelled_while_it_saves_still_saves(hosted, ration, moment, ref):
    def cancel(process):
        until(reached.exists)
        process.send_signal(signal.SIGINT)

    reached = hosted.folder / "reached"
    hook(hosted, moment, f"if grep -q {ref} && mkdir '{reached}'; then sleep 100; fi")
    done = launch(*push_job(hosted), cancel)
    assert done.result == (3, "inconclusive"), done.log
    assert len(recordings(hosted)) == 1
    assert len([name for name in hosted.stored() if name.startswith("runs/")]) == 1
    assert ration.calls_of(hosted.record) == 0


def test_a_job_that_is_cancelled_while_it_publishes_loses_nothing(hosted, ration):
    def cancel(process):
        ration.wait()
        until(reached.exists)
        process.send_signal(signal.SIGINT)
        reached.rmdir()

    reached, began = hosted.folder / "reached", hosted.folder / "began"
    wait = f"mkdir '{reached}'; while [ -d '{reached}' ]; do sleep 0.05; done"
    hook(hosted, "pre-receive", f"if mkdir '{began}'; then {wait}; fi")
    ration.hold_after(5)
    launch(*push_job(hosted), cancel, PUBLISHING_OFTEN)
    assert len(recordings(hosted)) == 1
    assert ration.calls_of(hosted.record) == TRIALS - 5
