"""What the comment says, and what gives way when it is too long."""

import subprocess

import pytest

from goldgate.records.answers import Answer, Usage
from goldgate.records.report import GoldenEdit, Place, Spend, stopped_by
from goldgate.records.tally import Tally
from goldgate.report.links import Links
from goldgate.report.markdown import comment, summary
from tests.report.samples import DIGEST, PROMPT, blocked, case, check, plan, regressed, run

RATES = "Pass rate 58/60 (96.7%) → 58/60 (96.7%) against `main` at `9d2e41c`."
NO_KEY = "`ANTHROPIC_API_KEY` is not set; add it as a secret."
SITE = "https://github.example"
LINKS = Links(f"{SITE}/runs/1", f"{SITE}/runs/1#artifacts", f"{SITE}/pull/1/files")
REMOVED = GoldenEdit("due-date", "removed", "support")


def test_a_blocked_pull_request(snapshot):
    snapshot("blocked.md", comment(blocked(), links=LINKS))


@pytest.mark.parametrize(
    ("report", "line"),
    [
        (check(case("a")), f"**Passed: no regression.** {RATES}"),
        (
            check(case("a", "new", None, (0, 1))),
            f"**Passed: no regression; 1 new case fails.** {RATES}",
        ),
        (
            check(case("a", "skipped", selected=False), base_rate=None, head_rate=None),
            "**Passed: nothing here touches the agent or its cases.** "
            "Compared with `main` at `9d2e41c`.",
        ),
        (
            check(case("a", "drifted"), golden_edits=[REMOVED], edits_block=False),
            f"**Passed: no regression; 1 case has drifted; 1 golden edit to review.** {RATES}",
        ),
        (
            check(verdict="blocked", golden_edits=[REMOVED]),
            f"**Blocked: 1 golden edit needs acceptance.** {RATES}",
        ),
        (
            check(verdict="inconclusive", problems=stopped_by(NO_KEY)),
            f"**Inconclusive: not evaluated.** {RATES}",
        ),
        (
            check(problems=stopped_by(NO_KEY), accepted_by="octocat"),
            f"**Passed, accepted by `octocat`: not evaluated.** {RATES}",
        ),
        (
            check(regressed("a"), golden_edits=[REMOVED], accepted_by="octocat"),
            f"**Passed, accepted by `octocat`: 1 case newly fails; 1 golden edit.** {RATES}",
        ),
        (
            check(case("a", "drifted"), kind="drift", verdict="blocked", head_rate=Tally(57, 60)),
            "**Drift: 1 case has begun to fail.** "
            "Pass rate 58/60 (96.7%) → 57/60 (95%) against the stored baseline.",
        ),
        (
            run(head_rate=Tally(9999, 10000), dirty=True, models=[]),
            "**Failed: 9999/10000 pass (99.9%).** "
            "Commit `5b7a0f3` plus uncommitted work, model not reported.",
        ),
        (
            plan(),
            "**Plan: 6 of 7 cases to run, about 6 agent calls.** "
            "Compared with `main` at `9d2e41c`.",
        ),
    ],
)
def test_the_first_line_is_the_verdict(report, line):
    assert comment(report).split("\n")[0] == line.replace("** ", "**<br>")


def test_acceptance_is_offered_only_while_it_is_needed():
    unevaluated = check(verdict="inconclusive", problems=stopped_by(NO_KEY), accept_digest=DIGEST)
    assert NO_KEY in comment(unevaluated)
    assert f"`/goldgate accept {DIGEST}`" in comment(unevaluated)
    assert DIGEST not in comment(blocked(verdict="pass", accepted_by="octocat"))


def test_an_outage_is_told_once_and_not_as_failures():
    cases = [case(id, "errored", None, None, reason=NO_KEY) for id in "ab"]
    cases.append(case("c", "errored", None, None, reason="timed out"))
    report = run(
        verdict="inconclusive", cases=cases, problems=stopped_by(NO_KEY), head_rate=Tally(0, 3)
    )
    text = comment(report)
    assert text.startswith("**Inconclusive: 3 cases not evaluated.**")
    assert text.count(NO_KEY) == 1
    assert "- No result for 2 cases: `a`, `b`\n- No result for 1 case (timed out): `c`\n" in text


def test_each_cause_names_its_cases():
    both = (PROMPT, Place("tools.json", None))
    text = comment(check(regressed("a", cause=both), regressed("b", cause=()), regressed("c")))
    assert "`prompts/system.md` line 12 and `tools.json`, only together, for `a`\n" in text
    assert "- Cause: not found, for `b`\n" in text


def test_what_does_not_block_but_needs_a_look_is_not_folded_away():
    cases = case("moved", "drifted"), case("fresh", "new", None, (0, 1)), case("easy", "new")
    seen, _, folded = comment(check(*cases, notes=["Few cases."])).partition("<details>")
    assert all(each in seen for each in ("`moved`", "outside this", "`fresh`", "Few cases."))
    assert "`easy`" not in seen
    assert "`easy`" in folded


def test_several_suites_share_one_comment():
    text = comment(check(regressed("a"), regressed("a", suite="sales")))
    assert "| `support/a`, `sales/a` |" in text
    assert "\ngoldgate run --case a\n" in text


def test_the_command_can_be_pasted_whatever_the_ids():
    ids = ["$(echo a)", "it's; echo b", "`echo c` *"]
    text = comment(check(*map(regressed, [*ids, "two\nlines"]), config="my app/goldgate.toml"))
    command = text.split("```sh\n")[1].split("\n")[0]
    script = "goldgate() { printf '%s\\n' \"$@\"; }; " + command
    words = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout.splitlines()
    assert words[2::2] == ["my app/goldgate.toml", *ids]


@pytest.mark.parametrize(
    ("costs", "total"),
    [([None], "cost unknown"), ([None, 0.5], "$0.50 plus unknown cost"), ([1e-6], "$0.0001")],
)
def test_no_cost_is_shown_as_zero_unless_it_is(costs, total):
    text = comment(check(spending=[Spend("agent", "m", 1, Usage(), cost) for cost in costs]))
    assert f"41.2 s · {total}</sub>" in text
    assert "0.00 " not in text


def failures(number):
    answer = Answer("长" * 300)
    ids = [f"refund-case-{index:04}" for index in range(number)]
    cases = [regressed(id, head_answer=answer, cause=(Place(id, 1),)) for id in ids]
    return ids, blocked(cases=cases)


def test_detail_gives_way_before_any_failing_id():
    ids, report = failures(2700)
    text = comment(report)
    assert len(text.encode()) <= 65_536
    assert set(ids) <= set(text.split("`"))


@pytest.mark.slow
def test_five_thousand_failures_fill_the_comment_with_ids_and_the_summary_has_the_rest():
    ids, report = failures(5000)
    text, whole = comment(report), summary(report)
    assert 62_000 < len(text.encode()) <= 65_536
    shown = set(ids) & set(text.split("`"))
    assert f" and {5000 - len(shown):,} more" in text
    assert DIGEST in text
    assert len(whole.encode()) < 2**20
    assert set(ids) <= set(whole.split("`"))


def test_long_texts_cannot_overflow_a_lower_limit():
    long = "`@` " * 5000
    cases = [regressed(long + str(number), reason=long, why=long) for number in range(40)]
    text = comment(
        blocked(cases=cases, notes=[long] * 40, problems=stopped_by(long) * 40), limit=5000
    )
    assert len(text.encode()) <= 5000
    assert DIGEST in text


def test_cases_that_fail_for_one_reason_share_a_row_and_one_example():
    def late(n):
        answers = {"base_answer": Answer(f"Credit {n} added."), "head_answer": Answer(f"No {n}.")}
        return regressed(f"late-{n}", **answers)

    seen = comment(check(*map(late, range(9)), verdict="blocked")).partition("<details>")[0]
    assert (seen.count("tool not called"), seen.count("**Before:**")) == (1, 1)
