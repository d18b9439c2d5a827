"""Searching a text for a phrase or a user's pattern, as a reader would judge it.

A phrase and a text are put into the same normal form: without Markdown, with plain spaces, dashes
and quotes, and with marks around each number. A substring search then does the rest.

Most patterns here are compiled only when first needed, since most texts need few of them.
"""

import html
import json
import re
import unicodedata
from functools import lru_cache

from goldgate.records import limits
from goldgate.records.cases import Ungradable

# Phrases


_SPACES = "\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000"
_DASHES = "\u2010-\u2015\u2043\u2212\ufe58\ufe63\uff0d"
_QUOTES = dict.fromkeys("‘’‚‛ʼ′´", "'") | dict.fromkeys("“”„‟″«»", '"')

_INVISIBLE = "[\u00ad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
_UNSPACED = "[\u0e00-\u0e7f\u3001-\u30ff\u3400-\u9fff]"  # scripts with no space between words
_RAISED = r"[²³¹⁰⁴-⁹¼-¾⅐-⅞](?<=\d.)"  # NFKC would join it to the number before it
_GROUPING_SPACE = r"[\u00a0\u2009\u202f](?<=\d.)(?=\d{3}(?!\d))"

_MAY_BE_MARKUP = re.compile(r"[*`~_\\<>&\]]")
_ATTRIBUTES = r"""(?: [\w-]+=(?:"[^"<>]*"|'[^'<>]*'))*"""
_BREAK = rf"<(?i:/?(?:br|p|div|li|ul|ol|td|th|tr|h[1-6])){_ATTRIBUTES} ?/?>|\\,(?<=\d..)"
_JSON_START = re.compile(r'\s*(```\w*\s*)?[\[{"]')
_JSON_ESCAPES = r'(?:\\(?:u[0-9a-fA-F]{4}|[nrt"\\]))+'
# Each starts with its sign, and only then looks back, which is many times quicker.
_MARKUP = (
    r"\*\*+|\*(?<!\d\*(?=\d))(?<! \*(?= ))|`+|~~"  # not 2*3 or 2 * 3
    r"|_(?<![\w\\]_)_*|_(?<!__)_*(?!\w)|\\(?=[^\w\s\\]|_)|>(?<![^\n]>)[> ]*"
    rf"|<(?i:/?(?:a|b|i|u|em|strong|code|mark|span)){_ATTRIBUTES}>"
)
_PAIRED_MARKUP = r"(\*{1,3}|`|~~)([^\s*`](?:[^*`]*[^\s*`])?)\1"
_LINK = r'\[([^\[\]]{1,500})\](?:\((?:[^()\s]|\([^()\s]*\)){1,2000}+(?: "[^"]*")?\)|\[\w{0,40}\])'
_BETWEEN_DIGITS = r"[ -](?<=\d.)(?=\d)"
_BESIDE_A_SIGN = r" (?:(?<=\d )(?=[%‰°$€£¥₹])|(?<=[$€£¥₹] )(?=\d))"


def contains_phrase(text: str, phrase: str, case_sensitive: bool = False) -> bool:
    """Return whether a reader would find the phrase: "1200" is in "**$1,200**", but "12" is not."""
    forms, keep_markup = _phrase_forms(phrase, case_sensitive)
    if not forms:
        return (phrase.replace("\ufe0f", "") or phrase) in _unescaped(text).replace("\ufe0f", "")
    for text_form in _text_forms(text, case_sensitive, keep_markup):
        for form in forms:
            if form in text_form:
                return True
    return False


def contains_banned_phrase(text: str, phrase: str, case_sensitive: bool = False) -> bool:
    """As `contains_phrase`, but a number is also found as a part of a longer one."""
    if contains_phrase(text, phrase, case_sensitive):
        return True
    if not re.search(r"\d", phrase):
        return False
    bare, keep_markup = _without_emphasis(phrase)
    banned = _folded(bare, case_sensitive)
    normal_text = _normalised(text, case_sensitive, keep_markup)
    # The number of a card or a phone is the same however it is grouped. But "3-5" is not 35.
    if re.search(r"\d{7}", joined := re.sub(_BETWEEN_DIGITS, "", banned)):
        return joined in re.sub(_BETWEEN_DIGITS, "", normal_text)
    return banned in normal_text


def phrase_implies(strong: str, weak: str, case_sensitive: bool) -> bool:
    """Return whether every text that contains the phrase `strong` also contains `weak`."""
    strong_forms, strong_markup = _phrase_forms(strong, case_sensitive)
    weak_forms, weak_markup = _phrase_forms(weak, case_sensitive)
    if not strong_forms or not weak_forms:
        return not strong_forms and not weak_forms and weak in strong
    is_covered = all(any(form in each for form in weak_forms) for each in strong_forms)
    return is_covered and strong_markup == weak_markup


def plain(text: str) -> str:
    """Return the text with ordinary spaces, dashes and quotes, and with nothing invisible."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFC", re.sub(_INVISIBLE, "", text))
    for quote, straight in _QUOTES.items():
        text = text.replace(quote, straight)
    return re.sub(f"[{_DASHES}]", "-", re.sub(f"[{_SPACES}]", " ", text))


@lru_cache(maxsize=4096)
def _phrase_forms(phrase: str, case_sensitive: bool) -> tuple[tuple[str, ...], bool]:
    """Return the phrase's normal forms, and whether it asks for markup, which must then be kept.

    A phrase of signs alone, such as "—", has no normal form, and is searched for as it is.
    """
    if not any(map(str.isalnum, phrase)):
        return (), False
    bare, keep_markup = _without_emphasis(phrase)
    return _number_forms(_folded(bare, case_sensitive)), keep_markup


@lru_cache(maxsize=4)  # a case's phrases are all looked for in the same output
def _text_forms(text: str, case_sensitive: bool, keep_markup: bool) -> tuple[str, ...]:
    return _number_forms(_normalised(text, case_sensitive, keep_markup))


@lru_cache(maxsize=4)
def _normalised(text: str, case_sensitive: bool, keep_markup: bool) -> str:
    text = _unescaped(text)
    if not keep_markup and _MAY_BE_MARKUP.search(text):
        text = _rendered(text)
    return _folded(text, case_sensitive)


def _without_emphasis(phrase: str) -> tuple[str, bool]:
    """Return the phrase without its own emphasis, and whether it has other markup."""
    if not _MAY_BE_MARKUP.search(phrase):
        return phrase, False
    bare = re.sub(_PAIRED_MARKUP, r"\2", phrase)
    return (bare, False) if _rendered(bare) == bare else (phrase, True)


def _unescaped(text: str) -> str:
    """Return the text. If it is JSON with escapes, a copy with them decoded follows after a NUL."""
    if "\\" not in text or not _JSON_START.match(text):
        return text
    return text + "\0" + re.sub(_JSON_ESCAPES, lambda run: json.loads(f'"{run[0]}"'), text)


def _rendered(text: str) -> str:
    """Return the text without Markdown's marks. Links' addresses follow after a NUL."""
    addresses = re.findall(r"""<a href=["']([^"'<>]+)""", text)
    if "](" in text or "][" in text:
        text = re.sub(_LINK, r"\1", text) + "\0" + text
    return "\0".join([_without_marks(text), *map(html.unescape, addresses)])


def _without_markup(text: str) -> str:
    """Return the text without Markdown's marks, HTML's tags and the addresses of links."""
    return _without_marks(re.sub(_LINK, r"\1", text)) if _MAY_BE_MARKUP.search(text) else text


def _without_marks(text: str) -> str:
    text = re.sub(_MARKUP, "", re.sub(_BREAK, " ", text))
    return re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), text)


def _folded(text: str, case_sensitive: bool) -> str:
    """Return the text with one spelling for each letter, digit, space and dash."""
    if not text.isascii():
        text = re.sub(_GROUPING_SPACE, "", re.sub(_INVISIBLE, "", text))
        # The comma of Chinese and Japanese never groups digits, but NFKC would make it ours.
        text = plain(re.sub(_RAISED, r" \g<0>", text).replace("，", ", "))
        text = re.sub(r"[^\D0-9]|[٫٬]", _ascii_digit, unicodedata.normalize("NFKC", text))
    if not case_sensitive:
        text = unicodedata.normalize("NFKC", text.casefold()).replace("i\u0307", "i")  # İ
    if "  " in text or not text.isprintable():
        text = " ".join(f"|{text}|".split())[1:-1]  # a space at either end is part of a phrase
    if not text.isascii():
        text = re.sub(f" (?:(?={_UNSPACED})|(?<={_UNSPACED} ))", "", text)
    if not text.isascii() or " %" in text or "$" in text:
        text = re.sub(_BESIDE_A_SIGN, "", text)
    return text.replace(" -", "-").replace("- ", "-") if "-" in text else text


def _ascii_digit(found: re.Match[str]) -> str:
    return {"٫": ".", "٬": ","}.get(found[0]) or str(int(found[0]))


# Patterns


_LOOKS_AROUND = re.compile(r"[$^]|\\[AbBZzGmM]|\(\?<?[=!]|\(\*")
_NAMES_A_CHARACTER = re.compile(r"\\[uUxNpP]|-~")
_NAMES_MARKUP = re.compile(r"\\[*\[]|`")
_DASH_IN_A_WORD = rf"(?<=[\w+*)}}\]])[{_DASHES}](?=[\w\\(\[])"


@lru_cache(maxsize=1024)
def read_pattern(pattern: str) -> str:
    """Return the pattern. Raises ValueError if it is broken, or matches every text or none."""
    import regex

    try:
        compiled = regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    if "\b" in pattern:
        raise ValueError(f"{pattern!r} holds a backspace; inside double quotes, write \\\\b")
    if re.fullmatch(r"/.+/(g?i[gms]?|g)", pattern):
        raise ValueError(f"{pattern!r} is written as in JavaScript; write (?i)word for /word/i")
    if re.search(r"\$\d|\$\\d", re.sub(r"\\[^d]|\[[^\]]*\]", "_", pattern)):
        raise ValueError(f"{pattern!r} can never match, as $ is the text's end; write [$]")
    # With one end tied, an empty match is still to be had in every text.
    untied = pattern.removeprefix("^") if pattern.startswith("^") else pattern.removesuffix("$")
    if not _LOOKS_AROUND.search(untied.replace("[^", "[")) and compiled.search(""):
        raise ValueError(f"{pattern!r} matches every text, even an empty one")
    return pattern


def search(pattern: str, text: str) -> bool:
    """Return whether the pattern is found. Raises Ungradable if that takes too long."""
    import regex

    try:
        return regex.search(pattern, text, timeout=limits.REGEX_SECONDS) is not None
    except (TimeoutError, MemoryError):
        limit = f"{limits.REGEX_SECONDS:g} s"
        raise Ungradable(f"the pattern {pattern} ran for over {limit}; simplify it") from None
    except regex.error as error:
        raise Ungradable(f"{pattern} is not a regular expression: {error}") from None


def search_as_read(pattern: str, text: str) -> bool:
    """As `search`, but any space, dash or quote counts as plain, unless the pattern names it."""
    if pattern.isascii() and not _NAMES_A_CHARACTER.search(pattern):
        return search(pattern, plain(text))
    typed = re.sub(_DASH_IN_A_WORD, r"\\-", re.sub(f"(?<=\\w)[{_SPACES}]", " ", pattern))
    typed = re.sub(r"(?<=\w)\W(?=\w)", lambda sign: _QUOTES.get(sign[0], sign[0]), typed)
    return search(pattern, text) or search(typed, plain(text))


def search_for_ban(pattern: str, text: str) -> bool:
    """As `search_as_read`, and also through Markdown, unless the pattern is about that."""
    readings = {text, text if _NAMES_MARKUP.search(pattern) else _without_markup(text)}
    return any(search_as_read(pattern, each) for each in readings)


# Numbers. One is marked as \x02NUMBER\x03, or with \x04 at its end if a magnitude follows.


_DIGIT_RUN = re.compile(r"([0-9]+(?:[.,'][0-9]+)*)")
_ONE_NUMBER = (
    r"(?:\d{1,3}(?:[,']\d{2,3}){0,9}[,']\d{3}|\d+)(?:\.\d+)?"  # 1,234.5 and 1,23,456
    r"|(?:\d{1,3}(?:[.']\d{3})+|\d+)(?:,\d{1,2})?|0,\d+"  # 1.234,5
)
_REDUNDANT = r"(?<!^0)[,'](?=(?:\d\d,){0,9}\d{3})|[.,]00?$|^0(?=\d$)"
_GROUPED_BY_SPACE = r"(?<![\d.,])\d{1,3}(?: \d{3})+(?!\d)"
# Beside a currency's sign, "15 000" is surely one number.
_AMOUNT = rf"(?<=[$€£¥₹]){_GROUPED_BY_SPACE}|{_GROUPED_BY_SPACE}(?=[$€£¥₹])"
_CODE = r"(?i:usd|eur|gbp|chf|cad|aud|inr|jpy)"
_UNIT = rf" ?(?:[$€£¥₹%]|(?:{_CODE}|(?i:euros?|dollars?|[kmc]?[gml]))\b)"
_CENTS = rf"(?:(?<=[$€£¥₹])|(?<={_CODE} ))([\d,]{{1,30}}\.\d)0(?!\d)|(?<=\d)(\.\d)0(?={_UNIT})"
# Beside a unit, with both separators or before the euro's sign, it can be read in one way only.
_CONTINENTAL = (
    r"(?<![\d.,])(?:[1-9]\d{0,2}(?:\.\d{3})+(?:,\d\d?(?![.,]?\d)|(?=€))"
    rf"|\d+,\d\d?(?={_UNIT})|(?<=[$€])\d+,\d\d(?![.,]?\d))"
)
# What makes a number another: "$15k" and "$15 million" are not "$15".
_MAGNITUDE = re.compile(
    r"[mb]\b|[ -]?(?:k|[mb]n|mil|hundred|thousand|lakh|crore|(?:m|b|tr)illion(?:s|en)?)\b"
    r"|[百千万萬億亿]",
    re.IGNORECASE,
)
_HAN_NUMERALS = "[零〇一二两三四五六七八九十百千万]{2,}"
_TO_ENGLISH = str.maketrans(",", ".", ".")


def _number_forms(text: str) -> tuple[str, ...]:
    """Return the text with marks around each number, so that a search finds only whole ones.

    There is a second form if a number can be read in two ways: "3 850" may be one number or two,
    and "4,50€" is also "4.5€".
    """
    if not text.isascii():
        text = re.sub(_HAN_NUMERALS, _marked_han_number, text)
    text = re.sub(_AMOUNT, _without_spaces, text)
    parts = _DIGIT_RUN.split(text)
    if len(parts) == 1:
        return (text,)
    if " " not in parts and "".join(parts[1::2]).isdigit():
        return (_with_numbers_marked(parts),)
    joined = re.sub(_GROUPED_BY_SPACE, _without_spaces, text)
    english = re.sub(_CONTINENTAL, lambda found: found[0].translate(_TO_ENGLISH), joined)
    other = re.sub(_CENTS, r"\1\2", english)
    if other == text:
        return (_with_numbers_marked(parts),)
    return _with_numbers_marked(parts), _with_numbers_marked(_DIGIT_RUN.split(other))


def _with_numbers_marked(parts: list[str]) -> str:
    """Join `parts`, which has text and runs of digits in turn, with each number marked."""
    for at in range(1, len(parts), 2):
        before, run = parts[at - 1], parts[at]
        if before[-2:] in (" .", "$.") or (at, before) == (1, "."):  # .5
            parts[at - 1], run = before[:-1], f"0.{run}"
        if run.isdigit() and run[0] != "0":
            parts[at] = f"\x02{run}\x03"
        elif re.fullmatch(_ONE_NUMBER, run) and not ("," in run and before.endswith("[")):
            parts[at] = _marked_number(run)
        else:  # a list, a date or a version
            item = r"[\d.]+" if "," in run else r"\d+"
            parts[at] = re.sub(item, lambda found: _marked_number(found[0]), run)
        if _MAGNITUDE.match(parts[at + 1]):
            parts[at] = parts[at].removesuffix("\x03") + "\x04"
    return "".join(parts)


def _without_spaces(number: re.Match[str]) -> str:
    return number[0].replace(" ", "")


def _marked_han_number(run: re.Match[str]) -> str:
    # Without a ten, a hundred or a thousand, the numerals are as likely to be parts of words.
    return f"\x02{run[0]}\x03" if re.search("[十百千]", run[0]) else run[0]


def _marked_number(number: str) -> str:
    """Return the number between its marks, without grouping commas or zeros that add nothing."""
    return f"\x02{re.sub(_REDUNDANT, '', number)}\x03"
