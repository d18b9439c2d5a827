"""Sending the agent's requests to Claude."""

from functools import cache

MODEL = "claude-haiku-5-5"


@cache
def client():
    import anthropic  # here, so that the stand-in needs nothing installed

    return anthropic.Anthropic()


def send(request):
    return client().messages.create(**request).to_dict(mode="json")
