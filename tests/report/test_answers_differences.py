"""Where two answers first differ, as the comment shows it."""

import pytest

from goldgate.records.answers import Answer, ToolCall, Turn
from goldgate.records.report import Place
from goldgate.report.answers import marked
from goldgate.report.links import Links
from goldgate.report.markdown import comment
from tests.report.samples import check, regressed


def shown(base, head, **fields):
    text = comment(check(regressed("a", base_answer=base, head_answer=head, **fields)))
    return [line[2:] for line in text.partition("<details>")[0].split("\n") if line[:1] == ">"]


def talk(*replies):
    return Answer(replies[-1], (), turns=tuple(Turn("Go on.", each) for each in replies))


@pytest.mark.parametrize(
    ("base", "head", "before", "after"),
    [
        (
            Answer("It takes five days, at most."),
            Answer("It takes ten days, at most."),
            "It takes <del>five</del> days, at most.",
            "It takes <ins>ten</ins> days, at most.",
        ),
        (Answer("需要五天"), Answer("需要十天"), "需要<del>五</del>天", "需要<ins>十</ins>天"),
        (
            Answer("a", (ToolCall("find", {}, "x"), ToolCall("pay", {"sum": 1}))),
            Answer("b", (ToolCall("find", {}, "y"), ToolCall("pay", {"sum": 2}))),
            'calls `pay {"sum":` <del>`1}`</del>',
            'calls `pay {"sum":` <ins>`2}`</ins>',
        ),
        (Answer("a", (ToolCall("find"),)), Answer("b", None), "<del>a</del>", "<ins>b</ins>"),
    ],
)
def test_the_changed_words_of_the_first_step_that_differs_are_marked(base, head, before, after):
    assert shown(base, head) == [f"**Before:** {before}<br>**After:** {after}"]


def test_a_conversation_names_the_turn_where_it_parts_and_the_one_where_it_fails():
    first, failed = shown(talk("Hi.", "So.", "Done."), talk("Hi.", "Well.", "No."), turn=3)
    assert first.startswith("**Turn 2**, asked: Go on.<br>**Before:** <del>So.</del>")
    assert failed.startswith(
        "**Turn 3, where it fails**, asked: Go on.<br>**Before:** <del>Done.</del>"
    )


def test_a_change_deep_in_a_long_answer_is_found():
    [line] = shown(*(Answer("word " * 9000 + each + " more" * 9000) for each in ("yes", "no")))
    assert "word <del>yes</del> more" in line and len(line) < 1000


def test_marking_loses_no_text():
    texts = " a  b\nc " + "x y " * 500, "a B\n\nc\t" + "y z " * 700
    assert tuple("".join(words.text for words in side) for side in marked(*texts)) == texts


def test_sixty_cases_that_break_alike_are_told_as_one():
    answers = {"base_answer": Answer("Five days."), "head_answer": Answer("Soon.")}
    text = comment(check(*(regressed(f"c{n}", **answers) for n in range(60))))
    assert (text.count("Five days."), text.count("tool not called")) == (1, 1)
    assert [text.count(f"`c{n}`") for n in range(60)] == [1] * 60


@pytest.mark.parametrize(
    ("place", "words", "anchor"),
    [
        (Place("p", 3, 5), "`p` lines 3 to 5", "R3-R5"),
        (Place("p", 3, removed=(4, 4)), "`p` line 4 of the base (removed)", "L4"),
        (Place("p", None), "`p`", ""),
    ],
)
def test_the_blamed_lines_link_to_the_diff(place, words, anchor):
    file = "148de9c5a7a44d19e56cd9ae1a554bf67847afb0c58f6e12fa29ac7ddfca9940"  # SHA-256 of "p"
    text = comment(check(regressed("a", cause=(place,))), links=Links(diff="/files"))
    assert f"Cause: [{words}](/files#diff-{file}{anchor})." in text
