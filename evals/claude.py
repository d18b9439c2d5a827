"""The agent's tool loop on Claude."""

import json
from collections import Counter
from functools import cache

MODEL = "claude-haiku-5-5"
MOST_TURNS = 8


@cache
def client():
    import anthropic  # here, so that the stand-in needs nothing installed

    return anthropic.Anthropic()


def reply(model, prompt, tools, question, call):
    messages = [{"role": "user", "content": question}]
    usage = Counter()
    for _ in range(MOST_TURNS):
        message = client().messages.create(
            model=model, max_tokens=4096, system=prompt, tools=tools, messages=messages
        )
        usage.update(message.usage.model_dump(include={"input_tokens", "output_tokens"}))
        if message.stop_reason != "tool_use":
            text = "".join(block.text for block in message.content if block.type == "text")
            return {"output": text, "model": message.model, "usage": dict(usage)}
        results = [_result(block, call) for block in message.content if block.type == "tool_use"]
        messages.append({"role": "assistant", "content": message.content})
        messages.append({"role": "user", "content": results})
    raise RuntimeError(f"no answer after {MOST_TURNS} turns")


def _result(use, call):
    result = {"type": "tool_result", "tool_use_id": use.id}
    try:
        return result | {"content": json.dumps(call(use.name, use.input))}
    except (KeyError, TypeError) as error:  # the model can mend its own bad arguments
        return result | {"content": repr(error), "is_error": True}
