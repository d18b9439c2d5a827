"""How two expectations differ in meaning.

A check that no new check implies is lost. That loosens the case, or rewrites it if another check of
its kind, and not just a weaker one, takes its place. A new check that no old one implies tightens.
"""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from msgspec import Struct

from goldgate.checks.quoting import quoted
from goldgate.edits.differences import Difference, reworded, switched
from goldgate.records.cases import Check, Expectation, Score, Stimulus
from goldgate.records.digest import digest
from goldgate.records.report import EditKind
from goldgate.suite.case_record import with_a_limit

EXPLAINED = ("checks", "rubric", "reference", "grounded", "turns", "scores")


def differences(old: Expectation, new: Expectation) -> Iterator[Difference]:
    if old.key == new.key:
        return
    yield from _in_checks(old.checks, new.checks)
    yield from _in_rubric(old, new)
    yield from _in_scores(old.scores, new.scores)
    if old.grounded != new.grounded:
        yield switched("requires every claim to be grounded", new.grounded)
    for number, pair in enumerate(zip_longest(old.turns, new.turns, fillvalue=Expectation()), 1):
        yield from in_turn(number, differences(*pair))
    yield from unexplained(old, new, EXPLAINED)


def in_shared(old: Expectation, new: Expectation) -> Iterator[Difference]:
    """For a suite's own checks. Its limit on tool calls takes the place of the default."""
    return differences(*(with_a_limit(side, Stimulus()) for side in (old, new)))


def in_turn(number: int, found: Iterable[Difference]) -> Iterator[Difference]:
    return (Difference(kind, f"turn {number}: {words}") for kind, words in found)


def unexplained(old: Struct, new: Struct, explained: Sequence[str]) -> Iterator[Difference]:
    """A field that has no rule of its own must not change unseen."""
    for name in new.__struct_fields__:
        if name not in explained and digest(getattr(old, name)) != digest(getattr(new, name)):
            yield Difference("rewritten", f"{quoted(name)} changed")


def _in_checks(old: Sequence[Check], new: Sequence[Check]) -> Iterator[Difference]:
    def kind(check: Check, others: Sequence[Check], unless_implied: EditKind) -> EditKind | None:
        return None if any(other.implies(check) for other in others) else unless_implied

    come = added = _without(new, old)
    for before in _without(old, new):
        is_replaced = any(each.key == before.key and not before.implies(each) for each in added)
        lost = kind(before, new, "rewritten" if is_replaced else "loosened")
        after = next((each for each in come if each.topic == before.topic), None)
        if after is None:
            yield Difference(lost, f"no longer {before.words()}")
            continue
        come = [each for each in come if each is not after]
        told = list(before.altered_to(after)) or [f"{quoted(before.key)} changed"]
        yield from (Difference(lost or kind(after, old, "tightened"), words) for words in told)
    for after in come:
        yield Difference(kind(after, old, "tightened"), f"now {after.words()}")


def _without(checks: Sequence[Check], others: Sequence[Check]) -> list[Check]:
    return [a for a in checks if not any(a.implies(b) and b.implies(a) for b in others)]


def _in_rubric(old: Expectation, new: Expectation) -> Iterator[Difference]:
    before, after = ({_tidy(each) for each in side.own_criteria} for side in (old, new))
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
        kind: EditKind = "rewritten" if before or old.rated else "tightened"
        yield Difference(kind, f"now has the reference {quoted(now)}")


def _in_scores(old: Sequence[Score], new: Sequence[Score]) -> Iterator[Difference]:
    """A score is no stricter for one more text to retrieve, so any change to one rewrites it."""
    before, after = ({score.name: _tidy(score.words) for score in side} for side in (old, new))
    for name in sorted(before | after):
        was, now = before.get(name), after.get(name)
        if not (was and now):
            yield switched(f"has the score {quoted(name)}", is_on=bool(now))
        elif was != now:
            yield Difference("rewritten", reworded(f"the score {quoted(name)}", was, now))


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
