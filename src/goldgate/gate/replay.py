"""Replay proposes, and the live model confirms."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from goldgate.checks.whole_trial import MaxSeconds
from goldgate.evidence.rule import WATCHED_TRIALS
from goldgate.evidence.spot_checks import Candidate, choose_spot_checks
from goldgate.gate.base_side import BaseSide
from goldgate.gate.results import mostly_pass, outcome_or_crash
from goldgate.records.errors import NoKey
from goldgate.records.report import Outcome
from goldgate.records.trials import Trial
from goldgate.sampling.baseline import is_unchanged
from goldgate.sampling.grader import Subject
from goldgate.sampling.sampler import Sampler
from goldgate.together import together

_TIMED, _SLOW_SECONDS = 8, 0.25  # the slowest cases, if a deadline could be so short
REPLAYS = 3  # recordings of a case: another may take a path that the first does not


class Replayed(NamedTuple):
    outcome: Outcome
    unchanged: bool  # the answers are the base's too


async def propose(
    subjects: Sequence[Subject], base: BaseSide, head: Sampler, watched: Collection[Subject]
) -> dict[Subject, Replayed]:
    """The outcome of each subject that sends the model what the base sent, and does no worse.

    Head has had one trial of each. Those left out go to the evidence rule.
    """

    async def outcome(subject: Subject, recorded: list[Trial]) -> Replayed | None:
        pairs = list(zip(head.trials[subject], recorded, strict=False))
        if not all(new.answer.replays(old.answer) for new, old in pairs):
            return None
        before = outcome_or_crash(base.stored[subject] or recorded)
        if (now := outcome_or_crash([new for new, _ in pairs])) == "errored":
            return None
        if good := [old for new, old in pairs if old.passed and not new.passed]:
            if await head.go_live([subject], as_suspects=True) or now != "failing":
                return None
            # With no key, only the base on the same recording can check on that.
            can_tell = base.can_run and mostly_pass(base.stored[subject])
            is_worse = can_tell and await base.reproduces(subject, good[0])
            return Replayed("regressed", False) if is_worse else None
        lacks_trials = subject in watched and len(pairs) < WATCHED_TRIALS and now != "failing"
        if lacks_trials and await head.draw_if_keyed(subject):
            return None
        if all(
            is_unchanged(new.answer, old.answer) and new.scores == old.scores for new, old in pairs
        ):
            return Replayed(before, unchanged=True)
        changes: dict[tuple[Outcome, Outcome], Outcome] = {("failing", "passing"): "fixed"}
        return Replayed(changes.get((before, now), now if now == before else "flaky"), False)

    hopeful = {
        subject: recorded[: WATCHED_TRIALS if subject in watched else REPLAYS]
        for subject in subjects
        if (recorded := base.graded_recordings(subject))
        and head.trials[subject][0].answer.replays(recorded[0].answer)
    }
    await head.draw_up_to({subject: len(recorded) for subject, recorded in hopeful.items()})
    found = await together(outcome(*item) for item in hopeful.items())
    return {subject: each for subject, each in zip(hopeful, found, strict=True) if each}


async def confirm(
    subjects: Sequence[Subject], base: BaseSide, head: Sampler, *, are_timed: bool
) -> tuple[Mapping[Subject, Trial], bool]:
    """A wholly live trial of a few that have passed only by replay, and whether one contradicts it.

    A case with `max_seconds` or an unsure date has one too, and so has each if all `are_timed`.
    Being slow speaks for that case alone.
    """
    candidates = {
        subject: Candidate(
            [trial.answer for trial in own],
            base=[trial.passed for trial in base.all_trials(subject)],
            was_asked=head.has_live_trial(subject),
        )
        for subject in subjects
        if any(trial.passed for trial in head.trials[subject])
        and all(t.answer.used_replay or not t.answer.agent_calls for t in head.trials[subject])
        and (own := [trial for trial in head.trials[subject] if trial.answer.used_replay])
    }
    chosen = choose_spot_checks(candidates, seed=head.runner.tree.id)
    timed = (
        s
        for s in candidates
        if are_timed or any(isinstance(c, MaxSeconds) for c in s.case.expectation.checks)
    )
    unsure = (subject for subject, each in candidates.items() if each.has_unsure_date)
    asked = list(dict.fromkeys([*chosen, *timed, *unsure]))
    slow = (s for s, each in candidates.items() if each.seconds(sum) > _SLOW_SECONDS)
    paced = sorted((s for s in slow if s not in asked), key=lambda s: -candidates[s].seconds(sum))
    checks = [*map(head.live_trial, asked), *(_suspect_if_late(head, s) for s in paced[:_TIMED])]
    trials = (await together(checks))[: len(asked)]
    live = {subject: trial for subject, trial in zip(asked, trials, strict=True) if trial}
    failures = (t.grade for s, t in live.items() if candidates[s].is_steady and not t.passed)
    return live, any(grade and grade.check != MaxSeconds.key for grade in failures)


async def _suspect_if_late(head: Sampler, subject: Subject) -> None:
    """Replays a trial that passed, at its recorded pace. A deadline shows in no quick replay."""
    stimulus, own = subject.case.stimulus, [t.answer for t in head.trials[subject] if t.passed]
    slowest = max(own, key=lambda answer: sum(call.seconds for call in answer.agent_calls))
    ask = partial(head.runner.ask, stimulus, recordings=[slowest], timed=True)
    with contextlib.suppress(NoKey):
        if not (await head.probe(f"timed {subject.case.id} {subject.rules}", subject, ask)).passed:
            await head.go_live([subject], as_suspects=True)
