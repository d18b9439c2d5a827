"""Whether to make a trial call: neither an install nor a cost may come as a surprise."""

from collections.abc import Callable, Generator, Mapping

from msgspec.structs import replace

from goldgate.config.environment import Environment
from goldgate.config.settings import Agent
from goldgate.git.repository import Repository
from goldgate.onboarding.ci import is_loopback, uses_node
from goldgate.onboarding.needs import Needs
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search.candidate import Candidate
from goldgate.onboarding.search.packages import node_folder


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
    from goldgate.onboarding.trial_call import try_agent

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
