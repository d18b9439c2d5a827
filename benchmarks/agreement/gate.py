"""Runs the goldgate that is measured: a baseline for each agent, and a check of each change."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks.agreement import programs
from benchmarks.agreement.model.server import StrictModel


@dataclass
class Baseline:
    folder: Path  # the repository, with goldgate's store in it
    held: dict  # what the provider stored of the recorded replies


def record_baseline(goldgate, sample, folder, days_ago):
    programs.commit(folder, sample.files(), "main")
    clock = ["faketime", "--exclude-monotonic", "-f", f"-{days_ago}d"] if days_ago else []
    with StrictModel() as model:
        done = programs.run(
            [*clock, goldgate, "run", "--baseline"], folder, programs.environment(model)
        )
    if done.returncode:
        raise RuntimeError(f"no baseline for {sample.name}:\n{done.stdout}{done.stderr}")
    return Baseline(folder, model.held)


def check(goldgate, baseline, change, folder, has_key):
    """Returns the `verdict` on a change, `why`, and the model `calls` that were paid for.

    It runs in a new copy of the baseline's repository, and leaves its output beside that.
    """
    shutil.copytree(baseline.folder, folder, symlinks=True)
    programs.commit(folder, change.files, "change")
    command = [goldgate, "check", "--base", "main", "--format", "json"]
    with StrictModel(change.has_moved, baseline.held) as model:
        done = programs.run(command, folder, programs.environment(model, has_key))
    folder.with_suffix(".json").write_text(done.stdout)
    folder.with_suffix(".log").write_text(done.stderr)
    calls = sum(not call.is_refused for call in model.calls)
    try:
        report = json.loads(done.stdout)
    except ValueError:
        return {"verdict": "crashed", "why": [done.stderr[-400:]], "calls": calls}
    regressed = [case for case in report["cases"] if case["outcome"] == "regressed"]
    why = [f"{case['id']}: {case['reason']}" for case in regressed[:2]]
    why += [*report["blockers"], *report["problems"]]
    return {"verdict": report["verdict"], "why": [each[:300] for each in why], "calls": calls}
