"""Setting a repository up: settings, starter cases and a workflow, and what to do next."""

import os
import posixpath
import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from shlex import quote
from typing import Any

from msgspec.structs import replace

from goldgate.agents.kinds import KINDS, HttpAgent
from goldgate.config.environment import Environment
from goldgate.config.extras import install_command
from goldgate.config.fields import language_of
from goldgate.config.settings import SETTINGS_FILE, Agent, Suite
from goldgate.git.process import Git
from goldgate.git.repository import Repository
from goldgate.llm import names
from goldgate.onboarding import starters
from goldgate.onboarding.hook import install_hook
from goldgate.onboarding.needs import Needs, database_of, needs_of
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search import discovery, packages
from goldgate.onboarding.search.callables import Candidate
from goldgate.onboarding.search.code import Code
from goldgate.onboarding.search.discovery import (
    DEFAULT_MODEL,
    frameworks,
    has_model_code,
    model_callers,
)
from goldgate.onboarding.search.outline import Definition
from goldgate.onboarding.starters import PLACEHOLDER, WORKFLOW, cases_text, settings_text, uses_node
from goldgate.onboarding.trial import offer_trial
from goldgate.records.errors import UsageError
from goldgate.suite.settings_file import parse_settings


@dataclass(frozen=True)
class Wishes:
    stated: dict[str, str]  # agent settings, by name
    cases: str | None
    action: str | None
    hook: bool
    trial: bool | None  # None: if it is free, or the user agrees
    agrees: Callable[[str], bool]


def initialise(repo: Repository, environment: Environment, wishes: Wishes) -> Iterator[str]:
    """Does the work, and tells of it line by line."""
    root, uses = repo.root, starters.choose_action(wishes.action)
    files, branch = ProjectFiles(root), _default_branch(root)
    code, is_new = Code(files), not files.has(SETTINGS_FILE)
    found = discovery.find_agents(files, code)
    to_do = ToDo()
    if is_new:
        chosen = yield from _choose(files, code, found, wishes.stated)
        needs = needs_of(files, code, chosen)
        golden = wishes.cases or discovery.find_cases(files)
        suite = Suite((golden,) if golden else Suite().cases, chosen.agent)
        settings = settings_text("default", suite, needs.judge).encode()
        suites = _check_options(settings, environment)
        to_do.settings += chosen.to_check
        if database := database_of(files, code, chosen):
            yield f"Found {database.what}"
            to_do.settings.append(database.advice)
        to_do.settings += left_to_provide(chosen.agent, needs)
        if golden and files.has(golden):
            yield f"Found cases in {golden}"
    elif wishes.stated or wishes.cases:
        raise UsageError(f"{SETTINGS_FILE} exists, and init overwrites nothing; edit it")
    else:
        settings = (root / SETTINGS_FILE).read_bytes()
        suites = [*parse_settings(settings, environment).suites.values()]
        chosen = Candidate(suites[0].agent, "", entry=entry_of(code, found, suites[0].agent))
        needs = needs_of(files, code, chosen)

    yield _write(root, SETTINGS_FILE, settings)
    for suite in suites:
        if not files.has(suite.cases[0]):
            to_do.drafts.append(suite.cases[0])
        listed = suite.agent.named_files.get("tools")
        tools = discovery.tool_names(files, listed) if listed else []
        if chosen.entry and suite is suites[0]:
            tools = discovery.tools_of(code, chosen.entry)
        yield _write(root, suite.cases[0], cases_text(tools, are_mocked=bool(listed)).encode())
    agents = [suite.agent for suite in suites]
    workflow = starters.workflow_text(files, agents, needs, chosen.path, uses, branch)
    to_do.has_placeholder = "@REF" in (
        files.text(starters.WORKFLOW) if files.has(starters.WORKFLOW) else workflow
    )
    yield _write(root, starters.WORKFLOW, workflow.encode())
    if wishes.hook:
        yield install_hook(root)
    if wishes.trial or (wishes.trial is None and is_new):
        chosen = chosen._replace(agent=agents[0])
        to_do.trial = yield from offer_trial(
            repo, files, chosen, needs, environment, None if wishes.trial else wishes.agrees
        )
    yield from next_steps(to_do, needs, branch)


def _choose(
    files: ProjectFiles, code: Code, found: list[Candidate], stated: dict[str, str]
) -> Generator[str, None, Candidate]:
    """Tells what there is to choose from, and returns the agent to set up."""
    for name in frameworks(code):
        anchor = name.lower().replace(" ", "-")
        yield f"Found {name}, which has a recipe: docs/recipes.md#{anchor}"
    is_named = names_an_agent(stated)
    if not is_named and is_in_doubt(code, found):
        yield from ways_to_choose(code, found)
        raise UsageError(
            "cannot tell what the agent is, so nothing was written; see `goldgate init --help`"
        )
    chosen = choose(files, code, found, stated)
    yield f"{'Using' if is_named else 'Found'} {chosen.what}"
    for other in () if is_named else found[1:4]:
        yield f"  Passed over {with_option(other)}"
    return chosen


def _check_options(settings: bytes, environment: Environment) -> list[Suite]:
    """A fault in settings that are not written yet lies in an option, not on a line."""
    try:
        return [*parse_settings(settings, environment).suites.values()]
    except UsageError as error:
        fault = re.sub(r"(?m)^\S+ suites\.default\.(agent\b[.:] ?)?", "", str(error))
        raise UsageError(f"{fault}; see `goldgate init --help`") from None


def _write(root: Path, path: str, content: bytes) -> str:
    file = root / path
    if os.path.lexists(file):
        return f"Left {path} as it is"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise UsageError(f"cannot write {path} ({error}); mend that, and run init again") from None
    return f"Wrote {path}"


def _default_branch(root: Path) -> str:
    git = Git(root)
    refs = ("refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master")
    listed = git.line("for-each-ref", "--format=%(symref:lstrip=3) %(refname)", *refs)
    rows = [row.split(" ") for row in listed.splitlines()]
    names = [target for target, _ in rows if target] + [posixpath.basename(ref) for _, ref in rows]
    return names[0] if names else git.line("branch", "--show-current") or "main"


# The agent to set up: the one that the options name, or else the likeliest in the source.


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


def names_an_agent(stated: dict[str, str]) -> bool:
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


# What `init` leaves for the user to do.


_MOST_NAMED = 8


@dataclass
class ToDo:
    settings: list[str] = field(default_factory=list)  # what they lack, a sentence each
    trial: list[str] = field(default_factory=list)  # sentences on the trial call
    drafts: list[str] = field(default_factory=list)  # the cases files that were started
    has_placeholder: bool = False  # in the workflow


def left_to_provide(agent: Agent, needs: Needs) -> Iterator[str]:
    if agent.function and not agent.setup:
        yield "If the agent needs packages, add a `setup` command for them."
    if starters.is_loopback(agent.address) and not agent.program:
        yield "Give the agent a `start` command, or start it in the workflow."
    if needs.required:
        yield f"The agent needs {', '.join(needs.required)}."
    if needs.perhaps:
        yield f"It may need {', '.join(needs.perhaps[:_MOST_NAMED])}."
    if needs.required or needs.perhaps:
        yield f"Set a variable under `env`, or if it is secret, under `env:` in {WORKFLOW}."


def next_steps(to_do: ToDo, needs: Needs, branch: str) -> Iterator[str]:
    """The lines of at most five numbered steps, in the order in which they can be done."""
    steps = [
        [f"Finish {SETTINGS_FILE}:", *to_do.settings] if to_do.settings else [],
        to_do.trial,
        [*_cases_step(to_do, needs)],
        [*_workflow_step(to_do, needs)],
        [
            f"Merge to {branch}, which records the baseline. Then require the status check "
            '"goldgate" in Settings > Rules.'
        ],
    ]
    yield from ("", "Next:")
    for number, (first, *rest) in enumerate(filter(None, steps), 1):
        yield f"  {number}. {first}"
        yield from (f"     {line}" for line in rest)


def _cases_step(to_do: ToDo, needs: Needs) -> Iterator[str]:
    if to_do.drafts:
        yield f'Finish the drafts in {", ".join(to_do.drafts)}, and drop their "draft": true.'
    yield "Commit, and try the cases here: goldgate run"
    if (extra := names.split(needs.judge.cheap)[0].extra) and not find_spec(extra):
        yield f"Rubrics need the judge's client: {install_command(extra)}"


def _workflow_step(to_do: ToDo, needs: Needs) -> Iterator[str]:
    keys = [*needs.model_key, *starters.judge_key(needs)]
    commands = " && ".join(f"gh secret set {key}" for key in keys)
    yield f"Give the workflow its secret{'s' * (len(keys) > 1)}: {commands}"
    if needs.vendor and not needs.vendor.judge:
        yield "Anthropic's key is for judging rubrics; `[judge]` can name your provider's models."
    if others := [key for key in needs.keys if key not in keys]:
        yield f"It also passes on {', '.join(others)}, if you set such a secret."
    if to_do.has_placeholder:
        yield (
            f"In {WORKFLOW}, fill in the placeholder {PLACEHOLDER}: a GitHub repository "
            "that holds goldgate, and a commit of it."
        )
