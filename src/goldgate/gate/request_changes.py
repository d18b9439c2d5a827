"""What the model now sees: the first request of head's that the base did not make."""

import contextlib
import re
from collections.abc import Sequence

from msgspec.structs import replace

from goldgate.gate.comparison import Comparison
from goldgate.git.tree import Tree
from goldgate.records.answers import Answer
from goldgate.records.errors import BudgetSpent, ServiceDown
from goldgate.records.report import RequestDifference
from goldgate.records.trials import Trial
from goldgate.relay.difference import first_difference
from goldgate.sampling.grader import Subject
from goldgate.sampling.recordings import is_unchanged

_MOST_CASES = 10


async def request_changes(
    sides: Comparison, subjects: Sequence[Subject]
) -> tuple[dict[str, RequestDifference], dict[str, Answer]]:
    """By case id, less the cases whose model calls were not seen or did not change.

    Head replays an answer of the base's, so the two part only where the change is. Requests are
    never published, so the base may have to replay it too: those replays are returned by its id.
    """
    found, rebuilt, base = {}, dict[str, Answer](), sides.base
    base.runner.relay.learn(trial.answer for trial in base.baseline.trials)
    for subject in subjects[:_MOST_CASES]:
        stimulus, own = subject.case.stimulus, base.all_trials(subject)
        old = next((t.answer for t in sorted(own, key=lambda t: not t.passed)), Answer())
        if not old.is_recorded:
            continue
        with contextlib.suppress(ServiceDown, BudgetSpent):  # the verdict does not hang on it
            new = await sides.head.runner.rehearse(stimulus, old)
            old = base.runner.relay.restored(old)
            if any(call.request is None for call in old.agent_calls):
                rebuilt[old.id] = await base.runner.rehearse(stimulus, old)
            difference = first_difference(rebuilt.get(old.id, old), new)
            is_stopped = any(not call.replayed for call in new.agent_calls) or new.error
            known = {call.digest for call in old.agent_calls}.issuperset(
                c.digest for c in new.agent_calls
            )
            if difference and not (is_stopped and known):
                found[subject.case.id] = _to_show(sides, difference)
    return found, rebuilt


async def why_not_replayed(sides: Comparison) -> dict[str, RequestDifference]:
    """For one case, by its id, if the job lacked a key or the change left the prompts alone."""
    subject = sides.head.first_to_miss
    reaches_model = any(each.kind in ("prompt", "model", "tool") for each in sides.suite.changes)
    if not subject or (reaches_model and not sides.head.lacks_key):
        return {}
    found, rebuilt = await request_changes(sides, [subject])
    # The base may make the same new request, as of a value that is new each day.
    calls = (call for answer in rebuilt.values() for call in answer.agent_calls)
    if missed := next((n for n, call in enumerate(calls, 1) if not call.replayed), None):
        found.setdefault(subject.case.id, RequestDifference(missed, "also on the base"))
    return found


def with_tool_results(trials: Sequence[Trial], rebuilt: dict[str, Answer]) -> list[Trial]:
    """The remote keeps no tool results, but a faithful replay has seen them again."""

    def restored(old: Answer) -> Answer:
        new = rebuilt.get(old.id, old)
        if not old.lacks_results or not is_unchanged(new, old):
            return old
        return replace(old, tool_calls=new.tool_calls, lacks_results=new.lacks_results)

    return [replace(trial, answer=restored(trial.answer)) for trial in trials]


def _to_show(sides: Comparison, difference: RequestDifference) -> RequestDifference:
    """Anyone may read a public report, and a request may hold what a tool or a user said.

    So that has only the lines that stand in the repository, or else the shape of a changed
    number, such as `T-####`.
    """
    if not sides.session.job.is_public:
        return difference
    before = _known(difference.before, sides.base.runner.tree)
    after = _known(difference.after, sides.suite.head.tree)
    old, new = (re.findall(r"[\w-]+", " ".join(x)) for x in (difference.before, difference.after))
    changed = next((pair for pair in zip(old, new, strict=False) if pair[0] != pair[1]), ())
    if len(shapes := {re.sub(r"\d", "#", word) for word in changed}) == 1 and not before + after:
        letters = re.findall(r"[^#]{3,}", min(shapes))
        after = tuple(shapes) if all(map(sides.suite.head.tree.holding, letters)) else ()
    return replace(difference, before=before, after=after)


def _known(lines: Sequence[str], tree: Tree) -> tuple[str, ...]:
    texts = ((line, line.strip("…").strip()) for line in lines)
    return tuple(line for line, text in texts if text and tree.holding(text))
