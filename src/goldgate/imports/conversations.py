"""The rows of a dataset that are a script, or a goal for a simulated user."""

from collections.abc import Callable

from goldgate.dialects.loose import Data, at, mapping, objects, string, unpack
from goldgate.imports.example import Example
from goldgate.imports.expectations import adk_turn
from goldgate.imports.headings import NOTE, field_for, inputs_among, is_a_conversation, words
from goldgate.imports.user_words import messages_in


def paired_with_turns(row: Data) -> Data:
    """The row, with a list of as many right answers as it has turns shared out among them."""
    turns = unpack(row.get("turns"))
    if not isinstance(turns, list) or objects(turns):
        return row
    for heading in (name for name in row if field_for(name) == "reference"):
        answers = unpack(row[heading])
        if isinstance(answers, list) and len(answers) == len(turns):
            script = [{"input": q, heading: a} for q, a in zip(turns, answers, strict=True)]
            return {name: cell for name, cell in row.items() if name != heading} | {"turns": script}
    return row


def take_conversation(row: Data, example: Example, read_turn: Callable[[Data], Example]) -> bool:
    """Adds the row's conversation to the example. False if it has none."""
    for heading in row.keys() & {"session_input", "sessionInput", "initial_session"}:
        session = dict(mapping(row, heading))
        example.add(heading, {"context": session.pop("state", None)})
        example.note(heading, session)
    if row.keys() >= {"query", "expected_tool_use"}:
        example.add("query", adk_turn(row)[0])
        example.columns += [("expected_tool_use", "must_call"), ("reference", "reference")]
        return True
    heading = next(
        (name for name, cell in row.items() if is_a_conversation(name, unpack(cell))), ""
    )
    if any(row[name] for name in inputs_among(row)):
        return False
    if _take_goal(row, example):
        if heading:  # beside a goal, it only records one way in which the talk may go
            example.note(heading, row[heading])
        return True
    if heading:
        _take_script(heading, objects(unpack(row[heading])), example, read_turn)
    return bool(heading)


def _take_script(
    heading: str, turns: list[Data], example: Example, read_turn: Callable[[Data], Example]
) -> None:
    if len(messages_in(turns)) == len(turns):
        example.asked = turns
        example.columns.append((heading, "input"))
        return
    script = []
    for turn in turns:
        is_adks = at(turn, "userContent", "expected_tool_use") is not None
        fields, rest = adk_turn(turn) if is_adks else ({}, turn)
        said = read_turn(rest)
        said.add(heading, fields)
        notes = said.notes | ({"id": said.fields.pop("id")} if "id" in said.fields else {})
        script.append({"input": said.asked, **said.fields, NOTE: notes})
        example.gaps += said.gaps
        example.readings |= said.readings
        example.columns += [
            (f"{heading}[].{name}", field) for name, field in said.columns if name != heading
        ]
    example.expects = True  # a script is a test, though its checks may be kept elsewhere
    if len(script) == 1:
        example.notes |= script[0].pop(NOTE)
        example.add(heading, script[0])
    else:
        example.add(heading, {"turns": [{k: v for k, v in t.items() if v != {}} for t in script]})


def _take_goal(row: Data, example: Example) -> bool:
    """deepeval's `scenario`, or ADK's `conversation_scenario`."""
    heading = next((name for name in row if words(name).endswith("scenario")), "")
    goal = string(row.get(heading), "conversationPlan")
    if not goal and "expected_outcome" in map(words, row):
        goal = string(row, heading)
    if goal:
        user = {"goal": f"{goal} {string(row, 'userDescription')}".strip()}
        example.add(heading, {"user": user, "input": at(row[heading], "startingPrompt")})
        example.columns += [(name, "user") for name in row if words(name) == "user_description"]
    return bool(goal)
