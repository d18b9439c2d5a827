"""A request to a model, and what makes two of them the same."""

import hashlib
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from goldgate.dialects.requests import ModelRequest, read_request
from goldgate.records.digest import digest
from goldgate.records.secrets import is_secret_name
from goldgate.relay import clock

# Any other header may change the reply, as a gateway's routing does, and so counts.
_IDLE_HEADER = re.compile(
    r"host|accept.*|connection|keep-alive|content-.*|transfer-encoding|te|expect|user-agent"
    r"|sec-.*|origin|(http-)?referer|x-title|baggage|b3|.*trace.*|x-(stainless|b3|datadog)-.*"
    r"|x-goldgate-.*|x-goog-api-client|.*-(sdk|client)-.*|.*(request|session|correlation)[-_]id"
    r"|(openai|anthropic)-(organization|project|workspace-id)|x-server-timeout"
)
# These name the caller for the provider's books, and often differ from run to run.
IDLE_FIELDS = ("metadata", "user", "safety_identifier", "prompt_cache_key")
_CREDENTIAL_FIELDS = ("authorization", "authorization_token", "api_key", "x-api-key")
_CONVERSATION = ("messages", "input", "contents")
_GEMINI_CALLS = ("functionCall", "functionResponse", "function_call", "function_response")
_TIMEOUTS = ("x-stainless-read-timeout", "x-stainless-timeout", "x-server-timeout")
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|::1")
_sorted_json = msgspec.json.Encoder(order="sorted").encode


@dataclass(frozen=True)
class Sent:
    """It holds no credential."""

    route: str  # the method, host, path and query
    headers: tuple[tuple[str, str], ...]  # those that may change the reply
    body: Any  # JSON data, or a digest of any other content
    has_key: bool = True  # it carried the value of one of the agent's variables, or the placeholder
    timeout: float = math.inf  # the seconds that the client said it would wait

    @staticmethod
    def over_http(
        method: str,
        url: str,
        headers: Mapping[str, str],
        content: bytes,
        files_with: Callable[[str], Collection[str]] = lambda text: (),
        has_key: bool = True,
    ) -> "Sent":
        address = urlsplit(url)
        host = address.netloc
        if _LOOPBACK.fullmatch(address.hostname or ""):
            # A local server's port is often chosen anew at each start, unless a file fixes it.
            is_fixed = files_with(f"{address.hostname}:{address.port}")
            host = f"localhost:{address.port}" if is_fixed else "localhost"
        query = [f"{k}={v}" for k, v in sorted(parse_qsl(address.query)) if not is_secret_name(k)]
        named = {name.lower(): value for name, value in headers.items()}
        kept = [
            (name, ",".join(sorted(map(str.strip, value.split(",")))))
            for name, value in sorted(named.items())
            if not is_secret_name(name) and not _IDLE_HEADER.fullmatch(name)
        ]
        route = f"{method} {host}{address.path}?{'&'.join(query)}".rstrip("?")
        waits = (named.get(name, "") for name in _TIMEOUTS)
        timeout = min((float(w) for w in waits if re.fullmatch(r"\d+\.?\d*", w)), default=math.inf)
        body = _body(content, named.get("content-type", ""))
        return Sent(route, tuple(kept), body, has_key, timeout)

    @cached_property
    def asked(self) -> ModelRequest:
        """With only the newest messages, since a long history is slow to read at every call."""
        body = self.body if isinstance(self.body, dict) else {}
        return read_request(body | {k: _newest(body[k]) for k in _CONVERSATION if k in body})

    @property
    def model(self) -> str | None:
        in_path = re.search(r"/models/([^/:]+):", self.route)  # as Gemini has it
        return self.asked.model or (in_path[1] if in_path else None)

    @cached_property
    def canonical(self) -> str:
        """The same for requests that differ only in how their JSON was written."""
        body, order = self.body, []
        if isinstance(body, dict):
            body = {key: value for key, value in body.items() if key not in IDLE_FIELDS}
            if "contents" in body:
                body["contents"] = _less_call_ids(body["contents"])
            # A model fills a schema's fields in the order given.
            order = [list(_field_orders(body[key])) for key in sorted(body.keys() - _CONVERSATION)]
        return _sorted_json((self.route, self.headers, body, order)).decode()

    @cached_property
    def digest(self) -> str:
        return digest(self.canonical)

    def digest_without(self, readings: Collection[str]) -> str:
        return digest(clock.without(self.canonical, readings))

    @cached_property
    def text(self) -> str:
        """Every string that could tell which trial sent it."""
        body = self.body if isinstance(self.body, dict) else {}
        return "\0".join([self.route, *strings([body[key] for key in body if key != "tools"])])


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def _newest(messages: Any) -> Any:
    """From the model's last one on, and a system prompt that stands first."""
    if not isinstance(messages, list):
        return messages
    roles = [each.get("role") if isinstance(each, dict) else None for each in messages]
    spoke = max((at for at, role in enumerate(roles) if role in ("assistant", "model")), default=0)
    has_prompt = spoke > 0 and roles[0] in ("system", "developer")
    return messages[:has_prompt] + messages[spoke:]


def _body(content: bytes, content_type: str) -> Any:
    try:
        body = msgspec.json.decode(content)
        if isinstance(body, dict):
            return {k: v if k in _CONVERSATION else _less_credentials(v) for k, v in body.items()}
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    boundary = content_type.partition("boundary=")[2].strip('"').encode()  # random, in an upload
    return hashlib.sha256(content.replace(boundary, b"")).hexdigest() if content else None


def _less_credentials(value: Any) -> Any:
    """Such as the token with which the provider is to call an MCP server."""
    if isinstance(value, dict):
        return {
            key: _less_credentials(item)
            for key, item in value.items()
            if not (key.lower() in _CREDENTIAL_FIELDS and isinstance(item, str))
        }
    return list(map(_less_credentials, value)) if isinstance(value, list) else value


def _less_call_ids(value: Any, is_call: bool = False) -> Any:
    """Gemini may give a tool call no id, and frameworks then make up a random one."""
    if is_call and isinstance(value, dict):
        return {key: item for key, item in value.items() if key != "id"}
    if isinstance(value, dict):
        return {key: _less_call_ids(item, key in _GEMINI_CALLS) for key, item in value.items()}
    return list(map(_less_call_ids, value)) if isinstance(value, list) else value


def _field_orders(value: Any) -> Iterator[list[str]]:
    if isinstance(value, list):
        for item in value:
            yield from _field_orders(item)
    elif isinstance(value, dict):
        for key in sorted(value):
            if key == "properties" and isinstance(value[key], dict):
                yield list(value[key])
            yield from _field_orders(value[key])
