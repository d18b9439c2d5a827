"""The agent of the selection benchmark, which copies this file into a scratch repository.

It knows nothing of cases or of planted faults: what it calls follows from the tools' descriptions,
and what it says from the prompts. Each question has a fixed chance of being answered with care.
"""

import json
import os
import random
import re
from collections import Counter
from pathlib import Path

MODEL = "claude-sonnet-5"

HERE = Path(__file__).parent
OUTSIDE = Path(os.environ["BENCHMARK_FOLDER"])
TOOLS = json.loads((HERE / "tools.json").read_text())
SYNONYMS = json.loads((HERE / "synonyms.json").read_text())
PROMPTS = {path.stem: path.read_text() for path in sorted(HERE.parent.glob("prompts/*.md"))}
# Base and head must not draw the same numbers, and nor must two invocations.
DICE = (OUTSIDE / "dice").read_text() + json.dumps([MODEL, TOOLS, PROMPTS])
asked = Counter()


def concepts(text):
    return [SYNONYMS.get(word, word) for word in re.findall(r"[a-z]+", text.lower())]


def appeal(tool, topic):
    sentences = [s for s in tool["description"].split(". ") if topic in concepts(s)]
    return sum(2 if sentence.startswith("Always") else 1 for sentence in sentences)


def chance(question):
    """80% of questions are steady, 12% flaky and 8% nearly hopeless."""
    rng = random.Random(question)
    return rng.choices([0.995, rng.uniform(0.4, 0.95), 0.02], [80, 12, 8])[0]


async def answer(question):
    with (OUTSIDE / "calls").open("a") as tally:
        tally.write(".")
    asked[question] += 1
    rng = random.Random(f"{DICE} {question} {asked[question]}")
    words, number = concepts(question), re.search(r"\d+", question)[0]
    calls, said = [], []
    for topic in (word for word in words if word in SYNONYMS.values()):
        tool = max(TOOLS, key=lambda tool: appeal(tool, topic))
        if appeal(tool, topic):
            args = dict.fromkeys(tool["input_schema"]["required"], number)
            calls.append({"name": tool["name"], "args": args})
            area = PROMPTS[tool["name"].partition("_")[0]]
            said += re.findall(rf"For {topic}, say (.+)", area)
    rules = re.findall(r"If it is (\w+), say (.+)", PROMPTS["system"])
    heeded = rules[:2] if "haiku" in MODEL else rules  # a small model overlooks the later rules
    said += [reply for mood, reply in heeded if mood in words]
    if rng.random() > chance(question):
        calls, said = rng.choice([calls, calls[:-1]]), ["Let me get back to you."]
    return {"output": " ".join(said), "tool_calls": calls, "model": MODEL}
