"""Which cases a set of changes can affect, and why."""

from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import Struct

from goldgate.changes.claims import matcher
from goldgate.changes.words import words_in
from goldgate.config import fields
from goldgate.records.cases import Case, as_text
from goldgate.records.errors import UsageError
from goldgate.records.outcomes import Change

SMOKE = "smoke"

Trajectory = tuple[str, ...]  # the names of the tools called, in order
Scopes = Mapping[str, tuple[str, ...]]


class Seen(Struct, frozen=True):
    """One trial."""

    trajectory: Trajectory
    passed: bool


History = Mapping[str, Sequence[Seen]]  # by case id


class Plan(Struct):
    why: dict[str, str]  # the selected ids, each with its reason
    aimed: frozenset[str]  # those that are expected to behave differently
    narrowed: bool  # the agent changed, but some cases are left out
    uncovered: list[str]  # sentences


def select(
    cases: Sequence[Case],
    changes: Sequence[Change],
    scopes: Scopes,
    edited: Mapping[str, str],
    seen: Callable[[], History],
    new_words: Collection[str] = (),
) -> Plan:
    """`changes` are the agent's. `seen` loads the baseline, and `new_words` picks sentinels."""
    tools = sorted({c.name for c in changes if c.kind == "tool" and c.name})
    history = seen() if tools else {}
    aimed: dict[str, str] = {}
    uncovered = []
    # The first reason found for a case is kept, so the widest come first.
    reach = {_reason(c): (c.path, _scope(c, scopes)) for c in changes if not _is_named_tool(c)}
    for reason, (path, tags) in sorted(reach.items(), key=lambda item: bool(item[1][1])):
        tagged = [case for case in cases if tags.intersection(case.tags)]
        if tags and not tagged:
            uncovered.append(f"No case covers `{path}`, so the whole suite runs.")
        if len(aimed) < len(cases):
            aimed = {case.id: reason for case in tagged or cases} | aimed
    for tool in tools:
        users = _users_of(tool, cases, history)
        if not users:
            uncovered.append(f"No case expects or has called the changed tool `{tool}`.")
        aimed = users | aimed
    if tools:
        aimed = _not_ruled_out(tools[0], cases, history) | aimed
    aimed |= edited

    others = [case for case in cases if case.id not in aimed] if changes else []
    guards = {case.id: "smoke case" for case in others if SMOKE in case.tags}
    if tools:
        guards |= _sentinels(tools[0], others, history, frozenset(new_words))
    reasons = guards | aimed
    why = {case.id: reasons[case.id] for case in cases if case.id in reasons}
    return Plan(why, frozenset(aimed), bool(changes) and len(why) < len(cases), uncovered)


def reason_to_widen(plan: Plan, before: History, now: History) -> str | None:
    """Why the rest of the suite must run too: a case that was not aimed at has changed its ways."""
    if not plan.narrowed:
        return None
    for case_id, trials in now.items():
        if case_id in plan.aimed or not trials:
            continue
        if not (earlier := before.get(case_id)):
            if _half([not trial.passed for trial in trials]):
                return f"widened: {case_id} fails and has no baseline"
        elif _half([all(t.trajectory != e.trajectory for e in earlier) for t in trials]):
            return f"widened: {case_id} calls other tools than on the base"
        elif _half([all(t.passed != e.passed for e in earlier) for t in trials]):
            return f"widened: {case_id} now {'fails' if earlier[0].passed else 'passes'}"
    return None


def check_scopes(cases: Sequence[Case], scopes: Scopes) -> None:
    """A misspelt tag would let a prompt change without its cases being run."""
    known = sorted({tag for case in cases for tag in case.tags})
    for pattern, tags in scopes.items():
        for tag in tags:
            if tag not in known:
                advice = fields.advice(tag, known, "tag a case or drop the scope")
                raise UsageError(f'the scope of {pattern}: no case has the tag "{tag}"; {advice}')


def _is_named_tool(change: Change) -> bool:
    return change.kind == "tool" and bool(change.name)


def _reason(change: Change) -> str:
    if change.kind == "prompt":
        return f"{change.path} changed"
    subject = {"model": "the model", "tool": "a tool", "config": "the setup"}.get(change.kind)
    return f"{subject or 'code'} in {change.path} changed"


def _scope(change: Change, scopes: Scopes) -> set[str]:
    """The tags to which a change is confined; none if it is not."""
    if change.kind != "prompt":
        return set()
    patterns = [each for each in scopes if each == change.path or matcher([each])(change.path)]
    return {tag for pattern in patterns for tag in scopes[pattern]}


def _users_of(tool: str, cases: Sequence[Case], history: History) -> dict[str, str]:
    users = {}
    for case in cases:
        if tool in case.expectation.tools or tool in (case.stimulus.tool_results or {}):
            users[case.id] = f"tool {tool} changed, and the case names it"
        elif any(tool in trial.trajectory for trial in history.get(case.id, ())):
            users[case.id] = f"tool {tool} changed, and the case called it on the base"
    return users


def _not_ruled_out(tool: str, cases: Sequence[Case], history: History) -> dict[str, str]:
    # An agent that never reports a call may well use tools without saying so.
    reports_calls = any(trial.trajectory for trials in history.values() for trial in trials)
    reason = f"tool {tool} changed, and no baseline shows what the case calls"
    return {case.id: reason for case in cases if not (reports_calls and history.get(case.id))}


def _sentinels(
    tool: str, cases: Sequence[Case], history: History, new_words: frozenset[str]
) -> dict[str, str]:
    """For each trajectory, the case that is likeliest to show calls being drawn away."""

    def merit(case: Case) -> tuple[bool, int, bool, bool]:
        trials = history[case.id]
        echoes = new_words.intersection(words_in(as_text(case.stimulus.question)))
        is_steady = len(set(trials)) == 1
        return any(t.passed for t in trials), len(echoes), is_steady, SMOKE in case.tags

    chosen: dict[Trajectory, str] = {}
    for case in sorted(cases, key=merit, reverse=True):
        for trial in history[case.id]:
            chosen.setdefault(trial.trajectory, case.id)
    return {
        case_id: f"tool {tool} changed; sentinel for calling {', '.join(calls) or 'nothing'}"
        for calls, case_id in chosen.items()
    }


def _half(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) >= len(flags)
