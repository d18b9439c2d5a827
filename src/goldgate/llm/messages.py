"""What every client takes and gives, in the shape of Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec import Struct

from goldgate.records.answers import Usage
from goldgate.throttle import Unavailable

T = TypeVar("T")

Request = dict[str, Any]  # the arguments of `messages.create`, less the model
Block = dict[str, Any]


class Reply(Struct):
    content: list[Block]
    stop_reason: str | None
    model: str | None
    usage: Usage | None
    room: int | None = None  # how many more such requests the rate limits allow just now
    seconds: float = 0.0

    @property
    def text(self) -> str:
        texts = (block.get("text") for block in self.content if block.get("type") == "text")
        return "".join(text for text in texts if isinstance(text, str))


class Client(Protocol):
    async def send(self, model: str, request: Request) -> Reply:
        """One attempt. Raises Unavailable or one of the exceptions in `faults`."""

    async def close(self) -> None: ...


def cached(text: str) -> Block:
    """A text block that ends the prefix which the service should cache."""
    return {"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}


def decode(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, msgspec.MsgspecError, RecursionError):
        raise Unavailable("the reply is not the API's JSON") from None


def room(headers: Mapping[str, str], needs: Mapping[str, int]) -> int | None:
    """The tightest limit, given how much of what each header counts one request needs."""
    left = [(headers.get(name, ""), need) for name, need in needs.items()]
    return min((int(n) // need for n, need in left if need and n.isdecimal()), default=None)
