"""One of the judge's models: building a request that suits it, and reading its reply strictly."""

import re
from collections import Counter
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from goldgate.dialects.agent_replies import without_thinking
from goldgate.judge import images
from goldgate.llm import names
from goldgate.llm.endpoint import CallOptions, Endpoint, Models
from goldgate.llm.faults import Refused, Rejected, TimedOut
from goldgate.llm.messages import Reply, Request, cached, text_block
from goldgate.records.errors import ServiceDown
from goldgate.records.report import Stage
from goldgate.throttle import Unavailable

T = TypeVar("T")

MAX_TOKENS = 4000  # thinking spends these too
_MOST_REPEATED_FAULTS = 4  # after which the questions are not to blame
_FENCED = re.compile(r"(`{3,})(?:json)?(.*)\1", re.DOTALL | re.IGNORECASE)
_STOP_PROBLEMS = {
    "refusal": "refused to judge",
    "max_tokens": "was cut off before its verdict",
    "model_context_window_exceeded": "ran out of context",
    "schema_enforcement_failed": "could not keep to the reply's format",
}


class NoVerdict(Exception):
    """A judge gave no usable verdict on this one question."""


class VerdictReply(Struct):
    """A judge's reply, as VERDICT_SCHEMA asks for it."""

    reason: str
    verdict: Literal["pass", "fail"]
    confidence: Literal["high", "low"]


class JudgeModel:
    def __init__(self, model: str, stage: Stage, models: Models, timeout: float) -> None:
        self.model, self.stage = model, stage
        self.effort = "low" if stage == "cheap judge" else "medium"
        self._models, self._timeout = models, timeout
        self._faults: Counter[str] = Counter()

    def request(self, system: str, text: str, schema: dict[str, Any], shared: str = "") -> Request:
        """Return a request for a reply that fits `schema`, with any images in `text` as images.

        `shared` is the start of `text` that other requests have too. It gets a cache mark.
        """
        config: dict[str, Any] = {"format": {"type": "json_schema", "schema": schema}}
        if names.accepts_effort(self.model):
            config["effort"] = self.effort
        start, rest = [], text.removeprefix(shared)
        if rest != text and rest.strip() and names.can_cache(self.model, len(system + shared)):
            start, text = [cached(shared)], rest
        image_blocks, text = images.lifted(text)
        content = [*start, *image_blocks, text_block(text)] if start or image_blocks else text
        return {
            "max_tokens": MAX_TOKENS,
            "system": system,
            "messages": [{"role": "user", "content": content}],
            "output_config": config,
        }

    async def ask(self, request: Request, reply_type: type[T]) -> T:
        """Return the model's reply as `reply_type`. An unusable one is asked for once more.

        Raises NoVerdict, ServiceDown or BudgetSpent.
        """
        endpoint = await self._models.endpoint(self.model)
        options = CallOptions(self.stage, self._timeout)
        try:
            try:
                return self.read(await endpoint.send(request, options), reply_type)
            except (NoVerdict, TimedOut):
                longer = request | {"max_tokens": 2 * MAX_TOKENS}
                return self.read(await endpoint.send(longer, options), reply_type)
        except Unavailable as error:
            if await endpoint.is_up():
                raise NoVerdict(f"{self.model} keeps failing on this answer ({error})") from None
            message = (
                f"{endpoint.throttle.service} is not answering ({error}); re-run when it is back"
            )
            raise endpoint.give_up(ServiceDown(message)) from None
        except TimedOut:
            raise self._error_for(endpoint, f"took more than {self._timeout:g} s") from None
        except Rejected as error:
            if error.status != 404:
                raise self._error_for(endpoint, f"rejected the request ({error})") from None
            message = (
                f"the judge {endpoint.throttle.service} was not found ({error}); "
                "check the models under `[judge]` and the service's base URL"
            )
            raise endpoint.give_up(Refused(message)) from None

    def read(self, reply: Reply, reply_type: type[T]) -> T:
        """Return the reply's JSON as `reply_type`. Raises NoVerdict."""
        if (stop := reply.stop_reason) not in ("end_turn", None):
            problem = _STOP_PROBLEMS.get(stop or "", f"stopped with {stop}")
            raise NoVerdict(f"{self.model} {problem}")
        text = without_thinking(reply.text).strip()
        # The JSON, fenced or not, must be all: a verdict quoted in prose may be the agent's.
        fenced = _FENCED.fullmatch(text)
        try:
            return msgspec.json.decode(fenced[2] if fenced else text, type=reply_type)
        except (msgspec.MsgspecError, RecursionError):
            raise NoVerdict(f"{self.model} did not reply with a verdict in JSON") from None

    def _error_for(self, endpoint: Endpoint, problem: str) -> Exception:
        """Return NoVerdict, or ServiceDown if the model keeps failing so and has never answered."""
        self._faults[problem] += 1
        if endpoint.answered or self._faults[problem] < _MOST_REPEATED_FAULTS:
            return NoVerdict(f"{self.model} {problem}")
        message = f"the judge {endpoint.throttle.service} always {problem}; check `[judge]`"
        return endpoint.give_up(ServiceDown(message))


def reply_schema(**choices: list[str]) -> dict[str, Any]:
    """Return the schema of a reply with a "reason", and then one of the values for each choice."""
    # The reason comes first, so that it informs the choices.
    properties: dict[str, Any] = {"reason": {"type": "string"}}
    properties |= {name: {"type": "string", "enum": values} for name, values in choices.items()}
    return closed_object(properties)


def closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of an object with all these keys and no other.

    Structured output takes no other kind.
    """
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


VERDICT_SCHEMA = reply_schema(verdict=["pass", "fail"], confidence=["high", "low"])
