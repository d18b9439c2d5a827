"""`goldgate init`: choose the agent, write the first files, and say what to do next."""

import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any

from msgspec.structs import replace

from goldgate.agents.kinds import KINDS, HttpAgent
from goldgate.config.environment import Environment
from goldgate.config.settings import SETTINGS_FILE, Agent, Suite
from goldgate.git.process import Git
from goldgate.git.repository import Repository
from goldgate.onboarding import next_steps, starters
from goldgate.onboarding.hook import install_hook
from goldgate.onboarding.needs import database_of, needs_of
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search import discovery, packages
from goldgate.onboarding.search.callables import Candidate, Caveat
from goldgate.onboarding.search.code import Code
from goldgate.onboarding.search.outline import Definition
from goldgate.onboarding.starters import WORKFLOW
from goldgate.onboarding.trial import TrialCall, offer_trial
from goldgate.records.errors import GoldgateError, UsageError
from goldgate.suite.settings_file import SettingError, parse_settings

_MOST_LISTED = 8
_NO_AGENT = Candidate(
    HttpAgent(url="${AGENT_URL}"),
    "no agent, so the settings read its address from $AGENT_URL",
    (
        Caveat(
            "Set AGENT_URL, here and as a repository variable. Or name the agent: "
            "`python`, `node`, `command`, `start` or `prompt`, in place of `url`."
        ),
    ),
    will_fail=True,
)


@dataclass(frozen=True)
class InitOptions:
    """What was given on the command line."""

    agent: dict[str, str]  # settings by name, such as {"python": "app:answer"}
    cases: str | None
    action: str | None
    hook: bool
    trial: bool | None  # None: try the agent if that is free, or if the user agrees


def initialise(
    repo: Repository,
    environment: Environment,
    options: InitOptions,
    say: Callable[[str], None],
    confirm: Callable[[str], bool],
) -> None:
    """Write whichever of the settings, cases and workflow are missing, and list the next steps.

    `say` prints a line, and `confirm` asks the user a question. Raises GoldgateError if a trial
    call that the user asked for fails.
    """
    uses = starters.choose_action(options.action)
    files, branch = ProjectFiles(repo.root), _default_branch(repo.root)
    code, is_new = Code(files), not files.has(SETTINGS_FILE)
    found = discovery.find_agents(files, code)
    if is_new:
        chosen = _choose(files, code, found, options.agent, say)
        needs = needs_of(files, code, chosen)
        cases = options.cases or discovery.find_cases(files)
        suite = Suite((cases,) if cases else Suite().cases, chosen.agent)
        settings = starters.settings_text("default", suite, needs.judge).encode()
        suites = _parse_new_settings(settings, environment)
        if database := database_of(files, code, chosen):
            say(f"Found {database.what}")
        if cases and files.has(cases):
            say(f"Found cases in {cases}")
    elif options.agent or options.cases:
        raise UsageError(f"{SETTINGS_FILE} exists, and init overwrites nothing; edit it")
    else:
        settings = (repo.root / SETTINGS_FILE).read_bytes()
        suites = [*parse_settings(settings, environment).suites.values()]
        agent = suites[0].agent
        known = _found_as([*found, _NO_AGENT], agent)
        chosen = Candidate(agent, "", known.caveats if known else (), _entry_of(code, found, agent))
        needs, database = needs_of(files, code, chosen), database_of(files, code, chosen)

    say(_write(repo.root, SETTINGS_FILE, settings))
    for suite in suites:
        entry = chosen.entry if suite is suites[0] else None
        say(_write(repo.root, suite.cases[0], _first_cases(files, code, suite.agent, entry)))
    agents = [suite.agent for suite in suites]
    workflow = starters.workflow_text(files, agents, needs, chosen.path, uses, branch)
    say(_write(repo.root, WORKFLOW, workflow.encode()))
    if options.hook:
        say(install_hook(repo.root))

    trial = TrialCall()
    if options.trial or (options.trial is None and is_new):
        chosen, ask = chosen._replace(agent=agents[0]), None if options.trial else confirm
        trial = offer_trial(repo, files, chosen, needs, environment, say, ask)

    # A caveat is a guess at why a call might fail.
    caveats = () if trial.outcome == "answered" else chosen.caveats
    steps = [
        next_steps.settings_step(agents, caveats, database),
        trial.to_do,
        [*next_steps.cases_step(files, suites, needs)],
        [*next_steps.workflow_step(files, agents, needs)],
        next_steps.merge_step(branch),
    ]
    for line in ("", "Next:", *next_steps.numbered(steps)):
        say(line)
    if options.trial and trial.outcome == "failed":
        raise GoldgateError("the trial call failed")


def _first_cases(files: ProjectFiles, code: Code, agent: Agent, entry: Definition | None) -> bytes:
    """Return a new cases file, with a draft for each tool that the agent is found to have."""
    tools_file = agent.named_files.get("tools")
    tools = discovery.tool_names(files, tools_file) if tools_file else []
    if entry:
        tools = discovery.tools_of(code, entry)
    return starters.cases_text(tools, are_mocked=bool(tools_file)).encode()


def _parse_new_settings(settings: bytes, environment: Environment) -> list[Suite]:
    """Return the suites in settings that were made from the options, or raise UsageError."""
    try:
        return [*parse_settings(settings, environment).suites.values()]
    except SettingError as error:
        # The file is not written, so its name, line and tables would mean nothing to the user.
        key = error.setting.rpartition(".")[2]
        fault = error.cause if key == "agent" else f"{key}: {error.cause}"
        raise UsageError(f"{fault}; see `goldgate init --help`") from None


def _write(root: Path, path: str, content: bytes) -> str:
    """Write a file unless it exists, and return a line that says which."""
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


# Choosing the agent


def _choose(
    files: ProjectFiles,
    code: Code,
    found: list[Candidate],
    stated: dict[str, str],
    say: Callable[[str], None],
) -> Candidate:
    """Return the agent that the options name, or else the likeliest of those `found`.

    If the source leaves that in doubt, list the choices and raise UsageError.
    """
    for name in discovery.frameworks(code):
        anchor = name.lower().replace(" ", "-")
        say(f"Found {name}, which has a recipe: docs/recipes.md#{anchor}")
    named = _named_agent(files, code, found, stated)
    if not named and (not found[0].is_clear if found else discovery.has_model_code(code)):
        for line in _ways_to_choose(code, found):
            say(line)
        raise UsageError(
            "cannot tell what the agent is, so nothing was written; see `goldgate init --help`"
        )
    chosen = named or (found[0] if found else _NO_AGENT)
    chosen = chosen._replace(agent=_with_options(files, chosen.agent, stated))
    say(f"{'Using' if named else 'Found'} {chosen.what}")
    for other in () if named else found[1:4]:
        say(f"  Passed over {_with_option(other)}")
    return chosen


def _named_agent(
    files: ProjectFiles, code: Code, found: list[Candidate], stated: dict[str, str]
) -> Candidate | None:
    """Return the agent that an option such as `--python` names; None if none does."""
    kinds = [kind for kind in KINDS if stated.keys() & kind.named_by]
    if not kinds:
        return None
    if len(kinds) > 1:
        raise UsageError(
            "choose one of --url (or --start), --python, --node, --command and --prompt"
        )
    own: dict[str, Any] = {key: stated[key] for key in kinds[0].named_by if key in stated}
    agent: Agent = kinds[0](**own)
    # What the search found out, such as its import path or its request, still applies.
    if same := _found_as(found, agent):
        return same
    entry = _entry_of(code, found, agent)
    agent = _with_defaults(files, agent, entry.path if entry else "_")
    return Candidate(agent, "the agent that the options name", entry=entry)


def _with_options(files: ProjectFiles, agent: Agent, stated: dict[str, str]) -> Agent:
    """Return the agent with the settings that the options give, or raise UsageError."""
    if stated.keys() - agent.__struct_fields__:
        raise UsageError("--tools and --model go with --prompt")
    agent = replace(agent, **stated)
    if agent.address and not agent.address.startswith(("http://", "https://", "${")):
        raise UsageError(f"--url: start it with http:// or https://, not {agent.address!r}")
    for path in agent.named_files.values():
        if not files.has(path):
            raise UsageError(f"there is no {path}; give its path from the repository's root")
    return agent


def _with_defaults(files: ProjectFiles, agent: Agent, path: str) -> Agent:
    """Return the agent with the default model, or the `setup` for the project of `path`."""
    if with_model := agent.with_model(discovery.DEFAULT_MODEL):
        return with_model
    if agent.language == "node":
        return replace(agent, setup=packages.node_setup(files, path, build=not agent.function))
    if agent.language == "python":
        return replace(agent, setup=packages.python_setup(files, path))
    return agent


def _entry_of(code: Code, found: list[Candidate], agent: Agent) -> Definition | None:
    """Return the function, object or route in the source at which an agent starts, if known."""
    if same := _found_as(found, agent):
        return same.entry
    place, _, name = (agent.function or "").partition(":")
    module = code.outlines.get(place)
    if not module and place and agent.language == "python":
        module = code.module("_.py", place.replace(".", "/"))
    return code.find(module.path, name) if module else None


def _found_as(found: list[Candidate], agent: Agent) -> Candidate | None:
    """Return the candidate that has the same function or address as the agent, if any."""
    name = agent.function or agent.address
    same = (each for each in found if name and name == (each.agent.function or each.agent.address))
    return next(same, None)


def _ways_to_choose(code: Code, found: list[Candidate]) -> Iterator[str]:
    """Yield the lines that `init` prints when it cannot tell what the agent is."""
    if found:
        yield "The agent may be one of these. To choose it, run init again with its option."
        yield from (f"  {_with_option(each)}" for each in found[:_MOST_LISTED])
        if more := found[_MOST_LISTED:]:
            yield f"  and {len(more)} less likely"
    if callers := [f"{each.name}() in {each.path}" for each in discovery.model_callers(code)]:
        yield f"A model is asked by {', '.join(callers[:3])}."
    yield (
        f"{'Or write' if found else 'Write'} a function that takes a question and returns the "
        "answer, and name it with --python or --node."
    )


def _with_option(candidate: Candidate) -> str:
    """Return a candidate's description, with the option of `init` that chooses it."""
    agent = candidate.agent
    if agent.function:
        option = f"--{agent.language} {quote(agent.function)}"
    elif agent.address:
        option = f"--url {quote(agent.address)}"
    else:
        option = f"--prompt {quote(agent.named_files['prompt'])}"
    return f"{candidate.what} ({option})"
