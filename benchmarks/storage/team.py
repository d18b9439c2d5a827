"""A team's repository on a stand-in forge, and its jobs, each a real `goldgate action`."""

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from tests.github.hosted import Hosted, finished
from tests.standins.github import GitHub

APP = """\
import json, os, random, time, urllib.request

WORDS = "order parcel depot sent held paid due late north south 17 204 3391 on at by".split()

def look_up(question, page):
    size = {first_result} if page == 1 else {result}
    return " ".join(random.Random(f"{{question}} {{page}}").choices(WORDS, k=size // 4))[:size]

def ask(messages):
    time.sleep({pause})
    body = dict(model="claude-haiku-5-5", max_tokens=999, system=open("prompt.md").read())
    body |= dict(tools=[dict(name="look_up", input_schema=dict(type="object"))], stream={stream})
    request = urllib.request.Request(
        os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages",
        json.dumps(body | dict(messages=messages)).encode(),
        {{"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}},
    )
    reply = urllib.request.urlopen(request).read()
    if not body["stream"]:
        return json.loads(reply)["content"]
    events = json.loads(b"[%s]" % b",".join(line[6:] for line in reply.split(b"\\n")[1::3]))
    blocks = [event["content_block"] for event in events if "content_block" in event]
    deltas = [event["delta"] for event in events if "delta" in event]
    blocks[0]["text"] = "".join(delta.get("text", "") for delta in deltas)
    for block in blocks[1:]:
        block["input"] = json.loads("".join(delta.get("partial_json", "") for delta in deltas))
    return blocks

def answer(question):
    messages = [dict(role="user", content=question)]
    while (said := ask(messages))[-1]["type"] == "tool_use":
        result = dict(type="tool_result", tool_use_id=said[-1]["id"])
        result["content"] = look_up(question, said[-1]["input"]["page"])
        messages += [dict(role="assistant", content=said), dict(role="user", content=[result])]
    return said[0]["text"][:{answer}]
"""
# The model answers at once, so on a busy machine a trial's time is spent in the relay's queue.
SETTINGS = """\
[gate]
max_cost_usd = 1e6

[suites.shop]
agent = { python = "app:answer", timeout = 900 }
"""


@dataclass(frozen=True)
class Agent:
    """Sizes are in characters."""

    calls: int = 10  # of the model, in one trial
    reply: int = 3000
    answer: int = 300  # how much of the last reply the agent gives
    first_result: int = 200  # of its tool
    result: int = 200
    stream: bool = True
    pause: float = 0.0  # seconds before each call

    def prompt(self, version=0):
        return {"prompt.md": f"Make {self.calls} calls of {self.reply}. Version {version}.\n"}

    def files(self, cases):
        checks = {"must_match": "Shipped", "max_tool_calls": self.calls}
        records = [
            {"id": f"order-{number}", "input": f"Where is order {number}?", **checks}
            for number in range(cases)
        ]
        own = {"app.py": APP.format(**vars(self)), "README.md": "A shop.\n", **self.prompt()}
        return own | {"goldgate.toml": SETTINGS, "evals/cases.jsonl": records}

    @property
    def refactor(self):
        return {"app.py": APP.format(**vars(self)).replace("said", "content_blocks")}


class Team(Hosted):
    """Its jobs also have `seconds`, the peak `megabytes` of their largest process, and `calls`."""

    def model_calls(self):
        with urllib.request.urlopen(f"{os.environ['ANTHROPIC_BASE_URL']}/calls") as reply:
            return json.load(reply)

    def job(self, name, event, sha=None, *, depth=1, origin=None, meanwhile=lambda process: None):
        workspace, env = self.prepare(name, event, sha, depth)
        if origin:
            workspace.git("remote", "set-url", "origin", origin)
        log, calls, began = workspace.root.parent / "log", self.model_calls(), time.monotonic()
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-I", "-m", "goldgate", "action"],
                cwd=workspace.root,
                env=os.environ | env,
                stdout=output,
                stderr=output,
            )
        meanwhile(process)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        done = finished(workspace, env, process.returncode, log.read_text())
        done.ended, done.calls = time.monotonic(), self.model_calls() - calls
        done.seconds = done.ended - began
        done.megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        return done


def passed(job):
    """A figure counts only if the job did its work."""
    if job.status or "(100%)" not in job.log:
        sys.exit(f"A job ended with {job.status}:\n{job.log[:3000]}")
    return job


@contextmanager
def team_with(agent, cases):
    """Nothing of the user's environment is passed on, and every service is on loopback."""
    command = [sys.executable, "-m", "benchmarks.storage.model"]
    # The model would complain of each connection that a cancelled job drops.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        tempfile.TemporaryDirectory(prefix="goldgate-storage-") as folder,
        subprocess.Popen(command, **pipes) as model,
        GitHub() as github,
    ):
        url = model.stdout.readline().decode().strip()
        services = ("ANTHROPIC", "OPENAI", "GOOGLE_GEMINI", "LANGFUSE")
        environment = {f"{service}_BASE_URL": url for service in services} | {
            "ANTHROPIC_API_KEY": "not-a-real-key",
            "HOME": folder,
            "LANG": "C.UTF-8",
            "PATH": os.environ["PATH"],
            "TMPDIR": folder,
            "VIRTUAL_ENV": sys.prefix,
        }
        with mock.patch.dict(os.environ, environment, clear=True):
            team = Team(Path(folder), github)
            team.push(agent.files(cases))
            yield team
