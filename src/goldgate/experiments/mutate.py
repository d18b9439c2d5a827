"""Mutation testing: finds the rules and tools whose deletion no case would notice.

Each mutant is checked as a pull request would be, until one case catches it.
"""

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
from goldgate.sampling.stored_runs import StoredRuns
from goldgate.suite.revision import Revision

FIRST_WAVE = 4  # cases tried first, the likeliest to notice; each later wave is four times larger
# caught, missed: some case regressed without the deleted part, or none did.
# broken: the agent no longer runs at all, which says nothing about the cases.
# unread: the agent opens the file for none of the cases, so it may be no part of the agent.
Fate = Literal["caught", "missed", "broken", "unread", "untested"]


class MutantResult(Struct):
    kind: str
    path: str
    line: int | None
    deleted: str
    fate: Fate = "untested"
    caught_by: str | None = None

    @classmethod
    def of(cls, mutant: Mutant) -> Self:
        return cls(mutant.kind, mutant.place.path, mutant.place.line, mutant.deleted)


class Estimate(Struct):
    """What `mutate` or `suggest` will try and what that may cost, worked out beforehand."""

    deletions: int
    cases: int
    agent_calls: tuple[int, int]  # the least and the most
    usd_an_agent_call: float | None  # the baseline's mean
    drafting_calls: int = 0  # at most
    usd_a_drafting_call: float | None = None


def find_mutants(job: Job, revision: Revision, suite: str) -> tuple[Surface, list[Mutant]]:
    """Return the agent without the files that it is known not to read, and all of its mutants.

    The mutants include those of the unread files, so that the report can list them.
    """
    surface = surface_of(revision, suite)
    if not (mutants := list(mutants_of(surface))):
        raise UsageError("no prompt or tool was found; name the agent's prompts under `watch`")
    return as_observed(job, surface), mutants


def estimate_mutate(
    job: Job, surface: Surface, cases: Sequence[Case], mutants: Sequence[Mutant]
) -> Estimate:
    """Estimate the calls: from every mutant being caught at once, to none being caught."""
    count = sum(surface.members.counts(mutant.place.path) for mutant in mutants)
    with StoredRuns(job) as results:
        trials = results.baseline(surface, len(cases)).trials
    costs = [cost for trial in trials if (cost := cost_of(trial.answer)) is not None]
    calls = (count * min(FIRST_WAVE, len(cases)), count * len(cases))
    return Estimate(count, len(cases), calls, statistics.fmean(costs) if costs else None)


def mutate(
    session: Session, surface: Surface, cases: Sequence[Case], mutants: Sequence[Mutant]
) -> tuple[list[MutantResult], Totals]:
    """Test each mutant, and return the results and what they cost."""
    results = [MutantResult.of(mutant) for mutant in mutants]

    async def work() -> None:
        tester = MutationTester(session, surface)
        await tester.prepare(cases)
        if not tester.passing:
            raise ServiceDown("no case passes as the agent stands; see why with `goldgate run`")
        for mutant, result in zip(mutants, results, strict=True):
            result.fate, result.caught_by = await tester.test(mutant)

    _, totals = session.run_all([work])
    return results, note_untested(totals, results)


def note_untested(totals: Totals, results: Sequence[MutantResult]) -> Totals:
    """Return `totals`, with a problem added if a mutant is untested and nothing says why."""
    if totals.problems or all(result.fate != "untested" for result in results):
        return totals
    why = "some deletions were not tested, as a model gave no usable reply; run it again"
    return replace(totals, problems=stopped_by(why))


class MutationTester:
    """Runs the cases on mutants, and compares them with the original agent's trials."""

    def __init__(self, session: Session, surface: Surface) -> None:
        self._session, self._surface = session, surface
        self.live = sampler_for(session, surface, reuse=True)
        self.original = Reference(self.live)
        self.passing: list[Subject] = []  # only these can notice a deletion
        self._subjects: dict[str, Subject] = {}
        self._observed: list[Surface] = []  # the files that it read, in stored and in new trials

    def subject(self, case: Case) -> Subject:
        """Return the case as something to sample; the same object each time."""
        if case.id not in self._subjects:
            [self._subjects[case.id]] = subjects_of(self._session, self._surface.name, [case])
        return self._subjects[case.id]

    async def prepare(self, cases: Sequence[Case]) -> None:
        """Find which cases pass on the original agent, and which files it reads."""
        session, original = self._session, self.original
        subjects = [self.subject(case) for case in cases]
        baseline = session.stored_runs.baseline(self._surface, len(cases))
        await original.load(baseline, subjects, session.grader)
        unstored = [subject for subject in subjects if not original.stored[subject]]
        await original.draw(dict.fromkeys(unstored, 1))
        self.passing = [
            s for s in subjects if any(trial.passed for trial in original.all_trials(s))
        ]
        if self.passing:
            if len(unstored) < len(subjects):
                self._observed.append(self._surface)
            if unstored:
                self._observed.append(self.live.surface())

    @asynccontextmanager
    async def start(self, mutant: Mutant) -> AsyncIterator[Sampler]:
        """Give a sampler for the mutant, which replays the original agent's recordings.

        Raises UsageError if the mutant cannot be loaded, as when its tools file has no tool left.
        """
        tree = self._surface.tree.edited({mutant.place.path: mutant.content})
        variant = Surface(tree, self._surface.settings, self._surface.name)
        recordings = Recordings(lambda case: self.original.all_trials(self._subjects[case.id]))
        sampler = sampler_for(self._session, variant, reuse=True, recordings=recordings)
        try:
            yield sampler
        finally:
            await sampler.runner.close()

    async def test(self, mutant: Mutant) -> tuple[Fate, str | None]:
        """Return the mutant's fate and, if one case caught it, that case's id."""
        if self._observed and not any(
            seen.members.counts(mutant.place.path) for seen in self._observed
        ):
            return "unread", None
        most_relevant = sorted(self.passing, key=lambda s: _relevance(mutant, s.case), reverse=True)
        try:
            async with self.start(mutant) as mutated:
                return await self._test_in_waves(most_relevant, mutated)
        except UsageError:
            return "broken", None

    async def _test_in_waves(
        self, subjects: Sequence[Subject], mutated: Sampler
    ) -> tuple[Fate, str | None]:
        """Run ever larger groups of the cases, and stop at the first that catches the mutant."""
        done, size = 0, FIRST_WAVE
        is_undecided = False
        while done < len(subjects):
            wave = await self._affected(subjects[done : done + size], mutated)
            done, size = done + size, 4 * size
            if not wave:
                continue
            ruling = await settle(wave, self.original, mutated)
            caught = [s for s in wave if ruling.outcomes[s] == "regressed"]
            if caught and not await _runs_at_all(subjects, mutated):
                return "broken", None
            if caught or ruling.broad_drop:
                return "caught", caught[0].case.id if caught else None
            is_undecided |= bool(ruling.undecided)
        return "untested" if is_undecided else "missed", None

    async def _affected(self, subjects: Sequence[Subject], mutated: Sampler) -> list[Subject]:
        """Return the cases whose requests or answers on the mutant differ from the original's.

        The rest need no live trial. Without this step, a flaky one would be paid for on every
        mutant.
        """
        reached: set[Subject] = set()
        await mutated.draw_up_to(dict.fromkeys(subjects, 1))
        for index in range(REPLAYS):
            due = [s for s in subjects if s not in reached and self.original.all_trials(s)[index:]]
            await mutated.draw_up_to(dict.fromkeys(due, index + 1))
            for subject in due:
                recorded = self.original.all_trials(subject)[index]
                if not is_unchanged(mutated.trials[subject][index].answer, recorded.answer):
                    reached.add(subject)
        return [subject for subject in subjects if subject in reached]


async def _runs_at_all(subjects: Sequence[Subject], mutated: Sampler) -> bool:
    """Return whether the mutant answers any case without crashing."""

    def answered() -> bool:
        return any(set(results_of(own)) - {"crash"} for own in mutated.trials.values())

    if not answered():
        await mutated.draw(dict.fromkeys(subjects[-FIRST_WAVE:], 1))
    return answered()


def _relevance(mutant: Mutant, case: Case) -> tuple[bool, int]:
    """Return a sort key for how likely the case is to notice the deletion.

    A case that requires a tool which the deleted text names ranks highest. Shared words come next.
    """
    expected = case.expectation
    about = [case.id, as_text(case.stimulus.question), *expected.phrases, *expected.rubric]
    shared = _stems(mutant.deleted) & _stems(" ".join(about))
    return any(name in mutant.deleted for name in expected.required_tools), len(shared)


def _stems(text: str) -> set[str]:
    """Return the first five letters of each longer word."""
    # Five letters are enough to tell words apart, and to join "refund" with "refunded".
    return {word[:5] for word in re.findall(r"[^\W_]{4,}", text.casefold())}
