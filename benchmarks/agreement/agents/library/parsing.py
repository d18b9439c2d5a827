import json


def read_answer(reply):
    text = reply.strip().removeprefix("```json").removesuffix("```")
    try:
        return json.loads(text)["answer"]
    except ValueError:
        return "Sorry, I did not understand that."


def read_stars(reply):
    return int(reply.strip().rstrip("."))
