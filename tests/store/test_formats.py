"""The files in version_1/ were written by the first release. Never write them anew."""

import sqlite3
from contextlib import closing
from pathlib import Path

from goldgate.store.database import Store
from tests.store.runs import full_run, pull_all, reviewed, run, runs_in

VERSION_1 = Path(__file__).with_name("version_1")


def test_a_version_1_database_opens_whole(tmp_path):
    (tmp_path / ".goldgate").mkdir()
    with closing(sqlite3.connect(tmp_path / ".goldgate/results.db")) as db:
        db.executescript((VERSION_1 / "results.sql").read_text("utf-8"))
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
