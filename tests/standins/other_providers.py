"""Stand-ins for Chat Completions and Gemini, each as strict about requests as its source says.

server.replies += [completion(calls=[...]), ...]    # one a request; then a passing verdict
"""

import json
from collections import deque

from tests.standins.server import Reply, Server

PASS = json.dumps({"reason": "fine", "verdict": "pass", "confidence": "high"})
GEMINI_KEY = "stand-in-gemini-key"


def completion(content=PASS, finish="stop", **more):
    choice = {"message": {"role": "assistant", "content": content, **more}, "finish_reason": finish}
    usage = {"prompt_tokens": 50, "completion_tokens": 9}
    usage["prompt_tokens_details"] = {"cached_tokens": 20}
    return Reply({"model": "local", "choices": [choice], "usage": usage})


def candidate(*parts, finish="STOP"):
    content = {"role": "model", "parts": list(parts or [{"text": PASS}])}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 20, "thoughtsTokenCount": 80}
    return Reply(
        {"candidates": [{"content": content, "finishReason": finish}], "usageMetadata": usage}
    )


def google_error(code, status, message, *details):
    error = {"code": code, "status": status, "message": message, "details": details}
    return Reply({"error": error}, code)


class _Scripted(Server):
    def __init__(self):
        super().__init__()
        self.replies, self.answered = deque(), []

    def answer(self, body, usual):
        self.answered.append(body)
        return self.replies.popleft() if self.replies else usual


class ChatCompletions(_Scripted):
    def __init__(self):
        super().__init__()
        self.refuses = {}  # a field of the request -> the Reply to one that has it
        self.environment = {"OPENAI_BASE_URL": f"{self.url}/v1"}

    def handle(self, request):
        body, waiting = request.json, set()
        for name in self.refuses.keys() & body.keys():
            return self.refuses[name]
        for message in body["messages"]:
            if message["role"] == "tool":
                waiting.remove(message["tool_call_id"])
            elif waiting:
                return Reply({"error": {"message": "each tool call needs a tool message"}}, 400)
            waiting |= {call["id"] for call in message.get("tool_calls", ())}
        return self.answer(body, completion())


class Gemini(_Scripted):
    def __init__(self):
        super().__init__()
        self.environment = {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": GEMINI_KEY}

    def handle(self, request):
        if request.headers.get("x-goog-api-key") != GEMINI_KEY:
            reason = {"reason": "API_KEY_INVALID"}
            return google_error(400, "INVALID_ARGUMENT", "API key not valid.", reason)
        if not request.path.startswith("/v1beta/models/gemini-"):
            return google_error(404, "NOT_FOUND", "The model is not found.")
        for content in request.json["contents"]:
            calls = [part for part in content["parts"] if "functionCall" in part]
            if content["role"] not in ("user", "model") or not content["parts"]:
                return google_error(400, "INVALID_ARGUMENT", "contents is not valid")
            if calls and "thoughtSignature" not in calls[0]:
                return google_error(400, "INVALID_ARGUMENT", "missing a thought_signature")
        return self.answer(request.json, candidate())
