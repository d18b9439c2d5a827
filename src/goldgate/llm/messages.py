"""What every client takes and gives. A request has the shape of Anthropic's Messages API."""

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

MADE_UP_ID = "goldgate_call_"  # and a number, for a call that came without an id


class Reply(Struct):
    body: str  # as it came
    message: Message
    headers: dict[str, str] = field(default_factory=dict)  # with lower-case names
    seconds: float = 0.0
    bill: Bill | None = None  # None if it was replayed

    @classmethod
    def read(cls, body: str | bytes, headers: Mapping[str, str] | None = None) -> "Reply":
        """Raises Unavailable if it is not a model's reply."""
        text = body if isinstance(body, str) else body.decode(errors="replace")
        said = read_reply(text)
        if said is None or said.error:
            raise Unavailable((said and said.error) or "the reply is not the API's JSON")
        return cls(text, said, {name.lower(): value for name, value in (headers or {}).items()})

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
        """For the next request. Every provider wants its thinking back unchanged.

        Where that is not in Anthropic's blocks, the message has the whole reply as `original`.
        """
        if isinstance(content := self.message.body.get("content"), list):
            return {"role": "assistant", "content": content}
        blocks: list[Block] = [text_block(self.text)] if self.text else []
        for number, (id_, tool) in enumerate(self.message.calls):
            id_ = id_ or f"{MADE_UP_ID}{number}"
            blocks.append({"type": "tool_use", "id": id_, "name": tool.name, "input": tool.args})
        return {"role": "assistant", "content": blocks, "original": self.message.body}


class ModelClient(Protocol):
    async def send(self, model: str, request: Request) -> Reply:
        """One attempt. Raises Unavailable or one of the exceptions in `faults`."""

    async def close(self) -> None: ...


class BatchClient(ModelClient, Protocol):
    async def submit_batch(self, model: str, requests: Mapping[str, Request]) -> str: ...

    async def batch_has_ended(self, batch: str) -> bool: ...

    async def batch_replies(self, batch: str) -> dict[str, Reply]:
        """The entries that succeeded. Errored, cancelled and expired ones are not billed."""


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def cached(text: str) -> Block:
    """A text block that ends the prefix which the service should cache."""
    return text_block(text) | {"cache_control": {"type": "ephemeral"}}


def blocks_of(content: Any) -> list[Block]:
    """A message's `content` or a `system`, which may be text, blocks or other data."""
    if isinstance(content, list) and all(isinstance(b, dict) and "type" in b for b in content):
        return content
    return [] if content is None else [text_block(as_text(content))]


def text_in(content: Any) -> str:
    return "\n\n".join(b.get("text", "") for b in blocks_of(content) if b["type"] == "text")


def schema_in(request: Request) -> dict[str, Any] | None:
    """The JSON Schema that the reply must keep to."""
    schema: dict[str, Any] | None = request.get("output_config", {}).get("format", {}).get("schema")
    return schema
