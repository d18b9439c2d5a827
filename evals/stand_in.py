"""A stand-in for the model, so that the example runs with no key. `rules.py` does its thinking.

`python -m evals.stand_in` serves it on loopback, as Anthropic's Messages API, and prints its URL.
With that URL in STAND_IN_URL the agent calls it there, and otherwise in its own process.
"""

import json
import os
import secrets
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from evals import rules

MODEL = "rule-based-stand-in"


def send(request):
    if not (url := os.environ.get("STAND_IN_URL")):
        return reply_to(request)
    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        headers = {"content-type": "application/json"}
        connection.request("POST", "/v1/messages", json.dumps(request), headers)
        reply = connection.getresponse()
        if reply.status != 200:
            raise OSError(f"the stand-in answered with status {reply.status}")
        return json.load(reply)


class _ToolWanted(Exception):
    pass


def reply_to(request):
    """Goes through the rules anew each time, as far as the tools' results so far allow."""
    question, *rest = (message["content"] for message in request["messages"])
    results = [blocks[0] for blocks in rest[1::2]]

    def call(name, args):
        if not results:
            raise _ToolWanted({"name": name, "input": args})
        result = results.pop(0)
        return {} if result.get("is_error") else json.loads(result["content"])

    try:
        text = rules.reply(request["system"], request["tools"], question, call)
        block, stop = {"type": "text", "text": text}, "end_turn"
    except _ToolWanted as wanted:
        block, stop = {"type": "tool_use", "id": _id("toolu"), **wanted.args[0]}, "tool_use"
    usage = {"input_tokens": _tokens(request), "output_tokens": _tokens(block)}
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": request["model"]}
    return message | {"content": [block], "stop_reason": stop, "usage": usage}


def _id(prefix):
    return f"{prefix}_{secrets.token_hex(12)}"


def _tokens(value):
    return len(json.dumps(value)) // 4  # English has about four characters to a token


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = json.dumps(reply_to(request)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256  # many trials start at once


if __name__ == "__main__":
    server = _Server(("127.0.0.1", 0), _Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
