"""The gate through its command line, on real repositories and a real agent process."""

import json
import random
import sqlite3

import pytest

from tests.toy import APP, SETTINGS, TOPICS, cases, having, prompt, row

BREAK = {"prompt.md": prompt(topic3="wrong")}


@pytest.mark.parametrize("record", [True, False], ids=["stored baseline", "live base"])
def test_a_break_is_blocked_and_its_line_named(toy, record):
    toy.start(record=record)
    report = toy.check(BREAK)
    assert (report["verdict"], having(report, "regressed")) == ("blocked", ["topic3"])
    assert report["pass_rate"] == {"base": 1.0, "head": 0.875}
    assert row(report, "topic3")["cause"] == [{"path": "prompt.md", "line": 9}]
    assert toy.project.goldgate("check", "--base", "main").exit_code == 1


def test_a_harmless_edit_costs_three_trials_and_leaves_the_repository_alone(toy):
    toy.start()
    git_files = sorted((toy.project.root / ".git").rglob("*"))
    report = toy.check({"prompt.md": prompt() + "Be brief.\n"})
    assert (report["verdict"], sorted(toy.calls())) == ("pass", sorted(TOPICS * 3))
    assert toy.project.git("status", "--porcelain") == "M prompt.md"
    assert sorted((toy.project.root / ".git").rglob("*")) == git_files


def test_docs_and_comments_call_no_agent(toy):
    toy.start()
    report = toy.check({"README.md": "Hello", "app.py": APP + "# a remark\n"})
    assert (report["verdict"], having(report, "skipped"), toy.calls()) == ("pass", TOPICS, [])


@pytest.mark.slow
def test_running_again_cannot_roll_the_dice(toy):
    toy.start()
    first = toy.check({"prompt.md": prompt(topic1="right|wrong", topic2="right|wrong|no")})
    toy.calls()
    toy.project.commit({"README.md": "a push that leaves the agent alone"})
    again = toy.check()
    assert toy.calls() == []
    for key in ("outcome", "base", "head"):
        assert [case[key] for case in again["cases"]] == [case[key] for case in first["cases"]]
    toy.check({}, "--fresh")
    assert set(toy.calls()) == set(TOPICS)


@pytest.mark.slow
def test_blame_finds_the_hunk_among_several(toy):
    toy.start()
    harmless = {topic: f"right you are, {topic}" for topic in TOPICS}
    report = toy.check({"prompt.md": prompt(**harmless | {"topic5": "wrong"})})
    assert row(report, "topic5")["cause"] == [{"path": "prompt.md", "line": 13}]
    toy.calls()
    assert row(toy.check(), "topic5")["cause"] == [{"path": "prompt.md", "line": 13}]
    assert toy.calls() == []


def test_a_case_that_now_crashes_has_regressed(toy):
    toy.start()
    report = toy.check({"prompt.md": prompt(topic0="CRASH")})
    assert having(report, "regressed") == ["topic0"]
    assert "RuntimeError: boom (app.py:" in row(report, "topic0")["reason"]


CRASHES = """
import itertools
calls, plain = itertools.count(), answer
answer = lambda question: plain(question) if next(calls) % 2 else 1 / 0
"""


def test_crashing_at_times_is_blocked_however_often_the_job_is_run(toy):
    toy.start()
    for _ in range(2):
        (blocker,) = toy.check({"app.py": APP + CRASHES})["blockers"]
        assert "crashes on 24 of 48 calls, and the base on 0" in blocker
        asked = toy.calls()
    assert len(asked) <= 3  # a trial that crashed is asked again, and none of the 96 calls is


@pytest.mark.slow
def test_crashes_that_a_second_attempt_always_mends_are_blocked_too(toy):
    toy.start({"goldgate.toml": SETTINGS.replace(" }", ", concurrency = 1 }")})
    every_fourth = """
import itertools
plain, numbers = answer, itertools.count(1)
def answer(question):
    return plain(question) if next(numbers) % 4 else 1 / 0
"""
    (blocker,) = toy.check({"app.py": APP + every_fourth})["blockers"]
    assert "crashes on 12 of 48 calls, and the base on 0" in blocker


@pytest.mark.parametrize("name", ["question", "f'{question} {os.getpid()}'"])
@pytest.mark.slow
def test_a_crash_that_its_own_side_effect_hides_is_not_green(toy, name):
    toy.start()
    once = f"""
plain = answer
def answer(question):
    if not (ticket := Path(os.environ["WORLD"], {name})).exists():
        ticket.touch()
        raise KeyError("new ticket")
    return plain(question)
"""
    report = toy.check({"app.py": APP + once})
    assert (report["verdict"], "new ticket" in report["problems"][0]) == ("inconclusive", True)


@pytest.mark.slow
def test_crashing_as_often_as_the_base_is_not_blocked(toy):
    toy.start({"app.py": APP + CRASHES})
    assert toy.check({"prompt.md": prompt() + "Be brief.\n"})["blockers"] == []


@pytest.mark.slow
def test_an_agent_that_no_longer_imports_is_blocked(toy):
    toy.start()
    report = toy.check({"app.py": "import missing_package\n" + APP})
    assert (report["verdict"], having(report, "regressed")) == ("blocked", TOPICS)


def test_fixed_failing_and_new_cases_do_not_block(toy):
    toy.start({"prompt.md": prompt(topic0="wrong", topic1="wrong")})
    new = {"id": "new", "input": "other", "must_include": "right"}
    report = toy.check({"prompt.md": prompt(topic1="wrong"), "evals/cases.jsonl": [*cases(), new]})
    outcomes = [row(report, name)["outcome"] for name in ("topic0", "topic1", "new")]
    assert (report["verdict"], outcomes) == ("pass", ["fixed", "failing", "new"])
    assert report["pass_rate"] == {"base": 0.75, "head": 0.875}


def test_an_edited_expectation_is_graded_on_stored_answers(toy):
    toy.start()
    report = toy.check({"evals/cases.jsonl": cases(topic2={"must_include": ["right", "more"]})})
    assert (report["verdict"], having(report, "failing"), toy.calls()) == ("pass", ["topic2"], [])
    assert report["pass_rate"] == {"base": 1.0, "head": 0.875}


@pytest.mark.slow
def test_a_case_that_follows_a_new_answer_is_changed_and_the_base_keeps_its_own_rate(toy):
    toy.start()
    edited = cases(topic2={"must_include": ["63°F"]})
    report = toy.check({"prompt.md": prompt(topic2="63°F"), "evals/cases.jsonl": edited})
    assert (report["verdict"], report["pass_rate"]) == ("blocked", {"base": 1.0, "head": 1.0})
    text = toy.project.goldgate("check", "--base", "main", "--format", "markdown").stdout
    assert "changed" in text and not any(word in text for word in ("loosened", "hide", "fixed"))


@pytest.mark.parametrize(
    ("edit", "kind"),
    [
        ({"must_include": [], "must_not_include": "zebra"}, "loosened"),
        ({"input": "topic4"}, "rewritten"),
        ({"id": "other", "must_include": "wrong"}, "renamed"),
        ({"draft": True}, "removed"),
        ({"must_include": ["right", "never said"]}, "tightened"),
        (None, "removed"),
    ],
)
@pytest.mark.slow
def test_an_edit_that_hides_a_break_blocks_even_when_edits_only_warn(toy, edit, kind):
    toy.start({"goldgate.toml": SETTINGS + '[gate]\ngolden_edits = "warn"\n'})
    report = toy.check(BREAK | {"evals/cases.jsonl": cases(topic3=edit)})
    edits = [(e["id"], e["kind"], e["masks_failure"]) for e in report["golden_edits"]]
    assert (report["verdict"], edits) == ("blocked", [("topic3", kind, True)])


def test_a_wider_ignore_does_not_hide_a_break(toy):
    toy.start()
    report = toy.check(BREAK | {"goldgate.toml": SETTINGS + 'ignore = ["prompt.md"]\n'})
    assert having(report, "regressed") == ["topic3"]


@pytest.mark.slow
def test_head_is_held_to_the_bases_custom_check(toy):
    check = "def good(answer):\n    return 'right' in answer['output'] or 'not right'\n"
    custom = {"must_include": None, "custom": "evals.checks:good"}
    toy.start({"evals/checks.py": check, "evals/cases.jsonl": cases(topic3=custom)})
    assert row(toy.check(BREAK), "topic3")["reason"] == "evals.checks:good: not right"
    report = toy.check({"evals/checks.py": "def good(answer):\n    return True\n"})
    assert [(e["id"], e["masks_failure"]) for e in report["golden_edits"]] == [
        ("custom.evals.checks", True)
    ]


@pytest.mark.slow
def test_acceptance_lapses_with_a_further_break_and_ends_with_the_merge(toy):
    toy.start()
    digest = toy.check(BREAK)["accept_digest"]
    toy.project.commit({"README.md": "another commit"})
    assert toy.check({}, "--accept", digest)["verdict"] == "pass"
    worse = {"prompt.md": prompt(topic3="wrong", topic4="wrong")}
    assert toy.check(worse, "--accept", digest)["verdict"] == "blocked"

    toy.project.git("checkout", "-q", "-f", "-B", "main")
    report = toy.check({"prompt.md": prompt(topic3="wrong") + "Be brief.\n"})
    assert (report["verdict"], having(report, "failing")) == ("pass", ["topic3"])


def test_both_sides_are_measured_by_the_same_new_judge(toy, anthropic):
    judged = cases(topic0={"rubric": 'Says "topic0".'})
    toy.start({"evals/cases.jsonl": judged})
    toy.project.git("checkout", "-q", "main")
    toy.project.commit({"goldgate.toml": SETTINGS + '[judge]\ncheap = "claude-sonnet-5"\n'})
    anthropic.requests.clear()
    report = toy.check({"prompt.md": prompt(topic0="right, topic0")})
    assert (report["verdict"], sorted(toy.calls())) == ("pass", sorted(TOPICS * 3))
    asked = [request.json for request in anthropic.requests]
    assert [request["model"] for request in asked] == ["claude-sonnet-5"] * 2
    assert any("right topic0" in json.dumps(request) for request in asked)


@pytest.mark.parametrize(("label", "verdict"), [(True, "pass"), (False, "blocked")])
def test_a_new_judge_is_calibrated(toy, anthropic, label, verdict):
    warn = SETTINGS + '[gate]\ngolden_edits = "warn"\n'
    labels = [
        {"id": "a", "output": "yes", "expectation": 'Says "yes".', "label": label},
        {"id": "b", "output": "no", "expectation": 'Says "yes".', "label": False},
    ]
    toy.start({"goldgate.toml": warn, "evals/labels.jsonl": labels}, record=False)
    report = toy.check({"goldgate.toml": warn + '[judge]\ncheap = "claude-sonnet-5"\n'})
    assert (report["verdict"], toy.calls()) == (verdict, [])
    assert anthropic.requests[0].json["model"] == "claude-sonnet-5"


def test_a_case_that_fails_its_checks_costs_no_judge_call(toy, anthropic):
    toy.start({"evals/cases.jsonl": cases(topic3={"rubric": "Is kind."})} | BREAK, record=False)
    result = toy.project.goldgate("run")
    assert (result.exit_code, anthropic.requests) == (1, [])
    assert "7/8 pass (87.5%)" in result.stdout


def test_the_pull_request_that_adds_goldgate_has_only_new_cases(toy):
    toy.project.commit({"app.py": APP, "prompt.md": prompt(topic0="wrong")})
    report = toy.check({"goldgate.toml": SETTINGS, "evals/cases.jsonl": cases()})
    assert (report["verdict"], having(report, "new")) == ("pass", TOPICS)


def test_a_broken_cases_file_can_be_repaired_and_still_binds_head(toy):
    broken = "".join(json.dumps(case) + "\n" for case in cases()) + "{oops\n"
    toy.start({"evals/cases.jsonl": broken}, record=False)
    assert toy.check({"evals/cases.jsonl": cases()})["verdict"] == "pass"
    assert having(toy.check(BREAK), "regressed") == ["topic3"]


def test_a_suite_with_no_case_is_never_green(toy):
    toy.start({"evals/cases.jsonl": ""}, record=False)
    assert toy.check(BREAK)["verdict"] == "inconclusive"
    assert toy.project.goldgate("run").exit_code == 3


def test_a_spent_budget_is_inconclusive_and_keeps_its_answers(toy):
    toy.start({"goldgate.toml": SETTINGS + "[gate]\nmax_agent_calls = 10\n"}, record=False)
    report = toy.check({"prompt.md": prompt() + "Be brief.\n"})
    assert (report["verdict"], len(toy.calls())) == ("inconclusive", 10)
    assert (toy.check()["verdict"], len(toy.calls())) == ("pass", 6)


@pytest.mark.slow
def test_a_scoped_prompt_runs_its_tags_and_carries_the_rest(toy):
    settings = SETTINGS + 'scopes = { "prompt.md" = "one" }\n'
    tagged = cases(topic1={"tags": "one"}, topic2={"tags": "smoke"})
    toy.start({"goldgate.toml": settings, "evals/cases.jsonl": tagged})
    report = toy.check({"prompt.md": prompt(topic1="right on")})
    assert set(toy.calls()) == {"topic1", "topic2"}
    assert (len(having(report, "skipped")), report["pass_rate"]["head"]) == (6, 1.0)

    report = toy.check({"prompt.md": prompt(topic2="wrong", topic6="wrong")})
    assert having(report, "regressed") == ["topic2"]


def test_an_untouched_suite_is_not_asked_and_counts_in_both_rates(toy):
    other = '[suites.other]\ncases = "other.jsonl"\nagent = { command = "echo no" }\n'
    other += 'ignore = "prompt.md"\n'
    case = {"id": "other", "input": "", "must_include": "yes"}
    toy.start({"goldgate.toml": SETTINGS + other, "other.jsonl": [case]})
    report = toy.check(BREAK)
    assert (having(report, "skipped"), report["pass_rate"]) == (
        ["other"],
        {"base": 8 / 9, "head": 7 / 9},
    )


@pytest.mark.slow
def test_the_floor_blocks_a_real_fall_and_not_an_unlucky_trial(toy):
    turns = "\nimport itertools\nplain, turn = answer, itertools.cycle(%r)\n"
    turns += "answer = lambda q: next(turn) if q == 'topic0' else plain(q)\n"
    floor = SETTINGS + "[gate]\nmin_pass_rate = 0.95\n"
    toy.start({"goldgate.toml": floor, "app.py": APP + turns % ["right", "right", "no"]})
    unlucky = toy.check({"app.py": APP + turns % ["no", "right"]})
    assert (unlucky["verdict"], unlucky["pass_rate"]["head"]) == ("pass", 0.875)
    assert "min_pass_rate" in toy.check(BREAK)["blockers"][0]


def test_only_a_run_of_the_committed_agent_is_a_baseline(toy):
    toy.start(record=False)
    toy.project.write({"notes.tmp": "a stray file"})
    toy.project.goldgate("run")
    toy.project.write(BREAK)
    toy.project.goldgate("run")
    assert toy.project.goldgate("run", "--baseline").exit_code == 2
    database = sqlite3.connect(toy.project.root / ".goldgate/results.db")
    roles = database.execute("SELECT role FROM runs ORDER BY ran_at").fetchall()
    database.close()
    assert roles == [("baseline",), ("local",)]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ((), 1),
        (("--threshold", "0.875"), 0),
        (("--threshold", "0.9"), 1),
        (("--case", "topic0"), 0),
        (("--limit", "3"), 0),
        (("--case", "topik0"), 2),
    ],
)
def test_the_exit_status_of_run(toy, options, status):
    toy.start(BREAK, record=False)
    assert toy.project.goldgate("run", *options).exit_code == status


REPLAY = """\
import json, os, random
from pathlib import Path
ANSWERS = json.loads(Path("answers.json").read_text())
PROMPT = Path("prompt.md").read_text()
DICE = {}

def answer(question):
    case, recorded = ANSWERS[question]
    dice = DICE.setdefault(case, random.Random(PROMPT + case + os.environ["SEED"]))
    return "" if f"Ignore {case}." in PROMPT else dice.choice(recorded)
"""


@pytest.mark.slow
def test_a_real_flaky_agent_is_blocked_only_for_a_real_break(toy, shared_data):
    def read(name):
        return list(map(json.loads, (shared_data / "tau-airline" / name).read_text().splitlines()))

    golden, recorded = read("cases.jsonl"), read("answers.jsonl")
    by_id = {case["id"]: [a for a in recorded if a["id"] == case["id"]] for case in golden}
    answers = {case["input"]: [case["id"], by_id[case["id"]]] for case in golden}
    files = {"app.py": REPLAY, "answers.json": json.dumps(answers), "evals/cases.jsonl": golden}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEED", "base")
        toy.start(files)
        verdicts = []
        for number in range(20):
            patch.setenv("SEED", str(number))
            verdicts.append(toy.check({"prompt.md": f"{prompt()}Edit {number}.\n"})["verdict"])
        steady = [
            case["id"]
            for case in golden
            if case.get("must_call") and all(a["passes_checks"] for a in by_id[case["id"]])
        ]
        victim = random.Random(0).choice(steady)
        report = toy.check({"prompt.md": f"{prompt()}Ignore {victim}.\n"})
    assert verdicts.count("pass") >= 19
    assert (report["verdict"], having(report, "regressed")) == ("blocked", [victim])


def test_a_run_that_could_see_no_tool_calls_excuses_no_later_break(project, monkeypatch):
    app = """import os
def answer(q):
    calls = ["look"]
    return {"output": "ok", "tool_calls": calls} if os.environ.get("TELLS") else "ok"
"""
    settings = '[suites.s]\nagent = { python = "app:answer" }'
    case = {"id": "looks", "input": "Look.", "must_call": ["look"]}
    project.commit({"app.py": app, "goldgate.toml": settings, "evals/cases.jsonl": [case]})
    assert project.goldgate("run", "--baseline").exit_code == 3
    monkeypatch.setenv("TELLS", "1")
    assert project.goldgate("run", "--baseline").exit_code == 0
    project.git("switch", "-c", "edit")
    project.commit({"app.py": app.replace('["look"]', "[]")})
    assert project.json("check", "--base", "main")["verdict"] == "blocked"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "change"), [("--fresh", {"prompt.md": prompt() + "Be brief.\n"}), ("--all", {})]
)
def test_fresh_and_all_ask_every_case_anew_each_time(toy, option, change):
    toy.start()
    for _ in range(2):
        assert toy.check(change, option)["verdict"] == "pass"
        assert sorted(toy.calls()) == sorted(TOPICS * 3)


@pytest.mark.slow
@pytest.mark.parametrize(("third", "is_searched"), [("topic0", False), ("topic2", True)])
def test_more_causes_are_looked_for_only_if_the_first_ones_differ(toy, third, is_searched):
    asked = {"topic1": "topic0", "topic2": third}
    toy.start({"evals/cases.jsonl": cases(**{name: {"input": asked[name]} for name in asked})})
    broken = dict.fromkeys(["topic0", third, "topic3"], "wrong")
    report = toy.check({"prompt.md": prompt(**broken)})
    assert [bool(case["cause"]) for case in report["cases"][:4]] == [True] * 3 + [is_searched]


@pytest.mark.slow
def test_cases_that_a_scope_leaves_out_do_not_make_one_old_crash_look_like_an_outage(toy):
    scoped = {"goldgate.toml": SETTINGS + 'scopes = { "prompt.md" = "one" }\n'}
    tagged = {"evals/cases.jsonl": cases(topic0={"tags": "one"}, topic1={"tags": "one"})}
    toy.start(scoped | tagged | {"prompt.md": prompt(topic0="CRASH")})
    report = toy.check({"prompt.md": prompt(topic0="CRASH") + "Be brief.\n"})
    assert (report["verdict"], having(report, "failing")) == ("pass", ["topic0"])


@pytest.mark.slow
def test_fresh_asks_anew_for_a_case_whose_stored_answers_could_be_graded(toy):
    toy.start()
    toy.check({"evals/cases.jsonl": cases(topic0={"must_include": ["right", "topic"]})}, "--fresh")
    assert toy.calls() == ["topic0"] * 3
