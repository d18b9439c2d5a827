import multiprocessing
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec.structs import replace

from goldgate.records.answers import Answer, ModelCall, ToolCall
from goldgate.records.errors import UsageError
from goldgate.records.secrets import note_secrets
from goldgate.records.trials import Grade, Judgement, Trial
from goldgate.store import connection
from goldgate.store.database import Store, without_recording
from goldgate.store.privacy import Masker, PersonalDataMasker
from tests.store.runs import full_run, reviewed, run, runs_in, trial

without_answers = Masker(PersonalDataMasker(), answers=False).run

KEY = "sk-ant-" + "a1" * 12
fork = multiprocessing.get_context("fork")


def results(store, columns):
    return store.connection.rows(f"SELECT {columns} FROM results ORDER BY ran_at, case_id")


@pytest.mark.parametrize("complete", [True, False])
def test_a_run_comes_back_as_it_was_saved(store, complete):
    saved = replace(full_run(), complete=complete)
    store.save(saved)
    assert runs_in(store, "head", 7) == [saved]


def test_runs_are_newest_first_and_apart_by_suite_role_and_pull_request(store):
    old, new, own = run(days_ago=2), run(days_ago=1, suspect=True), run(role="head", pull_request=1)
    for each in (new, old, own, run(suite="other")):
        store.save(each)
    assert runs_in(store) == [new, old]
    assert runs_in(store, "head", 1) == [own]
    assert runs_in(store, "head", 2) == runs_in(store, "head") == []
    assert store.latest_runs("default", 9) == [own, new, old]
    assert [each.suite for each in store.latest_runs(None, 1)] == ["other"]


def test_results_has_one_row_for_each_case_of_a_complete_run(store):
    store.save(run({"most": "+-+", "half": "+-", "down": "+!!"}, held=["most"]))
    store.save(run({"cut-short": "+"}, complete=False))
    assert results(store, "case_id, passed, passes, errors, trials, graded_by, reason") == [
        ("down", 0, 1, 2, 3, "deterministic", "down"),
        ("half", 0, 1, 0, 2, "deterministic", "missing: credit"),
        ("most", 1, 2, 0, 3, "deterministic", ""),
    ]


def test_a_complete_run_is_never_edited(store):
    first = run()
    store.save(first)
    store.save(replace(first, trials=[trial("b")]))
    store.save(replace(first, complete=False))
    store.keep(first, trial("c"))
    assert runs_in(store) == [first]


def test_kept_trials_show_as_an_incomplete_run_until_it_is_saved(store):
    whole = run({"a": "+", "b": "-"})
    store.keep(whole, whole.trials[0])
    assert runs_in(store) == [replace(whole, complete=False, trials=whole.trials[:1])]
    store.save(whole)
    assert runs_in(store) == [whole]


def test_a_reused_answer_is_stored_once_and_its_whole_copy_wins(store):
    first = run(days_ago=1)
    store.save(replace(without_answers(first), id="withheld-1"))
    store.save(first)
    store.save(replace(without_answers(first), id="withheld-2"))
    assert store.connection.rows("SELECT output FROM answers") == [("A credit is on its way.",)]


def test_judgements_are_remembered_alone_and_from_grades_but_not_once_withheld(store):
    alone = Judgement("k", "Is kind.", "judge", True, False, "It is.")
    store.remember(alone)
    assert (store.judgement("k"), store.judgement("other")) == (alone, None)
    inside = full_run().trials[0].grade.judgements[0]
    store.save(replace(without_answers(full_run()), id="withheld"))
    assert store.judgement(inside.key) is None
    store.save(full_run())
    assert store.judgement(inside.key) == inside


def test_a_review_replaces_the_row_in_results_and_leaves_the_run(store):
    graded = run({"a": "+", "b": "+"})
    store.save(graded)
    store.review(graded.id, "a", True, "fine")
    store.review(graded.id, "a", False, "rude")
    assert results(store, "case_id, passed, graded_by, reason") == [
        ("a", 0, "human", "rude"),
        ("b", 1, "deterministic", ""),
    ]
    assert (reviewed(store, graded.id), runs_in(store)) == ({"a"}, [graded])


def test_no_secret_reaches_the_folder(tmp_path):
    note_secrets([("SHOP_PASSWORD", 'open "sesame"')])
    text = f'line\n{KEY} and open "sesame"'
    judgement = Judgement("k", text, "judge", False, True, text)
    answer = Answer(text, (ToolCall(text, {text: [text]}),), text, revision=text, error=text)
    leaky = Trial("a", "s", answer, "r", Grade("fail", text, "judge", (judgement,)))
    tools = {"server": [{"description": text}]}
    saved = run(trials=[leaky, trial("b")], agent_model=text, mcp_tools=tools)
    with Store(tmp_path) as store:
        store.keep(run(days_ago=1, agent_model=text), leaky)
        store.save(saved)
        store.remember(replace(judgement, key="k2"))
        store.review(saved.id, "a", False, text)
        written = b"".join(path.read_bytes() for path in store.folder.iterdir())
        assert [each.answer.whole for each in runs_in(store)[0].trials] == [False, True]
    assert b"[redacted]" in written
    assert KEY.encode() not in written
    assert b"sesame" not in written


def test_the_folder_ignores_itself(project):
    with Store(project.root) as store:
        store.save(run())
        assert project.git("status", "--porcelain") == ""


def test_a_store_can_be_used_from_threads(store):
    going = run(complete=False)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: store.keep(going, trial(f"c{number}")), range(200)))
    assert len(runs_in(store)[0].trials) == 200


def test_twenty_processes_that_race_to_create_the_store_lose_nothing(tmp_path):
    start = fork.Barrier(20)

    def write():
        start.wait()
        with Store(tmp_path) as store:
            own = run({f"c{number}": "+" for number in range(10)})
            for each in own.trials:
                store.keep(own, each)
            store.save(own)

    writers = [fork.Process(target=write) for _ in range(20)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join(60)
    assert [writer.exitcode for writer in writers] == [0] * 20
    with Store(tmp_path) as store:
        assert len(results(store, "case_id")) == 200
        assert store.connection.rows("PRAGMA journal_mode") == [("wal",)]


def test_kill_9_in_the_middle_of_a_save_keeps_the_answers_and_makes_no_baseline(tmp_path):
    going = run({f"c{number}": "+" for number in range(50)})

    def die_while_saving():
        store = Store(tmp_path)
        for each in going.trials:
            store.keep(going, each)
        store.connection._db.set_trace_callback(
            lambda sql: "INTO tallies" in sql and os.kill(os.getpid(), signal.SIGKILL)
        )
        store.save(going)

    victim = fork.Process(target=die_while_saving)
    victim.start()
    victim.join(60)
    assert victim.exitcode == -signal.SIGKILL
    with Store(tmp_path) as store:
        assert runs_in(store) == [replace(going, complete=False)]
        assert results(store, "case_id") == []


@pytest.mark.parametrize("intact", [0, 4096], ids=["from the header on", "past the first page"])
def test_a_damaged_database_is_named_and_left_as_it_is(tmp_path, intact):
    with Store(tmp_path) as store:
        store.save(run())
    path = tmp_path / ".goldgate/results.db"
    damaged = path.read_bytes()[:intact].ljust(path.stat().st_size, b"x")
    path.write_bytes(damaged)
    with pytest.raises(UsageError, match=r"results\.db is damaged"), Store(tmp_path) as store:
        runs_in(store)
    assert path.read_bytes() == damaged


def test_a_newer_format_is_refused_by_name(store, tmp_path):
    with closing(sqlite3.connect(store.folder / "results.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(UsageError, match=r"results\.db has format version 99.*upgrade goldgate"):
        Store(tmp_path)


def test_a_later_migration_is_applied_once_and_keeps_the_runs(tmp_path, monkeypatch):
    with Store(tmp_path) as store:
        store.save(saved := run())
    later = (*connection.MIGRATIONS, "ALTER TABLE runs ADD COLUMN note TEXT")
    monkeypatch.setattr(connection, "MIGRATIONS", later)
    for _ in range(2):
        with Store(tmp_path) as store:
            assert runs_in(store) == [saved]
            assert store.connection.rows("SELECT note FROM runs") == [(None,)]


def test_a_link_or_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (tmp_path / ".goldgate").symlink_to(elsewhere)
    with pytest.raises(UsageError, match="symbolic link"):
        Store(tmp_path)
    assert not list(elsewhere.iterdir())
    (elsewhere / ".goldgate").write_text("")
    with pytest.raises(UsageError, match="cannot open"):
        Store(elsewhere)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_gives_every_file_to_the_owner_of_the_workspace(tmp_path):
    os.chown(tmp_path, 1234, 1235)
    with Store(tmp_path) as store:
        store.save(run())
        made = [store.folder, *store.folder.iterdir()]
        assert store.folder / "results.db-wal" in made
        assert {(path.stat().st_uid, path.stat().st_gid) for path in made} == {(1234, 1235)}


@pytest.mark.parametrize(
    "damage",
    [
        "answers SET tool_calls = '[{'",
        "answers SET details = '[]'",
        "runs SET drifted = '7'",
        "trials SET judgements = CAST(x'ff' AS TEXT)",
    ],
)
def test_damaged_json_in_a_row_is_named(store, damage):
    store.save(run())
    store.connection.rows(f"UPDATE {damage}")
    with pytest.raises(UsageError, match=r"results\.db is damaged"):
        runs_in(store)


def test_calls_can_still_be_counted_once_their_recording_is_gone():
    failed = ModelCall("request", model="m", error="HTTP 400")
    assert len(without_recording(Answer(model_calls=(failed,) * 3)).agent_calls) == 3
