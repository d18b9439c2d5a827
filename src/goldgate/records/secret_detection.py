"""Rules that recognise secrets: by their name, by their value, or by their form in a text.

They are pure functions. `secrets.py` remembers what they find, and masks it.
"""

import base64
import html
import json
import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

# 1. By name: of a variable, a header or a field.


class _When(Enum):
    """When the value under a name is a secret."""

    ALWAYS = auto()
    UNLESS_A_NAME = auto()
    IF_UNLIKE_A_WORD = auto()
    IF_RANDOM = auto()
    NEVER = auto()


_SECRET_NAME = re.compile(
    r"(KEYS?|TOKEN|SECRETS?|PASS(WORDS?|WD|PHRASE|CODE)|CRED(ENTIAL)?S?|AUTHORIZATION|COOKIES?"
    r"|(API|ACCESS|AUTH|BOT)_?TOKENS|WEBHOOKS?)(?![A-Z])"
    r"|(?<![A-Z])(AUTH|PAT|PASS|DSN|SALT|JWT|BEARER|PIN)$|[A-Z0-9][_-]?(PWD)$|_PW$|MNEMONIC$",
    re.IGNORECASE,
)
_ONLY_NAMED_SO = re.compile(r"GIT_CONFIG_KEY|OLDPWD", re.IGNORECASE)
_PASSWORD = re.compile(r"PASS(WORD|WD|PHRASE|CODE)|(PWD|_PW|(?<![A-Z])(PASS|PIN))$", re.IGNORECASE)
_PERHAPS_SECRET = re.compile(
    r"(PASS|PSW|PSK|HMAC|PEPPER|HOOK|ACCESS_CODE)(?![A-Z])|(^|_)(PWD_|PAT_|AUTH_HEADER)"
    r"|SIGNATURE$",
    re.IGNORECASE,
)
_DESCRIBES = re.compile(
    r"_(FILE|PATH|DIR|NAME|TYPE|PREFIX|LIMIT|TTL|VERSION|REGION|DOMAIN|HOST|ENV|MODEL?|ENCODING"
    r"|ALGORITHM|PROVIDER|POLICY|ENABLED|LENGTH)$"
    r"|(TOKEN|RESET|VAULT|AUTHORIZATION)_(UR[LI]|ENDPOINT)$",
    re.IGNORECASE,
)
# Tables and caches have keys too. Any other key is taken for one that opens something.
_OPENS_NOTHING = re.compile(
    r"(^|_)(PRIMARY|FOREIGN|UNIQUE|SORT|PARTITION|RANGE|SHARD|ROUTING|LOOKUP|INDEX|GROUP|JOIN|CACHE"
    r"|OBJECT|INPUT|OUTPUT|MEMORY|PROMPT|MODEL|PROJECT)_KEYS?$",
    re.IGNORECASE,
)
# The value under such a name is an id that reports must show, however random it looks.
_NAMES_A_THING = re.compile(
    r"(^|_)(MODEL(?!.*UR[LI])|(ID|NAME|SHA|COMMIT|REF|BRANCH|VERSION|REVISION|HOST(NAME)?"
    r"|REPOSITORY|OWNER|ACTOR|USER|WORKFLOW|PROJECT|DEPLOYMENT)$)",
    re.IGNORECASE,
)
_NAMES_A_HASH = re.compile(
    r"(^|_)(SHA\d*|COMMIT|REV|HASH|DIGEST|CHECKSUM|TAG|IMAGE|RELEASE|BUILD|DEPLOYED)(_|$)", re.I
)
# Stricter than for variables, since `key` and `page_token` are everyday arguments of a tool.
_FIELDS = {
    _When.NEVER: r"(page|next|continuation|idempotency|cache|public|object).?(token|key)$"
    r"|(boarding.?pass|(return|prior).authorization)$",
    _When.ALWAYS: r"(pass(word|wd|phrase|code).?(\d|confirm\w*|again|hash)?|pwd|authorization"
    r"|secret.?(value|string)?|cookie|credentials?|connection.?string"
    r"|(api|secret|private|access|account|license|subscription|signing|master|encryption).?key"
    r"|(access|auth|refresh|session|bearer|api|bot|id|security).?token|(^|_)(pin|cv[vc]))$",
    _When.IF_UNLIKE_A_WORD: r"(token|(password|secret|cookie|api.?key)s|(^|_)(pass|pw|jwt)"
    r"|auth.?header|^auth|^sig)$",
    _When.IF_RANDOM: r"([a-z][_-]?key(_base)?|-signature|sessionid|appid)$",
}


def is_secret_name(name: str) -> bool:
    """Return whether a variable's or a header's name suggests a secret, as API_KEY does."""
    return bool(_SECRET_NAME.search(name)) and not _ONLY_NAMED_SO.match(name)


def _when_variable_is_secret(name: str) -> _When:
    if is_secret_name(name):
        if _DESCRIBES.search(name):
            return _When.IF_RANDOM
        return _When.UNLESS_A_NAME if _OPENS_NOTHING.search(name) else _When.ALWAYS
    if _NAMES_A_THING.search(name):
        return _When.NEVER
    is_hinted = _PERHAPS_SECRET.search(name) and not _DESCRIBES.search(name)
    return _When.IF_UNLIKE_A_WORD if is_hinted else _When.IF_RANDOM


def _names_a_hash(name: str) -> bool:
    return bool(_NAMES_A_HASH.search(name))


@lru_cache(maxsize=4096)  # the same few names come with every trial
def _when_field_is_secret(name: str) -> _When:
    kinds = (kind for kind, names in _FIELDS.items() if re.search(names, name, re.IGNORECASE))
    return next(kinds, _When.NEVER)


# 2. By value: which part of it is the secret, and how that may be spelt.

_SHORTEST = 8  # masking "true" or "1234" everywhere would garble ordinary text

_PLACEHOLDER = re.compile(
    r"[<\[{$].*[>\]}]|[*x.…]+|your[ _-].*|string|null|none|true|false|yes|no|goldgate-has-no-key",
    re.IGNORECASE,
)
_ON_OR_OFF = re.compile(r"[01]|on|off", re.IGNORECASE)  # as ALLOW_EMPTY_PASSWORD may be
_SHORT_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{4,5}")  # a longer one `is_maskable`
_NAME = re.compile(r"[A-Za-z]+([_.:#-]+([A-Za-z]+|v?\d{1,4}))*")  # customer_id, profile:v2
# What CI gives a throwaway service. These are long enough, but stand in ordinary text.
_STOCK_WORD = re.compile(
    r"password|postgres(ql)?|rabbitmq|placeholder|changeme|development|production|required"
    r"|optional|disabled|anything",
    re.IGNORECASE,
)
_MODEL_FAMILY = re.compile(r"(claude|gpt|gemini|llama|mistral|qwen|deepseek)[-\d]", re.IGNORECASE)
_SHORT_COMMIT_ID = re.compile(r"(.*-g)?[0-9a-f]{7,19}")
WHOLE_HASH = re.compile(r"[0-9a-f]{64}|[0-9a-f]{40}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_RUN = re.compile(r"[A-Za-z0-9]{12,}")
_SWITCH = re.compile(r"\d(?=\D)|\D(?=\d)|[a-z](?=[A-Z])")
_URL_START = re.compile(r"[\w+.-]*://(?:([^\s/:@]*)(?::(\S*))?@)?[^\s/?;]*")
_BARE_LOGIN = re.compile(r"(?:^\w+:|:\w+/)([^\s/]+)@(?:tcp\(|[\w./-]+:\d)")  # Go's MySQL, Oracle
_PAIR = re.compile(
    r"""([\w.-]+)["']?(?:\s*[=:]\s*|(?<=-password) )"""
    r"""("(?:[^"\\]|\\.)*"|'[^']*'|(?<==)\{[^}"]*\}|(?<==)[^;=&]+(?=;)|[^\s;&,?/={][^\s;&,]*)"""
)
_WORD = re.compile(r"[\w+/-]+=*")
_LONG_WORD = re.compile(r"[\w+/%-]{20,}=*")
_SCHEME = re.compile(r"\b(basic|bearer|token) +(\S+)", re.IGNORECASE)
_PIECE = 12  # of a random string: long enough never to turn up by chance


def is_secret_field(name: str, value: str) -> bool:
    """Return whether a tool's argument, or a `name=value` pair in a text, holds a secret."""
    when = _when_field_is_secret(name)
    if when is _When.ALWAYS:
        return bool(value) and not _PLACEHOLDER.fullmatch(value)
    if when is _When.IF_RANDOM:
        return bool(_LONG_WORD.fullmatch(value)) and _looks_random(_UUID.sub("", value))
    return when is _When.IF_UNLIKE_A_WORD and is_unlike_a_word(value)


def is_unlike_a_word(value: str) -> bool:
    """Return whether the value mixes letters and digits or looks random, and has no space."""
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return " " not in value and ((mixed and len(value) >= _SHORTEST) or _looks_random(value))


def _looks_random(text: str) -> bool:
    """Return whether it switches between digits, letters and capitals more than names do."""
    return any(map(_is_random, _RUN.findall(text)))


def secrets_in(name: str, value: str) -> set[str]:
    """Return the secrets in a variable that can be masked wherever they appear.

    They are the whole value, if the name says that it is one, and parts such as a URL's password.
    """
    value = value.strip()
    found = set(_secret_parts(value))
    if decoded := _decoded(value):  # credentials in JSON are often kept in base64
        found |= set(_secret_parts(decoded))
    if is_secret_by_name(name, value):
        found |= {value, *filter(is_unlike_a_word, _list_items(value)), *_random_words(value)}
    elif _when_variable_is_secret(name) is not _When.NEVER and not _is_path(value):
        if _names_a_hash(name) or "sha256:" in value:
            value = WHOLE_HASH.sub(" ", value)
        found |= {word for word in _random_words(value) if not _SHORT_COMMIT_ID.fullmatch(word)}
    return set(filter(is_maskable, found))


def is_secret_by_name(name: str, value: str) -> bool:
    """Return whether a variable's name makes the whole of this value a secret."""
    if _is_model_id(name, value):
        return False
    match _when_variable_is_secret(name):
        case _When.UNLESS_A_NAME:
            return _looks_random(value) or not _NAME.fullmatch(value)
        case _When.IF_UNLIKE_A_WORD:
            return is_unlike_a_word(value) and not _is_path(value)
        case when:
            return when is _When.ALWAYS


def passwords_in(name: str, value: str) -> set[str]:
    """Return a variable's passwords, however short: its value, or those in its URLs and pairs.

    Any other secret counts as one if it is a short code, such as `ab12`.
    """
    pairs = [(name, value), *((key, _unquoted(text)) for key, text in _PAIR.findall(value))]
    found = {text for key, text in pairs if _is_password(key, text)}
    found |= {password for _, password in _URL_START.findall(value)} | {*_BARE_LOGIN.findall(value)}
    spelt = {each for text in found if text for each in (text, unquote(text))}
    return {
        each for each in spelt if not (_PLACEHOLDER.fullmatch(each) or _ON_OR_OFF.fullmatch(each))
    }


def holds_a_key(value: str) -> bool:
    """Return whether part of the value is as random as the keys that services issue."""
    return any(_random_words(value))


def is_maskable(secret: str) -> bool:
    """Return whether the secret is unusual enough to be masked without garbling other text."""
    plain = secret.isalpha() or secret.replace(".", "").isdigit()
    return len(secret) >= (_SHORTEST if plain else 6) and not _STOCK_WORD.fullmatch(secret)


def spellings(secret: str) -> set[str]:
    """Return the secret as it is, and as a URL, JSON, Python, HTML, base64 or hex has it."""
    data = secret.encode(errors="replace")
    found = {secret, quote(data), quote(data, safe=""), quote_plus(data), data.hex()}
    found |= {html.escape(secret), repr(secret)[1:-1], ascii(secret)[1:-1]}
    found |= {base64.b64encode(data).decode()}
    for ascii_only in (True, False):
        once = json.dumps(secret, ensure_ascii=ascii_only)[1:-1]
        found |= {once, once.replace("/", "\\/"), json.dumps(once, ensure_ascii=False)[1:-1]}
    return found


def pieces(secret: str) -> Iterator[str]:
    """Yield fragments that reveal the secret once it is cut short, or inside other base64."""
    for run in filter(_is_random, _RUN.findall(secret)):
        yield from (run[at : at + _PIECE] for at in range(0, len(run) - _PIECE + 1, _PIECE))
        yield run[-_PIECE:]
    data = secret.encode(errors="replace")
    for skipped in range(3):  # base64 takes three bytes at a time, wherever the secret starts
        whole = data[skipped : len(data) - (len(data) - skipped) % 3]
        if len(whole) >= 6:
            yield from (base64.b64encode(whole).decode(), base64.urlsafe_b64encode(whole).decode())


def _is_password(name: str, value: str) -> bool:
    """Return whether a pair holds a password."""
    if name.lower() == "pwd":  # a password in a connection string, and a folder in the environment
        return not value.startswith("/")
    if _when_variable_is_secret(name) is not _When.ALWAYS:
        return False
    # Names such as API_KEY and TOKEN_BUDGET also hold `test` and `2000`, which answers use too.
    return bool(_PASSWORD.search(name) or _SHORT_CODE.fullmatch(value))


def _is_random(run: str) -> bool:
    switches = len(_SWITCH.findall(run))
    return switches >= (max(4, len(run) // 5) if run.isalpha() else 3)


def _is_model_id(name: str, value: str) -> bool:
    return "MODEL" in name.upper() and bool(_MODEL_FAMILY.search(value))


def _is_path(value: str) -> bool:
    return value.startswith(("/", "./", "~/", "unix:")) and value.count("/") > 1


def _list_items(value: str) -> list[str]:
    """Return the items of a variable that lists several keys. JSON and URLs have none."""
    return [] if value.startswith("{") or "://" in value else re.split(r"""[\s,;:"'\[\]]+""", value)


def _random_words(value: str) -> Iterator[str]:
    """Yield the UUIDs and the random-looking words in a value."""
    value = _URL_START.sub(" ", value.replace("\\n", " "))  # a host's name is no secret
    yield from (found[0] for found in _UUID.finditer(value))
    for word in filter(_looks_random, _WORD.findall(_UUID.sub(" ", value))):
        # In a path, only the random step; base64 has slashes too, and then each step is random.
        yield from filter(_looks_random, word.split("/"))
        if not word.startswith("/") and _looks_random(word.partition("/")[0]):
            yield word


def _secret_parts(value: str) -> Iterator[str]:
    """Yield the passwords of URLs, the secret fields of JSON and pairs, and headers' tokens."""
    for user, password in _URL_START.findall(value):
        secret = password or (user if is_unlike_a_word(user) else "")
        # A password that is also the user's name, as in `shop:shop@db`, stands in ordinary text.
        if secret != user or not password:
            yield from (secret, unquote(secret))
    yield from _BARE_LOGIN.findall(value)
    for name, text in _PAIR.findall(value):
        text = _unquoted(text)
        is_named = is_secret_name(name) and (is_unlike_a_word(text) or name.lower() == "pass")
        if is_named or is_secret_field(name, text):
            yield from (text, unquote(text)) if not _SCHEME.match(f"{text} x") else ()
    for scheme, credential in _SCHEME.findall(value):
        if is_unlike_a_word(credential := credential.rstrip("\"',}")):
            yield credential
            if scheme.lower() == "basic":
                yield _decoded(credential).partition(":")[2]


def _unquoted(text: str) -> str:
    try:
        return str(json.loads(text)) if text.startswith('"') else text.strip("'{}")
    except ValueError:
        return text.strip('"')


def _decoded(text: str) -> str:
    """Return the text that this is the base64 of, or "" if it is not."""
    try:
        return base64.b64decode(text, validate=True).decode()
    except ValueError:
        return ""


# 3. By the text alone: a known form of key, or a name such as "password:" before it.

Extent = tuple[int, int]  # start and end in a text
Matcher = Callable[[str, int], Extent | None]  # given a text, and where one of its prefixes starts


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


def _matching(pattern: str, accept: Callable[[str], bool] = bool) -> Matcher:
    """Return a matcher for a pattern. The secret is its group, or else the whole match."""
    # The pattern is compiled on first use: most runs meet few prefixes, and start-up would show it.

    def matcher(text: str, at: int) -> Extent | None:
        found = re.compile(pattern).match(text, at)
        span = found and found.span(found.lastindex or 0)
        return span if span and accept(text[slice(*span)]) else None

    return matcher


def _key(pattern: str) -> Matcher:
    """Return a matcher for a key that begins a word."""
    return _matching(_START + pattern)


def _named_secret(text: str, at: int) -> Extent | None:
    """Return where the secret is that follows a name, as in `"password": "…"` or `?api_key=…`.

    Return None for prose or code that only speaks of one.
    """
    if not (found := re.compile(_AFTER_NAME).match(text, at)):
        return None
    before = re.compile(r"(?i)(?:(?:api|access|return|prior|boarding|page) )?[\w-]*$").search(
        text, max(0, at - 24), at
    )
    assert before
    name, group = before[0] + found["name"], "value" if found["value"] else "bare"
    value, opener = found[group], text[before.start() - 1 : before.start()]
    if opener in ("?", "&") and name.lower() == "key":
        return found.span(group) if _looks_random(value) else None
    if not is_secret_field(name, value) or re.compile(_PROSE).fullmatch(value):
        return None
    if found["sign"]:
        is_literal = found["value"] or value.isdigit() or _is_setting(found[0])
        is_data = is_literal and (found["closed"] or "pass" in name.lower())
        is_secret = is_data or opener in ("?", "&") or is_unlike_a_word(value.split(" ")[-1])
    else:  # in a sentence, more than a secret may follow "token"
        is_announced = name.startswith("--") or text[found.end("name") : found.start(group)] != " "
        is_secret = (is_unlike_a_word if is_announced and "pass" in name.lower() else _is_key)(
            value
        )
    return found.span(group) if is_secret else None


def _is_setting(pair: str) -> bool:
    """Return True for `password=swordfish`, and False for code such as `password=db_password`."""
    return bool(re.compile(r"(?i)\w+=(?!.*(pass|pwd))[^\s_.]+").fullmatch(pair))


def _is_key(value: str) -> bool:
    return " " not in value and _looks_random(value)


_WEBHOOKS = "hooks.slack.com/ /api/webhooks/ webhook.office.com/ hooks.zapier.com/ telegram.org/bot"
_NAMES = """pass pwd secret token key authorization cookie credential sig= signature= sessionid
    appid pin cvv cvc"""

# By the prefixes, in lower case, at which each kind of secret can start.
_MATCHERS: dict[str, Matcher] = {
    "sk-": _key(
        r"sk-(?:(?:ant|proj|lf|or|svcacct|admin)-[\w-]{8,}|[A-Za-z0-9_]{20,}|(?=[\w-]{0,40}[A-Z])[\w-]{32,})"
    ),
    "pk-lf-": _key(r"pk-lf-[\w-]{8,}"),
    "sk_live_ sk_test_ rk_live_ rk_test_ whsec_": _key(r"[a-z_]{6,8}\w{16,}"),
    "ghp_ gho_ ghu_ ghs_ ghr_ gsk_ npm_ hf_ xai- pplx-": _key(r"[a-z]+[_-][A-Za-z0-9]{20,}"),
    "github_pat_ glpat- lsv2_ tvly- pcsk_": _key(r"[a-z2]+[_-][\w-]{24,}|glpat-[\w-]{20,}"),
    "shpat_ shpss_ sbp_ r8_ ntn_ nvapi- gocspx- pypi- dapi dckr_pat_ lin_api_ dop_v1_": _matching(
        _START + r"[\w-]{32,}", _looks_random
    ),
    "sg.": _key(r"SG\.[\w-]{20,}\.[\w-]{20,}"),
    "xoxa- xoxb- xoxp- xoxr- xoxs- xapp-": _key(r"x...-[\w-]{10,}"),
    "akia asia": _key(r"A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])"),
    "aiza ya29.": _key(r"(?:AIza[\w-]{35}|ya29\.[\w-]{20,})"),
    "eyj": _key(r"eyJ[\w-]{8,4096}\.eyJ[\w-]{8,}\.[\w-]{8,}"),
    "-----begin": _matching(
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[^-]|-(?!-))*+(?:-----END [A-Z ]*-----)?"
    ),
    "://": _matching(r'://([^\s/:@"]{0,256}:[^\s/"]{1,256}|[\w-]{20,256})@'),
    "curl": _matching(r"""curl [^\n]{0,200}?(?<= )(?:-u|--user) ["']?[^\s:]+:([^\s"'$]+)"""),
    "basic": _matching(r"(?i)(?<=authorization: )basic ([a-z0-9+/]{8,}=*)"),
    "bearer": _matching(r"(?i)bearer ([\w.~+/=-]{16,})", is_unlike_a_word),
    "ec1hy2nlc3mtdg9rzw46": _matching(
        r"eC1hY2Nlc3MtdG9rZW46[\w+/=]+"
    ),  # base64 of "x-access-token:"
    _WEBHOOKS: _matching(r"\S{1,40}?(?:services/|webhooks/|webhookb2/|catch/|/bot)([\w/@:-]{12,})"),
    _NAMES: _named_secret,
}
MATCHERS = {start: each for starts, each in _MATCHERS.items() for start in starts.split()}
