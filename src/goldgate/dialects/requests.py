"""Reading a request to a model, in any provider's format."""

from typing import Any

from msgspec import Struct

from goldgate.dialects.loose import Data, at, mapping, objects, string
from goldgate.dialects.messages import Message, read_messages, read_parts, role_of

_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction")
_MESSAGES = ("messages", "input", "contents")
_CONTINUES = ("previous_response_id", "previous_interaction_id", "thread.previous_message_id")


class ModelRequest(Struct, frozen=True):
    model: str | None  # Gemini's and Bedrock's is in the path
    system: str
    tools: dict[str, Data]  # each definition as it was sent, by name
    messages: list[Message]  # without the system prompt
    options: Data  # every other key of the body
    continues: str | None  # the id of the reply whose conversation the server holds

    @property
    def latest(self) -> list[Message]:
        """The messages since the model last spoke."""
        spoke = (at + 1 for at, message in enumerate(self.messages) if message.role == "assistant")
        return self.messages[max(spoke, default=0) :]


def read_request(body: Any) -> ModelRequest:
    """Return the parts of a request's body. Whatever is missing or malformed is left empty."""
    body = body if isinstance(body, dict) else {}
    given = at(body, *_MESSAGES)
    if isinstance(given, str):
        given = [{"content": given}]
    listed = list(map(_with_role, objects([given] if isinstance(given, dict) else given)))
    messages, system = read_messages(listed), at(body, *_SYSTEM)
    prompts = [read_parts(at(system, "parts") or system, "system")]
    prompts += [message for message in messages if message.role == "system"]
    named = {"model", "tools", *_SYSTEM, *_MESSAGES}
    return ModelRequest(
        model=string(body, "model") or None,
        system="\n".join(prompt.text for prompt in prompts if prompt.text),
        tools=_tools(body),
        messages=[message for message in messages if message.role != "system"],
        options={key: value for key, value in body.items() if key not in named},
        continues=string(body, *_CONTINUES) or None,
    )


def _with_role(item: Data) -> Data:
    """Return the item as a user's message, if it is a message or a text that has no role."""
    # Gemini lets a user's message go without a role, and a user's text without a message.
    if role_of(item) or item.get("type") not in (None, "text"):
        return item
    return {"content": [item], **item, "role": "user"}


def _tools(body: Data) -> dict[str, Data]:
    tools = {}
    for entry in objects(at(body, "tools", "toolConfig.tools", "functions")):
        declared = objects(at(entry, "functionDeclarations"))
        for tool in declared or [mapping(entry, "function", "custom", "toolSpec") or entry]:
            tools[string(tool, "name", "type") or next(iter(tool), "")] = tool
    return tools
