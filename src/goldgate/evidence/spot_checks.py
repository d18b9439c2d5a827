"""Choosing the spot checks: the few cases that run wholly live to check what their replays say."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from goldgate.records.answers import Answer
from goldgate.records.digest import digest

Key = TypeVar("Key", bound=Hashable)  # stands for a case

FEWEST, SHARE = 3, 1 / 20
_FOR_MORE_PROMPTS = 2  # cases; each prompt's replies may have a parser of their own


@dataclass
class Candidate:
    """A case that has passed on head only with replayed replies."""

    replays: Sequence[Answer]
    base: Sequence[bool]  # whether each of the base's trials passed
    was_asked: bool = False  # by an earlier run, or a shard of this one

    @property
    def is_steady(self) -> bool:
        return all(self.base)

    @property
    def has_unsure_date(self) -> bool:
        """Whether a replayed date may be a day off, or have had its day and month swapped."""
        return any(c.replayed == "timeless" for a in self.replays for c in a.agent_calls)

    @cached_property
    def endpoints(self) -> set[object]:
        return {(c.model, c.endpoint) for answer in self.replays for c in answer.agent_calls}

    @cached_property
    def prompts(self) -> set[object]:
        return {call.kind for answer in self.replays for call in answer.agent_calls}

    def seconds(self, of_calls: Callable[[list[float]], float]) -> float:
        """Return the longest model time of any replay. `of_calls` is `sum` or `max`."""
        return max(of_calls([0.0, *(c.seconds for c in a.agent_calls)]) for a in self.replays)


def choose_spot_checks(candidates: Mapping[Key, Candidate], seed: str) -> list[Key]:
    """Return three cases, or one in twenty if that is more, and any more that coverage takes.

    They include the slowest case, the slowest call, and every model and endpoint. Cases that always
    pass on the base come first, and among them those with a prompt or a tool that no other has.
    """

    def rank(key: Key) -> tuple[bool, bool, str]:
        return not candidates[key].was_asked, not candidates[key].is_steady, digest(seed, str(key))

    ranked = sorted(candidates, key=rank)
    steady = [key for key in ranked if candidates[key].is_steady] or ranked
    chosen = {key: candidates[key] for key in ranked if candidates[key].was_asked}
    for total in (sum, max) if steady else ():
        slowest = max(steady, key=lambda key: candidates[key].seconds(total))
        chosen[slowest] = candidates[slowest]

    def cover(keys: list[Key], traits: Callable[[Candidate], set[object]], most: float) -> None:
        covered = set[object]().union(*map(traits, chosen.values()))
        for key in keys:
            if len(chosen) < most and not traits(candidates[key]) <= covered:
                chosen[key] = candidates[key]
                covered |= traits(candidates[key])

    wanted = max(FEWEST, math.ceil(SHARE * len(candidates)))
    cover(ranked, lambda each: each.endpoints, math.inf)
    cover(steady, lambda each: each.prompts, wanted + _FOR_MORE_PROMPTS)
    cover(steady, lambda each: {c.name for answer in each.replays for c in answer.calls}, wanted)
    cover(ranked, lambda each: {id(each)}, wanted)
    return list(chosen)
