"""What an endpoint sent back, as an answer or a fault."""

import codecs
import contextlib
import re
from typing import Any

import aiohttp
from msgspec.structs import replace

from goldgate.agents.logs import Log, shortened
from goldgate.agents.processes import Crash
from goldgate.agents.replies import answer_of, answer_of_body, read_limited
from goldgate.dialects import frames
from goldgate.dialects.agent_replies import events_in
from goldgate.dialects.loose import Data, objects, parse, string
from goldgate.dialects.messages import error_in
from goldgate.llm.faults import says_request_too_large
from goldgate.records.answers import Answer
from goldgate.records.errors import Quoting, ServiceDown
from goldgate.throttle import Busy, Unavailable

_WEB_PAGE = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)
_SIGN_IN = "; check its `headers`, or sign in with a `before` that returns headers or cookies"


async def text_of(response: aiohttp.ClientResponse) -> str:
    return await read_limited(response.content.read, _encoding(response))


def answer_in(
    response: aiohttp.ClientResponse, text: str, path: str | None, log: Log, *, is_signed_in: bool
) -> Answer:
    try:
        _check_let_in(response, text, is_signed_in)
        _check_status(response, text)
        if _WEB_PAGE.match(text):
            raise Unavailable("it sent a web page in place of an answer")
        kind = response.content_type
        return _at_path(path, text, kind) if path else answer_of_body(text, kind)
    except Crash:
        log.add(f"HTTP {response.status}\n{text}\n")
        raise


def _encoding(response: aiohttp.ClientResponse) -> str:
    with contextlib.suppress(LookupError):
        if (name := codecs.lookup(response.charset or "utf-8").name) != "utf-8":
            return name
    return "utf-8-sig"


def _check_let_in(response: aiohttp.ClientResponse, text: str, is_signed_in: bool) -> None:
    """Raises for a refusal, and for a redirect to what is meant for a browser.

    That is ServiceDown, unless the trial has signed in: a server that refuses the credential
    which it has just issued is at fault itself, and a pull request can cause that.
    """
    fault, advice = (
        (Crash, ", although `before` signed in") if is_signed_in else (ServiceDown, _SIGN_IN)
    )
    asked, reached = (response.history or [response])[0].url, response.url
    is_elsewhere = (asked.host, asked.path.rstrip("/")) != (reached.host, reached.path.rstrip("/"))
    is_page = response.status in (401, 403, 405) or (response.ok and _WEB_PAGE.match(text))
    if is_elsewhere and is_page:
        # Not its query, which may hold a token.
        place = shortened(("" if reached.host == asked.host else str(reached.host)) + reached.path)
        raise fault(
            Quoting("the agent redirected to what looks like a sign-in page", f" ({place})", advice)
        )
    if response.status == 401:
        raise fault(f"the agent refused the request (HTTP 401){advice}")


def _check_status(response: aiohttp.ClientResponse, text: str) -> None:
    status = f"HTTP {response.status}"
    if response.status in (429, 529) and not says_request_too_large(text):
        raise Busy(status, response.headers)
    if response.status in (408, 502, 503, 504):
        raise Unavailable(status)
    if response.status >= 300:
        said = "" if _WEB_PAGE.match(text) else " ".join(shortened(text).split())
        raise Crash(f"{status}: {said}" if said else status)


def _at_path(path: str, text: str, content_type: str) -> Answer:
    """The text is where `reply` says. Calls, usage and revision may still stand beside it."""
    found = _search(path, text, content_type)
    if found is None:
        raise Crash(f"`reply` finds nothing at {path} in: {' '.join(shortened(text).split())}")
    answer, whole = answer_of(found), Answer()
    with contextlib.suppress(Crash):
        whole = answer_of_body(text, content_type)
    answer = replace(answer, lacks_args=answer.lacks_args or whole.lacks_args)
    beside = ("tool_calls", "model", "usage", "revision")
    return replace(answer, **{k: getattr(whole, k) for k in beside if getattr(answer, k) is None})


def _search(path: str, text: str, content_type: str) -> Any:
    """In a stream, the path is tried on each event, and the texts that it finds are joined."""
    if content_type == "text/event-stream" or frames.is_sse(text):
        events: list[Any] | None = frames.sse_events(text)
    else:
        try:
            return _at(path, parse(text))
        except ValueError:
            events = frames.json_lines(text)
    if events is None:
        return None
    if error := next(filter(None, map(error_in, events)), None):
        raise Crash(f"the agent replied with an error: {shortened(error)}")
    pieces = [piece for event in events if (piece := _in_event(path, event)) is not None]
    if pieces and all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    return pieces[-1] if pieces else None


def _in_event(path: str, event: Any) -> Any:
    """One that has a name is `{"event": name, "data": ...}`. The path may start at either level."""
    found = _at(path, event)
    is_named = isinstance(event, dict) and event.keys() == {"event", "data"}
    return _at(path, event["data"]) if found is None and is_named else found


def _at(path: str, value: Any) -> Any:
    import jmespath

    with contextlib.suppress(jmespath.exceptions.JMESPathError):  # a function met another type
        return jmespath.search(path, value)
    return None


# The message that `useChat` builds from a route's stream, and sends back in later turns.


_OUTCOMES = {
    "tool-output-available": "output-available",
    "tool-output-error": "output-error",
    "tool-input-error": "output-error",
}
_OF_A_CALL = ("toolCallId", "input", "output", "errorText", "providerExecuted")


def ui_messages(stream: str, output: str) -> list[Data]:
    """Return the assistant's message for the history, or none if it has no text and no tools."""
    message = {"role": "assistant", "content": output}
    if parts := _parts_with_tools(stream):
        return [message | {"parts": parts}]
    return [message] if output else []


def _parts_with_tools(stream: str) -> list[Data] | None:
    """The message's steps, texts, reasoning and tool calls. None if no tool gave a result."""
    parts: list[dict[str, Any]] = []
    by_id: dict[tuple[str, str], dict[str, Any]] = {}
    for event in objects(events_in(stream)):
        kind = string(event, "type").partition("-")[0]
        if event.get("type") == "start-step":
            parts.append({"type": "step-start"})
        elif kind in ("text", "reasoning", "tool"):
            key = kind, string(event, "toolCallId", "id")
            if key not in by_id or event["type"].endswith("-start"):  # an id may be used again
                by_id[key] = {"type": kind}
                parts.append(by_id[key])
            (_add_to_call if kind == "tool" else _add_to_text)(by_id[key], event)
    # The SDK refuses a history with a call that has no result, as one for the browser to run.
    whole = [
        part for part in parts if "toolCallId" not in part or part.keys() >= {"state", "input"}
    ]
    return [*whole] if any("toolCallId" in part for part in whole) else None


def _add_to_text(part: dict[str, Any], event: Data) -> None:
    part["text"] = part.get("text", "") + string(event, "delta")
    if "providerMetadata" in event:  # such as the signature of a thought
        part["providerMetadata"] = event["providerMetadata"]


def _add_to_call(part: dict[str, Any], event: Data) -> None:
    part |= {key: event[key] for key in _OF_A_CALL if key in event}
    if name := string(event, "toolName"):
        dynamic = {"type": "dynamic-tool", "toolName": name}
        part |= dynamic if event.get("dynamic") else {"type": f"tool-{name}"}
        if "providerMetadata" in event:
            part["callProviderMetadata"] = event["providerMetadata"]
    if state := _OUTCOMES.get(string(event, "type")):
        part["state"] = state
