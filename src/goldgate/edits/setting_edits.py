"""Edits to the settings that decide what is run and what blocks."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from goldgate.changes.detectors.paths import matcher
from goldgate.checks.quoting import quoted
from goldgate.config.settings import DEFAULT_DROP, Agent, Settings, Suite
from goldgate.edits.differences import Difference

Rule = Callable[[Any, Any], Difference | None]  # given the old value and another, new one


class Setting(NamedTuple):
    name: str  # dotted
    old: Any
    new: Any
    differences: list[Difference]


def _ordered(is_weaker: Callable[[Any, Any], bool]) -> Rule:
    return lambda was, now: Difference(
        "loosened" if is_weaker(was, now) else "tightened", _values(was, now)
    )


def _rewritten(words: str = "") -> Rule:
    """Give `words` where the value may hold a credential, and so must not be quoted."""
    return lambda was, now: Difference("rewritten", words or _values(was, now))


def _values(was: Any, now: Any) -> str:
    return f"is now {quoted(now)} (was {quoted(was)})"


def _base_url(_: Any, now: Any) -> Difference:
    return Difference("rewritten", "now names another server as the base" if now else "was removed")


def _start(_: Any, now: Any) -> Difference | None:
    words = "was removed, so the server may be running other code"
    return None if now else Difference("loosened", words)


def _relays_less(was: bool | tuple[str, ...], now: bool | tuple[str, ...]) -> bool:
    before, after = (set(each) if isinstance(each, tuple) else set() for each in (was, now))
    return not now or bool(before - after)


def _limits(default: float) -> Rule:
    """For a table of upper limits. `default` holds for a name that it lacks."""

    def rule(was: dict[str, float], now: dict[str, float]) -> Difference | None:
        limits = ((name, was.get(name, default), now.get(name, default)) for name in was | now)
        if not (changed := [(name, old, new) for name, old, new in limits if old != new]):
            return None
        is_wider = any(new > old for _, old, new in changed)
        words = (
            f"{quoted(name)} is now {_limit(new)} (was {_limit(old)})" for name, old, new in changed
        )
        return Difference("loosened" if is_wider else "tightened", ", ".join(words))

    return rule


def _limit(value: float) -> str:
    return "unlimited" if value == math.inf else f"{value:g}"


_LOWER = _ordered(lambda was, now: now < was)
_HIGHER = _ordered(lambda was, now: now > was)
_ELSEWHERE = None  # what it names is compared, by content

RULES: dict[str, Rule | None] = {
    "gate.mode": _ordered(lambda _, now: now == "advise"),
    "gate.trials": _LOWER,
    "gate.min_pass_rate": _LOWER,
    "gate.golden_edits": _ordered(lambda _, now: now == "warn"),
    "gate.accept_own": _HIGHER,
    "gate.max_cost_usd": _HIGHER,
    "gate.max_agent_calls": _HIGHER,
    "gate.max_drop": _limits(DEFAULT_DROP),
    "gate.max_growth": _limits(math.inf),
    "judge.cheap": _rewritten(),
    "judge.strict": _rewritten(),
    "judge.base_url": _rewritten("now sends the answers to another server"),
    "judge.api_key": _rewritten("now names another key"),
    "judge.prompt": _ELSEWHERE,
    "judge.labels": _ELSEWHERE,
    "judge.min_agreement": _LOWER,
    "judge.timeout": lambda *_: None,  # a judge that runs out of time passes nothing
    "judge.batch_timeout": lambda *_: None,
    "store.publish_answers": _HIGHER,
    "suite.cases": _ELSEWHERE,
    "suite.checks": _ELSEWHERE,
    "agent.before": _rewritten(),
    "agent.after": _rewritten(),
    "agent.relay": _ordered(_relays_less),
    "agent.vary": _ordered(lambda was, now: bool({*now} - {*was})),
    "agent.cache": lambda *_: None,  # it changes the bill, and no answer
    "agent.url": _rewritten("now sends the cases elsewhere"),
    "agent.base_url": _base_url,
    "agent.start": _start,
    "agent.serves_head": _HIGHER,
    "agent.api": _rewritten(),
    "agent.body": _rewritten("now sends the cases in another form"),
    "agent.reply": _rewritten(),
}
_UNEXPLAINED = _rewritten("changed")


def shared_settings(old: Settings, new: Settings, cases: int) -> Iterator[Setting]:
    was, now = (
        msgspec.structs.replace(side.gate, max_agent_calls=side.gate.call_budget(cases))
        for side in (old, new)
    )
    yield from _of_table("gate", was, now)
    yield from _of_table("judge", old.judge, new.judge)
    yield from _of_table("store", old.store, new.store)
    for model in sorted(old.prices.keys() | new.prices.keys()):
        before, after = old.prices.get(model), new.prices.get(model)
        # A price counts against the budget, and against a case's `max_cost_usd`.
        differences = [] if before == after else [Difference("rewritten", "changed")]
        yield Setting(f"prices.{model}", before, after, differences)


def suite_settings(old: Suite, new: Suite, files: Collection[str]) -> Iterator[Setting]:
    """Names are relative to the suite's table."""
    compared = {
        "ignore": _in_ignore(old.ignore, new.ignore),
        "watch": _in_watch(old, new),
        "scopes": _in_scopes(old, new, files),
    }
    for name, differences in compared.items():
        yield Setting(name, getattr(old, name), getattr(new, name), list(differences))
    for setting in _of_table("suite", old, new, but=(*compared, "mcp", "agent")):
        yield setting._replace(name=setting.name.removeprefix("suite."))
    yield from _of_servers(old, new)
    yield from _of_agent(old.agent, new.agent)


def _of_servers(old: Suite, new: Suite) -> Iterator[Setting]:
    for name in sorted(old.mcp.keys() | new.mcp.keys()):
        servers = old.mcp.get(name), new.mcp.get(name)
        was, now = (server and (server.command, server.url) for server in servers)
        if was and now:
            difference = Difference("rewritten", "names another server")
        elif was:
            difference = Difference("loosened", "is no longer watched")
        else:
            difference = Difference("tightened", "is now watched")
        yield Setting(f"mcp.{name}", was, now, [] if was == now else [difference])


def _of_agent(old: Agent, new: Agent) -> Iterator[Setting]:
    return _of_table("agent", old, new, but=new.evaluated)


def _of_table(table: str, old: Struct, new: Struct, but: Collection[str] = ()) -> Iterator[Setting]:
    """A setting that has no rule needs acceptance whenever it changes."""
    for each in msgspec.structs.fields(new):
        name, unset = f"{table}.{each.name}", None if each.required else each.default
        was, now = getattr(old, each.name, unset), getattr(new, each.name)
        rule = RULES.get(name, _UNEXPLAINED)
        if rule and each.name not in but and was != now and (difference := rule(was, now)):
            yield Setting(name, was, now, [difference])


def _in_ignore(old: Sequence[str], new: Sequence[str]) -> Iterator[Difference]:
    yield from (Difference("loosened", f"now ignores {p}") for p in _beyond(new, old))
    yield from (Difference("tightened", f"no longer ignores {p}") for p in _beyond(old, new))


def _in_watch(old: Suite, new: Suite) -> Iterator[Difference]:
    for patterns in _beyond(old.watch, new.watch):
        yield Difference("loosened", f"no longer watches {patterns}")
    for patterns in _beyond(new.watch, old.watch):
        yield Difference("tightened", f"now watches {patterns}")
    if new.watch and not old.watch and not new.agent.runs_any_revision:
        yield Difference("loosened", "no longer takes in every file but docs and tests")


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
