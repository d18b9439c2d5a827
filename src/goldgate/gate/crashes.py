"""A change that makes the agent crash at times. Retries would hide it from the evidence rule."""

import random
from functools import partial
from itertools import cycle, islice

from goldgate.evidence.statistics import luck
from goldgate.gate.comparison import Comparison
from goldgate.records.problems import Problem
from goldgate.records.tally import Tally
from goldgate.records.trials import Trial
from goldgate.sampling.grader import Subject
from goldgate.sampling.sampler import Sampler
from goldgate.together import together

# Head is looked into once this many of its first attempts, and this share of them, have crashed.
LEAST_CRASHES, LEAST_SHARE = 4, 0.1
# Further calls to each side, at one time so that an outage hits both; and the luck that blocks.
CALLS, BAR = 48, 0.001


async def crashes_more(sides: Comparison) -> list[Problem]:
    """The calls are stored, crashes and all, so a re-run comes to the same."""
    head, base = sides.head, sides.base.live
    own = {s: head.trials[s] for s in sides.weighed}
    answered = [s for s, trials in own.items() if any(not t.answer.error for t in trials)]
    if not answered or base is None or not sides.base.can_run:
        return []
    trials = [trial for subject in answered for trial in own[subject]]
    alone = sum(trial.answer.error is not None for trial in trials)
    mended = sum(trial.answer.id in head.runner.load.mended for trial in trials)
    # An agent that never crashes alone is only unsafe under load, which gets a note.
    is_suspect = alone and alone + mended >= max(LEAST_CRASHES, LEAST_SHARE * len(trials))
    if not is_suspect and not head.has_probe(_name(0)):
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
    return [Problem.of("crashes more", after[0], **counts)]


def _name(number: int) -> str:
    return f"crashes {number}"
