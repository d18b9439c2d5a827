"""Scores and measures in a check: what blocks, what is only shown, and what that costs."""

import pytest

from tests.gate.jobs import gate, push
from tests.gate.shop import TOLERANT, orders, settings
from tests.standins.server import Reply, Server

pytestmark = pytest.mark.slow

MARKS = {"marks.py": "def calm(answer):\n    return 0.2 if 'TAKE' in answer['output'] else 0.9\n"}
CALM = {"calm": {"custom": "marks:calm"}}
PLAIN = "return ask(question)"
EDIT = {"prompt.md": "You work for a big shop.\n"}


def scored(count=6):
    return [{"id": c["id"], "input": c["input"], "scores": CALM} for c in orders(count)]


def change_in(report, name):
    return next(score for score in report["scores"] if score["name"] == name)


def test_a_harmless_edit_costs_no_trial_for_its_scores(shop):
    shop.start(PLAIN, scored(), MARKS)
    report = shop.check(PLAIN, EDIT)
    assert (report["verdict"], change_in(report, "calm")["change"]) == ("pass", "same")
    assert shop.model.asked() == dict.fromkeys(range(6), 3)


def test_a_fall_blocks_once_the_live_base_bears_it_out_and_only_its_cases_pay(shop):
    shop.start(PLAIN, scored(), MARKS)
    shop.model.shouts = lambda call: call.side == "head" and call.order == 2
    report = shop.check(PLAIN, EDIT)
    calm = change_in(report, "calm")
    assert (report["verdict"], calm["change"], calm["blocks"]) == ("blocked", "worse", True)
    assert calm["moved"] == [{"id": "2", "base": 0.9, "head": 0.2, "lost": []}]
    assert shop.model.asked("base") == {2: 3}
    shop.assert_a_rerun_is_free(report)


def test_a_fall_within_the_bases_limit_is_shown_and_a_wider_one_of_heads_does_not_count(shop):
    wide = {"goldgate.toml": settings("[gate]\nmax_drop = { calm = 0.8 }")}
    shop.start(PLAIN, scored(), MARKS)
    shop.model.shouts = lambda call: call.side == "head"
    assert change_in(shop.check(PLAIN, EDIT | wide), "calm")["blocks"]

    shop.project.git("checkout", "-q", "--", "app.py", "prompt.md")
    shop.project.commit()
    report = shop.check(PLAIN, EDIT)
    assert (report["verdict"], change_in(report, "calm")["change"]) == ("pass", "worse")


def test_a_gain_is_shown_and_costs_no_more(shop):
    shop.model.shouts = lambda call: call.side == "base"
    shop.start(PLAIN, scored(), MARKS)
    report = shop.check(PLAIN, EDIT)
    assert (report["verdict"], change_in(report, "calm")["change"]) == ("pass", "better")
    assert not shop.model.asked("base")


def test_a_fall_that_replay_shows_is_confirmed_live(shop):
    shop.start(PLAIN, scored(), MARKS)
    report = shop.check("return ask(question).upper()")
    assert report["verdict"] == "blocked" and change_in(report, "calm")["blocks"]
    asked = shop.model.asked("head")
    assert len(asked) == 6 and min(asked.values()) >= 4


def test_a_fall_that_only_old_replies_show_does_not_block(shop):
    shop.model.shouts = lambda call: True
    shop.start(TOLERANT, scored(), MARKS)
    shop.model.shouts = lambda call: False
    assert shop.check(PLAIN)["verdict"] == "pass"


def test_drift_is_not_blamed_on_the_change(shop):
    shop.start(PLAIN, scored(), MARKS)
    shop.model.shouts = lambda call: True
    report = shop.check(PLAIN, EDIT)
    assert (report["verdict"], change_in(report, "calm")["change"]) == ("pass", "same")


@pytest.mark.parametrize(("is_the_changes_doing", "verdict"), [(True, "blocked"), (False, "pass")])
def test_a_fall_in_a_store_that_both_sides_use_waits_for_the_base_branch(
    shop, tmp_path, is_the_changes_doing, verdict
):
    index = tmp_path / "index"
    body = f"return with_tool(question, open({str(index)!r}).read)"
    cases = orders(6, scores={"recall": {"retrieves": ["terms.md", "returns.md"]}})
    index.write_text("terms.md returns.md")
    shop.start(body, cases)
    shop.project.git("checkout", "-q", "-b", "change")
    index.write_text("terms.md")
    first = shop.check(body, EDIT)
    assert first["verdict"] == "inconclusive" and "the base does as badly" in first["problems"][0]

    shop.project.commit()
    shop.project.git("checkout", "-q", "main")
    index.write_text("terms.md returns.md" if is_the_changes_doing else "terms.md")
    shop.project.goldgate("run", "--baseline")
    shop.project.git("checkout", "-q", "change")
    index.write_text("terms.md")
    report = shop.check()
    assert report["verdict"] == verdict
    lost = [moved["lost"] for moved in change_in(report, "recall")["moved"]]
    assert lost == [["returns.md"]] * 6 * is_the_changes_doing


def test_a_removed_score_still_blocks_where_edits_only_warn(shop):
    warn = {"goldgate.toml": settings('[gate]\ngolden_edits = "warn"')}
    shop.start(PLAIN, orders(6, must_match="(?i)shipped", scores=CALM), MARKS | warn)
    shop.model.shouts = lambda call: call.side == "head"
    report = shop.check(PLAIN, EDIT | {"evals/cases.jsonl": orders(6, must_match="(?i)shipped")})
    assert report["verdict"] == "blocked" and change_in(report, "calm")["blocks"]


DEARER = 'return ask(question, model="claude-opus-5-6").lower()'


@pytest.mark.parametrize(("limit", "verdict"), [("", "pass"), ("cost = 2.0", "blocked")])
def test_a_dearer_model_is_shown_and_blocks_only_past_a_limit(shop, limit, verdict):
    shop.start(more={"goldgate.toml": settings(f"[gate]\nmax_growth = {{ {limit} }}")})
    report = shop.check(DEARER)
    assert (report["verdict"], change_in(report, "cost")["change"]) == (verdict, "worse")


def test_a_limit_on_cost_is_not_passed_by_a_model_with_no_price(shop):
    shop.start(more={"goldgate.toml": settings("[gate]\nmax_growth = { cost = 2.0 }")})
    report = shop.check('return ask(question, model="house-model").lower()')
    assert report["verdict"] == "inconclusive"
    assert "`max_growth` limits `cost`, which is known on only one side" in report["problems"][0]


def test_a_limit_on_length_holds_where_answers_are_withheld(shop, ci):
    more = "[gate]\nmax_growth = { length = 2.0 }\n[store]\npublish_answers = false"
    shop.start(more={"goldgate.toml": settings(more)}, record=False)
    ci(push)
    shop.change("return ask(question).lower() * 3")
    shop.project.commit()
    for _ in ("the first job", "a re-run"):
        report = ci(gate, pull_request=1)
        assert [score.name for score in report.blocking_scores] == ["length"]


def test_a_score_that_raises_on_the_bad_answers_does_not_leave_the_good_ones_to_pass(shop):
    marks = {"marks.py": "def calm(answer):\n    return 0.9 / answer['output'].count('take')\n"}
    shop.start(PLAIN, scored(), marks)
    shop.model.shouts = lambda call: call.side == "head" and call.number % 2
    report = shop.check(PLAIN, EDIT)
    assert report["verdict"] == "inconclusive"
    assert "many more" in report["problems"][0] and "ZeroDivisionError" in report["problems"][0]


def test_giving_the_score_to_more_cases_does_not_dilute_its_fall(shop):
    shop.start(PLAIN, orders(16, only={0}, scores=CALM), MARKS)
    shop.model.instead = lambda call: call.side == "head" and call.order == 0 and "shipped, TAKE"
    report = shop.check(PLAIN, EDIT | {"evals/cases.jsonl": orders(16, scores=CALM)})
    assert report["verdict"] == "blocked" and change_in(report, "calm")["cases"] == 1


def test_a_base_that_sends_the_same_requests_but_scores_less_is_not_excused(shop, tmp_path):
    (tone := tmp_path / "tone").write_text("lower")
    body = f"return getattr(ask(question), open({str(tone)!r}).read())()"
    shop.start(body, scored(), MARKS)
    tone.write_text("upper")
    assert shop.check(body, EDIT)["verdict"] == "inconclusive"


def test_a_score_is_followed_though_a_case_has_regressed(shop):
    shop.start(PLAIN, [*scored(), *orders(7)[6:]], MARKS)
    shop.model.shouts = lambda call: call.side == "head" and call.order in (2, 6)
    report = shop.check(PLAIN, EDIT)
    assert change_in(report, "calm")["blocks"] and shop.model.asked("base")[2]


def test_a_lost_document_is_named_though_the_mean_rises(shop):
    body = "return with_tool(question, lambda: 'terms.md' if {} else 'none')"
    shop.start(body.format("order == 0"), orders(6, scores={"recall": {"retrieves": "terms.md"}}))
    report = shop.check(body.format("order != 0"))
    assert (report["verdict"], change_in(report, "recall")["change"]) == ("pass", "better")
    assert "No longer retrieved: `terms.md`, by `0`" in shop.comment()


def test_with_a_limit_on_seconds_every_case_that_replays_runs_live_once(shop):
    shop.start(more={"goldgate.toml": settings("[gate]\nmax_growth = { seconds = 1000.0 }")})
    assert shop.check(TOLERANT)["confirmed"] == 6


def test_once_a_run_of_the_base_has_seen_a_drift_the_older_scores_no_longer_count(shop):
    shop.start(PLAIN, scored(), MARKS)
    shop.model.shouts = lambda call: True
    shop.project.goldgate("run", "--baseline")
    shop.model.asked()
    report = shop.check(PLAIN, EDIT)
    assert (report["verdict"], change_in(report, "calm")["base"]) == ("pass", pytest.approx(0.2))
    assert not shop.model.asked("base")


def test_a_score_with_nothing_to_compare_it_with_is_not_green(project):
    with Server(lambda request: Reply({"output": "TAKE"})) as server:
        agent = f'[suites.s]\nagent = {{ url = "{server.url}", serves_head = true }}\n'
        project.commit(MARKS | {"goldgate.toml": agent, "evals/cases.jsonl": scored(2)})
        project.write(EDIT)
        report = project.json("check", "--base", "main", "--all")
    assert report["verdict"] == "inconclusive" and "no baseline" in report["problems"][0]


def test_a_check_that_fails_counts_though_the_score_of_that_answer_raises(shop):
    marks = {"marks.py": "def calm(answer):\n    return 0.9 / answer['output'].count('take')\n"}
    shop.start(PLAIN, orders(6, scores=CALM), marks)
    shop.model.shouts = lambda call: call.side == "head" and call.order == 2
    report = shop.check(PLAIN, EDIT)
    assert [case["id"] for case in report["cases"] if case["outcome"] == "regressed"] == ["2"]


def test_a_mean_is_of_the_suite_whichever_cases_a_scope_lets_run(shop):
    cases = [case | {"tags": ["big"] * (case["id"] == "0")} for case in scored()]
    scoped = {"goldgate.toml": settings('scopes = { "prompt.md" = ["big"] }')}
    shop.start(PLAIN, cases, MARKS | scoped)
    shop.model.shouts = lambda call: "big" in call.body["system"]
    shop.project.write(EDIT)
    calm = change_in(shop.check(), "calm")
    assert (calm["cases"], calm["head"]) == (6, pytest.approx((0.2 + 5 * 0.9) / 6))
    assert shop.model.asked().keys() == {0}


def test_a_case_that_no_longer_calls_the_model_costs_nothing(shop):
    shop.start(more={"goldgate.toml": settings("[gate]\nmax_growth = { cost = 2.0 }")})
    report = shop.check("return 'shipped' if order == 0 else ask(question).lower()")
    assert report["verdict"] == "pass"
    assert change_in(report, "cost")["head"] < change_in(report, "cost")["base"]


def test_a_limit_on_cost_is_not_passed_where_the_base_s_is_unknown(shop):
    limited = {"goldgate.toml": settings("[gate]\nmax_growth = { cost = 2.0 }")}
    shop.start("return 'shipped'", more=limited)
    assert shop.check("return ask(question).lower()")["verdict"] == "inconclusive"
