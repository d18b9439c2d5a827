"""The trial call of `init`: one question to the agent, to see that the new settings work."""

import asyncio
import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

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
from goldgate.onboarding.starters import GREETING, is_loopback
from goldgate.records.answers import Answer
from goldgate.records.cases import Stimulus
from goldgate.records.errors import GoldgateError

logger = logging.getLogger(__name__)

_MOST_USD = 0.5
_MOST_ATTEMPTS = 3


class TrialCall(NamedTuple):
    outcome: Literal["not made", "failed", "answered"] = "not made"
    to_do: Sequence[str] = ()  # sentences on what the user has left to do


def offer_trial(
    repo: Repository,
    files: ProjectFiles,
    chosen: Candidate,
    needs: Needs,
    environment: Environment,
    say: Callable[[str], None],
    confirm: Callable[[str], bool] | None,
) -> TrialCall:
    """Ask the agent one question if that is wanted, and return how that went.

    `confirm` is None if the user asked for the call. Otherwise the call is made only if it needs
    no install and costs nothing, or if the user agrees.
    """
    agent, missing = chosen.agent, _missing_key(needs, environment)
    export = [f"Export {missing}."] if missing else []
    if confirm:
        is_free = _is_free(needs, environment)
        later = f"{_offer(agent, is_free)}: goldgate init --try"
        if missing or chosen.will_fail:
            return TrialCall("not made", [*export, later])
        if _is_installed(files, agent, chosen.path):
            agent = replace(agent, setup=None)
        if (agent.setup or not is_free) and not confirm(f"{_offer(agent, is_free)}?"):
            return TrialCall("not made", [later])

    say("Asking the agent one question" + (f", after `{agent.setup}`" if agent.setup else ""))
    try:
        answer = asyncio.run(_ask(repo, agent, environment))
    except GoldgateError as error:
        answer = Answer(error=str(error))
    if answer.error or not (answer.output.strip() or answer.calls):
        if answer.log:
            logger.debug("the agent printed:\n%s", answer.log)
        say(f"The trial call failed: {answer.error or 'the answer was empty'}")
        again = f"Fix that, in {SETTINGS_FILE} if it is a wrong guess, then: goldgate init --try"
        return TrialCall("failed", [*export, again])
    say(f"It answered: {' '.join(answer.output.split())[:200]}")
    return TrialCall("answered", [*export, *_advice(agent, answer)])


def _offer(agent: Agent, is_free: bool) -> str:
    """Return the words that offer the call, with what it would install and cost."""
    costs = ["runs `setup`"] if agent.setup else []
    if not is_free:
        costs.append("may cost a few cents")
    return "Ask the agent one question" + (f", which {' and '.join(costs)}" if costs else "")


def _missing_key(needs: Needs, environment: Mapping[str, str]) -> str | None:
    """Return the name of the model's key if it is not set. A greeting may need no other."""
    keys = needs.vendor.keys if needs.vendor else ()
    is_set = any(environment.get(key) or needs.dotenv.get(key) for key in keys)
    return needs.keys[0] if keys and not is_set else None


def _is_installed(files: ProjectFiles, agent: Agent, path: str) -> bool:
    """Return whether the agent can be tried without its `setup`, which may also build it."""
    if not agent.setup or "run build" in agent.setup:
        return not agent.setup
    if agent.language != "node":
        return files.has(".venv/pyvenv.cfg")
    package = node_folder(files, path)
    return any((files.root / each / "node_modules").is_dir() for each in (package, ""))


def _is_free(needs: Needs, environment: Mapping[str, str]) -> bool:
    """Return whether the agent's model is on this machine, and it has no other service's key."""
    if needs.vendor is None:
        return False
    address = environment.get(needs.vendor.url_variable, "")
    return (
        is_loopback(address) and not needs.dotenv and not any(map(environment.get, needs.keys[1:]))
    )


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


def _advice(agent: Agent, answer: Answer) -> Iterator[str]:
    """Yield a sentence for each setting that the answer shows to be missing."""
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
    """Yield each string in a JSON value with its JMESPath. Of a list, only the last item counts."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, f"{path}.{key}")
    elif isinstance(value, list) and value:
        yield from _texts(value[-1], f"{path}[-1]")
    elif isinstance(value, str):
        yield path, value
