"""Reading what an agent's server sent back, as an answer or as an error."""

import codecs
import contextlib
import re
from typing import Any, NamedTuple

import aiohttp
from msgspec.structs import replace

from goldgate.agents.logs import shortened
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


class SignIn(NamedTuple):
    """What was done to get into a server, which decides what a refusal means."""

    has_before: bool
    has_credentials: bool  # `before` returned headers or cookies
    is_own_server: bool  # goldgate started it, and so has its output

    @property
    def advice(self) -> str:
        """The end of a sentence that reports a refusal."""
        if self.has_credentials:
            return ", although `before` signed in"
        if not self.has_before:
            return (
                "; check its `headers`, or sign in with a `before` that returns headers or cookies"
            )
        see = ". Outside CI, `--verbose` shows what the server printed" * self.is_own_server
        return f"; `before` ran, but returned no headers or cookies{see}"


async def read_text(response: aiohttp.ClientResponse) -> str:
    """Return the response's body. Raises Crash if it is longer than an answer may be."""
    encoding = "utf-8"
    with contextlib.suppress(LookupError):
        encoding = codecs.lookup(response.charset or "utf-8").name
    return await read_limited(
        response.content.read, "utf-8-sig" if encoding == "utf-8" else encoding
    )


def read_answer(
    response: aiohttp.ClientResponse, text: str, reply_path: str | None, sign_in: SignIn
) -> Answer:
    """Return the answer in a response's `text`, found by the `reply` setting if there is one.

    Raises Crash if the agent failed, Unavailable if it is worth asking again, and ServiceDown if
    it does not let goldgate in.
    """
    _check_access(response, text, sign_in)
    _check_status(response, text)
    if _WEB_PAGE.match(text):
        raise Unavailable("it sent a web page in place of an answer")
    if reply_path:
        return _answer_at(reply_path, text, response.content_type)
    return answer_of_body(text, response.content_type)


def _check_access(response: aiohttp.ClientResponse, text: str, sign_in: SignIn) -> None:
    """Raise for HTTP 401, and for a redirect to a sign-in page."""
    # A server that refuses the credential which it has just issued is at fault itself, and a
    # pull request can cause that.
    fault, advice = Crash if sign_in.has_credentials else ServiceDown, sign_in.advice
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
        said = "" if _WEB_PAGE.match(text) else _one_line(text)
        raise Crash(f"{status}: {said}" if said else status)


def _one_line(text: str) -> str:
    return " ".join(shortened(text).split())


# The `reply` setting, which is a JMESPath.


def _answer_at(path: str, text: str, content_type: str) -> Answer:
    """Return the answer at the path, with any calls, usage and revision that stand beside it."""
    found = _find_in_body(path, text, content_type)
    if found is None:
        raise Crash(f"`reply` finds nothing at {path} in: {_one_line(text)}")
    answer, whole = answer_of(found), Answer()
    with contextlib.suppress(Crash):
        whole = answer_of_body(text, content_type)
    answer = replace(answer, lacks_args=answer.lacks_args or whole.lacks_args)
    beside = ("tool_calls", "model", "usage", "revision")
    return replace(answer, **{k: getattr(whole, k) for k in beside if getattr(answer, k) is None})


def _find_in_body(path: str, text: str, content_type: str) -> Any:
    """Return the value at the path, or None. In a stream, the texts of all events are joined."""
    if content_type == "text/event-stream" or frames.is_sse(text):
        events: list[Any] | None = frames.sse_events(text)
    else:
        try:
            return _find(path, parse(text))
        except ValueError:
            events = frames.json_lines(text)
    if events is None:
        return None
    if error := next(filter(None, map(error_in, events)), None):
        raise Crash(f"the agent replied with an error: {shortened(error)}")
    pieces = [piece for event in events if (piece := _find_in_event(path, event)) is not None]
    if pieces and all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    return pieces[-1] if pieces else None


def _find_in_event(path: str, event: Any) -> Any:
    # A named event is `{"event": name, "data": ...}`, and the path may start at either level.
    found = _find(path, event)
    is_named = isinstance(event, dict) and event.keys() == {"event", "data"}
    return _find(path, event["data"]) if found is None and is_named else found


def _find(path: str, value: Any) -> Any:
    import jmespath

    with contextlib.suppress(jmespath.exceptions.JMESPathError):  # a function met another type
        return jmespath.search(path, value)
    return None


# The message that the AI SDK's `useChat` builds from a stream, and sends back in later turns.

_TOOL_STATES = {
    "tool-output-available": "output-available",
    "tool-output-error": "output-error",
    "tool-input-error": "output-error",
}
_TOOL_KEYS = ("toolCallId", "input", "output", "errorText", "providerExecuted")


def ui_messages(stream: str, output: str) -> list[dict[str, Any]]:
    """Return the assistant's message for the history, or none if it has no text and no tools."""
    message: dict[str, Any] = {"role": "assistant", "content": output}
    parts = _ui_parts(stream)
    if any("toolCallId" in part for part in parts):
        return [message | {"parts": parts}]
    return [message] if output else []


def _ui_parts(stream: str) -> list[dict[str, Any]]:
    """Return the message's steps, texts and reasoning, and its tool calls that have a result."""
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
    return [part for part in parts if "toolCallId" not in part or part.keys() >= {"state", "input"}]


def _add_to_text(part: dict[str, Any], event: Data) -> None:
    part["text"] = part.get("text", "") + string(event, "delta")
    if "providerMetadata" in event:  # such as the signature of a thought
        part["providerMetadata"] = event["providerMetadata"]


def _add_to_call(part: dict[str, Any], event: Data) -> None:
    part |= {key: event[key] for key in _TOOL_KEYS if key in event}
    if name := string(event, "toolName"):
        dynamic = {"type": "dynamic-tool", "toolName": name}
        part |= dynamic if event.get("dynamic") else {"type": f"tool-{name}"}
        if "providerMetadata" in event:
            part["callProviderMetadata"] = event["providerMetadata"]
    if state := _TOOL_STATES.get(string(event, "type")):
        part["state"] = state
