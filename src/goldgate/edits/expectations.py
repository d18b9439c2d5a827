"""How two expectations differ in meaning.

An expectation is a set of demands. One that no new demand implies is lost, which loosens the case;
a new one that no old demand implies tightens it.
"""

import json
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from goldgate.checks.matching import MISSING, fold, is_same, is_subsequence, is_subset, mismatches
from goldgate.edits import schemas
from goldgate.edits.differences import Difference, quoted, reworded
from goldgate.records.cases import Expectation, ExpectedCall
from goldgate.records.outcomes import EditKind


class Demand(NamedTuple):
    field: str
    value: Any


def differences(old: Expectation, new: Expectation) -> list[Difference]:
    if old.key == new.key:
        return []
    return [*_in_demands(_demands(old), _demands(new)), *_in_limit(old, new), *_in_rubric(old, new)]


def _demands(expectation: Expectation) -> list[Demand]:
    listed = ("must_not_call", "must_include", "must_not_include", "must_match", "custom")
    demands = [Demand(field, value) for field in listed for value in getattr(expectation, field)]
    for call in expectation.must_call:
        never = Demand("must_not_call", ExpectedCall(call.name, call.args))
        demands.append(never if call.times == 0 else Demand("must_call", call))
    if expectation.call_order:
        demands.append(Demand("call_order", expectation.call_order))
    if expectation.json_schema is not None:
        demands.append(Demand("json_schema", expectation.json_schema))
    sources = expectation.must_cite
    cited: Sequence[str | bool] = sources if isinstance(sources, tuple) else [sources]
    return demands + [Demand("must_cite", source) for source in cited]


def _implies(strong: Demand, weak: Demand) -> bool:
    test = _IMPLIES.get((strong.field, weak.field))
    return test is not None and test(strong.value, weak.value)


def _call_implies(strong: ExpectedCall, weak: ExpectedCall) -> bool:
    if weak.times is None:
        return strong.name == weak.name and is_subset(weak.args, strong.args)
    # With narrower arguments, the calls that they leave out are no longer counted.
    return (strong.name, strong.times) == (weak.name, weak.times) and is_same(
        weak.args, strong.args
    )


def _contains(strong: str | bool, weak: str | bool) -> bool:
    if isinstance(strong, bool) or isinstance(weak, bool):
        return strong is weak
    return fold(weak) in fold(strong)


_IMPLIES: dict[tuple[str, str], Callable[[Any, Any], bool]] = {
    ("must_call", "must_call"): _call_implies,
    ("must_not_call", "must_not_call"): lambda a, b: a.name == b.name and is_subset(a.args, b.args),
    ("call_order", "call_order"): lambda a, b: is_subsequence(b, a),
    ("call_order", "must_call"): lambda a, b: b.name in a and not b.args and b.times is None,
    ("must_include", "must_include"): _contains,
    ("must_not_include", "must_not_include"): lambda a, b: _contains(b, a),
    ("must_cite", "must_cite"): _contains,
    ("must_match", "must_match"): is_same,
    ("custom", "custom"): is_same,
    ("json_schema", "json_schema"): schemas.implies,
}


def _in_demands(old: list[Demand], new: list[Demand]) -> Iterator[Difference]:
    def kind(demand: Demand, others: list[Demand], unless_implied: EditKind) -> EditKind | None:
        return None if any(_implies(other, demand) for other in others) else unless_implied

    gone, come = _without(old, new), _without(new, old)
    for before in gone:
        lost = kind(before, new, "loosened")
        if successors := [each for each in come if _subject(each) == _subject(before)]:
            come = [each for each in come if each is not successors[0]]
            edit = lost or kind(successors[0], old, "tightened")
            yield from (Difference(edit, words) for words in _altered(before, successors[0]))
        else:
            yield Difference(lost, f"no longer {_words(before)}")
    for after in come:
        yield Difference(kind(after, old, "tightened"), f"now {_words(after)}")


def _without(demands: list[Demand], others: list[Demand]) -> list[Demand]:
    return [a for a in demands if not any(_implies(a, b) and _implies(b, a) for b in others)]


def _subject(demand: Demand) -> object:
    """Equal for two demands of which one is best told as an alteration of the other."""
    if isinstance(demand.value, ExpectedCall):
        return demand.field, demand.value.name
    return demand.field if demand.field == "json_schema" else demand


def _words(demand: Demand) -> str:
    field, value = demand
    if isinstance(value, ExpectedCall):
        verb = "requires" if field == "must_call" else "forbids"
        args = f" with {quoted(value.args)}" if value.args else ""
        times = f" {_times(value.times)}" if value.times else ""
        return f"{verb} calling {quoted(value.name)}{args}{times}"
    if field == "call_order":
        return f"requires the order {', '.join(map(quoted, value))}"
    if field == "json_schema":
        return "requires JSON that fits a schema"
    if field == "must_cite":
        return f"requires citing {'a source' if value is True else quoted(value)}"
    verbs = {"must_not_include": "forbids", "must_match": "requires the pattern", "custom": "runs"}
    return f"{verbs.get(field, 'requires')} {quoted(value)}"


def _altered(before: Demand, after: Demand) -> Iterator[str]:
    old, new = before.value, after.value
    if before.field == "json_schema":
        yield from (f"the schema {words}" for words in _in_data(old, new))
        return
    call = f"the {'required' if before.field == 'must_call' else 'forbidden'} call to"
    yield from (f"{call} {quoted(old.name)} {words}" for words in _in_data(old.args, new.args))
    if old.times != new.times:
        yield f"{call} {quoted(old.name)} is due {_times(new.times)} (was {_times(old.times)})"


def _in_data(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    def shown(value: Any) -> str:
        return quoted(json.dumps(value, ensure_ascii=False))

    differing = {path: (was, now) for path, was, now in mismatches(old, new)}
    differing |= {path: (was, now) for path, now, was in mismatches(new, old)}
    for path, (was, now) in differing.items():
        if now is MISSING:
            yield f"no longer has {quoted(path)} = {shown(was)}"
        else:
            earlier = "" if was is MISSING else f" (was {shown(was)})"
            yield f"now has {quoted(path)} = {shown(now)}{earlier}"


def _times(times: int | None) -> str:
    return {None: "at least once", 1: "exactly once"}.get(times, f"exactly {times} times")


def _in_limit(old: Expectation, new: Expectation) -> Iterator[Difference]:
    was, now = old.max_tool_calls, new.max_tool_calls
    if was != now:
        kind: EditKind = "loosened" if now > was else "tightened"
        yield Difference(kind, f"the limit on tool calls is now {now} (was {was})")


def _in_rubric(old: Expectation, new: Expectation) -> Iterator[Difference]:
    before, after = ({_tidy(each) for each in side.criteria} for side in (old, new))
    gone, come = sorted(before - after), sorted(after - before)
    paired = min(len(gone), len(come))
    for was, now in zip(gone, come, strict=False):
        yield Difference("rewritten", reworded("a criterion", was, now))
    yield from (Difference("loosened", f"no longer judges {quoted(c)}") for c in gone[paired:])
    yield from (Difference("tightened", f"now also judges {quoted(c)}") for c in come[paired:])

    was, now = _tidy(old.reference or ""), _tidy(new.reference or "")
    if was and now and was != now:
        yield Difference("rewritten", reworded("the reference", was, now))
    elif was and not now:
        yield Difference("loosened", f"no longer has the reference {quoted(was)}")
    elif now and not was:
        # The judge reads the old criteria in its light, so it can excuse as well as demand.
        kind: EditKind = "rewritten" if before else "tightened"
        yield Difference(kind, f"now has the reference {quoted(now)}")


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
