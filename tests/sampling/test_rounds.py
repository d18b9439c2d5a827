"""Drawing what the evidence rule asks for. Every answer is stored, so no agent runs."""

import asyncio

import pytest
from msgspec.structs import replace

from goldgate.evidence.rule import LOOKS, WATCHED_TRIALS, Ask
from goldgate.records.answers import ToolCall
from goldgate.sampling.baseline import Baseline
from goldgate.sampling.rounds import Reference, draw_round, repeats, results_of, settle
from tests.sampling.bench import graded_for
from tests.sampling.records import LIVE, REPLAYED, letters, run, trial, trials

MANY = 50


class Sides:
    """The first case has these trials, and three others always pass."""

    def __init__(self, idle, *, stored, live, head):
        self.subjects = idle.subjects[:4]
        self.first, *others = self.subjects
        steady = dict.fromkeys(others, "p" * 8)
        self.head = idle.prepaid({self.first: head} | steady)
        self.base = Reference(live and idle.prepaid({self.first: live} | steady, role="base"))
        self.base.stored = {each: graded_for(each, "ppp") for each in others}
        self.base.stored[self.first] = graded_for(self.first, stored)

    def settle(self, **options):
        return asyncio.run(settle(self.subjects, self.base, self.head, **options))

    def drawn(self):
        """For each case, how many trials head and the live base have had."""
        return [(len(self.head.trials[s]), len(self.base.trials(s).live)) for s in self.subjects]


@pytest.mark.parametrize(("options", "count"), [({}, 1), ({"trials": 3}, 3)])
def test_cases_that_pass_get_their_trials_and_the_base_is_not_asked(idle, options, count):
    sides = Sides(idle, stored="ppp", live="p" * MANY, head="p" * MANY)
    assert set(sides.settle(**options).outcomes.values()) == {"passing"}
    assert sides.drawn() == [(count, 0)] * 4


def test_a_steady_break_is_named_at_the_first_look_and_only_that_case_pays(idle):
    sides = Sides(idle, stored="ppp", live="p" * MANY, head="f" * MANY)
    assert sides.settle().outcomes[sides.first] == "regressed"
    assert sides.drawn() == [LOOKS[0], (1, 0), (1, 0), (1, 0)]


def test_one_unlucky_trial_is_cleared(idle):
    sides = Sides(idle, stored="ppp", live="p" * MANY, head="f" + "p" * MANY)
    ruling = sides.settle()
    assert (ruling.outcomes[sides.first], ruling.accused) == ("flaky", [])


@pytest.mark.parametrize("varies", ["base", "head"])
def test_a_thin_baseline_convicts_sooner_where_no_answer_varies(idle, varies):
    def trials_to_convict(side):
        def own(letter, count, name):
            said = (str(number) if name == side else "same" for number in range(count))
            return [trial(letter, "topic0", output=each) for each in said]

        sides = Sides(idle, stored=own("p", 2, "base"), live=None, head=own("f", MANY, "head"))
        assert sides.settle().outcomes[sides.first] == "regressed"
        return sides.drawn()[0][0]

    assert trials_to_convict(None) < trials_to_convict(varies)


def test_a_watched_case_gets_many_more_trials(idle):
    sides = Sides(idle, stored="ppp", live="p" * MANY, head="p" * MANY)
    sides.settle(watched=[sides.first])
    assert sides.drawn()[:2] == [(WATCHED_TRIALS, 0), (1, 0)]


@pytest.mark.parametrize(
    ("excuse", "outcome", "waits"),
    [
        ("excused", "drifted", False),
        ("unproven", "failing", True),
        ("base passes", "regressed", False),
    ],
)
def test_a_failure_on_both_sides_stands_or_falls_by_its_excuse(idle, excuse, outcome, waits):
    sides, asked = Sides(idle, stored="ppp", live="f" * MANY, head="f" * MANY), []

    async def find(subject):
        asked.append(subject)
        return excuse

    ruling = sides.settle(find_excuse=find)
    assert (ruling.outcomes[sides.first], bool(ruling.undecided)) == (outcome, waits)
    assert asked == [sides.first]


def test_with_nobody_to_look_for_an_excuse_the_live_base_is_trusted(idle):
    sides = Sides(idle, stored="ppp", live="f" * MANY, head="f" * MANY)
    assert sides.settle().excused == {sides.first}


def test_a_failure_is_undecided_with_no_baseline_unless_the_base_always_crashed(idle):
    sides = Sides(idle, stored="", live=None, head="f" * MANY)
    assert sides.settle().undecided == {sides.first: "no baseline"}
    sides.base.crashed.add(sides.first)
    assert sides.settle().undecided == {}


def test_replays_only_make_a_suspect_which_then_needs_twice_the_live_trials(idle):
    replays = trials("f" * LOOKS[0].head, "topic0", model_calls=REPLAYED)
    live = trials("p" * MANY, "topic0", model_calls=LIVE)
    sides = Sides(idle, stored="ppp", live="p" * MANY, head=replays + live)
    assert sides.settle(trials=3).outcomes[sides.first] == "passing"
    assert letters(sides.head.trials[sides.first]) == "p" * 6


def test_a_round_draws_on_the_side_that_was_asked_for(idle):
    sides = Sides(idle, stored="ppp", live="p" * MANY, head="p" * MANY)
    a, b, c, _ = sides.subjects

    async def find(subject):
        return "unproven"

    asks = [Ask(a, "head", 2), Ask(b, "base", 3), Ask(c, "excuse", 1)]
    assert asyncio.run(draw_round(asks, sides.base, sides.head, find)) == {c: "unproven"}
    assert sides.drawn() == [(2, 0), (0, 3), (0, 0), (0, 0)]
    assert len(sides.base.all_trials(b)) == 6
    assert sides.base.latest(b).trials == sides.base.stored[b]


def loaded(idle, subjects, *own):
    base = Reference()
    return base, asyncio.run(base.load(Baseline([run(*own)], 8), subjects, idle.grader))


def test_stored_answers_are_graded_again_only_if_the_rules_have_changed(idle):
    subject = idle.subjects[0]
    [kept] = graded_for(subject, "p", output="wrong, but graded so")
    old = trial("p", "topic0", rules="older", output="wrong")
    withheld = trial("p", "topic0", rules="older", whole=False)
    base, regraded = loaded(idle, [subject], kept, old, withheld)
    assert letters(base.stored[subject]) == "pf"
    assert regraded == base.stored[subject][1:]


def test_only_a_case_that_never_answered_counts_as_crashed(idle):
    a, b, _ = subjects = idle.subjects[:3]
    base, _ = loaded(idle, subjects, *graded_for(a, "cc"), *graded_for(b, "cp"))
    assert base.crashed == {a}
    assert [letters(base.all_trials(each)) for each in subjects] == ["", "p", ""]


@pytest.mark.parametrize(
    ("others_calls", "stored", "ungraded"), [(None, "", 1), ((ToolCall("look_up"),), "p", 0)]
)
def test_a_missing_list_of_calls_means_none_if_the_baseline_has_such_lists(
    idle, others_calls, stored, ungraded
):
    subject = idle.banning("refund")
    own = trial("p", "topic0", rules="older"), trial("p", "topic1", tool_calls=others_calls)
    base, _ = loaded(idle, [subject], *own)
    assert (letters(base.stored[subject]), base.ungraded[subject]) == (stored, ungraded)


def test_the_rule_tells_a_crash_from_an_answer_with_no_grade():
    own = [*trials("pfce"), replace(trial(), grade=None)]
    assert results_of(own) == ["pass", "fail", "crash", "error", "error"]


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        (trials("p"), False),
        (trials("pp"), True),
        (trials("pf"), False),
        (trials("ppf"), False),
        (trials("pcp"), True),
        (trials("cc"), False),
        (trials("pp", whole=False), False),
    ],
)
def test_answers_repeat_if_several_are_whole_and_all_the_same(own, expected):
    assert repeats(own) is expected
