"""A shop whose agent asks a model about orders, and a model that knows which side is asking.

The model says that an order has shipped. When it shouts that, an agent that is TOLERANT passes and
one that is STRICT fails, though both send the same request.
"""

import itertools
import re
import textwrap
import threading
import time
from collections import Counter
from typing import NamedTuple

from tests.standins.sampling_model import SamplingModel

CLIENT = """\
import functools, json, os, random, re, urllib.error, urllib.request, uuid

def post(messages, model="claude-haiku-5-5", key="ANTHROPIC_API_KEY", headers=(), wait=60, **more):
    body = {"model": model, "max_tokens": 99, "system": open("prompt.md").read(), **more}
    request = urllib.request.Request(
        os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages",
        json.dumps(body | {"messages": messages}).encode(),
        {"x-api-key": os.environ[key], "content-type": "application/json", **dict(headers)},
    )
    request.add_header("user-agent", SIDE)
    return urllib.request.urlopen(request, timeout=wait)

def ask(question, **options):
    reply = post([{"role": "user", "content": question}], **options)
    return json.load(reply)["content"][-1]["text"]

remembered = functools.cache(ask)

def with_tool(question, look_up):
    messages = [{"role": "user", "content": question}]
    tools = [{"name": "look_up", "input_schema": {"type": "object"}}]
    while (said := json.load(post(messages, tools=tools))["content"])[-1]["type"] == "tool_use":
        result = {"type": "tool_result", "tool_use_id": said[-1]["id"]}
        try:
            result["content"] = str(look_up())
        except Exception as error:
            result |= {"content": str(error), "is_error": True}
        messages += [{"role": "assistant", "content": said}, {"role": "user", "content": [result]}]
    return said[-1]["text"]

def answer(question):
    order = int(re.search("order ([0-9]+)", str(question))[1])
"""
TOLERANT, STRICT = "return ask(question).lower()", "return ask(question)"
PROMPT = "You work for a shop.\n"
NO_KEY = "This job has no key for the model, so replay decided alone."
CONTRADICTED = "The live model and replay disagreed, so every case was run live."


def app(body, side):
    """`side` goes into a header that is no part of what makes two requests the same."""
    return f"{CLIENT}{textwrap.indent(body, '    ')}\n\nSIDE = {side!r}\n"


def settings(more=""):
    return f'[suites.shop]\nagent.python = "app:answer"\n{more}\n'


def orders(count, only=None, **fields):
    """So many cases. The `fields` go to those whose numbers are given, or else to all."""
    return [
        {"id": str(number), "input": f"Where is order {number}", "must_match": "shipped"}
        | (fields if only is None or number in only else {})
        for number in range(count)
    ]


def files(body=TOLERANT, cases=6):
    return {
        "app.py": app(body, "base"),
        "prompt.md": PROMPT,
        "goldgate.toml": settings(),
        "evals/cases.jsonl": orders(cases) if isinstance(cases, int) else cases,
    }


def noted(report, sentence):
    return any(sentence in note for note in report["notes"])


class Call(NamedTuple):
    side: str
    order: int | None
    number: int  # among this side's calls about this order, from 1
    headers: dict
    body: dict


class Model(SamplingModel):
    """`shouts(call)` changes its tone. `instead(call)` may give another reply, or a refusal."""

    def __init__(self):
        super().__init__(self._say)
        self.shouts = self.instead = lambda call: None
        self._calls, self._takes = [], itertools.count(1)
        self._lock, self._own = threading.Lock(), threading.local()

    def handle(self, request):
        found = re.search(rb"order (\d+)", request.body)
        who = request.headers.get("user-agent"), found and int(found[1])
        with self._lock:
            number = 1 + sum(call[:2] == who for call in self._calls)
            self._own.call = Call(*who, number, request.headers, request.json)
            self._calls.append(self._own.call)
        return super().handle(request)

    def asked(self, side=None):
        """The calls about each order since the last look, answered or not."""
        calls, self._calls = self._calls, []
        return Counter(call.order for call in calls if side in (None, call.side))

    def _say(self, seen):
        if other := self.instead(call := self._own.call):
            return other
        if seen.tools and not seen.results:
            return [(seen.tools[0], {})]
        text = f"It has shipped, take {next(self._takes)}. {' '.join(seen.results)}"
        return text.upper() if self.shouts(call) else text


class Shop:
    def __init__(self, project, model, monkeypatch):
        self.project, self.model, self._monkeypatch = project, model, monkeypatch

    def start(self, body=TOLERANT, cases=6, more=None, *, record=True):
        """Commits the base and, unless told not to, records its baseline."""
        self.project.commit(files(body, cases) | (more or {}))
        report = self.project.json("run", "--baseline") if record else None
        self.model.asked()
        return report

    def start_with_a_slowest(self, body, cases):
        """The last case is recorded apart, and each of its calls outlasts all the others."""
        began = time.monotonic()
        self.start(body, cases[:-1])
        self.model.latency = time.monotonic() - began
        self.project.commit({"evals/cases.jsonl": cases})
        self.project.goldgate("run", "--baseline", "--case", cases[-1]["id"])
        self.model.latency = 0.0
        self.model.asked()

    def change(self, body, more=None, side="head"):
        self.project.write({"app.py": app(body, side)} | (more or {}))

    def check(self, body=None, more=None, side="head"):
        """Of the work tree against main. With the base's body, the change is a refactor."""
        if body:
            self.change(body, more, side)
        return self.project.json("check", "--base", "main")

    def comment(self):
        return self.project.goldgate("check", "--base", "main", "--format", "markdown").stdout

    def assert_a_rerun_is_free(self, first):
        self.model.asked()
        again = self.check()
        assert not (asked := self.model.asked()), asked
        assert _findings(again) == _findings(first), (_findings(again), _findings(first))

    def take_the_key_away(self):
        for name in self.model.environment:
            if name.endswith("_KEY"):
                self._monkeypatch.delenv(name)

    def give_the_key_back(self):
        for name, value in self.model.environment.items():
            self._monkeypatch.setenv(name, value)


def _findings(report):
    cases = [(case["id"], case["outcome"], case["head"]) for case in report["cases"]]
    return report["verdict"], report["accept_digest"], cases
