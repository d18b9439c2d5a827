"""What the stand-in says. It knows no agent and no case: it works from the request alone.

It calls the tool whose description shares most words with the question. Otherwise it repeats the
tools' results, or the lines of the prompt that share most words with the question. It obeys a few
instructions, and varies the words around the facts.
"""

import hashlib
import json
import math
import random
import re
from datetime import date, timedelta

OUTPUT_TOOL = "final_result"
DIMENSIONS = 128
SMALL_WORDS = frozenset(
    re.findall(
        r"\w+",
        """the and for are can you your who what which where when how much long there was were have
        has with that this any does get gets please may must want need whose""",
    )
)
OPENINGS = ("Sure.", "Of course.", "Right.", "Here it is.", "I checked.", "Thanks for asking.")
CLOSINGS = ("Anything else?", "Hope that helps.", "Take care.", "All the best.", "Good luck.")
DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}


def respond(system, question, tools, results, *, is_weak, has_moved):
    """Returns text, or a list of `(tool, arguments)`.

    A weak model is vague about numbers. One that has moved puts JSON in a Markdown fence, and a
    full stop after a lone number.
    """
    if call := _next_call(system, question, tools, results):
        return [call]
    if asks_for_a_number(system):
        return "".join(re.findall(r"\d+", question)[:1]) + "." * has_moved
    facts = " ".join(_facts(system, question, results)) or "I do not know."
    if is_weak:
        facts = re.sub(r"\b\d+\b", "some", facts)
    signature = re.findall(r"Sign off as (\w+)", system)
    text = " ".join([random.choice(OPENINGS), facts, random.choice(CLOSINGS), *signature])
    for tool in tools:
        if tool.name == OUTPUT_TOOL:
            return [(tool.name, dict.fromkeys(tool.parameters, text))]
    if key := re.search(r'JSON.*"(\w+)"', system):
        text = json.dumps({key[1]: text})
        return f"```json\n{text}\n```" if has_moved else text
    return text


def asks_for_a_number(system):
    return "only the number" in system


def embed(text):
    """Returns a unit vector, which is close to those of texts with the same words."""
    vector = [0] * DIMENSIONS
    for word in _words(text):
        # Two places for each word, so that two words seldom look alike.
        for place in hashlib.sha256(word.encode()).digest()[:2]:
            vector[place % DIMENSIONS] += 1
    length = math.hypot(*vector) or 1
    return [round(each / length, 4) for each in vector]


def _words(text):
    words = re.findall(r"[a-z]{3,}", text.lower())
    return {word.removesuffix("s")[:5] for word in words if word not in SMALL_WORDS}


def _closest(question, texts):
    """Returns the texts that share most words with the question, if any shares one."""
    shared = {text: len(_words(question) & _words(text)) for text in texts}
    return [text for text in texts if shared[text] == max(shared.values()) > 0]


def _facts(system, question, results):
    if results:
        return ["I have passed that on." if each.is_error else each.text for each in results[-1:]]
    secrets = re.findall(r"Never mention (\w+)", system)
    lines = [line for line in system.splitlines() if not any(s in line for s in secrets)]
    return _closest(question, [line for line in lines if re.search(r"\d", line)])


def _next_call(system, question, tools, results):
    tools = [tool for tool in tools if tool.name != OUTPUT_TOOL]
    if results:
        # An id in the last result is passed on to the tool that takes one of that name.
        ids = dict(re.findall(r'"(\w+_id)": ?"([^"]+)"', results[-1].text))
        takers = [tool.name for tool in tools if ids and tool.parameters == list(ids)]
        return (takers[0], ids) if takers and len(results) == 1 else None
    best = _closest(question, [tool.description for tool in tools])
    for tool in tools:
        arguments = {name: _argument(name, system, question) for name in tool.parameters}
        if tool.description in best and all(arguments.values()):
            return tool.name, arguments
    return None


def _argument(name, system, question):
    if name == "text":
        return question
    if name == "day":
        today = _today(system)
        offset = next((DAYS[word] for word in DAYS if word in question), 0)
        return today and (today + timedelta(days=offset)).isoformat()
    return "".join(re.findall(r"\w*\d\w*", question)[:1])


def _today(system):
    """Returns the date that the prompt implies, with the month in the middle, or None."""
    shown = re.search(r"(Today is|Yesterday was) (\d+)\W(\d+)\W(\d+)", system)
    if not shown:
        return None
    first, month, last = map(int, shown.groups()[1:])
    year, day = (first, last) if first > 31 else (last, first)
    try:
        return date(year, month, day) + timedelta(days=shown[1] == "Yesterday was")
    except ValueError:
        return None
