"""The page, `history` and `show` agree on histories that `goldgate run` has made."""

import pytest

from tests.history.report_page import page_data
from tests.toy import APP, SETTINGS, cases, prompt

TALKER = """
seat = "1A"

def answer(messages):
    global seat
    print("the key is sk-ant-api03-" + "x7Qp" * 20)
    if messages[-1]["content"] == "Crash.":
        raise KeyError("no such seat")
    if messages[-1]["content"] == "Hello.":
        return {"output": "Where to?", "tool_calls": []}
    seat = "4C"
    return {"output": "Moved.", "tool_calls": [{"name": "move_seat", "result": "seat is free"}]}

def after():
    return {"seat": seat}
"""


@pytest.fixture
def record(toy):
    """Commits the files, and runs the suite."""
    toy.project.write({"app.py": APP, "prompt.md": prompt(), "goldgate.toml": SETTINGS})
    toy.project.write({"evals/cases.jsonl": cases()})

    def run(files=None, *options):
        sha = toy.project.commit(files)
        toy.project.goldgate("run", *options)
        return sha[:7]

    return run


def now(project):
    """The rate and the failing cases, once the page and `history` have agreed on them."""
    page, told = page_data(project), project.json("history")["suites"][0]["now"]
    figures = {name: (value, note) for name, value, note in page["figures"]}
    assert figures["Pass rate"][1].startswith(f"{told['passed']}/{told['cases']} at")
    assert figures["Failing now"][0] == str(len(told["failing"]))
    assert [case["id"] for case in page["cases"] if case["now"] == "fail"] == told["failing"]
    return figures["Pass rate"][0], told["failing"]


def on_page(project, case_id):
    (case,) = (case for case in page_data(project)["cases"] if case["id"] == case_id)
    return dict(case["about"]), {title: dict(passages) for title, passages in case["sides"]}


@pytest.mark.slow
def test_a_run_of_some_cases_or_an_outage_leaves_the_others_as_they_stood(project, toy, record):
    tagged = cases(**{f"topic{number}": {"tags": ["late"]} for number in range(2, 8)})
    record({"prompt.md": prompt(topic0="no", topic1="no"), "evals/cases.jsonl": tagged})
    project.goldgate("run", "--tag", "late")
    assert now(project) == ("75%", ["topic0", "topic1"])
    (toy.world / "outage").touch()
    project.goldgate("run")
    record({"app.py": "def answer(question): raise OSError"})
    assert now(project) == ("75%", ["topic0", "topic1"])
    page, text = page_data(project), project.goldgate("history").stdout
    assert [run.get("rate") for run in page["runs"]] == [75, 75, None, None]
    assert page["cases"][0]["marks"] == "f-ee"
    assert "was not graded: every case had an error" in page["caveats"][0]
    assert [line.split("  ")[-1].strip() for line in text.splitlines()[2:6]] == [
        *("not graded", "not graded", "(only 6 cases ran)", "75%")
    ]


@pytest.mark.slow
def test_a_failing_case_is_held_against_its_last_good_answer(project, record):
    good = record()
    for reply in ("no", "CRASH", "still no"):
        record({"prompt.md": prompt(topic0=reply)})
    _, sides = on_page(project, "topic0")
    assert [side["Answer"] for side in sides.values()] == ["right topic0", "still no"]
    assert sides["Last passed"]["Tools"] == "(not seen)"
    assert project.json("show", "toy/topic0")["suites"][0]["base"]["git_sha"][:7] == good
    assert f"last passed at {good}" in project.goldgate("history", "toy/topic0").stdout


@pytest.mark.slow
def test_the_rate_follows_a_suite_that_shrinks_and_grows(project, record):
    record({"prompt.md": prompt(topic7="no")})
    record({"evals/cases.jsonl": cases()[:2]})
    assert now(project) == ("100%", [])
    assert page_data(project)["cases"][7]["why"] == "no longer in the suite"
    record({"evals/cases.jsonl": cases()})
    assert [run["rate"] for run in page_data(project)["runs"]] == [87.5, 100, 87.5]


@pytest.mark.slow
def test_uncommitted_work_is_neither_charged_to_the_commit_nor_a_base(project, record):
    sha = record()
    for reply in ("right enough", "no"):
        project.write({"prompt.md": prompt(topic0=reply)})
        project.goldgate("run")
    assert now(project) == ("100%", [])
    assert [run["commit"] for run in page_data(project)["runs"]] == [sha, f"{sha}+", f"{sha}+"]
    assert list(on_page(project, "topic0")[1]) == ["Newest", "Uncommitted"]
    shown = project.json("show", "topic0")["suites"][0]
    assert (shown["base"]["answer"]["output"], shown["head"]["dirty"]) == ("right topic0", True)
    assert "has not failed" in project.goldgate("history", "topic0").stdout


@pytest.mark.slow
def test_an_uncommitted_case_keeps_a_run_apart_but_a_stray_file_does_not(project, record):
    sha = record()
    project.write({"notes.txt": "to do"})
    project.goldgate("run")
    project.write({"evals/cases.jsonl": cases(topic0={"must_include": ["other"]})})
    project.goldgate("run")
    assert [run["commit"] for run in page_data(project)["runs"]] == [sha, sha, f"{sha}+"]
    assert now(project) == ("100%", [])


@pytest.mark.slow
def test_an_edited_case_shows_each_answer_under_its_own_question(project, record):
    record()
    edits = {"topic0": {"input": "topic9"}, "topic1": {"must_include": ["correct"]}}
    record({"evals/cases.jsonl": cases(**edits)})
    project.write({"evals/cases.jsonl": cases(**edits, topic2={"input": "unasked"})})
    about, sides = on_page(project, "topic0")
    assert "input changed between" in about["Edited"]
    assert [side["Asked"] for side in sides.values()] == ["topic0", "topic9"]
    about, sides = on_page(project, "topic1")
    assert "expectation changed between" in about["Edited"]
    assert [side["Expected"].split()[1] for side in sides.values()] == ["`right`", "`correct`"]
    about, sides = on_page(project, "topic2")
    assert (about["Now asks"], sides["Newest"]["Asked"]) == ("unasked", "topic2")
    assert "Edited" not in on_page(project, "topic3")[0]
    assert about["Edited"] in project.goldgate("show", "topic2").stdout
    told = project.goldgate("history", "topic1").stdout
    assert "edited between the two: its expectation" in told


@pytest.mark.slow
def test_show_tells_a_conversation_and_what_a_crash_printed(project, record):
    turns = [{"input": "Hello."}, {"input": "4C.", "must_not_call": "move_seat"}]
    broken = [{"input": "Hello."}, {"input": "Crash.", "must_include": "x"}]
    talks = [{"id": "moves", "turns": turns}, {"id": "crashes", "turns": broken}]
    settings = SETTINGS.replace(" }", ', after = "app:after" }')
    record({"app.py": TALKER, "goldgate.toml": settings, "evals/cases.jsonl": talks})
    text = " ".join(project.goldgate("show", "moves").stdout.replace("─", "").split())
    assert (
        "Turn 1 User: Hello. Agent: Where to? "
        "Turn 2 User: 4C. → move_seat ← seat is free Agent: Moved. ✗ This is the turn that failed. "
        'End state {"seat": "4C"}'
    ) in text
    assert "seat is free" not in str(page_data(project))
    text = project.goldgate("show", "crashes").stdout
    assert all(part in text for part in ("Traceback", 'raise KeyError("no such seat")', "key is"))
    assert "x7Qp" not in text


@pytest.mark.slow
def test_a_check_s_base_is_not_a_later_run_of_the_branch_itself(toy):
    toy.start()
    base = toy.project.git("rev-parse", "main").strip()
    toy.project.commit({"prompt.md": prompt(topic0="right, on the branch")})
    toy.project.goldgate("run")
    toy.check({"prompt.md": prompt(topic0="right, at last")})
    text = toy.project.goldgate("show", "topic0").stdout
    assert (base[:7] in text, "on the branch" in text, "at last" in text) == (True, False, True)
