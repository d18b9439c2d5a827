import json
import os
import pty
import re
import select
import sqlite3
import subprocess
import sys
import termios
from contextlib import closing

from goldgate.git.repository import Repository
from goldgate.store.database import Store
from goldgate.store.remote import RemoteStore
from tests.judge.judging import case, label, store_run
from tests.project import Project

LABELS = "evals/labels.jsonl"
PASSES = [(case(f"good-{n}"), f"refund {n}") for n in range(15)]
FAILS = [(case(f"bad-{n}"), f"money back {n}") for n in range(3)]


def shown(result):
    return re.findall(r"── \d+ of \d+: (\S+)", result.output)


def labels(project):
    return [json.loads(line) for line in (project.root / LABELS).read_text().splitlines()]


def results(project):
    with closing(sqlite3.connect(project.root / ".goldgate/results.db")) as db:
        return db.execute("SELECT case_id, passed, graded_by FROM results").fetchall()


def test_every_fail_and_ten_passes_are_reviewed_across_two_sittings(project, anthropic):
    store_run(project, PASSES + FAILS)
    first = project.goldgate("review", input="ppppq")
    assert "9 left" in first.stdout
    seen = shown(first)[:4] + shown(project.goldgate("review", input="p" * 20))
    assert len(set(seen)) == len(seen) == 13
    assert {"bad-0", "bad-1", "bad-2"} < set(seen)
    assert shown(project.goldgate("review", input="")) == []

    rows = results(project)
    assert (len(rows), sum(passed for _, passed, _ in rows)) == (18, 18)
    assert {name for name, _, by in rows if by == "human"} == set(seen)
    agreement = project.json("judge", "calibrate")["agreement"]
    assert (agreement["count"], agreement["total"]) == (10, 13)


def test_a_skipped_answer_comes_back(project, anthropic):
    store_run(project, FAILS[:2])
    first = shown(project.goldgate("review", input="s\nf\n"))
    assert shown(project.goldgate("review", input="")) == first[:1]


def test_a_minority_trial_is_labelled_but_does_not_decide_its_case(project, anthropic):
    store_run(project, [(case("flaky"), output) for output in ("refund", "No.", "a refund")])
    project.goldgate("review", "--passes", "0", input="f")
    assert [(each["output"], each["label"]) for each in labels(project)] == [("No.", False)]
    assert [passed for _, passed, _ in results(project)] == [1]


def test_only_the_last_week_and_unchanged_cases_are_shown(project, anthropic):
    old, recent, edited = FAILS
    store_run(project, [old], ran_at="2026-03-01T00:00:00.000000Z")
    store_run(project, [recent], ran_at="2026-03-04T00:00:00.000000Z")
    for hour in range(9):
        store_run(project, [edited], ran_at=f"2026-03-09T0{hour}:00:00.000000Z")
    project.write({"evals/cases.jsonl": [old[0], recent[0], case("bad-2", "Is kind.")]})
    assert shown(project.goldgate("review", input="ffff")) == ["bad-1"]


def test_runs_from_ci_are_fetched(project, anthropic, tmp_path):
    run = store_run(project, FAILS)
    project.git("init", "-q", "--bare", "-b", "main", tmp_path / "origin")
    project.git("remote", "add", "origin", tmp_path / "origin")
    project.git("push", "-q", "origin", "main")
    with Repository(project.root) as repo, Store(project.root) as store:
        RemoteStore(repo, store).publish([run], answers=True)
    project.git("clone", "-q", tmp_path / "origin", tmp_path / "laptop")
    assert len(shown(Project(tmp_path / "laptop").goldgate("review", input="fff"))) == 3


def test_labels_are_added_to_a_file_without_a_final_newline(project, anthropic):
    store_run(project, FAILS[:1])
    project.write({LABELS: json.dumps(label("mine", "退款", True))})
    result = project.goldgate("review", "--format", "json", input="p")
    assert json.loads(result.stdout).items() >= {"reviewed": 1, "agreed": 0, "left": 0}.items()
    assert [each["output"] for each in labels(project)] == ["退款", "money back 0"]


def test_an_array_of_labels_is_not_damaged(project, anthropic):
    store_run(project, FAILS[:1])
    project.write({LABELS: "[]"})
    assert project.goldgate("review", input="p").exit_code == 2
    assert (project.root / LABELS).read_text() == "[]"


def test_in_a_terminal_one_key_answers_and_only_then_is_the_judge_shown(project, anthropic):
    store_run(project, [(case(name), "Sorry \x1b[2J no") for name in ("one", "two")])
    keyboard, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)

    def read_until(text):
        screen = ""
        while text not in screen:
            assert select.select([keyboard], [], [], 60)[0], screen
            screen += os.read(keyboard, 65536).decode(errors="replace")
        return screen

    command = [sys.executable, "-m", "goldgate", "review"]
    process = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal)
    try:
        card = read_until("[q]uit")
        assert "Sorry \\x1b[2J no" in card
        assert "does not mention" not in card
        os.write(keyboard, b"p")
        assert "You: pass. Judge: fail" in read_until("[q]uit")
        os.write(keyboard, b"q")
        read_until("1 left")
        assert process.wait(60) == 0
        assert termios.tcgetattr(terminal) == before
    finally:
        process.kill()
        os.close(keyboard)
        os.close(terminal)
    assert [each["label"] for each in labels(project)] == [True]
