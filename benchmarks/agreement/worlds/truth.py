"""What a change really does: each side runs live in a job of its own, without goldgate."""

import tempfile
from pathlib import Path

from benchmarks.agreement import programs
from benchmarks.agreement.truth.live import TRIALS, find_failures
from benchmarks.agreement.worlds.job import job


def find_drifted(world, drift):
    """Returns the cases that the base fails after that drift."""
    failures = _failures(world, world.files, drift)
    if bool(failures) != (drift in ("model", "service")) or failures.keys() != _steady(failures):
        raise RuntimeError(f"{world.name}, with drift {drift!r}, fails {failures} on the base")
    return sorted(failures)


def find_truth(change, drifted):
    """Returns the `truth` ("break", "harmless" or "unclear"), and the cases that are `broken`."""
    failures = _failures(change.world, change.files(), change.drift)
    own = {case: reasons for case, reasons in failures.items() if case not in drifted}
    truth = "break" if _steady(own) else "unclear" if own else "harmless"
    return {"truth": truth, "broken": sorted(own), "drifted": drifted}


def _steady(failures):
    return {case for case, reasons in failures.items() if len(reasons) == TRIALS}


def _failures(world, files, drift):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        programs.write(folder, files)
        with job(world, folder, drift) as (env, model):
            return find_failures(world.sample, folder, env, model)
