"""Finding the current date and time in a prompt, so that they do not defeat replay.

Only what the clock showed is found. Any other date is part of the prompt, and its edit counts.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, date, datetime
from functools import lru_cache

Span = tuple[float, float]  # from and to, in seconds since 1970

_DAY = 86400
_ZONES = [hours * 3600 for hours in (*range(-12, 15), -3.5, 3.5, 4.5, 5.5, 5.75, 6.5, 9.5, 10.5)]
_TIME = re.compile(r"(?<![\d:+-])(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?(?:\s?([AaPp])[Mm]\b)?")
_EPOCH = re.compile(r"(?<![\d.])([12]\d{9})(?:\d{3}|\.\d+)?(?!\d)")
_BESIDE = 24  # characters between a time and the date that it belongs to


def readings(text: str, spans: Sequence[Span]) -> tuple[str, ...]:
    """The parts of the text that show a moment within one of the spans."""
    today = {day for span in spans for moment in span for day in _days_at(moment)}
    found = {written for day in today for written in _dates(day, text)}
    # Zones differ by quarters of an hour, which rules most times out at a glance.
    past = {at % 15 for start, end in spans for at in range(int(start // 60), int(end // 60) + 1)}
    minutes = "|".join(f"{minute:02}" for minute in range(60) if minute % 15 in past)
    for colon in re.finditer(f":(?:{minutes})", text):
        if match := _TIME.search(text, max(0, colon.start() - 2), colon.end() + _BESIDE):
            beside = text[max(0, match.start() - 2 * _BESIDE) : match.end() + _BESIDE]
            for day, is_our_zone in _days_showing(match, spans):
                # A time of another zone could be chance, unless that zone's date stands beside it.
                if (dates := _dates(day, beside)) or is_our_zone:
                    found |= {match[0], *dates}
    for at in _places({str(int(moment))[:5] for span in spans for moment in span}, text):
        match = _EPOCH.match(text, at)
        if match and any(start - 1 <= int(match[1]) <= end for start, end in spans):
            found.add(match[0])
    return tuple(sorted(found))


def is_written(reading: str, text: str, files_with: Callable[[str], Sequence[str]]) -> bool:
    """Whether a date that happens to be today's stands in a file, after the same words."""
    if ":" in reading or _EPOCH.fullmatch(reading) or not (files := files_with(reading)):
        return False
    # The text is JSON, in which a quote or an escape ends what a file could have in common with it.
    before = (text[max(0, at - _BESIDE // 2) : at] for at in _places([reading], text))
    lead_ins = {re.split(r'"|\\.', each)[-1] for each in before}
    return all(any(lead_in + reading in file for file in files) for lead_in in lead_ins)


def without(text: str, shown: Collection[str]) -> str:
    """Each reading leaves its shape behind, since another format is another prompt."""
    for reading in sorted(shown, key=len, reverse=True):
        shape = re.sub(r"\d+", "#", re.sub(r"[A-Za-z]+", "@", " ".join(reading.split())))
        shape = "id" if re.fullmatch("[0-9a-f]{16}", reading) else shape  # a trial's session
        text = re.sub(rf"(?<!\d){re.escape(reading)}(?!\d)", f"\0{shape}\0", text)
    return text


def _days_at(moment: float) -> set[date]:
    return {datetime.fromtimestamp(moment, UTC).date(), date.fromtimestamp(moment)}


def _days_showing(match: re.Match[str], spans: Sequence[Span]) -> Iterator[tuple[date, bool]]:
    """The date in each zone whose clock showed this time, and whether the zone is ours or UTC."""
    hour, minute, second, half = match.groups()
    hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
    shown, step = hours * 3600 + int(minute) * 60 + int(second or 0), 1 if second else 60
    for start, end in spans:
        local = datetime.fromtimestamp(end, UTC).astimezone().utcoffset()
        own = {0.0, local.total_seconds() if local else 0.0}
        for zone in {*_ZONES, *own}:
            earliest = start + zone - step
            moment = earliest + (shown - earliest) % _DAY
            if moment <= end + zone:
                yield datetime.fromtimestamp(round(moment), UTC).date(), zone in own


def _dates(day: date, text: str) -> list[str]:
    # The formats are slow to look for in a long text, and each has one of these in it.
    signs = day.strftime("%Y %b %A /%y").split()
    around = (text[max(0, at - 2 * _BESIDE) : at + 2 * _BESIDE] for at in _places(signs, text))
    return [found for part in around for found in _formats(day).findall(part)]


def _places(words: Collection[str], text: str) -> Iterator[int]:
    return (match.start() for word in words for match in re.finditer(re.escape(word), text))


@lru_cache(maxsize=16)
def _formats(day: date) -> re.Pattern[str]:
    year, number, month = day.year, f"0?{day.day}", f"0?{day.month}"
    nth, name = f"{number}(?:st|nd|rd|th)?", rf"(?:{day:%B}|{day:%b}\.?)"
    weekday = f"(?:{day:%A}|{day:%a})"
    formats = (
        f"{year}[-/.]{month}[-/.]{number}",
        f"{day:%Y%m%d}",
        f"(?:{month}[-/.]{number}|{number}[-/.]{month})(?:[-/.]{year}|/{day:%y})",
        f"{name} +{nth},? {year}",
        f"{nth}(?: of)?[ -]{name},?[ -]{year}",
    )
    any_format = "|".join(formats)
    return re.compile(
        rf"(?<!\d)(?:(?:{weekday},? \(?)?(?:{any_format})(?!\d)(?:,? \(?{weekday}\b)?"
        rf"|{weekday} {name} +{number} [\d:]{{8}} (?:[A-Z]+ )?{year}"
        rf"|{weekday},? (?:{name} +{nth}(?!\d)|{nth} {name})"
        rf"|(?<=oday is ){day:%A})"
    )
