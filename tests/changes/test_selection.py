import pytest

from goldgate.changes.selection import Seen, check_scopes, reason_to_widen, select
from goldgate.changes.words import gained_words, words_in
from goldgate.git.repository import Repository
from goldgate.records.errors import UsageError
from goldgate.records.outcomes import Change
from goldgate.suite.cases_file import read_case


def case(id_, question, *tags, **checks):
    return read_case({"id": id_, "input": question, "tags": [*tags], "must_include": "x", **checks})


def passing(*calls):
    return [Seen(calls, True)]


CASES = [
    case("hello", "Hi", "smoke"),
    case("refund", "Refund me", "billing", must_call="refund"),
    case("angry", "I want my money", "billing"),
    case("where", "Where is it?", "shipping"),
    case("late", "My parcel is delayed", "shipping"),
    case("thanks", "Thanks"),
]
ALL = [each.id for each in CASES]
BASELINE = {
    "hello": passing(),
    "refund": passing("refund"),
    "angry": passing("find", "refund"),
    "where": passing("track"),
    "late": passing("track"),
    "thanks": passing(),
}
SCOPES = {"prompts/billing/*.md": ("billing",), "prompts/legal.md": ("legal",)}
BILLING = Change("prompt", "prompts/billing/refunds.md")
REFUND = Change("tool", "tools.json", name="refund")


def plan(*changes, edited=None, baseline=None, **options):
    def seen():
        assert baseline is not None, "the baseline is costly, and only a tool change needs it"
        return baseline

    return select(CASES, changes, SCOPES, edited or {}, seen, **options)


def test_no_change_selects_nothing():
    assert plan().why == {}


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (Change("prompt", "prompts/system.md"), "prompts/system.md changed"),
        (Change("model", "app.py"), "the model in app.py changed"),
        (Change("code", BILLING.path), f"code in {BILLING.path} changed"),
        (Change("config", "goldgate.toml"), "the setup in goldgate.toml changed"),
        (Change("tool", "tools.json"), "a tool in tools.json changed"),
    ],
)
def test_a_change_of_unknown_reach_selects_the_suite(change, why):
    made = plan(BILLING, change)
    assert made.why == dict.fromkeys(ALL, why)
    assert not made.narrowed


def test_a_scoped_prompt_selects_its_tags_and_the_smoke_cases():
    made, why = plan(BILLING), f"{BILLING.path} changed"
    assert made.why == {"hello": "smoke case", "refund": why, "angry": why}
    assert (made.aimed, made.narrowed, made.uncovered) == ({"refund", "angry"}, True, [])


def test_a_scoped_prompt_that_no_case_covers_is_named_and_runs_everything():
    made = plan(Change("prompt", "prompts/legal.md"))
    assert list(made.why) == ALL
    assert "`prompts/legal.md`" in made.uncovered[0]


def test_an_edited_case_selects_only_itself():
    made = plan(edited={"late": "case tightened"})
    assert (made.why, made.narrowed) == ({"late": "case tightened"}, False)


def test_a_tool_selects_its_users_and_a_sentinel_for_each_other_trajectory():
    made = plan(REFUND, baseline=BASELINE)
    assert made.why == {
        "hello": "tool refund changed; sentinel for calling nothing",
        "refund": "tool refund changed, and the case names it",
        "angry": "tool refund changed, and the case called it on the base",
        "where": "tool refund changed; sentinel for calling track",
    }
    assert made.aimed == {"refund", "angry"}


def test_a_sentinel_is_a_case_that_passes_steadily():
    baseline = BASELINE | {"where": [Seen(("track",), True), Seen(("track",), False)]}
    assert {"where", "late"} & plan(REFUND, baseline=baseline).why.keys() == {"late"}


def test_the_sentinel_is_the_case_that_echoes_what_the_description_gained(project):
    old = project.commit({"tools.json": '["Refund an order.", "Say where it is."]'})
    new = project.commit(
        {"tools.json": '["Refund an order, also for delays.", "Say where it is."]'}
    )
    with Repository(project.root) as repo:
        words = gained_words(repo.tree(old), repo.tree(new), [REFUND])
    assert words == set(words_in("also delayed"))
    chosen = plan(REFUND, baseline=BASELINE, new_words=words).why
    assert "late" in chosen and "where" not in chosen


@pytest.mark.parametrize("baseline", [{}, dict.fromkeys(ALL, passing())])
def test_without_recorded_calls_a_tool_change_rules_nothing_out(baseline):
    assert list(plan(REFUND, baseline=baseline).why) == ALL


def test_a_case_that_the_baseline_lacks_is_not_ruled_out():
    baseline = {key: trials for key, trials in BASELINE.items() if key != "thanks"}
    assert "no baseline" in plan(REFUND, baseline=baseline).why["thanks"]


def test_a_changed_tool_that_no_case_covers_is_named():
    made = plan(Change("tool", "tools.json", name="cancel"), baseline=BASELINE)
    assert made.uncovered == ["No case expects or has called the changed tool `cancel`."]
    assert made.why and not made.aimed


@pytest.mark.parametrize(
    ("now", "why"),
    [
        ({"where": passing("track")}, None),
        ({"refund": [Seen((), False)]}, None),
        ({"where": passing("refund")}, "widened: where calls other tools than on the base"),
        ({"hello": [Seen((), False)]}, "widened: hello now fails"),
        ({"hello": [Seen((), False), *passing() * 2]}, None),
    ],
)
def test_a_plan_widens_when_a_case_it_did_not_aim_at_behaves_differently(now, why):
    assert reason_to_widen(plan(REFUND, baseline=BASELINE), BASELINE, now) == why


def test_a_smoke_case_that_fails_without_a_baseline_widens_a_narrowed_plan_only():
    now = {"hello": [Seen((), False)]}
    assert "no baseline" in reason_to_widen(plan(BILLING), {}, now)
    assert reason_to_widen(plan(edited={"late": "edited"}), {}, now) is None


def test_a_scope_whose_tag_matches_no_case_is_an_error():
    check_scopes(CASES, {"a.md": ("billing",)})
    with pytest.raises(UsageError, match=r'a\.md.*"biling".*did you mean "billing"'):
        check_scopes(CASES, {"a.md": ("shipping", "biling")})
