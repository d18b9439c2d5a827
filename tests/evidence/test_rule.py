"""The evidence rule against scripted agents. A script such as "FP" repeats for ever."""

from collections import Counter
from dataclasses import replace
from itertools import cycle, islice
from typing import get_args

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from goldgate.evidence.rule import (
    LOOKS,
    THIN_BASELINE_TRIALS,
    TRIES_WHEN_RETRIES_HELP,
    WATCHED_LOOKS,
    WATCHED_TRIALS,
    Ask,
    Evidence,
    Ruling,
    is_outage,
    recording_asks,
    weigh,
)
from goldgate.records.report import Outcome, Undecided

RESULTS = {"P": "pass", "F": "fail", "C": "crash", "E": "error"}
HEALTHY = ("PPP", "P", "P")
BROKEN = ("PPP", "P", "F")
WAITS = "waits for the base"


class Gate:
    """Runs the rule to its end. Each case is (stored trials, base's script, head's script)."""

    def __init__(
        self,
        cases,
        *,
        healthy=9,
        base_can_run=True,
        same_words=True,
        excuse="excused",
        trials=1,
        watched=(),
    ):
        cases = {f"ok-{number}": HEALTHY for number in range(healthy)} | cases
        self.calls, self.rounds = Counter(), 0
        self.evidence = {
            name: Evidence(
                [mark == "P" for mark in stored], [], [], False, False, watched=name in watched
            )
            for name, (stored, _, _) in cases.items()
        }
        while True:
            for case in self.evidence.values():
                base = [*("pass" if passed else "fail" for passed in case.stored), *case.live]
                case.base_repeats = same_words and len(base) > 1 and len(set(base)) == 1
                case.head_repeats = same_words and len(case.head) > 1 and len(set(case.head)) == 1
            step = weigh(self.evidence, base_can_run=base_can_run, trials=trials)
            if isinstance(step, Ruling):
                break
            self.rounds += 1
            assert step and self.rounds < 200
            for ask in step:
                assert ask.trials > 0 and (base_can_run or ask.side == "head")
                if ask.side == "excuse":
                    self.evidence[ask.case].excuse = excuse
                    continue
                had = getattr(self.evidence[ask.case], "live" if ask.side == "base" else "head")
                script = cycle(cases[ask.case][1 if ask.side == "base" else 2])
                had += map(RESULTS.get, islice(script, len(had), len(had) + ask.trials))
                self.calls[ask.case] += ask.trials
        assert set(step.outcomes.values()) <= set(get_args(Outcome))
        assert set(step.undecided.values()) <= set(get_args(Undecided))
        self.ruling, self.outcomes = step, step.outcomes
        self.named = {name for name, outcome in step.outcomes.items() if outcome == "regressed"}
        self.green = not (self.named or step.broad_drop or step.undecided)


def many(count, case, prefix="case"):
    return {f"{prefix}-{number}": case for number in range(count)}


def test_a_suspect_gets_twice_the_trials():
    plain = Evidence([True] * 3, [], ["pass"], False, False)
    asks = weigh(
        {"a": plain, "b": replace(plain, failed_on_replay=True)}, base_can_run=True, trials=3
    )
    assert asks == [Ask("a", "head", 2), Ask("b", "head", 5)]


def test_the_accused_are_the_cases_whose_failures_count_or_had_to_be_excused():
    outcomes = {"a": "regressed", "b": "flaky", "c": "drifted", "d": "flaky", "e": "failing"}
    ruling = Ruling(outcomes, False, {"b": "thin baseline"}, frozenset("c"), frozenset("d"))
    assert ruling.accused == ["a", "b", "c", "d"]
    assert replace(ruling, broad_drop=True).accused == list(outcomes)


def test_a_harmless_change_costs_one_trial_a_case():
    gate = Gate({"hard": ("FFF", "F", "F")})
    assert gate.green and gate.rounds == 1 and set(gate.calls.values()) == {1}
    assert (gate.outcomes["ok-0"], gate.outcomes["hard"]) == ("passing", "failing")


@pytest.mark.parametrize("healthy", [0, 2, 59])
@pytest.mark.parametrize("stored", ["P", "PP", "PPPPP"])
@pytest.mark.parametrize("base_can_run", [True, False])
def test_a_deterministic_break_is_named_in_a_handful_of_calls(healthy, stored, base_can_run):
    gate = Gate({"a": (stored, "P", "F")}, healthy=healthy, base_can_run=base_can_run)
    assert gate.named == {"a"} and not gate.ruling.broad_drop and not gate.ruling.undecided
    assert gate.calls["a"] <= 7 and gate.calls.total() == gate.calls["a"] + healthy
    assert gate.rounds == 2 and gate.ruling.is_red


@pytest.mark.parametrize("stored", ["", "P", "PFP", "PPP"])
def test_a_break_is_named_among_flaky_cases_whatever_is_stored(stored):
    gate = Gate({"a": (stored, "P", "F")} | many(9, ("PFP", "PF", "PF")), same_words=False)
    assert gate.named == {"a"} and gate.calls["a"] <= 14


def test_one_unlucky_trial_of_the_base_does_not_clear_a_break():
    assert Gate({"a": ("", "F" + "P" * 40, "F")}).named == {"a"}


def test_one_unlucky_trial_is_shown_as_flaky():
    gate = Gate({"a": ("PPP", "P", "F" + "P" * 40)})
    assert gate.green and gate.outcomes["a"] == "flaky"


def test_a_case_that_is_known_to_be_flaky_gets_one_more_try_before_the_base_is_run():
    gate = Gate({"a": ("PPF", "P", "F" + "P" * 40)})
    assert gate.green and gate.calls["a"] == 2


def test_a_case_that_mostly_fails_on_the_base_cannot_regress():
    gate = Gate({"a": ("PFFPF" * 3, "PFFPF", "F")})
    assert gate.green and gate.calls["a"] == 1


@pytest.mark.parametrize(
    ("other", "is_flaky"),
    [
        (HEALTHY, False),
        (("FFF", "F", "F"), False),
        (("PFF", "F", "F"), True),
        (("FFF", "F", "PFF"), True),
    ],
)
def test_each_flaky_case_in_the_suite_makes_a_break_take_more_proof(other, is_flaky):
    gate = Gate({"a": BROKEN} | many(2, other), same_words=False, trials=3)
    assert gate.named == {"a"} and (gate.calls["a"] > 4 + 3) == is_flaky


@pytest.mark.parametrize(
    ("head_repeats", "base_repeats"), [(True, True), (True, False), (False, True)]
)
def test_four_failures_are_proof_only_if_no_case_has_been_answered_in_two_ways(
    head_repeats, base_repeats
):
    broken = Evidence([True], [], ["fail"] * 4, True, False)
    other = Evidence([True] * 2, [], ["pass"] * 2, head_repeats, base_repeats)
    step = weigh({"a": broken, "b": other}, base_can_run=False)
    assert isinstance(step, Ruling) == (head_repeats and base_repeats)


def test_a_long_run_of_failures_outweighs_one_stored_pass_if_no_case_is_flaky():
    gate = Gate({"a": ("P", "P", "F")}, base_can_run=False, same_words=False)
    assert gate.named == {"a"} and gate.calls["a"] == THIN_BASELINE_TRIALS
    assert Gate({"a": ("P", "P", "F" * 8 + "P")}, base_can_run=False, same_words=False).green


def test_a_suspect_is_not_followed_where_the_stored_trials_could_never_prove_it_worse():
    gate = Gate({"a": ("PPP", "P", "FP")}, base_can_run=False)
    assert gate.green and gate.calls["a"] == LOOKS[0].head


def test_with_a_long_stored_record_a_case_that_fails_half_the_time_is_named_without_the_base():
    assert Gate({"a": ("P" * 15, "P", "FP")}, base_can_run=False).named == {"a"}


def test_a_suspect_that_is_not_proved_worse_at_the_last_look_is_cleared():
    head = ["fail"] * 5 + ["pass"] * (LOOKS[-1].head - 5)
    case = Evidence([True] * 3, ["pass"] * LOOKS[-1].live, head, False, False)
    ruling = weigh({"a": case}, base_can_run=True)
    assert (ruling.outcomes, ruling.undecided) == ({"a": "flaky"}, {})


@pytest.mark.parametrize("head", ["PPPF", "PPPPPPPPPF"])
def test_a_rare_failure_is_named_only_in_a_watched_case(head):
    case = {"a": ("PPP", "P", head)}
    assert Gate(case, watched={"a"}).named == {"a"}
    assert Gate(case).green


def test_a_rare_failure_in_a_case_that_is_not_watched_is_not_followed():
    gate = Gate({"a": ("PPP", "P", "PPPPPPF")}, trials=WATCHED_TRIALS)
    assert gate.green and gate.calls["a"] == WATCHED_TRIALS


@pytest.mark.parametrize(("failures", "live"), [(0, 0), (1, 0), (2, WATCHED_LOOKS[1].live)])
def test_a_watched_case_that_fails_twice_is_compared_with_as_long_a_run_of_the_base(failures, live):
    gate = Gate({"a": ("PPF", "PPF", "P" + "F" * failures + "P" * 99)}, watched={"a"})
    case = gate.evidence["a"]
    assert gate.green and (len(case.head), len(case.live)) == (WATCHED_TRIALS, live)


def test_one_unlucky_stored_trial_does_not_clear_a_watched_case():
    assert Gate({"a": ("PPF", "P", "PPPF")}, watched={"a"}).named == {"a"}


def test_a_case_that_now_fails_half_the_time_is_named():
    assert Gate({"a": ("PPP", "P", "FP")}).named == {"a"}


def test_a_case_that_is_as_flaky_on_the_live_base_is_not():
    gate = Gate({"a": ("PPP", "PF", "FP")})
    assert gate.green and gate.outcomes["a"] == "flaky"


@pytest.mark.parametrize("head", ["F", "C"])
@pytest.mark.parametrize("stored", ["", "PPP"])
def test_breaking_every_case_names_them_all_within_four_passes(stored, head):
    gate = Gate(many(60, (stored, "P", head)), healthy=0, same_words=False)
    assert len(gate.named) == 60 and gate.calls.total() <= 240 and not gate.ruling.undecided


@pytest.mark.parametrize("base_can_run", [True, False])
def test_in_a_collapse_two_failures_name_a_case_and_one_does_not(base_can_run):
    cases = many(59, BROKEN) | {"unlucky": ("PPP", "P", "FP")}
    gate = Gate(cases, healthy=0, base_can_run=base_can_run, same_words=False)
    assert gate.named == set(many(59, BROKEN)) and gate.ruling.broad_drop
    assert set(gate.calls.values()) == {2 + base_can_run}


def test_a_collapse_still_names_a_case_on_which_the_live_base_slipped_once():
    gate = Gate(many(59, BROKEN) | {"a": ("PPP", "FPPPPPPP", "F")}, healthy=0)
    assert len(gate.named) == 60 and gate.ruling.broad_drop


@pytest.mark.parametrize("base_can_run", [True, False])
def test_a_shallow_drop_blocks_though_no_case_is_named(base_can_run):
    scripts = ["P" * late + "F" + "P" * (6 - late) for late in range(7)] * 8
    cases = {f"case-{n}": ("PPPPP", "P", script) for n, script in enumerate(scripts)}
    gate = Gate(cases, base_can_run=base_can_run)
    assert gate.ruling.broad_drop and not gate.named and not gate.ruling.undecided


def test_a_drop_that_the_first_sweep_only_hints_at_is_swept_until_it_is_plain():
    scripts = ["P" * late + "F" + "P" * (6 - late) for late in range(7)] * 3
    gate = Gate({f"case-{n}": ("PPPPP", "P", script) for n, script in enumerate(scripts)})
    assert gate.ruling.broad_drop and not gate.named


@pytest.mark.parametrize("trials", [2, 3])
def test_a_drop_is_looked_for_in_all_the_planned_trials_and_not_only_the_first(trials):
    late = "P" * (trials - 1) + "F" + "P" * 9
    assert Gate(many(30, ("PPPPP", "P", late)), trials=trials).ruling.broad_drop


def test_with_nothing_stored_more_trials_on_head_cost_no_more_of_the_base():
    gate = Gate(many(5, ("", "P", "P")), healthy=0, trials=3)
    assert gate.green and set(gate.calls.values()) == {3 + 1}


# Each of these does a little worse, and never by enough to be a suspect.
SLIPPED = many(40, ("PFPFP", "FFP", "FFP"))


@pytest.mark.parametrize("excuse", ["excused", "unproven"])
def test_a_shared_drop_needs_an_excuse_though_no_one_case_is_suspect(excuse):
    ruling = Gate(SLIPPED, excuse=excuse, trials=3).ruling
    assert set(ruling.excused if excuse == "excused" else ruling.undecided) == set(SLIPPED)
    assert not ruling.is_red


def test_once_red_the_cases_of_such_a_drop_are_listed():
    assert Gate(SLIPPED | {"a": BROKEN}, trials=3).ruling.may_be_worse == set(SLIPPED)


@pytest.mark.parametrize("excuse", ["excused", "unproven", "base passes"])
def test_a_shallow_drop_that_the_live_base_shares_needs_an_excuse(excuse):
    scripts = ["P" * late + "F" + "P" * (6 - late) for late in range(7)] * 8
    cases = {f"case-{n}": ("PPPPP", script, script) for n, script in enumerate(scripts)}
    gate = Gate(cases, excuse=excuse)
    assert gate.green == bool(gate.ruling.excused) == (excuse == "excused")
    assert not gate.ruling.is_red


@pytest.mark.parametrize("failure", ["F", "C"])
@pytest.mark.parametrize(
    ("excuse", "outcome", "undecided"),
    [
        ("excused", "drifted", None),
        ("unproven", "failing", WAITS),
        ("base passes", "regressed", None),
    ],
)
def test_a_case_that_fails_on_both_sides_needs_an_excuse(failure, excuse, outcome, undecided):
    gate = Gate({"a": ("PPP", failure, failure)}, excuse=excuse)
    assert (gate.outcomes["a"], gate.ruling.undecided.get("a")) == (outcome, undecided)
    assert gate.ruling.excused == ({"a"} if excuse == "excused" else set())
    assert gate.calls.total() == gate.calls["a"] + 9 <= 14 + 3 + 9


def test_a_case_that_was_only_unlucky_on_both_sides_needs_none():
    gate = Gate({"a": ("PPP", "FFFP", "FFFFPP")}, excuse="unproven", same_words=False)
    assert gate.green and not gate.ruling.excused


def test_a_partial_fall_on_both_sides_needs_one_too():
    gate = Gate({"a": ("P" * 15, "FFP", "FFP")}, excuse="unproven")
    assert gate.ruling.undecided == {"a": WAITS} and gate.outcomes["a"] == "flaky"


@pytest.mark.parametrize(("stored", "script"), [("P" * 15, "FFP"), ("PPF", "F"), ("PFFF", "F")])
def test_only_a_fall_of_nearly_the_whole_rate_is_called_drift(stored, script):
    case = Evidence(
        [mark == "P" for mark in stored],
        *[[RESULTS[mark] for mark in (script * 6)[:6]]] * 2,
        False,
        False,
        excuse="excused",
    )
    assert weigh({"a": case}, base_can_run=True).outcomes == {"a": "flaky"}


def test_a_base_that_fails_too_does_not_hold_up_a_case_that_head_passes():
    assert Gate({"a": ("PPP", "F", "P"), "b": ("", "F", "P")}, excuse="unproven").green


def test_every_case_gets_its_trials_and_every_break_is_named():
    late = {"late": ("PPP", "P", "P" + "F" * 40)}
    gate = Gate(many(5, BROKEN) | late, trials=3)
    assert gate.named == {*many(5, BROKEN), "late"} and not gate.ruling.may_be_worse
    assert {gate.calls[f"ok-{number}"] for number in range(9)} == {3}


def test_once_red_a_case_that_fails_at_times_gets_two_looks_and_is_listed():
    gate = Gate({"a": BROKEN, "b": ("PPP", "P", "FP")}, trials=3)
    assert (gate.named, gate.ruling.may_be_worse, gate.calls["b"]) == ({"a"}, {"b"}, 8 + 6)
    assert not gate.ruling.undecided


def test_once_red_a_shallow_drop_is_listed_and_not_swept():
    scripts = ["P" * late + "F" + "P" * (6 - late) for late in range(7)] * 8
    cases = {f"case-{n}": ("PPPPP", "P", script) for n, script in enumerate(scripts)}
    gate = Gate(cases | {"a": BROKEN}, trials=3)
    assert (gate.named, len(gate.ruling.may_be_worse)) == ({"a"}, 24)
    assert {gate.calls[name] for name in cases} == {3}


def test_a_long_stored_record_does_not_outvote_a_live_base_that_mostly_fails_too():
    assert Gate({"a": ("P" * 15, "PFFF", "FFFFP")}).green


def test_an_outage_on_both_sides_is_neither_blamed_nor_excused():
    gate = Gate(many(60, ("PPP", "F", "F")), healthy=0, excuse="unproven")
    assert not gate.named and not gate.ruling.broad_drop and len(gate.ruling.undecided) == 60


def test_with_nothing_stored_the_base_runs_every_case_and_a_failing_one_twice():
    gate = Gate(many(5, ("", "P", "P")) | {"hard": ("", "F", "F")}, healthy=0)
    assert [len(case.live) for case in gate.evidence.values()] == [1, 1, 1, 1, 1, 2]
    assert gate.green and gate.outcomes["hard"] == "failing" and gate.ruling.excused == {"hard"}


def test_a_failure_with_no_baseline_and_no_base_to_run_is_undecided():
    gate = Gate({"a": ("", "P", "F"), "b": ("", "P", "P")}, base_can_run=False)
    assert not gate.named and gate.ruling.undecided == {"a": "no baseline"}


def test_one_stored_pass_of_a_flaky_agent_proves_nothing():
    gate = Gate({"a": ("P", "P", "F"), "b": ("P", "P", "FP")}, base_can_run=False)
    assert not gate.named and gate.ruling.undecided == {"a": "thin baseline"}


@pytest.mark.parametrize(
    ("case", "base_can_run", "outcome", "undecided"),
    [
        (("PPP", "P", "C"), True, "regressed", None),
        (("PPP", "P", "C"), False, "regressed", None),
        (("", "P", "C"), True, "regressed", None),
        (("PPP", "CP", "C"), True, "regressed", None),
        (("PFF", "P", "C"), True, "regressed", None),
        (("FFF", "F", "C"), True, "failing", None),
        (("PFFF", "P", "C"), True, "errored", "crashes on a weak case"),
        (("PPP", "C", "C"), True, "drifted", None),
        (("PPP", "F", "C"), True, "errored", "crashes on a weak case"),
        (("PPP", "P", "E"), True, "errored", "head ungraded"),
        (("PPP", "P", "CE"), True, "errored", "head ungraded"),
        (("PFF", "P", "E"), True, "errored", "head ungraded"),
        (("FFF", "F", "E"), True, "errored", None),
        (("PPP", "C", "F"), True, "flaky", "too few graded"),
        (("PPP", "F" + "E" * 99, "F"), True, "flaky", "base ungraded"),
        (("", "E", "F"), True, "failing", "base ungraded"),
        (("", "E", "E"), True, "errored", "base ungraded"),
        (("PPP", "P", "F" + "E" * 99), True, "flaky", "too few graded"),
        (("PPP", "P", "CCP"), True, "flaky", None),
        (("PPP", "P", "EP"), True, "passing", None),
        (("PPP", "CP", "CF"), True, "regressed", None),
        (("", "C", "C"), True, "failing", None),
        (("", "C", "F"), True, "failing", None),
    ],
)
def test_crashes_and_errors(case, base_can_run, outcome, undecided):
    gate = Gate({"a": case}, base_can_run=base_can_run)
    assert (gate.outcomes["a"], gate.ruling.undecided.get("a")) == (outcome, undecided)
    assert gate.calls["a"] <= 20


@pytest.mark.parametrize(
    ("head", "outcome", "undecided"),
    [("fail", "failing", {}), ("crash", "failing", {}), ("error", "errored", {"a": "no baseline"})],
)
def test_a_case_whose_baseline_holds_only_crashes_cannot_have_got_worse(head, outcome, undecided):
    case = Evidence([], [], [head] * 3, False, False, stored_crashes=True)
    ruling = weigh({"a": case}, base_can_run=False)
    assert (ruling.outcomes["a"], ruling.undecided) == (outcome, undecided)


def test_once_a_case_has_been_graded_only_the_missing_trials_are_asked_for():
    case = Evidence([True] * 3, [], ["error", "error", "pass"], False, False)
    assert weigh({"a": case}, base_can_run=True, trials=2) == [Ask("a", "head", 1)]


def test_a_few_crashes_in_a_row_are_not_blamed_while_other_cases_recover_from_theirs():
    assert Gate({"a": ("PPP", "P", "CCCCCP"), "b": ("PPP", "P", "CP")}).green


def test_a_server_that_is_down_is_not_a_regression():
    gate = Gate(many(20, ("PPP", "P", "C")), healthy=1, base_can_run=False)
    assert not gate.named and list(gate.ruling.undecided.values()) == ["mostly crashes"] * 20


@pytest.mark.parametrize(
    ("case", "outcome"),
    [
        (("FFF", "F", "P"), "fixed"),
        (("", "F", "P"), "fixed"),
        (("FFF", "F", "PF"), "flaky"),
        (("FPF", "F", "P"), "flaky"),
        (("", "FP", "P"), "flaky"),
    ],
)
def test_fixed_takes_more_than_one_lucky_trial(case, outcome):
    assert Gate({"a": case}).outcomes["a"] == outcome


@pytest.mark.parametrize(("same_words", "trials"), [(True, 2), (False, 3)])
def test_fixed_takes_two_trials_a_side_or_three_if_answers_vary(same_words, trials):
    case = Gate({"a": ("F", "F", "P")}, same_words=same_words).evidence["a"]
    assert len(case.head) == len(case.stored) + len(case.live) == trials


def test_cases_that_join_later_are_asked_for():
    evidence = Gate({"a": BROKEN}).evidence | {"late": Evidence([True], [], [], False, False)}
    assert [(ask.case, ask.side) for ask in weigh(evidence, base_can_run=True)] == [
        ("late", "head")
    ]


@pytest.mark.slow
def test_ten_thousand_cases_take_few_rounds():
    gate = Gate({"a": BROKEN} | many(999, ("PFP", "P", "P")), healthy=9000)
    assert gate.named == {"a"} and gate.rounds <= 4


scripts = st.text("PPFFCE", min_size=1, max_size=6)
groups = st.tuples(st.integers(1, 12), st.tuples(st.text("PF", max_size=6), scripts, scripts))


@pytest.mark.slow
@settings(max_examples=150, deadline=None)
@given(
    st.lists(groups, max_size=4),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["excused", "unproven"]),
)
@example([(9, HEALTHY), (1, ("P", "C", "C"))], True, False, "excused")
def test_any_agent_gets_a_sound_ruling_in_bounded_trials(groups, base_can_run, same_words, excuse):
    cases = {}
    for number, (count, case) in enumerate(groups):
        cases |= many(count, case, prefix=str(number))
    gate = Gate(cases, healthy=0, base_can_run=base_can_run, same_words=same_words, excuse=excuse)
    reordered = dict(reversed(gate.evidence.items()))
    assert weigh(reordered, base_can_run=base_can_run) == gate.ruling
    for name, case in gate.evidence.items():
        assert gate.calls[name] <= 150
        if base_can_run and name in gate.named:
            assert "pass" in case.live
        if (any(case.stored) or "pass" in case.live) and not {"pass", "fail"} & set(case.head):
            # Only a base that never answers the case either can excuse it.
            shared = "crash" in case.live and not {"pass", "fail"} & set(case.live)
            excused = shared and name in gate.ruling.excused and excuse == "excused"
            assert name in gate.named or name in gate.ruling.undecided or excused


@pytest.mark.parametrize(
    ("base_can_run", "repeats", "more"),
    [(True, {"a"}, 1), (True, {"a", "b"}, 0), (False, {"a"}, 3), (False, {"a", "b"}, 1)],
)
def test_recording_is_shorter_only_when_every_case_repeats(base_can_run, repeats, more):
    results = {"a": ["pass", "pass"], "b": ["fail", "fail"]}
    asks = recording_asks(results, base_can_run=base_can_run, repeats=repeats, trials=3)
    assert asks == ({"a": more, "b": more} if more else {})


def test_one_trial_does_not_yet_show_that_answers_vary():
    assert recording_asks({"a": ["pass"]}, base_can_run=True, repeats=set(), trials=5) == {"a": 1}


def test_recording_gives_up_on_a_case_that_keeps_crashing():
    results = {"new": [], "twice": ["crash"] * 2, "thrice": ["crash"] * 3}
    assert recording_asks(results, base_can_run=True, repeats=set(), trials=3) == {
        "new": 2,
        "twice": 1,
    }


@pytest.mark.parametrize(("collapsed", "outage"), [(0, False), (5, False), (6, True)])
def test_an_outage_is_most_of_the_passing_cases_collapsing(collapsed, outage):
    earlier = many(10, [True, True]) | many(20, [False], prefix="hard")
    assert is_outage(earlier, earlier | many(collapsed, [False])) == outage


def test_a_case_that_passes_half_the_time_neither_mostly_passes_nor_mostly_fails():
    assert not is_outage({"a": [True, False]}, {"a": [False]})
    assert not is_outage({"a": [True]}, {"a": [True, False]})


def test_a_case_that_keeps_crashing_among_others_that_recover_is_retried_in_few_rounds():
    gate = Gate({"a": ("PPP", "P", "C"), "b": ("PPP", "P", "CP")})
    assert gate.named == {"a"} and gate.rounds <= 5
    assert len(gate.evidence["a"].head) == TRIES_WHEN_RETRIES_HELP


def test_the_further_trials_of_suspects_do_not_make_a_collapse():
    unlucky = Evidence([True] * 3, ["pass"], ["pass", "fail", "fail"], False, False)
    asks = weigh(many(60, unlucky), base_can_run=True)
    assert not isinstance(asks, Ruling) and {ask.side for ask in asks} == {"base"}
