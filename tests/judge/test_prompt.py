"""What the judge is shown of conversations, tools' results and images."""

import base64
import json

import pytest

from goldgate.judge import images
from goldgate.judge.labels import Label, parse_labels
from goldgate.judge.pairwise import prefer
from goldgate.judge.prompt import questions
from goldgate.records.answers import Answer, ToolCall, Turn
from goldgate.records.cases import Expectation, Stimulus
from tests.judge.judging import Bench, item

LOOKUP = ToolCall("lookup", {"id": 7}, "Seat 4C is free.")
MOVE = ToolCall("move", {"seat": "4C"}, "moved")
SCRIPT = Stimulus(turns=("Move me to 4C.", "Yes."))
TURNS = (Turn("Move me to 4C.", "It is free. Shall I?", 1), Turn("Yes.", "You are in 4C.", 1))
TALK = Answer("You are in 4C.", (LOOKUP, MOVE), turns=TURNS)
GROUNDED = Expectation(grounded=True)
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 600).decode()


def test_the_judge_sees_the_whole_conversation_in_order(project, anthropic):
    Bench(project).grade((SCRIPT, Expectation(rubric=('Says "4C".',)), TALK))
    (asked,) = anthropic.judged
    said = [
        "Move me",
        "lookup {",
        "4C is free",
        "Shall I?",
        "Yes.",
        "move {",
        "moved",
        "You are in",
    ]
    places = [asked.text.index(words) for words in said]
    assert places == sorted(places)
    assert "about all that the agent said" in asked.text


def test_a_turns_criterion_sees_nothing_later_and_names_its_turn(project, anthropic):
    expectation = Expectation(turns=(Expectation(rubric=('Says "fee".',)), Expectation()))
    grade = Bench(project).grade((SCRIPT, expectation, TALK))
    assert (grade.status, grade.turn, grade.check) == ("fail", 1, "rubric")
    assert anthropic.judged[0].answer == "It is free. Shall I?"
    assert "You are in" not in anthropic.judged[0].text
    assert "moved" not in anthropic.judged[0].text


def test_all_that_is_shown_is_in_the_key():
    polite = Expectation(rubric=("Is polite.",))
    rude = (Turn("Move me to 4C.", "Go away.", 1), TURNS[1])
    answers = [
        TALK,
        Answer(TALK.output, TALK.tool_calls, turns=rude),
        Answer(TALK.output, (LOOKUP, ToolCall("move", MOVE.args, "failed")), turns=TURNS),
    ]
    keys = [questions(SCRIPT, polite, answer)[0].key for answer in answers]
    keys.append(questions(SCRIPT, Expectation(turns=(Expectation(), polite)), TALK)[0].key)
    assert len(set(keys)) == 4


def test_a_verdict_cached_by_the_first_release_is_still_found(project, anthropic):
    stimulus, expectation, answer = item()
    called = Answer(answer.output, (ToolCall("refund", {"id": 7}),))
    grades = Bench(project).grade_all([item(), (stimulus, expectation, called)])
    assert [grade.judgements[0].key for grade in grades] == ["6d4e91be714fb684", "c4bdfa95a8d79685"]


def test_a_long_result_is_shortened_except_as_a_source(project, anthropic):
    anthropic.judge = lambda _: True
    answer = Answer("It is 42.", (ToolCall("search", {}, "x" * 50_000 + " 42"),))
    bench = Bench(project)
    bench.grade((Stimulus("How many?"), Expectation(rubric=("Is brief.",)), answer))
    bench.grade((Stimulus("How many?"), GROUNDED, answer))
    brief, grounded = (asked.part("result") for asked in anthropic.judged)
    assert brief.endswith("x [30003 more characters]")
    assert grounded == answer.calls[0].result


@pytest.mark.parametrize(
    ("stimulus", "calls", "source"),
    [
        (Stimulus("Free?"), (LOOKUP,), "Seat 4C is free."),
        (Stimulus("Free?", context="4C: vacant"), None, "4C: vacant"),
        (Stimulus("Free?", tool_results={"lookup": "no one"}), (ToolCall("lookup"),), "no one"),
        (Stimulus("Free?"), (), "(none)"),
    ],
)
def test_grounding_is_judged_by_the_sources(project, anthropic, stimulus, calls, source):
    anthropic.judge = lambda asked: source not in asked.text
    grade = Bench(project).grade((stimulus, GROUNDED, Answer("4C is taken.", calls)))
    assert (grade.status, grade.check) == ("fail", "grounded")


@pytest.mark.parametrize("calls", [None, (LOOKUP, ToolCall("move"))])
def test_grounding_in_unseen_sources_is_an_error(project, anthropic, calls):
    grade = Bench(project).grade((Stimulus("Free?"), GROUNDED, Answer("Yes.", calls)))
    assert (grade.status, anthropic.requests) == ("error", [])
    assert '"result"' in grade.reason


def test_unreported_calls_are_not_shown_as_none(project, anthropic):
    Bench(project).grade()
    assert anthropic.judged[0].part("tool_calls").startswith("(unknown")


@pytest.mark.parametrize(
    "written",
    [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
        {"inlineData": {"data": base64.encodebytes(base64.b64decode(PNG)).decode()}},
        f"Here: ![chart](data:image/png;base64,{PNG}) and again {PNG.rstrip('=')}.",
    ],
    ids=["Anthropic", "OpenAI", "wrapped lines", "Markdown, twice"],
)
def test_an_image_is_found_in_any_spelling(written):
    (_, image), text = images.lifted(json.dumps(written))
    assert image["source"] == {"type": "base64", "media_type": "image/png", "data": PNG}
    assert ("[image 1]" in text, len(text) < 200) == (True, True)


def test_other_text_is_no_image():
    text = f"see /9j/index.html, a/9j/{'b' * 60}, UklGR{'A' * 60} and {'QUJD' * 50}"
    assert images.lifted(text) == ([], text)


def test_an_image_reaches_each_provider_as_an_image(project, anthropic, openai, gemini):
    _, expectation, answer = item()
    seen = Answer(answer.output, (ToolCall("screenshot", {}, f"{'x' * 30_000} {PNG}"),))
    for model in ("claude-haiku-5-5", "openai:gpt-5", "gemini:gemini-2.5-flash"):
        grade = Bench(project, cheap=model).grade((Stimulus("Look."), expectation, seen))
        assert (grade.status, grade.graded_by) == ("pass", model)
    assert anthropic.answered[0]["messages"][0]["content"][1]["source"]["data"] == PNG
    assert openai.answered[0]["messages"][1]["content"][1]["image_url"]["url"].endswith(PNG)
    assert gemini.answered[0]["contents"][0]["parts"][1]["inlineData"]["data"] == PNG
    assert PNG[:50] not in anthropic.judged[0].text


def test_two_conversations_with_one_ending_are_still_compared(project, anthropic):
    other = Answer(TALK.output, TALK.tool_calls, turns=(Turn("Move me.", "Why?", 1), TURNS[1]))
    Bench(project).run(lambda judge: prefer(judge, SCRIPT, Expectation(), TALK, other))
    assert {"Why?" in asked.part("first_conversation") for asked in anthropic.judged} == {
        True,
        False,
    }


def test_a_label_keeps_a_conversation_and_its_results():
    label = Label("a", TALK.output, "Is polite.", True, tool_calls=TALK.calls, turns=TURNS)
    noted = json.dumps({"id": "b", "output": "Hi", "expectation": "x", "label": True, "turns": 3})
    kept, other = parse_labels(f"{label.line}\n{noted}".encode(), "labels.jsonl")
    assert (kept, other.turns) == (label, ())
