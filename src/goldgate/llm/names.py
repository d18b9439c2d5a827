"""What a model's name says: who serves it, its family, and what it accepts."""

import re
from functools import cache
from typing import NamedTuple

from goldgate.llm.providers import ANTHROPIC, AZURE, BY_PREFIX, PROVIDERS, Provider

_CLAUDE = re.compile(r"claude-([a-z]+)-(\d+)(?:[-.](\d{1,2})(?!\d))?")
_OPENAI_MODEL = re.compile(r"gpt-\d|o\d|chatgpt")
_FIRST_WITH_EFFORT = {"opus": (4, 5), "sonnet": (4, 6)}
CHARACTERS_PER_TOKEN = 3.5


class _Claude(NamedTuple):
    line: str  # "haiku"
    version: tuple[int, int]


def split(model: str) -> tuple[Provider, str]:
    """Return the model's provider, and its name there: "openai:gpt-5" gives (OPENAI, "gpt-5")."""
    prefix, _, name = model.partition(":")
    return (BY_PREFIX[prefix], name) if prefix in BY_PREFIX else (ANTHROPIC, model)


def identity(model: str) -> object:
    """Return a key that is equal for one model under any provider's spelling, dated or not."""
    return _parse_claude(model) or re.sub(r"-(\d{4}-?\d\d-?\d\d|latest)$", "", bare(model))


def family(model: str) -> str:
    """Return the first word of the model's name, such as "claude", "gpt" or "llama"."""
    return "claude" if "claude" in model.lower() else re.split(r"[^a-z]", bare(model))[0]


def is_openai_model(model: str) -> bool:
    return bool(_OPENAI_MODEL.match(bare(model)))


def is_hosted(model: str) -> bool:
    """Return whether only large services run the model. Any other may be on a small server."""
    has_hosted_family = any(family(model) in each.hosted_families for each in PROVIDERS)
    return has_hosted_family or is_openai_model(model) or split(model)[0] is AZURE


def accepts_sampling(model: str) -> bool:
    """Return whether the model takes `temperature`, `top_p` and `top_k`."""
    # Anthropic's own API refuses them for every model.
    return family(model) != "claude" or split(model)[0] is not ANTHROPIC


def accepts_effort(model: str) -> bool:
    claude = _parse_claude(model)
    return claude is not None and claude.version >= _FIRST_WITH_EFFORT.get(claude.line, (5, 0))


def least_cached(model: str) -> int:
    """Return the fewest tokens that a prefix needs for the provider to cache it."""
    claude = _parse_claude(model)
    if claude is None:
        return 1024
    if claude.version < (5, 0):
        return 1024 if claude.line == "sonnet" else 4096
    return 1024 if claude == ("sonnet", (5, 0)) else 512


def can_cache(model: str, characters: int) -> bool:
    """Return whether the model is a Claude that would cache a prefix of this length."""
    return bool(_parse_claude(model)) and characters / CHARACTERS_PER_TOKEN >= least_cached(model)


def bare(model: str) -> str:
    """Return the name alone: "openai:Qwen/Qwen3-8B" gives "qwen3-8b"."""
    return split(model)[1].rpartition("/")[2].lower()


@cache
def _parse_claude(model: str) -> _Claude | None:
    found = _CLAUDE.search(model)
    return _Claude(found[1], (int(found[2]), int(found[3] or 0))) if found else None
