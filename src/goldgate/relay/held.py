"""Going live in a conversation that the provider holds, after replies that it did not just give.

The provider may have forgotten those replies, or let each be continued only once. So the request
is sent with the history that it refers to written out.
"""

from collections.abc import Sequence
from typing import Any

from goldgate.dialects.loose import Data, objects, string, unpack
from goldgate.relay.sent import Sent
from goldgate.relay.steps import Step

_SHORTEST_ID = 6
_SET_AT_CREATION = ("system", "tools")


def unfolded(sent: Sent, body: Data, steps: Sequence[Step]) -> Data | None:
    """The body to send in place of `body`, or None if that leans on no replayed reply."""
    chain = _chain(sent, steps)
    if chain and chain[-1].is_live:
        chain = []
    if "messages" in body:
        return _anthropic(body, chain) if chain else None
    replayed = [step for step in steps if not step.is_live]
    stored = {string(item, "id"): item for step in replayed for item in _output(step)}
    stored.pop("", None)
    items = [each for step in chain for each in (*_input(step.sent.body), *_output(step))]
    items += _input(body)
    if not chain and not any(string(item, "id") in stored for item in items):
        return None
    if chain:
        body = {key: value for key, value in body.items() if key != "previous_response_id"}
        if earlier := chain[0].sent.asked.continues:
            body["previous_response_id"] = earlier
    return body | {"input": [each for item in items for each in _written_out(item, stored)]}


def leans_on_replay(sent: Sent, steps: Sequence[Step]) -> bool:
    """Whether it names something else that a replayed call made: a file, a container, a thread."""
    for step in steps:
        if step.call and not step.is_live and not step.call.binary:
            if step.said:
                made = string(step.said.body, "container.id")
            else:
                made = string(unpack(step.call.reply), "id", "file.name", "name")
                made = made if step.sent.route.startswith("POST") else ""
            if len(made) >= _SHORTEST_ID and made in sent.canonical:
                return True
    return False


def _chain(sent: Sent, steps: Sequence[Step]) -> list[Step]:
    """The calls that this one continues, oldest first."""
    by_id = {step.said.id: step for step in steps if step.call and step.said and step.said.id}
    chain: list[Step] = []
    while step := by_id.pop(sent.asked.continues or "", None):
        chain.insert(0, step)
        sent = step.sent
    return chain


def _anthropic(body: Data, chain: list[Step]) -> Data:
    first, history = chain[0].sent.body, []
    for step in chain:
        assert step.said
        history += objects(step.sent.body.get("messages"))
        history.append({"role": "assistant", "content": step.said.body["content"]})
    fixed = {key: first[key] for key in _SET_AT_CREATION if key in first}
    messages = history + objects(body["messages"])
    return fixed | body | {"messages": messages, "thread": first.get("thread", {"type": "create"})}


def _input(body: Data) -> list[Data]:
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)


def _output(step: Step) -> list[Data]:
    return objects(step.said.body.get("output")) if step.said and step.said.body else []


def _written_out(item: Data, stored: dict[str, Any]) -> list[Data]:
    if string(item, "id") not in stored:
        return [item]
    item = stored[item["id"]] if item.get("type", "item_reference") == "item_reference" else item
    if item.get("type") == "reasoning":  # without its content, only the provider could look it up
        return [item] if item.get("encrypted_content") else []
    if item.get("type") in ("message", "function_call", "custom_tool_call"):
        return [{key: value for key, value in item.items() if key != "id"}]
    return [item]
