"""The action's inputs, as a runner or a user's own step passes them."""

import os
import posixpath
from dataclasses import dataclass, field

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

    def parallelism(self) -> int | None:
        if not self.concurrency:
            return None
        if not self.concurrency.isdecimal() or not int(self.concurrency):
            raise UsageError(f"concurrency: expected a number above 0, not {self.concurrency!r}")
        return int(self.concurrency)


def read_inputs() -> Inputs:
    for name, variable in _EXPORTED.items():
        # A secret that the job may not read arrives as an empty string.
        if value := _input(name):
            os.environ[variable] = value
    return Inputs(
        _input("github-token") or os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN"),
        posixpath.normpath(_input("config") or SETTINGS_FILE),
        *map(_input, ("concurrency", "shard", "junit", "json")),
    )


def _input(name: str) -> str:
    # A runner keeps a name's hyphens; a shell needs underscores.
    variable = f"INPUT_{name.upper()}"
    return (os.environ.get(variable) or os.environ.get(variable.replace("-", "_"), "")).strip()
