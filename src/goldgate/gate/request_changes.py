"""Showing what the model now sees: the first request of head's that the base did not make."""

import contextlib
import re
from collections.abc import Sequence

from msgspec.structs import replace

from goldgate.gate.sides import Sides
from goldgate.gate.subjects import Subjects
from goldgate.git.tree import Tree
from goldgate.records.answers import Answer
from goldgate.records.errors import BudgetSpent, ServiceDown
from goldgate.records.report import RequestDifference, ScoreChange
from goldgate.records.trials import Trial
from goldgate.relay.difference import changed_result, first_difference
from goldgate.sampling.baseline import is_unchanged
from goldgate.sampling.grader import Subject

_MOST_CASES = 10


async def request_changes(
    sides: Sides, subjects: Sequence[Subject]
) -> tuple[dict[str, RequestDifference], dict[str, Answer]]:
    """Return each case's first changed request by case id, and the base's replays by answer id.

    A case is left out if its model calls were not seen, or differ only by chance.
    """
    found, replays = {}, dict[str, Answer]()
    for subject in subjects[:_MOST_CASES]:
        if (difference := await _difference(sides, subject, replays)) and not difference.by_chance:
            found[subject.case.id] = difference
    return found, replays


async def why_not_replayed(
    sides: Sides, subjects: Subjects, scores: Sequence[ScoreChange] = ()
) -> dict[str, RequestDifference]:
    """Return one case's first changed request, by its id, if the reader will wonder about it.

    That is the case in which a blocking score fell furthest. Or else it is the first that could not
    be replayed, if the job lacked a key or the change left the prompts, model and tools alone.
    """
    fallen = (moved.id for score in scores if score.blocks for moved in score.moved)
    furthest = [subjects.of_head[case_id] for case_id in fallen if case_id in subjects.of_head][:1]
    found, _ = await request_changes(sides, furthest)
    if found:
        return found
    subject = sides.head.first_to_miss
    reaches_model = sides.suite.has_change("prompt", "model", "tool")
    if not subject or (reaches_model and not sides.head.lacks_key):
        return {}
    difference = await _difference(sides, subject, {})
    return {subject.case.id: difference} if difference else {}


async def _difference(
    sides: Sides, subject: Subject, replays: dict[str, Answer]
) -> RequestDifference | None:
    found = None
    with contextlib.suppress(ServiceDown, BudgetSpent):  # the verdict does not hang on it
        found = await _in_replay(sides, subject, replays)
    _, live = sides.base.trials(subject)
    if found and found.by_chance and live:
        # A replay ends at that request. Whole trials may show a tool result that changed later,
        # but stored ones alone cannot tell that from a value that is new in each job.
        restored = sides.head.runner.relay.restored
        base = [restored(trial.answer) for trial in sides.base.all_trials(subject)]
        later = (changed_result(base, restored(t.answer)) for t in sides.head.trials[subject])
        found = next(later, None) or found
    return found and _to_show(sides, found)


async def _in_replay(
    sides: Sides, subject: Subject, replays: dict[str, Answer]
) -> RequestDifference | None:
    """Return where head's requests part from the base's, when both replay one recording.

    It is only chance where the base parts from its own recording too.
    """
    base, stimulus = sides.base, subject.case.stimulus
    trials = sorted(base.all_trials(subject), key=lambda trial: not trial.passed)
    if not trials or not trials[0].answer.is_recorded:
        return None
    base.runner.relay.learn(trial.answer for trial in base.baseline.trials)
    head = await sides.head.runner.replay_offline(stimulus, trials[0].answer)
    recorded = base.runner.relay.restored(trials[0].answer)
    digests = {call.digest for call in recorded.agent_calls}
    if (_first_miss(head) or head.error) and all(c.digest in digests for c in head.agent_calls):
        return None
    has_requests = all(call.request is not None for call in recorded.agent_calls)
    if has_requests and not (base.can_run and _first_miss(head)):
        return first_difference(recorded, head)
    replay = replays[recorded.id] = await base.runner.replay_offline(stimulus, recorded)
    if not (missed := _first_miss(replay)):
        return first_difference(recorded if has_requests else replay, head)
    if has_requests:
        return first_difference(recorded, head, replay)
    # Requests are never published. A value that is new each day is the same in every replay.
    again = await base.runner.replay_offline(stimulus, recorded)
    found = first_difference(replay, head, again)
    return found or RequestDifference(missed, "also on the base", by_chance=True)


def _first_miss(replay: Answer) -> int | None:
    """Return the number of the first model call that the recording lacked."""
    return next((n for n, call in enumerate(replay.agent_calls, 1) if not call.replayed), None)


def with_tool_results(trials: Sequence[Trial], replays: dict[str, Answer]) -> list[Trial]:
    """Return the trials with their tool results, which the remote drops and a replay shows."""

    def restored(old: Answer) -> Answer:
        new = replays.get(old.id, old)
        if not old.lacks_results or not is_unchanged(new, old):
            return old
        return replace(old, tool_calls=new.tool_calls, lacks_results=new.lacks_results)

    return [replace(trial, answer=restored(trial.answer)) for trial in trials]


def _to_show(sides: Sides, difference: RequestDifference) -> RequestDifference:
    """Return as much of the difference as the report may show.

    Anyone may read a public report, and a request may hold what a tool or a user said. So that has
    only the lines that stand in the repository, or else the shape of a changed number, such as
    `T-####`.
    """
    if not sides.session.job.is_public:
        return difference
    before = _in_repository(difference.before, sides.base.runner.tree)
    after = _in_repository(difference.after, sides.suite.head.tree)
    old, new = (re.findall(r"[\w-]+", " ".join(x)) for x in (difference.before, difference.after))
    changed = next((pair for pair in zip(old, new, strict=False) if pair[0] != pair[1]), ())
    if len(shapes := {re.sub(r"\d", "#", word) for word in changed}) == 1 and not before + after:
        letters = re.findall(r"[^#]{3,}", min(shapes))
        after = tuple(shapes) if all(map(sides.suite.head.tree.files_containing, letters)) else ()
    return replace(difference, before=before, after=after)


def _in_repository(lines: Sequence[str], tree: Tree) -> tuple[str, ...]:
    texts = ((line, line.strip("…").strip()) for line in lines)
    return tuple(line for line, text in texts if text and tree.files_containing(text))
