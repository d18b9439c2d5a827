"""What a function returned, as a reply. Where that takes waiting, an awaitable of the reply."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from typing import Any

from . import frameworks
from .plain_data import plain

# As many cannot fit in a reply, and a stream that never ends would fill the memory.
_MOST_CHUNKS = 1_000_000


def of_function(value: Any) -> Any:
    if inspect.isawaitable(value):
        return _then(value, of_function)
    return {"value": plain(value)}


def of_agent(value: Any) -> Any:
    value = frameworks.unwrapped(value)
    if inspect.isawaitable(value):
        return _then(value, of_agent)
    if hasattr(value, "status_code") and hasattr(value, "media_type"):
        return _of_response(value)
    if isinstance(value, Iterator):
        return _of_chunks([*itertools.islice(value, _MOST_CHUNKS)])
    if isinstance(value, AsyncIterable):
        return _then(_collected(value), _of_chunks)
    return {"value": plain(value)}


def _of_chunks(chunks: list[Any]) -> dict[str, Any]:
    if len(chunks) == _MOST_CHUNKS:
        return {"too_long": True}
    if chunks and all(isinstance(chunk, bytes) for chunk in chunks):
        chunks = [b"".join(chunks)]  # a character may lie across two
    return {"chunks": plain(chunks)}


async def _of_response(response: Any) -> dict[str, Any]:
    """Starlette's, as a FastAPI route returns it."""
    is_stream = hasattr(response, "body_iterator")
    chunks = await _collected(response.body_iterator) if is_stream else [response.body]
    body = b"".join(each.encode() if isinstance(each, str) else each for each in chunks)
    text = body.decode(response.charset, errors="replace")
    if response.status_code >= 300:
        busy = response.status_code in (429, 529)
        return {"error": f"HTTP {response.status_code}: {text}", "busy": busy}
    return {"body": text, "content_type": response.media_type or "text/plain"}


async def _collected(stream: AsyncIterable[Any]) -> list[Any]:
    chunks = []
    async for chunk in stream:
        chunks.append(chunk)
        if len(chunks) == _MOST_CHUNKS:
            break
    return chunks


async def _then(awaitable: Awaitable[Any], read: Callable[[Any], Any]) -> Any:
    reply = read(await awaitable)
    return await reply if inspect.isawaitable(reply) else reply
