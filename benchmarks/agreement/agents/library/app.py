"""A library's help page, on the openai SDK, with retrieval."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import parsing

SETTINGS = json.loads(Path("settings.json").read_text())
PROMPT = Path("prompts/system.md").read_text()
RATING_PROMPT = Path("prompts/rating.md").read_text()
NOTICES = Path("data/notices.txt").read_text().splitlines()
client = openai.OpenAI(
    api_key=os.environ[SETTINGS["key_variable"]],
    default_headers={"x-portkey-config": SETTINGS["route"]},
    max_retries=0,
)


def complete(model, system, text):
    reply = client.chat.completions.create(
        model=model,
        messages=[{"role": "system", "content": system}, {"role": "user", "content": text}],
        temperature=1,
        extra_body=SETTINGS["request_fields"],
    )
    return reply.choices[0].message.content


def ask(system, text):
    try:
        return complete(SETTINGS["model"], system, text)
    except openai.APIStatusError:
        return complete(SETTINGS["fallback_model"], system, text)


def similarity(one, other):
    return sum(a * b for a, b in zip(one, other, strict=True))


def retrieve(question):
    reply = client.embeddings.create(model=SETTINGS["embedding_model"], input=[question, *NOTICES])
    wanted, *vectors = [item.embedding for item in reply.data]
    scores = [similarity(wanted, vector) for vector in vectors]
    ranked = sorted(zip(scores, NOTICES, strict=True), reverse=True)
    return [notice for _, notice in ranked[:2]]


def rate(review):
    return parsing.read_stars(ask(RATING_PROMPT, review))


def count_stars():
    reviews = Path("data/reviews.txt").read_text().splitlines()
    with ThreadPoolExecutor(SETTINGS["parallel_calls"]) as pool:
        stars = list(pool.map(rate, reviews))
    return f"Readers gave {sum(stars)} stars in all."


def answer(question):
    if "reviews" in question.lower():
        return count_stars()
    started = time.monotonic()
    context = "\n".join(retrieve(question))
    reply = ask(PROMPT + context, question)
    if time.monotonic() - started > SETTINGS["deadline_seconds"]:
        return "Sorry, that took too long."
    return parsing.read_answer(reply)
