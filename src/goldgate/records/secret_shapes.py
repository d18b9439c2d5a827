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
_AFTER_NAME = (
    rf"""(?i)[a-z]+(?P<closed>\\*["'])?[ \t]*[:=][ \t]*(?:{_QUOTED}"""
    r"""|(?:(?:basic|bearer|token) +)?(?P<bare>[^\s"'\\&;,<>()\[\]{}]{8,4096}+)(?![(\[]))"""
)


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
    before = _compile(r"[\w-]*$").search(text, max(0, at - 24), at)
    word = _compile("[A-Za-z]+").match(text, at)
    assert before and word
    name, group = before[0] + word[0], "value" if found["value"] else "bare"
    value = found[group]
    if text[before.start() - 1 : before.start()] in ("?", "&") and name.lower() == "key":
        return found.span(group) if looks_random(value) else None
    is_data = found["closed"] and found["value"]
    is_secret = is_secret_field(name, value) and (is_data or is_unlike_a_word(value.split(" ")[-1]))
    return found.span(group) if is_secret else None


_NAMES = "pass pwd secret token key authorization cookie credential sig= pin cvv cvc"

# By the marks, in lower case, at which each shape can start.
_SHAPES: dict[str, Shape] = {
    "sk-": _key(r"sk-(?:(?:ant|proj|lf|or|svcacct|admin)-[\w-]{8,}|[A-Za-z0-9_]{20,})"),
    "pk-lf-": _key(r"pk-lf-[\w-]{8,}"),
    "sk_live_ sk_test_ rk_live_ rk_test_ whsec_": _key(r"[a-z_]{6,8}\w{16,}"),
    "ghp_ gho_ ghu_ ghs_ ghr_ gsk_ npm_ hf_ xai- pplx-": _key(r"[a-z]+[_-][A-Za-z0-9]{20,}"),
    "github_pat_ glpat- lsv2_ tvly- pcsk_": _key(r"[a-z2]+[_-][\w-]{24,}|glpat-[\w-]{20,}"),
    "xoxa- xoxb- xoxp- xoxr- xoxs-": _key(r"xox.-[\w-]{10,}"),
    "akia asia": _key(r"A[KS]IA[A-Z0-9]{16}"),
    "aiza ya29.": _key(r"(?:AIza[\w-]{35}|ya29\.[\w-]{20,})"),
    "eyj": _key(r"eyJ[\w-]{8,4096}\.eyJ[\w-]{8,}\.[\w-]{8,}"),
    "-----begin": _form(
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    ),
    "://": _form(r'://([^\s/:@"]{0,256}:[^\s/"]{1,256})@'),
    "bearer": _form(r"(?i)bearer ([\w.~+/=-]{16,})", is_unlike_a_word),
    "ec1hy2nlc3mtdg9rzw46": _form(r"eC1hY2Nlc3MtdG9rZW46[\w+/=]+"),  # base64 of "x-access-token:"
    "hooks.slack.com/ /api/webhooks/": _form(r"\S+?(?:services|webhooks)/([\w/-]{20,})"),
    _NAMES: _named,
}
SHAPES = {mark: shape for marks, shape in _SHAPES.items() for mark in marks.split()}
