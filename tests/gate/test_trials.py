"""How many trials a case gets, what a red run lists, and what an acceptance covers."""

import json

import pytest

from tests.toy import APP, SETTINGS, TOPICS, cases, having, prompt, row

HARMLESS = {"prompt.md": prompt() + "Be brief.\n"}
BREAK = {"prompt.md": prompt(topic3="wrong")}
# With a line "slips: TOPIC FIRST EVERY" in its prompt, it fails those calls about that topic.
# They are counted outside its process, or a new process would mend it.
SLIPS = """
import zlib
plain = answer
def answer(question):
    said, text = plain(question), Path("prompt.md").read_text()
    with open(f"{os.environ['WORLD']}/{question}-{zlib.crc32(text.encode())}", "ab", 0) as count:
        count.write(b".")
        number, rule = count.tell(), text.partition("slips: ")[2].split()
    slips = rule and rule[0] == question and number >= int(rule[1]) and not number % int(rule[2])
    return "wrong" if slips else f"{said['output']} {number}"
"""


def slips(rule, **replies):
    return {"prompt.md": prompt(**replies) + f"slips: {rule}\n"}


def test_one_trial_is_a_setting_of_the_base(toy):
    toy.start({"goldgate.toml": SETTINGS + "[gate]\ntrials = 1\n"})
    assert (toy.check(HARMLESS)["verdict"], sorted(toy.calls())) == ("pass", TOPICS)


def test_trials_that_the_budget_cannot_bear_are_dropped_and_named(toy):
    toy.start({"goldgate.toml": SETTINGS + "[gate]\nmax_agent_calls = 20\n"})
    report = toy.check(HARMLESS)
    assert (report["verdict"], sorted(toy.calls())) == ("pass", TOPICS)
    assert any("does not cover 3 trials" in note for note in report["notes"])


@pytest.mark.slow
def test_a_red_run_lists_all_that_got_worse_and_one_acceptance_covers_it(toy):
    toy.start({"app.py": APP + SLIPS})
    red = toy.check(slips("topic5 2 2", topic3="wrong", topic6="wrong"))
    assert (having(red, "regressed"), red["stopped_early"]) == (["topic3", "topic6"], False)
    assert [case["id"] for case in red["cases"] if case["may_be_worse"]] == ["topic5"]
    asked = toy.calls()
    assert min(map(asked.count, TOPICS)) == 3 and row(red, "topic5")["head"]["trials"] == 8
    assert "May be worse" in toy.project.goldgate("check", "--base", "main").stdout

    accepted = toy.check({}, "--accept", red["accept_digest"])
    assert (accepted["verdict"], toy.calls()) == ("pass", [])


@pytest.mark.slow
def test_an_acceptance_does_not_cover_a_case_that_has_got_worse_since(toy):
    toy.start({"app.py": APP + SLIPS})
    digest = toy.check(slips("none 1 1", topic3="wrong"))["accept_digest"]
    report = toy.check(slips("topic5 2 2", topic3="wrong"), "--accept", digest)
    assert (report["verdict"], having(report, "regressed")) == ("blocked", ["topic3", "topic5"])


@pytest.mark.slow
def test_but_it_covers_any_of_the_cases_that_it_listed(toy):
    toy.start({"app.py": APP + SLIPS})
    digest = toy.check(slips("topic5 2 2", topic3="wrong", topic6="wrong"))["accept_digest"]
    for change in (slips("topic5 2 2", topic3="wrong"), slips("none 1 1", topic6="wrong")):
        assert toy.check(change, "--accept", digest)["verdict"] == "pass"


@pytest.mark.slow
def test_also_once_a_case_that_waited_has_been_cleared(toy):
    toy.start()
    (toy.world / "broken-topic5").touch()
    digest = toy.check(BREAK)["accept_digest"]
    toy.run_base()
    report = toy.check({}, "--accept", digest)
    assert (report["verdict"], having(report, "drifted")) == ("pass", ["topic5"])


def test_only_a_critical_case_is_looked_at_long_enough_to_see_a_rare_failure(toy):
    toy.start({"app.py": APP + SLIPS, "evals/cases.jsonl": cases(topic1={"critical": True})})
    assert toy.check(slips("topic2 4 4"))["verdict"] == "pass"
    assert having(toy.check(slips("topic1 4 4")), "regressed") == ["topic1"]


@pytest.mark.slow
def test_a_case_that_regressed_on_another_branch_gets_the_usual_trials(toy):
    toy.start({"app.py": APP + SLIPS})
    assert having(toy.check(slips("topic1 1 1")), "regressed") == ["topic1"]
    toy.project.git("checkout", "-q", "-b", "other")
    toy.calls()
    assert (toy.check(HARMLESS)["verdict"], toy.calls().count("topic1") <= 3) == ("pass", True)


@pytest.mark.slow
def test_a_case_that_regressed_on_one_push_gets_a_full_look_on_the_next(toy):
    toy.start({"app.py": APP + SLIPS})
    assert having(toy.check(slips("topic1 1 1")), "regressed") == ["topic1"]
    assert having(toy.check(slips("topic1 4 2")), "regressed") == ["topic1"]


TOOLS = '[{"name": "escalate", "description": "Hand over%s.", "input_schema": {"type": "object"}}]'
ESCALATES = """\
import json, os
TEXT = json.load(open("tools.json"))[0]["description"]
def answer(question):
    open(os.environ["WORLD"] + "/calls", "a").write(question + "\\n")
    calls = question == "topic0" and "never" not in TEXT or question == "topic6" and "all" in TEXT
    return {"output": "right", "tool_calls": ["escalate"]} if calls else "right"
"""


@pytest.mark.slow
def test_a_reworded_tool_can_break_its_users_or_any_other_case(toy):
    expected = cases(topic0={"must_call": "escalate"}, topic6={"max_tool_calls": 0})
    toy.start({"app.py": ESCALATES, "tools.json": TOOLS % "", "evals/cases.jsonl": expected})
    report = toy.check({"tools.json": TOOLS % " never"})
    assert having(report, "regressed") == ["topic0"]
    assert having(toy.check({"tools.json": TOOLS % " all"}), "regressed") == ["topic6"]


@pytest.mark.slow
def test_an_agent_that_stops_telling_of_its_calls_is_not_taken_to_make_none(toy):
    tells = "def answer(q):\n    return {'output': 'right', 'tool_calls': []}\n"
    toy.start({"app.py": tells, "evals/cases.jsonl": cases(topic1={"must_not_call": "pay"})})
    report = toy.check({"app.py": "def answer(q):\n    return 'right'\n"})
    assert (report["verdict"], having(report, "errored")) == ("inconclusive", ["topic1"])


@pytest.mark.slow
def test_something_forbidden_is_shown_even_when_it_does_not_block(toy):
    banned = cases(topic1={"must_include": None, "must_not_include": "wrong"})
    toy.start({"app.py": APP + SLIPS.replace("not number % int(rule[2])", "number < 3")})
    toy.project.git("checkout", "-q", "main")
    toy.project.commit({"evals/cases.jsonl": banned})
    report = toy.check(slips("topic1 2 1"))
    assert (report["verdict"], row(report, "topic1")["outcome"]) == ("pass", "flaky")
    comment = toy.project.goldgate("check", "--base", "main", "--format", "markdown").stdout
    assert 'forbidden phrase: "wrong"' in comment.partition("<details")[0]


@pytest.mark.slow
def test_a_baseline_that_mostly_fails_is_named_in_the_first_lines(toy):
    mostly = dict.fromkeys(TOPICS[:5], "wrong")
    toy.start({"prompt.md": prompt(**mostly)})
    toy.project.write({"prompt.md": prompt(**mostly) + "Be brief.\n"})
    comment = toy.project.goldgate("check", "--base", "main", "--format", "markdown").stdout
    assert "Most cases already fail on the base" in comment.partition("\n\n")[0]


@pytest.mark.slow
def test_advice_is_the_same_report_with_no_failure_and_is_the_bases_choice(toy):
    advise = SETTINGS + '[gate]\nmode = "advise"\n'
    toy.start()
    toy.project.write(BREAK | {"goldgate.toml": advise})
    assert toy.project.goldgate("check", "--base", "main").exit_code == 1

    toy.project.git("checkout", "-q", "-f", "main")
    toy.project.commit({"goldgate.toml": advise})
    toy.project.write(BREAK)
    result = toy.project.goldgate("check", "--base", "main", "--format", "json")
    assert (result.exit_code, having(json.loads(result.stdout), "regressed")) == (0, ["topic3"])
    toy.project.write({"goldgate.toml": advise + "trails = 2\n"})
    assert toy.project.goldgate("check", "--base", "main").exit_code == 2
