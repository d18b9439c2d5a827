"""What a change really does: a full live run of each side, without goldgate."""

import hashlib
import json
import os
import tempfile
from datetime import date
from pathlib import Path

from benchmarks.agreement import libraries, programs
from benchmarks.agreement.model.server import StrictModel
from benchmarks.agreement.truth.grading import grade

HERE = Path(__file__).parent
CACHE = libraries.FOLDER / "truth"
TRIALS = 3


def find_truth(change):
    """Returns the `truth` ("break", "harmless" or "unclear"), with the failing cases.

    `pass_calls` is the number of model calls that the base makes to answer each case once.
    """
    files = change.sample.files()
    base = live_run(change.sample, files, change.has_moved)
    if base["failures"]:
        raise RuntimeError(f"{change.sample.name} fails on the base: {base['failures']}")
    failures = live_run(change.sample, files | change.files, change.has_moved)["failures"]
    if any(len(reasons) == TRIALS for reasons in failures.values()):
        truth = "break"
    else:
        truth = "unclear" if failures else "harmless"
    failing = {case: reasons[0][:200] for case, reasons in failures.items()}
    return {"truth": truth, "failing": failing, "pass_calls": base["calls"] / TRIALS}


def live_run(sample, files, has_moved):
    """Returns the `failures` of each case that has any, and the number of model `calls`."""
    path = CACHE / f"{_digest(files, has_moved)}.json"
    if path.exists():
        return json.loads(path.read_text())
    result = _run(sample, files, has_moved)
    if _may_be_load(result["failures"]):
        result = _run(sample, files, has_moved)
    # A base that fails is a fault of the benchmark or the machine, and must not be remembered.
    if files != sample.files() or not result["failures"]:
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_text(json.dumps(result))
        unfinished.replace(path)
    return result


def _may_be_load(failures):
    """Whether no case failed every time for a reason other than slowness."""
    steady = [reasons for reasons in failures.values() if len(reasons) == TRIALS]
    return failures and all(reasons[0].startswith("took ") for reasons in steady)


def _digest(files, has_moved):
    """Names a run by all that decides it. That includes the date, which some agents show."""
    sources = [*HERE.glob("*.*"), *HERE.with_name("model").glob("*.py")]
    texts = [path.read_text() for path in sorted(sources)]
    everything = json.dumps([files, has_moved, texts, str(date.today())], sort_keys=True)
    return hashlib.sha256(everything.encode()).hexdigest()


def _run(sample, files, has_moved):
    with tempfile.TemporaryDirectory() as folder, StrictModel(has_moved) as model:
        programs.write(Path(folder), files)
        failures = find_failures(sample, Path(folder), programs.environment(model), model)
    return {"failures": failures, "calls": len(model.calls)}


def find_failures(sample, folder, env, model):
    """Returns why each trial failed, by case, when the agent in the folder is set up and asked."""
    lines = (folder / "evals/cases.jsonl").read_text().splitlines()
    cases = [json.loads(line) for line in lines]
    outcomes = _drive(sample, folder, env, [case["input"] for case in cases] * TRIALS)
    return {
        case["id"]: reasons
        for index, case in enumerate(cases)
        if (reasons := grade(case, outcomes[index :: len(cases)], model.calls))
    }


def _drive(sample, folder, env, questions):
    done = programs.run(["sh", "setup.sh"], folder, env)
    if done.returncode == 0:
        node, python = ["node", HERE / "drive.mjs"], [".venv/bin/python", HERE / "drive.py"]
        done = programs.run(node if sample.is_node else python, folder, env, json.dumps(questions))
    if done.returncode:
        return [{"error": f"does not start: {done.stderr[-180:]}"}] * len(questions)
    return json.loads(done.stdout.splitlines()[-1])
