"""What `mutate` and `suggest` will try, and what that may cost, before anything is run."""

import statistics
from collections.abc import Sequence

from msgspec import Struct

from goldgate.changes.surface import Surface
from goldgate.experiments.bench import as_observed
from goldgate.experiments.mutants import Mutant, mutants_of
from goldgate.experiments.mutate import FIRST_WAVE
from goldgate.experiments.suggest import ROUNDS
from goldgate.gate.record import surface_of
from goldgate.llm.ledger import cost_of
from goldgate.records.cases import Case
from goldgate.records.errors import UsageError
from goldgate.sampling.job import Job
from goldgate.sampling.stored_runs import Results
from goldgate.suite.revision import Revision

_TRIALS_A_GAP = 20  # 6 on the agent and 8 on the mutant prove a draft; the rest go on rejected ones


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


def for_suggest(
    job: Job,
    surface: Surface,
    cases: Sequence[Case],
    mutants: Sequence[Mutant],
    usd_a_draft: float | None,
) -> Estimate:
    """From no gap to nothing but gaps, which is all that an empty suite has."""
    found = for_mutate(job, surface, cases, mutants)
    least, most = found.agent_calls
    found.agent_calls = (least or found.deletions, most + _TRIALS_A_GAP * found.deletions)
    found.drafting_calls, found.usd_a_drafting_call = ROUNDS * found.deletions, usd_a_draft
    return found
