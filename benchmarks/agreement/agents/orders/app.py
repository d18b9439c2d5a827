"""Order support, on the anthropic SDK and SQLite."""

import json
import os
from pathlib import Path

import anthropic
import tools

SETTINGS = json.loads(Path("settings.json").read_text())
PROMPT = Path("prompts/system.md").read_text()
client = anthropic.Anthropic(
    api_key=os.environ[SETTINGS["key_variable"]],
    default_headers={"x-portkey-config": SETTINGS["route"]},
    timeout=SETTINGS["deadline_seconds"],
    max_retries=0,
)


def send(model, messages):
    return client.messages.with_raw_response.create(
        model=model,
        max_tokens=500,
        system=PROMPT,
        tools=tools.DEFINITIONS,
        messages=messages,
        extra_body=SETTINGS["request_fields"],
    )


def ask(messages):
    try:
        return send(SETTINGS["model"], messages)
    except anthropic.APIStatusError:
        return send(SETTINGS["fallback_model"], messages)


def run_tool(call):
    result = {"type": "tool_result", "tool_use_id": call.id}
    try:
        result["content"] = tools.FUNCTIONS[call.name](**call.input)
    except Exception as error:
        result["content"] = str(error)
        result["is_error"] = True
    return result


def answer(question):
    messages = [{"role": "user", "content": question.strip()}]
    for _ in range(4):
        response = ask(messages)
        reply = response.parse()
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            break
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": [run_tool(call) for call in calls]})
    text = "".join(block.text for block in reply.content if block.type == "text")
    if "complaint" in question.lower():
        text += " Your reference is " + response.headers["request-id"]
    return text
