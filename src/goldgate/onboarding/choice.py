"""The agent to set up: the one that the options name, or else the likeliest in the source."""

from typing import Any

from msgspec.structs import replace

from goldgate.agents.kinds import KINDS
from goldgate.agents.kinds.http_agent import HttpAgent
from goldgate.config.settings import SETTINGS_FILE, Agent
from goldgate.config.targets import language_of
from goldgate.onboarding.ci import uses_node
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search import packages
from goldgate.onboarding.search.candidate import Candidate
from goldgate.onboarding.search.code import Code
from goldgate.onboarding.search.discovery import DEFAULT_MODEL, model_callers
from goldgate.onboarding.search.file_outline import Definition
from goldgate.records.errors import UsageError

_NO_AGENT = Candidate(
    HttpAgent(url="${AGENT_URL}"),
    "no agent, so the settings read its address from $AGENT_URL",
    (
        "Set AGENT_URL, here and as a repository variable. Or name the agent in "
        f"{SETTINGS_FILE}: `python`, `node`, `command`, `start` or `prompt`, in place of `url`.",
    ),
    will_fail=True,
)


def is_named(stated: dict[str, str]) -> bool:
    return any(stated.keys() & kind.named_by for kind in KINDS)


def choose(
    files: ProjectFiles, code: Code, found: list[Candidate], stated: dict[str, str]
) -> Candidate:
    named = [kind for kind in KINDS if stated.keys() & kind.named_by]
    if len(named) > 1:
        raise UsageError(
            "choose one of --url (or --start), --python, --node, --command and --prompt"
        )
    if named:
        own: dict[str, Any] = {key: stated[key] for key in named[0].named_by if key in stated}
        given: Agent = named[0](**own)
        entry = entry_of(code, found, given)
        given = _completed(files, given, entry.path if entry else "_")
        chosen = Candidate(given, "the agent that the options name", entry=entry)
        # What was found of it, such as its import path or its request, still holds.
        chosen = next((each for each in found if _is_same(each.agent, given)), chosen)
    else:
        chosen = found[0] if found else _no_agent(code)
    if stated.keys() - chosen.agent.__struct_fields__:
        raise UsageError("--tools and --model go with --prompt")
    agent = replace(chosen.agent, **stated)
    if agent.address and not agent.address.startswith(("http://", "https://", "${")):
        raise UsageError(f"--url: start it with http:// or https://, not {agent.address!r}")
    for path in agent.named_files.values():
        if not files.has(path):
            raise UsageError(f"there is no {path}; give its path from the repository's root")
    return chosen._replace(agent=agent)


def entry_of(code: Code, found: list[Candidate], agent: Agent) -> Definition | None:
    """Where in the source an agent starts."""
    if same := next((each for each in found if _is_same(each.agent, agent)), None):
        return same.entry
    place, _, name = (agent.function or "").partition(":")
    module = code.outlines.get(place)
    if not module and place and language_of(f"{place}:") == "python":
        module = code.module("_.py", place.replace(".", "/"))
    return code.find(module.path, name) if module else None


def _no_agent(code: Code) -> Candidate:
    if not (callers := model_callers(code)):
        return _NO_AGENT
    advice = (
        f"A model is asked by {', '.join(callers[:3])}. Write a function that takes a question "
        f"and calls the right one, and name it in {SETTINGS_FILE} in place of `url`."
    )
    return _NO_AGENT._replace(to_check=(advice,))


def _is_same(one: Agent, other: Agent) -> bool:
    name = one.function or one.address
    return name is not None and name == (other.function or other.address)


def _completed(files: ProjectFiles, agent: Agent, path: str) -> Agent:
    """With the set-up or model that goes without saying."""
    if with_model := agent.with_model(DEFAULT_MODEL):
        return with_model
    if uses_node(agent):
        return replace(agent, setup=packages.node_setup(files, path, build=not agent.function))
    return replace(agent, setup=packages.python_setup(files, path)) if agent.function else agent
