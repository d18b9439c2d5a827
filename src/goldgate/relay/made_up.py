"""The values that an agent makes up anew in each trial, such as today's date or a UUID.

A request is known by its text with a blank for each. A recorded reply has blanks where it repeated
them, and a later trial fills those in with its own.
"""

import calendar
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from time import localtime
from typing import Any, NamedTuple

import msgspec

from goldgate.git.tree import Tree
from goldgate.records.digest import digest
from goldgate.relay.request import SentRequest

Period = tuple[float, float]  # from and to, in seconds since 1970

_ID, _VARIED = "id", "varied"  # the forms of what is not read off the clock
_LONG_WORD = "[A-Za-z0-9_-]{16,}"
_HEX_ID = re.compile(
    r"(?<!\d\.)(?<![A-Za-z0-9])([\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{16,})(?![A-Za-z0-9])",
    re.IGNORECASE,
)
_ATTACHMENT = re.compile(r"(data:[\w/+.-]+;base64,)?[\w+/=-]{200,}")
_LEAD_IN = re.compile(r'[^"\n\\]{0,12}$')  # what a file could have in common with a request
_JSON_STRING = re.compile(r'(?:"(\w+)": ?)?"((?:[^"\\]++|\\.)*+)"')
_BLANK = re.compile(r"\0goldgate ([\w:]+)\0")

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


class Found(NamedTuple):
    """A part of a text that may be made up."""

    start: int
    end: int
    form: str  # how it is written
    may_be_fixed: bool  # a file could hold it by chance, which it could not to the second
    # Of a date: its distance from today and, where that shows, "dm" or "md" for what comes first.
    signs: tuple[str, ...] = ()


class FixedValues:
    """The values that stand in the repository or the environment, and so are not made up."""

    def __init__(self, tree: Tree, variables: Callable[[], Collection[str]]) -> None:
        self._tree, self._variables = tree, variables
        self._in_files = cache(self._search)
        self._runs = cache(lambda least: "\n".join(set(tree.matches(f"[^ ]{{{least},}}"))))

    def contains(self, value: str, lead_in: str | None) -> bool:
        """Return whether a tracked file or a variable holds the value.

        Given the `lead_in` that it had in the request, a file must have it after the same words,
        since any file may mention today's date.
        """
        if lead_in is None:
            return value in self._long_words or any(value in each for each in self._variables())
        return value in self._variables() or self._in_files(value, lead_in)

    def contains_secret(self, value: str) -> bool:
        """Return the same for a credential."""
        # Each trial may sign in anew, so one search of the files serves for all of them.
        places = (*self._variables(), self._runs(min(len(value), 32)))
        return any(value in each for each in places)

    def _search(self, value: str, lead_in: str) -> bool:
        whole = re.compile(rf"(?<!\w){re.escape(value)}(?!\d)")
        files = self._tree.files_containing(lead_in + value, ":!*.lock")
        return any(whole.search(self._tree.text(path)) for path in files)

    @cached_property
    def _long_words(self) -> str:
        return "\n".join(set(self._tree.matches(_LONG_WORD)))


class MadeUpValues:
    """The values that one trial has made up."""

    def __init__(self, fixed: FixedValues, vary: Sequence[str]) -> None:
        self._fixed, self._vary = fixed, [re.compile(pattern) for pattern in vary]
        self.issued: set[str] = set()  # the credentials that the trial signed in with
        self._values: dict[str, str] = {}  # by label; the provider may still hold their requests
        # Every request repeats the prompt and the conversation so far.
        self._scanned = lru_cache(maxsize=256)(lambda text: (_ids(text), date_parts(text)))

    def with_blanks(
        self, request: Any, periods: Sequence[Period], was_given: Callable[[str], bool]
    ) -> tuple[Any, list[str], str]:
        """Return the JSON data with blanks, each blank's value in turn, and the signs of its dates.

        A time is made up if it lies within the `periods`. `was_given` says whether the case or an
        earlier reply holds a value.
        """
        values: list[str] = []
        numbers: dict[str, int] = {}
        signs: list[str] = []

        def blanked(text: str) -> str:
            pieces, done = [], 0
            for start, end, form, may_be_fixed, own in sorted(self._candidates(text, periods)):
                value = text[start:end]
                if start < done or (value not in self._values.values() and was_given(value)):
                    continue
                lead_in = None if form == _ID else _lead_in(text, start)
                if may_be_fixed and self._fixed.contains(value, lead_in):
                    continue
                if form in (_ID, _VARIED):  # two looks at the clock agree only by chance
                    form = f"{form} {numbers.setdefault(value, len(numbers) + 1)}"
                pieces += [text[done:start], f"⟨{form}⟩"]
                values.append(value)
                signs.extend(own)
                done = end
            return "".join([*pieces, text[done:]])

        return _map_texts(request, blanked), values, " ".join(signs)

    def note(self, blanked: SentRequest, values: Sequence[str]) -> dict[str, str]:
        """Remember a request's values, and return all that its reply could repeat, by label."""
        own = {str(number): value for number, value in enumerate(values)}
        if values and "⟨date " in blanked.canonical:  # a model gives a tool its dates in ISO's form
            own |= {f"day{n}": str(date.today() + timedelta(n - 1)) for n in range(3)}
        earlier = dict(self._values)
        for label, value in own.items():
            if value not in self._values.values() and value not in blanked.canonical:
                self._values.setdefault(f"{blanked.digest}:{label}", value)
        return own | earlier

    def gist(self, said: object) -> str:
        """Return a digest of what was said, less this trial's values. Empty if it has none."""
        text = msgspec.json.encode(said).decode() if self._values else ""
        return text and digest(blank_out(text, self._values, is_stream=False))

    def forget_texts(self) -> None:
        self._scanned.cache_clear()

    def _candidates(self, text: str, periods: Sequence[Period]) -> Iterator[Found]:
        if _ATTACHMENT.fullmatch(text):
            return
        ids, parts = self._scanned(text)
        whole = self._issued_in(text)
        yield from whole
        for each in (*ids, *clock_readings(parts, periods)):
            if not any(other.start <= each.start < other.end for other in whole):
                yield each
        for match in (match for pattern in self._vary for match in pattern.finditer(text)):
            start, end = match.span(match.lastindex or 0)
            if start < end:
                yield Found(start, end, _VARIED, True)

    def _issued_in(self, text: str) -> list[Found]:
        present = [
            each for each in self.issued if each in text and not self._fixed.contains_secret(each)
        ]
        pattern = "|".join(map(re.escape, sorted(present, key=len, reverse=True)))
        found = re.finditer(pattern, text) if present else ()
        return [Found(*match.span(), _ID, False) for match in found]


def blank_out(reply: str, values: dict[str, str], *, is_stream: bool) -> str:
    """Return the reply with a blank wherever it repeats one of the values, given by label."""
    blanks = {in_json(value): f"\0goldgate {label}\0" for label, value in reversed(values.items())}
    # A short value may be part of a longer one, and a very short one is there by chance.
    texts = [
        re.escape(text) if len(text) >= 10 else rf"(?<!\d){re.escape(text)}(?![\da-z])"
        for text in sorted(blanks, key=len, reverse=True)
        if len(text) > 2
    ]
    if not texts:
        return reply
    pattern = re.compile("|".join(texts))
    if not is_stream:
        return pattern.sub(lambda match: blanks[match[0]], reply)
    # A stream sends each text in pieces, under one key, and may cut a value anywhere.
    places: defaultdict[str, list[int]] = defaultdict(list)
    for string in _JSON_STRING.finditer(reply):
        places[string[1]] += range(*string.span(2))
    characters = list(reply)
    for own in places.values():
        for match in pattern.finditer("".join(reply[at] for at in own)):
            for at in own[match.start() : match.end()]:
                characters[at] = ""
            characters[own[match.start()]] = blanks[match[0]]
    return "".join(characters)


def fill_in(reply: str, values: Mapping[str, str]) -> str:
    """Return the reply with its blanks filled. Raises KeyError for a blank with no value."""
    return _BLANK.sub(lambda blank: in_json(values[blank[1]]), reply)


def _ids(text: str) -> list[Found]:
    spans = []
    for word in re.finditer(_LONG_WORD, text):
        inner = [each.span() for each in _HEX_ID.finditer(text, *word.span())]
        spans += inner or [word.span()] * _is_random(word[0])
    return [Found(start, end, _ID, True) for start, end in spans]


def _is_random(word: str) -> bool:
    """Return True for a ULID or a Nano ID, and False for `claude-sonnet-4-5` or `getWeather`."""
    if any(not run.isalpha() and not run.isdigit() for run in re.findall(r"[^\W_]{16,}", word)):
        return True
    if re.fullmatch(r"([A-Z]?[a-z]{2,}+[_-]?)+", word):
        return False
    kinds = [(each.isdigit(), each.isupper()) for each in word if each.isalnum()]
    return len(kinds) > 12 and sum(a != b for a, b in pairwise(kinds)) > len(kinds) / 3


def _lead_in(text: str, start: int) -> str:
    """Return the few characters that stand before a value on its line."""
    found = _LEAD_IN.search(text[max(0, start - 12) : start])
    return found[0] if found else ""


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return the JSON data with each text changed, in an order that no client can affect."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    if isinstance(value, dict):
        return value | {k: _map_texts(value[k], change) for k in sorted(value) if k != "model"}
    if type(value) in (int, float) and value > 1e9:  # perhaps the time, as a number
        return text if (text := change(str(value))) != str(value) else value
    return value


def in_json(value: str) -> str:
    """Return the text as it stands inside a JSON string."""
    return json.dumps(value, ensure_ascii=False)[1:-1]


# Dates and times that the clock gave


def date_parts(text: str) -> list[re.Match[str]]:
    """Return all that looks like a date or a time."""
    return list(_PARTS.finditer(text))


def clock_readings(parts: list[re.Match[str]], periods: Sequence[Period]) -> Iterator[Found]:
    """Yield the times that fall within the periods, and the dates within a day of them."""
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
            yield Found(*part.span(), form[0], not part["epoch"] and not any(timed), form[1:])


def _form(
    part: re.Match[str], near: list[re.Match[str]], periods: Sequence[Period]
) -> tuple[str, ...] | None:
    """Return a part's `form` and then its `signs`, or None if the clock did not give it."""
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
    """Return the seconds from UTC of a zone whose clock showed the time. This machine's is 0."""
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
    """Return today, yesterday and tomorrow in the zone, each with its distance from today."""
    today = {datetime.fromtimestamp(60 * minute + zone, UTC).date() for minute in minutes}
    today |= set() if zone else {date.fromtimestamp(60 * minute) for minute in minutes}
    return dict.fromkeys(today, 0) | {min(today) - timedelta(1): -1, max(today) + timedelta(1): 1}


@lru_cache(maxsize=4096)
def _orders(written: str, day: date) -> list[str]:
    """Return the ways in which the text spells the day, such as "dmy"."""
    words = re.findall(r"\d{1,4}|[A-Z][a-z]{2}", re.sub(r"^(\d{4})(\d\d)", r"\1 \2 ", written))
    numbers = [int(word) % 2000 if word.isdigit() else _MONTHS.get(word) for word in words]
    parts = {"y": day.year % 2000, "m": day.month, "d": day.day}
    orders = ("ymd",) if len(words[0]) == 4 else ("mdy", "dmy", "md", "dm")
    return [each for each in orders if numbers == [parts[name] for name in each]]
