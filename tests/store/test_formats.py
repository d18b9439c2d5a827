"""The files in version_1/ and version_2/ were written by those releases. Never write them anew.

Those of version 2 are what the action stored for a push of version_2/project.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from goldgate.store.database import Store
from goldgate.store.refs import OLD_BRANCH, RESULTS
from tests.store.runs import full_run, pull_all, reviewed, run, runs_in

VERSION_1 = Path(__file__).with_name("version_1")
VERSION_2 = Path(__file__).with_name("version_2")
(RUN_2,) = VERSION_2.glob("branch/runs/**/*.json")
PATH_2 = RUN_2.relative_to(VERSION_2 / "branch").as_posix()


def load_database(root, version):
    (root / ".goldgate").mkdir()
    (root / ".goldgate/.gitignore").write_text("*\n")
    with closing(sqlite3.connect(root / ".goldgate/results.db")) as db:
        db.executescript((version / "results.sql").read_text("utf-8"))


def push_old_branch(origin):
    writer = origin.clone()
    shutil.copytree(VERSION_2 / "branch", writer.root, dirs_exist_ok=True)
    tip = writer.commit()
    writer.git("push", "-q", "origin", f"HEAD:{OLD_BRANCH}")
    return tip


def assert_has_run_2(store):
    """With each answer, grade and reply that its file shows."""
    (opened,) = runs_in(store, suite="shop")
    written = json.loads(RUN_2.read_bytes())["run"]
    assert (opened.id, opened.complete) == (written["id"], True)
    assert opened.footprint.opened == ("app.py",)
    for trial, then in zip(opened.trials, written["trials"], strict=True):
        answer, (call,) = store.recordings.restore(trial.answer), then["answer"]["model_calls"]
        assert (trial.case_id, trial.grade.status) == (then["case_id"], then["grade"]["status"])
        assert answer.output == then["answer"]["output"]
        assert [(c.digest, c.reply) for c in answer.model_calls] == [
            (call["digest"], call["reply"])
        ]


def test_a_version_1_database_opens_whole(tmp_path):
    load_database(tmp_path, VERSION_1)
    with Store(tmp_path) as store:
        assert runs_in(store, "head", 7) == [full_run()]
        (cut_short,) = runs_in(store, "head", 8)
        assert (cut_short.complete, cut_short.trials) == (False, full_run().trials[:1])
        assert store.judgement("key-1").reason == "It says twelve."
        assert reviewed(store, "run-1") == {"slow"}
        assert store.calibrated("judge-key")
        store.save(run())
        assert len(store.connection.rows("SELECT * FROM results")) == 3


def test_a_version_1_run_file_opens_whole(origin):
    (file,) = VERSION_1.glob("*.json")
    origin.publish(run())
    origin.tamper({f"runs/default/pr-7/head/2027-01/{file.name}": file.read_bytes()})
    with origin.job() as (branch, store, _):
        pull_all(branch)
        assert runs_in(store, "head", 7) == [full_run()]


def test_a_version_2_database_opens_whole(tmp_path):
    load_database(tmp_path, VERSION_2)
    with Store(tmp_path) as store:
        assert_has_run_2(store)


def test_a_version_2_branch_opens_whole_and_reading_it_writes_nothing(origin):
    push_old_branch(origin)
    with origin.job() as (remote, store, _):
        pull_all(remote)
        assert_has_run_2(store)
    assert origin.git("for-each-ref", "--format=%(refname)") == OLD_BRANCH


def test_the_first_writer_carries_the_branch_over_and_says_so_once(origin):
    tip, said = push_old_branch(origin), []
    for _ in range(2):
        with origin.job() as (remote, _, _):
            remote.publish([run()], answers=True)
            said += remote.warnings
    assert ["can now be deleted" in each for each in said] == [True]
    assert origin.git("rev-parse", OLD_BRANCH) == tip

    origin.git("update-ref", "-d", OLD_BRANCH)
    with origin.job() as (remote, store, _):
        pull_all(remote)
        assert_has_run_2(store)


def test_plain_replies_can_be_removed_from_origin_and_the_answers_stay(origin):
    push_old_branch(origin)
    with origin.job() as (remote, _, _):
        assert remote.remove_plain_replies(dry_run=False) == 1
    assert "msg_" in RUN_2.read_text()
    assert "msg_" not in origin.git("log", "--patch", RESULTS)
    assert origin.git("show", f"{RESULTS}:{PATH_2}").count("It has shipped") == 6


@pytest.mark.slow
@pytest.mark.parametrize("place", ["database", "branch"])
def test_a_refactor_replays_recordings_of_version_2_without_a_key(origin, place):
    project = origin.clone()
    shutil.copytree(VERSION_2 / "project", project.root, dirs_exist_ok=True)
    project.commit()
    if place == "database":
        load_database(project.root, VERSION_2)
    else:
        push_old_branch(origin)
    project.write({"app.py": (project.root / "app.py").read_text().replace("reply", "said")})

    report = project.json("check", "--base", "main")
    assert (report["verdict"], report["saved"]["calls"]) == ("pass", 6)
