"""Sets goldgate's verdicts beside the truth, for many changes."""

import os
import shutil
import time
from concurrent.futures import ProcessPoolExecutor, as_completed

from benchmarks.agreement import gate, libraries
from benchmarks.agreement.truth.live import find_truth


def measure(goldgate, changes, folder, *, jobs=1, days_ago=0, keep=False):
    """Yields a result for each change as it is ready. With `keep`, its repositories stay."""
    libraries.install()
    samples = {change.sample.name: change.sample for change in changes}
    # Processes, so that no stand-in waits for another's turn, and each change's CPU can be counted.
    pool = ProcessPoolExecutor(jobs)
    try:
        recording = {
            name: pool.submit(gate.record_baseline, goldgate, sample, folder / name, days_ago)
            for name, sample in samples.items()
        }
        baselines = {name: future.result() for name, future in recording.items()}
        futures = [
            pool.submit(_one, goldgate, baselines[change.sample.name], change, folder, keep)
            for change in changes
        ]
        for future in as_completed(futures):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _one(goldgate, baseline, change, folder, keep):
    started, cpu_before = time.monotonic(), _cpu_seconds()
    folder = folder / str(change.number)
    result = {
        "number": change.number,
        "agent": change.sample.name,
        "kind": change.kind,
        "has_moved": change.has_moved,
        "diff": change.diff(),
        **find_truth(change),
        "key": gate.check(goldgate, baseline, change, folder / "key", has_key=True),
        "no_key": gate.check(goldgate, baseline, change, folder / "no_key", has_key=False),
    }
    if not keep:
        shutil.rmtree(folder)
    seconds, cpu_seconds = time.monotonic() - started, _cpu_seconds() - cpu_before
    return result | {"seconds": round(seconds, 1), "cpu_seconds": round(cpu_seconds, 1)}


def _cpu_seconds():
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system
