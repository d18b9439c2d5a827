"""The ways in which a model's service says no, and which of them are worth a retry."""

from collections.abc import Mapping

from goldgate.records.errors import ServiceDown
from goldgate.throttle import Busy, Unavailable

_DETAIL_CHARACTERS = 300
_OUT_OF_MONEY = (
    "spend_limit",
    "spend limit",
    "usage limit",
    "insufficient_quota",
    "credit balance",
)


class Refused(ServiceDown):
    """The key, the account or the settings are wrong. No other model should stand in."""


class Rejected(Exception):
    """This one request is invalid, or names something that does not exist."""

    def __init__(self, detail: str, status: int) -> None:
        super().__init__(detail)
        self.status = status


class TimedOut(Exception):
    """This one request took too long, though the service is up."""


def from_status(
    status: int,
    headers: Mapping[str, str],
    *,
    message: object,
    code: object,
    service: str,
    credentials: str,
) -> Exception:
    """The exception for an HTTP error. `credentials` names what the user should check."""
    detail = f"HTTP {status}"
    if message and isinstance(message, str):
        detail += f": {message[:_DETAIL_CHARACTERS]}"
    if status == 402 or any(sign in f"{code} {detail}".lower() for sign in _OUT_OF_MONEY):
        return Refused(
            f"{service} has reached the account's spend limit ({detail}); "
            "raise the limit or add credit, then re-run"
        )
    if status in (401, 403):
        return Refused(f"{service} refused the credentials ({detail}); check {credentials}")
    if status in (429, 529):
        return Busy(detail, headers)
    if status in (408, 409) or status >= 500:
        return Unavailable(detail)
    return Rejected(detail, status)


def from_connection(error: Exception) -> Unavailable:
    return Unavailable(f"connection failed: {str(error.__cause__ or '') or error}")
