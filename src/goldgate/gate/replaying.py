"""Deciding cases with no model call, where head sends the model what the base sent it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from goldgate.evidence.case_rule import WATCHED_TRIALS
from goldgate.gate import rows
from goldgate.gate.base_side import BaseSide
from goldgate.records.answers import Answer
from goldgate.records.outcomes import Outcome
from goldgate.records.tally import Tally
from goldgate.records.trials import Trial
from goldgate.sampling.grader import Subject
from goldgate.sampling.recordings import asks_the_same, is_unchanged
from goldgate.sampling.sampler import Sampler
from goldgate.together import together

REPLAYS = 3  # recordings of a case: another may take a path that the first does not
_PAIRS = 4  # replays of each side that must all agree before code after the model is blamed


class Replayed(NamedTuple):
    outcome: Outcome
    unchanged: bool  # the answers are the base's too


async def settle_by_replay(
    subjects: Sequence[Subject], base: BaseSide, head: Sampler, watched: Collection[Subject]
) -> dict[Subject, Replayed]:
    """Head has had one trial of each subject. Those left out go to the evidence rule."""

    async def decide(subject: Subject, recorded: list[Trial]) -> Replayed | None:
        pairs = list(zip(head.trials[subject], recorded, strict=False))
        if not all(asks_the_same(new.answer, old.answer) for new, old in pairs):
            return None
        if any(old.passed and not new.passed for new, old in pairs):
            is_broken = await _is_broken_by_code(subject, pairs, base, head)
            return Replayed("regressed", unchanged=False) if is_broken else None
        if subject in watched and not await _is_steady(subject, recorded, head):
            return None
        before = rows.plain_outcome(base.stored[subject])
        if all(is_unchanged(new.answer, old.answer) for new, old in pairs):
            return Replayed(before, unchanged=True)
        now = rows.plain_outcome([new for new, _ in pairs])
        if now == "errored":
            return None
        changes: dict[tuple[Outcome, Outcome], Outcome] = {("failing", "passing"): "fixed"}
        return Replayed(changes.get((before, now), now if now == before else "flaky"), False)

    hopeful = {
        subject: recorded
        for subject in subjects
        if (recorded := base.graded_recordings(subject)[:REPLAYS])
        and asks_the_same(head.trials[subject][0].answer, recorded[0].answer)
    }
    await head.draw_up_to({subject: len(recorded) for subject, recorded in hopeful.items()})
    decided = await together(decide(*item) for item in hopeful.items())
    return {subject: each for subject, each in zip(hopeful, decided, strict=True) if each}


async def _is_broken_by_code(
    subject: Subject, pairs: Sequence[tuple[Trial, Trial]], base: BaseSide, head: Sampler
) -> bool:
    """Given the very same replies, head always fails and the base, run now, always passes."""
    if any(new.passed for new, _ in pairs) or not base.can_run:
        return False
    good = [old.answer for _, old in pairs if old.passed]
    if not Tally.of(trial.passed for trial in base.stored[subject]).most_passed:
        return False
    for sampler, must_pass in ((head, False), (base.live, True)):
        assert sampler is not None
        trials = await _replays(subject, good, sampler, _PAIRS)
        is_exact = all(c.replayed == "exact" for t in trials for c in t.answer.model_calls or ())
        is_decided = all(t.is_graded or t.answer.error for t in trials)
        if not (is_exact and is_decided and all(t.passed == must_pass for t in trials)):
            return False
    return True


async def _is_steady(subject: Subject, recorded: Sequence[Trial], head: Sampler) -> bool:
    """A full look at no cost, for code that fails only at times whatever the model says."""
    good = [trial.answer for trial in recorded if trial.passed]
    return not good or all(t.passed for t in await _replays(subject, good, head, WATCHED_TRIALS))


async def _replays(
    subject: Subject, recordings: Sequence[Answer], side: Sampler, count: int
) -> list[Trial]:
    async def replay(number: int) -> Trial:
        recording, stimulus = recordings[number % len(recordings)], subject.case.stimulus
        name = f"replay {subject.rules} {recording.id} {number}"
        return await side.probe(
            name, subject, lambda: side.runner.ask(stimulus, recordings=[recording])
        )

    return await together(map(replay, range(count)))
