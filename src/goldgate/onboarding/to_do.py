"""What `init` leaves for the user to do."""

from collections.abc import Iterator
from importlib.util import find_spec

from goldgate.config.extras import install_command
from goldgate.config.settings import SETTINGS_FILE, Agent
from goldgate.llm import names
from goldgate.onboarding import ci
from goldgate.onboarding.needs import Needs


def left_to_provide(agent: Agent, needs: Needs) -> Iterator[str]:
    if agent.function and not agent.setup:
        yield f"If the agent needs packages, add a `setup` command for them to {SETTINGS_FILE}."
    if ci.is_loopback(agent.address) and not agent.program:
        yield f"Give the agent a `start` command in {SETTINGS_FILE}, or start it in the workflow."
    if (extra := names.split(needs.judge.cheap)[0].extra) and not find_spec(extra):
        yield f"To judge rubrics on this machine, add the judge's client: {install_command(extra)}"
    if needs.vendor and not needs.vendor.judge:
        yield "Rubrics are judged by Anthropic's models; `[judge]` can name your provider's."
    if needs.required:
        yield (
            f"The agent needs {', '.join(needs.required)}. Set each under `env` in "
            f"{SETTINGS_FILE}, or if it is secret, under `env:` in {ci.WORKFLOW}."
        )
    if needs.perhaps:
        yield (
            f"If the agent also needs {', '.join(needs.perhaps[:8])}, pass each under `env:` "
            f"in {ci.WORKFLOW}."
        )


def next_steps(to_do: list[str], needs: Needs, branch: str) -> Iterator[str]:
    steps = [
        *to_do,
        "Commit these files, and try the cases here: goldgate run",
        *(f"Give the workflow its secret: gh secret set {key}" for key in ci.secrets(needs)),
        f"Push, and merge to {branch}. That records the baseline.",
        f'Require the status check "goldgate" on {branch}, in the repository\'s Settings > Rules.',
    ]
    yield from ("", "Next:")
    yield from (f"  {number}. {step}" for number, step in enumerate(steps, 1))
