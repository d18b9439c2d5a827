"""Moments, as logs record them and as people type them."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LATEST_SECONDS = 1e11  # the year 5138: a larger number counts something finer than seconds


def read_time(value: Any) -> datetime | None:
    """ISO 8601 (UTC unless it says otherwise), or Unix time in any unit down to nanoseconds."""
    text = str(value).strip()
    try:
        if re.fullmatch(r"\d{9,19}(\.\d+)?", text):
            seconds = float(text)
            while seconds > _LATEST_SECONDS:
                seconds /= 1000
            return datetime.fromtimestamp(seconds, UTC)
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def typed_time(text: str) -> datetime:
    """A time, or an age such as `24h`. Raises ValueError."""
    if age := re.fullmatch(r"(\d{1,4}) ?([mhdw])", text):
        return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
    if moment := read_time(text):
        return moment
    raise ValueError("expected an age such as 90m, 24h or 7d, or a time such as 2027-01-31T09:00")
