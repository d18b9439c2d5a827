"""A request to a model, and what makes two of them the same."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from goldgate.dialects import ai_gateway
from goldgate.dialects.loose import at, mapping, objects, string
from goldgate.dialects.messages import role_of
from goldgate.dialects.requests import ModelRequest, read_request
from goldgate.llm.providers import PROVIDERS
from goldgate.records.digest import digest

# Recordings are sealed with their values in this order.
CREDENTIAL_HEADERS = (
    *dict.fromkeys(["authorization", *(name for each in PROVIDERS for name in each.key_headers)]),
    *("proxy-authorization", "cookie"),
    *("x-portkey-api-key", "helicone-auth", "cf-aig-authorization", "ocp-apim-subscription-key"),
)
CREDENTIAL_PARAMETER = "key"  # in Gemini's query
# Everything in a request counts but these headers, and the values that a trial makes up.
_IGNORED_HEADERS = re.compile(
    "|".join(
        (
            *CREDENTIAL_HEADERS,
            "openai-organization|openai-project|anthropic-workspace-id",  # whose key it is
            "x-vercel-ai-gateway-team|x-vercel-oidc-token|ai-gateway-auth-method|ai-o11y-.*",
            "host|accept.*|connection|keep-alive|content-.*|transfer-encoding|te|expect|sec-.*",
            "traceparent|tracestate|baggage|b3|x-b3-.*|sentry-trace|x-datadog-.*|x-goldgate-trial",
            "user-agent|x-stainless-.*|x-goog-api-client",
        )
    )
)
_CONVERSATION = ("messages", "input", "contents")
_PROMPT_HEAD = 24  # characters that tell one of the agent's prompts from another
# These refer to data that the provider keeps for the account.
_STORED_FIELDS = (
    *("conversation", "container", "mcpServers", "cachedContent", "dataSources"),
    *("agent", "environment"),  # in Gemini's Interactions API
)
_STORED_ITEM = re.compile(
    r'"(file_id|file_uri|fileUri)":"|"(uri|url|data)":"(file-|https://[^"]+googleapis[^"]+/files/)'
    r'|"type":"reference"|"previous(_[a-z]+_id|[A-Za-z]+Id)":"\w*⟨'
)
_OWN_TOOL = re.compile("'name'|function|custom|(web|google)_?[sS]earch")  # by its type, or its keys
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|::1")
_sorted_json = msgspec.json.Encoder(order="sorted").encode


@dataclass(frozen=True)
class SentRequest:
    """The parts of a model request that can change its reply."""

    route: str  # the method, host, path and query
    headers: dict[str, str]  # those that count
    body: Any  # JSON data, or a digest of any other content

    @staticmethod
    def over_http(
        method: str,
        url: str,
        headers: Mapping[str, str],
        content: bytes,
        is_fixed: Callable[[str], bool] = lambda address: False,
    ) -> "SentRequest":
        """Return the request, less its credentials and the headers that do not count.

        A local server's port is left out, as new at each start, unless its address `is_fixed`.
        """
        address = urlsplit(url)
        host = address.netloc
        if _LOOPBACK.fullmatch(address.hostname or ""):
            host = f"localhost:{address.port}" if is_fixed(host) else "localhost"
        query = [f"{k}={v}" for k, v in parse_qsl(address.query) if k != CREDENTIAL_PARAMETER]
        kept: dict[str, str] = {}
        for name, value in ((name.lower(), value) for name, value in headers.items()):
            if not _IGNORED_HEADERS.fullmatch(name):
                text = f"{kept.get(name, '')},{value}".encode(errors="backslashreplace").decode()
                parts = [each.strip() for each in text.split(",") if each]
                kept[name] = ",".join(sorted(parts) if name.endswith("beta") else parts)
        route = f"{method} {host}{address.path}?{'&'.join(sorted(query))}".rstrip("?")
        body = _body(content, headers.get("content-type", ""))
        for name in ai_gateway.MODEL_HEADERS:
            if name in kept and isinstance(body, dict):
                body = ai_gateway.request(kept.pop(name), body)
        return SentRequest(route, kept, body)

    @cached_property
    def parsed(self) -> ModelRequest:
        """The body, with only its newest messages, since a long history is slow to read at every
        call.
        """
        body = self.body if isinstance(self.body, dict) else {}
        return read_request(body | {k: _newest(body[k]) for k in _CONVERSATION if k in body})

    @property
    def model(self) -> str | None:
        in_path = re.search(r"/models/([^/:]+):", self.route)  # as Gemini has it
        return self.parsed.model or (in_path[1] if in_path else None)

    @cached_property
    def kind(self) -> str:
        """A digest that is the same for the requests that one place in the agent's code makes."""
        place = re.sub(r"\d+", "", f"{self.route} {self.parsed.system[:_PROMPT_HEAD]}")
        return digest(place, self.parsed.model, list(self.parsed.tools))

    @cached_property
    def reads_the_account(self) -> bool:
        """Whether the reply may hold data that the provider keeps, and the request lacks."""
        body = self.body if isinstance(self.body, dict) else {}
        tools = [string(each, "id", "type") or each.keys() for each in objects(body.get("tools"))]
        options = [body, *mapping(body, "providerOptions").values()]
        return bool(
            not (body.keys() & _CONVERSATION or string(body, "prompt"))
            or any(
                mapping(each, "prompt") or at(each, *_STORED_FIELDS) is not None for each in options
            )
            or not all(_OWN_TOOL.search(str(each)) for each in tools)
            or _STORED_ITEM.search(self.canonical)
        )

    @cached_property
    def canonical(self) -> str:
        """A text that is the same for requests which differ only in how their JSON was written."""
        body, order = self.body, []
        if isinstance(body, dict):  # a model fills a schema's fields in the order given
            order = [list(_field_orders(body[key])) for key in sorted(body.keys() - _CONVERSATION)]
        return _sorted_json((self.route, sorted(self.headers.items()), body, order)).decode()

    @cached_property
    def digest(self) -> str:
        return digest(self.canonical)


def _newest(messages: Any) -> Any:
    """Return the messages from the model's last one on, and a system prompt that stands first."""
    if not isinstance(messages, list):
        return messages
    places = reversed(range(len(messages)))
    spoke = next((place for place in places if role_of(messages[place]) == "assistant"), 0)
    has_prompt = spoke > 0 and role_of(messages[0]) == "system"
    return messages[:has_prompt] + messages[spoke:]


def _body(content: bytes, content_type: str) -> Any:
    """Return a JSON object's data, or a digest of any other content."""
    try:
        if isinstance(body := msgspec.json.decode(content), dict):
            return body
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    boundary = content_type.partition("boundary=")[2].strip('"').encode()  # random, in an upload
    return hashlib.sha256(content.replace(boundary, b"")).hexdigest() if content else None


def _field_orders(value: Any) -> Iterator[list[str]]:
    """Yield the order of the `properties` of each JSON schema in the value."""
    if isinstance(value, list):
        for item in value:
            yield from _field_orders(item)
    elif isinstance(value, dict):
        for key in sorted(value):
            if key == "properties" and isinstance(value[key], dict):
                yield list(value[key])
            yield from _field_orders(value[key])
