"""Whether a tool's result is an error."""

import re
from typing import Any

from goldgate.dialects.loose import at, string, unpack

_MARKS = {
    "status": ("error", "failed"),  # Bedrock, LangChain, tools that OpenAI runs
    "outcome": ("failed", "retried"),  # pydantic-ai
    "partKind": ("retry-prompt",),  # pydantic-ai
    "type": ("tool-error",),  # the AI SDK's steps
    "output.type": ("error-text", "error-json"),  # the AI SDK's messages
}
_OPENING = re.compile(
    r"""
      ([\w.]*(Error|Exception) | error | ERROR) [:(]  # TypeError: no such order
    | Error \ \w+ing \ .*:                            # Error executing tool pay: no such order
    | An \ error \ occurred                           # OpenAI's Agents SDK
    | Tool \ '.+' \ failed                            # LangChain
    | Invalid \ input \ for \ tool                    # the AI SDK
    | Traceback \ \(
    """,
    re.VERBOSE,
)
_RETRY_ENDING = "Fix the errors and try again."  # older versions of pydantic-ai


def is_marked_as_error(part: Any) -> bool:
    """Whether the message or part that holds a result has a field which says that it failed."""
    return _holds_error(part) or any(string(part, key) in marks for key, marks in _MARKS.items())


def reads_as_error(result: str) -> bool:
    """Whether a result calls itself an error. OpenAI's APIs have no field for that.

    True of `{"error": "No such order"}` and `KeyError: 'order'`, but not of `Found 2 errors`.
    """
    text = result.strip()
    return bool(_OPENING.match(text)) or text.endswith(_RETRY_ENDING) or _holds_error(unpack(text))


def _holds_error(data: Any) -> bool:
    return any(at(data, key) for key in ("error", "errorText", "isError"))
