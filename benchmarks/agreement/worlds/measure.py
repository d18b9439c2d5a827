"""Sets goldgate's verdicts beside the truth, in the worlds."""

from benchmarks.agreement import libraries
from benchmarks.agreement.worlds import gate
from benchmarks.agreement.worlds.truth import find_drifted, find_truth


def measure(goldgate, changes, folder):
    """Yields a result for each change. The jobs' checkouts and logs stay in the folder."""
    libraries.install()
    drifted = {}
    for change in changes:
        world, drift = change.world, change.drift
        baseline = folder / world.name / "baseline"
        if not baseline.exists():
            gate.record_baseline(goldgate, world, baseline)
        if (world.name, drift) not in drifted:
            drifted[world.name, drift] = find_drifted(world, drift)
        yield {
            "name": change.name,
            "world": world.name,
            **find_truth(change, drifted[world.name, drift]),
            "checks": gate.check(goldgate, baseline, change, folder / change.name),
        }
