"""The one loop of the gate: weigh the evidence, draw the trials that it asks for, repeat."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence

from goldgate.checks.grading import lacks_calls, shows_calls
from goldgate.evidence.rule import Ask, Evidence, Excuse, Result, Ruling, weigh
from goldgate.records.trials import Trial
from goldgate.sampling.baseline import Baseline, graded
from goldgate.sampling.grader import Grader, Subject, as_no_calls, is_graded_for, is_usable_for
from goldgate.sampling.sampler import Sampler
from goldgate.together import together


class Reference:
    """What a revision is measured against: stored trials, and live ones if there is a sampler."""

    def __init__(self, live: Sampler | None = None) -> None:
        self.live, self.can_run = live, live is not None
        self.stored: dict[Subject, list[Trial]] = {}  # under today's rules
        self.crashed: set[Subject] = set()  # in every stored trial
        self.ungraded: Counter[Subject] = Counter()  # stored answers that `stored` leaves out

    def trials(self, subject: Subject) -> tuple[list[Trial], list[Trial]]:
        """A subject's stored and live trials."""
        return self.stored.get(subject, []), self.live.trials.get(subject, []) if self.live else []

    def all_trials(self, subject: Subject) -> list[Trial]:
        stored, live = self.trials(subject)
        return [*stored, *live]

    def latest(self, subject: Subject) -> tuple[str, list[Trial]]:
        """When the case was last asked, and those of its stored trials."""
        return "", self.stored.get(subject, [])

    async def draw(self, wanted: Mapping[Subject, int]) -> None:
        if self.live:
            await self.live.draw(wanted)

    def note_lapses(self, subjects: Iterable[Subject], head: Sampler | None = None) -> None:
        """Only a pull request's base says which lapses are usual."""

    async def take(
        self, baseline: Baseline, subjects: Iterable[Subject], grader: Grader
    ) -> list[Trial]:
        """Answers stored under other rules are graded again, so that both sides are measured alike.

        Returns those that were.
        """
        found = {s: [t for t in baseline.of(s.case) if is_usable_for(s, t)] for s in subjects}
        regraded, is_telling = [], shows_calls(baseline.trials)

        async def regrade(subject: Subject, index: int) -> None:
            trial = await grader.graded(subject, found[subject][index])
            if lacks_calls(trial) and is_telling:
                trial = await as_no_calls(grader, subject, trial)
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


async def settle(
    subjects: Sequence[Subject],
    base: Reference,
    head: Sampler,
    *,
    trials: int = 1,
    watched: Collection[Subject] = (),
    named: Collection[Subject] = (),
    excuse_for: Callable[[Subject], Awaitable[Excuse]] | None = None,
) -> Ruling[Subject]:
    """`watched` subjects get a full look, and `named` ones have regressed on an earlier push.

    With no `excuse_for`, the live base is taken on trust.
    """
    excuses: dict[Subject, Excuse] = {} if excuse_for else dict.fromkeys(subjects, "found")
    while True:
        await together(_judge_again(subject, base, head) for subject in subjects)
        evidence = {s: _evidence(s, base, head, s in watched, excuses.get(s)) for s in subjects}
        step = weigh(evidence, base_can_run=base.can_run, trials=trials, named=named)
        if isinstance(step, Ruling):
            # A trial that used a replayed reply can make a suspect. Only live ones convict.
            replayed = head.with_replays(step.accused)
            if not await head.go_live(replayed, as_suspects=not step.broad_drop):
                return step
            continue
        excuses |= await draw_asked(step, base, head, excuse_for)


async def draw_asked(
    asks: Sequence[Ask[Subject]],
    base: Reference,
    head: Sampler,
    excuse_for: Callable[[Subject], Awaitable[Excuse]] | None,
) -> dict[Subject, Excuse]:
    """One round of trials. Returns the excuses that it asked for."""
    on_head, on_base, in_doubt = (
        {ask.case: ask.trials for ask in asks if ask.side == side}
        for side in ("head", "base", "excuse")
    )
    found = await together(map(excuse_for, in_doubt)) if excuse_for else []
    await together([head.draw(on_head), base.draw(on_base)])
    base.note_lapses(on_base, head)
    return dict(zip(in_doubt, found, strict=True))


def results_of(trials: Sequence[Trial]) -> list[Result]:
    return [
        "crash" if trial.answer.error else trial.grade.status if trial.grade else "error"
        for trial in trials
    ]


def repeats(trials: Sequence[Trial]) -> bool:
    """Whether there are several answers, and all are the same."""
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
        suspect=subject in head.suspects,
        excuse=excuse,
    )


async def _judge_again(subject: Subject, base: Reference, head: Sampler) -> None:
    """Equal answers share the judge's verdict. Where that could convict, each gets its own."""
    verdicts = (each for trial in head.trials[subject] for each in trial.judgements)
    if any(not each.passed for each in verdicts) and any(
        t.passed for t in base.all_trials(subject)
    ):
        await head.judge_again(subject, "fail", ())
        if base.live:
            await base.live.judge_again(subject, "pass", base.stored.get(subject, ()))
