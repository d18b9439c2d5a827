"""Comparing scores and measures. Every answer is stored, so no agent runs."""

import asyncio

import pytest
from msgspec.structs import replace

from goldgate.config.settings import GateSettings
from goldgate.evidence.score_rule import LOOKS
from goldgate.records.answers import Usage
from goldgate.records.cases import Expectation, Score
from goldgate.records.report import Moved
from goldgate.sampling.baseline import LatestTrials
from goldgate.sampling.rounds import Reference
from goldgate.sampling.scores import Scores, exceeds_a_limit
from tests.sampling.bench import graded_for
from tests.sampling.records import LIVE, REPLAYED, case, trial

SCORED = Expectation(scores=(Score("recall", retrieves=("terms", "returns")),))
MANY = 20


def scoring(*values, missed=(), times=1, **answer):
    """Passing trials with these values of `recall`. None is no value."""

    def one(value):
        plain = trial(scores={} if value is None else {"recall": value}, **answer)
        return replace(plain, grade=replace(plain.grade, missed={"recall": missed}))

    return [one(value) for value in values * times]


class Suite:
    """Each side is a mapping of case ids to trials. Head has drawn its `first` ones."""

    def __init__(self, idle, stored, head, live=None, *, first=3, compared=None, **gate):
        self.subjects = {id_: idle.subject(case(id_, expectation=SCORED)) for id_ in stored}
        self.head = idle.prepaid(self._by_subject(head))
        self.base = Reference(live and idle.prepaid(self._by_subject(live), role="base"))
        self.base.stored = self._by_subject(stored)
        asyncio.run(self.head.draw({self.subjects[id_]: first for id_ in head}))
        chosen = [self.subjects[id_] for id_ in compared or stored]
        sides = self.base, self.head, GateSettings(**gate)
        self.scores = Scores(self.subjects, self.subjects, chosen, *sides)

    def _by_subject(self, side):
        def own(id_):
            key = self.subjects[id_].case.stimulus.key
            return [replace(each, case_id=id_, stimulus=key) for each in side[id_]]

        return {self.subjects[id_]: graded_for(self.subjects[id_], own(id_)) for id_ in side}

    def settle(self, *excuses):
        """Returns the ids of the cases that were asked about. The last excuse is repeated."""
        left = list(excuses)

        async def find(subject):
            return left.pop(0) if len(left) > 1 else left[0]

        return {subject.case.id for subject in asyncio.run(self.scores.settle(find))}

    def change(self, name="recall"):
        return next((each for each in self.scores.changes("toy") if each.name == name), None)


def steady(times=3, **values):
    return {id_: scoring(value, times=times) for id_, value in values.items()}


def test_a_score_that_stays_costs_no_trial(idle):
    suite = Suite(idle, steady(a=0.5), steady(a=0.5), steady(a=0.5))
    assert suite.settle() == set()
    change = suite.change()
    assert (change.change, change.blocks, change.moved) == ("same", False, ())


def test_a_fall_blocks_once_the_live_base_holds_up_and_only_the_case_that_fell_pays(idle):
    suite = Suite(idle, steady(a=1, b=1), steady(MANY, a=0.5, b=1), steady(MANY, a=1, b=1))
    assert suite.settle() == {"a"}
    change = suite.change()
    assert (change.suite, change.base, change.head, change.cases) == ("toy", 1, 0.75, 2)
    assert (change.change, change.blocks) == ("worse", True)
    assert change.moved == (Moved("a", 1, 0.5),)
    a, b = suite.subjects.values()
    assert suite.base.trials(a).live and not suite.base.trials(b).live
    assert len(suite.head.trials[b]) == 3


def test_a_fall_within_its_limit_is_shown_and_does_not_block(idle):
    suite = Suite(idle, steady(a=1), steady(a=0.5), max_drop={"recall": 0.6})
    assert suite.settle() == set()
    assert (suite.change().change, suite.change().blocks) == ("worse", False)


@pytest.mark.parametrize(
    ("excuses", "blocks", "waiting"),
    [
        (["excused"], False, set()),
        (["base passes"], True, set()),
        (["excused", "base passes"], True, set()),
        (["excused", "base passes", "unproven"], False, {"a", "b", "c", "d"}),
    ],
)
def test_a_fall_on_both_sides_goes_by_the_worst_of_its_excuses(idle, excuses, blocks, waiting):
    high, low = dict.fromkeys("abcd", 1), dict.fromkeys("abcd", 0.5)
    suite = Suite(idle, steady(**high), steady(MANY, **low), steady(MANY, **low))
    assert suite.settle(*excuses) == set("abcd")
    assert suite.change().blocks is blocks
    assert {subject.case.id for subject in suite.scores.ruling.waiting} == waiting


def test_a_fall_that_only_replays_show_does_not_block(idle):
    head = scoring(0, times=3, model_calls=REPLAYED) + scoring(1, times=MANY, model_calls=LIVE)
    suite = Suite(idle, steady(a=1), {"a": head}, steady(MANY, a=1))
    assert suite.settle() == {"a"}
    assert (suite.change().head, suite.change().blocks) == (1, False)


def test_a_base_that_cannot_run_is_not_asked(idle):
    suite = Suite(idle, steady(a=1), steady(MANY, a=0))
    suite.settle()
    assert suite.change().blocks
    assert len(suite.head.trials[suite.subjects["a"]]) == LOOKS[0].head


def test_a_case_that_did_not_run_counts_on_head_as_on_the_base(idle):
    change = Suite(idle, steady(a=1, b=0.5), steady(a=0.5), compared=["a"]).change()
    assert (change.base, change.head, change.cases) == (0.75, 0.5, 2)


@pytest.mark.parametrize(("calls", "head"), [(REPLAYED, 0.75), (LIVE, 0.5)])
def test_replays_that_agree_with_their_recordings_are_not_set_against_the_bases_other_trials(
    idle, calls, head
):
    stored, replays = scoring(0.5, 0.5, 1, 1), scoring(0.5, 0.5, model_calls=calls)
    change = Suite(idle, {"a": stored}, {"a": replays}, first=2).change()
    assert (change.base, change.head) == (0.75, head)


def test_the_time_of_a_replayed_case_is_that_of_its_spot_check(idle):
    stored, replays = scoring(1, seconds=1), scoring(1, seconds=1, model_calls=REPLAYED)
    suite = Suite(idle, {"a": stored}, {"a": replays}, first=1)
    assert suite.change("seconds").head == 1
    [suite.head.spot_checks[suite.subjects["a"]]] = scoring(0, seconds=9, model_calls=LIVE)
    assert (suite.change("seconds").head, suite.change("recall").head) == (9, 1)


@pytest.mark.parametrize(("latest", "base"), [((0, 0, 0), 0), ((1, 1, 0.25), 0.875)])
def test_older_scores_stop_counting_once_the_bases_last_run_has_drifted(idle, latest, base):
    suite = Suite(idle, {"a": scoring(*latest, 1, 1, 1)}, steady(a=0))
    suite.base.latest = lambda subject: LatestTrials("today", suite.base.stored[subject][:3])
    assert suite.change().base == base


def test_the_cases_shown_moved_furthest_in_the_direction_of_the_mean(idle):
    middle = steady(**dict.fromkeys("abcde", 0.5))
    fall = Suite(idle, middle, steady(a=0.4, b=1, c=0.1, d=0.2, e=0)).change()
    rise = Suite(idle, middle, steady(a=0.5, b=0.4, c=0.7, d=0.9, e=0.5)).change()
    assert (fall.change, [each.id for each in fall.moved]) == ("worse", ["e", "c", "d"])
    assert (rise.change, [each.id for each in rise.moved]) == ("better", ["d", "c"])


def test_a_text_is_lost_only_if_the_base_found_it_and_head_nearly_never_does(idle):
    found, lost = scoring(1, times=3), scoring(0.5, times=3, missed=("terms",))
    stored = {"always": found, "once": found, "old": lost, "gain": scoring(0, times=3)}
    head = {"always": lost, "once": [lost[0], *found[1:]], "old": lost, "gain": found}
    moved = Suite(idle, stored, head).change().moved
    assert {each.id: each.lost for each in moved} == {"gain": (), "always": ("terms",)}


def test_a_text_that_the_base_has_lost_too_is_not_put_down_to_the_change(idle):
    lost = {"a": scoring(0.5, times=MANY, missed=("terms",))}
    suite = Suite(idle, steady(a=1), lost, lost)
    suite.settle("excused")
    assert suite.change().moved == ()


def test_only_a_scores_interval_ends_at_one(idle):
    stored, head = ({"a": scoring(1, times=3, output="x" * size)} for size in (100, 200))
    assert Suite(idle, stored, head).change("length").interval == (100, 100)


def test_an_interval_stays_within_what_a_score_can_be(idle):
    change = Suite(idle, {"a": scoring(0, 0.5, 1, 0)}, {"a": scoring(1, 0, 1)}).change()
    assert (change.change, change.interval) == ("same", (-0.375, 0.625))


@pytest.mark.parametrize(
    ("name", "before", "after", "expected"),
    [
        ("length", {"output": "x" * 100}, {"output": "x" * 200}, "worse"),
        ("length", {"output": "x" * 200}, {"output": "x" * 100}, "better"),
        ("length", {"output": "x" * 100}, {"output": "x" * 102}, "same"),
        ("seconds", {"seconds": 0.1}, {"seconds": 1}, "same"),
        ("seconds", {"seconds": 1}, {"seconds": 2.5}, "same"),
        ("seconds", {"seconds": 100}, {"seconds": 110}, "same"),
        ("seconds", {"seconds": 3}, {"seconds": 9}, "worse"),
    ],
)
def test_less_of_a_measure_is_better_and_a_slight_change_is_none(
    idle, name, before, after, expected
):
    stored, head = ({"a": scoring(1, times=3, **side)} for side in (before, after))
    suite = Suite(idle, stored, head)
    assert suite.settle() == set()
    assert (suite.change(name).change, suite.change(name).blocks) == (expected, False)


def test_a_change_that_would_be_shown_as_zero_is_none(idle):
    assert Suite(idle, steady(a=0.5), steady(a=0.502)).change().change == "same"


@pytest.mark.parametrize(
    ("on_base", "on_head", "expected"),
    [
        ({"cost_usd": 1}, {"cost_usd": 1}, []),
        ({"cost_usd": 1}, {}, [("cost", True)]),
        ({}, {}, [("cost", False)]),
        ({"cost_usd": 1}, {"model_calls": REPLAYED}, []),
    ],
)
def test_a_limited_measure_that_live_answers_lack_is_reported(idle, on_base, on_head, expected):
    stored, head = ({"a": scoring(1, times=3, **side)} for side in (on_base, on_head))
    assert list(Suite(idle, stored, head, max_growth={"cost": 2}).scores.unmeasured()) == expected


def test_an_imperfect_score_with_nothing_to_compare_it_with_is_reported(idle):
    stored = steady(unknown=None, perfect=None, known=1, unasked=None)
    suite = Suite(idle, stored, steady(unknown=0.5, perfect=1, known=0.5))
    assert suite.scores.without_base() == ["unknown"]


def test_giving_a_score_to_more_cases_does_not_dilute_its_fall(idle):
    suite = Suite(idle, steady(a=1, b=1), steady(a=0, b=1))
    of_base = suite.subjects | {"b": idle.subject(case("b"))}
    sides = suite.base, suite.head, GateSettings()
    suite.scores = Scores(of_base, suite.subjects, suite.subjects.values(), *sides)
    assert (suite.change().head, suite.change().cases) == (0, 1)


@pytest.mark.parametrize(
    ("before", "after", "exceeds"),
    [
        (trial(scores={"recall": 1}), trial(scores={"recall": 0.7}), True),
        (trial(scores={"recall": 1}), trial(scores={"recall": 0.9}), False),
        (trial(scores={"recall": 0}), trial(scores={"recall": 1}), False),
        (trial(scores={"recall": 1}), trial(), False),
        (trial(scores={"recall": 1}, cost_usd=1), trial(cost_usd=2.5), True),
        (trial(cost_usd=1), trial(cost_usd=1.9), False),
        (trial(), trial(cost_usd=9), False),
        (trial(cost_usd=1), trial("e", cost_usd=9), False),
        (trial(seconds=0.01), trial(seconds=0.1), False),
        (trial(seconds=1), trial(seconds=3), True),
        (trial(output="x"), trial(output="x" * 999), False),
    ],
)
def test_one_trial_exceeds_a_limit_only_where_both_have_a_value(before, after, exceeds):
    gate = GateSettings(max_drop={"recall": 0.2}, max_growth={"cost": 2, "seconds": 2})
    assert exceeds_a_limit(before, after, gate) is exceeds


def test_an_agent_that_reports_only_its_tokens_is_held_to_their_price():
    few, many = (trial(model="gpt-4o", usage=Usage(count, count)) for count in (100, 900))
    assert exceeds_a_limit(few, many, GateSettings(max_growth={"cost": 2}))


@pytest.mark.parametrize(
    ("silent", "head"),
    [({"model_calls": ()}, 0.5), ({}, 1), ({"model_calls": (), "usage": Usage(9, 9)}, 1)],
    ids=["no call", "not seen", "past the relay"],
)
def test_an_answer_is_free_only_if_it_is_known_to_have_made_no_call(idle, silent, head):
    paid = scoring(1, cost_usd=1, model_calls=LIVE)
    suite = Suite(idle, {"a": paid}, {"a": paid + scoring(1, **silent)}, first=2)
    assert suite.change("cost").head == head
