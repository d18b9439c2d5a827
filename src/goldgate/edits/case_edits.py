"""Pairing the cases of two revisions, and naming what happened to each."""

import unicodedata
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from goldgate.checks.matching import is_same
from goldgate.checks.quoting import quoted
from goldgate.edits.differences import Difference, details, gravest, reworded, switched
from goldgate.records.cases import Case, Check, Expectation, Score, Stimulus
from goldgate.records.digest import digest
from goldgate.records.report import EditKind, GoldenEdit
from goldgate.suite.case_record import with_a_limit

_CASE_FIELDS = (
    "id",
    "stimulus",
    "expectation",
    "tags",
    "meta",
    "draft",
    "line",
    "path",
    "critical",
)


def case_edits(
    base: Sequence[Case], head: Sequence[Case], suite: str, told: Collection[Difference] = ()
) -> list[GoldenEdit]:
    """`told` is left out: what changed in the suite's own checks, and so in every case."""
    old, new = ({case.id: case for case in side if not case.draft} for side in (base, head))
    drafts = {case.id: case for case in head if case.draft}
    added = {id_: case for id_, case in new.items() if id_ not in old}
    missing = [case for id_, case in old.items() if id_ not in new and id_ not in drafts]
    renames = _renames(missing, list(added.values()))

    def edit(
        kind: EditKind, was: Case | None, now: Case | None, words: Sequence[str]
    ) -> GoldenEdit:
        ids = [case.id for case in (was, now) if case]
        line, content = now.line if now else None, digest(_content(was), _content(now))
        new_id = ids[-1] if kind == "renamed" else None
        path = next(case.path for case in (now, was) if case)
        return GoldenEdit(ids[0], kind, suite, path, line, tuple(words), content, renamed_to=new_id)

    edits = []
    for was in old.values():
        if now := new.get(was.id):
            found = [] if _is_same_text(was, now) else [*_differences(was, now)]
            found = [each for each in found if each not in told]
            if kind := gravest(found):
                kind = gravest(_in_stimulus(was.stimulus, now.stimulus)) or kind
                edits.append(edit(kind, was, now, details(found)))
        elif now := renames.get(was.id):
            del added[now.id]
            edits.append(edit("renamed", was, now, details(_differences(was, now))))
        elif now := drafts.get(was.id):
            edits.append(edit("removed", was, now, ["is now a draft, so it no longer runs"]))
        else:
            edits.append(edit("removed", was, None, ["was deleted"]))
    return edits + [edit("added", None, now, []) for now in added.values()]


def _content(case: Case | None) -> object:
    if case is None or case.draft:
        return None
    return case.id, case.stimulus.key, case.expectation.key, case.tags, _meta(case), case.critical


def _meta(case: Case) -> dict[str, Any]:
    """Notes are part of the test where a custom check can read them."""
    return case.meta if case.expectation.custom else {}


def _renames(missing: list[Case], added: list[Case]) -> dict[str, Case]:
    """The new case for each old id: one that is the same, or else one that asks the same."""
    likenesses: list[Callable[[Case], object]] = [
        lambda case: (case.stimulus.key, case.expectation.key),
        lambda case: case.stimulus.key,
    ]
    renames: dict[str, Case] = {}
    for likeness in likenesses if missing else []:
        taken = {case.id for case in renames.values()}
        free: dict[object, deque[Case]] = defaultdict(deque)
        for case in added:
            if case.id not in taken:
                free[likeness(case)].append(case)
        for case in missing:
            if case.id not in renames and (alike := free[likeness(case)]):
                renames[case.id] = alike.popleft()
    return renames


def _is_same_text(old: Case, new: Case) -> bool:
    """Cases read from the same text share their parts, which spares the digests."""
    is_shared = old.stimulus is new.stimulus and old.expectation is new.expectation
    return is_shared and replace(old, line=new.line, path=new.path) == new


def _differences(old: Case, new: Case) -> Iterator[Difference]:
    yield from _in_stimulus(old.stimulus, new.stimulus)
    yield from differences(old.expectation, new.expectation)
    if old.expectation.custom and not is_same(old.meta, new.meta):
        yield Difference("rewritten", reworded("the meta of its custom check", old.meta, new.meta))
    for tag in sorted(set(old.tags) ^ set(new.tags)):
        yield switched(f"has the tag {quoted(tag)}", tag in new.tags)
    if old.critical != new.critical:
        yield switched("counts as critical", new.critical)
    yield from unexplained(old, new, _CASE_FIELDS)


def _in_stimulus(old: Stimulus, new: Stimulus) -> Iterator[Difference]:
    for number, said in enumerate(zip_longest(old.turns or (), new.turns or ()), 1):
        yield from in_turn(number, _in_given("input", *said))
    for field in Stimulus.__struct_fields__:
        if field != "turns":
            yield from _in_given(field, getattr(old, field), getattr(new, field))


def _in_given(field: str, old: Any, new: Any) -> Iterator[Difference]:
    was, now = to_builtins(old), to_builtins(new)
    if is_same(was, now):
        return
    if was is None:
        yield Difference("rewritten", f"now gives the {field} {quoted(now)}")
    elif now is None:
        yield Difference("rewritten", f"no longer gives the {field} {quoted(was)}")
    else:
        yield Difference("rewritten", reworded(f"the {field}", was, now))


# How two expectations differ in meaning.
#
# A check that no new check implies is lost. That loosens the case, or rewrites it if another
# check of its kind, and not just a weaker one, takes its place. A new check that no old one
# implies tightens.


_EXPECTATION_FIELDS = ("checks", "rubric", "reference", "grounded", "turns", "scores")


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
    yield from unexplained(old, new, _EXPECTATION_FIELDS)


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
