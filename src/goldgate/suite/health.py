"""One-line advice on a suite that is small, stale or misses tools. None changes a verdict."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime

from goldgate.checks.calls import is_tool
from goldgate.dialects.requests import read_request
from goldgate.records.cases import Case
from goldgate.records.digest import digest
from goldgate.records.errors import Quoting
from goldgate.records.trials import Run
from goldgate.store.database import Store, perfect_since, recorded_at

FEWEST_CASES = 20
PERFECT_DAYS = 30
STALE_DAYS = 30
_NAMED_TOOLS = 5
_CASES_READ = 20  # for the tools that their requests offer, which seldom differ by case


def health_notes(
    store: Store,
    suite: str,
    cases: Sequence[Case],
    tools: Collection[str],
    *,
    judge_key: str | None,
) -> list[str]:
    """Return the advice that applies to a suite.

    `tools` are the agent's, from `tools_seen`. `judge_key` is None where no case uses the judge.
    """
    cases = [case for case in cases if not case.draft]
    notes = [
        _few_cases_note(suite, len(cases)),
        _age_note(store, suite, cases),
        _uncovered_tools_note(suite, cases, tools),
    ]
    if judge_key and not store.calibrated(judge_key):
        notes.append(
            "No calibration of the judge is on record: label some answers with `goldgate review`, "
            "then run `goldgate judge calibrate`."
        )
    return [note for note in notes if note]


def tools_seen(store: Store, run: Run) -> set[str]:
    """Return the tools that the agent offered its model or called, and its MCP servers' tools."""
    served = {tool["name"] for listed in run.mcp_tools.values() for tool in listed}
    called = {call.name for trial in run.trials for call in trial.answer.calls}
    return tools_offered(store, run) | served | called


def tools_offered(store: Store, run: Run) -> set[str]:
    """Return the tools that the agent offered its model; none if its requests were not recorded."""
    answers = list({trial.case_id: trial.answer for trial in run.trials}.values())
    return {
        name
        for answer in answers[:_CASES_READ]
        for call in store.recordings.restore(answer).agent_calls
        for name in read_request(call.request).tools
    }


def not_yet_given(store: Store, notes: Iterable[str]) -> list[str]:
    """Return the notes that this store has not seen before, and record them as given."""
    # Numbers are left out of the key, so that a note is not repeated when only its count changes.
    return [note for note in notes if store.note_reminder(digest(re.sub(r"\b\d+\b", "", note)))]


def _few_cases_note(suite: str, count: int) -> str | None:
    if count >= FEWEST_CASES:
        return None
    return (
        f"Suite `{suite}` has only {count} case{'s' * (count != 1)}; with fewer than "
        f"{FEWEST_CASES}, much can break unseen. `goldgate import` drafts more from traces."
    )


def _age_note(store: Store, suite: str, cases: Sequence[Case]) -> str | None:
    """Return a note if the newest baseline is old, or if no case has failed for a long time."""
    if not (newest := recorded_at(store, suite)):
        return None
    last = datetime.fromisoformat(newest)
    if (age := (datetime.now(UTC) - last).days) >= STALE_DAYS:
        return (
            f"The newest baseline of `{suite}` is {age} days old; "
            "record one on a schedule, or with `goldgate run --baseline`."
        )
    if any(case.expectation.scores for case in cases):  # scores can fall while all cases pass
        return None
    first = perfect_since(store, suite)
    if first and (days := (last - datetime.fromisoformat(first)).days) >= PERFECT_DAYS:
        return (
            f"Suite `{suite}` has passed 100% for {days} days, so it has stopped finding things; "
            "add cases from recent failures."
        )
    return None


def _uncovered_tools_note(suite: str, cases: Sequence[Case], tools: Collection[str]) -> str | None:
    """Return a note that names the tools which no case expects a call to, if any."""
    # A case that only forbids a tool would not notice it breaking.
    covered = {name for case in cases for name in case.expectation.required_tools}
    missed = sorted(tool for tool in tools if not any(is_tool(name, tool) for name in covered))
    if not missed:
        return None
    names = ", ".join(f"`{name}`" for name in missed[:_NAMED_TOOLS])
    more = f" or {len(missed) - _NAMED_TOOLS} more" if len(missed) > _NAMED_TOOLS else ""
    start, end = f"No case of `{suite}` expects a call to ", "; add one with `must_call`."
    return Quoting(start, names + more, end, instead="some of the agent's tools")
