"""Edits to the settings that decide what is run and what blocks."""

from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from goldgate.changes.claims import matcher
from goldgate.config.settings import Agent, Settings, Suite
from goldgate.edits.differences import Difference, quoted
from goldgate.records.outcomes import EditKind


class Setting(NamedTuple):
    name: str  # dotted
    old: Any
    new: Any
    differences: list[Difference]


def shared_settings(old: Settings, new: Settings, cases: int) -> Iterator[Setting]:
    def values(name: str) -> list[Any]:
        return [reduce(getattr, name.split("."), side) for side in (old, new)]

    for name in ("gate.min_pass_rate", "judge.min_agreement"):
        was, now = values(name)
        yield _ordered(name, was, now, is_weaker=now < was)
    for name in ("gate.max_cost_usd", "gate.accept_own", "store.publish_answers"):
        was, now = values(name)
        yield _ordered(name, was, now, is_weaker=now > was)
    was, now = values("gate.golden_edits")
    yield _ordered("gate.golden_edits", was, now, is_weaker=now == "warn")
    was, now = old.gate.call_budget(cases), new.gate.call_budget(cases)
    yield _ordered("gate.max_agent_calls", was, now, is_weaker=now > was)
    for name in ("judge.cheap", "judge.strict"):
        was, now = values(name)
        yield _setting(name, was, now, "rewritten", f"is now {quoted(now)} (was {quoted(was)})")


def suite_settings(old: Suite, new: Suite, files: Collection[str]) -> Iterator[Setting]:
    """Names are relative to the suite's table."""
    yield Setting("ignore", old.ignore, new.ignore, list(_in_ignore(old.ignore, new.ignore)))
    yield Setting("watch", old.watch, new.watch, list(_in_watch(old, new)))
    yield Setting("scopes", old.scopes, new.scopes, list(_in_scopes(old, new, files)))
    for name in sorted(old.mcp.keys() | new.mcp.keys()):
        servers = old.mcp.get(name), new.mcp.get(name)
        was, now = (server and (server.command, server.url) for server in servers)
        if was and now:
            yield _setting(f"mcp.{name}", was, now, "rewritten", "names another server")
        elif was:
            yield _setting(f"mcp.{name}", was, now, "loosened", "is no longer watched")
        else:
            yield _setting(f"mcp.{name}", was, now, "tightened", "is now watched")
    yield from _of_agent(old.agent, new.agent)


def _of_agent(old: Agent, new: Agent) -> Iterator[Setting]:
    """What decides which server is asked. An address may hold a credential, so none is quoted."""
    if new.kind != "http":
        return
    yield _ordered("agent.serves_head", old.serves_head, new.serves_head, is_weaker=new.serves_head)
    yield _setting("agent.url", old.url, new.url, "rewritten", "now sends the cases elsewhere")
    words = "now names another server as the base" if new.base_url else "was removed"
    yield _setting("agent.base_url", old.base_url, new.base_url, "rewritten", words)
    if old.start and not new.start:
        words = "was removed, so the server may be running other code"
        yield _setting("agent.start", old.start, None, "loosened", words)


def _setting(name: str, was: Any, now: Any, kind: EditKind, words: str) -> Setting:
    return Setting(name, was, now, [] if was == now else [Difference(kind, words)])


def _ordered(name: str, was: Any, now: Any, *, is_weaker: bool) -> Setting:
    words = f"is now {quoted(now)} (was {quoted(was)})"
    return _setting(name, was, now, "loosened" if is_weaker else "tightened", words)


def _in_ignore(old: Sequence[str], new: Sequence[str]) -> Iterator[Difference]:
    yield from (Difference("loosened", f"now ignores {p}") for p in _beyond(new, old))
    yield from (Difference("tightened", f"no longer ignores {p}") for p in _beyond(old, new))


def _in_watch(old: Suite, new: Suite) -> Iterator[Difference]:
    for patterns in _beyond(old.watch, new.watch):
        yield Difference("loosened", f"no longer watches {patterns}")
    for patterns in _beyond(new.watch, old.watch):
        yield Difference("tightened", f"now watches {patterns}")
    if new.watch and not old.watch and new.agent.kind in ("http", "command"):
        yield Difference("loosened", "no longer takes in source files for lying beside a prompt")


def _beyond(patterns: Sequence[str], others: Sequence[str]) -> list[str]:
    """Words for what `patterns` may match and `others` do not."""
    exceptions = [[p for p in side if p.startswith("!")] for side in (patterns, others)]
    found = [quoted(p[1:]) for p in exceptions[1] if p not in exceptions[0]]
    for pattern in patterns:
        folders = (other[:-2] for other in others if other.endswith("/**"))
        if not (pattern in others or pattern.startswith(("!", *folders))):
            found.append(quoted(pattern))
    # An exception undoes only the patterns before it, so their order has a meaning.
    for exception in sorted(set(exceptions[1]) & set(exceptions[0])):
        later = (set(side[side.index(exception) :]) for side in (patterns, others))
        if set.difference(*later):
            found.append(quoted(exception[1:]))
    return found


def _in_scopes(old: Suite, new: Suite, files: Collection[str]) -> Iterator[Difference]:
    for pattern in sorted(old.scopes.keys() | new.scopes.keys()):
        was, now = set(old.scopes.get(pattern, ())), set(new.scopes.get(pattern, ()))
        change = f"a change to {quoted(pattern)}"
        if not was:
            yield Difference("loosened", f"{change} now runs only the cases tagged {_tags(now)}")
        elif now or any(map(matcher(new.scopes), filter(matcher([pattern]), files))):
            if was - now:
                yield Difference("loosened", f"{change} no longer runs {_tags(was - now)}")
            if now - was:
                yield Difference("tightened", f"{change} now also runs {_tags(now - was)}")
        else:
            yield Difference("tightened", f"{change} now runs the whole suite")


def _tags(tags: set[str]) -> str:
    return ", ".join(map(quoted, sorted(tags)))
