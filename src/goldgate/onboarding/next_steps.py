"""The steps that `init` lists as left to do.

They are worked out from the files as they stand, so each stays listed until it is done.
"""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from goldgate.config.extras import install_command
from goldgate.config.settings import SETTINGS_FILE, Agent, Suite
from goldgate.config.variables import INSTANCE
from goldgate.llm import names
from goldgate.onboarding.needs import Database, Needs
from goldgate.onboarding.project_files import ProjectFiles
from goldgate.onboarding.search.callables import Caveat
from goldgate.onboarding.search.discovery import DEFAULT_MODEL
from goldgate.onboarding.search.web_routes import unknown_keys
from goldgate.onboarding.starters import PLACEHOLDER, WORKFLOW, is_loopback, judge_key

_MOST_NAMED = 8
_DRAFT = re.compile(r'"draft"\s*:\s*true')
_SET_IN_ANY_JOB = re.compile(rf"{INSTANCE}|PORT|PATH|HOME|PWD|USER|CI|(GITHUB|RUNNER)_\w+")


def settings_step(
    agents: Sequence[Agent], caveats: Sequence[Caveat], database: Database | None
) -> list[str]:
    """Return lines on what the settings lack. `caveats` and `database` are the first agent's."""
    first = agents[0]
    lines = [c.sentence for c in caveats if not any(getattr(first, s, None) for s in c.settings)]
    lines += dict.fromkeys(line for agent in agents for line in _missing_settings(agent))
    if database and not database.is_provided_for(first):
        lines.append(database.advice)
    return [f"Finish {SETTINGS_FILE}:", *lines] if lines else []


def cases_step(files: ProjectFiles, suites: Sequence[Suite], needs: Needs) -> Iterator[str]:
    paths = dict.fromkeys(path for suite in suites for path in suite.cases)
    if drafts := [path for path in paths if _DRAFT.search(files.text(path))]:
        yield f'Finish the drafts in {", ".join(drafts)}, and drop their "draft": true.'
    yield "Commit, and try the cases here: goldgate run"
    if (extra := names.split(needs.judge.cheap)[0].extra) and not find_spec(extra):
        yield f"Rubrics need the judge's client: {install_command(extra)}"


def workflow_step(files: ProjectFiles, agents: Sequence[Agent], needs: Needs) -> Iterator[str]:
    workflow = files.text(WORKFLOW)
    keys = [*needs.model_key, *judge_key(needs)]
    commands = " && ".join(f"gh secret set {key}" for key in keys)
    yield f"Give the workflow its secret{'s' * (len(keys) > 1)}: {commands}"
    if needs.vendor and not needs.vendor.judge:
        yield "Anthropic's key is for judging rubrics; `[judge]` can name your provider's models."
    if others := [key for key in needs.keys if key not in keys]:
        yield f"It also passes on {', '.join(others)}, if you set such a secret."
    yield from _unset_variables(files.text(SETTINGS_FILE), workflow, agents, needs)
    if "@REF" in workflow:
        yield (
            f"In {WORKFLOW}, fill in the placeholder {PLACEHOLDER}: a GitHub repository "
            "that holds goldgate, and a commit of it."
        )


def merge_step(branch: str) -> list[str]:
    return [
        f"Merge to {branch}, which records the baseline. Then require the status check "
        '"goldgate" in Settings > Rules.'
    ]


def numbered(steps: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield the lines of the steps that have any, with a number before each step's first."""
    for number, (first, *rest) in enumerate(filter(None, steps), 1):
        yield f"  {number}. {first}"
        yield from (f"     {line}" for line in rest)


def _missing_settings(agent: Agent) -> Iterator[str]:
    """Yield a sentence for each thing that the user must still add to the agent's settings."""
    if unknown := [*unknown_keys(getattr(agent, "body", None))]:
        yield (
            f"In `body`, give a value for {', '.join(unknown)}. "
            "An id can be {{ session }} (per conversation) or {{ uuid }} (per message)."
        )
    if agent.stated_model == DEFAULT_MODEL:
        yield f"If you ship another model than {DEFAULT_MODEL}, name it in the settings."
    if agent.function and not agent.setup:
        yield "If the agent needs packages, add a `setup` command for them."
    if is_loopback(agent.address) and not agent.program:
        yield "Give the agent a `start` command, or start it in the workflow."


def _unset_variables(
    settings: str, workflow: str, agents: Sequence[Agent], needs: Needs
) -> Iterator[str]:
    """Yield sentences on the variables that neither the workflow nor an agent's `env` sets."""
    provided = set(re.findall(r"\w+", re.sub(r"(?m)(^|\s)#.*", "", workflow)))
    # `env = { KEY = "${KEY}" }` only passes a variable on.
    provided |= {k for agent in agents for k, v in agent.env.items() if f"${{{k}}}" not in v}

    def unset(wanted: Sequence[str]) -> list[str]:
        own = (name for name in dict.fromkeys(wanted) if not _SET_IN_ANY_JOB.fullmatch(name))
        return [name for name in own if name not in provided]

    without_comments = json.dumps(tomllib.loads(settings), default=str)
    used = re.findall(r"\$\{([A-Za-z_]\w*)\}", without_comments)
    if needed := unset([*used, *needs.required]):
        yield f"The agent needs {', '.join(needed)}, which the workflow does not set."
    if optional := [name for name in unset(needs.optional_secrets) if name not in needed]:
        listed = ", ".join(optional[:_MOST_NAMED])
        yield f"The project's example .env also lists {listed}; set only what the agent needs."
    if needed or optional:
        yield f"Set a variable under `env:` on the goldgate step of {WORKFLOW}."
