"""Claude through the anthropic SDK: on Anthropic's API, Bedrock or Vertex."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any

import anthropic
import httpx2
import msgspec
from msgspec import Struct

from goldgate.llm import faults
from goldgate.llm.messages import Block, Reply, Request, decode, room
from goldgate.llm.names import Provider
from goldgate.records.answers import Usage
from goldgate.throttle import Unavailable

# Calls are timed by their callers, who know how long each may take.
_TIMEOUT = anthropic.Timeout(3600, connect=5)
_SERVICES = {
    "anthropic": ("The Anthropic API", "`ANTHROPIC_API_KEY`"),
    "bedrock": ("Bedrock", "AWS credentials, `AWS_REGION`"),
    "vertex": (
        "Vertex AI",
        "Google's credentials, `ANTHROPIC_VERTEX_PROJECT_ID`, `CLOUD_ML_REGION`",
    ),
}


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None

    def usage(self) -> Usage:
        read, written = self.cache_read_input_tokens, self.cache_creation_input_tokens
        return Usage(self.input_tokens, self.output_tokens, read or 0, written or 0)


class _Message(Struct):
    content: list[Block]
    stop_reason: str | None = None
    model: str | None = None
    usage: _Usage | None = None

    def reply(self) -> Reply:
        usage = self.usage.usage() if self.usage else None
        return Reply(self.content, self.stop_reason, self.model, usage)


class _Batch(Struct):
    id: str
    processing_status: str = "in_progress"


class AnthropicClient:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._service, self._credentials = _SERVICES[provider]
        with self._faults():
            self._sdk = _connect(provider)
        # Raw replies spare the SDK's pydantic models, and carry the rate-limit headers.
        self._create = self._sdk.messages.with_raw_response.create

    async def send(self, model: str, request: Request) -> Reply:
        with self._faults():
            response = await self._create(model=model, **request)
            reply = decode(await response.read(), _Message).reply()
        usage = reply.usage or Usage()
        needs = {
            "anthropic-ratelimit-requests-remaining": 1,
            "anthropic-ratelimit-input-tokens-remaining": usage.input_tokens,
            "anthropic-ratelimit-output-tokens-remaining": usage.output_tokens,
        }
        reply.room = room(response.headers, needs)
        return reply

    async def submit_batch(self, model: str, requests: Mapping[str, Request]) -> str:
        entries = [
            {"custom_id": key, "params": {"model": model, **request}}
            for key, request in requests.items()
        ]
        with self._faults():
            batches = self._sdk.messages.batches.with_raw_response
            response = await batches.create(requests=entries, timeout=300)
            return decode(await response.read(), _Batch).id

    async def batch_has_ended(self, batch: str) -> bool:
        with self._faults():
            response = await self._sdk.messages.batches.with_raw_response.retrieve(
                batch, timeout=15
            )
            return decode(await response.read(), _Batch).processing_status == "ended"

    async def batch_replies(self, batch: str) -> dict[str, Reply]:
        """The entries that succeeded. Errored, cancelled and expired ones are not billed."""
        replies = {}
        with self._faults():
            async for entry in await self._sdk.messages.batches.results(batch, timeout=60):
                if entry.result.type == "succeeded":
                    message = msgspec.json.encode(entry.result.message.to_dict(warnings=False))
                    replies[entry.custom_id] = decode(message, _Message).reply()
        return replies

    async def close(self) -> None:
        await self._sdk.close()

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except anthropic.APIStatusError as error:
            # Bedrock's errors are {"message": ...}, with no "error" around them.
            bare = error.body.get("message") if isinstance(error.body, dict) else None
            raise faults.from_status(
                error.status_code,
                error.response.headers,
                message=error.api_message or bare,
                code=error.error_code,
                service=self._service,
                credentials=self._credentials,
            ) from None
        # The last two come from a stream of batch results that breaks off.
        except (anthropic.APIConnectionError, httpx2.TransportError, JSONDecodeError) as error:
            raise faults.from_connection(error) from None
        except (Unavailable, faults.Refused):
            raise
        except Exception as error:
            # boto3 and google-auth each have their own errors for missing credentials.
            if self._provider == "anthropic" and not isinstance(error, anthropic.AnthropicError):
                raise
            extra = "" if self._provider == "anthropic" else f" and `goldgate[{self._provider}]`"
            raise faults.Refused(
                f"{self._service} cannot be used ({error}); it needs {self._credentials}{extra}"
            ) from None


def _connect(provider: Provider) -> Any:
    kinds: dict[Provider, str] = {
        "bedrock": "AsyncAnthropicBedrock",
        "vertex": "AsyncAnthropicVertex",
    }
    sdk = getattr(anthropic, kinds.get(provider, "AsyncAnthropic"))(
        max_retries=0,
        timeout=_TIMEOUT,
        # These two together take about 40% off the CPU time of a call.
        http_client=anthropic.DefaultAioHttpClient(),
        open_telemetry=False,
    )
    if provider == "anthropic" and not (sdk.api_key or sdk.auth_token or sdk.credentials):
        raise faults.Refused(
            "The Anthropic API needs a key; set `ANTHROPIC_API_KEY` "
            "(in a workflow, the input `anthropic-api-key`)"
        )
    return sdk
