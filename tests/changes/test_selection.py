import pytest

from goldgate.changes.selection import check_scopes, select
from goldgate.records.errors import UsageError
from goldgate.records.report import Change
from goldgate.suite.case_record import read_case


def case(id_, question, *tags, **checks):
    return read_case({"id": id_, "input": question, "tags": [*tags], "must_include": "x", **checks})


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
    "hello": [],
    "refund": ["refund"],
    "angry": ["find", "refund"],
    "where": ["track"],
    "late": ["track"],
    "thanks": [],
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


def test_a_scoped_prompt_selects_its_tags_and_the_smoke_cases():
    made, why = plan(BILLING), f"{BILLING.path} changed"
    assert made.why == {"hello": "smoke case", "refund": why, "angry": why}
    assert made.uncovered == ()


def test_a_scoped_prompt_that_no_case_covers_is_named_and_runs_everything():
    made = plan(Change("prompt", "prompts/legal.md"))
    assert list(made.why) == ALL
    assert "`prompts/legal.md`" in made.uncovered[0]


def test_an_edited_case_selects_only_itself():
    made = plan(edited={"late": "case tightened"})
    assert made.why == {"late": "case tightened"}


def test_a_tool_reaches_every_case():
    made = plan(REFUND, baseline=BASELINE)
    assert made.why == dict.fromkeys(ALL, "tool refund changed")


def test_a_changed_tool_that_no_case_covers_is_named():
    made = plan(Change("tool", "tools.json", name="cancel"), baseline=BASELINE)
    assert made.uncovered == ("No case expects or has called the changed tool `cancel`.",)
    assert list(made.why) == ALL


def test_a_scope_whose_tag_matches_no_case_is_an_error():
    check_scopes(CASES, {"a.md": ("billing",)})
    with pytest.raises(UsageError, match=r'a\.md.*"biling".*did you mean "billing"'):
        check_scopes(CASES, {"a.md": ("shipping", "biling")})


def test_a_list_of_tools_is_not_taken_for_a_tool_without_a_case(changes):
    app = "import openai\nTOOLS = [search%s]\n\ndef answer(q):\n    return run(q, tools=TOOLS)\n"
    settings = '[suites.shop]\nagent.python = "app:answer"\n'
    found = changes({"app.py": app % "", "goldgate.toml": settings}, {"app.py": app % ", pay"})
    assert "tool" in {change.kind for change in found}
    assert plan(*found, baseline=BASELINE).uncovered == ()
