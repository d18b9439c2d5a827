"""The requests and replies of every provider's client. A request has the shape of Anthropic's."""

from collections.abc import Mapping
from typing import Any, Protocol

from msgspec import Struct, field

from goldgate.dialects.messages import Message
from goldgate.dialects.model_replies import read_reply
from goldgate.llm.ledger import Bill
from goldgate.records.answers import Usage
from goldgate.records.cases import as_text
from goldgate.throttle import Unavailable

# The arguments of `messages.create`, less the model. Its `options` are the user's, in the
# provider's own spelling.
Request = dict[str, Any]
Block = dict[str, Any]

MADE_UP_ID = "goldgate_call_"  # followed by a number, for a call that came without an id


class Reply(Struct):
    body: str  # as it came
    message: Message
    headers: dict[str, str] = field(default_factory=dict)  # with lower-case names
    seconds: float = 0.0
    bill: Bill | None = None  # None if it was replayed

    @classmethod
    def read(cls, body: str | bytes, headers: Mapping[str, str] | None = None) -> "Reply":
        """Parse a reply in any provider's format. Raises Unavailable if it is none, or an error."""
        text = body if isinstance(body, str) else body.decode(errors="replace")
        message = read_reply(text)
        if message is None or message.error:
            raise Unavailable((message and message.error) or "the reply is not the API's JSON")
        lowered = {name.lower(): value for name, value in (headers or {}).items()}
        return cls(text, message, lowered)

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def stop_reason(self) -> str | None:
        return self.message.stop_reason

    @property
    def model(self) -> str | None:
        return self.message.model

    @property
    def usage(self) -> Usage | None:
        return self.message.usage

    def as_message(self) -> dict[str, Any]:
        """Return the reply as an assistant's message, to append to the next request.

        A reply in another format than Anthropic's is also kept whole, under `original`.
        """
        # Every provider wants its thinking back unchanged.
        if isinstance(content := self.message.body.get("content"), list):
            return {"role": "assistant", "content": content}
        blocks: list[Block] = [text_block(self.text)] if self.text else []
        for number, (id_, tool) in enumerate(self.message.calls):
            id_ = id_ or f"{MADE_UP_ID}{number}"
            blocks.append({"type": "tool_use", "id": id_, "name": tool.name, "input": tool.args})
        return {"role": "assistant", "content": blocks, "original": self.message.body}


class ModelClient(Protocol):
    async def send(self, model: str, request: Request) -> Reply:
        """Make one attempt. Raises Unavailable or one of the exceptions in `faults`."""

    async def close(self) -> None: ...


class BatchClient(ModelClient, Protocol):
    async def submit_batch(self, model: str, requests: Mapping[str, Request]) -> str: ...

    async def batch_has_ended(self, batch: str) -> bool: ...

    async def batch_replies(self, batch: str) -> dict[str, Reply]:
        """Return the replies of the entries that succeeded, which alone are billed, by key."""


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def cached(text: str) -> Block:
    """Return a text block with a cache mark, so that the service caches the prompt up to it."""
    return text_block(text) | {"cache_control": {"type": "ephemeral"}}


def blocks_of(content: Any) -> list[Block]:
    """Return a message's `content`, or a `system`, as blocks. Anything else makes a text block."""
    if isinstance(content, list) and all(isinstance(b, dict) and "type" in b for b in content):
        return content
    return [] if content is None else [text_block(as_text(content))]


def text_in(content: Any) -> str:
    """Return the text of a message's `content`, or of a `system`."""
    return "\n\n".join(b.get("text", "") for b in blocks_of(content) if b["type"] == "text")


def schema_in(request: Request) -> dict[str, Any] | None:
    """Return the JSON Schema that the reply must keep to, if the request has one."""
    schema: dict[str, Any] | None = request.get("output_config", {}).get("format", {}).get("schema")
    return schema
