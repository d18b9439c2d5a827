"""Filling an answer in with what the relay saw. What the agent reported itself comes first."""

from collections.abc import Sequence
from itertools import chain, pairwise

from msgspec import UNSET
from msgspec.structs import replace

from goldgate.dialects.messages import Message, calls_with_results
from goldgate.records.answers import Answer, ToolCall, Usage
from goldgate.relay.tape import Exchange, Tape


def with_observed(answer: Answer, tape: Tape) -> Answer:
    """Return the answer with its model calls, and the model, cost and tool calls that they show."""
    own = [exchange for exchange in tape.exchanges if exchange.asker == "agent"]
    ended = [exchange.call for exchange in own if exchange.call and not exchange.call.error]
    paid = [exchange.call for exchange in own if exchange.call and exchange.call.usage]
    if any(call.billed and not call.usage for call in ended):
        paid = []  # a part of the cost is only estimated, and the rest must not pass for all of it
    spoken = [exchange for exchange in own if exchange.message]
    costs = [call.cost_usd for call in paid]
    models = [exchange.call.model for exchange in spoken if exchange.call and exchange.call.model]
    answer = replace(
        answer,
        model_calls=tuple(exchange.call for exchange in tape.exchanges if exchange.call),
        model=answer.model or next(reversed(models), None),
        usage=answer.usage or Usage.total(call.usage for call in paid),
        cost_usd=sum(filter(None, costs)) if costs and None not in costs else answer.cost_usd,
        error=answer.error or _outage(tape),
        was_held=any(exchange.was_delayed for exchange in tape.exchanges),
    )
    seen = _tool_calls(tape)
    if answer.tool_calls is not None and not answer.calls_deduced:
        return replace(answer, tool_calls=_merged(answer.tool_calls, seen, is_whole=True))
    # With no tools on offer, calls may yet be parsed out of text, or made by the agent's own code.
    shows_calls = seen or any(exchange.offers_tools for exchange in own)
    if not shows_calls or any(map(_is_unreadable, own)):
        return answer
    if not answer.turns:
        return replace(answer, tool_calls=_merged(answer.tool_calls, seen))
    ends = [len(_tool_calls(tape, end)) for end in (0, *tape.turn_ends)]
    by_turn = [
        _merged(answer.of_turn(index).tool_calls, seen[start:end])
        for index, (start, end) in enumerate(pairwise(ends))
    ]
    turns = (replace(t, calls=len(made)) for t, made in zip(answer.turns, by_turn, strict=True))
    return replace(answer, tool_calls=tuple(chain(*by_turn)), turns=tuple(turns))


def _is_unreadable(exchange: Exchange) -> bool:
    """Return whether the call may hold tool calls that goldgate cannot read.

    That is a WebSocket, or a model that was offered tools and answered in an unknown format.
    """
    if exchange.is_websocket:
        return True
    is_answered = (
        exchange.call and not exchange.call.error and "token" not in exchange.request.route.lower()
    )
    return bool(is_answered and not exchange.message and exchange.offers_tools)


def _tool_calls(tape: Tape, end: int | None = None) -> tuple[ToolCall, ...]:
    """Return the tool calls in the tape's exchanges, or in the first `end` of them."""
    messages: list[Message] = []
    for exchange in tape.exchanges[:end]:
        if exchange.asker == "agent":
            results = exchange.tool_results
            failed = [r._replace(failed=True) if r.id in tape.failed_tools else r for r in results]
            messages.append(Message(results=failed))
            messages += [exchange.message] if exchange.message else []
    return calls_with_results(messages)


def _merged(
    listed: Sequence[ToolCall] | None, seen: Sequence[ToolCall], *, is_whole: bool = False
) -> tuple[ToolCall, ...]:
    """Return the agent's `listed` calls with the results that were `seen`, and the other seen
    calls.

    A framework's messages leave out a sub-agent's calls, and a node's that it does not keep. If the
    list `is_whole`, no call is added.
    """
    own, calls, unmatched = list(listed or ()), list(seen), dict(enumerate(seen))
    left = dict(enumerate(own))
    for by_name in (False, True):  # a framework may have filled in an argument's default
        for index, call in list(left.items()):
            alike = (at for at, each in unmatched.items() if each.name == call.name)
            if (
                at := next((a for a in alike if by_name or seen[a].args == call.args), None)
            ) is not None:
                result = seen[at].result if call.result is UNSET else call.result
                own[index] = calls[at] = replace(
                    call, result=result, failed=call.failed or seen[at].failed
                )
                del unmatched[at], left[index]
    return tuple(own if is_whole else (*calls, *left.values()))


def _outage(tape: Tape) -> str | None:
    """Return the error of a call that ended a turn with no reply. What follows is no answer."""
    for number, (start, end) in enumerate(
        pairwise((0, *(tape.turn_ends or [len(tape.exchanges)]))), 1
    ):
        last = [exchange for exchange in tape.exchanges[start:end] if exchange.asker == "agent"][
            -1:
        ]
        if last and last[0].is_outage and last[0].call:
            turn = f"turn {number}: " if tape.turn_ends else ""
            return f"{turn}the model gave no reply ({last[0].call.error})"
    return None
