"""What prompts, model ids and the names around them look like, in any language."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_MODEL_FAMILIES = (
    r"claude-([a-z]+-)?v?[0-9]|claude-(opus|sonnet|haiku|instant)|(chat)?gpt-?[3-9]"
    r"|gpt-(oss|image|realtime|audio)|o[1-9]-(mini|pro|preview|deep|20)|codex-mini|dall-e-"
    r"|text-(embedding|davinci|bison)-|whisper-(1|large)|tts-1|gemini-([0-9]|pro|flash|exp|embed)"
    r"|imagen-[0-9]|gemma-?[0-9]|(code)?llama-?v?[0-9]|mistral-([0-9]|large|medium|small|nemo|embed)"
    r"|(mix|codes|minis|magis|pix|devs)tral-|command-(r|a|light)\b|embed-(english|multilingual|v)"
    r"|deepseek-(chat|reasoner|coder|[rv][0-9])|qwen-?([0-9]|max|plus|turbo|vl)|qwq-"
    r"|grok-([0-9]|beta|code|vision)|phi-[2-9]|nova-(micro|lite|pro|premier)\b|titan-(text|embed)"
    r"|sonar-(pro|reasoning|deep)|kimi-k[0-9]|moonshot-v|glm-[0-9]|minimax-m[0-9]|jamba-"
    r"|voyage-([0-9]|code|large)|nomic-embed"
)
_MODEL_ID = re.compile(
    rf"(?<![\w./@-])(?:\w[\w.:/@-]{{0,100}}?[/:.-])?(?:{_MODEL_FAMILIES})[\w.:@-]*",
    re.IGNORECASE,
)
_ALIAS = re.compile(r"[A-Za-z][\w.:/@-]{1,80}")
_PROVIDERS = (
    "openai|anthropic|langchain|langgraph|litellm|ollama|llama.?index|genai|generativeai|bedrock"
    "|vertexai|mistralai|cohere\\b|groq|openrouter|ai-sdk|pydantic.ai|crewai|autogen|dspy|mastra"
    "|smolagents|fastmcp|modelcontextprotocol|llm|max_tokens|(generate|stream)(text|object)"
)
_PROVIDER = re.compile(_PROVIDERS, re.IGNORECASE)

_MODEL_CALL = re.compile(
    r"(\b(a?invoke|a?completions?|complete|predict|a?generate|chat|ask)|send_?message"
    r"|(generate|stream)_?(text|object|content|ui)|(completions|messages|responses)\.\w+)$",
    re.IGNORECASE,
)

_PERSONAS = (
    r"you( a|.)re (an?|the) |you are [a-z]+, (an?|the) |you are (tasked|acting|given)"
    r"|your (task|job|goal|role|objective) is|act as (an?|the) |you will be (given|provided)"
)
_PERSONA = re.compile(rf"(?:^|[.!:>\n]\s*)(?:{_PERSONAS})", re.IGNORECASE)
_ORDERS = (
    "answer|respond|reply|summari[sz]e|translate|classify|extract|rewrite|rephrase|generate"
    "|analy[sz]e"
)
_CUE = re.compile(
    rf"(?:^|[.!:,\n*-] *)(?:please )?({_ORDERS}|write|return|output|provide|use|do not|don't"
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
_PLAIN_WORD = re.compile(r"(?<!\S)[(\"'*]*[^\W\d_]+(?:['’][a-z]+)?[.,:;!?)\"'*]*(?!\S)")
_UNSPACED_SCRIPT = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}")

PROMPT_WORDS = {"prompt", "instruction", "persona", "backstory", "preamble", "systemprompt"}
# These may follow a prompt word in a name that still names a prompt. `prompt_label` does not.
_PROMPT_SUFFIXES = PROMPT_WORDS | {
    *("template", "text", "message", "msg", "str", "string", "content", "body", "base", "v"),
    *("prefix", "suffix", "header", "footer", "part", "section", "line", "file", "path", "en"),
}
_STARTER_WORDS = {"example", "suggested", "starter", "quickstart", "sample", "shell"}
_TEMPLATE_WORDS = {"template", "structure", "guideline", "rule", "policy", "shot", "role", "goal"}
_MODEL_USES = {"llm", "chat", "embedding", "completion", "reasoning", "ai", "gpt", "claude"}
_HUMAN_CALLS = {
    *("print", "log", "logger", "logging", "console", "warn", "warning", "debug", "error"),
    *("exception", "toast", "alert", "confirm", "echo", "input", "click", "typer", "inquirer"),
    *("questionary", "argument", "option", "parser", "st", "gr", "cn", "cva", "clsx", "css"),
    "styled",
}
_HUMAN_NAMES = {"help", "label", "placeholder", "title", "tooltip", "class", "epilog", "usage"}

PREFILTER = "|".join(
    [
        "prompt|instruction|persona[^l]|backstory|preamble|tool|_function|input_?schema",
        "(system|role|template|model(s|_?name|_?id)?|description|parameters).? *[:=]",
        "system_?(m|t|c)|.system.,|[.]describe[(]|_20[0-9]{6}",
        f"({_ORDERS}|you must|you should|the user|always|never) ",
        _PERSONAS,
        _PROVIDERS,
        _MODEL_FAMILIES,
    ]
)
"""A file with no match, ignoring case, is not parsed. Both git and Python read this pattern."""


@lru_cache(maxsize=8192)
def words(name: str) -> tuple[str, ...]:
    """`SYSTEM_PROMPTS` and `systemPrompt` both give ("system", "prompt")."""
    found = (word.lower() for word in _WORD.findall(name))
    return tuple(
        w.removesuffix("s") if w not in ("is", "has") and w[-2:] != "ss" else w for w in found
    )


def last_word(name: str) -> str:
    return "".join(words(name)[-1:])


def names_prompt(name: str) -> bool:
    parts = words(name)
    if not parts or not _STARTER_WORDS.isdisjoint([*parts, "".join(parts[:2])]):
        return False
    if parts[0] == "system" or parts[-2:] in (("system", "message"), ("system", "template")):
        return len(parts) == 1 or parts[-1] in _PROMPT_SUFFIXES
    constant = name.isupper() and parts[0] == "prompt"  # PROMPT_SUMMARY
    return constant or (parts[-1] in _PROMPT_SUFFIXES and not PROMPT_WORDS.isdisjoint(parts))


def may_name_prompt(name: str) -> bool:
    return last_word(name) in _TEMPLATE_WORDS or not PROMPT_WORDS.isdisjoint(words(name))


def names_model(name: str) -> bool:
    parts = words(name)
    while parts[-1:] in (("name",), ("id",), ("version",), ("default",), ("list",), ("map",)):
        parts = parts[:-1]
    is_flag_or_handler = parts[:1] in (("is",), ("has",), ("on",), ("handle",), ("show",))
    return parts[-1:] in (("model",), ("llm",), ("deployment",)) and not is_flag_or_handler


def names_language_model(name: str) -> bool:
    return names_model(name) and (not _MODEL_USES.isdisjoint(words(name)) or names_provider(name))


def names_tools(name: str) -> bool:
    parts = words(name)
    lists = ("definition", "schema", "list", "spec", "def", "declaration", "config")
    return parts[-1:] == ("tool",) or (
        last_word(name) in lists and parts[-2:-1] in (("tool",), ("function",))
    )


def names_provider(text: str) -> bool:
    return _PROVIDER.search(text) is not None


def calls_model(callee: str) -> bool:
    return _MODEL_CALL.search(callee) is not None


def is_call_for_people(callee: str) -> bool:
    """Logging, command-line questions, widgets and styles."""
    first = callee.partition(".")[0].lower()
    asks = callee in ("prompt", "Prompt.ask", "window.prompt")
    return asks or first in _HUMAN_CALLS or last_word(callee) in _HUMAN_CALLS


def is_name_for_people(name: str) -> bool:
    return last_word(name) in _HUMAN_NAMES or name in ("className", "PS1", "PS2")


def model_id(text: str) -> str | None:
    """The model that a string names: alone, or as in `MODEL=...` and `--model ...`."""
    if len(text) > 300 or "://" in text or not (found := _MODEL_ID.search(text)):
        return None
    if " " in text.strip() and not re.search(r"--model|model\w*=", text, re.IGNORECASE):
        return None
    is_label = found[0] != found[0].lower() and "/" not in found[0]  # "GPT-4o"
    is_file = re.search(r"\.(md|py|tsx?|js|json|ya?ml|png|svg|txt)$", found[0])
    return None if is_label or is_file else text if " " not in text and "," in text else found[0]


def could_be_alias(text: str) -> bool:
    return _ALIAS.fullmatch(text) is not None


def count_words(text: str) -> int:
    """Words of prose; none in HTML, CSS or SQL, unless a model is addressed there too."""
    sample = text[:4000]
    if _MARKUP_OR_QUERY.search(sample) and not has_persona(sample) and count_cues(sample) < 3:
        return 0
    return len(_PLAIN_WORD.findall(sample)) + len(_UNSPACED_SCRIPT.findall(sample))


def has_persona(text: str) -> bool:
    return _PERSONA.search(text.strip()) is not None


def count_cues(text: str) -> int:
    """How many different turns of phrase in the text are typical of orders to a model."""
    return len({(order or phrase).lower() for order, phrase in _CUE.findall(text.strip())})
