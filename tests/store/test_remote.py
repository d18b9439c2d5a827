import base64
import multiprocessing
import subprocess

import pytest
from msgspec.structs import replace

from goldgate.git.repository import Repository
from goldgate.records.errors import ServiceDown, UsageError
from goldgate.records.footprint import Footprint
from goldgate.records.secrets import note_secrets
from goldgate.store import run_file
from goldgate.store.database import Store
from goldgate.store.refs import OLD_BRANCH, RESULTS
from goldgate.store.remote import RemoteStore
from goldgate.store.runs import Catalogue
from tests.standins.git_http import GitHttp
from tests.standins.server import HANG, RESET, Reply
from tests.store.runs import full_run, pull_all, recorded_run, run, runs_in, trial


def pulled(origin, role="baseline", pull_request=None, suite="default"):
    with origin.job() as (branch, store, _):
        pull_all(branch)
        return runs_in(store, role, pull_request, suite)


def downloaded(repo):
    """The blobs in the job's scratch repositories."""
    listing = ["cat-file", "--batch-all-objects", "--batch-check"]
    return sum(
        subprocess.check_output(["git", "--git-dir", folder, *listing], text=True).count(" blob ")
        for folder in repo.scratch.glob("tmp*")
    )


def pushing(request):
    return "git-receive-pack" in (request.query.get("service"), request.path.rpartition("/")[2])


def test_a_published_run_reaches_another_job_whole(origin):
    origin.publish(full_run())
    assert pulled(origin, "head", 7) == [full_run()]
    assert "goldgate history" in origin.git("show", f"{RESULTS}:README.md")


def test_each_publication_is_one_commit_and_publishing_again_is_none(origin):
    runs = run(), run()
    origin.publish(*runs)
    origin.publish(*runs)
    origin.publish(run())
    assert (origin.git("rev-list", "--count", RESULTS), len(origin.files())) == ("2", 3)


def test_without_a_branch_or_an_origin_nothing_happens(origin, project):
    assert pulled(origin) == []
    with Repository(project.root) as repo, Store(project.root) as store:
        branch = RemoteStore(repo, store)
        branch.publish([run()], answers=True)
        pull_all(branch)
        assert (store.latest_runs(None, 1), branch.warnings) == ([], [])


def test_runs_are_downloaded_a_few_at_a_time_as_they_are_reached(origin):
    baselines = [run(days_ago=day) for day in range(1, 9)]
    origin.publish(*baselines, run(role="head", pull_request=2), run(suite="other"))
    with origin.job() as (branch, store, repo):
        catalogue = Catalogue(store, lambda: branch)
        runs = catalogue.runs(
            catalogue.entries("default", "baseline", with_remote=True), recordings=False
        )
        assert (next(runs), downloaded(repo)) == (baselines[0], 5)
        assert (list(runs), downloaded(repo)) == (baselines[1:], 8)


def test_a_footprint_is_read_without_its_run_and_is_pruned_with_it(origin):
    seen = Footprint(("app.py",), stimuli=("s",))
    runs = run(footprint=seen), run(days_ago=1), run(days_ago=2, footprint=seen)
    origin.publish(*runs)
    origin.tamper({run_file.footprint_path(run_file.path_of(runs[2])): "{"})
    with origin.job() as (branch, store, repo):
        catalogue = Catalogue(store, lambda: branch)
        entries = catalogue.entries("default", "baseline", with_remote=True)
        assert [each for _, each in catalogue.footprints(entries)] == [seen, None, None]
        assert (downloaded(repo), len(branch.warnings), store.listing()) == (2, 1, [])
        branch.remove(entries)
    assert not origin.git("ls-tree", RESULTS, "runs", "footprints")


def test_publishing_downloads_no_old_run_and_leaves_the_clone_alone(origin):
    origin.publish(run(), run())
    with origin.job() as (branch, _, repo):

        def clone():
            return {path: path.stat().st_mtime_ns for path in (repo.root / ".git").rglob("*")}

        before = clone()
        branch.publish([run()], answers=True)
        assert downloaded(repo) == 1
        pull_all(branch)
        assert clone() == before


@pytest.mark.parametrize("filters", [True, False], ids=["with filters", "without"])
def test_over_http_one_listing_and_one_download_serve_many_calls(origin, filters):
    origin.git("config", "uploadpack.allowFilter", str(filters))
    with GitHttp(origin.path) as server:
        origin.url = server.url
        origin.publish(run())
        origin.publish(run(), run())
        server.requests.clear()
        with origin.job(token="job-token") as (branch, store, _):
            pull_all(branch)
            pull_all(branch)
            assert len(store.latest_runs(None, 9)) == 3
    assert sum(request.method == "GET" for request in server.requests) <= 2
    login = "basic " + base64.b64encode(b"x-access-token:job-token").decode()
    assert {request.headers["authorization"] for request in server.requests} == {login}


def test_the_fullest_copy_of_a_run_wins(origin):
    whole = run({"a": "+", "b": "+"})
    first, second = (replace(whole, complete=False, trials=whole.trials[:n]) for n in (1, 2))
    origin.publish(second, first)
    assert pulled(origin) == [second]
    origin.publish(whole)
    assert pulled(origin) == [whole]


def test_any_name_of_a_suite_is_safe_and_its_own(origin):
    names = ["a", "A", "../a", "a/b", ".git", "nul", "客服", 'q"\n', "-x", "long" * 99, "_", "a.b"]
    origin.publish(*(run(suite=name) for name in names))
    assert len({path.split("/")[1].lower() for path in origin.files()}) == len(names)
    origin.git("fsck", "--strict")
    with origin.job() as (branch, store, _):
        for count, name in enumerate(names, 1):
            catalogue = Catalogue(store, lambda: branch)
            list(
                catalogue.runs(
                    catalogue.entries(name, "baseline", with_remote=True), recordings=False
                )
            )
            assert len(store.latest_runs(None, 99)) == count


def test_withholding_keeps_every_quotation_off_the_branch(origin):
    origin.publish(full_run(), answers=False)
    text = origin.git("show", f"{RESULTS}:{origin.files()[0]}")
    for private in ("Zwölf", "7310", "twelve", "judge: fine", "missing", "timed out", "late"):
        assert private not in text
    trials = pulled(origin, "head", 7)[0].trials
    assert [each.grade and each.grade.status for each in trials] == ["pass", "fail", "error", None]
    assert trials[0].answer.tool_calls[0].name == "issue_credit"
    assert not any(each.answer.whole for each in trials)


def test_secrets_stay_off_the_branch(origin):
    note_secrets([("SHOP_TOKEN", "hunter2hunter2")])
    origin.publish(run(trials=[trial("a", output="It is hunter2hunter2.")]))
    assert "It is [redacted]." in origin.git("show", f"{RESULTS}:{origin.files()[0]}")


def test_a_run_too_large_for_the_forge_still_shares_its_grades(origin, monkeypatch):
    monkeypatch.setattr("goldgate.store.run_file.LARGEST", 2000)
    with origin.job() as (branch, _, _):
        branch.publish([run(trials=[trial("a", output="x" * 2000)])], answers=True)
        assert "only its grades" in branch.warnings[0]
    assert pulled(origin)[0].trials[0].answer.output == ""


@pytest.mark.parametrize(
    "damage",
    [b'{"format": 1, "run": {"suite": "\xff', run_file.encode(full_run())],
    ids=["cut", "other"],
)
def test_a_damaged_file_is_skipped_with_a_warning_and_an_older_run_fills_in(origin, damage):
    runs = [run(days_ago=day) for day in range(6)]
    origin.publish(*runs)
    origin.tamper({run_file.path_of(runs[0]): damage})
    with origin.job() as (branch, store, _):
        pull_all(branch)
        pull_all(branch)
        assert store.latest_runs(None, 9) == runs[1:]
        assert [run_file.path_of(runs[0]) in warning for warning in branch.warnings] == [True]


def test_a_stray_file_among_the_runs_is_named(origin):
    origin.publish(run())
    origin.tamper({"runs/notes.txt": "hello", "LICENSE": "text"})
    with origin.job() as (branch, _, _):
        assert len(branch.listing()) == 1
        assert ["runs/notes.txt" in warning for warning in branch.warnings] == [True]


def test_a_newer_format_is_refused_by_name(origin):
    origin.publish(run())
    origin.tamper({origin.files()[0]: '{"format": 4, "run": "anything"}'})
    with pytest.raises(UsageError, match=r"\.json on origin has format version 4"):
        pulled(origin)


@pytest.mark.slow
def test_twenty_publishers_that_race_to_create_the_branch_lose_no_run(origin, monkeypatch):
    monkeypatch.setattr("goldgate.git.remote_refs.RETRY_SECONDS", 0.25)
    origin.git("config", "receive.denyNonFastForwards", "true")
    fork = multiprocessing.get_context("fork")
    start, runs = fork.Barrier(20), [run() for _ in range(20)]

    def publish(own):
        with origin.job() as (branch, _, _):
            assert branch.listing() == []
            start.wait(60)
            branch.publish([own], answers=True)

    writers = [fork.Process(target=publish, args=(own,)) for own in runs]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join(180)
    assert [writer.exitcode for writer in writers] == [0] * 20
    assert set(origin.files()) == set(map(run_file.path_of, runs))


def test_a_push_that_a_rule_refuses_is_tried_once_and_reading_goes_on(origin):
    origin.publish(run())
    origin.hook("echo try >> tries; echo 'GH013: Repository rule violations found'; exit 1")
    with origin.job() as (branch, store, _):
        with pytest.raises(ServiceDown, match=r"refused.*`contents: write`.*ruleset.*GH013"):
            branch.publish([run()], answers=True)
        pull_all(branch)
        assert len(store.latest_runs(None, 9)) == 1
    assert (origin.path / "tries").read_text() == "try\n"


def test_a_read_only_token_is_tried_once(origin):
    denied = Reply("Permission to shop/agent.git denied to github-actions[bot].", 403)
    with GitHttp(origin.path, lambda request: pushing(request) and denied) as server:
        origin.url = server.url
        with pytest.raises(ServiceDown, match=r"refused.*`contents: write`"):
            origin.publish(run())
    assert sum(map(pushing, server.requests)) == 1


@pytest.mark.slow
def test_a_lock_that_nobody_wins_ends_soon(origin):
    origin.hook("echo try >> tries")
    (origin.path / "refs/goldgate").mkdir()
    (origin.path / f"{RESULTS}.lock").touch()
    with pytest.raises(ServiceDown, match="lock"):
        origin.publish(run())
    assert (origin.path / "tries").read_text() == "try\n" * 3


@pytest.mark.parametrize(
    "fault",
    [HANG, RESET, Reply("", 500), Reply("", 429), Reply("", 404), Reply("<html>Sign in</html>")],
    ids=["hang", "reset", "500", "429", "404", "html"],
)
def test_a_dead_remote_is_never_taken_for_a_missing_branch(origin, monkeypatch, fault):
    if fault is HANG:
        monkeypatch.setattr("goldgate.git.remote_refs.ANSWER_SECONDS", 0.5)
    with GitHttp(origin.path, lambda request: fault) as server:
        origin.url = server.url
        with origin.job() as (branch, _, _):
            with pytest.raises(ServiceDown, match="cannot read `refs/goldgate/` on origin"):
                pull_all(branch)
            asked = len(server.requests)
            with pytest.raises(ServiceDown):
                branch.publish([run()], answers=True)
    assert len(server.requests) == asked <= 6


def test_a_passing_fault_is_ridden_out(origin):
    faults = [Reply("", 503), RESET]
    with GitHttp(origin.path, lambda request: pushing(request) and faults and faults.pop()) as http:
        origin.url = http.url
        origin.publish(run())
    assert (len(origin.files()), faults) == (1, [])


def test_nobody_is_asked_for_a_password(origin, monkeypatch, tmp_path):
    (prompt := tmp_path / "askpass").write_text(f"#!/bin/sh\ntouch {tmp_path}/asked\n")
    prompt.chmod(0o755)
    for name in ("GIT_ASKPASS", "SSH_ASKPASS"):
        monkeypatch.setenv(name, str(prompt))
    with GitHttp(origin.path, lambda _: Reply("", 401, {"www-authenticate": "Basic"})) as server:
        origin.url = server.url
        with pytest.raises(ServiceDown, match="contents: read"):
            pulled(origin)
    assert not (tmp_path / "asked").exists()


def test_a_sha256_repository_works(origin, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    (folder := tmp_path / "sha256").mkdir()
    origin = type(origin)(folder)
    origin.publish(run())
    origin.publish(run())
    assert (len(pulled(origin)), len(origin.git("rev-parse", RESULTS))) == (2, 64)


def test_a_plain_clone_gets_none_of_it(origin, tmp_path):
    origin.publish(recorded_run())
    subprocess.run(["git", "clone", "-q", f"file://{origin.path}", tmp_path / "clone"], check=True)
    assert not [path for path in (tmp_path / "clone/.git/objects").rglob("*") if path.is_file()]


def test_pruning_frees_the_space_of_runs_and_recordings_and_downloads_nothing(origin):
    runs = [recorded_run(days_ago=day) for day in range(3)]
    for each in runs:
        origin.publish(each)
    for gone in reversed(runs[1:]):
        with origin.job() as (remote, _, repo):
            remote.remove([file for file in remote.files() if file.run_id == gone.id])
            assert downloaded(repo) == 1  # the empty file that it wrote itself
    origin.git("gc", "-q", "--prune=now")
    everything = origin.git("cat-file", "--batch-all-objects", "--batch", "--unordered")
    assert [each.trials[0].answer.id in everything for each in runs] == [True, False, False]
    origin.git("fsck", "--strict")


def test_a_pruned_run_does_not_come_back_when_an_old_job_writes_to_the_old_branch(origin):
    old, late = run(days_ago=9), run()
    origin.publish(old)
    origin.git("update-ref", OLD_BRANCH, RESULTS)
    with origin.job() as (remote, _, _):
        remote.remove(remote.files())
    clone = origin.clone()
    clone.git("pull", "-q", origin.url, OLD_BRANCH)
    clone.commit({run_file.path_of(late): run_file.encode(late)})
    clone.git("push", "-q", origin.url, f"HEAD:{OLD_BRANCH}")
    assert pulled(origin) == [late]


def test_a_run_that_is_pushed_while_prune_works_is_not_lost_and_brings_nothing_back(origin):
    old, new, late = run(days_ago=9), run(days_ago=1), run()
    origin.publish(old)
    with origin.job() as (pruning, _, _), origin.job() as (writing, _, _):
        doomed, _ = pruning.files(), writing.files()
        origin.publish(new)
        pruning.remove(doomed)
        writing.publish([late], answers=True)
    assert pulled(origin) == [late, new]


def test_a_push_whose_check_timed_out_at_github_is_tried_again(origin):
    said = "Unable to determine if workflow can be created or updated due to timeout"
    origin.hook(f"[ -e tried ] || {{ touch tried; echo '{said}'; exit 1; }}")
    origin.publish(run())
    assert len(origin.files()) == 1
