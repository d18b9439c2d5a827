"""What the model now sees, for the cases that regressed: the first request that differs."""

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
from goldgate.together import together

_MOST_CASES = 10


async def request_changes(
    sides: Comparison, regressed: Sequence[Subject]
) -> tuple[dict[str, RequestDifference], dict[str, Answer]]:
    """By case id, less the cases whose model calls were not seen or did not change.

    Also gives the replay of each stored answer that this took, by that answer's id.
    """
    found, rebuilt = {}, dict[str, Answer]()

    async def look(subject: Subject) -> None:
        with contextlib.suppress(ServiceDown, BudgetSpent):  # the verdict does not hang on it
            if difference := await _first_difference(sides, subject, rebuilt):
                found[subject.case.id] = difference

    await together(map(look, regressed[:_MOST_CASES]))
    return {case_id: _to_show(sides, each) for case_id, each in found.items()}, rebuilt


async def why_not_replayed(sides: Comparison) -> dict[str, RequestDifference]:
    """For one case, by its id, if the job lacked a key or the change left the prompts alone."""
    reaches_model = any(each.kind in ("prompt", "model", "tool") for each in sides.suite.changes)
    subject, recording = sides.head.lacked_key or (None, None)
    if not recording and not reaches_model:
        subject, recording = sides.unreplayed or (None, None)
    if subject and recording:
        with contextlib.suppress(ServiceDown, BudgetSpent):
            after = await sides.head.runner.rehearse(subject.case.stimulus, recording)
            if any(call.error for call in after.agent_calls):
                before = await _with_requests(sides, subject, recording)
                if difference := first_difference(before, after):
                    return {subject.case.id: _to_show(sides, difference)}
    return {}


def with_tool_results(trials: Sequence[Trial], rebuilt: dict[str, Answer]) -> list[Trial]:
    """The results branch keeps no tool results, but a faithful replay has seen them again."""

    def restored(old: Answer) -> Answer:
        new = rebuilt.get(old.id, old)
        if not old.lacks_results or not is_unchanged(new, old):
            return old
        return replace(old, tool_calls=new.tool_calls, lacks_results=new.lacks_results)

    return [replace(trial, answer=restored(trial.answer)) for trial in trials]


async def _first_difference(
    sides: Comparison, subject: Subject, rebuilt: dict[str, Answer]
) -> RequestDifference | None:
    """Head replays a recording that passed, so the two part only where the change is."""
    recorded = [trial for trial in sides.base.all_trials(subject) if trial.answer.agent_calls]
    if not (old := next((trial.answer for trial in recorded if trial.passed), None)):
        return None
    before = await _with_requests(sides, subject, old)
    after = await sides.head.runner.rehearse(subject.case.stimulus, old)
    rebuilt[old.id] = before
    # A crash among the recorded calls says nothing about what the model sees.
    is_cut_short = after.error and all(call.replayed for call in after.agent_calls)
    return None if is_cut_short else first_difference(before, after)


async def _with_requests(sides: Comparison, subject: Subject, answer: Answer) -> Answer:
    """Requests are never published, so a job makes the base's again by replaying its answer."""
    runner = sides.base.runner
    if all(call.request is not None for call in answer.agent_calls):
        return answer
    runner.relay.learn(trial.answer for trial in sides.base.baseline.trials)
    return await runner.rehearse(subject.case.stimulus, answer)


def _to_show(sides: Comparison, difference: RequestDifference) -> RequestDifference:
    """Anyone may read a public report, and a request may hold what a tool or a user said.

    So that has only the lines that stand in the repository, or else the shape of a changed number.
    """
    if not sides.session.job.is_public:
        return difference
    before = _known(difference.before, sides.base.runner.tree)
    after = _known(difference.after, sides.suite.head.tree)
    old, new = (re.findall(r"[\w-]+", " ".join(x)) for x in (difference.before, difference.after))
    changed = next((pair for pair in zip(old, new, strict=False) if pair[0] != pair[1]), ())
    shapes = {re.sub(r"\d", "#", word) for word in changed}
    if not before and not after and len(shapes) == 1:
        after = tuple(shapes)
    return replace(difference, before=before, after=after)


def _known(lines: Sequence[str], tree: Tree) -> tuple[str, ...]:
    texts = ((line, line.strip("…").strip()) for line in lines)
    return tuple(line for line, text in texts if text and tree.holding(text))
