"""Whether to make a trial call: neither an install nor a cost may come as a surprise."""

import asyncio
import json
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from goldgate.agents.runner import Resources, Runner
from goldgate.agents.simulated_user import UserModel
from goldgate.agents.workplace import Workplaces
from goldgate.config.environment import Environment
from goldgate.config.settings import SETTINGS_FILE, Agent, JudgeSettings
from goldgate.git.repository import Repository
from goldgate.llm.endpoint import Models
from goldgate.llm.ledger import Ledger
from goldgate.onboarding.needs import Needs
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search.callables import Candidate
from goldgate.onboarding.search.packages import node_folder
from goldgate.onboarding.starters import GREETING, is_loopback, uses_node
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.records.errors import GoldgateError


def offer_trial(
    repo: Repository,
    files: ProjectFiles,
    chosen: Candidate,
    needs: Needs,
    environment: Environment,
    agrees: Callable[[str], bool] | None,
) -> Generator[str, None, list[str]]:
    """Returns what is left to do about it. `agrees` is None if the user has asked for the call."""
    agent, missing = chosen.agent, _missing_key(needs, environment)
    export = [f"Export {missing}."] if missing else []
    if agrees:
        command = f"{_question(agent, needs, environment)}: goldgate init --try"
        if _is_installed(files, agent, chosen.path):
            agent = replace(agent, setup=None)
        is_slight = not agent.setup and _is_free(needs, environment)
        question = f"{_question(agent, needs, environment)}?"
        if missing or chosen.will_fail or not (is_slight or agrees(question)):
            return [*export, command]

    yield "Asking the agent one question" + f", after `{agent.setup}`" * bool(agent.setup)
    tried = try_agent(repo, agent, environment)
    yield tried.said
    return [*export, *tried.to_do]


def _question(agent: Agent, needs: Needs, environment: Environment) -> str:
    tolls = ["runs `setup`"] * bool(agent.setup)
    tolls += ["may cost a few cents"] * (not _is_free(needs, environment))
    return "Ask the agent one question" + f", which {' and '.join(tolls)}" * bool(tolls)


def _missing_key(needs: Needs, environment: Mapping[str, str]) -> str | None:
    """The model's. A tool's key may not be needed for a greeting."""
    keys = needs.vendor.keys if needs.vendor else ()
    is_set = any(environment.get(key) or needs.dotenv.get(key) for key in keys)
    return needs.keys[0] if keys and not is_set else None


def _is_installed(files: ProjectFiles, agent: Agent, path: str) -> bool:
    """Whether the agent can be tried without its `setup`, which would also do any build."""
    if not agent.setup or "run build" in agent.setup:
        return not agent.setup
    if not uses_node(agent):
        return files.has(".venv/pyvenv.cfg")
    package = node_folder(files, path)
    return any((files.root / each / "node_modules").is_dir() for each in (package, ""))


def _is_free(needs: Needs, environment: Mapping[str, str]) -> bool:
    """Only where its model is known to be on this machine, and it has no other service's key."""
    if needs.vendor is None:
        return False
    address = environment.get(needs.vendor.address, "")
    return (
        is_loopback(address) and not needs.dotenv and not any(map(environment.get, needs.keys[1:]))
    )


# Asking a newly set-up agent one question, to see that the settings work.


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
    resources = Resources(workplaces, models, UserModel(models, JudgeSettings()), None)
    runner = Runner(tree, agent, resources)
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
            'see "Calls that bypass the relay" in docs/changes.md.'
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
