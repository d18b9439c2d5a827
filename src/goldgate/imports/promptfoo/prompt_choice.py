"""The prompt and the provider that are imported, where promptfoo compares several."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from goldgate.agents.prompt_files import MessageTemplate
from goldgate.config.fields import listed
from goldgate.dialects.loose import Data, string
from goldgate.imports.promptfoo.config_file import DATA, FILE, ConfigFile, NoEquivalent, is_code
from goldgate.records.errors import UsageError

VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")

_FILE_NAME = re.compile(r"[^\s{}]+\.(txt|md|j2|json|ya?ml|[cm]?[jt]s|py)(:[\w.]+)?")
_QUESTIONS = (
    "question", "query", "user_message", "user_input", "user_query", "message", "input", "prompt",
    "user_prompt", "text",
)  # fmt: skip


@dataclass
class ChosenPrompt:
    label: str
    text: str = "{{ prompt }}"
    path: str = ""  # of the file that holds just this prompt, or its function
    function: str = ""

    @cached_property
    def template(self) -> MessageTemplate:
        try:
            return MessageTemplate(self.text, self.path or "the prompt")
        except UsageError as error:
            raise NoEquivalent(f"the prompt is more than Jinja reads ({error})") from None

    @property
    def is_bare(self) -> bool:
        """Whether it only passes one variable on."""
        return not self.function and bool(VARIABLE.fullmatch(self.text.strip()))

    def question_among(self, tests: list[Data]) -> str:
        """The variable that becomes each case's `input`."""
        names = list(dict.fromkeys(name for test in tests for name in test["vars"]))
        words = [] if self.function else re.findall(r"\{\{\W*(\w+)", self.text)
        used = [word for word in words if word in names] or names[::-1]
        return next((name for name in _QUESTIONS if name in used), used[-1] if used else "input")


def chosen_prompt(config: ConfigFile, wanted: str | None) -> ChosenPrompt:
    given = config.given.get("prompts") or ["{{ prompt }}"]
    if isinstance(given, dict):
        given = [{"id": name, "label": label} for name, label in given.items()]
    try:
        prompts = [prompt for entry in listed(given) for prompt in _prompts(config, entry)]
    except NoEquivalent as error:
        raise UsageError(f"{config.path}: prompts: {error}") from None
    return prompts[_index(config, "prompt", [each.label for each in prompts], wanted)]


def chosen_provider(config: ConfigFile, wanted: str | None) -> Data:
    """Its `id`, `label` and `config`."""
    providers: list[Data] = []
    for entry in listed(config.given.get("providers") or config.given.get("targets") or [{}]):
        try:
            in_file = isinstance(entry, str) and entry.endswith(DATA)
            providers += map(provider_in, listed(config.loaded(entry) if in_file else entry))
        except NoEquivalent as error:
            raise UsageError(f"{config.path}: providers: {error}") from None
    labels = [string(each, "label", "id") for each in providers or [{}]]
    return (providers or [{}])[_index(config, "provider", labels, wanted)]


def provider_in(entry: Any) -> Data:
    if not isinstance(entry, dict):
        return {"id": str(entry)}
    name, inner = next(iter(entry.items()), ("", None))
    return {**inner, "id": name} if len(entry) == 1 and isinstance(inner, dict) else entry


def _prompts(config: ConfigFile, entry: Any) -> list[ChosenPrompt]:
    label = string(entry, "label")
    raw = entry if isinstance(entry, str) else string(entry, "raw", "id") or json.dumps(entry)
    if not raw.startswith(FILE) and not _FILE_NAME.fullmatch(raw):
        return [ChosenPrompt(label or " ".join(raw.split())[:40], raw)]
    if is_code(raw):
        path, function = config.function(raw, "default")
        return [ChosenPrompt(label or raw, "", path, function)]
    prompts = []
    for path in map(config.located, config.matching(raw)):
        text = config.text(path)
        parts = re.split(r"(?m)^\s*---\s*$", text) if path.endswith(".txt") else [text]
        parts = [part.strip() for part in parts if part.strip()] or [""]
        prompts += [ChosenPrompt(label or path, p, path if len(parts) == 1 else "") for p in parts]
    return prompts


def _index(config: ConfigFile, what: str, labels: list[str], wanted: str | None) -> int:
    numbered = ", ".join(f"{number} ({label})" for number, label in enumerate(labels, 1))
    for index, label in enumerate(labels):
        if wanted in (None, label, str(index + 1)):
            if wanted is None and len(labels) > 1:
                config.note(
                    f"A suite gates one {what}, so the first was taken of {numbered}. "
                    f"For another, import again with --{what} and a new --suite."
                )
            return index
    raise UsageError(f"--{what}: choose by number or label from {numbered}")
