"""Claude through the anthropic SDK: on Anthropic's API, Bedrock or Vertex."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any

import anthropic
import httpx2
import msgspec

from goldgate.config.environment import Environment
from goldgate.dialects.loose import string, unpack
from goldgate.llm import faults
from goldgate.llm.messages import Reply, Request
from goldgate.llm.providers import Provider
from goldgate.throttle import Unavailable

# Calls are timed by their callers, who know how long each may take.
_TIMEOUT = anthropic.Timeout(3600, connect=5)


def direct(provider: Provider, environment: Environment) -> "AnthropicClient":
    """Return a client for Anthropic's own API. Raises Refused if there are no credentials."""
    key, workspace = environment.get(provider.key), environment.get("ANTHROPIC_WORKSPACE_ID")
    token = None if key else environment.get("ANTHROPIC_AUTH_TOKEN")
    # With neither, the SDK looks for a saved profile or a federated identity.
    client = AnthropicClient(
        provider,
        anthropic.AsyncAnthropic,
        api_key=key,
        auth_token=token,
        base_url=environment.get(provider.url_variable),
        default_headers=workspace and (key or token) and {"anthropic-workspace-id": workspace},
    )
    if not (client.sdk.api_key or client.sdk.auth_token or client.sdk.credentials):
        raise faults.Refused(
            "The Anthropic API needs a key; set `ANTHROPIC_API_KEY` "
            "(in a workflow, the input `anthropic-api-key`)"
        )
    return client


def on_bedrock(provider: Provider, environment: Environment) -> "AnthropicClient":
    return AnthropicClient(
        provider,
        anthropic.AsyncAnthropicBedrock,
        aws_region=environment.get("AWS_REGION"),
        base_url=environment.get("ANTHROPIC_BEDROCK_BASE_URL"),
    )


def on_vertex(provider: Provider, environment: Environment) -> "AnthropicClient":
    return AnthropicClient(
        provider,
        anthropic.AsyncAnthropicVertex,
        region=environment.get("CLOUD_ML_REGION"),
        project_id=environment.get("ANTHROPIC_VERTEX_PROJECT_ID"),
        base_url=environment.get("ANTHROPIC_VERTEX_BASE_URL"),
    )


class AnthropicClient:
    def __init__(self, provider: Provider, sdk_class: type[Any], **settings: Any) -> None:
        self._provider = provider
        with self._translated_errors():
            self.sdk = sdk_class(
                max_retries=0,
                timeout=_TIMEOUT,
                # These two together take about 40% off the CPU time of a call.
                http_client=anthropic.DefaultAioHttpClient(),
                open_telemetry=False,
                **{name: value for name, value in settings.items() if value},
            )
        # Raw replies spare the SDK's pydantic models, and carry the rate-limit headers.
        self._create = self.sdk.messages.with_raw_response.create

    async def send(self, model: str, request: Request) -> Reply:
        arguments = {name: value for name, value in request.items() if name != "options"}
        with self._translated_errors():
            response = await self._create(
                model=model, **arguments, extra_body=request.get("options")
            )
            return Reply.read(await response.read(), response.headers)

    async def submit_batch(self, model: str, requests: Mapping[str, Request]) -> str:
        entries = [
            {"custom_id": key, "params": {"model": model, **request}}
            for key, request in requests.items()
        ]
        with self._translated_errors():
            batches = self.sdk.messages.batches.with_raw_response
            return await _read_field(await batches.create(requests=entries, timeout=300), "id")

    async def batch_has_ended(self, batch: str) -> bool:
        with self._translated_errors():
            response = await self.sdk.messages.batches.with_raw_response.retrieve(batch, timeout=15)
            return await _read_field(response, "processing_status") == "ended"

    async def batch_replies(self, batch: str) -> dict[str, Reply]:
        replies = {}
        with self._translated_errors():
            async for entry in await self.sdk.messages.batches.results(batch, timeout=60):
                if entry.result.type == "succeeded":
                    message = msgspec.json.encode(entry.result.message.to_dict(warnings=False))
                    replies[entry.custom_id] = Reply.read(message)
        return replies

    async def close(self) -> None:
        await self.sdk.close()

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        """Raise the SDK's exceptions as those of `faults`."""
        service, credentials = self._provider.service, self._provider.credentials
        try:
            yield
        except anthropic.APIStatusError as error:
            status, headers = error.status_code, error.response.headers
            raise faults.from_status(
                status, headers, error.body, service=service, credentials=credentials
            ) from None
        # The last two come from a stream of batch results that breaks off.
        except (anthropic.APIConnectionError, httpx2.TransportError, JSONDecodeError) as error:
            raise faults.from_connection(error) from None
        except (Unavailable, faults.Refused):
            raise
        except Exception as error:
            # boto3 and google-auth each have their own errors for missing credentials.
            extra = self._provider.extra
            if not extra and not isinstance(error, anthropic.AnthropicError):
                raise
            needs = f"{credentials} and `goldgate[{extra}]`" if extra else credentials
            raise faults.Refused(f"{service} cannot be used ({error}); it needs {needs}") from None


async def _read_field(response: Any, name: str) -> str:
    if value := string(unpack((await response.read()).decode(errors="replace")), name):
        return value
    raise Unavailable("the reply is not the API's JSON")
