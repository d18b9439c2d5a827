"""The support agent: a system prompt, six tools and a model."""

import json
import os
from pathlib import Path

from evals import claude, shop, stand_in

HERE = Path(__file__).parent


def answer(question):
    prompt = (HERE / "system.md").read_text(encoding="utf-8")
    tools = json.loads((HERE / "tools.json").read_bytes())
    calls = []

    def call(name, args):
        calls.append({"name": name, "args": args})
        return shop.TOOLS[name](**args)

    # Settings name the model outright. That puts it in the fingerprint, so that
    # Claude's answers are never compared with a baseline from the stand-in.
    default = claude.MODEL if os.environ.get("ANTHROPIC_API_KEY") else stand_in.MODEL
    model = os.environ.get("SUPPORT_MODEL", default)
    if model == stand_in.MODEL:
        reply = stand_in.reply(prompt, tools, question, call)
    else:
        reply = claude.reply(model, prompt, tools, question, call)
    return {**reply, "tool_calls": calls}
