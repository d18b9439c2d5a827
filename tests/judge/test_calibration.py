import json

import pytest

from goldgate.judge.labels import Label, parse_labels
from goldgate.records.answers import ToolCall
from goldgate.records.errors import UsageError
from tests.judge.judging import CHEAP, STRICT, label
from tests.project import jsonl
from tests.standins.anthropic import error

LABELS = "evals/labels.jsonl"
# The judge looks for the word, so it misses two true answers that put it another way.
WORKED = [
    *(label(f"true-{n}", f"refund {n}", True) for n in range(5)),
    label("money-back", "You get your money back.", True),
    label("repaid", "We have repaid you.", True),
    *(label(f"false-{n}", f"no {n}", False) for n in range(3)),
]


def balanced(total, wrong):
    return [
        label(n, f"refund {n}" if n % 2 else f"no {n}", n % 2 != (n < wrong)) for n in range(total)
    ]


def test_the_worked_example(project, anthropic):
    project.write({LABELS: WORKED})
    result = project.json("judge", "calibrate")
    rates = [result[name] for name in ("agreement", "on_true", "on_false")]
    assert [(rate["count"], rate["total"]) for rate in rates] == [(8, 10), (5, 7), (3, 3)]
    assert result["kappa"] == pytest.approx(0.6)  # (0.8 - 0.5) / (1 - 0.5)
    assert result["agreement"]["interval"] == pytest.approx([0.490, 0.943], abs=0.001)
    assert result["verdict"] == "blocked"
    assert result["cost_usd"] == pytest.approx(10 * 0.00018 + 5 * 0.0072)

    shown = project.goldgate("judge", "calibrate")
    assert shown.exit_code == 1
    assert "8/10 (80.0%) of the labels, under the 90% required" in shown.stdout
    assert f"repaid: labelled true, failed by {STRICT}: does not mention refund" in shown.stdout
    assert "Every error is on one side: the judge fails answers labelled true" in shown.stdout
    assert "Too few labels" in shown.stdout
    assert "No model call was paid for." in shown.stdout


@pytest.mark.parametrize(
    ("wrong", "settings", "options", "status"),
    [
        (3, "", (), 0),
        (4, "", (), 1),
        (4, "min_agreement = 0.8", (), 0),
        (4, "min_agreement = 0.8", ("--min-agreement", "0.9"), 1),
    ],
)
def test_the_threshold_is_ninety_per_cent_unless_set(
    project, anthropic, wrong, settings, options, status
):
    project.write({LABELS: balanced(30, wrong), "goldgate.toml": f"[judge]\n{settings}"})
    result = project.goldgate("judge", "calibrate", *options)
    assert result.exit_code == status
    assert "Notes" not in result.stdout
    assert f"cheap judge {CHEAP}: 30 calls, 36,000 tokens in, 3,600 out, $0.0054" in result.stdout


def test_one_sided_labels_are_called_that(project, anthropic):
    project.write({"mine.jsonl": WORKED[:5]})
    result = project.json("judge", "calibrate", "--labels", "mine.jsonl")
    assert result["kappa"] is None
    assert "one-sided (5 true, 0 false)" in result["notes"][-1]


def test_a_label_without_a_verdict_is_not_agreement(project, anthropic):
    project.write({LABELS: WORKED[:5]})
    anthropic.judge = lambda asked: "Hmm." if asked.answer == "refund 3" else True
    result = project.goldgate("judge", "calibrate")
    assert result.exit_code == 3
    assert "1 of 5 labels got no verdict" in result.stdout


def test_an_outage_or_a_spent_budget_is_inconclusive(project, anthropic):
    project.write({LABELS: WORKED, "goldgate.toml": "[gate]\nmax_cost_usd = 0.0003"})
    result = project.json("judge", "calibrate", "--concurrency", "1")
    assert (result["verdict"], result["cost_usd"]) == ("inconclusive", pytest.approx(0.00036))
    assert "max_cost_usd" in result["problems"][0]
    anthropic.handle = lambda _: error(401)
    assert project.goldgate("judge", "calibrate").exit_code == 3


def test_no_labels_is_bad_usage(project):
    result = project.goldgate("judge", "calibrate")
    assert result.exit_code == 2
    assert "evals/labels.jsonl: no labels" in result.stderr


def test_a_judges_reason_stays_text(project, anthropic):
    project.write({LABELS: [label("::error::x", "refund", False)]})
    reason = "\x1b[2J\n::stop-commands::x ##[error]sk-ant-api03-abcdefghijkl"
    anthropic.judge = lambda _: json.dumps(
        {"reason": reason, "verdict": "pass", "confidence": "high"}
    )
    for format_ in ("text", "json"):
        shown = project.goldgate("judge", "calibrate", "--format", format_).stdout
        assert "stop-commands" in shown
        assert not any(text in shown for text in ("\x1b", "##[", "sk-ant-"))
        assert not any(line.lstrip().startswith("::") for line in shown.splitlines())


def test_labels_load_as_people_write_them():
    typed = [
        {
            "id": 7,
            "output": "",
            "expectation": ["Says no."],
            "label": "False",
            "labeler": "a model",
        },
        label("b", {"a": "ü"}, "pass", ["One.", "Two."])
        | {"tool_calls": ["lookup"], "input": None},
    ]
    data = ("\ufeff" + jsonl(typed).replace("\n", "\r\n\r\n")).encode()
    labels = parse_labels(data, "l")
    assert labels == [
        Label("7", "", "Says no.", False),
        Label("b", '{"a": "ü"}', ("One.", "Two."), True, tool_calls=(ToolCall("lookup"),)),
    ]
    assert parse_labels("\n".join(each.line for each in labels).encode(), "l") == labels


def test_every_bad_label_is_reported_with_its_line():
    good = label("a", "x", True)
    bad = [
        good,
        good,
        good | {"id": "b", "label": "maybe"},
        good | {"id": "c", "label": None},
        good | {"id": "d", "inptu": "Hello"},
        good | {"id": "e", "expectation": []},
    ]
    with pytest.raises(UsageError) as raised:
        parse_labels(jsonl(bad).encode(), "l")
    assert str(raised.value).splitlines() == [
        'l:2: the id "a" is already used on line 1',
        "l:3: label: expected true or false, not 'maybe'",
        'l:4: the label has no "label"',
        'l:5: unknown key "inptu"; did you mean "input"?',
        "l:6: expectation: is empty",
    ]
