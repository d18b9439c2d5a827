"""`${NAME}` in settings, and the environment that users' programs are given."""

import io
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from goldgate.config.environment import Environment
from goldgate.records.digest import digest
from goldgate.records.errors import Quoting, ServiceDown
from goldgate.records.secret_detection import holds_a_key, is_secret_by_name, passwords_in
from goldgate.records.secrets import shaped_like_secrets

# Names one copy of the agent. It has a value only where that copy's programs are started.
INSTANCE = "GOLDGATE_INSTANCE"

# Of a secret's digest: enough to see that it changed, and too few to single out one guess at it.
_DIGEST_DIGITS = 3

_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_INPUTS = "GITHUB[-_]TOKEN|ANTHROPIC[-_]API[-_]KEY|AGENT[-_]URL|CONFIG|CONCURRENCY|SHARD|JUNIT|JSON"
_RUNNER_ONLY = re.compile(
    r"ACTIONS_(\w+_(TOKEN|URL)|CACHE_\w+|RUNNER_\w+|ORCHESTRATION_ID)"
    r"|(GH|GITHUB)_(ENTERPRISE_)?TOKEN|GIT_CONFIG_(COUNT|KEY_\d+|VALUE_\d+)"
    r"|GITHUB_(OUTPUT|ENV|PATH|STATE|STEP_SUMMARY|EVENT_PATH)|RUNNER_TEMP"
)


def agent_environment(environment: Environment) -> dict[str, str]:
    """Return the variables for the user's programs: none has the GitHub token or a runner file."""
    names = ("INPUT_GITHUB-TOKEN", "INPUT_GITHUB_TOKEN", "GITHUB_TOKEN", "GH_TOKEN")
    tokens = [token for name in names if len(token := environment.get(name, "")) >= 8]
    # Outside the action, `INPUT_CONFIG` is the user's own.
    in_action = "GITHUB_EVENT_NAME" in environment
    return {
        name: value
        for name, value in environment.items()
        if name != INSTANCE
        and not _RUNNER_ONLY.fullmatch(name)
        and not (in_action and re.fullmatch(f"INPUT_({_INPUTS})", name))
        and not any(token in value for token in tokens)
    }


def expand(value: Any, environment: Mapping[str, str]) -> Any:
    """Return a string, list or table with each `${NAME}` filled in.

    Raises ServiceDown for a name that is not set.
    """

    def look_up(match: re.Match[str]) -> str:
        if match[1] == INSTANCE:
            return environment.get(INSTANCE, match[0])
        # GitHub passes a secret that a job may not read as an empty string.
        if not environment.get(match[1]):
            raise ServiceDown(Quoting(f"the settings use {match[0]}, which is not set; set it"))
        return environment[match[1]]

    return _substitute(value, look_up)


def is_reference(value: str) -> bool:
    """Return whether the value is one `${NAME}` and nothing else."""
    return bool(_REFERENCE.fullmatch(value))


def comparable(value: str, *names: str) -> str | None:
    """Return what stands for a variable's value in a fingerprint, which is published.

    That is the value itself or, if one of its `names` marks it as a secret, a few digits that
    change with it. It is None for an address or an issued key: neither a new preview nor a rotated
    key makes another agent.
    """
    if "://" in value:
        return None
    if not any(is_secret_by_name(name, value) or passwords_in(name, value) for name in names):
        return value
    if holds_a_key(value) or shaped_like_secrets(value) == [(0, len(value))]:
        return None
    return f"[secret {digest(value)[:_DIGEST_DIGITS]}]"


def expand_public(value: Any, environment: Environment, setting: str = "") -> Any:
    """Like `expand`, but fill in what `comparable` gives. Other names stay as they are written."""

    def look_up(match: re.Match[str]) -> str:
        name, found = match[1], environment.get(match[1], "")
        if not found or name == INSTANCE or _is_port(name, found):
            return match[0]
        return comparable(found, name, setting) or match[0]

    return _substitute(value, look_up)


def passed_on(table: Mapping[str, str], environment: Environment) -> Iterator[tuple[str, str]]:
    """Yield each key of an `env` or `headers` table, with the value of each variable it uses."""
    for key, value in table.items():
        yield from ((key, environment.get(name, "")) for name in _REFERENCE.findall(value))


def is_env_file(path: str) -> bool:
    """Return whether the file is named like `.env`, `.env.local` or `prod.env`."""
    return re.search(r"(^|/)\.env(\.[^/]+)?$|\.env$", path) is not None


def edit_dotenv(text: str, edit: Callable[[str], str]) -> str:
    """Return the text of a `.env` file, with each value replaced by what `edit` makes of it."""
    from dotenv.parser import parse_stream

    lines = ((each.original.string, each.value) for each in parse_stream(io.StringIO(text)))
    edited = "".join(line.replace(value, edit(value)) if value else line for line, value in lines)
    return f"\ufeff{edited}" if text.startswith("\ufeff") else edited  # the parser drops that mark


def in_dotenv(text: str) -> Iterator[tuple[str, str]]:
    """Yield each name and value in the text of a `.env` file. `${NAME}` is not expanded."""
    from dotenv.parser import parse_stream

    # Not `dotenv_values`, which logs each line that it cannot read and keeps a name's last value.
    bindings = parse_stream(io.StringIO(text))
    return ((each.key, each.value) for each in bindings if each.key and each.value)


def _is_port(name: str, value: str) -> bool:
    return name.endswith("PORT") and value.isdigit()


def _substitute(value: Any, look_up: Callable[[re.Match[str]], str]) -> Any:
    if isinstance(value, dict):
        return {key: _substitute(item, look_up) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_substitute(item, look_up) for item in value]
    return _REFERENCE.sub(look_up, value) if isinstance(value, str) else value
