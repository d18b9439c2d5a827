"""Setting a repository up: settings, starter cases and a workflow, and what to do next."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from goldgate.agents.kinds import KINDS
from goldgate.agents.kinds.http_agent import HttpAgent
from goldgate.config.environment import Environment
from goldgate.config.settings import SETTINGS_FILE, Agent, Suite
from goldgate.git.process import Git
from goldgate.git.repository import Repository
from goldgate.onboarding import ci, discovery
from goldgate.onboarding.discovery import Found
from goldgate.onboarding.hook import install_hook
from goldgate.onboarding.new_files import ProjectFiles
from goldgate.onboarding.starters import cases_text, settings_text
from goldgate.records.errors import UsageError
from goldgate.suite.settings_file import parse_settings

_NO_AGENT = Found(
    HttpAgent(url="${AGENT_URL}"),
    "no agent, so the settings read its address from $AGENT_URL",
    (
        "Set AGENT_URL, here and as a repository variable. Or name the agent in "
        f"{SETTINGS_FILE}: `python`, `command`, `start` or `prompt`, in place of `url`.",
    ),
)


def initialise(
    folder: Path, stated: dict[str, str], cases: str | None, action: str | None, hook: bool
) -> Iterator[str]:
    """Does the work, and tells of it line by line. `stated` holds agent settings by name."""
    with Repository(folder) as repo:
        root = repo.root
    files, uses, branch = ProjectFiles(root), ci.choose_action(action), _default_branch(root)
    if files.has(SETTINGS_FILE):
        if stated or cases:
            raise UsageError(f"{SETTINGS_FILE} exists, and init overwrites nothing; edit it")
        settings, to_check = (root / SETTINGS_FILE).read_bytes(), []
    else:
        found = _agent(files, stated)
        golden = cases or discovery.find_cases(files)
        suite = Suite((golden,) if golden else Suite().cases, found.agent)
        settings, to_check = settings_text("default", suite).encode(), list(found.to_check)
        _check_options(settings)
        to_check += _left_to_provide(found.agent)
        yield f"{'Using' if found.stated else 'Found'} {found.what}"
        if golden and files.has(golden):
            yield f"Found cases in {golden}"
    suites = list(
        parse_settings(settings, Environment.read()).suites.values()
    )  # before anything is written

    yield _write(root, SETTINGS_FILE, settings)
    for suite in suites:
        if not files.has(suite.cases[0]):
            to_check.append(f'Finish the drafts in {suite.cases[0]}, and drop their "draft": true.')
        tools_file = suite.agent.named_files.get("tools")
        tools = discovery.tool_names(files, tools_file) if tools_file else []
        yield _write(root, suite.cases[0], cases_text(tools).encode())
    workflow = ci.workflow_text(files, [suite.agent for suite in suites], uses, branch)
    if "@REF" in (files.text(ci.WORKFLOW) if files.has(ci.WORKFLOW) else workflow):
        to_check.append(
            f"In {ci.WORKFLOW}, fill in the placeholder {ci.PLACEHOLDER}: a GitHub repository "
            "that holds goldgate (your own copy will do), and a commit of it."
        )
    yield _write(root, ci.WORKFLOW, workflow.encode())
    if hook:
        yield install_hook(root)
    yield from _next_steps(to_check, branch)


def _agent(files: ProjectFiles, stated: dict[str, str]) -> Found:
    named = [kind for kind in KINDS if stated.keys() & kind.named_by]
    if len(named) > 1:
        raise UsageError(
            "choose one of --url (or --start), --python, --node, --command and --prompt"
        )
    if named:
        own: dict[str, Any] = {key: stated[key] for key in named[0].named_by if key in stated}
        given = _completed(files, named[0](**own))
        found = Found(given, "the agent that the options name", stated=True)
    else:
        found = discovery.find_agent(files) or _NO_AGENT
    if stated.keys() - found.agent.__struct_fields__:
        raise UsageError("--tools and --model go with --prompt")
    agent = replace(found.agent, **stated)
    if agent.address and not agent.address.startswith(("http://", "https://", "${")):
        raise UsageError(f"--url: start it with http:// or https://, not {agent.address!r}")
    for path in agent.named_files.values():
        if not files.has(path):
            raise UsageError(f"there is no {path}; give its path from the repository's root")
    return found._replace(agent=agent)


def _check_options(settings: bytes) -> None:
    """A fault in settings that are not written yet lies in an option, not on a line."""
    try:
        parse_settings(settings, Environment.read())
    except UsageError as error:
        fault = re.sub(r"(?m)^\S+ suites\.default\.(agent\b[.:] ?)?", "", str(error))
        raise UsageError(f"{fault}; see `goldgate init --help`") from None


def _left_to_provide(agent: Agent) -> Iterator[str]:
    if agent.function and not agent.setup:
        yield f"If the agent needs packages, add a `setup` command for them to {SETTINGS_FILE}."
    if ci.is_local(agent) and not agent.program:
        yield f"Give the agent a `start` command in {SETTINGS_FILE}, or start it in the workflow."


def _completed(files: ProjectFiles, agent: Agent) -> Agent:
    """With the set-up or model that goes without saying."""
    if with_model := agent.with_model(discovery.DEFAULT_MODEL):
        return with_model
    if discovery.uses_node(agent):
        return replace(agent, setup=discovery.node_setup(files))
    return replace(agent, setup=discovery.python_setup(files)) if agent.function else agent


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


def _next_steps(to_check: list[str], branch: str) -> Iterator[str]:
    steps = [
        *to_check,
        "Commit these files, and try the cases here: goldgate run",
        "Give the workflow its one secret: gh secret set ANTHROPIC_API_KEY",
        f"Push, and merge to {branch}. That records the baseline.",
        f'Require the status check "goldgate" on {branch}, in the repository\'s Settings > Rules.',
    ]
    yield from ("", "Next:")
    yield from (f"  {number}. {step}" for number, step in enumerate(steps, 1))
