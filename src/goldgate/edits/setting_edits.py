"""Edits to the settings that decide what is run and what blocks."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from goldgate.changes.detectors.paths import matcher
from goldgate.checks.quoting import quoted
from goldgate.config.settings import DEFAULT_DROP, Settings, Suite
from goldgate.edits.differences import Difference

Rule = Callable[[Any, Any], Difference | None]  # given a setting's old value and its new one


class SettingChange(NamedTuple):
    """A setting's two values, and how they differ; `differences` is empty if they do not."""

    name: str  # dotted
    old: Any
    new: Any
    differences: list[Difference]


def shared_settings(old: Settings, new: Settings, cases: int) -> Iterator[SettingChange]:
    """Yield the changes outside `[suites]`. The count of `cases` sets the default call budget."""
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
        yield SettingChange(f"prices.{model}", before, after, differences)


def suite_settings(old: Suite, new: Suite, files: Collection[str]) -> Iterator[SettingChange]:
    """Yield the changes to one suite, named relative to its table. `files` are head's paths."""
    compared = {
        "ignore": _in_ignore(old.ignore, new.ignore),
        "watch": _in_watch(old, new),
        "scopes": _in_scopes(old, new, files),
    }
    for name, differences in compared.items():
        yield SettingChange(name, getattr(old, name), getattr(new, name), list(differences))
    for setting in _of_table("suite", old, new, but=(*compared, "mcp", "agent")):
        yield setting._replace(name=setting.name.removeprefix("suite."))
    yield from _of_servers(old, new)
    yield from _of_table("agent", old.agent, new.agent, but=new.agent.evaluated)


def _of_table(
    table: str, old: Struct, new: Struct, but: Collection[str] = ()
) -> Iterator[SettingChange]:
    """Yield the changed fields of a table, `but` some. One with no rule needs acceptance."""
    for each in msgspec.structs.fields(new):
        name, unset = f"{table}.{each.name}", None if each.required else each.default
        was, now = getattr(old, each.name, unset), getattr(new, each.name)
        rule = RULES.get(name, _NO_RULE)
        if rule and each.name not in but and was != now and (difference := rule(was, now)):
            yield SettingChange(name, was, now, [difference])


def _of_servers(old: Suite, new: Suite) -> Iterator[SettingChange]:
    for name in sorted(old.mcp.keys() | new.mcp.keys()):
        servers = old.mcp.get(name), new.mcp.get(name)
        was, now = (server and (server.command, server.url) for server in servers)
        if was and now:
            difference = Difference("rewritten", "names another server")
        elif was:
            difference = Difference("loosened", "is no longer watched")
        else:
            difference = Difference("tightened", "is now watched")
        yield SettingChange(f"mcp.{name}", was, now, [] if was == now else [difference])


def _in_ignore(old: Sequence[str], new: Sequence[str]) -> Iterator[Difference]:
    yield from (Difference("loosened", f"now ignores {p}") for p in _only_in(new, old))
    yield from (Difference("tightened", f"no longer ignores {p}") for p in _only_in(old, new))


def _in_watch(old: Suite, new: Suite) -> Iterator[Difference]:
    for patterns in _only_in(old.watch, new.watch):
        yield Difference("loosened", f"no longer watches {patterns}")
    for patterns in _only_in(new.watch, old.watch):
        yield Difference("tightened", f"now watches {patterns}")
    if new.watch and not old.watch and not new.agent.runs_any_revision:
        yield Difference("loosened", "no longer takes in every file but docs and tests")


def _only_in(patterns: Sequence[str], others: Sequence[str]) -> list[str]:
    """Return, quoted, the patterns for files that `patterns` may match and `others` do not."""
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
    """Yield how `scopes` changed. Confining a file to fewer tags loosens the suite."""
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


# The rules


def _ordered(is_weaker: Callable[[Any, Any], bool]) -> Rule:
    """Return a rule by which a change loosens if `is_weaker(old, new)`, and else tightens."""
    return lambda was, now: Difference(
        "loosened" if is_weaker(was, now) else "tightened", _values(was, now)
    )


def _rewritten(words: str = "") -> Rule:
    """Return a rule by which any change rewrites. Give `words` if the value may be secret."""
    return lambda was, now: Difference("rewritten", words or _values(was, now))


def _values(was: Any, now: Any) -> str:
    return f"is now {quoted(now)} (was {quoted(was)})"


def _base_url(_: Any, now: Any) -> Difference:
    return Difference("rewritten", "now names another server as the base" if now else "was removed")


def _start(_: Any, now: Any) -> Difference | None:
    words = "was removed, so the server may be running other code"
    return None if now else Difference("loosened", words)


def _relays_less(was: bool | tuple[str, ...], now: bool | tuple[str, ...]) -> bool:
    """Return whether `relay` was turned off, or lost one of its variables."""
    before, after = (set(each) if isinstance(each, tuple) else set() for each in (was, now))
    return not now or bool(before - after)


def _limits(default: float) -> Rule:
    """Return the rule for a table of upper limits. `default` applies to a name that it lacks."""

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


_LOWER_IS_LOOSER = _ordered(lambda was, now: now < was)
_HIGHER_IS_LOOSER = _ordered(lambda was, now: now > was)
_COMPARED_ELSEWHERE = None  # `golden` compares the content that it names
_NO_RULE = _rewritten("changed")

# How a change to each setting is classed. A rule that returns None lets it pass.
RULES: dict[str, Rule | None] = {
    "gate.mode": _ordered(lambda _, now: now == "advise"),
    "gate.trials": _LOWER_IS_LOOSER,
    "gate.min_pass_rate": _LOWER_IS_LOOSER,
    "gate.golden_edits": _ordered(lambda _, now: now == "warn"),
    "gate.accept_own": _HIGHER_IS_LOOSER,
    "gate.max_cost_usd": _HIGHER_IS_LOOSER,
    "gate.max_agent_calls": _HIGHER_IS_LOOSER,
    "gate.max_drop": _limits(DEFAULT_DROP),
    "gate.max_growth": _limits(math.inf),
    "judge.cheap": _rewritten(),
    "judge.strict": _rewritten(),
    "judge.base_url": _rewritten("now sends the answers to another server"),
    "judge.api_key": _rewritten("now names another key"),
    "judge.prompt": _COMPARED_ELSEWHERE,
    "judge.labels": _COMPARED_ELSEWHERE,
    "judge.min_agreement": _LOWER_IS_LOOSER,
    "judge.timeout": lambda *_: None,  # a judge that runs out of time passes nothing
    "judge.batch_timeout": lambda *_: None,
    "store.publish_answers": _HIGHER_IS_LOOSER,
    "suite.cases": _COMPARED_ELSEWHERE,
    "suite.checks": _COMPARED_ELSEWHERE,
    "agent.before": _rewritten(),
    "agent.after": _rewritten(),
    "agent.relay": _ordered(_relays_less),
    "agent.vary": _ordered(lambda was, now: bool({*now} - {*was})),
    "agent.cache": lambda *_: None,  # it changes the bill, and no answer
    "agent.url": _rewritten("now sends the cases elsewhere"),
    "agent.base_url": _base_url,
    "agent.start": _start,
    "agent.serves_head": _HIGHER_IS_LOOSER,
    "agent.api": _rewritten(),
    "agent.body": _rewritten("now sends the cases in another form"),
    "agent.reply": _rewritten(),
}
