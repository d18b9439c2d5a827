"""Asking a newly set-up agent one question, to see that the settings work."""

import asyncio
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from goldgate.agents.runner import Commons, Runner
from goldgate.agents.simulated_user import UserModel
from goldgate.agents.workplace import Workplaces
from goldgate.config.environment import Environment
from goldgate.config.settings import SETTINGS_FILE, Agent, JudgeSettings
from goldgate.git.repository import Repository
from goldgate.llm.endpoint import Models
from goldgate.llm.ledger import Ledger
from goldgate.onboarding.starters import GREETING
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.records.errors import GoldgateError

_MOST_USD = 0.5
_MOST_ATTEMPTS = 3


class Tried(NamedTuple):
    said: str
    to_do: tuple[str, ...] = ()


def try_agent(repo: Repository, agent: Agent, environment: Environment) -> Tried:
    try:
        answer = asyncio.run(_ask(repo, agent, environment))
    except GoldgateError as error:
        answer = Answer(error=str(error))
    if answer.error or not (answer.output.strip() or answer.calls):
        again = f"Fix that, in {SETTINGS_FILE} if it is a wrong guess, then: goldgate init --try"
        return Tried(f"The trial call failed: {answer.error or 'the answer was empty'}", (again,))
    return Tried(f"It answered: {' '.join(answer.output.split())[:200]}", (*_left(agent, answer),))


async def _ask(repo: Repository, agent: Agent, environment: Environment) -> Answer:
    tree, models = repo.work_tree(), Models(Ledger(_MOST_USD, _MOST_ATTEMPTS), environment, None)
    workplaces = Workplaces(repo, tree, models.environment, models)
    commons = Commons(workplaces, models, UserModel(models, JudgeSettings()), None)
    runner = Runner(tree, agent, commons)
    async with models:
        try:
            return await runner.ask(Stimulus(GREETING), retry=False)
        finally:
            await workplaces.close()
            await runner.close()


def _left(agent: Agent, answer: Answer) -> Iterator[str]:
    if answer.tool_calls is None and not answer.model_calls:
        yield (
            "goldgate saw no call to a model, so it cannot check tool calls. If you need that, "
            'see "Calls that bypass the relay" in docs/relay.md.'
        )
    try:
        texts = [*_texts(json.loads(answer.output), "")]
    except ValueError:
        return
    if agent.address and texts:
        path, _ = max(texts, key=lambda each: len(each[1].split()))
        if re.fullmatch(r"[\w.\[\]-]+", path):
            yield f'The answer is JSON. To grade only its text, set reply = "{path.lstrip(".")}".'


def _texts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Each text in a JSON value, with its JMESPath."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, f"{path}.{key}")
    elif isinstance(value, list) and value:
        yield from _texts(value[-1], f"{path}[-1]")
    elif isinstance(value, str):
        yield path, value
