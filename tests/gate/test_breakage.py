"""A push to the base branch, against the baseline before it."""

from functools import partial

import pytest

from goldgate.gate.drift import watch_drift
from goldgate.gate.push import record_push
from tests.gate.jobs import gate, push
from tests.gate.shop import STRICT
from tests.toy import APP, SETTINGS, TOPICS, cases, prompt

pytestmark = pytest.mark.slow

BREAK = {"prompt.md": prompt(topic3="wrong")}


def broken(report):
    return report.verdict, [case.id for case in report.having("regressed")]


def accepting(*numbers):
    return lambda job: record_push(job, job.repo.tree("HEAD~"), lambda *_: numbers)


@pytest.fixture
def main(toy, ci):
    toy.start(record=False)
    assert broken(ci(push)) == ("pass", [])
    return toy.project


@pytest.mark.parametrize("job", [push, partial(record_push, before=None)], ids=["before", "none"])
def test_a_break_is_red_also_on_a_rerun_but_not_on_the_next_push(toy, main, ci, job):
    good = main.git("rev-parse", "HEAD")
    main.commit(BREAK)
    report = ci(job)
    assert (broken(report), report.base) == (("blocked", ["topic3"]), good)
    assert str(report.head_rate) == "7/8"
    toy.calls()
    assert (broken(ci(job)), toy.calls()) == (("blocked", ["topic3"]), [])
    main.commit({"README.md": "A shop."})
    assert broken(ci(job)) == ("pass", [])


def test_a_push_whose_job_never_ran_is_answered_for_by_the_next(main, ci):
    main.commit(BREAK)
    main.commit({"README.md": "A shop."})
    assert broken(ci(push)) == ("blocked", ["topic3"])


def test_an_acceptance_covers_its_cases_at_no_cost(toy, main, ci):
    main.commit(BREAK)
    assert ci(gate, pull_request=1).verdict == "blocked"
    assert broken(ci(push)) == ("blocked", ["topic3"])
    toy.calls()
    assert (broken(ci(accepting(1))), toy.calls()) == (("pass", []), [])


def test_an_acceptance_covers_no_other_case(main, ci):
    main.commit(BREAK)
    ci(gate, pull_request=1)
    main.git("reset", "-q", "--hard", "HEAD~")
    main.commit({"prompt.md": prompt(topic3="wrong", topic5="wrong")})
    assert broken(ci(accepting(1))) == ("blocked", ["topic5"])


def test_an_accepted_pull_request_that_stored_nothing_covers_all(main, ci):
    main.commit(BREAK)
    assert broken(ci(accepting(1))) == ("pass", [])


def test_an_acceptance_in_one_suite_covers_nothing_in_another(toy, ci):
    other = '[suites.other]\ncases = "other.jsonl"\nagent = { python = "other:answer" }\n'
    says = "def answer(question):\n    return '%s'\n"
    files = {"other.jsonl": cases()[:1], "other.py": says % "right"}
    toy.start(files | {"goldgate.toml": SETTINGS + other}, record=False)
    ci(push)
    toy.project.commit({"other.py": says % "wrong"})
    assert broken(ci(gate, pull_request=1)) == ("blocked", ["topic0"])
    toy.project.git("reset", "-q", "--soft", "HEAD~")
    toy.project.commit(BREAK)
    assert broken(ci(accepting(1))) == ("blocked", ["topic3"])


def test_a_tightened_case_has_not_broken(main, ci):
    main.commit({"prompt.md": prompt() + "\n", "evals/cases.jsonl": cases(topic3={"equals": "no"})})
    assert broken(ci(push)) == ("pass", [])


def test_drift_that_the_check_saw_is_not_the_pushs_doing(shop, ci):
    shop.start(STRICT, record=False)
    ci(push)
    shop.model.shouts = lambda call: call.order == 0
    shop.project.commit({"prompt.md": "Be kind.\n"})
    assert ci(gate, pull_request=1).verdict == "pass"
    assert broken(ci(push)) == ("pass", [])


def test_a_case_that_a_scope_left_out_is_caught(toy, ci):
    settings = SETTINGS + 'scopes = { "prompt.md" = "one" }\n'
    files = {"goldgate.toml": settings, "evals/cases.jsonl": cases(topic1={"tags": "one"})}
    toy.start(files, record=False)
    ci(push)
    toy.project.commit(BREAK)
    assert ci(gate, pull_request=1).verdict == "pass"
    assert broken(ci(push)) == ("blocked", ["topic3"])


def test_in_advise_mode_the_job_passes(main, ci):
    main.commit(BREAK | {"goldgate.toml": SETTINGS + '[gate]\nmode = "advise"\n'})
    report = ci(push)
    assert (broken(report), report.exit_status) == (("blocked", ["topic3"]), 0)


def test_the_night_after_a_push_that_had_no_job_finds_the_break_once(main, ci):
    main.commit(BREAK)
    nightly = partial(watch_drift, batch=False)
    assert [broken(ci(nightly)) for _ in range(2)] == [("blocked", ["topic3"]), ("pass", [])]


def test_a_push_after_which_every_case_crashes_is_a_break_and_its_repair_passes(main, ci):
    main.commit({"app.py": APP.replace("    world =", "    1 / 0\n    world =")})
    assert broken(ci(push)) == ("blocked", TOPICS)
    main.commit({"app.py": APP + "MENDED = 1\n"})
    assert ci(gate, pull_request=1).verdict == "pass"


def test_a_check_that_waits_is_excused_by_a_base_branch_that_has_moved_on(toy, main, ci):
    base = main.git("rev-parse", "HEAD")
    (toy.world / "broken-topic3").touch()
    head = main.commit({"prompt.md": prompt() + "Be brief.\n"})
    assert ci(gate, pull_request=1).verdict == "inconclusive"
    main.git("reset", "-q", "--hard", base)
    main.commit({"app.py": APP + "MOVED = 1\n"})
    ci(push)
    main.git("reset", "-q", "--hard", head)
    assert ci(gate, pull_request=1).verdict == "pass"


def test_a_baseline_in_which_nothing_passed_is_asked_again(toy, ci):
    toy.start(record=False)
    (toy.world / "outage").touch()
    assert str(ci(push).head_rate) == "0/8"
    (toy.world / "outage").unlink()
    assert str(ci(push).head_rate) == "8/8"
