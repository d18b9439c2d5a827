"""What the model now sees, for the cases that regressed: the first request that differs."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from goldgate.agents.runner import Runner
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
    base, head = sides.base.runner.tree, sides.suite.head.tree
    if not sides.session.job.is_public:
        return found, rebuilt
    return {
        case_id: replace(each, before=_known(each.before, base), after=_known(each.after, head))
        for case_id, each in found.items()
    }, rebuilt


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
    """Trial n of head ran against recording n, so the two part only where the change is."""
    trials = sides.head.trials[subject]
    recorded = sides.base.graded_recordings(subject)
    pairs = list(zip(recorded or sides.base.all_trials(subject), trials, strict=False))
    telling = [(old, new) for old, new in pairs if old.passed and not new.passed] or pairs
    if not telling or not all(trial.answer.model_calls for trial in telling[0]):
        return None
    old, new = (trial.answer for trial in telling[0])
    before = await _with_requests(sides.base.runner, subject, old)
    after = await _with_requests(sides.head.runner, subject, new)
    rebuilt |= {old.id: before, new.id: after}
    difference = first_difference(before, after)
    # Two unpaired trials differ from the model's first reply on, whatever the change.
    return difference if recorded or (difference and difference.call == 1) else None


async def _with_requests(runner: Runner, subject: Subject, answer: Answer) -> Answer:
    """Requests are never published, so a job makes them again by replaying the answer."""
    calls = answer.model_calls or ()
    if all(call.request is not None for call in calls) or any(c.reply is None for c in calls):
        return answer
    return await runner.ask(subject.case.stimulus, recordings=[answer])


def _known(lines: Sequence[str], tree: Tree) -> tuple[str, ...]:
    """The lines that stand in the repository. Any other may hold what a tool or a user said."""
    texts = ((line, line.strip("…").strip()) for line in lines)
    return tuple(line for line, text in texts if text and tree.holding(text))
