"""Would the suite notice? Each mutant is gated like a pull request, until one case catches it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from goldgate.changes.surface import Surface
from goldgate.changes.words import words_in
from goldgate.experiments.bench import sampler_for, subjects_of
from goldgate.experiments.mutants import Mutant
from goldgate.records.cases import Case, as_text
from goldgate.records.errors import ServiceDown, UsageError
from goldgate.records.problems import stopped_by
from goldgate.sampling.grader import Subject
from goldgate.sampling.job import Totals
from goldgate.sampling.recordings import Recordings
from goldgate.sampling.rounds import Reference, results_of, settle
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session

FIRST_WAVE = 4  # cases tried first, the likeliest to notice; each later wave is four times larger

# broken: the agent no longer runs at all, which says nothing about the cases.
Fate = Literal["caught", "missed", "broken", "untested"]


class Tested(Struct):
    kind: str
    path: str
    line: int | None
    deleted: str
    fate: Fate = "untested"
    caught_by: str | None = None


def mutate(
    session: Session, surface: Surface, cases: Sequence[Case], mutants: Sequence[Mutant]
) -> tuple[list[Tested], Totals]:
    results = [Tested(m.kind, m.place.path, m.place.line, m.deleted) for m in mutants]

    async def work() -> None:
        subjects = subjects_of(session, surface.name, cases)
        whole = Reference(sampler_for(session, surface, reuse=True))
        await whole.take(session.results.baseline(surface, len(cases)), subjects, session.grader)
        await whole.draw({subject: 1 for subject in subjects if not whole.stored[subject]})
        passing = [s for s in subjects if any(trial.passed for trial in whole.all_trials(s))]
        if not passing:
            raise ServiceDown("no case passes as the agent stands; see why with `goldgate run`")
        by_id = {subject.case.id: subject for subject in subjects}
        recordings = Recordings(lambda case: whole.all_trials(by_id[case.id]))
        for mutant, result in zip(mutants, results, strict=True):
            tree = surface.tree.edited({mutant.place.path: mutant.content})
            damaged = sampler_for(
                session,
                Surface(tree, surface.settings, surface.name),
                reuse=True,
                recordings=recordings,
            )
            likeliest = sorted(passing, key=lambda s: _affinity(mutant, s.case), reverse=True)
            try:
                result.fate, result.caught_by = await _fate(likeliest, whole, damaged)
            except UsageError:  # such as a tools file with no tool left
                result.fate = "broken"
            await damaged.runner.close()

    _, totals = session.carry_out([work])
    if any(result.fate == "untested" for result in results) and not totals.problems:
        why = "some cases could not be graded on a mutant; run it again"
        totals = replace(totals, problems=stopped_by(why))
    return results, totals


async def _fate(
    subjects: Sequence[Subject], whole: Reference, damaged: Sampler
) -> tuple[Fate, str | None]:
    done, size = 0, FIRST_WAVE
    unsure = False
    while done < len(subjects):
        wave = subjects[done : done + size]
        ruling = await settle(wave, whole, damaged)
        caught = [s for s in wave if ruling.outcomes[s] == "regressed"]
        if caught and not await _runs_at_all(subjects, damaged):
            return "broken", None
        if caught or ruling.broad_drop:
            return "caught", caught[0].case.id if caught else None
        unsure |= bool(ruling.unsettled)
        done, size = done + size, 4 * size
    return "untested" if unsure else "missed", None


async def _runs_at_all(subjects: Sequence[Subject], damaged: Sampler) -> bool:
    def answered() -> bool:
        return any(set(results_of(own)) - {"crash"} for own in damaged.trials.values())

    if not answered():
        await damaged.draw(dict.fromkeys(subjects[-FIRST_WAVE:], 1))
    return answered()


def _affinity(mutant: Mutant, case: Case) -> tuple[bool, int]:
    expected = case.expectation
    about = [case.id, as_text(case.stimulus.question), *expected.phrases, *expected.rubric]
    shared = set(words_in(mutant.deleted)).intersection(words_in(" ".join(about)))
    return any(name in mutant.deleted for name in expected.required_tools), len(shared)
