"""A year of five merged changes of the prompt a day, and nightly runs.

Real jobs give a run of each kind. Copies of them, with new text and random bytes for the sealed
replies, are then saved as a job saves its own, and the server collects its garbage every night.
"""

import base64
import gzip
import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from msgspec.structs import replace

from benchmarks.storage.model import prose
from benchmarks.storage.team import Agent, passed, team_with
from goldgate.git.repository import Repository
from goldgate.records.answers import new_id
from goldgate.records.trials import days_ago
from goldgate.store import run_file
from goldgate.store.database import Store
from goldgate.store.refs import RESULTS
from goldgate.store.remote import REFS, RemoteStore
from goldgate.store.retention import owner_of
from goldgate.store.runs import Saver
from tests.standins.git_http import GitHttp

CASES, PULLS_A_DAY, YEAR = 200, 5, 365
_FIRST_NUMBER = 100  # of a simulated pull request; the real ones stay below it


def measure(cases=20, days=30, answer=Agent.answer):
    agent, scale = Agent(answer=answer), CASES / cases
    with team_with(agent, cases) as team:
        _set_up_server(team)
        passed(team.record())
        head, merged, nightly = _real_day(team, agent, number=1)
        for ref in _server(team, "for-each-ref", "--format=%(refname)", REFS).split():
            _server(team, "update-ref", "-d", ref)  # they would be newer than their copies
        clone_before = _plain_clone(team)

        print(f"MB of {cases} cases, times {scale:g}. Answers have {answer} characters.\n")
        print("| After day | Results | Recordings | Server |\n|--:|--:|--:|--:|")
        sizes = []
        for day in range(days):
            _simulate_day(team, day, days, head, merged, nightly)
            sizes.append([size * scale / 1e6 for size in _collect_garbage(team)])
            if day == 0 or (day + 1) % 5 == 0:
                _row(day + 1, *sizes[-1])
        (results, recordings), half = sizes[-1], days // 2
        daily = (results - sizes[-1 - half][0]) / half  # once the recordings have levelled off
        _row(f"{YEAR}, extrapolated", results + daily * (YEAR - days), recordings)
        print(f"\nA plain clone has grown by {_plain_clone(team) - clone_before} bytes.\n")

        _real_day(team, agent, number=2)
        print("| kB fetched | Listing | Runs and recordings |\n|---|--:|--:|")
        _fetches(team, agent, scale, f"{days} days", number=3)
        _list_older_days(team, range(days, YEAR), head, merged)
        _fetches(team, agent, scale, "a year", number=5)


def _row(day, results, recordings):
    print(f"| {day} | {results:.0f} | {recordings:.0f} | {results + recordings:.0f} |", flush=True)


def _server(team, *args, stdin=None):
    return subprocess.check_output(["git", "--git-dir", team.remote, *args], input=stdin).decode()


def _set_up_server(team):
    """Like a forge, it can leave blobs out, and collects garbage only in its own time."""
    for setting in ("uploadpack.allowFilter", "uploadpack.allowAnySHA1InWant"):
        _server(team, "config", setting, "true")
    _server(team, "config", "receive.autogc", "false")
    _server(team, "config", "--global", "http.postBuffer", "500m")  # the stand-in reads no chunks


def _real_day(team, agent, number):
    """The runs of a change of the prompt, of its merge, and of the night after."""
    gated = team.gate(team.pull(agent.prompt(number), number))
    before = team.tip()
    team.merge(number)
    jobs = gated, team.record(before=before), team.job("schedule", {"schedule": "0 3 * * *"})
    return [_newest_run(passed(job)) for job in jobs]


def _newest_run(job):
    with Store(job.workspace.root) as store:
        (run,) = store.latest_runs(None, 1)
        trials = [replace(t, answer=store.recordings.restore(t.answer)) for t in run.trials]
        return replace(run, trials=trials)


def _simulate_day(team, day, days, head, merged, nightly):
    """Each merge takes its pull request's answers. All the day's pull requests count as open."""
    first = _FIRST_NUMBER + day * PULLS_A_DAY
    numbers = range(first, first + PULLS_A_DAY)
    in_use = [owner_of(None, "main"), *map(owner_of, numbers)]
    for hour, number in enumerate(numbers):
        when, answers, revision = days - day - hour / 24, {}, new_id()
        _save(team, _copy(head, when, revision, answers, pull_request=number), in_use)
        _save(team, _copy(merged, when - 0.01, revision, answers), in_use)
    _save(team, _copy(nightly, when - 0.5, revision, {}), in_use)


def _copy(run, age, revision, answers, **fields):
    """`answers` holds the new one for each of the run's, and is filled where it has none."""
    for trial in run.trials:
        if trial.answer.id not in answers:
            answers[trial.answer.id] = _another(trial.answer)
    return replace(
        _header(run, age, revision, **fields),
        trials=[replace(trial, answer=answers[trial.answer.id]) for trial in run.trials],
    )


def _header(run, age, revision, **fields):
    footprint = replace(run.footprint, exact=revision)
    return replace(
        run, id=new_id(), ran_at=days_ago(age), fingerprint=revision, footprint=footprint, **fields
    )


def _another(answer):
    calls = tuple(
        replace(
            call,
            digest=os.urandom(len(call.digest) // 2).hex(),
            sealed=base64.b64encode(os.urandom(len(call.sealed) * 3 // 4)).decode(),
        )
        for call in answer.model_calls
    )
    output, seconds = prose(len(answer.output)), round(random.uniform(1, 60), 3)
    return replace(answer, id=new_id(), output=output, seconds=seconds, model_calls=calls)


def _save(team, run, in_use):
    with (
        tempfile.TemporaryDirectory() as folder,
        Repository(team.author.root) as repo,
        Store(Path(folder)) as store,
    ):
        saver = Saver(store, RemoteStore(repo, store), answers=True)
        saver.save([run])
        saver.tidy(lambda: in_use)
        assert saver.is_published, saver.notes


def _collect_garbage(team):
    """The bytes that the server then needs for the results, and for the rest."""
    _server(team, "gc", "-q", "--prune=now")
    results = int(_server(team, "rev-list", "--disk-usage", "--objects", RESULTS))
    return results, _bytes_in(team.remote / "objects") - results


def _plain_clone(team):
    """The bytes of the objects that it gets, uncompressed, so that packing makes no difference."""
    clone = team.folder / "clone"
    team.author.git("clone", "-q", team.remote.as_uri(), str(clone))
    listing = ("cat-file", "--batch-all-objects", "--batch-check=%(objectsize)")
    sizes = team.author.git("-C", str(clone), *listing).split()
    shutil.rmtree(clone)
    return sum(map(int, sizes))


def _bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _list_older_days(team, days, head, merged):
    """Gives the listing its full size. No job reads those files, so each holds only its name."""
    paths = []
    for day in days:
        for hour in range(PULLS_A_DAY):
            number, revision = _FIRST_NUMBER + day * PULLS_A_DAY + hour, new_id()
            paths.append(run_file.path_of(_header(head, day + 1, revision, pull_request=number)))
            paths.append(run_file.path_of(_header(merged, day + 1, revision)))
        paths.append(run_file.path_of(_header(merged, day + 1, revision)))
    lines = [f"commit {RESULTS}", "committer a <a@invalid> 0 +0000", "data 0", f"from {RESULTS}^0"]
    for path in (*paths, *map(run_file.footprint_path, paths)):
        lines += [f"M 644 inline {path}", f"data {len(path)}", path]
    _server(team, "fast-import", "--quiet", stdin="\n".join([*lines, ""]).encode())
    _collect_garbage(team)


class _Counting(GitHttp):
    """Counts the bytes of its replies. Only those that hold blobs grow with the cases."""

    listing = blobs = 0

    def handle(self, request):
        reply = super().handle(request)
        is_zipped = request.headers.get("content-encoding") == "gzip"
        asked = gzip.decompress(request.body) if is_zipped else request.body
        is_by_id = b"command=fetch" in asked and b"deepen" not in asked
        self.blobs += len(reply.body) * is_by_id
        self.listing += len(reply.body) * (not is_by_id)
        return reply


def _fetches(team, agent, scale, after, number):
    changes = {"An unrelated change": {"README.md": "Ours.\n"}, "A refactor": agent.refactor}
    for own, (name, files) in enumerate(changes.items(), number):
        event = team.pull(files, own)
        with _Counting(team.remote) as server:
            job = team.gate(event, origin=server.url, depth=2)
        assert job.result == (0, "pass"), job.log
        assert job.calls <= agent.calls * CASES / scale, job.log  # a live run takes three passes
        listing, blobs = server.listing / 1e3, server.blobs * scale / 1e3
        print(f"| {name}, after {after} | {listing:,.0f} | {blobs:,.0f} |", flush=True)
