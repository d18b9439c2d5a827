"""The agent to set up: the one that the options name, or else the likeliest in the source."""

from collections.abc import Iterator
from shlex import quote
from typing import Any

from msgspec.structs import replace

from goldgate.agents.kinds import KINDS, HttpAgent
from goldgate.config.fields import language_of
from goldgate.config.settings import Agent
from goldgate.onboarding.ci import uses_node
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search import packages
from goldgate.onboarding.search.candidate import Candidate
from goldgate.onboarding.search.code import Code
from goldgate.onboarding.search.discovery import DEFAULT_MODEL
from goldgate.onboarding.search.file_outline import Definition
from goldgate.onboarding.search.model_use import has_model_code, model_callers
from goldgate.records.errors import UsageError

_MOST_LISTED = 8
_NO_AGENT = Candidate(
    HttpAgent(url="${AGENT_URL}"),
    "no agent, so the settings read its address from $AGENT_URL",
    (
        "Set AGENT_URL, here and as a repository variable. Or name the agent: "
        "`python`, `node`, `command`, `start` or `prompt`, in place of `url`.",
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
        chosen = found[0] if found else _NO_AGENT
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


def with_option(candidate: Candidate) -> str:
    """What it is, and the option of `init` that chooses it."""
    agent = candidate.agent
    if agent.function:
        option = f"--{language_of(agent.function)} {quote(agent.function)}"
    elif agent.address:
        option = f"--url {quote(agent.address)}"
    else:
        option = f"--prompt {quote(agent.named_files['prompt'])}"
    return f"{candidate.what} ({option})"


def is_in_doubt(code: Code, found: list[Candidate]) -> bool:
    """Whether the source holds an agent, but does not show which thing to call."""
    return not found[0].is_clear if found else has_model_code(code)


def ways_to_choose(code: Code, found: list[Candidate]) -> Iterator[str]:
    """The lines that `init` prints in place of a wild guess."""
    if found:
        yield "The agent may be one of these. To choose it, run init again with its option."
        yield from (f"  {with_option(each)}" for each in found[:_MOST_LISTED])
        if more := found[_MOST_LISTED:]:
            yield f"  and {len(more)} less likely"
    if callers := [f"{each.name}() in {each.path}" for each in model_callers(code)]:
        yield f"A model is asked by {', '.join(callers[:3])}."
    yield (
        f"{'Or write' if found else 'Write'} a function that takes a question and returns the "
        "answer, and name it with --python or --node."
    )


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
