"""Simulate the search for the hunk that broke a case.

Run `python -m benchmarks.blame`; benchmarks/README.md quotes its table.
"""

import argparse
import asyncio
import random
from collections import Counter
from dataclasses import dataclass

from goldgate.blame import find_culprit


@dataclass(frozen=True)
class Scenario:
    hunks: int = 8
    causes: int = 1  # independent groups of hunks, each of which breaks the case
    together: int = 1  # hunks in each group
    healthy: float = 0.995
    broken: float = 0.0
    dependent: bool = False  # one hunk does not run without a certain other


SCENARIOS = {
    "one culprit": Scenario(),
    "one culprit, and a hunk that needs another to run": Scenario(dependent=True),
    "one culprit among 40": Scenario(hunks=40),
    "two hunks, only together": Scenario(together=2),
    "two independent culprits (either is right)": Scenario(causes=2),
    "the case falls only to 0.5": Scenario(broken=0.5),
    "the case passed only 0.7 before": Scenario(healthy=0.7),
    "no culprit: the case passes 0.5 whatever is applied": Scenario(causes=0, healthy=0.5),
}


async def search(scenario, rng):
    """One search: "right", "wrong" or "not found", and the calls that it took."""
    drawn = iter(rng.sample(range(scenario.hunks), scenario.causes * scenario.together))
    causes = [{next(drawn) for _ in range(scenario.together)} for _ in range(scenario.causes)]
    user, needed = rng.sample(range(scenario.hunks), 2)
    calls = 0

    async def passes(mix):
        nonlocal calls
        calls += 1
        if scenario.dependent and user in mix and needed not in mix:
            return None
        hit = any(cause <= mix for cause in causes)
        return rng.random() < (scenario.broken if hit else scenario.healthy)

    found = set((await find_culprit(scenario.hunks, passes)).hunks)
    return ("right" if found in causes else "wrong" if found else "not found"), calls


async def measure(scenario, count, seed):
    """The share of each result over `count` searches, and the calls of each."""
    rng = random.Random(seed)
    searches = [await search(scenario, rng) for _ in range(count)]
    shares = Counter()
    for result, _ in searches:
        shares[result] += 1 / count
    return shares, [calls for _, calls in searches]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print("| Change | Right | Wrong | Not found | Mean calls | Most calls |\n" + "|---" * 6 + "|")
    for name, scenario in SCENARIOS.items():
        shares, calls = asyncio.run(measure(scenario, options.searches, options.seed))
        figures = [f"{shares[result]:.1%}" for result in ("right", "wrong", "not found")]
        print(f"| {name} | {' | '.join(figures)} | {sum(calls) / len(calls):.1f} | {max(calls)} |")


if __name__ == "__main__":
    main()
