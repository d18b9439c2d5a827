"""Pairing the cases of two revisions, and naming what happened to each."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from goldgate.checks.matching import is_same
from goldgate.checks.quoting import quoted
from goldgate.edits import expectations
from goldgate.edits.differences import Difference, details, gravest, reworded, switched
from goldgate.records.cases import Case, Stimulus
from goldgate.records.digest import digest
from goldgate.records.report import EditKind, GoldenEdit

EXPLAINED = ("id", "stimulus", "expectation", "tags", "meta", "draft", "line", "path", "critical")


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
    yield from expectations.differences(old.expectation, new.expectation)
    if old.expectation.custom and not is_same(old.meta, new.meta):
        yield Difference("rewritten", reworded("the meta of its custom check", old.meta, new.meta))
    for tag in sorted(set(old.tags) ^ set(new.tags)):
        yield switched(f"has the tag {quoted(tag)}", tag in new.tags)
    if old.critical != new.critical:
        yield switched("counts as critical", new.critical)
    yield from expectations.unexplained(old, new, EXPLAINED)


def _in_stimulus(old: Stimulus, new: Stimulus) -> Iterator[Difference]:
    for number, said in enumerate(zip_longest(old.turns or (), new.turns or ()), 1):
        yield from expectations.in_turn(number, _in_given("input", *said))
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
