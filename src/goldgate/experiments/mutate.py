"""Would the suite notice? Each mutant is gated like a pull request, until one case catches it."""

import re
import statistics
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Literal, Self

from msgspec import Struct

from goldgate.changes.surface import Surface
from goldgate.experiments.mutants import Mutant, mutants_of
from goldgate.experiments.variants import as_observed, sampler_for, subjects_of
from goldgate.gate.record import surface_of
from goldgate.gate.replay import REPLAYS
from goldgate.llm.ledger import cost_of
from goldgate.records.cases import Case, as_text
from goldgate.records.errors import ServiceDown, UsageError
from goldgate.records.report import stopped_by
from goldgate.sampling.baseline import Recordings, is_unchanged
from goldgate.sampling.grader import Subject
from goldgate.sampling.job import Job, Totals
from goldgate.sampling.rounds import Reference, results_of, settle
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session
from goldgate.sampling.stored_runs import Results
from goldgate.suite.revision import Revision

FIRST_WAVE = 4  # cases tried first, the likeliest to notice; each later wave is four times larger

# broken: the agent no longer runs at all, which says nothing about the cases.
# unread: the agent opens the file for none of the cases, so it may be no part of the agent.
Fate = Literal["caught", "missed", "broken", "unread", "untested"]


class Tested(Struct):
    kind: str
    path: str
    line: int | None
    deleted: str
    fate: Fate = "untested"
    caught_by: str | None = None

    @classmethod
    def of(cls, mutant: Mutant) -> Self:
        return cls(mutant.kind, mutant.place.path, mutant.place.line, mutant.deleted)


def mutate(
    session: Session, surface: Surface, cases: Sequence[Case], mutants: Sequence[Mutant]
) -> tuple[list[Tested], Totals]:
    results = [*map(Tested.of, mutants)]

    async def work() -> None:
        mutation = Mutation(session, surface)
        await mutation.begin(cases)
        if not mutation.passing:
            raise ServiceDown("no case passes as the agent stands; see why with `goldgate run`")
        for mutant, result in zip(mutants, results, strict=True):
            result.fate, result.caught_by = await mutation.fate(mutant)

    _, totals = session.carry_out([work])
    return results, with_untested(totals, results)


def with_untested(totals: Totals, results: Sequence[Tested]) -> Totals:
    if totals.problems or all(result.fate != "untested" for result in results):
        return totals
    why = "some deletions were not tested, as a model gave no usable reply; run it again"
    return replace(totals, problems=stopped_by(why))


class Mutation:
    """The whole agent, against whose recordings each of its mutants is run."""

    def __init__(self, session: Session, surface: Surface) -> None:
        self._session, self._surface = session, surface
        self.live = sampler_for(session, surface, reuse=True)
        self.whole = Reference(self.live)
        self.passing: list[Subject] = []
        self._subjects: dict[str, Subject] = {}
        self._seen: list[Surface] = []

    def subject(self, case: Case) -> Subject:
        if case.id not in self._subjects:
            [self._subjects[case.id]] = subjects_of(self._session, self._surface.name, [case])
        return self._subjects[case.id]

    async def begin(self, cases: Sequence[Case]) -> None:
        """Finds the cases that have something to lose, and the files that the agent reads."""
        session, whole, subjects = self._session, self.whole, [*map(self.subject, cases)]
        baseline = session.results.baseline(self._surface, len(cases))
        await whole.take(baseline, subjects, session.grader)
        unstored = [subject for subject in subjects if not whole.stored[subject]]
        await whole.draw(dict.fromkeys(unstored, 1))
        self.passing = [s for s in subjects if any(trial.passed for trial in whole.all_trials(s))]
        if self.passing:
            self._seen += [self._surface] * (len(unstored) < len(subjects))
            self._seen += [self.live.surface()] if unstored else []

    @asynccontextmanager
    async def damaged(self, mutant: Mutant) -> AsyncIterator[Sampler]:
        """Raises UsageError for such as a tools file with no tool left."""
        tree = self._surface.tree.edited({mutant.place.path: mutant.content})
        variant = Surface(tree, self._surface.settings, self._surface.name)
        recordings = Recordings(lambda case: self.whole.all_trials(self._subjects[case.id]))
        sampler = sampler_for(self._session, variant, reuse=True, recordings=recordings)
        try:
            yield sampler
        finally:
            await sampler.runner.close()

    async def fate(self, mutant: Mutant) -> tuple[Fate, str | None]:
        """And the id of the case that caught it."""
        if self._seen and not any(seen.members.holds(mutant.place.path) for seen in self._seen):
            return "unread", None
        likeliest = sorted(self.passing, key=lambda s: _affinity(mutant, s.case), reverse=True)
        try:
            async with self.damaged(mutant) as damaged:
                return await self._in_waves(likeliest, damaged)
        except UsageError:
            return "broken", None

    async def _in_waves(
        self, subjects: Sequence[Subject], damaged: Sampler
    ) -> tuple[Fate, str | None]:
        done, size = 0, FIRST_WAVE
        unsure = False
        while done < len(subjects):
            wave = await self._reached(subjects[done : done + size], damaged)
            done, size = done + size, 4 * size
            if not wave:
                continue
            ruling = await settle(wave, self.whole, damaged)
            caught = [s for s in wave if ruling.outcomes[s] == "regressed"]
            if caught and not await _runs_at_all(subjects, damaged):
                return "broken", None
            if caught or ruling.broad_drop:
                return "caught", caught[0].case.id if caught else None
            unsure |= bool(ruling.unsettled)
        return "untested" if unsure else "missed", None

    async def _reached(self, subjects: Sequence[Subject], damaged: Sampler) -> list[Subject]:
        """Less those that replay unchanged. A flaky one would otherwise be paid for."""
        reached: set[Subject] = set()
        await damaged.draw_up_to(dict.fromkeys(subjects, 1))
        for index in range(REPLAYS):
            due = [s for s in subjects if s not in reached and self.whole.all_trials(s)[index:]]
            await damaged.draw_up_to(dict.fromkeys(due, index + 1))
            for subject in due:
                recorded = self.whole.all_trials(subject)[index]
                if not is_unchanged(damaged.trials[subject][index].answer, recorded.answer):
                    reached.add(subject)
        return [subject for subject in subjects if subject in reached]


async def _runs_at_all(subjects: Sequence[Subject], damaged: Sampler) -> bool:
    def answered() -> bool:
        return any(set(results_of(own)) - {"crash"} for own in damaged.trials.values())

    if not answered():
        await damaged.draw(dict.fromkeys(subjects[-FIRST_WAVE:], 1))
    return answered()


def _affinity(mutant: Mutant, case: Case) -> tuple[bool, int]:
    expected = case.expectation
    about = [case.id, as_text(case.stimulus.question), *expected.phrases, *expected.rubric]
    shared = _stems(mutant.deleted) & _stems(" ".join(about))
    return any(name in mutant.deleted for name in expected.required_tools), len(shared)


def _stems(text: str) -> set[str]:
    """Five letters are enough to tell words apart, and to join "refund" with "refunded"."""
    return {word[:5] for word in re.findall(r"[^\W_]{4,}", text.casefold())}


# What `mutate` and `suggest` will try, and what that may cost, before anything is run.


class Estimate(Struct):
    deletions: int
    cases: int
    agent_calls: tuple[int, int]  # from, to
    usd_an_agent_call: float | None  # as in the baseline
    drafting_calls: int = 0  # at most
    usd_a_drafting_call: float | None = None


def targets(job: Job, revision: Revision, suite: str) -> tuple[Surface, list[Mutant]]:
    """The agent as it was seen to be. The mutants include those of files that it never read."""
    surface = surface_of(revision, suite)
    if not (mutants := list(mutants_of(surface))):
        raise UsageError("no prompt or tool was found; name the agent's prompts under `watch`")
    return as_observed(job, surface), mutants


def for_mutate(
    job: Job, surface: Surface, cases: Sequence[Case], mutants: Sequence[Mutant]
) -> Estimate:
    count = sum(surface.members.holds(mutant.place.path) for mutant in mutants)
    with Results(job) as results:
        trials = results.baseline(surface, len(cases)).trials
    costs = [cost for trial in trials if (cost := cost_of(trial.answer)) is not None]
    calls = (count * min(FIRST_WAVE, len(cases)), count * len(cases))
    return Estimate(count, len(cases), calls, statistics.fmean(costs) if costs else None)
