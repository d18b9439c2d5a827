"""How each setting's value is read, where its type does not say it all."""

import posixpath
import re
from collections.abc import Callable
from typing import Any

from goldgate.config import fields
from goldgate.config.fields import is_target
from goldgate.config.settings import LIMITED_MEASURES


def pattern(text: str) -> str:
    # A backslash escapes, as in .gitignore, so a Windows path would silently match nothing.
    if re.search(r"\\(\w|\*|$)", text):
        raise ValueError(f"write {text} with forward slashes")
    return text.strip().removeprefix("./")


def _patterns(item: Any) -> list[str]:
    return [*map(pattern, fields.texts(item))]


def _path(item: Any) -> str:
    tidy = posixpath.normpath(fields.text(item).strip().replace("\\", "/"))
    if tidy.startswith(("/", "../")):
        raise ValueError("give a path inside the repository, relative to its root")
    return tidy


def _paths(item: Any) -> list[str]:
    if not (paths := [*map(_path, fields.texts(item))]):
        raise ValueError("name at least one file")
    return paths


def _one_of(*words: str) -> Callable[[Any], str]:
    def read(item: Any) -> str:
        if (word := fields.text(item).strip().lower()) not in words:
            choices = " or ".join(f'"{each}"' for each in words)
            raise ValueError(f"expected {choices}, not {item!r}")
        return word

    return read


def _target(item: Any) -> str:
    target = fields.text(item).strip().replace("\\", "/").removeprefix("./")
    if not is_target(target):
        raise ValueError(f'expected "module:function" or "file.ts:function", not {item!r}')
    return target


def _command(item: Any) -> Any:
    if not (item.strip() if isinstance(item, str) else item):
        raise ValueError("is empty")
    return item


def _flag_or_names(item: Any) -> bool | tuple[str, ...]:
    is_flag = str(item).strip().lower() in fields.FLAG_WORDS
    return fields.flag(item) if is_flag else fields.names(item) or True


def _expressions(item: Any) -> list[str]:
    for text in (texts := [*fields.texts(item)]):
        try:
            re.compile(text)
        except re.error as error:
            raise ValueError(f"{text!r} is not a regular expression ({error})") from None
    return texts


def _texts_by_name(item: Any) -> dict[str, str]:
    pairs = fields.mapping(item).items()
    return {name: str(v).lower() if isinstance(v, bool) else str(v) for name, v in pairs}


def _numbers_by_name(item: Any, example: str) -> dict[str, float]:
    if not isinstance(item, dict):
        raise ValueError(f"expected a table, such as {example}")
    return fields.read_each(item, dict.fromkeys(item, fields.amount))


def _drops(item: Any) -> dict[str, float]:
    for name, drop in (drops := _numbers_by_name(item, "{ complete = 0.1 }")).items():
        if name in LIMITED_MEASURES:
            raise ValueError(f'"{name}" is no score; it goes in `max_growth`')
        if drop > 1:
            raise ValueError(f"{name}: a score runs from 0 to 1, so it cannot fall by {drop:g}")
    return drops


def _ratios(item: Any) -> dict[str, float]:
    for name, ratio in (ratios := _numbers_by_name(item, "{ cost = 2.0 }")).items():
        if name not in LIMITED_MEASURES:
            advice = fields.advice(name, LIMITED_MEASURES, f"known: {', '.join(LIMITED_MEASURES)}")
            raise ValueError(f'"{name}" cannot be limited; {advice}')
        if ratio < 1:
            raise ValueError(f"{name}: expected a ratio of 1 or more; 1.2 allows 20% more")
    return ratios


READERS: fields.Readers = {
    **dict.fromkeys(("watch", "ignore", "share"), _patterns),
    **dict.fromkeys(("prompt", "tools", "labels"), _path),
    **dict.fromkeys(("python", "node", "before", "after"), _target),
    **dict.fromkeys(("command", "start"), _command),
    **dict.fromkeys(("serves_head", "accept_own", "publish_answers", "cache"), fields.flag),
    **dict.fromkeys(("env", "headers"), _texts_by_name),
    "cases": _paths,
    "relay": _flag_or_names,
    "vary": _expressions,
    "max_drop": _drops,
    "max_growth": _ratios,
    "api": _one_of("openai", "anthropic", "ai-sdk"),
    "golden_edits": _one_of("block", "warn"),
    "mode": _one_of("block", "advise"),
    "sent_as": _one_of("system", "messages"),
}
