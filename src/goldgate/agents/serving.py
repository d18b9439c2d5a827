"""Whether a server that goldgate did not start is serving the commit under test."""

import ipaddress
from collections.abc import Callable, Collection
from functools import cache
from urllib.parse import urlsplit

from goldgate.agents.urls import is_loopback
from goldgate.config import variables
from goldgate.config.environment import Environment
from goldgate.config.settings import Agent
from goldgate.records.answers import Answer
from goldgate.records.errors import ServiceDown
from goldgate.records.secrets import Redactor

_SHORTEST_SHA = 7
_DOCKER_BRIDGES = ipaddress.ip_network("172.16.0.0/12")


def is_commit(revision: str | None, commits: Collection[str]) -> bool:
    given = (revision or "").lower()
    return len(given) >= _SHORTEST_SHA and any(sha.startswith(given) for sha in commits)


def vetter(
    agent: Agent, commits: list[str], on_disk: bool, environment: Environment
) -> Callable[[Answer], None]:
    """A function that raises ServiceDown for an answer that may be of none of these commits."""
    why_not = cache(lambda given: why_not_serving(agent, given, commits, on_disk, environment))

    def vet(answer: Answer) -> None:
        if why := why_not(answer.revision):
            raise ServiceDown(why)

    return vet


def why_not_serving(
    agent: Agent, revision: str | None, commits: list[str], on_disk: bool, environment: Environment
) -> str | None:
    """`revision` is what an answer reported. Any of `commits` will do."""
    if agent.runs_any_revision or is_commit(revision, commits):
        return None
    if revision:
        served = Redactor().text(revision)[:40]
        return f"the agent serves `{served}`, not `{commits[0][:7]}`; deploy it and re-run"
    if not on_disk:
        return "this job did not start the agent from that commit; give the agent a `start` command"
    url = variables.expand(agent.address, variables.agent_environment(environment) | agent.env)
    if agent.is_deployed_first() or _inside_job(url, environment):
        return None
    return (
        "the agent's URL is outside this job and may serve old code; have it return its commit "
        "as `revision`, or set `serves_head = true` if it is deployed before the gate runs"
    )


def _inside_job(url: str, environment: Environment) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        is_gateway = ipaddress.ip_address(host) in _DOCKER_BRIDGES and host.endswith(".0.1")
        return is_loopback(url) or is_gateway
    except ValueError:
        is_service_container = "." not in host and "GITHUB_ACTIONS" in environment
        return is_loopback(url) or is_service_container
