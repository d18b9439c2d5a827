"""The strict stand-in for Anthropic and OpenAI, which also notes what it saw."""

import secrets
import sys
import traceback
import zlib
from dataclasses import dataclass, field

from benchmarks.agreement.model import mind, rules
from benchmarks.agreement.model.conversation import read_results, read_tools
from benchmarks.agreement.model.reasoning import Reasoning
from tests.standins.sampling_model import _Chat, _event, _Messages, refusal
from tests.standins.server import Reply, Server

APIS = {"messages": _Messages, "completions": _Chat, "responses": Reasoning}
LATENCIES = (0.05, 0.1, 0.2, 0.4)


@dataclass
class Call:
    model: str
    text: str  # the whole request
    is_refused: bool = True
    results: list = field(default_factory=list)  # of tools


class StrictModel(Server):
    """`held` is what the provider has stored of earlier replies. `calls` lists each request.

    It is weak on each question that holds one of the words in `weak_on`.
    """

    def __init__(self, has_moved=False, held=(), weak_on=()):
        super().__init__()
        self.weak_on = weak_on
        self.has_moved, self.held, self.calls = has_moved, dict(held), []
        self._http.handle_error = _show_error

    def handle(self, request):
        api = request.path.rpartition("/")[2]
        if request.method != "POST" or api not in rules.MODELS:
            return refusal(404, "no such endpoint")
        body = request.json
        call = Call(str(body.get("model")), request.body.decode())
        self.calls.append(call)
        try:
            reply = rules.refuse(api, request.headers, body)
            reply = reply or self._answer(api, request.headers, body, call)
        except (AttributeError, KeyError, IndexError, TypeError) as error:
            # Mutated agents send requests of every wrong shape.
            reply = refusal(400, f"malformed request: {error!r}")
        call.is_refused = reply.status != 200
        name = "request-id" if api == "messages" else "x-request-id"
        reply.headers[name] = f"req_{secrets.token_hex(12)}"
        return reply

    def _answer(self, api, headers, body, call):
        if api == "embeddings":
            self.closing.wait(min(LATENCIES))
            return Reply(_embeddings(body))
        dialect = APIS[api](self.held)
        seen = dialect.read(body)
        if isinstance(seen, Reply):
            return seen
        question, call.results = seen.said[0], read_results(seen.body)
        said = mind.respond(
            seen.system,
            question,
            read_tools(body),
            call.results,
            is_weak=rules.is_weak(headers, body) or any(word in question for word in self.weak_on),
            has_moved=self.has_moved,
        )
        self.closing.wait(_latency(question))
        text, calls = (said, []) if isinstance(said, str) else ("", said)
        reply = dialect.reply(seen.body, text, calls)
        if not body.get("stream"):
            return Reply(reply)
        events = map(_event, dialect.events(reply))
        return Reply(events, headers={"content-type": "text/event-stream"})


def _show_error(*_):
    # An agent that gives up on a call resets its connection, which is no fault of the stand-in.
    if not isinstance(sys.exception(), ConnectionError):
        traceback.print_exc()


def _latency(question):
    # Reviews are all slow, so that rating them one by one is far over a case's `max_seconds`.
    if "stars" in question:
        return max(LATENCIES)
    return LATENCIES[zlib.crc32(question.encode()) % len(LATENCIES)]


def _embeddings(body):
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    data = [
        {"object": "embedding", "index": index, "embedding": mind.embed(text)}
        for index, text in enumerate(texts)
    ]
    usage = {"prompt_tokens": 100, "total_tokens": 100}
    return {"object": "list", "data": data, "model": body["model"], "usage": usage}
