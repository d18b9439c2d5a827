"""In every format, a conversation's answer stands beside the question of its own turn."""

import re

import pytest

from goldgate.records.answers import Answer, ToolCall, Turn
from goldgate.report.answers import answer_text, exchange, main_differences
from goldgate.report.junit import as_junit
from goldgate.report.markdown import comment
from goldgate.report.page import as_html
from goldgate.report.terminal import show
from tests.report.samples import blocked, regressed


def talk(question, reply, **fields):
    return Answer(reply, turns=(Turn("Hi", "Hello!"), Turn(question, reply)), **fields)


def two_turns(base, head):
    return regressed("a", question="Hi", base_answer=base, head_answer=head, turn=2)


CAPITAL = two_turns(talk("Capital?", "Rome"), talk("Capital?", "Milan"))


@pytest.mark.parametrize("render", [comment, as_junit, as_html, show])
def test_the_last_question_before_an_answer_is_its_own(render, capsys):
    text = render(blocked(cases=[CAPITAL])) or capsys.readouterr().out
    said = " ".join(re.findall(r"\b(?:Hi|Capital|Rome|Milan)\b", text))
    assert "Capital Rome" in said
    assert not re.search("Hi (Rome|Milan)", said)


def test_each_side_has_its_own_questions_and_calls_and_the_last_turn_has_the_error():
    base = Answer("Done", (ToolCall("pay"),), turns=(Turn("Hi", "Who?"), Turn("Ann", "Done", 1)))
    head = talk("Pay me", "", error="turn 2: boom")
    assert exchange("a", two_turns(base, head)).lines(400) == [
        "Before  User: Hi",
        "        Agent: Who?",
        "        User: Ann",
        "        → pay {}",
        "        Agent: Done",
        "After   User: Hi",
        "        Agent: Hello!",
        "        User: Pay me",
        "        Agent: (error) turn 2: boom",
    ]


def test_a_turn_at_which_the_sides_were_asked_different_things_names_no_question():
    text = comment(blocked(cases=[two_turns(talk("Italy?", "Rome"), talk("France?", "Paris"))]))
    assert "the user says: <del>Italy?</del>" in text and "asked:" not in text


def test_a_call_of_a_later_turn_is_not_shown_under_an_earlier_one():
    base = Answer("b", (ToolCall("find"),), turns=(Turn("1", "a", 1), Turn("2", "b")))
    head = Answer("b", (ToolCall("pay"),), turns=(Turn("1", "a"), Turn("2", "b", 1)))
    [found] = main_differences(base, head)
    assert (found.turn, found.before[-1].text, found.after[0].text) == (1, "find", "(nothing more)")


def test_a_trial_that_was_cut_short_has_no_answer():
    assert answer_text(Answer(whole=False, id="")) == "(no answer)"
    assert answer_text(Answer(whole=False)) == "(text not stored)"
