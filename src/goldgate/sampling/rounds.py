"""The one loop of the gate: weigh the evidence, draw the trials that it asks for, repeat."""

from collections.abc import Iterable, Mapping, Sequence

from goldgate.evidence.rule import Ruling, weigh
from goldgate.gate import rows
from goldgate.records.trials import Trial
from goldgate.sampling.baseline import Baseline, graded
from goldgate.sampling.grader import Grader, Subject, is_graded_for, is_usable_for
from goldgate.sampling.sampler import Sampler
from goldgate.together import together


class Yardstick:
    """What a revision is measured against: stored trials, and live ones if there is a sampler."""

    def __init__(self, live: Sampler | None = None) -> None:
        self.live, self.can_run = live, live is not None
        self.stored: dict[str, list[Trial]] = {}  # by subject, under today's rules

    def trials(self, name: str) -> tuple[list[Trial], list[Trial]]:
        """A subject's stored and live trials."""
        return self.stored.get(name, []), self.live.trials.get(name, []) if self.live else []

    def all_trials(self, name: str) -> list[Trial]:
        stored, live = self.trials(name)
        return [*stored, *live]

    async def draw(self, wanted: Mapping[Subject, int]) -> None:
        if self.live:
            await self.live.draw(wanted)

    async def take(
        self, baseline: Baseline, subjects: Iterable[Subject], grader: Grader
    ) -> list[Trial]:
        """Answers stored under other rules are graded again, so that both sides are measured alike.

        Returns those that were.
        """
        found = {s: [t for t in baseline.of(s.case) if is_usable_for(s, t)] for s in subjects}
        regraded = []

        async def regrade(subject: Subject, index: int) -> None:
            found[subject][index] = await grader.graded(subject, found[subject][index])
            regraded.append(found[subject][index])

        await together(
            regrade(subject, index)
            for subject, trials in found.items()
            for index, trial in enumerate(trials)
            if not is_graded_for(subject, trial)
        )
        self.stored = {subject.name: graded(trials) for subject, trials in found.items()}
        return regraded


async def settle(subjects: Sequence[Subject], base: Yardstick, head: Sampler) -> Ruling:
    by_name = {subject.name: subject for subject in subjects}
    while True:
        evidence = {
            name: rows.evidence_of(*base.trials(name), head.trials[name]) for name in by_name
        }
        step = weigh(evidence, base_can_run=base.can_run)
        if isinstance(step, Ruling):
            return step
        on_head, on_base = (
            {by_name[ask.case]: ask.trials for ask in step if ask.side == side}
            for side in ("head", "base")
        )
        await together([head.draw(on_head), base.draw(on_base)])
