"""How long a job takes to end once it is cancelled, and what reaches origin."""

import signal
import time

from benchmarks.storage.team import Agent, team_with
from goldgate.git.repository import Repository
from goldgate.sampling.session import PUBLISH_SECONDS
from goldgate.store.database import Store
from goldgate.store.remote import RemoteStore


def measure(cases=200):
    print(f"| {cases} cases | Answers | On origin | Seconds to end |\n|---|--:|--:|--:|")
    # Just before it publishes, a job has the most that is still to be sent.
    for name, ending in [("Cancelled", signal.SIGINT)] * 3 + [("Killed", signal.SIGKILL)]:
        with team_with(Agent(pause=1.0), cases) as team:
            job, waited = ended(team, ending, 2 * PUBLISH_SECONDS)
            with Store(job.workspace.root) as store:
                answers = _answers_in(store)
            print(f"| {name} | {answers} | {published(team)} | {waited:.2f} |", flush=True)


def ended(team, ending, seconds):
    """The job, and how long it went on after the signal."""
    sent = []

    def end(process):
        time.sleep(seconds)
        sent.append(time.monotonic())
        process.send_signal(ending)

    job = team.record(meanwhile=end)
    return job, job.ended - sent[0]


def published(team):
    root = team.checkout(team.tip()).root
    with Repository(root) as repo, Store(root) as store:
        remote = RemoteStore(repo, store)
        remote.pull(remote.listing(), recordings=True)
        return _answers_in(store)


def _answers_in(store):
    trials = (trial for listed in store.listing() for trial in store.run(listed).trials)
    return sum(trial.answer.is_recorded for trial in trials)
