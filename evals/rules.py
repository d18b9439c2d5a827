"""How the stand-in for the model reads a prompt.

It knows nothing of the shop or the cases. It obeys the prompt's list items, which read

    If CONDITION [and CONDITION], [call `tool` [with `argument` VALUE]] [and] [say "TEXT"]

where a condition is "the message is about X, Y or Z" or "`field` is [over] VALUE". Fields come
from the message, by the patterns and enums of the tools' schemas, and from the tools' results.
"""

import re

RULE = re.compile(r"^- If (.+?), ((?:call `|say \").*)", re.MULTILINE)
FILLER = {"a", "an", "the", "something"}


def reply(prompt, tools, question, call):
    schemas = {tool["name"]: tool["input_schema"] for tool in tools}
    fields = _fields_in(question, schemas.values())
    for conditions, action in RULE.findall(prompt):
        fits = all(_holds(each, question, fields) for each in conditions.split(" and "))
        if fits and _call_tool(action, schemas, fields, call) and (text := _say(action, fields)):
            return text
    otherwise = prompt.partition("If no rule fits")[2]
    return _say(otherwise, fields) or "I do not know."


def _fields_in(question, schemas):
    fields = {}
    for schema in schemas:
        for name, field in schema.get("properties", {}).items():
            pattern = field.get("pattern", "").strip("^$") or "|".join(field.get("enum", []))
            if pattern and (found := re.search(rf"\b({pattern})s?\b", question.lower())):
                fields[name] = found[1]
    return fields


def _holds(condition, question, fields):
    if topics := condition.partition("the message is about ")[2]:
        return any(_stems(topic) <= _stems(question) for topic in re.split(", | or ", topics))
    test = re.fullmatch(r"`(\w+)` is (?:over (\d+)|(.+))", condition)
    if not test or test[1] not in fields:
        return False
    value = fields[test[1]]
    return float(value) > int(test[2]) if test[2] else test[3] in ("given", str(value).lower())


def _stems(text):
    """Crude, but enough for "cancelling" to meet "cancel", and "lateness" to meet "late"."""
    words = set(re.findall(r"[a-z]+", text.lower())) - FILLER
    return {re.sub(r"[ey]?(ness|ing|ed|s)?$", "", word)[:6] for word in words}


def _call_tool(action, schemas, fields, call):
    """False if the rule needs a tool that is not offered, or an argument that is not known."""
    wanted = re.match(r"call `(\w+)`", action)
    if not wanted:
        return True
    if wanted[1] not in schemas:
        return False
    schema = schemas[wanted[1]]
    stated = re.findall(r"with `(\w+)` (\w+)", action)
    known = fields | {name: int(value) if value.isdigit() else value for name, value in stated}
    args = {name: known[name] for name in schema.get("properties", {}) if name in known}
    if not args.keys() >= set(schema.get("required", [])):
        return False
    fields.update(call(wanted[1], args))
    return True


def _say(action, fields):
    said = re.search(r'say "(.*?)"', action)
    return said and re.sub(r"<(\w+)>", lambda name: str(fields.get(name[1], "unknown")), said[1])
