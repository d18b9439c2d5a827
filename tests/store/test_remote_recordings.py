"""Recordings: apart from the results, shared while a run goes on, and dropped when they expire."""

import pytest
from msgspec.structs import replace

from goldgate.records.answers import Answer, ModelCall
from goldgate.records.footprint import Footprint
from goldgate.records.trials import now
from goldgate.store import run_file
from goldgate.store.database import Store
from goldgate.store.refs import RECORDINGS, RESULTS
from goldgate.store.retention import expired, owner_of, prunable
from goldgate.store.runs import Catalogue, Saver
from tests.store.runs import pull_all, recorded_run, recorded_trial, run, runs_in


def replies(store, stored):
    answers = (store.recordings.restore(each.answer) for each in stored.trials)
    return [call.sealed for answer in answers for call in answer.model_calls]


def refs(origin):
    return origin.git("for-each-ref", "--format=%(refname)", RECORDINGS).split()


def fetched(origin, role="baseline", *, recordings=True):
    """The footprints, runs and replies that a new job finds."""
    with origin.job() as (remote, store, _):
        catalogue = Catalogue(store, lambda: remote)
        entries = catalogue.entries("default", role, with_remote=True)
        footprints = [seen for _, seen in catalogue.footprints(entries)]
        runs = list(catalogue.runs(entries, recordings=recordings))
        return footprints, runs, [replies(store, each) for each in runs]


def test_a_stored_answer_has_its_replies_only_when_it_is_restored(store):
    made = recorded_trial("a")
    light = store.recordings.put(made.answer)
    assert [(call.sealed, call.is_recorded) for call in light.model_calls] == [("", True)] * 2
    store.save(run(trials=[replace(made, answer=light)]))
    (stored,) = runs_in(store)
    assert stored.trials[0].answer == light
    assert store.recordings.restore(light) == made.answer


def test_the_results_keep_what_failed_and_what_was_replayed_but_no_reply(origin):
    made = recorded_trial("a")
    calls = (
        *made.answer.model_calls,
        ModelCall("d", "c2VhbGVk", "large", replayed="exact", error="no"),
    )
    origin.publish(run(trials=[replace(made, answer=replace(made.answer, model_calls=calls))]))
    assert "c2VhbGVk" not in origin.git("log", "-p", RESULTS)
    _, (stored,), _ = fetched(origin, recordings=False)
    answer = stored.trials[0].answer
    assert (answer.used_replay, answer.is_recorded) == (True, False)
    kept = [(call.model, call.error) for call in answer.agent_calls]
    assert kept == [("model-1", None), ("model-1", None), ("large", "no")]
    assert fetched(origin)[2] == [["c2VhbGVk"] * 3]


def test_a_run_that_history_fetched_still_gets_its_recordings(origin):
    origin.publish(recorded_run())
    with origin.job() as (remote, store, _):
        pull_all(remote)
        catalogue = Catalogue(store, lambda: remote)
        entries = catalogue.entries("default", "baseline", with_remote=True)
        (stored,) = catalogue.runs(entries, recordings=True)
        assert replies(store, stored) == ["c2VhbGVk"] * 2


def test_a_run_in_progress_is_shared_in_steps_and_each_answer_is_sent_once(origin):
    seen = Footprint(("app.py",))
    made = recorded_run(role="head", pull_request=7, complete=False, footprint=seen)
    with origin.job() as (remote, store, _):
        saver = Saver(store, remote, answers=True)
        saver.checkpoint([made])()
        made.trials.append(recorded_trial("b"))
        saver.checkpoint([made])()
        footprints, (stored,), found = fetched(origin, "head")
        assert (footprints, stored.complete, len(found[0])) == ([seen], False, 4)
        assert not origin.git("for-each-ref", RESULTS)
        made = replace(made, complete=True)
        saver.save([made])
    (ref,) = refs(origin)
    assert origin.git("grep", "-c", "c2VhbGVk", ref).count("answers/") == 2
    assert [each.complete for each in fetched(origin, "head")[1]] == [True]


def test_what_a_checkpoint_could_not_push_goes_with_the_next(origin):
    origin.hook("[ -e tried ] || { touch tried; exit 1; }")
    made = recorded_run(complete=False)
    with origin.job() as (remote, store, _):
        for _ in range(2):
            Saver(store, remote, answers=True).checkpoint([made])()
    assert fetched(origin)[2] == [["c2VhbGVk"] * 2]


def test_recordings_that_are_damaged_or_refused_do_not_take_the_results_with_them(origin):
    origin.publish(made := recorded_run())
    origin.git("update-ref", refs(origin)[0], RESULTS)
    assert fetched(origin)[2] == [[None, None]]
    origin.hook("! grep -q recordings")
    with origin.job() as (remote, store, _):
        Saver(store, remote, answers=True).save([later := recorded_run()])
    assert [each.id for each in fetched(origin)[1]] == [later.id, made.id]


def listed(*runs):
    return {
        run_file.parse_path(run_file.path_of(each)): owner_of(each.pull_request, each.branch)
        for each in runs
    }


def kept(runs, *in_use):
    gone = {each.run_id for each in expired(listed(*runs), lambda: in_use)}
    return [number for number, each in enumerate(runs) if each.id not in gone]


def test_a_base_branch_keeps_five_passes_and_an_open_pull_request_two():
    baselines = [run(days_ago=day, branch="main") for day in range(8)]
    pushes = [run(days_ago=400 + day, role="head", pull_request=7) for day in range(4)]
    assert kept([*baselines, *pushes], "main", "pr-7") == [0, 1, 2, 3, 4, 8, 9]


def test_of_those_that_are_not_in_use_only_the_newest_few_keep_one():
    pushes = [run(days_ago=n, role="head", pull_request=1 + n // 2) for n in range(10)]
    assert kept([*pushes, run(days_ago=99, branch="old")]) == [0, 2, 4, 10]


@pytest.mark.parametrize(
    "slight", [{"complete": False}, {"suspect": True}, {"marks": {"a": "+"}}], ids=str
)
def test_unfinished_runs_outages_and_single_cases_do_not_push_a_whole_run_out(slight):
    marks = dict.fromkeys("abcdefgh", "+")
    runs = [run(**{"marks": marks, "days_ago": day} | slight) for day in range(7)]
    assert 7 in kept([*runs, run(marks, days_ago=8)], owner_of(None))


def test_the_shards_of_one_pass_stay_together():
    shards = [run(days_ago=n, role="head", pull_request=7, shard=(1 + n % 4, 4)) for n in range(8)]
    assert kept(shards) == [0, 1, 2, 3]


def test_expired_recordings_leave_origin_and_their_results_stay(origin):
    for day in reversed(range(1, 7)):
        origin.publish(recorded_run(days_ago=day))
    with origin.job() as (remote, store, _):
        saver = Saver(store, remote, answers=True)
        saver.save([recorded_run()])
        saver.tidy(lambda: ["main"])
    assert [any(own) for own in fetched(origin)[2]] == [True] * 5 + [False] * 2


def test_and_the_local_store_but_not_an_answer_that_a_newer_run_uses(store):
    runs = [recorded_run(days_ago=day) for day in range(7)]
    runs[0] = replace(runs[0], trials=runs[6].trials)
    saver = Saver(store, None, answers=True)
    saver.save(runs)
    saver.tidy(lambda: ["main"])
    assert [any(replies(store, each)) for each in runs_in(store)] == [True] * 5 + [False, True]


def test_only_so_many_requests_are_kept_and_none_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("goldgate.store.database.REQUEST_BYTES", 50)
    call = ModelCall("digest", "c2VhbGVk", request={"system": "Be brief, and be kind to all."})
    with Store(tmp_path) as store:
        light = [store.recordings.put(Answer(model_calls=(call,))) for _ in range(3)]
        whole = map(store.recordings.restore, light)
        assert [bool(each.model_calls[0].request) for each in whole] == [True, True, False]
    assert not any(each.model_calls[0].request for each in light)


def test_pruning_leaves_each_branch_its_newest_baseline(origin):
    old, main = recorded_run(days_ago=9), recorded_run(days_ago=8)
    origin.publish(old, main, recorded_run(days_ago=7, branch="release/1.0"))
    with origin.job() as (remote, _, _):
        assert [each.run_id for each in prunable(remote.files(), now(), remote.owners())] == [
            old.id
        ]
