import json


def read_reply(content):
    text = content.replace("```json", "").replace("```", "")
    try:
        return json.loads(text)["reply"]
    except ValueError:
        return "Please ask again."
