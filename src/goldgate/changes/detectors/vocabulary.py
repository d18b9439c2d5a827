"""What prompts, model ids and the names around them look like, in any language."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

# Each pattern opens with plain text, which is what the prefilter searches for.
_MODEL_FAMILIES = r"""
    claude-(([a-z]+-)?v?[0-9]|opus|sonnet|haiku|instant) chatgpt-[3-9]
    gpt(-?[3-9]|-(oss|image|realtime|audio)) o1-(mini|pro|preview|20) o3-(mini|pro|deep|20)
    o4-mini codex-mini dall-e- text-(embedding|davinci|bison)- whisper-(1|large) tts-1
    gemini-([0-9]|pro|flash|exp|embed) imagen-[0-9] gemma(-?[0-9]) llama(-?v?[0-9]) codellama
    mistral-([0-9]|large|medium|small|nemo|embed) mixtral- codestral- ministral- magistral-
    pixtral- devstral- command-(r|a|light)\b embed-(english|multilingual|v)
    deepseek-(chat|reasoner|coder|[rv][0-9]) qwen(-?([0-9]|max|plus|turbo|vl)) qwq-
    grok-([0-9]|beta|code|vision) phi-[2-9] nova-(micro|lite|pro|premier)\b titan-(text|embed)
    sonar-(pro|reasoning|deep) kimi-k[0-9] moonshot-v glm-[0-9] minimax-m[0-9] jamba-
    voyage-([0-9]|code|large) nomic-embed
""".split()  # noqa: SIM905
_HOSTS = "openai|anthropic|openrouter|ollama|groq|bedrock|vertex_ai|xai|together_ai|fal-ai"
_MODEL_ID = re.compile(
    rf"(?<![\w./@-])(?:\w[\w.:/@-]{{0,100}}?[/:.-])?(?:{'|'.join(_MODEL_FAMILIES)})[\w.:@-]*"
    rf"|^(?:{_HOSTS})[/:](?!v\d|ollama)[a-z][\w./:-]*\d[\w.:-]*$",
    re.IGNORECASE,
)
_ALIAS = re.compile(r"[A-Za-z][\w.:/@-]{1,80}")
_PROVIDERS = (
    "openai|anthropic|langchain|langgraph|litellm|ollama|llama.?index|genai|generativeai|bedrock"
    "|vertexai|mistralai|cohere\\b|groq|openrouter|ai-sdk|pydantic.ai|crewai|autogen|dspy|mastra"
    "|smolagents|fastmcp|modelcontextprotocol|llm|max_tokens|computer_use|browser_use|languagemodel"
    "|generatetext|generateobject|streamtext|streamobject"
)
_PROVIDER = re.compile(_PROVIDERS, re.IGNORECASE)

_MODEL_CALL = re.compile(
    r"(\b(a?invoke|a?completions?|complete|predict|a?generate|chat|ask)|send_?message"
    r"|(generate|stream)_?(text|object|content|ui)|(completions|messages|responses)\.\w+|agent)$",
    re.IGNORECASE,
)

_IMPERATIVES = (
    "answer|respond|reply|summarise|summarize|translate|classify|extract|rewrite|rephrase"
    "|generate|analyse|analyze"
)
_PERSONA = re.compile(
    r"(?:^|[.!:>\n]\s*)(?:you( a|.)re (an?|the) |you are [a-z]+, (an?|the) |act as (an?|the) "
    r"|you are (tasked|acting|given)|your (task|job|goal|role|objective) is"
    rf"|you will be (given|provided)|({_IMPERATIVES}|improve) the following)",
    re.IGNORECASE,
)
_CUE = re.compile(
    rf"(?:^|[.!:,\n*-] *)(?:please )?({_IMPERATIVES}|write|return|output|provide|use|do not|don't"
    r"|never|always|only|given|based on|make sure|ensure|think|explain|include|avoid|keep|call)\b"
    r"|\b(the following|the user|you (?:must|should|have access)|your (?:answer|response)"
    r"|step by step|json|tool call)",
    re.IGNORECASE,
)
_MARKUP_OR_QUERY = re.compile(
    r"<(?:!doctype|html|div|span|body|table|svg|td|br|a href)\b|\{\s*[\w-]+: [^;{}]+;"
    r"|^\s*(?:select\b.{1,400}\bfrom|insert into|create table|update \w+ set)\b",
    re.IGNORECASE,
)
_TERMINAL_TEXT = re.compile(
    r"\bpress (\w+ )?(enter|space|ctrl|esc)|\benter your\b|\[y/n\]|\[/(bold|dim)|%[nm~] |>>> $",
    re.IGNORECASE,
)
_JINJA = re.compile(r"(?<!\$)\{\{ *\w[\w.|]* *\}\}|\{%-? *(if|for)\b")
_PLAIN_WORD = re.compile(r"(?<!\S)[(\"'*]*[^\W\d_]+(?:['’][a-z]+)?[.,:;!?)\"'*]*(?!\S)")
_UNSPACED_SCRIPT = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}")

PROMPT_WORDS = {"prompt", "instruction", "persona", "backstory", "preamble", "systemprompt"}
# These may follow a prompt word in a name that still names a prompt. `prompt_label` does not.
_PROMPT_SUFFIXES = PROMPT_WORDS | {
    *("template", "text", "message", "msg", "str", "string", "content", "body", "base", "v"),
    *("prefix", "suffix", "header", "footer", "part", "section", "line", "file", "path", "en"),
}
_STARTER_WORDS = {"suggested", "suggestion", "starter", "quickstart"}
_EXAMPLE_WORDS = {"example", "sample"}
_NOT_FOR_MODELS = _EXAMPLE_WORDS | {"suggested", "starter", "quickstart", "shell"}
_TEMPLATE_WORDS = {"template", "structure", "guideline", "rule", "policy", "shot", "role", "goal"}
_MODEL_USES = {
    *("llm", "chat", "embedding", "completion", "reasoning", "ai", "gpt", "claude", "language"),
}
# These may follow "model" in a name that still names one.
_MODEL_SUFFIXES = {
    *("name", "id", "version", "default", "list", "map", "weak", "strong", "fast", "small"),
    *("large", "reasoning", "fallback"),
}
_LOG_CALLS = {
    *("print", "log", "logger", "logging", "console", "warn", "warning", "debug", "error"),
    *("exception", "toast", "alert", "echo", "cn", "cva", "clsx", "css", "styled"),
}
_INPUT_CALLS = {
    *("confirm", "input", "getpass", "click", "typer", "inquirer", "questionary", "argument"),
    *("option", "parser", "st", "gr"),
}
_HUMAN_NAMES = {"help", "label", "placeholder", "title", "tooltip", "class", "epilog", "usage"}

_PREFILTER_WORDS = (
    "prompt|instruction|persona|backstory|preamble|system|role|template|structure|humanmessage|add_message|model"
    "|tool|_function|input_schema|inputschema|descri|parameters|endif|registry"
    "|bash_20|editor_20|computer_20|search_20|fetch_20|execution_20|memory_20"
    "|you are |re a |re an |your |you must|you should|you will|act as|the user|always |never "
    "|the following"
)
PREFILTER = "\n".join(
    sorted(
        {
            re.split(r"[^\w -]", pattern)[0]
            for pattern in "|".join([_PREFILTER_WORDS, _PROVIDERS, _HOSTS]).split("|")
            + _MODEL_FAMILIES
        }
        | {f"{order} " for order in _IMPERATIVES.split("|")}
    )
)
"""Plain texts for `git grep`, one a line. A file that holds none of them is not parsed."""


@lru_cache(maxsize=8192)
def words(name: str) -> tuple[str, ...]:
    """Split a name into singular words: `SYSTEM_PROMPTS` gives ("system", "prompt")."""
    found = (word.lower() for word in _WORD.findall(name))
    return tuple(
        w.removesuffix("s") if w not in ("is", "has") and w[-2:] != "ss" else w for w in found
    )


def _last_word(name: str) -> str:
    return "".join(words(name)[-1:])


@lru_cache(maxsize=8192)
def names_prompt(name: str) -> bool:
    """Return whether a name is a prompt's, as `SYSTEM_PROMPT` is and `prompt_label` is not."""
    parts = words(name)
    if not parts or not _NOT_FOR_MODELS.isdisjoint([*parts, "".join(parts[:2])]):
        return False
    if parts[0] == "system" or parts[-2:] in (("system", "message"), ("system", "template")):
        return len(parts) == 1 or parts[-1] in _PROMPT_SUFFIXES
    constant = name.isupper() and parts[0] == "prompt" and name != "PROMPT_COMMAND"
    return constant or (parts[-1] in _PROMPT_SUFFIXES and not PROMPT_WORDS.isdisjoint(parts))


def names_starters(name: str, *, on_page: bool) -> bool:
    """Return whether a name is that of sample questions for a person to click."""
    # Away from a page, examples may be shown to the model.
    parts = [*words(name), "".join(words(name)[:2])]
    return not (_STARTER_WORDS | (_EXAMPLE_WORDS if on_page else set())).isdisjoint(parts)


def may_name_prompt(name: str) -> bool:
    """Return whether a name loosely suggests a prompt, as `report_template` does."""
    return _last_word(name) in _TEMPLATE_WORDS or not PROMPT_WORDS.isdisjoint(words(name))


@lru_cache(maxsize=8192)
def names_model(name: str) -> bool:
    """Return whether a name is that of any kind of model, as `model_id` and `llm` are."""
    parts = words(name)
    while parts and parts[-1] in _MODEL_SUFFIXES:
        parts = parts[:-1]
    is_flag_or_handler = parts[:1] in (("is",), ("has",), ("on",), ("handle",), ("show",))
    return parts[-1:] in (("model",), ("llm",), ("deployment",)) and not is_flag_or_handler


def names_language_model(name: str) -> bool:
    """Return whether a name is surely a language model's, as `chat_model` is."""
    is_default = name.startswith("DEFAULT_MODEL")
    uses = is_default or not _MODEL_USES.isdisjoint(words(name)) or names_provider(name)
    return uses and names_model(name)


@lru_cache(maxsize=8192)
def makes_model(callee: str) -> bool:
    """Return whether a call takes a model id, as `openai("o1")` and `x.languageModel("a")` do."""
    owner, _, method = callee.rpartition(".")
    is_host = (owner if method in ("chat", "responses", "image") else callee) in _HOSTS.split("|")
    return is_host or re.fullmatch("(language|image|textEmbedding)Model", method) is not None


@lru_cache(maxsize=8192)
def names_tools(name: str) -> bool:
    """Return whether a name is that of tools, as `tools` and `function_schemas` are."""
    parts = words(name)
    lists = ("definition", "schema", "list", "spec", "def", "declaration", "config")
    return parts[-1:] == ("tool",) or (
        _last_word(name) in lists and parts[-2:-1] in (("tool",), ("function",))
    )


def names_provider(text: str) -> bool:
    return _PROVIDER.search(text) is not None


@lru_cache(maxsize=8192)
def calls_model(callee: str) -> bool:
    """Return whether a call sends a request to a model, as `messages.create` does."""
    return _MODEL_CALL.search(callee) is not None


def is_output_call(callee: str) -> bool:
    """Return whether a call logs, shows a notice or sets a style."""
    return _is_among(callee, _LOG_CALLS)


def is_input_call(callee: str) -> bool:
    """Return whether a call makes a command-line option, a question or a widget."""
    return callee in ("prompt", "Prompt.ask", "window.prompt") or _is_among(callee, _INPUT_CALLS)


def _is_among(callee: str, names: set[str]) -> bool:
    return callee.partition(".")[0].lower() in names or _last_word(callee) in names


def is_name_for_people(name: str) -> bool:
    """Return whether a name is that of text for people to read, as `help` and `label` are."""
    return _last_word(name) in _HUMAN_NAMES or name in ("className", "PS1", "PS2")


@lru_cache(maxsize=8192)
def model_id(text: str) -> str | None:
    """Return the known model that a string names, alone or as in `MODEL=...` and `--model ...`."""
    if len(text) > 300 or "://" in text:
        return None
    if " " in text.strip() and not re.search(r"--model|model\w*=", text, re.IGNORECASE):
        return None
    if not (found := _MODEL_ID.search(re.sub(r"\$\{\w+:?-", "=", text))):  # ${MODEL:-default}
        return None
    is_label = found[0] != found[0].lower() and "/" not in found[0]  # "GPT-4o"
    is_file = re.search(r"\.(md|py|tsx?|js|json|ya?ml|png|svg|txt)$", found[0])
    return None if is_label or is_file else text if " " not in text and "," in text else found[0]


def could_be_alias(text: str) -> bool:
    """Return whether a string is a single word that could name a model or a tool."""
    return _ALIAS.fullmatch(text) is not None


def count_words(text: str) -> int:
    """Return how many words of prose a text has; 0 for HTML, CSS or SQL that is not a prompt."""
    sample = text[:4000]
    if _MARKUP_OR_QUERY.search(sample) and not has_persona(sample) and count_cues(sample) < 3:
        return 0
    return len(_PLAIN_WORD.findall(sample)) + len(_UNSPACED_SCRIPT.findall(sample))


def has_persona(text: str) -> bool:
    """Return whether a text gives a model its role or task, as with "You are a ..."."""
    return _PERSONA.search(text.strip()) is not None


def is_terminal_text(text: str) -> bool:
    """Return whether a text is for a person at a terminal, as with "Press enter"."""
    return len(text) < 150 and _TERMINAL_TEXT.search(text) is not None


def is_jinja(text: str) -> bool:
    return _JINJA.search(text) is not None and not _MARKUP_OR_QUERY.search(text)


def opens_with_order(text: str) -> bool:
    """Return whether a text starts with a verb such as "Summarise"."""
    return re.match(rf"\s*({_IMPERATIVES})\b", text, re.IGNORECASE) is not None


def count_cues(text: str) -> int:
    """Return how many different phrases in a text are typical of prompts, such as "do not"."""
    return len({(order or phrase).lower() for order, phrase in _CUE.findall(text.strip())})
