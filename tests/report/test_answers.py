from goldgate.records.answers import Answer, ToolCall, Turn
from goldgate.report.answers import transcript

CALLS = (ToolCall("find", {"seat": "4C"}, "free"), ToolCall("move"))


def test_a_conversation_is_told_turn_by_turn_with_results_and_the_end_state():
    turns = (Turn("Move me.", "To 4C?", 1), Turn("Yes.", "Done.", 1))
    steps = transcript(Answer("Done.", CALLS, turns=turns, state={"seat": "4C"}))
    assert [(step.turn, str(step)) for step in steps] == [
        (1, "User: Move me."),
        (1, '→ find {"seat": "4C"}'),
        (1, "  ← free"),
        (1, "Agent: To 4C?"),
        (2, "User: Yes."),
        (2, "→ move"),
        (2, "Agent: Done."),
        (None, 'State: {"seat": "4C"}'),
    ]


def test_a_crash_takes_the_place_of_the_last_reply_only():
    broken = Answer(error="turn 2: boom", turns=(Turn("Hi.", "Hello."), Turn("Bye.")))
    said = [step.text for step in transcript(broken) if step.kind == "agent"]
    assert said == ["Hello.", "(error) turn 2: boom"]
    assert [step.kind for step in transcript(Answer("Hi.", CALLS))] == [
        *("call", "result", "call", "agent")
    ]
