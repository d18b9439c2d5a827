"""What is posted to an agent's URL: goldgate's own JSON, a known API's, or the user's `body`."""

import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from goldgate.agents.request import AgentRequest
from goldgate.config import variables
from goldgate.records.answers import new_uuid
from goldgate.records.cases import as_text
from goldgate.records.errors import UsageError

Messages = list[dict[str, Any]]

PLACEHOLDERS = ("input", "messages", "session", "uuid", "context")
_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
_ANY_MODEL = "default"  # these APIs require one, though an agent's route seldom reads it


class Post(NamedTuple):
    url: str
    headers: dict[str, str]
    body: Any


class RequestTemplate:
    """An HTTP agent's settings, with `${NAME}` expanded and `{{ input }}` still to be filled in."""

    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        body: Any,
        api: str | None,
        environment: Mapping[str, str],
    ) -> None:
        self.api = api
        address = urlsplit(variables.expand(url, environment))
        if address.scheme not in ("http", "https") or not address.hostname:
            raise UsageError("the agent's url must start with http:// or https://")
        # A base URL, such as http://host or http://host/v1, is completed to the API's route.
        if api and f"{_APIS[api].route}/".startswith(address.path.rstrip("/") + "/"):
            address = address._replace(path=_APIS[api].route)
        self.url = address.geturl()
        self.origin = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
        self._headers = variables.expand(headers, environment)
        self._body = variables.expand(body, environment)

    def post_for(self, request: AgentRequest, messages: Messages) -> Post:
        """Return what to post for one turn. `messages` is the conversation, up to its question."""
        values = {
            "input": request.stimulus.question,
            "messages": messages,
            "session": request.session,
            "uuid": new_uuid(),
            "context": request.stimulus.context,
        }
        url = _filled_text(self.url, values, partial(quote, safe=""))
        headers = {
            key: _filled_text(text, values, _one_line) for key, text in self._headers.items()
        }
        body = _filled(self._body, values)
        if self.api:
            api = _APIS[self.api]
            headers = api.headers | headers
            body = api.body(messages, request.session, self.url) | (body or {})
        elif self._body is None:
            body = request.as_json()
        return Post(url, headers | request.headers, body)


def placeholders_in(template: Any) -> Iterator[str]:
    """Yield the first name in each placeholder: `context` for `{{ context.user }}`."""
    if isinstance(template, str):
        yield from (name.partition(".")[0] for name in _PLACEHOLDER.findall(template))
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from placeholders_in(item)


def _filled(template: Any, values: dict[str, Any]) -> Any:
    """Return JSON data with its placeholders filled in.

    A string that is only a placeholder becomes the value itself, such as a list of messages.
    """
    if isinstance(template, dict):
        return {key: _filled(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [_filled(item, values) for item in template]
    if not isinstance(template, str):
        return template
    whole = _PLACEHOLDER.fullmatch(template)
    return _value_at(whole[1], values) if whole else _filled_text(template, values, str)


def _filled_text(template: str, values: dict[str, Any], escape: Callable[[str], str]) -> str:
    def text(match: re.Match[str]) -> str:
        value = _value_at(match[1], values)
        return "" if value is None else escape(as_text(value))

    return _PLACEHOLDER.sub(text, template)


def _value_at(dotted_name: str, found: Any) -> Any:
    for key in dotted_name.split("."):
        found = found.get(key) if isinstance(found, dict) else None
    return found


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]+", " ", text)


# The APIs that the `api` setting can name.


class _Api(NamedTuple):
    route: str  # where it is usually served
    body: Callable[[Messages, str, str], dict[str, Any]]  # from the messages, session and URL
    headers: dict[str, str]


def _openai_body(messages: Messages, _session: str, url: str) -> dict[str, Any]:
    is_responses = url.partition("?")[0].rstrip("/").endswith("/responses")
    return {"model": _ANY_MODEL, "input" if is_responses else "messages": messages}


def _anthropic_body(messages: Messages, _session: str, _url: str) -> dict[str, Any]:
    system = [as_text(each["content"]) for each in messages if each["role"] == "system"]
    others = [each for each in messages if each["role"] != "system"]
    body = {"model": _ANY_MODEL, "max_tokens": 4096, "messages": others}
    return body | ({"system": "\n\n".join(system)} if system else {})


def _ai_sdk_body(messages: Messages, session: str, _url: str) -> dict[str, Any]:
    """Return what the AI SDK's `useChat` sends."""
    # Each message keeps its `content` too, which routes written before version 5 read.
    ui_messages = [
        {"id": _message_id(session, number), "parts": _ui_parts(each["content"]), **each}
        for number, each in enumerate(messages)
    ]
    return {"id": session, "messages": ui_messages, "trigger": "submit-message"}


def _message_id(session: str, number: int) -> str:
    """Return an id that is the same in every turn. It is a UUID, as a route's database may want."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{session}/{number}"))


def _ui_parts(content: Any) -> list[Any]:
    def part(given: Any) -> Any:
        match given:
            case {"image_url": {"url": str(url)}}:
                media = url[5:].partition(";")[0] if url.startswith("data:") else "image/*"
                return {"type": "file", "mediaType": media, "url": url}
            case {"type": str()}:
                return given
        return {"type": "text", "text": as_text(given)}

    return [*map(part, content if isinstance(content, list) else [content])]


_APIS = {
    "openai": _Api("/v1/chat/completions", _openai_body, {}),
    "anthropic": _Api("/v1/messages", _anthropic_body, {"anthropic-version": "2023-06-01"}),
    "ai-sdk": _Api("/api/chat", _ai_sdk_body, {}),
}
