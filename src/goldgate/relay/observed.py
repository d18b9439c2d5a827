"""Filling an answer in with what the relay saw. What the agent reported itself comes first."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise

from msgspec import UNSET
from msgspec.structs import replace

from goldgate.dialects.pydantic_ai import OUTPUT_TOOL
from goldgate.dialects.said import Said, paired
from goldgate.records.answers import Answer, ModelCall, ToolCall, Usage
from goldgate.relay.steps import Step
from goldgate.relay.stored_replies import ELSEWHERE
from goldgate.relay.tape import Tape


def with_observed(answer: Answer, tape: Tape) -> Answer:
    steps = _in_order(tape)
    calls = _records(steps)
    own = [step for step in steps if step.asker == "agent"]
    paid = [call for call in calls if call.asker == "agent"]
    spoken = [step for step in own if step.said and step.call]
    costs = [call.cost_usd for call in paid if call.usage]
    models = [step.call.model for step in spoken if step.call and step.call.model]
    served = [step.call for step in own if step.call and not step.is_live]
    answer = replace(
        answer,
        model_calls=calls,
        model=answer.model or next(reversed(models), None),
        usage=answer.usage or Usage.total(call.usage for call in paid),
        cost_usd=sum(filter(None, costs)) if costs and None not in costs else answer.cost_usd,
        seconds=round(answer.seconds + sum(call.seconds - call.alongside for call in served), 3),
        error=answer.error or _failure(tape),
    )
    seen = _tool_calls(own)
    if answer.tool_calls is not None and not answer.calls_deduced:
        return replace(answer, tool_calls=_with_results(answer.tool_calls, seen))
    # With no tools on offer, calls may yet be parsed out of text, or made by the agent's own code.
    shows_calls = seen or any(step.sent.asked.tools for step in spoken)
    if not shows_calls or tape.blind or any(map(_is_unreadable, own)):
        return answer
    if not answer.turns:
        return replace(answer, tool_calls=_merged(answer.tool_calls, seen))
    ends = [len(_tool_calls(tape.steps[:end])) for end in (0, *tape.turn_ends)]
    by_turn = [
        _merged(answer.of_turn(index).tool_calls, seen[start:end])
        for index, (start, end) in enumerate(pairwise(ends))
    ]
    turns = (replace(t, calls=len(made)) for t, made in zip(answer.turns, by_turn, strict=True))
    return replace(answer, tool_calls=tuple(chain(*by_turn)), turns=tuple(turns))


def _is_unreadable(step: Step) -> bool:
    """A model was offered tools, and answered in a dialect that goldgate does not know."""
    only_counts = "token" in step.sent.route.lower()
    return bool(step.call and not step.said and step.sent.asked.tools and not only_counts)


def _in_order(tape: Tape) -> list[Step]:
    """Calls that ran side by side arrive in any order, so a replay puts them as they were."""
    places = [step.place for step in tape.steps if step.place]
    if len(places) < len(tape.steps) or len({number for number, _ in places}) != 1:
        return tape.steps
    if ELSEWHERE in places:
        return tape.steps
    recorded = tape.recordings.calls[places[0][0]]
    groups = list(accumulate(not call.alongside for call in recorded))
    if any(groups[one[1]] > groups[other[1]] for one, other in pairwise(places)):
        return tape.steps  # the agent really does things in another order
    return sorted(tape.steps, key=lambda step: step.place or (0, 0))


def _records(steps: Sequence[Step]) -> tuple[ModelCall, ...]:
    records, busy_until = [], 0.0
    for step in steps:
        if (call := step.call) and step.is_live and step.ended:
            shared = min(busy_until, step.ended) - step.began
            call = replace(call, alongside=max(round(shared, 3), 0.001) if shared > 0 else 0.0)
            busy_until = max(busy_until, step.ended)
        records += [call] if call else []
    return tuple(records)


def _tool_calls(steps: Sequence[Step]) -> tuple[ToolCall, ...]:
    messages: list[Said] = []
    for step in steps:
        if step.asker == "agent":
            latest = step.sent.asked.latest
            messages.append(Said(results=[each for said in latest for each in said.results]))
            messages += [step.said] if step.said and step.call else []
    return paired(messages)


def _with_results(reported: Sequence[ToolCall], seen: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    left, filled = list(seen), []
    for call in reported:
        same = next(
            (each for each in left if (each.name, each.args) == (call.name, call.args)), None
        )
        if same:
            left.remove(same)
        filled.append(same if same and call.result is UNSET else call)
    return tuple(filled)


def _merged(listed: Sequence[ToolCall] | None, seen: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    """A framework's messages leave out a sub-agent's calls, and a node's that it does not keep."""
    if listed is None:
        return tuple(seen)
    calls, left = [call for call in seen if not call.name.startswith(OUTPUT_TOOL)], list(listed)
    places = dict(enumerate(calls))
    for by_name in (False, True):  # a framework may have filled in an argument's default
        for call in list(left):
            alike = (at for at, each in places.items() if each.name == call.name)
            at = next((at for at in alike if by_name or places[at].args == call.args), None)
            if at is not None:
                result = places.pop(at).result
                calls[at] = replace(call, result=result) if call.result is UNSET else call
                left.remove(call)
    return (*calls, *left)


def _failure(tape: Tape) -> str | None:
    """An agent may catch its model's errors and apologise, in a trial or in one turn of it."""
    if not tape.turn_ends:
        return _unanswered(tape.steps)
    for number, (start, end) in enumerate(pairwise((0, *tape.turn_ends)), 1):
        if failure := _unanswered(tape.steps[start:end]):
            return f"turn {number}: {failure}"
    return None


def _unanswered(steps: Sequence[Step]) -> str | None:
    posts = [s for s in steps if s.asker == "agent" and s.sent.route.startswith("POST")]
    chats = [step for step in posts if step.sent.asked.messages and (step.said or not step.call)]
    if not (asked := chats or posts) or (last := asked[-1]).call:
        return None
    if not any(step.call for step in asked):
        return f"every model call failed ({last.failure})"
    if any(said.calls or said.results for said in last.sent.asked.messages):
        return f"the model never answered after its tool call ({last.failure})"
    return None
