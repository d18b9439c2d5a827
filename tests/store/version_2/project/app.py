import json
import os
import urllib.request


def answer(question):
    messages = [{"role": "user", "content": question}]
    body = {"model": "claude-haiku-5-5", "max_tokens": 99, "messages": messages}
    request = urllib.request.Request(
        os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages",
        json.dumps(body).encode(),
        {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"},
    )
    reply = json.load(urllib.request.urlopen(request))
    return reply["content"][0]["text"]
