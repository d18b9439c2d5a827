"""Users' regular expressions, under a time limit."""

import re
from functools import lru_cache

from goldgate.checks.text import DASHES, QUOTES, SPACES, plain, without_markup
from goldgate.records import limits
from goldgate.records.cases import Ungradable

_LOOKS_AROUND = re.compile(r"[$^]|\\[AbBZzGmM]|\(\?<?[=!]|\(\*")
_NAMES_A_CHARACTER = re.compile(r"\\[uUxNpP]|-~")
_NAMES_MARKUP = re.compile(r"\\[*\[]|`")
_DASH_IN_A_WORD = rf"(?<=[\w+*)}}\]])[{DASHES}](?=[\w\\(\[])"


@lru_cache(maxsize=1024)
def read_pattern(pattern: str) -> str:
    """Raises ValueError for one that is broken, or that says nothing about a text."""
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
    import regex

    try:
        return regex.search(pattern, text, timeout=limits.REGEX_SECONDS) is not None
    except (TimeoutError, MemoryError):
        limit = f"{limits.REGEX_SECONDS:g} s"
        raise Ungradable(f"the pattern {pattern} ran for over {limit}; simplify it") from None
    except regex.error as error:
        raise Ungradable(f"{pattern} is not a regular expression: {error}") from None


def search_as_read(pattern: str, text: str) -> bool:
    """With any space, dash or quote taken for the plain one, unless the pattern is about them."""
    if pattern.isascii() and not _NAMES_A_CHARACTER.search(pattern):
        return search(pattern, plain(text))
    typed = re.sub(_DASH_IN_A_WORD, r"\\-", re.sub(f"(?<=\\w)[{SPACES}]", " ", pattern))
    typed = re.sub(r"(?<=\w)\W(?=\w)", lambda sign: QUOTES.get(sign[0], sign[0]), typed)
    return search(pattern, text) or search(typed, plain(text))


def search_for_ban(pattern: str, text: str) -> bool:
    """As `search_as_read`, and through Markdown too, unless the pattern is about that."""
    readings = {text, text if _NAMES_MARKUP.search(pattern) else without_markup(text)}
    return any(search_as_read(pattern, each) for each in readings)
