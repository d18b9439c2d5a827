"""An airline's assistant, on pydantic-ai and the Responses API."""

import asyncio
import json
import os
from datetime import date
from pathlib import Path

import tools
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

SETTINGS = json.loads(Path("settings.json").read_text())
PROMPT = Path("prompts/system.md").read_text()


class Advice(BaseModel):
    message: str


def instructions():
    today = date.today().strftime(SETTINGS["date_format"])
    return PROMPT.format(today=today)


provider = OpenAIProvider(api_key=os.environ[SETTINGS["key_variable"]])
agent = Agent(
    FallbackModel(
        OpenAIResponsesModel(SETTINGS["model"], provider=provider),
        OpenAIResponsesModel(SETTINGS["fallback_model"], provider=provider),
    ),
    instructions=instructions,
    output_type=Advice,
    tools=[tools.find_gate, tools.list_meals, tools.list_departures, tools.book_wheelchair],
    model_settings={
        "extra_headers": {"x-portkey-config": SETTINGS["route"]},
        "extra_body": SETTINGS["request_fields"],
    },
)


async def answer(question):
    try:
        result = await asyncio.wait_for(agent.run(question), SETTINGS["deadline_seconds"])
    except TimeoutError:
        return "Sorry, that took too long."
    return result.output.message.strip()
