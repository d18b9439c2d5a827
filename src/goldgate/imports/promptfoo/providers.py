"""Choosing one of a config's prompts and one of its providers, and making an agent of the two."""

import json
import posixpath
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from goldgate.agents.prompt_files import MessageTemplate
from goldgate.config.fields import listed
from goldgate.dialects.loose import Data, at, mapping, string, unpack
from goldgate.imports.promptfoo.added_files import AddedFiles
from goldgate.imports.promptfoo.config import (
    DATA_SUFFIXES,
    FILE_PREFIX,
    ConfigFile,
    NoEquivalent,
    is_code,
)
from goldgate.llm import names
from goldgate.records.errors import UsageError
from goldgate.records.secret_detection import is_secret_name

RENDERED = "rendered_prompt"  # the key of `context` that holds a prompt already filled in

_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")

_FILE_NAME = re.compile(r"[^\s{}]+\.(txt|md|j2|json|ya?ml|[cm]?[jt]s|py)(:[\w.]+)?")
_QUESTION_VARIABLES = (
    "question", "query", "user_message", "user_input", "user_query", "message", "input", "prompt",
    "user_prompt", "text",
)  # fmt: skip
_MODEL = re.compile(r"(\w+):(?:(?:chat|messages|responses|completion|converse):)?(.+)")
_PREFIXES = {"anthropic": "", "openai": "openai:", "google": "gemini:"}
_FOR_CLAUDE = ("bedrock", "vertex")
_LIKE_OPENAI = (
    "openrouter", "ollama", "groq", "deepseek", "mistral", "togetherai", "xai", "cerebras",
    "fireworks", "perplexity", "litellm", "azure", "azureopenai", "github", "localai",
)  # fmt: skip
_MAX_TOKENS_KEYS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
_OPTIONS = (
    "temperature", "top_p", "top_k", "topP", "topK", "seed", "stop", "frequency_penalty",
    "presence_penalty", "response_format", "reasoning_effort", "thinking",
)  # fmt: skip
_FROM_ENVIRONMENT = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
# A `transformResponse` that only picks a field, such as `json.choices[0].text`.
_JSON_PATH = re.compile(r"json((?:\??\.\w+|\[\d+\])*);?")


@dataclass
class ChosenPrompt:
    """One of the config's prompts: a template's `text`, or a `function` in the file at `path`."""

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
        """Whether the prompt is just one variable, such as `{{question}}`."""
        return not self.function and bool(_VARIABLE.fullmatch(self.text.strip()))

    def question_variable(self, tests: list[Data]) -> str:
        """Return the variable that becomes each case's `input`.

        Of those that the prompt uses, it is one with a name such as `question`, or else the last.
        """
        names = list(dict.fromkeys(name for test in tests for name in test["vars"]))
        words = [] if self.function else re.findall(r"\{\{\W*(\w+)", self.text)
        used = [word for word in words if word in names] or names[::-1]
        return next(
            (name for name in _QUESTION_VARIABLES if name in used), used[-1] if used else "input"
        )


@dataclass
class ImportedAgent:
    """A suite's `agent` settings, and what that agent needs of the cases."""

    settings: Data = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)  # why no case can run as promptfoo ran it
    gives_data: bool = False  # promptfoo's assertions got parsed JSON, not text
    needs_rendered: bool = False  # it cannot fill the prompt in, so each case holds the result


def chosen_prompt(config: ConfigFile, wanted: str | None) -> ChosenPrompt:
    """Return the prompt with the `wanted` label or number, or the first. Raises UsageError."""
    given = config.given.get("prompts") or ["{{ prompt }}"]
    if isinstance(given, dict):
        given = [{"id": name, "label": label} for name, label in given.items()]
    try:
        prompts = [prompt for entry in listed(given) for prompt in _prompts(config, entry)]
    except NoEquivalent as error:
        raise UsageError(f"{config.path}: prompts: {error}") from None
    return prompts[_chosen_index(config, "prompt", [each.label for each in prompts], wanted)]


def chosen_provider(config: ConfigFile, wanted: str | None) -> Data:
    """Return the `id`, `label` and `config` of the `wanted` provider, or of the first."""
    providers: list[Data] = []
    for entry in listed(config.given.get("providers") or config.given.get("targets") or [{}]):
        try:
            in_file = isinstance(entry, str) and entry.endswith(DATA_SUFFIXES)
            providers += map(_provider_in, listed(config.loaded(entry) if in_file else entry))
        except NoEquivalent as error:
            raise UsageError(f"{config.path}: providers: {error}") from None
    providers = providers or [{}]
    labels = [string(each, "label", "id") for each in providers]
    return providers[_chosen_index(config, "provider", labels, wanted)]


def agent_for(
    provider: Data, config: ConfigFile, prompt: ChosenPrompt, question: str, files: AddedFiles
) -> ImportedAgent:
    """Return the agent that stands for a provider, and add to `files` any that it needs.

    `question` is the variable that becomes the input. If the provider has no equivalent, the
    agent has no settings, and the config gets a note that says so.
    """
    return _AgentBuilder(config, prompt, question, files).build(provider)


def _provider_in(entry: Any) -> Data:
    """Return a provider as an object with an `id`, whichever way the config writes it."""
    if not isinstance(entry, dict):
        return {"id": str(entry)}
    name, inner = next(iter(entry.items()), ("", None))
    return {**inner, "id": name} if len(entry) == 1 and isinstance(inner, dict) else entry


def _prompts(config: ConfigFile, entry: Any) -> list[ChosenPrompt]:
    """Return the prompts in one entry of `prompts`. A glob or a file may hold several."""
    label = string(entry, "label")
    raw = entry if isinstance(entry, str) else string(entry, "raw", "id") or json.dumps(entry)
    if not raw.startswith(FILE_PREFIX) and not _FILE_NAME.fullmatch(raw):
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


def _chosen_index(config: ConfigFile, what: str, labels: list[str], wanted: str | None) -> int:
    """Return the index of the `wanted` label or number. By default 0, with a note if several."""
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


class _AgentBuilder:
    """Makes an agent in one of three ways: a model, an added file, or an HTTP endpoint."""

    def __init__(self, config: ConfigFile, prompt: ChosenPrompt, question: str, files: AddedFiles):
        self._config, self._prompt, self._question, self._files = config, prompt, question, files

    def build(self, provider: Data) -> ImportedAgent:
        id_, options = string(provider, "id"), mapping(provider, "config")
        try:
            if re.fullmatch(r"https?(://.*)?", id_):
                return self._endpoint(string(options, "url") or id_, options)
            if model := _model_name(id_):
                return self._model(id_, model, options)
            if id_ == "echo" or id_.startswith("exec:") or is_code(id_.removeprefix("python:")):
                return self._adapter(id_, options)
            raise NoEquivalent(f"The provider {id_ or '(none)'} has no equivalent")
        except NoEquivalent as error:
            self._config.note(f"{error}. Set the suite's `agent` yourself.")
            return ImportedAgent()

    def _model(self, id_: str, model: str, given: Data) -> ImportedAgent:
        """Return an agent that sends the prompt to `model`, with the provider's options."""
        given = {key: self._config.loaded(value) for key, value in given.items()}
        options = {key: given[key] for key in _OPTIONS if key in given}
        options |= mapping(given, "passthrough") | mapping(given, "generationConfig")
        length = next(
            (options.pop(k, given.get(k)) for k in _MAX_TOKENS_KEYS if k in given | options), None
        )
        if not names.accepts_sampling(model):
            options = {k: v for k, v in options.items() if not k.startswith(("temperature", "top"))}
        if given.keys() & {"apiBaseUrl", "apiHost"} or id_.partition(":")[0] in _LIKE_OPENAI:
            where = string(given, "apiBaseUrl", "apiHost") or f"the address of {id_}"
            prefix = "OPENAI" if model.startswith("openai:") else "ANTHROPIC"
            self._config.note(f"Set {prefix}_BASE_URL to {where}, and {prefix}_API_KEY to its key.")
        taken = {
            *options,
            *_MAX_TOKENS_KEYS,
            "passthrough",
            "generationConfig",
            "tools",
            "apiBaseUrl",
        }
        if left := [key for key in given if key not in taken and not key.startswith("apiKey")]:
            self._config.note(f"These options of {id_} were left out: {', '.join(left)}.")
        if self._prompt.function:
            body = {"max_tokens": length or 4096, **options}
            agent = self._adapter("", {}, {"name": model, "options": body})
        else:
            settings = {"prompt": self._prompt_file(), "sent_as": "messages", "model": model}
            more = {"max_tokens": length, "options": options}
            agent = ImportedAgent(settings | {key: value for key, value in more.items() if value})
        if given.get("tools") or given.get("functions"):
            agent.gaps.append("promptfoo grades the provider's tool calls as text; use `must_call`")
            if "prompt" in agent.settings and given.get("tools"):
                tools = json.dumps(given["tools"], indent=2) + "\n"
                agent.settings["tools"] = self._files.add("tools.json", tools)
        agent.gives_data = at(options, "response_format.type") == "json_schema"
        return agent

    def _prompt_file(self) -> str:
        """Return the prompt's file. A prompt without one of its own is copied to a new file."""
        if self._prompt.path:
            return self._prompt.path
        path = self._files.add("prompt.txt", self._prompt.text.strip() + "\n")
        if not self._prompt.is_bare:
            self._config.note(f"The prompt was copied to {path}, which is now the one to edit.")
        return path

    def _adapter(self, id_: str, options: Data, model: Data | None = None) -> ImportedAgent:
        """Return an agent whose added file calls the project's provider or prompt function."""
        prompt, folder = self._prompt, posixpath.dirname(self._config.path) or "."
        settings: Data = {"input": self._question, "folder": folder, "config": options}
        code = [prompt.path] if prompt.function else []
        if id_.startswith("exec:"):
            settings["command"] = id_.removeprefix("exec:").strip()
        elif model:
            if model["name"].partition(":")[0] in ("gemini", *_FOR_CLAUDE):
                raise NoEquivalent(f"A prompt function cannot be sent to {model['name']}")
            settings["model"] = model
        elif id_ != "echo":
            settings["provider"] = self._config.function(id_.removeprefix("python:"), "")
            code.append(settings["provider"][0])
        languages = {"py" if path.endswith(".py") else "cjs" for path in code} or {"py"}
        if len(languages) > 1 or any(path.endswith((".rb", ".sh")) for path in code):
            raise NoEquivalent(f"No one process can run {' and '.join(code)}")
        # The added file can fill in `{{name}}`, but no other template syntax.
        is_plain = not re.search(r"\{[{%#]", _VARIABLE.sub("", prompt.text))
        is_plain = is_plain and not prompt.path.endswith((".yaml", ".yml"))
        if prompt.function:
            settings["prompt_function"] = prompt.path, prompt.function
        elif is_plain and prompt.path:
            settings["prompt_file"] = prompt.path
        else:
            settings["prompt"] = prompt.text if is_plain else f"{{{{ {RENDERED} }}}}"
        suffix = languages.pop()
        path = self._files.add_template(f"call_provider.{suffix}", settings)
        kind = "python" if suffix == "py" else "node"
        return ImportedAgent({kind: f"{path}:answer"}, needs_rendered=not is_plain)

    def _endpoint(self, url: str, given: Data) -> ImportedAgent:
        """Return an HTTP agent that sends the provider's request."""
        body = unpack(self._config.loaded(given.get("body")))
        known = {"url", "method", "headers", "body", "transformResponse", "responseParser"}
        if not isinstance(body, dict) or str(given.get("method", "POST")).upper() != "POST":
            raise NoEquivalent("Only an endpoint that takes JSON by POST is imported")
        if left := sorted(given.keys() - known - {"maxRetries"}):
            self._config.note(f"These options of the endpoint were left out: {', '.join(left)}.")
        agent = ImportedAgent(gives_data=True)

        def placeholder(found: re.Match[str]) -> str:
            name = found[1]
            if name == "prompt" and not self._prompt.is_bare:
                name, agent.needs_rendered = RENDERED, True
            return (
                "{{ input }}" if name in ("prompt", self._question) else f"{{{{ context.{name} }}}}"
            )

        text = _VARIABLE.sub(placeholder, _with_environment(json.dumps(body, ensure_ascii=False)))
        has_other_syntax = re.search(r"\{\{(?! (input|context\.\w+) \}\})|\{%", text)
        if has_other_syntax or "{{" in _with_environment(url):
            raise NoEquivalent("The endpoint's request is a template that `body` cannot express")
        if "{{ input }}" not in text:
            raise NoEquivalent("The endpoint's `body` has to hold {{ input }}")
        headers = {k: self._header(k, v) for k, v in mapping(given, "headers").items()}
        transform = string(given, "transformResponse", "responseParser").strip() or "json"
        if not (path := _JSON_PATH.fullmatch(transform)):
            agent.gaps.append(f"set the agent's `reply` to what {transform[:60]} finds")
        reply = path[1].replace("?", "").lstrip(".") if path else ""
        agent.settings = {"url": _with_environment(url), "headers": headers, "body": text}
        agent.settings["reply"] = reply or "{output: @}"
        agent.gives_data = not re.search(r"(content|text|answer|response|reply|message)$", reply)
        return agent

    def _header(self, name: str, value: Any) -> str:
        """Return a header's value, with a variable's name in place of a written-out secret."""
        text = _with_environment(str(value))
        if not is_secret_name(name) or "${" in text:
            return text
        variable = re.sub(r"\W", "_", f"AGENT_{name}").upper()
        self._config.note(f"The header {name} was not copied; put its value in {variable}.")
        return f"${{{variable}}}"


def _model_name(id_: str) -> str | None:
    """Return goldgate's name for a provider that is a model, or None for any other provider."""
    service, name = found.groups() if (found := _MODEL.fullmatch(id_)) else ("", "")
    if service in _FOR_CLAUDE and "claude" in name:
        return f"{service}:{name}"
    prefix = "openai:" if service in _LIKE_OPENAI else _PREFIXES.get(service)
    return None if prefix is None or name.startswith(("assistant:", "agents:")) else prefix + name


def _with_environment(text: str) -> str:
    """Return the text with each `{{env.NAME}}` written as `${NAME}`."""
    return _FROM_ENVIRONMENT.sub(r"${\1}", text)
