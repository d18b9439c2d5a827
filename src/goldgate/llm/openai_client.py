"""OpenAI, Azure OpenAI, and any server that speaks one of their APIs, through the openai SDK."""

import re
from collections.abc import Iterator
from typing import Any

import httpx2
import openai
from openai.types.responses.response_create_params import ResponseCreateParamsBase

from goldgate.config.environment import Environment
from goldgate.dialects.loose import at
from goldgate.llm import faults, names
from goldgate.llm.messages import Block, Reply, Request, blocks_of, schema_in, text_in
from goldgate.llm.providers import Provider
from goldgate.records.cases import as_text
from goldgate.throttle import Busy, Unavailable

_Body = dict[str, Any]

# A request's *form* is named by its field for the cap on output: this one for the Responses API,
# or one of `_CAP_NAMES` for Chat Completions.
_RESPONSES = "max_output_tokens"
_FORM_REFUSED = (400, 404, 405, 422)  # not every server says which field or path it refuses

# OpenAI's reasoning models refuse the first name. Most other servers ignore or refuse the second.
_CAP_NAMES = ("max_tokens", "max_completion_tokens")
_LEAST_CAP = 16  # the smallest that Responses takes
_NEVER_REASONS = re.compile(r"gpt-[34]|chatgpt|-chat")  # these refuse to be asked for reasoning
# Fields of Chat Completions that Responses keeps inside another field.
_NESTED_IN_RESPONSES = {
    "reasoning_effort": ("reasoning", "effort"),
    "verbosity": ("text", "verbosity"),
    "response_format": ("text", "format"),
}


def direct(provider: Provider, environment: Environment) -> "OpenAIClient":
    """Return a client for OpenAI or a compatible server. Raises Refused if neither is set up."""
    key, url = environment.get(provider.key), environment.get(provider.url_variable)
    if not key and not url:
        raise faults.Refused("An `openai:` model needs `OPENAI_API_KEY` or `OPENAI_BASE_URL`")
    # A local server wants no key, but the SDK does.
    return OpenAIClient(provider, api_key=key or "none", base_url=url or provider.default_url)


def on_azure(provider: Provider, environment: Environment) -> "OpenAIClient":
    """Return a client for Azure OpenAI. Raises Refused without its address and its key."""
    key, url = environment.get(provider.key), environment.get(provider.url_variable)
    if not key or not url:
        raise faults.Refused(
            "An `azure:` model needs `AZURE_OPENAI_ENDPOINT` and `AZURE_OPENAI_API_KEY`"
        )
    # The portal shows the resource's address, and also whole URLs of older APIs under it.
    resource = re.sub(r"(?<!/)/openai(/.*)?$", "", url.rstrip("/"))
    # The SDK would add the headers and the organisation that are meant for OpenAI.
    with environment.without(lambda name: name.startswith("OPENAI_")).for_libraries():
        return OpenAIClient(
            provider,
            is_azure=True,
            api_key=key,
            base_url=f"{resource}/openai/v1",
            default_headers={provider.key_headers[0]: key},
            # A redirect would take that header along.
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )


class OpenAIClient:
    def __init__(self, provider: Provider, is_azure: bool = False, **settings: Any) -> None:
        timeout = openai.Timeout(3600, connect=5)  # callers time their own calls
        self._sdk = openai.AsyncOpenAI(max_retries=0, timeout=timeout, **settings)
        self._provider, self._is_azure = provider, is_azure
        self._working_forms: dict[str, str] = {}  # by the kind of request

    async def send(self, model: str, request: Request) -> Reply:
        """Return the reply, trying each form of the request until the server takes one.

        That form is then used for every request of the same kind.
        """
        kind = as_text([model, "tools" in request, schema_in(request), request.get("options")])
        if kind in self._working_forms:
            return await self._send(model, request, self._working_forms[kind])
        errors: dict[str, Exception] = {}
        for form in self._forms(model, request):
            try:
                reply = await self._send(model, request, form)
            except (faults.Rejected, faults.Refused, Unavailable) as error:
                if not _may_be_about_the_form(error, form):
                    raise
                errors[form] = error
            else:
                if not isinstance(errors.get(_RESPONSES), Unavailable):  # that outage may end
                    self._working_forms[kind] = form
                return reply
        raise errors[min(errors, key=lambda form: _only_refuses_the_form(errors[form], form))]

    async def close(self) -> None:
        await self._sdk.close()

    def _forms(self, model: str, request: Request) -> tuple[str, ...]:
        """Return the forms in which to try the request, the likeliest first."""
        if not (names.is_openai_model(model) or self._is_azure):
            return (*_CAP_NAMES, _RESPONSES)
        chat = _CAP_NAMES[::-1] if names.is_openai_model(model) else _CAP_NAMES
        fields = _responses_settings(request).keys()
        if fields <= ResponseCreateParamsBase.__annotations__.keys():
            return (_RESPONSES, *chat)
        return (*chat, _RESPONSES)  # a gateway's Responses might ignore `stop` or `seed`

    async def _send(self, model: str, request: Request, form: str) -> Reply:
        if form == _RESPONSES:
            path, body = "/responses", _responses_body(request, model)
        else:
            path, body = "/chat/completions", _chat_body(request, form)
        try:
            response = await self._sdk.post(
                path, body={"model": model, **body}, cast_to=httpx2.Response
            )
        except openai.APIStatusError as error:
            raise faults.from_status(
                error.status_code,
                error.response.headers,
                error.body,
                service=self._provider.service,
                credentials=self._provider.credentials,
            ) from None
        except openai.APIConnectionError as error:
            raise faults.from_connection(error) from None
        return Reply.read(response.content, response.headers)


def _may_be_about_the_form(error: Exception, form: str) -> bool:
    """Return whether the request might succeed in another form."""
    # Servers and keys that lack Responses say so with 401, 403, 500 or a web page too.
    if isinstance(error, faults.Rejected):
        return error.status in _FORM_REFUSED
    return form == _RESPONSES and not isinstance(error, Busy)


def _only_refuses_the_form(error: Exception, form: str) -> bool:
    """Return whether the error is only about the form, and so hides any other fault."""
    if isinstance(error, faults.Rejected):
        no_such_path = form == _RESPONSES and error.status in (404, 405)
        return no_such_path or form in str(error) or "/responses" in str(error)
    return isinstance(error, faults.Refused)


# Requests for Chat Completions


def _chat_body(request: Request, cap_name: str) -> _Body:
    messages = [each for message in request["messages"] for each in _chat_messages(message)]
    messages[:0] = _system_messages(request)
    return {"messages": messages, cap_name: request["max_tokens"], **_chat_settings(request)}


def _system_messages(request: Request) -> list[_Body]:
    prompt = text_in(request.get("system"))
    return [{"role": "system", "content": prompt}] if prompt else []


def _chat_settings(request: Request) -> _Body:
    settings: _Body = {}
    if schema := schema_in(request):
        named = {"name": "verdict", "strict": True, "schema": schema}
        settings["response_format"] = {"type": "json_schema", "json_schema": named}
    if "tools" in request:
        settings["tools"] = list(map(_chat_tool, request["tools"]))
    return {**settings, **request.get("options", {})}


def _chat_tool(tool: _Body) -> _Body:
    if "input_schema" not in tool:
        return tool
    kept = {key: tool[key] for key in ("name", "description", "strict") if key in tool}
    return {"type": "function", "function": kept | {"parameters": tool["input_schema"]}}


def _chat_messages(message: _Body) -> Iterator[_Body]:
    """Yield a message in Chat's format, where each tool result is a message of its own."""
    blocks = blocks_of(message["content"])
    calls = [_chat_call(block) for block in blocks if block["type"] == "tool_use"]
    if choices := at(message, "original.choices"):
        yield _as_received(choices[0]["message"], calls)
        return
    for block in blocks:
        if block["type"] == "tool_result":
            result = text_in(block.get("content"))
            yield {"role": "tool", "tool_call_id": block.get("tool_use_id"), "content": result}
    rest = [b for b in blocks if b["type"] not in ("tool_use", "tool_result", "thinking")]
    if rest or calls:
        is_text = all(block["type"] == "text" for block in rest)
        content = text_in(rest) if is_text else list(map(_chat_part, rest))
        listed = {"tool_calls": calls} if calls else {}
        yield {"role": message["role"], "content": content, **listed}


def _as_received(original: _Body, calls: list[_Body]) -> _Body:
    """Return the model's own earlier message, with an id from `calls` on each of its calls."""
    fields = {key: value for key, value in original.items() if value and key != "function_call"}
    if calls:
        pairs = zip(original.get("tool_calls") or calls, calls, strict=False)
        fields["tool_calls"] = [received | {"id": call["id"]} for received, call in pairs]
    return {"role": "assistant", "content": "", **fields}


def _chat_call(block: Block) -> _Body:
    function = {"name": block.get("name"), "arguments": as_text(block.get("input", {}))}
    return {"id": block.get("id"), "type": "function", "function": function}


def _chat_part(block: Block) -> Block:
    match block:
        case {"type": "text", "text": text}:
            return {"type": "text", "text": text}
        case {"type": "image", "source": {"media_type": kind, "data": data}}:
            return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
        case {"type": "image", "source": {"url": url}}:
            return {"type": "image_url", "image_url": {"url": url}}
    return block


# Requests for Responses


def _responses_body(request: Request, model: str) -> _Body:
    """Return the request for the Responses API."""
    # Nothing is stored with the service, so reasoning comes and goes back encrypted.
    messages = [each for message in request["messages"] for each in _responses_items(message)]
    body: _Body = {"input": _system_messages(request) + messages, "store": False}
    body["max_output_tokens"] = max(request["max_tokens"], _LEAST_CAP)
    if not _NEVER_REASONS.search(model):
        body["include"] = ["reasoning.encrypted_content"]
    return body | _responses_settings(request)


def _responses_settings(request: Request) -> _Body:
    """Return the request's tools, schema and options. An option may be in either API's spelling."""
    given = _chat_settings(request)
    settings = {
        name: given[name] for name in given if name not in (*_NESTED_IN_RESPONSES, *_CAP_NAMES)
    }
    for name, value in given.items():
        if name in _CAP_NAMES:
            settings["max_output_tokens"] = value
        elif name in _NESTED_IN_RESPONSES:
            outer, inner = _NESTED_IN_RESPONSES[name]
            others = settings.get(outer)
            settings[outer] = (others if isinstance(others, dict) else {}) | {
                inner: _flattened(value)
            }
        elif name == "tool_choice":
            settings[name] = _flattened(value)
        elif name == "tools" and isinstance(value, list):
            settings[name] = list(map(_responses_tool, value))
    return settings


def _responses_items(message: _Body) -> Iterator[_Body]:
    if output := at(message, "original.output"):
        yield from output  # whole, since a reasoning item is refused without the one after it
        return
    for each in _chat_messages({"role": message["role"], "content": message["content"]}):
        role, content = each["role"], each["content"]
        if role == "tool":
            call = each["tool_call_id"]
            yield {"type": "function_call_output", "call_id": call, "output": content}
        elif isinstance(content, list):
            yield {"role": role, "content": list(map(_responses_part, content))}
        elif content or "tool_calls" not in each:
            yield {"role": role, "content": content}
        for call in each.get("tool_calls", ()):
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _responses_part(part: Block) -> Block:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part


def _responses_tool(tool: Any) -> Any:
    # Unless told not to, Responses makes a schema strict, and so every argument required.
    return {"strict": False} | _flattened(tool) if at(tool, "function") else tool


def _flattened(value: Any) -> Any:
    """Turn Chat's `{"type": "x", "x": {"name": …}}` into Responses' `{"type": "x", "name": …}`."""
    match value:
        case {"type": str(kind)} if isinstance(value.get(kind), dict):
            return {"type": kind, **value[kind]}
    return value
