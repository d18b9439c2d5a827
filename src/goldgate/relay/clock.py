"""Finding the dates and times in a text that the clock gave."""

import calendar
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from time import localtime
from typing import NamedTuple

Period = tuple[float, float]  # from and to, in seconds since 1970

_DAY, _ZONE_STEP = 86400, 1800
_BESIDE = 24  # characters between the parts of one timestamp
_MONTHS = {name[:3]: number for number, name in enumerate(calendar.month_name) if name}
_WEEKDAYS = [name[:3] for name in calendar.day_name]
_MONTH, _NTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*", r"\d\d?(?:st|nd|rd|th)?"
_PARTS = re.compile(
    rf"""(?<![\d.])(?=[\dADFJMNOSTW])(?:
      (?P<date> \d{{1,4}}[-/.年]\d\d?[-/.月]\d{{1,4}} | 20\d{{6}}
        | {_MONTH}\.?\ +{_NTH}(?:,?\ \d{{4}})? | {_NTH}(?:\ of)?[ -]{_MONTH}(?:,?[ -]\d{{4}})? )
    | (?<!\d:)(?<![+-])(?P<time> (?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?
        (?:\s?(?P<half>[AaPp])[Mm]\b)? )
    | (?P<epoch> [12]\d{{9}}(?:\d{{3}}|\.\d+)? )
    | (?P<weekday> (?:{"|".join(_WEEKDAYS)})(?:[a-z]{{0,3}}day)?\b )
    )(?!\d)""",
    re.VERBOSE,
)


class Reading(NamedTuple):
    start: int
    end: int
    form: str  # how it is written
    may_be_fixed: bool  # a file could hold it by chance, which it could not to the second
    # Of a date: its distance from today and, where that shows, "dm" or "md" for what comes first.
    signs: tuple[str, ...] = ()


def parts_of(text: str) -> list[re.Match[str]]:
    """All that looks like a date or a time."""
    return list(_PARTS.finditer(text))


def readings(parts: list[re.Match[str]], periods: Sequence[Period]) -> Iterator[Reading]:
    """The times that fall within the periods, and the dates within a day of them."""
    for index, part in enumerate(parts):
        if part["time"] and _zone(part, periods) is None:  # as most are
            continue
        near = [
            each
            for each in parts[max(0, index - 2) : index + 3]
            if each.start() - part.end() <= _BESIDE >= part.start() - each.end()
        ]
        if form := _form(part, near, periods):
            timed = (each for each in near if each["second"] and _zone(each, periods) is not None)
            yield Reading(*part.span(), form[0], not part["epoch"] and not any(timed), form[1:])


def _form(
    part: re.Match[str], near: list[re.Match[str]], periods: Sequence[Period]
) -> tuple[str, ...] | None:
    """A reading's `form` and then its `signs`, or None if the clock did not give it."""
    shape = re.sub(r"\d+", "#", re.sub(r"[A-Za-z]+", "@", " ".join(part[0].split())))
    if part["epoch"]:
        is_now = any(start - 1 <= int(part[0][:10]) <= end for start, end in periods)
        return (f"epoch {shape}",) if is_now else None
    zones = (_zone(each, periods) for each in ([part] if part["time"] else near) if each["time"])
    zone = next((each for each in zones if each is not None), None)
    days = _days_around(tuple(int(moment // 60) for each in periods for moment in each), zone or 0)
    if part["date"]:
        for day, away in days.items():
            if orders := _orders(part[0], day):
                if orders == ["ymd"]:
                    return f"date {shape}, year first", f"{away:+}"
                order = [orders[0][:2]] if len(orders) == 1 and "@" not in shape else []
                return f"date {shape}", f"{away:+}", *order
        return None
    is_dated = any(_orders(each[0], day) for each in near if each["date"] for day in days)
    if part["time"]:
        # Any half hour is the time somewhere, so another zone's needs its date beside it.
        form = f"time {shape} at {zone / 3600:+g} h" if zone else f"time {shape}"
        return (form,) if is_dated or not zone else None
    if not is_dated and not part.string.endswith("oday is ", 0, part.start()):
        return None
    named = (away for day, away in days.items() if _WEEKDAYS[day.weekday()] == part[0][:3])
    return next((("weekday", f"{away:+}") for away in named), None)


def _zone(time: re.Match[str], periods: Sequence[Period]) -> int | None:
    """The seconds from UTC of a zone whose clock showed the time. This machine's counts as 0."""
    hour = int(time["hour"])
    hour = hour % 12 + 12 * (time["half"] in "Pp") if time["half"] else hour
    shown = hour * 3600 + int(time["minute"]) * 60 + int(time["second"] or 0)
    for start, end in periods:
        earliest = start - (1 if time["second"] else 60)
        own = localtime(end).tm_gmtoff
        if min((shown - earliest) % _DAY, (shown - own - earliest) % _DAY) <= end - earliest:
            return 0
        moment = earliest + (shown - earliest) % _ZONE_STEP
        if moment <= end:
            return round(shown - moment + _DAY / 2) % _DAY - _DAY // 2
    return None


@lru_cache(maxsize=16)
def _days_around(minutes: tuple[int, ...], zone: int) -> dict[date, int]:
    """Today, yesterday and tomorrow in the zone, each with its distance from today."""
    today = {datetime.fromtimestamp(60 * minute + zone, UTC).date() for minute in minutes}
    today |= set() if zone else {date.fromtimestamp(60 * minute) for minute in minutes}
    return dict.fromkeys(today, 0) | {min(today) - timedelta(1): -1, max(today) + timedelta(1): 1}


@lru_cache(maxsize=4096)
def _orders(written: str, day: date) -> list[str]:
    """The ways in which the text spells the day, such as "dmy"."""
    words = re.findall(r"\d{1,4}|[A-Z][a-z]{2}", re.sub(r"^(\d{4})(\d\d)", r"\1 \2 ", written))
    numbers = [int(word) % 2000 if word.isdigit() else _MONTHS.get(word) for word in words]
    parts = {"y": day.year % 2000, "m": day.month, "d": day.day}
    orders = ("ymd",) if len(words[0]) == 4 else ("mdy", "dmy", "md", "dm")
    return [each for each in orders if numbers == [parts[name] for name in each]]
