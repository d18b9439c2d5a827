"""`history`, `show`, `report` and `prune`, in a fresh clone of a repository with results."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from goldgate.records.cases import Stimulus
from goldgate.records.trials import Grade, Judgement
from goldgate.store.database import Store
from tests.history.report_page import page_data
from tests.store.runs import Origin, run, trial

CASES = [{"id": "a", "input": "Order 7310 is late.", "must_call": ["lookup_order"]}]


@pytest.fixture
def origin(tmp_path):
    return Origin(tmp_path)


@pytest.fixture
def alone(project):
    """A repository with no remote."""
    project.commit({"evals/cases.jsonl": CASES})
    return project


@pytest.fixture
def clone(alone, origin):
    alone.git("remote", "add", "origin", origin.url)
    return alone


def save(project, *runs):
    with Store(project.root) as store:
        for each in runs:
            store.save(each)


def held(project):
    with Store(project.root) as store:
        return store.latest_runs(None, 999)


def nights(marks):
    """One baseline a night, oldest first. Night 3 is of commit 0000003."""
    return [
        run({"a": mark, "b": "+"}, days_ago=len(marks) - night, git_sha=f"{night:07}" * 2)
        for night, mark in enumerate(marks)
    ]


def only_suite(project, *args):
    (suite,) = project.json(*args)["suites"]
    return suite


def test_history_fills_the_store_with_the_last_runs_and_no_more(origin, clone):
    origin.publish(*nights("++++-"))
    lines = clone.goldgate("history", "--limit", "2").stdout.splitlines()
    assert [line.split()[2:] for line in lines[2:4]] == [
        ["0000004", "baseline", "model-1", "1/2", "50%"],
        ["0000003", "baseline", "model-1", "2/2", "100%"],
    ]
    assert any("only 1 case" in line for line in lines)
    assert len(held(clone)) == 2


def test_with_no_runs_history_says_how_to_get_one(clone):
    assert "goldgate run" in clone.goldgate("history").stdout
    assert clone.json("history") == {"schema": 1, "suites": []}


def test_offline_and_without_cases_history_shows_what_is_here_and_warns(clone):
    save(clone, run())
    clone.git("remote", "set-url", "origin", str(clone.root / "gone.git"))
    clone.write({"evals/cases.jsonl": "not json"})
    result = clone.goldgate("history")
    assert (result.exit_code, "1/1" in result.stdout) == (0, True)
    assert "only the runs that are stored here" in result.stderr
    assert "evals/cases.jsonl" in result.stderr


def test_shards_are_one_row_and_a_gates_own_bookkeeping_is_none(alone):
    shards = [run({f"c{n}": "+"}, days_ago=d, shard=(n, 2)) for d in (2, 1) for n in (1, 2)]
    gate = [run(role=role, pull_request=4) for role in ("base", "head")]
    save(alone, *shards, *gate, run({}, held=["a"], role="local", pull_request=4))

    def shown(*args):
        return [(row["role"], row["cases"]) for row in only_suite(alone, "history", *args)["runs"]]

    assert shown() == [("head", 1), ("baseline", 2), ("baseline", 2)]
    assert shown("--pr", "4") + shown("--baselines") == shown()


def test_a_long_history_is_read_in_order_with_no_run_lost_or_split(alone):
    save(alone, *(run(days_ago=day, shard=(n, 3)) for day in range(80) for n in (1, 2, 3)))
    rows = only_suite(alone, "history", "--limit", "99")["runs"]
    assert [row["cases"] for row in rows] == [3] * 80
    assert rows == sorted(rows, key=lambda row: row["ran_at"], reverse=True)


@pytest.mark.slow
def test_the_commit_at_which_a_case_began_to_fail_is_found_beyond_the_last_runs(origin, clone):
    runs = nights("+" * 30 + "-" * 5 + "!" + "-" * 5)
    outage = run({"a": "-"}, days_ago=11.5, suspect=True)
    origin.publish(*runs, outage, run({"a": "+"}, role="head", pull_request=1))
    save(clone, runs[2])  # with a gap after it
    text = clone.goldgate("history", "a", "--limit", "4").stdout
    assert "began to fail at 0000030" in text
    assert "last passed at 0000029" in text
    assert len(held(clone)) < 20
    found = only_suite(clone, "history", "--case", "a")
    assert found["began_to_fail"]["run_id"] == runs[30].id


@pytest.mark.parametrize(
    ("marks", "last", "told"),
    [
        ("++", {}, "has not failed"),
        ("--", {}, "failed from its first recorded run, at 0000000"),
        ("+-++", {}, "has passed since 0000002"),
        ("+-", {"agent_model": "model-2"}, "model changed from model-1 to model-2"),
        ("+-", {"fingerprint": "f2"}, "git diff 0000000 0000001"),
    ],
)
def test_a_cases_story_is_told_in_a_sentence(alone, marks, last, told):
    *earlier, newest = nights(marks)
    save(alone, *earlier, replace(newest, **last))
    assert told in alone.goldgate("history", "a").stdout


def test_flaky_means_wavering_under_the_same_agent(alone):
    marks = {"coin": "+-+-", "rare": "++-+", "drifted": "++--", "down": "+!+!"}
    for night in range(4):
        save(alone, run({case: own[night] for case, own in marks.items()}, days_ago=9 - night))
        save(alone, run({"edited": "+-"[night % 2]}, fingerprint=f"agent-{night}"))
    assert only_suite(alone, "history")["flaky"] == [
        {"id": "coin", "passed": 2, "trials": 4},
        {"id": "rare", "passed": 3, "trials": 4},
    ]


def test_a_judged_suite_is_told_to_calibrate(alone):
    save(alone, run())
    alone.write({"evals/cases.jsonl": [CASES[0] | {"rubric": "It apologises."}]})
    assert "judge calibrate" in only_suite(alone, "history")["notes"][-1]


@pytest.mark.slow
def test_a_wrong_name_is_bad_usage_with_a_suggestion(origin, clone):
    origin.publish(run({"late-parcel": "+"}))
    for args, told in [
        (("history", "--suite", "other"), "there are runs of default"),
        (("history", "late-parcle"), "did you mean 'late-parcel'?"),
        (("show", "nothing"), "no recent run has a case 'nothing'"),
    ]:
        result = clone.goldgate(*args)
        assert (result.exit_code, told in result.stderr) == (2, True)


def test_show_puts_a_pull_requests_answer_beside_its_base(origin, clone):
    base = run(trials=[trial("a", output="Credit sent.")], role="base", pull_request=4)
    head = run({"a": "--"}, role="head", pull_request=4, git_sha="b" * 40)
    origin.publish(run(days_ago=1), base, head)
    text = clone.goldgate("show", "a").stdout
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in text.splitlines() if line}
    assert "Order 7310 is late." in text
    assert rows["Base"] == "Head"
    assert rows["Result"] == "pass 1/1 fail 0/2"
    assert rows["Answer"] == "Credit sent. I cannot help."
    assert rows["Tools"].count("lookup_order") == 2


def test_show_compares_a_failing_baseline_with_the_last_that_passed(alone):
    save(alone, *nights("++--"))
    pair = only_suite(alone, "show", "a")
    assert (pair["base"]["git_sha"][:7], pair["head"]["git_sha"][:7]) == ("0000001", "0000003")
    assert pair["head"]["answer"]["output"] == "I cannot help."


@pytest.mark.parametrize("format_", ["text", "json"])
def test_text_stays_text(alone, monkeypatch, format_):
    text = "[bold]x[/red] \x1b[2J ##[error]y\n::error::z later-secret-1"
    case_id = text.replace("later-secret-1", "id")
    bad = replace(trial(case_id, output=text), grade=Grade("fail", text))
    save(alone, *(run(trials=[bad, trial(case_id)], suite=case_id, agent_model=text) for _ in "12"))
    monkeypatch.setenv("NEW_TOKEN", "later-secret-1")
    for args in (["history"], ["history", case_id], ["show", case_id]):
        shown = alone.goldgate(*args, "--format", format_).stdout
        assert "[bold]x[/red]" in shown
        assert not any(part in shown for part in ("\x1b", "##[", "later-secret-1"))
        assert not any(line.lstrip().startswith("::") for line in shown.splitlines())


def test_report_writes_one_file_whose_data_cannot_end_its_script(origin, clone):
    assert clone.goldgate("report", "--output", "r.html").exit_code == 2
    origin.publish(*nights("+-"), run(trials=[trial("b", output="</script><!--")]))
    assert clone.goldgate("report", "--output", "out/r.html").exit_code == 0
    page = (clone.root / "out/r.html").read_text("utf-8")
    (suite,) = json.loads(page.partition('id="data">')[2].partition("</script>")[0])
    assert [(case["id"], case["marks"]) for case in suite["cases"]] == [("a", "pf-"), ("b", "ppp")]
    assert suite["cases"][1]["sides"][-1][1][-1] == ["Answer", "</script><!--"]
    assert "default-src 'none'" in page
    assert "cannot write" in clone.goldgate("report", "--output", "out/r.html/r.html").stderr


def test_prune_only_lists_until_told_and_touches_origin_only_if_asked(origin, clone):
    old, new = [run(days_ago=200), run(days_ago=100, role="head", pull_request=1)], run()
    save(clone, *old, new)
    origin.publish(*old, new)
    listed = clone.goldgate("prune", "--remote").stdout
    assert (listed.count("Would remove"), listed.count("default: 2 runs")) == (2, 2)
    assert (len(held(clone)), len(origin.files())) == (3, 3)
    clone.goldgate("prune", "--yes")
    assert (held(clone), len(origin.files())) == ([new], 3)
    clone.goldgate("prune", "--yes", "--branch")
    assert [new.id in path for path in origin.files()] == [True]


def test_prune_never_removes_a_suites_newest_baseline(alone):
    shards = [run(days_ago=300, suite="sharded", shard=(n, 2)) for n in (1, 2)]
    whole, one_case = run({"a": "+", "b": "+"}, days_ago=200), run(days_ago=199)
    gone = run(days_ago=250), run(days_ago=150, suspect=True), run(days_ago=150, complete=False)
    save(alone, *shards, whole, one_case, *gone)
    assert "default: 3 runs" in alone.goldgate("prune", "--older-than", "0", "--yes").stdout
    assert {each.id for each in held(alone)} == {each.id for each in (*shards, whole, one_case)}


def test_prune_takes_a_runs_text_with_it_but_not_an_answer_still_in_use(alone):
    judged = Grade("pass", "", "judge", (Judgement("k", "c", "judge", True, True, "old words"),))
    reused, old = trial("a"), replace(trial("b", output="old words"), grade=judged)
    new = run(trials=[reused, trial("b")], fingerprint="f2")
    save(alone, run(trials=[reused, old], days_ago=100), new)
    alone.goldgate("prune", "--yes")
    assert held(alone) == [new]
    assert b"old words" not in (alone.root / ".goldgate/results.db").read_bytes()


def test_a_run_of_a_few_cases_has_no_rate_beside_whole_ones(alone):
    save(alone, run(dict.fromkeys("abc", "+"), days_ago=1), run({"a": "-"}, role="head"))
    few, whole = alone.goldgate("history").stdout.splitlines()[2:4]
    assert few.endswith("0/1     (only 1 case ran)")
    assert whole.endswith("3/3     100%")


@pytest.mark.parametrize("command", ["history", "show"])
def test_ids_and_paths_beyond_ascii_work_in_the_c_locale(project, command):
    settings = 'suites.default.cases = "fälle.jsonl"'
    project.commit({"goldgate.toml": settings, "fälle.jsonl": CASES})
    save(project, run({"退款/größe": "+"}))
    done = subprocess.run(
        [Path(sys.executable).with_name("goldgate"), command, "退款/größe", "--format", "json"],
        cwd=project.root,
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"},
        capture_output=True,
        check=True,
    )
    assert (json.loads(done.stdout)["suites"][0]["case"], done.stderr) == ("退款/größe", b"")


@pytest.mark.slow
def test_the_page_finds_the_last_good_answer_beyond_its_own_runs(origin, clone):
    origin.publish(*nights("++" + "-" * 35))
    (case, _) = page_data(clone)["cases"]
    assert case["marks"] == "f" * 30
    title, passages = case["sides"][0]
    assert (title, dict(passages)["Run"][:7]) == ("Last passed", "0000001")


def test_the_state_rests_on_a_whole_run_however_many_partial_ones_came_since(origin, clone):
    whole = run({"a": "-", "b": "+"}, days_ago=9, suite_size=2)
    origin.publish(whole, *(run({"b": "+"}, days_ago=day, suite_size=2) for day in range(5)))
    assert only_suite(clone, "history", "--limit", "1")["now"]["failing"] == ["a"]


@pytest.mark.parametrize(("today", "failing"), [("abc", ["c"]), ("a", [])])
def test_a_run_that_gives_no_size_is_partial_unless_the_suite_has_shrunk(alone, today, failing):
    alone.write({"evals/cases.jsonl": [CASES[0] | {"id": name} for name in today]})
    save(alone, run({"a": "+", "b": "+", "c": "-"}, days_ago=1), run({"a": "+"}))
    assert only_suite(alone, "history")["now"]["failing"] == failing


def test_a_review_counts_in_every_figure(alone):
    save(alone, only := run({"a": "+", "b": "+"}))
    with Store(alone.root) as store:
        store.review(only.id, "a", False, "rude")
    told = only_suite(alone, "history")
    assert (told["runs"][0]["passed"], told["now"]["failing"]) == (1, ["a"])
    assert page_data(alone)["figures"][0][1] == "50%"
    assert "fail 1/1 (by review)" in alone.goldgate("show", "a").stdout


def test_the_first_release_s_keys_are_not_taken_for_an_edit(alone):
    old = replace(trial("a"), stimulus=Stimulus(CASES[0]["input"]).key)
    save(alone, run(trials=[old], role="local"))
    shown = only_suite(alone, "show", "a")
    assert (shown["edits"], shown["head"]["dirty"]) == ([], True)


def test_a_suite_with_nothing_graded_has_no_rate(alone):
    save(alone, run({"a": "!"}))
    assert page_data(alone)["figures"] == [["Pass rate", "not graded", "in the last 1 run"]]
    assert "No run could be graded" in alone.goldgate("history").stdout


def test_a_case_is_named_as_the_comment_names_it(alone):
    save(alone, run(suite="shop"), run({"a": "-", "shop/b": "+"}, suite="bank"))
    for command in ("show", "history"):

        def meant(name, command=command):
            return [(each["suite"], each["case"]) for each in alone.json(command, name)["suites"]]

        assert meant("shop/a") == [("shop", "a")]
        assert meant("a") == [("bank", "a"), ("shop", "a")]
        assert meant("shop/b") == meant("bank/shop/b") == [("bank", "shop/b")]
    assert "did you mean 'shop/a'?" in alone.goldgate("show", "shop/aa").stderr


def test_show_gives_the_log_of_the_one_trial_that_crashed(alone):
    crash = trial("a", "!")
    crash = replace(crash, answer=replace(crash.answer, error="boom", log="KeyError: 'seat'"))
    save(alone, run(trials=[trial("a"), crash, trial("a")]))
    text = alone.goldgate("show", "a").stdout
    assert ("pass 2/3" in text, text.rstrip().endswith("KeyError: 'seat'")) == (True, True)
    assert "KeyError" not in json.dumps(page_data(alone))


def test_a_check_s_base_is_never_a_run_of_uncommitted_work(alone):
    clean, head = run(days_ago=3), run({"a": "-"}, role="head", fingerprint="f2")
    save(alone, clean, run(days_ago=2, dirty=True), run(days_ago=1, role="local"), head)
    assert only_suite(alone, "show", "a")["base"]["run_id"] == clean.id
