"""Runs the cases on several variants of the agent, and compares each with the first."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import Struct, field

from goldgate.changes.surface import Surface
from goldgate.experiments.variants import sampler_for, subjects_of
from goldgate.gate import results
from goldgate.gate.results import CaseResult
from goldgate.judge.model import NoVerdict
from goldgate.judge.pairwise import prefer
from goldgate.llm.ledger import cost_of
from goldgate.records.cases import Case
from goldgate.records.report import Outcome, Problem, stopped_by
from goldgate.records.tally import Tally
from goldgate.records.trials import mean_scores
from goldgate.sampling.baseline import graded
from goldgate.sampling.grader import Subject
from goldgate.sampling.job import Totals
from goldgate.sampling.rounds import Reference, settle
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session
from goldgate.together import together


class Variant(Struct):
    """One variant's results."""

    name: str
    model: str | None
    passed: Tally
    interval: tuple[float, float]  # 95%, over the cases
    cost_usd: float | None  # of one pass over the cases
    median_seconds: float
    slowest_seconds: float
    broad_drop: bool = False  # the suite as a whole passes less often than on the first variant
    preferred: dict[str, int] = field(default_factory=dict)  # wins, ties and losses
    scores: dict[str, float] = field(default_factory=dict)  # the mean over the cases, by name


class CaseDifference(Struct):
    """A case whose pass rate is not the same in every variant."""

    id: str
    tallies: list[Tally | None]  # for each variant
    outcomes: list[Outcome | None]  # None for the first


class Matrix(Struct):
    """The result of `compare`, which is also its JSON output."""

    variants: list[Variant] = field(default_factory=list)
    differences: list[CaseDifference] = field(default_factory=list)


def compare(
    session: Session,
    variants: dict[str, Surface],
    cases: Sequence[Case],
    trials: int,
    pairwise: bool,
) -> tuple[Matrix, Totals]:
    """Give each case `trials` trials on each variant, and return the results and what they cost.

    If a problem ends the work early, the matrix holds what was found until then.
    """
    matrix, problems = Matrix(), list[Problem]()

    async def work() -> None:
        subjects = subjects_of(session, next(iter(variants.values())).name, cases)
        samplers = [sampler_for(session, variant, reuse=False) for variant in variants.values()]
        await together(sampler.draw(dict.fromkeys(subjects, trials)) for sampler in samplers)
        # Now, since the extra trials that suspect cases get below would skew the figures.
        matrix.variants += map(_summarise, variants, samplers)
        for name, sampler in zip(variants, samplers, strict=True):
            problems.extend(results.undecided(_ungraded_cases(name, sampler), []))

        first, *others = samplers
        rulings = [await settle(subjects, Reference(first), other) for other in others]
        for subject in subjects:
            tallies = [results.tally(sampler.trials[subject]) for sampler in samplers]
            if len({tally and tally.rate for tally in tallies}) > 1:
                outcomes = [None, *(ruling.outcomes[subject] for ruling in rulings)]
                matrix.differences.append(CaseDifference(subject.case.id, tallies, outcomes))
        for variant, ruling, other in zip(matrix.variants[1:], rulings, others, strict=True):
            variant.broad_drop = ruling.broad_drop
            if pairwise:
                variant.preferred = await _pairwise_counts(
                    session, subjects, other, first, problems
                )

    _, totals = session.run_all([work])
    return matrix, replace(totals, problems=list(dict.fromkeys([*totals.problems, *problems])))


def _summarise(name: str, sampler: Sampler) -> Variant:
    """Return the pass rate, cost, times and scores of the sampler's trials so far."""
    by_case = list(sampler.trials.values())
    answers = [trial.answer for trials in by_case for trial in trials]
    rate = results.pass_rate(map(results.tally, by_case)) or Tally(0, 0)
    costs = [cost for answer in answers if (cost := cost_of(answer)) is not None]
    seconds = [answer.seconds for answer in answers]
    return Variant(
        name,
        sampler.model,
        rate,
        rate.interval,
        statistics.fmean(costs) * len(by_case) if costs else None,
        statistics.median(seconds),
        max(seconds),
        scores=mean_scores(mean_scores(trial.scores for trial in own) for own in by_case),
    )


def _ungraded_cases(name: str, sampler: Sampler) -> Iterator[CaseResult]:
    """Yield an errored result for each case of which no trial could be graded."""
    for subject, trials in sampler.trials.items():
        if not graded(trials):
            problem = Problem("ungraded", f"{results.first_error(trials)} ({name})")
            yield CaseResult(subject.case, name, "errored", undecided=problem)


async def _pairwise_counts(
    session: Session,
    subjects: Sequence[Subject],
    variant: Sampler,
    first: Sampler,
    problems: list[Problem],
) -> dict[str, int]:
    """Return how often the judge prefers `variant`'s answer to `first`'s: wins, ties and losses.

    A pair that could not be judged is added to `problems`.
    """
    counts = Counter(wins=0, ties=0, losses=0)

    async def ask(subject: Subject) -> None:
        case = subject.case
        answers = [t.answer for side in (variant, first) for t in graded(side.trials[subject])[:1]]
        if len(answers) == 2:
            try:
                chosen = await prefer(
                    session.grader.judge, case.stimulus, case.expectation, *answers
                )
            except NoVerdict as error:
                problems.extend(stopped_by(f"a pair could not be judged: {error}"))
            else:
                counts[{"first": "wins", "tie": "ties", "second": "losses"}[chosen.winner]] += 1

    await together(map(ask, subjects))
    return dict(counts)
