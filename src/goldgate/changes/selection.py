"""Which cases a set of changes can reach."""

from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import Struct

from goldgate.changes.detectors.paths import matcher
from goldgate.checks.calls import is_tool
from goldgate.config import fields
from goldgate.records.cases import Case
from goldgate.records.errors import UsageError
from goldgate.records.report import Change

SMOKE = "smoke"

Scopes = Mapping[str, tuple[str, ...]]
Called = Mapping[str, Collection[str]]  # by case id, the tools that it called on the base


class Selection(Struct, frozen=True):
    why: dict[str, str]  # the selected ids, each with its reason
    uncovered: tuple[str, ...] = ()  # a sentence for each change that no case tests


def select(
    cases: Sequence[Case],
    changes: Sequence[Change],
    scopes: Scopes,
    edited: Mapping[str, str],
    called: Callable[[], Called],
) -> Selection:
    """Return the cases to run for these changes, each with its reason.

    Every case runs unless `scopes` confines a changed prompt to some tags; nothing else narrows the
    run, since even a reworded tool can affect any case. Smoke cases always run, and so do the
    `edited` ones, given as ids with reasons. `called` is slow, and is used only if a tool changed.
    """
    reached: dict[str, str] = {}
    uncovered = []
    # The first reason found for a case is kept, so the widest come first.
    by_reason = {_reason(change): change for change in changes}
    scoped = {reason: _scoped_tags(change, scopes) for reason, change in by_reason.items()}
    for reason in sorted(scoped, key=lambda reason: bool(scoped[reason])):
        path, tags = by_reason[reason].path, scoped[reason]
        tagged = [case for case in cases if tags.intersection(case.tags)]
        if tags and not tagged:
            uncovered.append(f"No case covers `{path}`, so the whole suite runs.")
        if len(reached) < len(cases):
            reached = {case.id: reason for case in tagged or cases} | reached

    tools = sorted({change.name for change in changes if change.kind == "tool" and change.name})
    history = called() if tools else {}
    uncovered += [
        f"No case expects or has called the changed tool `{tool}`."
        for tool in tools
        if not any(_uses_tool(case, tool, history) for case in cases)
    ]

    smoke = {case.id: "smoke case" for case in cases if changes and SMOKE in case.tags}
    reasons = {**smoke, **reached, **edited}
    why = {case.id: reasons[case.id] for case in cases if case.id in reasons}
    return Selection(why, tuple(uncovered))


def check_scopes(cases: Sequence[Case], scopes: Scopes) -> None:
    """Raise UsageError if a scope names a tag that no case has."""
    # A misspelt tag would let a prompt change without its cases being run.
    known = sorted({tag for case in cases for tag in case.tags})
    for pattern, tags in scopes.items():
        for tag in tags:
            if tag not in known:
                advice = fields.advice(tag, known, "tag a case or drop the scope")
                raise UsageError(f'the scope of {pattern}: no case has the tag "{tag}"; {advice}')


def _reason(change: Change) -> str:
    """Return why a change makes a case run, as in "tool refund changed"."""
    if change.kind == "prompt":
        return f"{change.path} changed"
    if change.kind == "tool" and change.name:
        return f"tool {change.name} changed"
    subject = {"model": "the model", "tool": "a tool", "config": "the setup"}.get(change.kind)
    return f"{subject or 'code'} in {change.path} changed"


def _scoped_tags(change: Change, scopes: Scopes) -> set[str]:
    """Return the tags to which `scopes` confines a change; none if it is not confined."""
    if change.kind != "prompt":
        return set()
    patterns = [each for each in scopes if each == change.path or matcher([each])(change.path)]
    return {tag for pattern in patterns for tag in scopes[pattern]}


def _uses_tool(case: Case, tool: str, called: Called) -> bool:
    """Return whether the case expects the tool, has a result for it, or called it on the base."""
    named = (*case.expectation.tools, *(case.stimulus.tool_results or {}), *called.get(case.id, ()))
    return any(is_tool(tool, name) or is_tool(name, tool) for name in named)
