"""What the name of a variable, a header or a field says about its value."""

import re
from enum import Enum, auto
from functools import lru_cache


class Secret(Enum):
    """When the value under a name is one."""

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
# Its value is an id that reports must show, however random it looks.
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
    Secret.NEVER: r"(page|next|continuation|idempotency|cache|public|object).?(token|key)$"
    r"|(boarding.?pass|(return|prior).authorization)$",
    Secret.ALWAYS: r"(pass(word|wd|phrase|code).?(\d|confirm\w*|again|hash)?|pwd|authorization"
    r"|secret.?(value|string)?|cookie|credentials?|connection.?string"
    r"|(api|secret|private|access|account|license|subscription|signing|master|encryption).?key"
    r"|(access|auth|refresh|session|bearer|api|bot|id|security).?token|(^|_)(pin|cv[vc]))$",
    Secret.IF_UNLIKE_A_WORD: r"(token|(password|secret|cookie|api.?key)s|(^|_)(pass|pw|jwt)"
    r"|auth.?header|^auth|^sig)$",
    Secret.IF_RANDOM: r"([a-z][_-]?key(_base)?|-signature|sessionid|appid)$",
}


def is_secret_name(name: str) -> bool:
    """Of a variable or a header."""
    return bool(_SECRET_NAME.search(name)) and not _ONLY_NAMED_SO.match(name)


def names_a_password(name: str) -> bool:
    return bool(_PASSWORD.search(name)) and of_variable(name) is Secret.ALWAYS


def of_variable(name: str) -> Secret:
    if is_secret_name(name):
        if _DESCRIBES.search(name):
            return Secret.IF_RANDOM
        return Secret.UNLESS_A_NAME if _OPENS_NOTHING.search(name) else Secret.ALWAYS
    if _NAMES_A_THING.search(name):
        return Secret.NEVER
    is_hinted = _PERHAPS_SECRET.search(name) and not _DESCRIBES.search(name)
    return Secret.IF_UNLIKE_A_WORD if is_hinted else Secret.IF_RANDOM


def names_a_hash(name: str) -> bool:
    return bool(_NAMES_A_HASH.search(name))


@lru_cache(maxsize=4096)  # the same few names come with every trial
def of_field(name: str) -> Secret:
    kinds = (kind for kind, names in _FIELDS.items() if re.search(names, name, re.IGNORECASE))
    return next(kinds, Secret.NEVER)
