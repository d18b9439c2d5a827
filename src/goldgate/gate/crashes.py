"""A change that makes the agent crash at times. Retries would hide it from the evidence rule."""

import random
from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice

from goldgate.evidence.statistics import luck
from goldgate.gate.comparison import Comparison
from goldgate.records.problems import Problem
from goldgate.records.secrets import without_passwords
from goldgate.records.tally import Tally
from goldgate.records.trials import Trial, strictest
from goldgate.sampling.grader import Subject
from goldgate.sampling.sampler import Sampler
from goldgate.together import together

# Head is looked into once this many of its first attempts, and this share of them, have crashed.
LEAST_CRASHES, LEAST_SHARE = 4, 0.1
# Further calls to each side, at one time so that an outage hits both; and the luck that blocks.
CALLS, BAR = 48, 0.001
CALLS_ALONE = 12  # enough to see one call in five crash, nine times in ten


async def crashes_more(sides: Comparison) -> list[Problem]:
    """The calls are stored, crashes and all, so a re-run comes to the same."""
    head, base = sides.head, sides.base.live
    own = {s: head.trials[s] for s in sides.weighed}
    answered = [s for s, trials in own.items() if any(not t.answer.error for t in trials)]
    if not answered or base is None or not sides.base.can_run:
        return []
    trials = [trial for subject in answered for trial in own[subject]]
    crashed = sum(bool(t.answer.error or t.answer.id in head.runner.load.mended) for t in trials)
    is_often = crashed >= max(LEAST_CRASHES, LEAST_SHARE * len(trials))
    if not head.has_probe(_name(0)) and not (is_often and await _crashes_alone(head, answered)):
        return []

    async def ask(side: Sampler, number: int, subject: Subject) -> Trial:
        ask_once = partial(side.runner.ask, subject.case.stimulus, retry=False)
        return await side.probe(_name(number), subject, ask_once)

    turns = enumerate(islice(cycle(answered), CALLS))
    calls = [(side, *turn) for turn in turns for side in (base, head)]
    if head.runner.load.needs_rest:  # the side that came first would use up a rate limit
        random.Random(0).shuffle(calls)
        asked = [await ask(*call) for call in calls]
    else:
        asked = await together(ask(*call) for call in calls)
    errors = [(call[0], trial.answer.error) for call, trial in zip(calls, asked, strict=True)]
    before, after = ([e for own, e in errors if e and own is side] for side in (base, head))
    if luck([(Tally(CALLS - len(before), CALLS), Tally(CALLS - len(after), CALLS))]) > BAR:
        return []
    counts = {"head": str(len(after)), "base": str(len(before)), "calls": str(CALLS)}
    return [Problem.of("crashes more", without_passwords(after[0]), **counts)]


async def _crashes_alone(head: Sampler, subjects: Sequence[Subject]) -> bool:
    """An agent that never does is only unsafe under load, which gets a note. This replays."""
    if any(trial.answer.error for subject in subjects for trial in head.trials[subject]):
        return True
    alone = strictest([head.run.isolation, "one at a time"])
    for subject in islice(cycle(subjects), CALLS_ALONE):
        own, stimulus = [head.trials[subject][0].answer], subject.case.stimulus
        if (await head.runner.ask(stimulus, recordings=own, isolation=alone, retry=False)).error:
            return True
    return False


def _name(number: int) -> str:
    return f"crashes {number}"
