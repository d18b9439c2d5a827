"""The support agent: a system prompt, six tools and a model."""

import json
import os
from collections import Counter
from pathlib import Path

from evals import claude, shop, stand_in

HERE = Path(__file__).parent
MOST_TURNS = 8


def answer(question):
    # Settings name the model outright. That puts it in the fingerprint, so that
    # Claude's answers are never compared with a baseline from the stand-in.
    default = claude.MODEL if os.environ.get("ANTHROPIC_API_KEY") else stand_in.MODEL
    model = os.environ.get("SUPPORT_MODEL", default)
    send = stand_in.send if model.endswith("stand-in") else claude.send
    request = {
        "model": model,
        "max_tokens": 4096,
        "system": (HERE / "system.md").read_text(encoding="utf-8"),
        "tools": json.loads((HERE / "tools.json").read_bytes()),
    }
    messages, calls, usage = [{"role": "user", "content": question}], [], Counter()
    for _ in range(MOST_TURNS):
        reply = send(request | {"messages": messages})
        usage.update({key: reply["usage"][key] for key in ("input_tokens", "output_tokens")})
        if reply["stop_reason"] != "tool_use":
            text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
            return {"output": text, "tool_calls": calls, "model": reply["model"], "usage": usage}
        uses = [block for block in reply["content"] if block["type"] == "tool_use"]
        calls += [{"name": use["name"], "args": use["input"]} for use in uses]
        messages.append({"role": "assistant", "content": reply["content"]})
        messages.append({"role": "user", "content": [_result(use) for use in uses]})
    raise RuntimeError(f"no answer after {MOST_TURNS} turns")


def _result(use):
    result = {"type": "tool_result", "tool_use_id": use["id"]}
    try:
        return result | {"content": json.dumps(shop.TOOLS[use["name"]](**use["input"]))}
    except (KeyError, TypeError) as error:  # the model can mend its own bad arguments
        return result | {"content": repr(error), "is_error": True}
