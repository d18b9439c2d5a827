import pytest

from tests.judge.judging import CHEAP, STRICT, case, store_run

ANSWERED = [
    *((case(f"good-{n}"), f"refund {n}") for n in range(8)),
    (case("denied"), "There is no refund."),
    (case("bad"), "Nothing."),
]


@pytest.fixture
def stored(project, anthropic):
    """The cheap judge is fooled by a denial that has the right word in it."""
    anthropic.judge = lambda asked: (
        "refund" in asked.answer and (asked.model == CHEAP or "no" not in asked.answer)
    )
    store_run(project, ANSWERED)
    anthropic.answered.clear()


def test_the_audit_names_wrong_passes_and_what_the_ladder_saved(project, anthropic, stored):
    result = project.json("judge", "audit")
    assert [wrong["id"] for wrong in result["wrong_passes"]] == ["denied"]
    assert (result["upheld"]["count"], result["upheld"]["total"]) == (8, 9)
    assert result["verdict"] == "blocked"
    assert result["ladder_usd"] == pytest.approx(10 * 0.00018 + 0.0072)
    assert result["saved_usd"] == pytest.approx(0.072 - 0.009)
    assert [asked.model for asked in anthropic.judged] == [STRICT] * 9


def test_a_second_audit_is_free(project, anthropic, stored):
    project.write({"goldgate.toml": "[judge]\nmin_agreement = 0.8"})
    project.json("judge", "audit")
    again = project.goldgate("judge", "audit")
    assert (again.exit_code, len(anthropic.judged)) == (0, 9)
    assert "answer: There is no refund." in again.stdout
    assert "saved" in again.stdout


def test_a_sample_limits_the_cost(project, anthropic, stored):
    assert project.json("judge", "audit", "--sample", "3")["escalated"]["total"] == 3
    assert len(anthropic.judged) <= 3


def test_a_strict_judge_without_verdicts_upholds_nothing(project, anthropic, stored):
    anthropic.judge = lambda _: "Hmm."
    assert project.goldgate("judge", "audit").exit_code == 3


def test_without_stored_answers_there_is_nothing_to_audit(project):
    result = project.goldgate("judge", "audit")
    assert result.exit_code == 2
    assert "goldgate run" in result.stderr
