"""Whether a text holds a phrase, as a reader would judge it.

Both are put into one form, in which each number stands between two marks. A plain search then
finds whole numbers only, in any script, and a phrase implies every phrase that it holds.
"""

import html
import re
import unicodedata
from functools import lru_cache

SPACES = "\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000"
DASHES = "\u2010-\u2015\u2043\u2212\ufe58\ufe63\uff0d"
QUOTES = str.maketrans("‘’‚‛ʼ′“”„‟″«»", '\'\'\'\'\'\'"""""""')

_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
)
_ODD_SPACE, _DASH = re.compile(f"[{SPACES}]"), re.compile(f"[{DASHES}]")
_UNSPACED = "\u0e00-\u0e7f\u3001-\u30ff\u3400-\u9fff"  # scripts that put no space between words
_IDLE_SPACE = re.compile(f" (?=[-{_UNSPACED}])|(?<=[-{_UNSPACED}]) ")
_WHITESPACE = re.compile(r"\s\s+|[^\S ]")

_MARKUP = re.compile(
    r"(?<![\d ])\*+|\*+(?![\d ])|(?<= )\*+(?=\d)|(?<=\d)\*+(?= )|\*\*+|`+|~~"  # not 2*3 or 2 * 3
    r"|(?<![\w\\])_+|(?<!_)_+(?!\w)|\\(?=[^\w\s\\]|_)|(?m:^ {0,3}>[> ]*)"
    r"|(?i:</?(?:b|i|u|em|strong|code|mark|span)>)"
)
_PAIRED_MARKUP = re.compile(r"(\*{1,3}|`|~~)([^\s*`](?:[^*`]*[^\s*`])?)\1")
_LINK = re.compile(r"\[([^\[\]]{1,500})\]\([^()\s]{1,2000}\)")
_LINE_BREAK, _ENTITY = re.compile(r"(?i)<br ?/?>"), re.compile(r"&#?\w{1,8};")

_DIGIT = re.compile(r"\d")
_OTHER_DIGIT = re.compile(r"[^\D0-9]|[٫٬]")
_RAISED = re.compile(r"(?<=\d)(?=[²³¹⁰⁴-⁹¼-¾⅐-⅞])")  # NFKC would join it to the number
_GROUPED_BY_ODD_SPACE = re.compile(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))")
_GROUPED_BY_SPACE = re.compile(r"(?<![\d.,])\d{1,3}(?: \d{3})+(?!\d)")
_CENTS = re.compile(r"(?<=[$€£¥₹])([\d,]+\.\d)0(?!\d)|(?<=\d)([.,]\d)0(?= ?[$€£¥₹])")
_RUN_OF_DIGITS = re.compile(r"\d+(?:[.,']\d+)*|(?<![^\s$])\.\d+")
_ONE_NUMBER = re.compile(
    r"(?:\d{1,3}(?:[,']\d{2,3})*[,']\d{3}|\d*)(?:\.\d+)?"  # 1,234.5 and 1,23,456
    r"|(?:\d{1,3}(?:[.']\d{3})+|\d+)(?:,\d{1,2})?|\d{1,3}(?:'\d{3})+|0,\d+"  # 1.234,5
)
_NO_VALUE = re.compile(r"(?<!^0)[,'](?=(?:\d\d,)*\d{3})|[.,]00?$|^0(?=\d$)")


def plain(text: str) -> str:
    """With ordinary spaces, dashes and quotes, and nothing invisible."""
    if text.isascii():
        return text
    visible = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return _DASH.sub("-", _ODD_SPACE.sub(" ", visible)).translate(QUOTES)


def holds(text: str, phrase: str, case_sensitive: bool = False) -> bool:
    forms, marked_up = _phrase(phrase, case_sensitive)
    if not forms:
        return phrase in text
    return any(form in way for way in _ways(text, case_sensitive, marked_up) for form in forms)


def implies(strong: str, weak: str, case_sensitive: bool) -> bool:
    """Whether every text that holds `strong` holds `weak`."""
    (longer, one), (shorter, other) = _phrase(strong, case_sensitive), _phrase(weak, case_sensitive)
    if not longer or not shorter:
        return not longer and not shorter and weak in strong
    return one == other and all(any(form in way for form in shorter) for way in longer)


@lru_cache(maxsize=4096)
def _phrase(phrase: str, case_sensitive: bool) -> tuple[tuple[str, ...], bool]:
    """Its forms, and whether it asks for markup. Signs alone, such as "—", have no other form."""
    if not any(map(str.isalnum, phrase)):
        return (), False
    phrase = _PAIRED_MARKUP.sub(r"\2", phrase)
    marked_up = _as_shown(phrase) != phrase
    return _ways(phrase, case_sensitive, marked_up), marked_up


@lru_cache(maxsize=16)  # a case's phrases are all looked for in the same output
def _ways(text: str, case_sensitive: bool, marked_up: bool) -> tuple[str, ...]:
    """The ways to read a text. There are two where "3 850" may be one number or two."""
    if not marked_up:
        text = _as_shown(text)
    if not text.isascii():
        text = _RAISED.sub(" ", _GROUPED_BY_ODD_SPACE.sub("", _INVISIBLE.sub("", text)))
        # The comma of Chinese and Japanese never groups digits, but NFKC would make it ours.
        text = unicodedata.normalize("NFKC", plain(text.replace("，", ", ")))
        text = _OTHER_DIGIT.sub(_ascii_digit, text)
    if not case_sensitive:
        text = unicodedata.normalize("NFKC", text.casefold())
    text = _IDLE_SPACE.sub("", _WHITESPACE.sub(" ", text))
    if not _DIGIT.search(text):
        return (text,)
    joined = _GROUPED_BY_SPACE.sub(lambda found: found[0].replace(" ", ""), text)
    ways = dict.fromkeys((text, _CENTS.sub(r"\1\2", joined)))
    return tuple(_RUN_OF_DIGITS.sub(_marked_numbers, way) for way in ways)


def _as_shown(text: str) -> str:
    """Without Markdown's marks. Links are repeated whole at the end, for their addresses."""
    if "](" in text:
        text = " ".join([_LINK.sub(r"\1", text), *(link[0] for link in _LINK.finditer(text))])
    text = _MARKUP.sub("", _LINE_BREAK.sub(" ", text))
    return _ENTITY.sub(lambda found: html.unescape(found[0]), text)


def _ascii_digit(found: re.Match[str]) -> str:
    return {"٫": ".", "٬": ","}.get(found[0]) or str(int(found[0]))


def _marked_numbers(found: re.Match[str]) -> str:
    run, start = found[0], found.start()
    in_a_list = "," in run and found.string[start - 1 : start] == "["
    if in_a_list or not _ONE_NUMBER.fullmatch(run):
        parts = r"[\d.]+" if "," in run else r"\d+"
        return re.sub(parts, lambda part: _marked(part[0]), run)
    return _marked(run)


def _marked(number: str) -> str:
    return f"\x02{'0' * number.startswith('.')}{_NO_VALUE.sub('', number)}\x03"
