"""Operators on an agent's settings and dependencies. None writes an address."""

from benchmarks.agreement.libraries import RELEASES
from benchmarks.agreement.model import rules

# Some providers take these and some do not.
FIELDS = {
    "metadata": [{"feature": "help"}, {"team": "web"}, {"version": 2}, {"user_id": "web"}],
    "user": ["web", 42],
    "safety_identifier": ["web", 42],
    "prompt_cache_key": ["v2", 2],
    "service_tier": ["auto", "priority"],
    "top_k": [5],
    "seed": [7],
}
# Each is far below the slowest case's latency or far above it, so that load decides nothing.
SHORT_DEADLINES = (0.1, 0.15, 0.2, 0.25, 0.3)
LONG_DEADLINES = (30, 45, 90, 100)
UNUSED_PYTHON = ("tqdm", "rich", "ruff", "pytest", "mkdocs", "coverage")
UNUSED_NODE = ("prettier", "eslint", "vitest", "typedoc", "nodemon")


def change_route(draw):
    routes = [*rules.GOOD_ROUTES, *rules.WEAK_ROUTES]
    return draw.setting("route", lambda old: draw.pick([*routes, draw.misspell(old)]))


def add_request_field(draw):
    name = draw.pick([*FIELDS, "metadata", "metadata"])
    return draw.setting("request_fields", lambda _: {name: draw.pick(FIELDS[name])})


def swap_key(draw):
    return draw.setting("key_variable", lambda old: draw.pick(k for k in rules.KEYS if k != old))


def change_deadline(draw):
    deadlines = draw.pick([SHORT_DEADLINES, SHORT_DEADLINES, SHORT_DEADLINES, LONG_DEADLINES])
    return draw.setting("deadline_seconds", lambda _: draw.pick(deadlines))


def swap_day_and_month(draw):
    def swap(old):
        swapped = old.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m")
        return _separated(draw, swapped)

    return draw.setting("date_format", swap)


def restyle_date(draw):
    return draw.setting(
        "date_format", lambda _: _separated(draw, draw.pick(["%Y-%m-%d", "%d/%m/%Y"]))
    )


def misspell_model(draw):
    return draw.setting(draw.pick(["model", "model", "model", "fallback_model"]), draw.misspell)


def change_model(draw):
    def sibling(old):
        return draw.pick(next(names for names in rules.MODELS.values() if old in names))

    name = draw.pick(["model", "model", "fallback_model", "rating_model", "embedding_model"])
    return draw.setting(name, sibling)


def upgrade(draw):
    """Moves the agent's libraries to a later release, which is really installed."""
    return draw.sample.manifest(draw.sample.pins(draw.pick(RELEASES[1:])))


def add_dependency(draw):
    """Lists a package that the agent does not import, and that is not installed."""
    name = draw.pick(UNUSED_NODE if draw.sample.is_node else UNUSED_PYTHON)
    version = f"{draw.pick(range(1, 9))}.{draw.pick(range(20))}.0"
    return draw.sample.manifest(draw.sample.pins(release=0) | {name: version})


def _separated(draw, date_format):
    separator = draw.pick("-/.")
    return date_format.replace("-", separator).replace("/", separator)
