"""Google's Gemini API. It is one POST, whose reply `dialects` reads, so it needs no SDK."""

from typing import Any
from urllib.parse import quote

import aiohttp

from goldgate.config.environment import Environment
from goldgate.llm import faults
from goldgate.llm.messages import MADE_UP_ID, Block, Reply, Request, blocks_of, schema_in, text_in
from goldgate.llm.providers import Provider
from goldgate.records.cases import as_text

# Options that stand beside `generationConfig`, with case and underscores taken out.
_OUTER_OPTIONS = ("safetysettings", "toolconfig", "cachedcontent", "servicetier")


class GeminiClient:
    def __init__(self, provider: Provider, environment: Environment) -> None:
        # Google's own SDK prefers the last of these.
        if not (key := next(filter(None, map(environment.get, reversed(provider.keys))), None)):
            raise faults.Refused(f"A `{provider.prefix}:` model needs a key; set `{provider.key}`")
        self._provider = provider
        self._address = (environment.get(provider.url_variable) or provider.default_url).rstrip("/")
        self._session = aiohttp.ClientSession(
            headers={provider.key_headers[0]: key.strip()},
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=5),  # callers time their own calls
            trust_env=True,
        )

    async def send(self, model: str, request: Request) -> Reply:
        name = quote(model.removeprefix("models/"))
        url = f"{self._address.removesuffix('/v1beta')}/v1beta/models/{name}:generateContent"
        try:
            # A redirect would take the key along.
            async with self._session.post(url, json=_body(request), allow_redirects=False) as reply:
                content = await reply.read()
        except aiohttp.ClientError as error:
            raise faults.from_connection(error) from None
        if reply.status != 200:
            service, credentials = self._provider.service, self._provider.credentials
            raise faults.from_status(
                reply.status, reply.headers, content, service=service, credentials=credentials
            )
        return Reply.read(content, reply.headers)

    async def close(self) -> None:
        await self._session.close()


def _body(request: Request) -> dict[str, Any]:
    """Return the request in Gemini's format."""
    config: dict[str, Any] = {"maxOutputTokens": request["max_tokens"]}
    if schema := schema_in(request):
        config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
    tool_names: dict[Any, Any] = {}
    contents = [_content(message, tool_names) for message in request["messages"]]
    body: dict[str, Any] = {"contents": contents, "generationConfig": config}
    if system := text_in(request.get("system")):
        body["systemInstruction"] = {"parts": [{"text": system}]}
    if "tools" in request:
        body["tools"] = [{"functionDeclarations": list(map(_declaration, request["tools"]))}]
    for name, value in request.get("options", {}).items():
        (body if name.replace("_", "").lower() in _OUTER_OPTIONS else config)[name] = value
    return body


def _declaration(tool: dict[str, Any]) -> dict[str, Any]:
    kept = {key: tool[key] for key in ("name", "description") if key in tool}
    return kept | {"parametersJsonSchema": tool.get("input_schema", {"type": "object"})}


def _content(message: dict[str, Any], tool_names: dict[Any, Any]) -> dict[str, Any]:
    """Return a message in Gemini's format, and add its calls to `tool_names`, by their ids."""
    # A later result needs the tool's name as well as the call's id.
    blocks = blocks_of(message["content"])
    tool_names |= {
        each.get("id"): each.get("name") for each in blocks if each["type"] == "tool_use"
    }
    if "original" in message:
        return {"role": "model", **message["original"]["candidates"][0].get("content", {})}
    parts = [_part(block, tool_names) for block in blocks if block["type"] != "thinking"]
    return {"role": "model" if message["role"] == "assistant" else "user", "parts": parts}


def _part(block: Block, tool_names: dict[Any, Any]) -> dict[str, Any]:
    match block:
        case {"type": "text", "text": text}:
            return {"text": text}
        case {"source": {"media_type": kind, "data": data}}:
            return {"inlineData": {"mimeType": kind, "data": data}}
        case {"source": {"url": url}}:
            return {"fileData": {"fileUri": url}}
        case {"type": "tool_use", "id": id_, "name": name}:
            return {"functionCall": {"id": id_, "name": name, "args": block.get("input", {})}}
        case {"type": "tool_result", "tool_use_id": str(id_)}:
            given = {} if id_.startswith(MADE_UP_ID) else {"id": id_}
            response = {"output": text_in(block.get("content"))}
            return {"functionResponse": given | {"name": tool_names.get(id_), "response": response}}
    return {"text": as_text(block)}
