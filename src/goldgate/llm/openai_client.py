"""Any OpenAI-compatible endpoint as a judge, through the openai SDK."""

import os

import openai
from msgspec import Struct

from goldgate.llm import faults
from goldgate.llm.messages import Reply, Request, decode, room
from goldgate.records.answers import Usage
from goldgate.throttle import Unavailable

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}


class _Said(Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _Said
    finish_reason: str | None = None


class _PromptDetails(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_tokens_details: _PromptDetails | None = None

    def usage(self) -> Usage:
        cached = (self.prompt_tokens_details or _PromptDetails()).cached_tokens or 0
        return Usage(self.prompt_tokens - cached, self.completion_tokens, cached)


class _Completion(Struct):
    choices: list[_Choice]
    model: str | None = None
    usage: _Usage | None = None


class OpenAIClient:
    def __init__(self) -> None:
        key = os.environ.get("OPENAI_API_KEY")
        if not key and not os.environ.get("OPENAI_BASE_URL"):
            raise faults.Refused("An `openai:` judge needs `OPENAI_API_KEY` or `OPENAI_BASE_URL`")
        # A local server wants no key, but the SDK does.
        self._sdk = openai.AsyncOpenAI(
            api_key=key or "none", max_retries=0, timeout=openai.Timeout(3600, connect=5)
        )
        self._create = self._sdk.chat.completions.with_raw_response.create

    async def send(self, model: str, request: Request) -> Reply:
        try:
            response = await self._create(model=model, **_translated(request))
        except openai.APIStatusError as error:
            raise faults.from_status(
                error.status_code,
                error.response.headers,
                message=error.body.get("message") if isinstance(error.body, dict) else None,
                code=error.code,
                service="The OpenAI-compatible API",
                credentials="`OPENAI_API_KEY`",
            ) from None
        except openai.APIConnectionError as error:
            raise faults.from_connection(error) from None
        reply = _reply(decode(await response.http_response.aread(), _Completion))
        needs = {
            "x-ratelimit-remaining-requests": 1,
            "x-ratelimit-remaining-tokens": (reply.usage or Usage()).input_tokens,
        }
        reply.room = room(response.headers, needs)
        return reply

    async def close(self) -> None:
        await self._sdk.close()


def _translated(request: Request) -> Request:
    system = [{"role": "system", "content": request["system"]}] if "system" in request else []
    translated = {
        "messages": system + request["messages"],
        "max_completion_tokens": request["max_tokens"],
    }
    if "output_config" in request:
        schema = request["output_config"]["format"]["schema"]
        translated["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "verdict", "strict": True, "schema": schema},
        }
    return translated


def _reply(completion: _Completion) -> Reply:
    if not completion.choices:
        raise Unavailable("the reply has no choices")
    said, finish = completion.choices[0].message, completion.choices[0].finish_reason or "stop"
    return Reply(
        content=[{"type": "text", "text": said.content or ""}],
        stop_reason="refusal" if said.refusal else _STOP_REASONS.get(finish, finish),
        model=completion.model,
        usage=completion.usage.usage() if completion.usage else None,
    )
