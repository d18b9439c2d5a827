"""Pair the cases of two revisions, and say how each was loosened, tightened or rewritten."""

import unicodedata
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from goldgate.checks.matching import is_same
from goldgate.checks.quoting import quoted
from goldgate.edits.differences import Difference, details, most_serious, reworded, switched
from goldgate.records.cases import Case, Check, Expectation, Score, Stimulus
from goldgate.records.digest import digest
from goldgate.records.report import EditKind, GoldenEdit
from goldgate.suite.case_record import with_a_limit

# The fields that this module has a rule for. A change to any other rewrites the case.
_CASE_FIELDS = (
    "id", "stimulus", "expectation", "tags", "meta", "draft", "line", "path", "critical",
)  # fmt: skip

_EXPECTATION_FIELDS = ("checks", "rubric", "reference", "grounded", "turns", "scores")


def case_edits(
    base: Sequence[Case], head: Sequence[Case], suite: str, shared: Collection[Difference] = ()
) -> list[GoldenEdit]:
    """Return an edit for each case of a suite that was added, removed, renamed or changed.

    `shared` holds the differences in the suite's own checks. They show in every case, and are left
    out here so that they are reported once.
    """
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
            found = [] if _is_same_text(was, now) else [*_in_case(was, now)]
            found = [each for each in found if each not in shared]
            if kind := most_serious(found):
                kind = most_serious(_in_stimulus(was.stimulus, now.stimulus)) or kind
                edits.append(edit(kind, was, now, details(found)))
        elif now := renames.get(was.id):
            del added[now.id]
            edits.append(edit("renamed", was, now, details(_in_case(was, now))))
        elif now := drafts.get(was.id):
            edits.append(edit("removed", was, now, ["is now a draft, so it no longer runs"]))
        else:
            edits.append(edit("removed", was, None, ["was deleted"]))
    return edits + [edit("added", None, now, []) for now in added.values()]


def shared_differences(old: Expectation, new: Expectation) -> Iterator[Difference]:
    """Yield the differences in the checks that a suite applies to all its cases."""
    # The suite's limit on tool calls replaces the default one, so that is what it is compared with.
    return _in_expectation(*(with_a_limit(side, Stimulus()) for side in (old, new)))


def _content(case: Case | None) -> object:
    """Return all of a case that bears on its result. An edit's digest is made from this."""
    if case is None or case.draft:
        return None
    meta = case.meta if case.expectation.custom else {}  # only a custom check can read the notes
    return case.id, case.stimulus.key, case.expectation.key, case.tags, meta, case.critical


def _renames(missing: list[Case], added: list[Case]) -> dict[str, Case]:
    """Return the added case that each missing id became: its equal, or one with its stimulus."""
    keys: list[Callable[[Case], object]] = [
        lambda case: (case.stimulus.key, case.expectation.key),
        lambda case: case.stimulus.key,
    ]
    renames: dict[str, Case] = {}
    for key_of in keys if missing else []:
        taken = {case.id for case in renames.values()}
        free: dict[object, deque[Case]] = defaultdict(deque)
        for case in added:
            if case.id not in taken:
                free[key_of(case)].append(case)
        for case in missing:
            if case.id not in renames and (alike := free[key_of(case)]):
                renames[case.id] = alike.popleft()
    return renames


def _is_same_text(old: Case, new: Case) -> bool:
    """Return whether two cases were read from the same text, without computing digests."""
    # Such cases share their parts.
    is_shared = old.stimulus is new.stimulus and old.expectation is new.expectation
    return is_shared and replace(old, line=new.line, path=new.path) == new


# The differences in each part of a case


def _in_case(old: Case, new: Case) -> Iterator[Difference]:
    yield from _in_stimulus(old.stimulus, new.stimulus)
    yield from _in_expectation(old.expectation, new.expectation)
    if old.expectation.custom and not is_same(old.meta, new.meta):
        yield Difference("rewritten", reworded("the meta of its custom check", old.meta, new.meta))
    for tag in sorted(set(old.tags) ^ set(new.tags)):
        yield switched(f"has the tag {quoted(tag)}", tag in new.tags)
    if old.critical != new.critical:
        yield switched("counts as critical", new.critical)
    yield from _in_other_fields(old, new, _CASE_FIELDS)


def _in_stimulus(old: Stimulus, new: Stimulus) -> Iterator[Difference]:
    for number, turns in enumerate(zip_longest(old.turns or (), new.turns or ()), 1):
        yield from _in_turn(number, _in_stimulus_field("input", *turns))
    for field in Stimulus.__struct_fields__:
        if field != "turns":
            yield from _in_stimulus_field(field, getattr(old, field), getattr(new, field))


def _in_stimulus_field(field: str, old: Any, new: Any) -> Iterator[Difference]:
    was, now = to_builtins(old), to_builtins(new)
    if is_same(was, now):
        return
    if was is None:
        yield Difference("rewritten", f"now gives the {field} {quoted(now)}")
    elif now is None:
        yield Difference("rewritten", f"no longer gives the {field} {quoted(was)}")
    else:
        yield Difference("rewritten", reworded(f"the {field}", was, now))


def _in_expectation(old: Expectation, new: Expectation) -> Iterator[Difference]:
    if old.key == new.key:
        return
    yield from _in_checks(old.checks, new.checks)
    yield from _in_rubric(old, new)
    yield from _in_scores(old.scores, new.scores)
    if old.grounded != new.grounded:
        yield switched("requires every claim to be grounded", new.grounded)
    for number, pair in enumerate(zip_longest(old.turns, new.turns, fillvalue=Expectation()), 1):
        yield from _in_turn(number, _in_expectation(*pair))
    yield from _in_other_fields(old, new, _EXPECTATION_FIELDS)


def _in_turn(number: int, found: Iterable[Difference]) -> Iterator[Difference]:
    return (Difference(kind, f"turn {number}: {words}") for kind, words in found)


def _in_other_fields(old: Struct, new: Struct, with_rules: Sequence[str]) -> Iterator[Difference]:
    """Yield a difference for each changed field that has no rule, so that none goes unnoticed."""
    for name in new.__struct_fields__:
        if name not in with_rules and digest(getattr(old, name)) != digest(getattr(new, name)):
            yield Difference("rewritten", f"{quoted(name)} changed")


def _in_checks(old: Sequence[Check], new: Sequence[Check]) -> Iterator[Difference]:
    """Yield the differences between two lists of checks, by what each check implies.

    An old check that no new one implies is lost. That loosens the case, or rewrites it if another
    check of the same key, and not just a weaker one, takes its place. A new check that no old one
    implies tightens the case.
    """

    def unless_implied(check: Check, others: Sequence[Check], kind: EditKind) -> EditKind | None:
        return None if any(other.implies(check) for other in others) else kind

    unpaired = added = _without(new, old)
    for before in _without(old, new):
        is_replaced = any(each.key == before.key and not before.implies(each) for each in added)
        lost = unless_implied(before, new, "rewritten" if is_replaced else "loosened")
        after = next((each for each in unpaired if each.topic == before.topic), None)
        if after is None:
            yield Difference(lost, f"no longer {before.words()}")
            continue
        unpaired = [each for each in unpaired if each is not after]
        kind = lost or unless_implied(after, old, "tightened")
        for words in list(before.altered_to(after)) or [f"{quoted(before.key)} changed"]:
            yield Difference(kind, words)
    for after in unpaired:
        yield Difference(unless_implied(after, old, "tightened"), f"now {after.words()}")


def _without(checks: Sequence[Check], others: Sequence[Check]) -> list[Check]:
    """Return the checks to which none of `others` is equivalent."""
    return [a for a in checks if not any(a.implies(b) and b.implies(a) for b in others)]


def _in_rubric(old: Expectation, new: Expectation) -> Iterator[Difference]:
    before, after = ({_tidy(each) for each in side.own_criteria} for side in (old, new))
    removed, added = sorted(before - after), sorted(after - before)
    paired = min(len(removed), len(added))
    for was, now in zip(removed, added, strict=False):
        yield Difference("rewritten", reworded("a criterion", was, now))
    yield from (Difference("loosened", f"no longer judges {quoted(c)}") for c in removed[paired:])
    yield from (Difference("tightened", f"now also judges {quoted(c)}") for c in added[paired:])

    was, now = _tidy(old.reference or ""), _tidy(new.reference or "")
    if was and now and was != now:
        yield Difference("rewritten", reworded("the reference", was, now))
    elif was and not now:
        yield Difference("loosened", f"no longer has the reference {quoted(was)}")
    elif now and not was:
        # The judge reads the old criteria with the reference, which may make them easier to meet.
        kind: EditKind = "rewritten" if before or old.rated else "tightened"
        yield Difference(kind, f"now has the reference {quoted(now)}")


def _in_scores(old: Sequence[Score], new: Sequence[Score]) -> Iterator[Difference]:
    """Yield the scores that were added, removed or changed."""
    # A score is no stricter for one more text to retrieve, so any change to one rewrites it.
    before, after = ({score.name: _tidy(score.words) for score in side} for side in (old, new))
    for name in sorted(before | after):
        was, now = before.get(name), after.get(name)
        if not (was and now):
            yield switched(f"has the score {quoted(name)}", is_on=bool(now))
        elif was != now:
            yield Difference("rewritten", reworded(f"the score {quoted(name)}", was, now))


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
