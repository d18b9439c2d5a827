"""Whether a drafted case earns its place: it passes on the agent, and fails without its rule."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from goldgate.experiments.mutate import Mutation
from goldgate.judge.prompt import RenderedAnswer
from goldgate.records.tally import Tally
from goldgate.records.trials import Trial
from goldgate.sampling.grader import Subject
from goldgate.sampling.rounds import settle
from goldgate.sampling.sampler import Sampler

FIRST_TRIALS = 3  # all must pass before a mutant is paid for
_STEADY = 0.9  # of all its trials on the agent, once the evidence rule has had its fill

Flaw = Literal["invalid", "fails", "flaky", "passes anyway", "crashes", "ungraded"]


class Rejection(NamedTuple):
    flaw: Flaw
    detail: str = ""  # for the model, when it tries again


async def on_the_agent(mutation: Mutation, subject: Subject) -> Rejection | None:
    for count in (1, FIRST_TRIALS):
        await mutation.live.draw_up_to({subject: count})
        if rejection := _unless_steady(subject, mutation.whole.all_trials(subject)):
            return rejection
    return None


async def on_the_mutant(mutation: Mutation, damaged: Sampler, subject: Subject) -> Rejection | None:
    ruling = await settle([subject], mutation.whole, damaged)
    before, after = mutation.whole.all_trials(subject), damaged.trials[subject]
    if any(_has_stopped(trial, before) for trial in after):
        return Rejection("crashes")
    if ruling.unsettled:
        return Rejection("ungraded")
    if ruling.outcomes[subject] != "regressed":
        return _unless_steady(subject, before) or Rejection("passes anyway")
    return _unless_steady(subject, before)


def _unless_steady(subject: Subject, trials: Sequence[Trial]) -> Rejection | None:
    tally = Tally.of(trial.passed for trial in trials)
    if tally.rate >= _STEADY:
        return None
    bad = next(trial for trial in trials if not trial.passed)
    if not (bad.is_graded or bad.answer.error):
        return Rejection("ungraded")
    calls = RenderedAnswer(subject.case.stimulus, bad.answer, "of-agent").last_calls
    reason = bad.grade.reason if bad.grade else ""
    detail = f"{reason}\nThe agent called: {calls}\nThe agent said: {bad.answer.output}"
    return Rejection("flaky" if tally.passed else "fails", detail)


def _has_stopped(trial: Trial, before: Sequence[Trial]) -> bool:
    """It crashed; or it caught its own error, and so answered without reaching its model."""
    used_to_ask = all(each.answer.model_calls for each in before)
    return bool(trial.answer.error) or (used_to_ask and not trial.answer.model_calls)
