"""The action's inputs, as a runner or a user's own step passes them."""

import posixpath
from dataclasses import dataclass, field

from goldgate.config.environment import Environment
from goldgate.config.settings import SETTINGS_FILE
from goldgate.records.errors import UsageError

# The model SDK and the settings' `${NAME}` read these from the environment.
_EXPORTED = {"anthropic-api-key": "ANTHROPIC_API_KEY", "agent-url": "AGENT_URL"}


@dataclass(frozen=True)
class Inputs:
    github_token: str | None = field(repr=False)
    config: str
    concurrency: str
    shard: str
    junit: str
    json: str
    html: str
    environment: Environment  # the job's, with the inputs that are read as variables

    def parallelism(self) -> int | None:
        if not self.concurrency:
            return None
        if not self.concurrency.isdecimal() or not int(self.concurrency):
            raise UsageError(f"concurrency: expected a number above 0, not {self.concurrency!r}")
        return int(self.concurrency)


def read_inputs(environment: Environment) -> Inputs:
    def given(name: str) -> str:
        # A runner keeps a name's hyphens; a shell needs underscores.
        key = f"INPUT_{name.upper()}"
        return (environment.get(key) or environment.get(key.replace("-", "_"), "")).strip()

    # A secret that the job may not read arrives as an empty string.
    exported = {variable: given(name) for name, variable in _EXPORTED.items() if given(name)}
    return Inputs(
        given("github-token") or environment.get("GITHUB_TOKEN") or environment.get("GH_TOKEN"),
        posixpath.normpath(given("config") or SETTINGS_FILE),
        given("concurrency"),
        given("shard"),
        given("junit"),
        given("json"),
        given("html"),
        environment | exported,
    )
