"""How the stand-in model of the selection benchmark behaves. It sees only what it is sent.

It knows nothing of cases or of planted faults: what it calls follows from the tools' descriptions,
and what it says from the prompt. Each question has a fixed chance of being answered with care.
"""

import json
import random
import re

from benchmarks.selection_project import SYNONYM

MEANING = {other: topic for topic, other in SYNONYM.items()}


def behave(seen):
    question = seen.said[-1]
    words = concepts(question)
    topics = [word for word in words if word in SYNONYM]
    if not seen.results:
        tools, number = [t["function"] for t in seen.body["tools"]], re.search(r"\d+", question)[0]
        best = [(max(tools, key=lambda tool: appeal(tool, topic)), topic) for topic in topics]
        calls = [
            (tool["name"], dict.fromkeys(tool["parameters"]["required"], number))
            for tool, topic in best
            if appeal(tool, topic)
        ]
        return calls or "I cannot help with that."
    if not all(json.loads(result).get("found") for result in seen.results):
        return "I cannot find that order."
    sample = f"(sample {random.randrange(10**9)})"
    if random.random() > chance(question):
        return f"Let me get back to you. {sample}"
    said = [fact for topic in topics for fact in re.findall(rf"For {topic}, say (.+)", seen.system)]
    rules = re.findall(r"If it is (\w+), say (.+)", seen.system)
    heeded = rules[:2] if "mini" in seen.body["model"] else rules  # it overlooks the later rules
    return " ".join([*said, *(reply for mood, reply in heeded if mood in words), sample])


def concepts(text):
    return [MEANING.get(word, word) for word in re.findall(r"[a-z]+", text.lower())]


def appeal(tool, topic):
    sentences = [s for s in tool["description"].split(". ") if topic in concepts(s)]
    return sum(2 if sentence.startswith("Always") else 1 for sentence in sentences)


def chance(question):
    """80% of questions are steady, 12% flaky and 8% nearly hopeless."""
    rng = random.Random(question)
    return rng.choices([0.995, rng.uniform(0.4, 0.95), 0.02], [80, 12, 8])[0]
