"""Drawing trials in rounds: weigh the evidence, draw what the rule asks for, and repeat."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from goldgate.checks.grading import lacks_calls, shows_calls
from goldgate.evidence.rule import Ask, Evidence, Excuse, Result, Ruling, weigh
from goldgate.records.trials import Trial
from goldgate.sampling.baseline import Baseline, LatestTrials, graded
from goldgate.sampling.grader import Grader, Subject, is_graded_for, is_usable_for
from goldgate.sampling.sampler import Sampler
from goldgate.together import together

FindExcuse = Callable[[Subject], Awaitable[Excuse]]


class BaseTrials(NamedTuple):
    stored: list[Trial]
    live: list[Trial]


class Reference:
    """What a revision is measured against: stored trials, and live ones if there is a sampler."""

    def __init__(self, live: Sampler | None = None) -> None:
        self.live, self.can_run = live, live is not None
        self.stored: dict[Subject, list[Trial]] = {}  # graded by today's rules
        self.crashed: set[Subject] = set()  # in every stored trial
        self.ungraded: Counter[Subject] = Counter()  # stored answers that `stored` leaves out

    async def load(
        self, baseline: Baseline, subjects: Iterable[Subject], grader: Grader
    ) -> list[Trial]:
        """Take the subjects' stored trials from a baseline, and return those graded again.

        An answer stored under other rules is graded again, so that both sides are measured alike.
        """
        found = {s: [t for t in baseline.of(s.case) if is_usable_for(s, t)] for s in subjects}
        regraded, reports_calls = [], shows_calls(baseline.trials)

        async def regrade(subject: Subject, index: int) -> None:
            trial = await grader.graded(subject, found[subject][index])
            if lacks_calls(trial) and reports_calls:
                trial = await grader.graded_with_no_calls(subject, trial)
            found[subject][index] = trial
            regraded.append(trial)

        await together(
            regrade(subject, index)
            for subject, trials in found.items()
            for index, trial in enumerate(trials)
            if not is_graded_for(subject, trial)
        )
        self.stored = {subject: graded(trials) for subject, trials in found.items()}
        self.ungraded = Counter({s: len(found[s]) - len(self.stored[s]) for s in found})
        self.crashed = {s for s in found if not found[s] and baseline.always_crashed(s.case)}
        return regraded

    def trials(self, subject: Subject) -> BaseTrials:
        live = self.live.trials.get(subject, []) if self.live else []
        return BaseTrials(self.stored.get(subject, []), live)

    def all_trials(self, subject: Subject) -> list[Trial]:
        stored, live = self.trials(subject)
        return [*stored, *live]

    def latest(self, subject: Subject) -> LatestTrials:
        """Return the stored trials from the last run that asked the case."""
        return LatestTrials("", self.stored.get(subject, []))

    async def draw(self, wanted: Mapping[Subject, int]) -> None:
        """Draw so many more live trials of each subject."""
        if self.live:
            await self.live.draw(wanted)

    def learn_lapses(self, subjects: Iterable[Subject]) -> None:
        """Do nothing: only a pull request's base decides which lapses are usual."""


async def _trust_the_base(subject: Subject) -> Excuse:
    return "excused"


async def settle(
    subjects: Sequence[Subject],
    base: Reference,
    head: Sampler,
    *,
    trials: int = 1,
    watched: Collection[Subject] = (),
    named: Collection[Subject] = (),
    find_excuse: FindExcuse = _trust_the_base,
) -> Ruling[Subject]:
    """Draw trials on both sides until the evidence rule rules, and return its ruling.

    `watched` subjects get many more trials, and `named` ones regressed on an earlier push.
    `find_excuse` is asked about a subject that fails on both sides.
    """
    excuses: dict[Subject, Excuse] = {}
    while True:
        await together(_judge_again(subject, base, head) for subject in subjects)
        evidence = {s: _evidence(s, base, head, s in watched, excuses.get(s)) for s in subjects}
        step = weigh(evidence, base_can_run=base.can_run, trials=trials, named=named)
        if not isinstance(step, Ruling):
            excuses |= await draw_round(step, base, head, find_excuse)
            continue
        # A trial that used a replayed reply can make a suspect. Only live ones convict.
        replayed = head.with_replays(step.accused)
        if not await head.go_live(replayed, after_failure=not step.broad_drop):
            return step


async def draw_round(
    asks: Sequence[Ask[Subject]], base: Reference, head: Sampler, find_excuse: FindExcuse
) -> dict[Subject, Excuse]:
    """Draw the trials that a rule asks for, and return the excuses that it asks for."""
    on_head, on_base, to_excuse = (
        {ask.case: ask.trials for ask in asks if ask.side == side}
        for side in ("head", "base", "excuse")
    )
    excuses = await together(map(find_excuse, to_excuse))
    await together([head.draw(on_head), base.draw(on_base)])
    base.learn_lapses(on_base)
    head.apply_lapses(on_base)
    return dict(zip(to_excuse, excuses, strict=True))


def results_of(trials: Sequence[Trial]) -> list[Result]:
    """Return the trials as the evidence rule reads them."""
    return [
        "crash" if trial.answer.error else trial.grade.status if trial.grade else "error"
        for trial in trials
    ]


def repeats(trials: Sequence[Trial]) -> bool:
    """Return whether there are several answers, and all are the same."""
    answers = [trial.answer for trial in trials if trial.answer.whole and not trial.answer.error]
    if len(answers) < 2:
        return False
    first = answers[0].conduct
    return all(answer.conduct == first for answer in answers[1:])


def _evidence(
    subject: Subject, base: Reference, head: Sampler, watched: bool, excuse: Excuse | None
) -> Evidence:
    (stored, live), own = base.trials(subject), head.trials[subject]
    return Evidence(
        [trial.passed for trial in stored],
        results_of(live),
        results_of(own),
        head_repeats=repeats(own),
        base_repeats=repeats([*stored, *live]),
        stored_crashes=subject in base.crashed,
        watched=watched,
        failed_on_replay=subject in head.failed_on_replay,
        excuse=excuse,
    )


async def _judge_again(subject: Subject, base: Reference, head: Sampler) -> None:
    """Give each trial a verdict of its own, if the judge fails a case that the base passes.

    Equal answers share one cached verdict, so a single slip would otherwise count many times.
    """
    is_failed = any(not each.passed for t in head.trials[subject] for each in t.judgements)
    if is_failed and any(trial.passed for trial in base.all_trials(subject)):
        await head.judge_again(subject, "fail", ())
        if base.live:
            await base.live.judge_again(subject, "pass", base.stored.get(subject, ()))
