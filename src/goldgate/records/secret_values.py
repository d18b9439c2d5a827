"""Which variables and fields hold a secret, which part of them it is, and how it may be spelt."""

import base64
import html
import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus, unquote

from goldgate.records.secret_names import (
    Secret,
    is_secret_name,
    names_a_hash,
    names_a_password,
    of_field,
    of_variable,
)

SHORTEST = 8  # masking "true" or "1234" everywhere would garble ordinary text

_PLACEHOLDER = re.compile(
    r"[<\[{$].*[>\]}]|[*x.…]+|your[ _-].*|string|null|none|true|false|yes|no|goldgate-has-no-key",
    re.IGNORECASE,
)
_SWITCHED = re.compile(r"[01]|on|off", re.IGNORECASE)  # as ALLOW_EMPTY_PASSWORD may be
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
    """Of a tool's argument, or of a pair in text."""
    when = of_field(name)
    if when is Secret.ALWAYS:
        return bool(value) and not _PLACEHOLDER.fullmatch(value)
    if when is Secret.IF_RANDOM:
        return bool(_LONG_WORD.fullmatch(value)) and looks_random(_UUID.sub("", value))
    return when is Secret.IF_UNLIKE_A_WORD and is_unlike_a_word(value)


def is_unlike_a_word(value: str) -> bool:
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return " " not in value and ((mixed and len(value) >= SHORTEST) or looks_random(value))


def looks_random(text: str) -> bool:
    """Whether it switches between digits and letters, or into capitals, more than names do."""
    return any(map(_is_random, _RUN.findall(text)))


def secrets_in(name: str, value: str) -> set[str]:
    """The value, if its name says so, and each part of it that is a secret by what it is."""
    value = value.strip()
    found = set(_parts(value))
    if decoded := _decoded(value):  # credentials in JSON are often kept in base64
        found |= set(_parts(decoded))
    if is_secret_by_name(name, value):
        found |= {value, *filter(is_unlike_a_word, _list_items(value)), *_random_words(value)}
    elif of_variable(name) is not Secret.NEVER and not _is_path(value):
        if names_a_hash(name) or "sha256:" in value:
            value = WHOLE_HASH.sub(" ", value)
        found |= {word for word in _random_words(value) if not _SHORT_COMMIT_ID.fullmatch(word)}
    return set(filter(is_maskable, found))


def is_secret_by_name(name: str, value: str) -> bool:
    """Whether a variable's name makes the whole of this value a secret."""
    if _is_model_id(name, value):
        return False
    match of_variable(name):
        case Secret.UNLESS_A_NAME:
            return looks_random(value) or not _NAME.fullmatch(value)
        case Secret.IF_UNLIKE_A_WORD:
            return is_unlike_a_word(value) and not _is_path(value)
        case when:
            return when is Secret.ALWAYS


def passwords_in(name: str, value: str) -> set[str]:
    """A variable's passwords of any length: its value, or those of its URLs and pairs."""
    pairs = [(name, value), *((key, _unquoted(text)) for key, text in _PAIR.findall(value))]
    found = {text for key, text in pairs if _is_password(key, text)}
    found |= {password for _, password in _URL_START.findall(value)} | {*_BARE_LOGIN.findall(value)}
    spelt = {each for text in found if text for each in (text, unquote(text))}
    return {
        each for each in spelt if not (_PLACEHOLDER.fullmatch(each) or _SWITCHED.fullmatch(each))
    }


def holds_a_key(value: str) -> bool:
    """Whether part of it is as random as the keys that services issue."""
    return any(_random_words(value))


def is_maskable(secret: str) -> bool:
    """Whether it can be masked wherever it stands, without taking ordinary text with it."""
    plain = secret.isalpha() or secret.replace(".", "").isdigit()
    return len(secret) >= (SHORTEST if plain else 6) and not _STOCK_WORD.fullmatch(secret)


def spellings(secret: str) -> set[str]:
    """As it is, and as a URL, JSON, Python, HTML or a hex dump would have it."""
    data = secret.encode(errors="replace")
    found = {secret, quote(data), quote(data, safe=""), quote_plus(data), data.hex()}
    found |= {html.escape(secret), repr(secret)[1:-1], ascii(secret)[1:-1]}
    found |= {base64.b64encode(data).decode()}
    for ascii_only in (True, False):
        once = json.dumps(secret, ensure_ascii=ascii_only)[1:-1]
        found |= {once, once.replace("/", "\\/"), json.dumps(once, ensure_ascii=False)[1:-1]}
    return found


def pieces(secret: str) -> Iterator[str]:
    """What gives it away in a longer word: once it is cut short, or inside other base64."""
    for run in filter(_is_random, _RUN.findall(secret)):
        yield from (run[at : at + _PIECE] for at in range(0, len(run) - _PIECE + 1, _PIECE))
        yield run[-_PIECE:]
    data = secret.encode(errors="replace")
    for skipped in range(3):  # base64 takes three bytes at a time, wherever the secret starts
        whole = data[skipped : len(data) - (len(data) - skipped) % 3]
        if len(whole) >= 6:
            yield from (base64.b64encode(whole).decode(), base64.urlsafe_b64encode(whole).decode())


def _is_password(name: str, value: str) -> bool:
    """`Pwd` is one in a connection string, and a folder in the environment."""
    return not value.startswith("/") if name.lower() == "pwd" else names_a_password(name)


def _is_random(run: str) -> bool:
    switches = len(_SWITCH.findall(run))
    return switches >= (max(4, len(run) // 5) if run.isalpha() else 3)


def _is_model_id(name: str, value: str) -> bool:
    return "MODEL" in name.upper() and bool(_MODEL_FAMILY.search(value))


def _is_path(value: str) -> bool:
    return value.startswith(("/", "./", "~/", "unix:")) and value.count("/") > 1


def _list_items(value: str) -> list[str]:
    """Of several keys in one variable. JSON and URLs have parts that are no secret."""
    return [] if value.startswith("{") or "://" in value else re.split(r"""[\s,;:"'\[\]]+""", value)


def _random_words(value: str) -> Iterator[str]:
    value = _URL_START.sub(" ", value.replace("\\n", " "))  # a host's name is no secret
    yield from (found[0] for found in _UUID.finditer(value))
    for word in filter(looks_random, _WORD.findall(_UUID.sub(" ", value))):
        # In a path, only the random step; base64 has slashes too, and then each step is random.
        yield from filter(looks_random, word.split("/"))
        if not word.startswith("/") and looks_random(word.partition("/")[0]):
            yield word


def _parts(value: str) -> Iterator[str]:
    """Passwords in URLs, secret fields of JSON and connection strings, and headers' credentials."""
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
    """Empty unless it is the base64 of a text."""
    try:
        return base64.b64decode(text, validate=True).decode()
    except ValueError:
        return ""
