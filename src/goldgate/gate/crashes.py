"""Catching a change that makes the agent crash at times, which retries would hide."""

import random
from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice
from typing import Literal

from goldgate.evidence.rule import NEARLY_ALL
from goldgate.evidence.statistics import p_value
from goldgate.gate.results import Remarks
from goldgate.gate.sides import Sides
from goldgate.records.report import Problem
from goldgate.records.secrets import without_passwords
from goldgate.records.tally import Tally
from goldgate.records.trials import Trial, strictest
from goldgate.sampling.grader import Subject
from goldgate.sampling.sampler import Sampler
from goldgate.together import together

# Head is looked into once this many of its first attempts, and this share of them, have crashed.
LEAST_CRASHES, LEAST_SHARE = 4, 0.1
# Further calls to each side, at one time so that an outage hits both; and the p-value that blocks.
CALLS, BAR = 48, 0.001
CALLS_AGAIN = 12  # enough to see one call in five crash, nine times in ten


async def look_into_crashes(sides: Sides, compared: Sequence[Subject]) -> Remarks:
    """Return a blocker if head crashes more often than the base, or a problem if that is unclear.

    The calls that this takes are stored, crashes and all, so a re-run comes to the same.
    """
    head = sides.head
    answered = [s for s in compared if any(not t.answer.error for t in head.trials[s])]
    answers = [trial.answer for subject in answered for trial in head.trials[subject]]
    crashed = sum(bool(answer.error or answer.first_error) for answer in answers)
    is_often = crashed >= max(LEAST_CRASHES, LEAST_SHARE * len(answers))
    was_counted = head.has_probe(_probe_name(0))
    if not sides.base.can_run or not (is_often or was_counted):
        return Remarks()
    has_crashed = was_counted or any(answer.error for answer in answers)
    if has_crashed or await _crashes_again(head, answered, "alone"):
        return Remarks(blockers=await _crashes_more(sides, answered))
    # An agent that crashes only beside other trials is unsafe under load, which gets a note.
    return Remarks(problems=await _crashes_only_once(sides, answered))


async def _crashes_more(sides: Sides, answered: Sequence[Subject]) -> list[Problem]:
    """Call each side many times with no retry, and return a blocker if head crashes more."""
    head, base = sides.head, sides.base.live

    async def ask(side: Sampler, number: int, subject: Subject) -> Trial:
        ask_once = partial(side.runner.ask, subject.case.stimulus, retry=False)
        return await side.probe(_probe_name(number), subject, ask_once)

    turns = enumerate(islice(cycle(answered), CALLS))
    calls = [(side, *turn) for turn in turns for side in (base, head)]
    if head.runner.is_rate_limited:  # the side that came first would use up a rate limit
        random.Random(0).shuffle(calls)
        asked = [await ask(*call) for call in calls]
    else:
        asked = await together(ask(*call) for call in calls)
    errors = [(call[0], trial.answer.error) for call, trial in zip(calls, asked, strict=True)]
    before, after = ([e for own, e in errors if e and own is side] for side in (base, head))
    if p_value([(Tally(CALLS - len(before), CALLS), Tally(CALLS - len(after), CALLS))]) > BAR:
        return []
    counts = {"head": str(len(after)), "base": str(len(before)), "calls": str(CALLS)}
    return [Problem.of("crashes more", without_passwords(after[0]), **counts)]


async def _crashes_only_once(sides: Sides, answered: Sequence[Subject]) -> list[Problem]:
    """Return a problem if nearly every case crashed at first, unless load is seen to be why.

    The first attempt may have left something, such as a row, that took the retry another way.
    """
    head = sides.head
    errors = [e for s in answered for e in {t.answer.first_error for t in head.trials[s]} if e]
    is_new = not any(trial.answer.first_error for trial in sides.base.baseline.trials)
    if not is_new or head.runner.is_rate_limited or len(errors) < NEARLY_ALL * len(answered):
        return []
    if not await _crashes_again(head, answered, "new alone") and await _crashes_again(
        head, answered, "new crowd"
    ):
        return []
    head.distrust_answers()  # it may have been an outage, so a re-run asks anew
    return [Problem("crashes at first", without_passwords(errors[0]))]


async def _crashes_again(
    head: Sampler, subjects: Sequence[Subject], how: Literal["alone", "new alone", "new crowd"]
) -> bool:
    """Return whether any of a few replays of head's own trials crashes.

    `how` says whether they run one at a time or in a crowd, and "new" that the agent is restarted.
    """
    alone = how != "new crowd"
    way = strictest([head.isolator.isolation, "one at a time" if alone else "together"])
    if how != "alone":
        await head.runner.restart()

    async def crashes(number: int, subject: Subject) -> bool:
        own, stimulus = [head.trials[subject][0].answer], subject.case.stimulus
        ask = partial(
            head.runner.ask, stimulus, recordings=own, isolation=way, retry=False, timed=not alone
        )
        return bool((await head.probe(f"{how} {number}", subject, ask)).answer.error)

    turns = enumerate(islice(cycle(subjects), CALLS_AGAIN))
    return any(await together(crashes(*turn) for turn in turns))


def _probe_name(number: int) -> str:
    return f"crashes {number}"
