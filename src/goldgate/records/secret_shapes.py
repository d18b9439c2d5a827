"""Secrets that give themselves away in any text: by their form, or by the name before them."""

import re
from collections.abc import Callable
from functools import cache

from goldgate.records.secret_values import is_secret_field, is_unlike_a_word, looks_random

Span = tuple[int, int]
Shape = Callable[[str, int], Span | None]  # given a text, and where one of its marks starts

_compile = cache(re.compile)  # most runs meet few marks, and compiling them all would show

# A key starts a word, which may follow an escape such as \n or %20.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_QUOTED = r"""(?P<quote>\\*["'])(?P<value>.{1,4096}?)(?<!\\)(?P=quote)"""
# The rest of a name, then what data, code, Markdown or a sentence puts before its value.
_AFTER_NAME = (
    r"""(?i)(?!tokens)(?P<name>[a-z]\w{0,24}+)(?P<closed>\\*["'])?[*`]{0,2}"""
    r"""(?:[ \t]*(?P<sign>=>|[:=]|%3D)|(?<=["']),(?= ?b["'])|>| \|| (?:is|was|provided):?|(?= ))"""
    rf"""(?:\*\*(?= ))?[ \t]*(?:\*\*|`)?(?:b?{_QUOTED}|(?:(?:basic|bearer|token|bot|api-?key) +)?"""
    r"""(?P<bare>(?:(?!\*\*)[^\s"'`\\&;,<>()\[\]{}]){8,4096}+|\d{3,7}\b)(?![(\[]))"""
)
_PROSE = r"https?://[^@]*|\d+-[a-z-]+\.?"  # a link to reset a password; "12-character"


def _form(pattern: str, accept: Callable[[str], bool] = bool) -> Shape:
    """The secret is the pattern's group, if it has one, or else all that it matches."""

    def shape(text: str, at: int) -> Span | None:
        found = _compile(pattern).match(text, at)
        span = found and found.span(found.lastindex or 0)
        return span if span and accept(text[slice(*span)]) else None

    return shape


def _key(pattern: str) -> Shape:
    return _form(_START + pattern)


def _named(text: str, at: int) -> Span | None:
    """`"password": "…"`, `?api_key=…`, `Authorization: Bearer …`; not prose or code about them."""
    if not (found := _compile(_AFTER_NAME).match(text, at)):
        return None
    before = _compile(r"(?i)(?:(?:api|access|return|prior|boarding|page) )?[\w-]*$").search(
        text, max(0, at - 24), at
    )
    assert before
    name, group = before[0] + found["name"], "value" if found["value"] else "bare"
    value, opener = found[group], text[before.start() - 1 : before.start()]
    if opener in ("?", "&") and name.lower() == "key":
        return found.span(group) if looks_random(value) else None
    if not is_secret_field(name, value) or _compile(_PROSE).fullmatch(value):
        return None
    if found["sign"]:
        is_literal = found["value"] or value.isdigit() or _is_setting(found[0])
        is_data = is_literal and (found["closed"] or "pass" in name.lower())
        is_secret = is_data or opener in ("?", "&") or is_unlike_a_word(value.split(" ")[-1])
    else:  # in a sentence, more than a secret may follow "token"
        is_told = name.startswith("--") or text[found.end("name") : found.start(group)] != " "
        is_secret = (is_unlike_a_word if is_told and "pass" in name.lower() else _is_key)(value)
    return found.span(group) if is_secret else None


def _is_setting(pair: str) -> bool:
    """`password=swordfish`, but not code that hands on a variable."""
    return bool(_compile(r"(?i)\w+=(?!.*(pass|pwd))[^\s_.]+").fullmatch(pair))


def _is_key(value: str) -> bool:
    return " " not in value and looks_random(value)


_NAMES = """pass pwd secret token key authorization cookie credential sig= signature= sessionid
    appid pin cvv cvc"""

# By the marks, in lower case, at which each shape can start.
_SHAPES: dict[str, Shape] = {
    "sk-": _key(
        r"sk-(?:(?:ant|proj|lf|or|svcacct|admin)-[\w-]{8,}|[A-Za-z0-9_]{20,}|(?=[\w-]{0,40}[A-Z])[\w-]{32,})"
    ),
    "pk-lf-": _key(r"pk-lf-[\w-]{8,}"),
    "sk_live_ sk_test_ rk_live_ rk_test_ whsec_": _key(r"[a-z_]{6,8}\w{16,}"),
    "ghp_ gho_ ghu_ ghs_ ghr_ gsk_ npm_ hf_ xai- pplx-": _key(r"[a-z]+[_-][A-Za-z0-9]{20,}"),
    "github_pat_ glpat- lsv2_ tvly- pcsk_": _key(r"[a-z2]+[_-][\w-]{24,}|glpat-[\w-]{20,}"),
    "shpat_ shpss_ sbp_ r8_ ntn_ nvapi- gocspx- pypi- dapi dckr_pat_ lin_api_ dop_v1_": _form(
        _START + r"[\w-]{32,}", looks_random
    ),
    "sg.": _key(r"SG\.[\w-]{20,}\.[\w-]{20,}"),
    "xoxa- xoxb- xoxp- xoxr- xoxs- xapp-": _key(r"x...-[\w-]{10,}"),
    "akia asia": _key(r"A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])"),
    "aiza ya29.": _key(r"(?:AIza[\w-]{35}|ya29\.[\w-]{20,})"),
    "eyj": _key(r"eyJ[\w-]{8,4096}\.eyJ[\w-]{8,}\.[\w-]{8,}"),
    "-----begin": _form(
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[^-]|-(?!-))*+(?:-----END [A-Z ]*-----)?"
    ),
    "://": _form(r'://([^\s/:@"]{0,256}:[^\s/"]{1,256}|[\w-]{20,256})@'),
    "curl": _form(r"""curl [^\n]{0,200}?(?<= )(?:-u|--user) ["']?[^\s:]+:([^\s"'$]+)"""),
    "basic": _form(r"(?i)(?<=authorization: )basic ([a-z0-9+/]{8,}=*)"),
    "bearer": _form(r"(?i)bearer ([\w.~+/=-]{16,})", is_unlike_a_word),
    "ec1hy2nlc3mtdg9rzw46": _form(r"eC1hY2Nlc3MtdG9rZW46[\w+/=]+"),  # base64 of "x-access-token:"
    "hooks.slack.com/ /api/webhooks/ webhook.office.com/ hooks.zapier.com/ telegram.org/bot": _form(
        r"\S{1,40}?(?:services/|webhooks/|webhookb2/|catch/|/bot)([\w/@:-]{12,})"
    ),
    _NAMES: _named,
}
SHAPES = {mark: shape for marks, shape in _SHAPES.items() for mark in marks.split()}
