"""The placeholder with which an agent can start, and replay, in a job that has no key."""

from collections.abc import Collection, Iterator, Mapping

from goldgate.records.secrets import is_secret_name
from goldgate.relay.routes import APIS, Routes
from goldgate.relay.surroundings import Surroundings

PLACEHOLDER = "goldgate-has-no-key"


def placeholders(around: Surroundings, routes: Routes, recorded: Collection[str]) -> dict[str, str]:
    """`recorded` names the keys that the calls in the recordings were made with.

    No other key is made up, since an agent may choose its provider by the keys that it finds.
    """
    names = set(filter(is_secret_name, recorded))
    if not names and not any(around.has(key) for api in APIS for key in api.keys):
        # GitHub passes a secret that a job may not read as an empty string.
        names = {api.keys[0] for api in APIS if api.keys[0] in around.environment}
    relayed = {route.variable for route in routes.relayed}
    for api in APIS:
        if relayed.isdisjoint((api.variable, *api.aliases)) or any(map(around.has, api.keys)):
            names -= set(api.keys)
    return dict.fromkeys((name for name in sorted(names) if not around.has(name)), PLACEHOLDER)


def credentials(*tables: Mapping[str, str]) -> Iterator[str]:
    """In a request's headers and query."""
    for table in tables:
        for name, value in table.items():
            if is_secret_name(name):
                yield value.removeprefix("Bearer ").strip()
