"""A model that samples, behind the APIs of Anthropic, OpenAI (both) and Gemini, plain or streamed.

model.behave = lambda seen: [("look_up", {"order": "7"})]   # tool calls, or text, or a Reply
model.calls                                                 # how many it has answered
model.faults += [Reply({}, 429), RESET]                     # one a request, before all else

No two replies are alike. Like the providers it holds conversations, until told to `forget`.
"""

import json
import random
import re
import secrets
from collections import deque
from dataclasses import dataclass, field

from tests.standins.server import HANG, RESET, Reply, Server

KEY = "stand-in-model-key"
USAGE = (100, 20)


@dataclass
class Seen:
    """A whole conversation, whichever API it came by."""

    system: str = ""
    said: list = field(default_factory=list)  # by the user
    results: list = field(default_factory=list)  # of tools
    tools: list = field(default_factory=list)  # their names
    body: dict = field(default_factory=dict)


def helpful(seen):
    """Calls the first tool with the number in the question, and then repeats its result."""
    if seen.tools and not seen.results:
        return [(seen.tools[0], {"order": "".join(re.findall(r"\d", seen.said[-1]))})]
    return f"{(seen.results or seen.said)[-1]} (sample {random.randrange(10**9)})"


def refusal(status, message, code=None):
    error = {"type": "invalid_request_error", "message": message, "details": {"error_code": code}}
    return Reply({"type": "error", "error": error}, status)


class SamplingModel(Server):
    def __init__(self, behave=helpful):
        super().__init__()
        self.behave, self.latency = behave, 0.0
        self.faults, self.seen = deque(), []
        self._held = {}

    @property
    def calls(self):
        return len(self.seen)

    @property
    def environment(self):
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "GOOGLE_GEMINI_BASE_URL": self.url,
            **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"), KEY),
        }

    def forget(self):
        self._held.clear()

    def handle(self, request):
        if self.faults:
            return self.faults.popleft()
        if not any(KEY in value for value in (*request.headers.values(), *request.query.values())):
            return refusal(401, "invalid key")
        if request.path.endswith("/embeddings"):
            self.seen.append(Seen(body=request.json))
            data = [{"object": "embedding", "index": 0, "embedding": [random.random()]}]
            return Reply({"data": data, "model": "m", "usage": {"prompt_tokens": USAGE[0]}})
        apis = {"/messages": _Messages, "/completions": _Chat, "/responses": _Responses}
        api = next((apis[end] for end in apis if request.path.endswith(end)), _Gemini)(self._held)
        seen = api.read(request.json)
        if isinstance(seen, Reply):
            return seen
        self.closing.wait(self.latency)
        said = self.behave(seen)
        if isinstance(said, Reply) or said in (HANG, RESET):
            return said
        self.seen.append(seen)
        text, calls = (said, []) if isinstance(said, str) else ("", said)
        reply = api.reply(seen.body, text, calls)
        if not seen.body.get("stream") and "stream" not in request.path:
            return Reply(reply)
        return Reply(map(_event, api.events(reply)), headers={"content-type": "text/event-stream"})


def _id(prefix):
    return f"{prefix}_{secrets.token_hex(12)}"


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def _event(data):
    name = f"event: {data['type']}\n" if isinstance(data, dict) and "type" in data else ""
    return f"{name}data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class _Api:
    def __init__(self, held):
        self.held = held


class _Messages(_Api):
    def read(self, body):
        if earlier := body.get("thread", {}).get("previous_message_id"):
            if not (first := self.held.pop(earlier, None)):  # each can be continued once
                return refusal(404, "no such thread", "thread_not_found")
            body = first | body | {"messages": first["messages"] + body["messages"]}
        seen = Seen(_text(body.get("system")), tools=[t["name"] for t in body.get("tools", [])])
        waiting = set()
        for message in body["messages"]:
            blocks = message["content"] if isinstance(message["content"], list) else []
            results = [block for block in blocks if block["type"] == "tool_result"]
            if {block["tool_use_id"] for block in results} != waiting:
                return refusal(400, "each tool_use needs its tool_result in the next message")
            waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
            seen.results += [_text(block["content"]) for block in results]
            if message["role"] == "user" and not results:
                seen.said.append(_text(message["content"]))
        seen.body = body
        return seen

    def reply(self, body, text, calls):
        content = [{"type": "text", "text": text}] * bool(text)
        content += [
            {"type": "tool_use", "id": _id("toolu"), "name": n, "input": a} for n, a in calls
        ]
        reply = {"id": _id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
        if "thread" in body:
            said = {"role": "assistant", "content": content}
            self.held[reply["id"]] = body | {"messages": [*body["messages"], said], "stream": False}
        return reply | {
            "content": content,
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": USAGE[0], "output_tokens": USAGE[1]},
        }

    def events(self, reply):
        yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
        for index, block in enumerate(reply["content"]):
            is_text = block["type"] == "text"
            empty = block | ({"text": ""} if is_text else {"input": {}})
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            kind, key = ("text_delta", "text") if is_text else ("input_json_delta", "partial_json")
            for piece in _halves(block["text"] if is_text else json.dumps(block["input"])):
                delta = {"type": kind, key: piece}
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        delta = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": reply["usage"]}
        yield {"type": "message_stop"}


def _by_role(body, messages, tools):
    def of(*roles):
        return [_text(each["content"]) for each in messages if each.get("role") in roles]

    system = "".join([body.get("instructions") or "", *of("system", "developer")])
    outputs = [_text(e["output"]) for e in messages if e.get("type") == "function_call_output"]
    return Seen(system, of("user"), of("tool") + outputs, [tool["name"] for tool in tools], body)


class _Chat(_Api):
    def read(self, body):
        return _by_role(body, body["messages"], [t["function"] for t in body.get("tools", [])])

    def reply(self, body, text, calls):
        message = {"role": "assistant", "content": text or None}
        for name, args in calls:
            function = {"name": name, "arguments": json.dumps(args)}
            call = {"id": _id("call"), "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "tool_calls" if calls else "stop",
        }
        usage = {"prompt_tokens": USAGE[0], "completion_tokens": USAGE[1], "total_tokens": 120}
        reply = {"id": _id("chatcmpl"), "object": "chat.completion", "created": 1}
        return reply | {"model": body["model"], "choices": [choice], "usage": usage}

    def events(self, reply):
        [choice] = reply["choices"]
        message, chunk = (
            choice["message"],
            reply | {"object": "chat.completion.chunk", "usage": None},
        )
        deltas = [
            {"role": "assistant", "content": part} for part in _halves(message["content"] or "")
        ]
        calls = enumerate(message.get("tool_calls", []))
        deltas += [{"tool_calls": [call | {"index": index}]} for index, call in calls]
        for delta in deltas:
            yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        last = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
        yield chunk | {"choices": [last], "usage": reply["usage"]}
        yield "[DONE]"


class _Responses(_Api):
    def read(self, body):
        given = body["input"]
        given = [{"role": "user", "content": given}] if isinstance(given, str) else given
        try:
            earlier = body.get("previous_response_id")
            items = self.held[earlier] if earlier else []
            items = items + [
                self.held[i["id"]] if i.get("type") == "item_reference" else i for i in given
            ]
        except KeyError as error:
            return refusal(400, f"{error} not found")
        made = {item["call_id"] for item in items if item.get("type") == "function_call"}
        if made != {i["call_id"] for i in items if i.get("type") == "function_call_output"}:
            return refusal(400, "each function call needs its output")
        return _by_role(body | {"input": items}, items, body.get("tools") or [])

    def reply(self, body, text, calls):
        part = {"type": "output_text", "text": text, "annotations": []}
        items = [{"type": "message", "id": _id("msg"), "role": "assistant", "content": [part]}]
        items = items * bool(text) + [
            {"type": "function_call", "id": _id("fc"), "call_id": _id("call")}
            | {"name": name, "arguments": json.dumps(args)}
            for name, args in calls
        ]
        items = [item | {"status": "completed"} for item in items]
        usage = {"input_tokens": USAGE[0], "output_tokens": USAGE[1], "total_tokens": 120}
        usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        reply = {"id": _id("resp"), "object": "response", "created_at": 1, "status": "completed"}
        self.held |= {reply["id"]: body["input"] + items} | {item["id"]: item for item in items}
        options = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return reply | options | {"model": body["model"], "output": items, "usage": usage}

    def events(self, reply):
        begun = reply | {"status": "in_progress", "output": [], "usage": None}
        events = [("created", {"response": begun})]
        for index, item in enumerate(reply["output"]):
            at = {"output_index": index}
            empty = {"content": []} if "content" in item else {"arguments": ""}
            events.append(("output_item.added", at | {"item": item | empty}))
            at |= {"item_id": item["id"], "content_index": 0}
            for part in item.get("content", []):
                events.append(("content_part.added", at | {"part": part | {"text": ""}}))
                events += [("output_text.delta", at | {"delta": h}) for h in _halves(part["text"])]
            if "arguments" in item:
                events.append(("function_call_arguments.delta", at | {"delta": item["arguments"]}))
            events.append(("output_item.done", at | {"item": item}))
        for number, (kind, data) in enumerate([*events, ("completed", {"response": reply})]):
            yield {"type": f"response.{kind}", "sequence_number": number, **data}


class _Gemini(_Api):
    def read(self, body):
        parts = [
            p for each in body["contents"] if each.get("role") != "model" for p in each["parts"]
        ]
        results = [json.dumps(p["functionResponse"]["response"]) for p in parts if "text" not in p]
        tools = [f["name"] for each in body.get("tools", []) for f in each["functionDeclarations"]]
        system = _text(body.get("systemInstruction", {}).get("parts"))
        return Seen(
            system, [part["text"] for part in parts if "text" in part], results, tools, body
        )

    def reply(self, body, text, calls):
        parts = [{"text": text}] * bool(text)
        parts += [{"functionCall": {"name": name, "args": args}} for name, args in calls]
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": USAGE[0], "candidatesTokenCount": USAGE[1]},
            "modelVersion": "gemini-2.5-flash",
            "responseId": _id("r"),
        }

    def events(self, reply):
        yield reply
