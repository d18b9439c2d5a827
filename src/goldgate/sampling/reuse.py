"""Tying a run to all that its answers depended on, and telling which revisions it then serves."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from goldgate.agents.observing.untracked import content_key, is_env_file
from goldgate.changes.surface import Surface
from goldgate.git.tree import Tree
from goldgate.records.footprint import Footprint, united
from goldgate.records.trials import Run
from goldgate.sampling.baseline import SAMPLES


def footprint_of(run: Run, fresh: Footprint | None, earlier: Iterable[Run]) -> Footprint | None:
    """`fresh` is what this job has seen. An answer from an `earlier` run brings that run's."""
    unexplained = {trial.answer.id for trial in run.trials}
    parts = []
    for old in earlier:
        if used := unexplained.intersection(trial.answer.id for trial in old.trials):
            parts.append(old.footprint)
            unexplained -= used
    whole = united([*parts, *([fresh] if unexplained else [])])
    return whole and replace(whole, stimuli=tuple(sorted(_seen_through(run))))


def _seen_through(run: Run) -> set[str]:
    """The stimuli for which the agent got as far as all the files that it needs.

    A crash may come before that. So may a wrong answer, where most are wrong, as in an outage.
    """
    samples = [t for t in run.trials if t.purpose in SAMPLES and t.answer.error is None]
    answered = {trial.stimulus for trial in samples}
    passed = {trial.stimulus for trial in samples if trial.passed}
    return answered if 2 * len(passed) >= len(answered) else passed


def stamp(run: Run, surface: Surface, footprint: Footprint | None) -> None:
    seen = footprint if surface.suite.agent.is_observed else Footprint()
    under = surface.under(seen)
    run.fingerprint, run.footprint = under.fingerprint, seen and replace(seen, exact=under.exact)


class Reuse:
    """`on_disk` is the revision that the work tree at `root` holds."""

    def __init__(self, root: Path, on_disk: Tree) -> None:
        self._on_disk = on_disk
        self._key_on_disk = cache(lambda path: content_key(root / path))

    def serves(
        self,
        surface: Surface,
        fingerprint: str,
        seen: Footprint | None,
        *,
        quickly: bool = False,
        any_env: bool = False,
    ) -> bool:
        """Whether a stored run's answers are the revision's too. `quickly` may miss that."""
        under = surface.under(seen)
        # Another revision's builds are not here to compare, but its `.env` would be this one.
        is_here = surface.tree.id == self._on_disk.id
        if any(
            (not any_env if is_env_file(path) else is_here) and key != self._key_on_disk(path)
            for path, key in under.members.untracked.items()
        ):
            return False
        if seen and seen.exact == under.exact:
            return True
        return not quickly and fingerprint == under.fingerprint
