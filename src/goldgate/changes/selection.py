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
    uncovered: tuple[str, ...] = ()  # sentences


def select(
    cases: Sequence[Case],
    changes: Sequence[Change],
    scopes: Scopes,
    edited: Mapping[str, str],
    called: Callable[[], Called],
) -> Selection:
    """Only the user's `scopes` leave a case out: a reworded tool can draw any case to itself."""
    reached: dict[str, str] = {}
    uncovered = []
    # The first reason found for a case is kept, so the widest come first.
    reach = {_reason(change): (change.path, _scope(change, scopes)) for change in changes}
    for reason, (path, tags) in sorted(reach.items(), key=lambda item: bool(item[1][1])):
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
        if not any(_uses(case, tool, history) for case in cases)
    ]

    smoke = {case.id: "smoke case" for case in cases if changes and SMOKE in case.tags}
    reasons = {**smoke, **reached, **edited}
    why = {case.id: reasons[case.id] for case in cases if case.id in reasons}
    return Selection(why, tuple(uncovered))


def check_scopes(cases: Sequence[Case], scopes: Scopes) -> None:
    """A misspelt tag would let a prompt change without its cases being run."""
    known = sorted({tag for case in cases for tag in case.tags})
    for pattern, tags in scopes.items():
        for tag in tags:
            if tag not in known:
                advice = fields.advice(tag, known, "tag a case or drop the scope")
                raise UsageError(f'the scope of {pattern}: no case has the tag "{tag}"; {advice}')


def _reason(change: Change) -> str:
    if change.kind == "prompt":
        return f"{change.path} changed"
    if change.kind == "tool" and change.name:
        return f"tool {change.name} changed"
    subject = {"model": "the model", "tool": "a tool", "config": "the setup"}.get(change.kind)
    return f"{subject or 'code'} in {change.path} changed"


def _scope(change: Change, scopes: Scopes) -> set[str]:
    """The tags to which a change is confined; none if it is not."""
    if change.kind != "prompt":
        return set()
    patterns = [each for each in scopes if each == change.path or matcher([each])(change.path)]
    return {tag for pattern in patterns for tag in scopes[pattern]}


def _uses(case: Case, tool: str, called: Called) -> bool:
    named = (*case.expectation.tools, *(case.stimulus.tool_results or {}), *called.get(case.id, ()))
    return any(is_tool(tool, name) or is_tool(name, tool) for name in named)
