"""Deciding cases by replay, and checking a few of them against the live model.

A case that sends the model the very requests that the base sent gets the recorded replies, for
nothing. That can clear a case, or put it in doubt. Only live trials convict, unless the job has
no key for the model. So a case that fails on a replay starts again live: here, or later in
`sampling/rounds.py` or `sampling/scores.py` if one of the rules turns against it.
"""

import contextlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from goldgate.checks.whole_trial import MaxSeconds
from goldgate.evidence.rule import WATCHED_TRIALS
from goldgate.evidence.spot_checks import Candidate, choose_spot_checks
from goldgate.gate.results import mostly_pass, outcome_or_crash
from goldgate.gate.sides import Sides
from goldgate.gate.subjects import Subjects
from goldgate.records.errors import NoKey
from goldgate.records.report import Outcome
from goldgate.records.trials import Trial
from goldgate.sampling.baseline import is_unchanged
from goldgate.sampling.grader import Subject
from goldgate.sampling.sampler import Sampler
from goldgate.together import together

REPLAYS = 3  # recordings of a case: another may take a path that the first does not
# When so many cases fail on a replay, every case runs live, so that a broad drop can show.
_MANY_FAILURES = 3
_PACED, _SLOW_SECONDS = 8, 0.25  # the slowest cases are also replayed at their recorded pace


class Replayed(NamedTuple):
    """The outcome of a case that replay has decided."""

    outcome: Outcome
    unchanged: bool  # the answers are the base's too


async def decide_by_replay(sides: Sides, subjects: Subjects) -> dict[Subject, Replayed]:
    """Return the outcome of each case that sends the model what the base sent, and does no worse.

    Head has had a trial of each. The cases that are left out go to the evidence rule.
    """
    head, watched = sides.head, subjects.watched
    replaying = {
        subject: recorded[: WATCHED_TRIALS if subject in watched else REPLAYS]
        for subject in subjects.compared
        if (recorded := sides.base.graded_recordings(subject))
        and head.trials[subject][0].answer.replays(recorded[0].answer)
    }
    await head.draw_up_to({subject: len(recorded) for subject, recorded in replaying.items()})
    found = await together(
        _outcome(sides, subject, recorded, is_watched=subject in watched)
        for subject, recorded in replaying.items()
    )
    return {subject: each for subject, each in zip(replaying, found, strict=True) if each}


async def spot_check(
    sides: Sides, compared: Sequence[Subject], replayed: Mapping[Subject, Replayed]
) -> dict[Subject, Replayed]:
    """Run a few cases live, and return those of replay's outcomes that still stand.

    A case that fails live starts again with live trials. So do all, if replay proves no guide.
    """
    head = sides.head
    if len(head.failed_on_replay) < _MANY_FAILURES and not sides.session.job.on_save:
        await _run_spot_checks(sides, compared)
    failed = [subject for subject, trial in head.spot_checks.items() if not trial.passed]
    await head.go_live(failed, after_failure=True)
    doubted = head.failed_on_replay.union(failed)
    if head.recordings.are_distrusted or len(head.failed_on_replay) >= _MANY_FAILURES:
        await head.go_live(compared)
        return {}
    return {subject: each for subject, each in replayed.items() if subject not in doubted}


async def _outcome(
    sides: Sides, subject: Subject, recorded: list[Trial], *, is_watched: bool
) -> Replayed | None:
    """Return the outcome that the replays give a case. None if it needs live trials."""
    base, head = sides.base, sides.head
    pairs = list(zip(head.trials[subject], recorded, strict=False))
    if not all(new.answer.replays(old.answer) for new, old in pairs):
        return None
    before = outcome_or_crash(base.stored[subject] or recorded)
    now = outcome_or_crash([new for new, _ in pairs])
    if now == "errored":
        return None
    if now_failed := [old for new, old in pairs if old.passed and not new.passed]:
        went_live = await head.go_live([subject], after_failure=True)
        if went_live or now != "failing":
            return None
        # There is no key, so only the base, on the same recording, can show that head is at fault.
        can_tell = base.can_run and mostly_pass(base.stored[subject])
        is_worse = can_tell and await base.reproduces(subject, now_failed[0])
        return Replayed("regressed", unchanged=False) if is_worse else None
    lacks_trials = is_watched and len(pairs) < WATCHED_TRIALS and now != "failing"
    if lacks_trials and await head.try_to_draw(subject):
        return None
    if all(is_unchanged(new.answer, old.answer) and new.scores == old.scores for new, old in pairs):
        return Replayed(before, unchanged=True)
    if (before, now) == ("failing", "passing"):
        return Replayed("fixed", unchanged=False)
    return Replayed(now if now == before else "flaky", unchanged=False)


async def _run_spot_checks(sides: Sides, compared: Sequence[Subject]) -> None:
    """Give a few replayed cases a live trial, and distrust replay if a steady one fails it."""
    head = sides.head
    candidates = {s: found for s in compared if (found := _candidate(sides, s))}
    chosen = choose_spot_checks(candidates, seed=head.runner.tree.id)
    # A replay shows neither how long a trial takes, nor what the model makes of another date.
    all_timed = "seconds" in sides.gate.max_growth
    chosen += (s for s in candidates if all_timed or _has_time_limit(s))
    chosen += (s for s, each in candidates.items() if each.has_unsure_date)
    live = dict.fromkeys(chosen)
    slow = (s for s, each in candidates.items() if each.seconds(sum) > _SLOW_SECONDS)
    paced = sorted((s for s in slow if s not in live), key=lambda s: -candidates[s].seconds(sum))
    await together([*map(head.spot_check, live), *(_replay_paced(head, s) for s in paced[:_PACED])])

    for subject, trial in head.spot_checks.items():
        # Being slow says something about that case alone.
        is_wrong = not trial.passed and trial.grade and trial.grade.check != MaxSeconds.key
        if is_wrong and candidates[subject].is_steady:
            head.recordings.distrust()


def _candidate(sides: Sides, subject: Subject) -> Candidate | None:
    """Return the case as a candidate for a spot check, if it has passed and only ever replayed."""
    trials = sides.head.trials[subject]
    replays = [trial.answer for trial in trials if trial.answer.used_replay]
    has_run_live = any(t.answer.agent_calls and not t.answer.used_replay for t in trials)
    if not replays or has_run_live or not any(trial.passed for trial in trials):
        return None
    on_base = [trial.passed for trial in sides.base.all_trials(subject)]
    return Candidate(replays, on_base, was_asked=sides.head.was_spot_checked(subject))


def _has_time_limit(subject: Subject) -> bool:
    return any(isinstance(check, MaxSeconds) for check in subject.case.expectation.checks)


async def _replay_paced(head: Sampler, subject: Subject) -> None:
    """Replay a passed trial at its recorded pace, and run the case live if that fails.

    A deadline in the agent shows in no quick replay.
    """
    stimulus, own = subject.case.stimulus, [t.answer for t in head.trials[subject] if t.passed]
    slowest = max(own, key=lambda answer: sum(call.seconds for call in answer.agent_calls))
    ask = partial(head.runner.ask, stimulus, recordings=[slowest], timed=True)
    with contextlib.suppress(NoKey):
        if not (await head.probe(f"timed {subject.case.id} {subject.rules}", subject, ask)).passed:
            await head.go_live([subject], after_failure=True)
