"""What a route is to be sent, and where its reply holds the text."""

import re
from typing import Any

from goldgate.onboarding.search.callables import QUESTION
from goldgate.onboarding.search.code import Code
from goldgate.onboarding.search.file_outline import Definition, Slot

UNKNOWN = "TODO"

_SESSION = re.compile(r"(session|thread|conversation|chat|user)_?id|session", re.IGNORECASE)
_BODY = (
    r"(?:req(?:uest)?\.body|(?:await\s+)?[\w.]*\.(?:get_)?json\b(?:<[^()]*>)?(?:\([^()]*\))?"
    r"|[\w.]*\.valid\(.json.\))"
)
_AI_SDK = re.compile(r"UIMessage|convertTo\w+Messages|\.parts\b|DataStream|x-vercel-ai|streamText")
_STREAMS = re.compile(r"Streaming\w*Response|EventSource|event-stream|ReadableStream|streamSSE")
_REPLIES = ("output", "answer", "response", "reply", "final_output", "text", "content", "result")
_EMPTY: dict[str, Any] = {"list": [], "dict": {}, "bool": False, "int": 1, "float": 1}


def request_settings(code: Code, route: Definition, url: str) -> dict[str, Any] | None:
    """`api`, or `body` and `reply`. None if no field of the request looks like a question."""
    if url.endswith(("/chat/completions", "/responses")):
        return {"api": "openai"}
    if url.endswith("/v1/messages"):
        return {"api": "anthropic"}
    near = [route, *code.uses(route)]
    text = "\n".join(each.text for each in near)
    fields = _declared(code, route) or _read_in(text)
    questions = [slot for slot in fields if QUESTION.fullmatch(slot.name)]
    questions.sort(key=lambda slot: not slot.is_required)
    has_messages = any(slot.name == "messages" for slot in fields)
    if has_messages and _AI_SDK.search(code.outlines[route.path].text + text):
        others = [slot for slot in fields if slot.name not in ("messages", "id", "trigger")]
        extra = _body(others, route) if _declared(code, route) else {}
        return {"api": "ai-sdk", "body": extra or None}
    if not (questions or has_messages):
        return None
    asked = {questions[0].name: "{{ input }}"} if questions else {"messages": "{{ messages }}"}
    body = asked | _body([slot for slot in fields if slot.name not in asked], route)
    return {"body": None if body == {"input": "{{ input }}"} else body, "reply": _reply(near)}


def _body(fields: list[Slot], route: Definition) -> dict[str, Any]:
    body: dict[str, Any] = {}
    for name, type_, is_required in fields:
        empty = _EMPTY.get(re.split(r"\W", type_.lower())[0], UNKNOWN)
        # A route that looks an id up would not know goldgate's.
        looks_up = re.search(rf"404|\b(get|find|load)_(?!or_)\w+\([\w.]*\b{name}\)", route.text)
        if _SESSION.fullmatch(name) and empty == UNKNOWN and not looks_up:
            body[name] = "{{ session }}"
        elif is_required:
            body[name] = empty
    return body


def _declared(code: Code, route: Definition) -> list[Slot]:
    """The fields of the handler's pydantic model, with those that it inherits."""
    for slot in route.slots:
        model = code.find(route.path, slot.type) if slot.is_required else None
        fields: dict[str, Slot] = {}
        for _ in range(5):
            if not model or model.shape != "class":
                break
            fields = {each.name: each for each in model.slots} | fields
            base = re.search(r"class \w+\(([\w.]+)", model.text)
            model = code.find(model.path, base[1]) if base else None
        if fields:
            return [*fields.values()]
    return []


def _read_in(text: str) -> list[Slot]:
    """The fields that code takes out of a request's JSON."""
    held = re.findall(rf"([\w$]+)(?:\s*:[^=\n]+)?\s*=\s*\(?(?:[\w.]*[pP]arse\()?{_BODY}", text)
    body = "(?:{})".format("|".join([_BODY, *(rf"\b{re.escape(name)}\b" for name in held)]))
    names = re.findall(rf"""{body}\)?(?:\.get\(["']|\[["']|\??\.)(\w+)""", text)
    unpacked = rf"\{{([^{{}}]*)\}}(?:\s*:[^=]+)?\s*=\s*\(?(?:[\w.]*[pP]arse\()?{body}"
    for listed in re.findall(unpacked, text):
        names += re.findall(r"(?:^|,)\s*(\w+)", listed)
    return [Slot(name, is_required=False) for name in dict.fromkeys(names)]


def _reply(near: list[Definition]) -> str | None:
    route = near[0]
    if _STREAMS.search(route.text):
        return None
    results = re.findall(r"(?:\breturn\b|\.json\(|\.send\().*?(\{[^{}]*|\([^()]*)", route.text)
    keys = re.findall(
        r"""[{,(]\s*["']?(\w+)["']?\s*(?=[:=,]|$)""", "\n".join(results), re.MULTILINE
    )
    declared = re.findall(r"(?:response_model=|-> )(\w+)", route.text)
    keys += [slot.name for each in near if each.name in declared for slot in each.slots]
    key = next((key for key in (*_REPLIES, "message") if key in keys), None)
    return None if key == "output" else key  # goldgate's own, with which tool calls are read too
