"""Finding email addresses and phone, card and account numbers, but not order numbers or dates."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from goldgate.records.secret_detection import is_secret_field
from goldgate.records.secrets import shaped_like_secrets

_SHORTEST_IBAN = 15
_ALPHANUMERIC = re.compile(r"[A-Za-z0-9]+")
# JSON inside text: the `n` of `\n` is no part of the number or the address that follows it.
_ESCAPE = re.compile(r"\\+(?:[nrtbf]|u00[0-2a][0-9a-f]|u20[0-9a-f]{2})", re.IGNORECASE)


class Found(NamedTuple):
    start: int
    end: int
    kind: str


class _Detector(NamedTuple):
    kind: str
    pattern: re.Pattern[str]
    personal_length: Callable[[str, str], int]


def find(text: str, field: str) -> Iterator[Found]:
    """Yield the personal data and the keys in a text. Finds may overlap.

    `field` is the name of the key that holds the text, and is read like words before it.
    """
    yield from (Found(*extent, "key") for extent in shaped_like_secrets(text))
    yield from personal_data(text, field)
    if is_secret_field(field, text):
        yield Found(0, len(text), "key")


def personal_data(text: str, field: str = "") -> Iterator[Found]:
    """Yield what `find` does, less the keys."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda escape: "\n" * len(escape[0]), text)
    for kind, pattern, personal_length in _detectors_for(text):
        position = 0
        while match := pattern.search(text, position):
            before = f"{field} {text[max(0, match.start() - 40) : match.start()]}"
            if length := personal_length(match[0], before):
                yield Found(match.start(), match.start() + length, kind)
            position = match.start() + (length or 1)


def identity(kind: str, value: str) -> str:
    """Return a form of the value that is the same however it is spelt."""
    if kind == "phone":
        return _digits(value)[-9:]  # with or without the country code
    if kind in ("card", "iban"):
        return re.sub(r"\W", "", value).upper()
    return value.lower().replace("%40", "@") if kind == "email" else value


def _detectors_for(text: str) -> list[_Detector]:
    """Return the detectors that could match. Most text has no address and no long number."""
    address, number = "@" in text or "%40" in text, _MANY_DIGITS.search(text)
    return [each for each in _DETECTORS if (address if each.kind == "email" else number)]


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


# Each of the functions below is given a match and the words before it. It returns the length of
# the part of the match that is personal, which is 0 if none is.


def _always(value: str, before: str) -> int:
    return len(value)


def _iban(value: str, before: str) -> int:
    # Only the checksum: `stdnum.iban` would let through countries that its registry lacks.
    from stdnum.iso7064 import mod_97_10

    groups = _ALPHANUMERIC.findall(value)
    compact = "".join(groups).upper()
    if len(compact) >= _SHORTEST_IBAN and _SAYS_IBAN.search(before):
        return len(value)
    # The last group may be the next word, so shorter readings are tried too.
    while len(compact) >= _SHORTEST_IBAN:
        if mod_97_10.is_valid(compact[4:] + compact[:4]):
            return len(compact) + len(groups) - 1  # one character stands between groups
        compact = compact[: -len(groups.pop())]
    return 0


def _card(value: str, before: str) -> int:
    from stdnum import luhn

    number = "".join(str(int(digit)) for digit in _digits(value))  # ASCII, from any script's
    valid = number[0] in "23456" and luhn.is_valid(number)
    is_card = not _SAYS_REFERENCE.search(before) and (valid or _SAYS_CARD.search(before))
    return len(value) if is_card else 0


# Phone numbers go by our own rules. The `phonenumbers` library finds a number without a `+` only if
# it is told the country, which we do not know, and then takes order numbers for phone numbers.


def _international(value: str, before: str) -> int:
    while len(_digits(value)) > 15:  # another number follows it
        value = re.sub(r"\D*\d+\D*$", "", value)
    return len(value) if len(_digits(value)) >= 8 else 0


def _national(value: str, before: str) -> int:
    return (
        len(value) if 9 <= len(_digits(value)) <= 14 and not _SAYS_REFERENCE.search(before) else 0
    )


def _announced(value: str, before: str) -> int:
    """Accept a number of any form after words such as "call me on"."""
    is_phone = _SAYS_PHONE.search(before) and not _SAYS_REFERENCE.search(before)
    return len(value) if is_phone and 7 <= len(_digits(value)) <= 15 else 0


def _preceding(words: str, gap: str = r"[^\d.!?]{0,20}") -> re.Pattern[str]:
    """Return a pattern for one of these words near the end of a text."""
    return re.compile(rf"(?:{words})\.?{gap}$", re.IGNORECASE)


_SAYS_IBAN = _preceding("iban")
_SAYS_CARD = _preceding(r"card|visa|amex|karte|\bpan\b")
_SAYS_PHONE = _preceding(
    r"phone|telefon|\btel\b|mobil|\bcell|handy|whatsapp|\bfax|\bsms|电话|手机|my number"
    r"|\b(?:call|text|ring|reach) (?:me|us|back|him|her|them)"
)
_SAYS_REFERENCE = _preceding(
    r"order|invoice|tracking|booking|ticket|parcel|reference|\bref|\bsku|serial|bestell\w*|订单",
    gap=r"(?:[\s_:#-]|number|no\.?|nr\.?|ids?|is|号){0,8}",
)
_MANY_DIGITS = re.compile(r"\d(?:\D{0,2}\d){6}")

_LETTER = r"[^\W\u2e80-\ud7ff]"  # scripts written without spaces would be swallowed whole
_EMAIL = (
    rf"(?<!{_LETTER}){_LETTER}(?:{_LETTER}|[.+'-]){{0,63}}(?:@|%40)"
    rf"(?:(?:{_LETTER}|-){{1,63}}\.){{1,8}}(?:(?!\d){_LETTER}){{2,24}}"
)
_START = r"(?<![A-Za-z0-9#_])(?<![A-Za-z0-9]-)(?<!\d[.:/])"  # not the tail of a longer code
_END = r"(?![A-Za-z0-9]|[.:-]\d)"
_NOT_A_DATE = r"(?!(?:\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-](?:\d\d){1,2})(?![./-]?\d))"
_SPACE = r" \u00a0\u202f"
_GAP = rf"[{_SPACE}.\u2011\u2013-]"


def _number_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?=[\d(]){_START}{_NOT_A_DATE}(?:{pattern}){_END}")


_DETECTORS = [
    _Detector("email", re.compile(_EMAIL), _always),
    _Detector(
        "iban",
        re.compile(
            rf"(?<![A-Za-z0-9])[A-Za-z]{{2}}\d\d(?:{_GAP}?[A-Za-z0-9]{{4}}){{2,7}}"
            rf"(?:{_GAP}?[A-Za-z0-9]{{1,3}})?(?![A-Za-z0-9])"
        ),
        _iban,
    ),
    _Detector("card", _number_pattern(rf"\d{{4}}(?:{_GAP}\d{{4}}){{3}}{_GAP}\d{{3}}"), _card),
    _Detector(
        "card",
        _number_pattern(
            rf"\d{{4}}(?:(?:{_GAP}\d{{4}}){{3}}|{_GAP}\d{{6}}{_GAP}\d{{4,5}}|\d{{9,15}})"
        ),
        _card,
    ),
    _Detector(
        "phone",
        re.compile(rf"(?<!\d)\(?\+\d(?:[{_SPACE}()./-]{{0,2}}{_NOT_A_DATE}\d){{7,24}}"),
        _international,
    ),
    _Detector(
        "phone",
        _number_pattern(rf"(?:1{_GAP})?(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})\d{{3}}{_GAP}\d{{4}}"),
        _national,
    ),
    _Detector(
        "phone",
        _number_pattern(rf"\(?0\d{{1,4}}(?:\) ?|{_GAP}| ?/ ?)\d{{2,8}}(?:{_GAP}\d{{2,8}}){{0,3}}"),
        _national,
    ),
    _Detector("phone", _number_pattern(rf"\(?\d(?:[{_SPACE}()./-]{{0,2}}\d){{6,14}}"), _announced),
]
