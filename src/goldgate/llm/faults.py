"""Turning a model service's errors into exceptions that say whether a retry can help."""

import re
from collections.abc import Mapping
from typing import Any

from goldgate.dialects.loose import at, objects, string, unpack
from goldgate.records.errors import NoKey, ServiceDown
from goldgate.records.secrets import Redactor
from goldgate.throttle import Busy, Unavailable

_DETAIL_CHARACTERS = 300
# Most of these come as HTTP 400, like a bad request. Some have a code, and some only a message.
_OUT_OF_MONEY = re.compile(
    r"spend[_ ]limit|usage limit|insufficient[_ ](quota|balance)|credit balance|enable billing"
    r"|billing_(hard_limit|not_active|required|unavailable|disabled)"
)
_WHICH_WORKSPACE = re.compile(r"anthropic-workspace-id|(more than one|multiple|several) workspace")
_BAD_KEY = re.compile(r"api_key_(invalid|expired)|api key (not valid|expired)")
_ACCOUNT_BARRED = re.compile(
    r"organization_(on_hold|type_not_supported|not_eligible)|parent_organization_required|cmek_"
    r"|account_deactivated|key_creator_not_member|region_not_supported|unsupported_region"
    r"|organization has been disabled|location is not supported"
)
_FEATURE_POLICY = "allowedpartnermodelfeatures"  # Vertex's, which bars structured output
_NO_QUOTA = re.compile(r"\blimit(:| of)? 0(?![.\d]*\d)", re.IGNORECASE)
# As in "Limit 30000, Used 29000, Requested 2000", where "Used" may be missing.
_LIMIT = re.compile(r"\blimit (\d{1,12}), (?:used \d+, )?requested ~?(\d{1,12})", re.IGNORECASE)


class Refused(ServiceDown):
    """The key, the account or the settings are wrong, so every call will fail.

    The other judge does not stand in, as it does in an outage.
    """


class NotConnected(Refused, NoKey):
    """This job has no credentials for the service, or no SDK."""


class Rejected(Exception):
    """This one request is invalid, or names something that does not exist."""

    def __init__(self, detail: str, status: int) -> None:
        super().__init__(detail)
        self.status = status


class TimedOut(Exception):
    """This one request took too long, though the service is up."""


def from_status(
    status: int, headers: Mapping[str, str], body: Any, *, service: str, credentials: str
) -> Exception:
    """Return the exception for an HTTP error: Refused, Busy, Unavailable or Rejected.

    `credentials` names what the user should check if the key is refused.
    """
    if fault := account_fault(status, body, service=service, credentials=credentials):
        return Refused(fault)
    error = _error_object(body)
    detail = _detail(status, error)
    if status in (429, 529) and not says_request_too_large(_message(error)):
        # Google says how long to wait in the body.
        delays = (string(each, "retryDelay") for each in objects(at(error, "details")))
        delay = next(filter(None, delays), "").removesuffix("s")
        return Busy(detail, {"retry-after": delay, **headers} if delay else headers)
    if status in (408, 409) or status >= 500:
        return Unavailable(detail)
    return Rejected(detail, status)


def from_connection(error: Exception) -> Unavailable:
    return Unavailable(f"connection failed: {str(error.__cause__ or '') or error}")


def account_fault(
    status: int, body: Any, *, service: str = "the model's service", credentials: str = "the key"
) -> str | None:
    """Return advice for the user if an HTTP error is about the key or the account, or else None."""
    if not 400 <= status < 500:
        return None
    error = _error_object(body)
    detail = _detail(status, error)
    reasons = [string(each, "reason") for each in objects(at(error, "details"))]  # Google's
    clues = " ".join([detail, string(error, "details.error_code", "code"), *reasons]).lower()
    service = service[:1].upper() + service[1:]
    if status == 402 or _OUT_OF_MONEY.search(clues):
        return (
            f"{service} has reached the account's spend limit ({detail}); "
            "raise the limit or add credit, then re-run"
        )
    if status == 429 and _NO_QUOTA.search(_message(error)):
        return f"{service} gives the account no quota for this model ({detail}); ask for some"
    if _WHICH_WORKSPACE.search(clues):
        return (
            f"{service} must be told which of the key's workspaces to use ({detail}); "
            "set `ANTHROPIC_WORKSPACE_ID`, or use a key that belongs to one workspace"
        )
    if _ACCOUNT_BARRED.search(clues):
        return f"{service} refuses the account ({detail}); settle that with the provider"
    if (status in (401, 403) and _FEATURE_POLICY not in clues) or _BAD_KEY.search(clues):
        return f"{service} refused the credentials ({detail}); check {credentials}"
    return None


def says_request_too_large(message: str) -> bool:
    """Return whether a 429's message shows a request above the whole limit, which no wait cures."""
    return any(0 < int(limit) < int(needed) for limit, needed in _LIMIT.findall(message))


def _error_object(body: Any) -> Any:
    """Return the part of an error's body that has its message and its code."""
    # Bedrock's errors have no "error" around them, and Google's may stand in a list.
    data = unpack(body.decode(errors="replace") if isinstance(body, bytes) else body)
    data = next(iter(objects(data)), data)
    inner = at(data, "error") or data
    return {"message": inner} if isinstance(inner, str) and inner is not data else inner


def _message(error: Any) -> str:
    return string(error, "message", "detail")


def _detail(status: int, error: Any) -> str:
    message = Redactor().text(_message(error))[:_DETAIL_CHARACTERS]
    return f"HTTP {status}: {message}" if message else f"HTTP {status}"
