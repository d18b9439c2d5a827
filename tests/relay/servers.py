"""A server whose answer lists the replies that it was given, so that attribution can be checked."""

import itertools
import json
import secrets
import sys

from goldgate.agents.kinds import HttpAgent
from tests.standins.sampling_model import USAGE, helpful
from tests.standins.server import Reply

_TOKENS = itertools.count(100)
SERVER = HttpAgent(start=(sys.executable, "-S", "app.py"), url="/")
APP = """
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
STYLE = %r
def answer(question, headers):
    said, number = [], int(re.search(r"\\d+", question)[0])
    def look_up(order):
        if STYLE == "quoting":
            said.append(chat(f"Policy for: {question}", "You research.", **headers))
        elif STYLE == "misleading" and number %% 3 == 2:
            said.append(chat(f"Refund order {number + 1}", "You compare.", **headers))
        elif STYLE in ("traceless", "traced"):
            said.append(chat("What is the policy?", "You research.", **headers))
        return "found"
    last = chat(question, tool=look_up, **headers)
    return [*said, last]
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        question = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        headers = {"traceparent": self.headers["traceparent"]} if STYLE == "traced" else {}
        try:
            status, body = 200, json.dumps({"output": json.dumps(answer(question, headers))})
        except OSError as error:
            status, body = 500, str(error)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())
    def log_message(self, *_):
        with open(os.environ["VISITS"], "a") as visits: visits.write(".")
ThreadingHTTPServer.request_queue_size = 256
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
STYLES = ("quoting", "traceless", "misleading", "traced")


def orders(count, different):
    """Some are a part of others, and past `different` they repeat."""
    return [f"Refund order {number % different + 1}" for number in range(count)]


def sampled(seen):
    """A model whose text gives its tokens, by which the record of a sealed reply is known."""
    said = helpful(seen)
    if not isinstance(said, str):
        return said
    usage = {"prompt_tokens": 1, "completion_tokens": (tokens := next(_TOKENS))}
    message = {"role": "assistant", "content": f"{said} #{tokens}"}
    reply = {"id": f"chatcmpl-{secrets.token_hex(12)}", "object": "chat.completion", "model": "m"}
    return Reply(reply | {"choices": [{"message": message}], "usage": usage})


def is_credited_rightly(question, answer):
    """Whether the calls on record are those whose replies the agent says that it was given."""
    recorded = [call.usage.output_tokens for call in answer.model_calls]
    given = [int(text.rpartition("#")[2]) for text in json.loads(answer.output)]
    ordered = [call.args["order"] for call in answer.calls]
    return recorded == [USAGE[1], *given] and ordered == [question.split()[-1]]


def has_only_its_own_call(answer):
    [call] = answer.agent_calls
    return answer.output.endswith(f"#{call.usage.output_tokens}")
