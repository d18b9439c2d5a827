"""The agent of the selection benchmark, which copies this file into a scratch repository.

Each request holds all the tools, the main prompt, and the sub-prompt of the question's area.
It returns only text, so goldgate learns of its tool calls from the relay.
"""

import json
import os
import re
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

MODEL = "gpt-4o-2024-08-06"

HERE = Path(__file__).parent
TOOLS = [{"type": "function", "function": t} for t in json.loads((HERE / "tools.json").read_text())]
AREAS = json.loads((HERE / "areas.json").read_text())
PROMPTS = {path.stem: path.read_text() for path in HERE.parent.glob("prompts/*.md")}
HEADERS = {
    "authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
    "content-type": "application/json",
    "user-agent": (HERE.parent / "requirements.txt").read_text().strip(),
}
OPENER = build_opener(ProxyHandler({}))


def complete(messages):
    body = json.dumps({"model": MODEL, "messages": messages, "tools": TOOLS}).encode()
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with OPENER.open(Request(url, body, HEADERS)) as reply:
        return json.load(reply)["choices"][0]["message"]


def use(name, arguments):
    result = {"tool": name, "found": True, **json.loads(arguments)}
    return json.dumps(result)


def answer(question):
    area = next(AREAS[word] for word in re.findall(r"[a-z]+", question) if word in AREAS)
    messages = [
        {"role": "system", "content": PROMPTS["system"] + PROMPTS[area]},
        {"role": "user", "content": question},
    ]
    while (said := complete(messages)).get("tool_calls"):
        messages.append(said)
        for call in said["tool_calls"]:
            content = use(**call["function"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
    return said["content"]
