"""Times `history`, a pull request's baseline look-up and the store's writes, as history grows.

    python benchmarks/history.py [--nights 30 365] [--cases 1000] [--keep FOLDER]

The remote is a bare repository on this disk, so the times leave out a network's round trips.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from goldgate.checks.grading import rules_key
from goldgate.git.repository import Repository
from goldgate.records.answers import Answer, ModelCall, ToolCall, Usage, new_id
from goldgate.records.trials import Grade, Judgement, Run, Trial
from goldgate.sampling.baseline import POOLED_RUNS
from goldgate.store.database import Store
from goldgate.store.remote import RemoteStore
from goldgate.store.runs import Catalogue
from goldgate.suite.cases_file import CaseReader

WORDS = "order parcel credit refund invoice late days your the we have sent is on its way".split()  # noqa: SIM905
REPEATS = 5


def model_call(model, block):
    usage = {"input_tokens": 300, "output_tokens": 27}
    reply = {"id": f"msg_{new_id()}", "type": "message", "role": "assistant", "model": model}
    reply |= {"content": [block], "stop_reason": "end_turn", "usage": usage}
    return ModelCall(new_id(), reply=json.dumps(reply), model=model, usage=Usage(300, 27))


def nightly(night, nights, cases):
    """60 words, two tool calls and three model replies a case; some judged, flaky or broken."""
    chance, trials = random.Random(night), []
    model = "claude-sonnet-5-5" if night > nights - 12 else "claude-sonnet-4-6"
    for number, case in enumerate(cases):
        broken = number % 100 == 7 and night >= nights - 3 - number // 100
        passed = not broken and chance.random() > (0.3 if number % 50 == 3 else 0.0)
        order = {"order_id": str(7000 + number)}
        calls = (ToolCall("lookup_order", order), ToolCall("issue_credit", order | {"usd": 10}))
        text = " ".join(chance.choices(WORDS, k=60))
        made = calls[: 1 + passed]
        blocks = [{"type": "tool_use", "name": call.name, "input": call.args} for call in made]
        replies = tuple(
            model_call(model, each) for each in (*blocks, {"type": "text", "text": text})
        )
        answer = Answer(text, made, model, Usage(900, 80), seconds=1.2, model_calls=replies)
        grade = Grade("pass") if passed else Grade("fail", "tool not called: issue_credit")
        if passed and number % 4 == 0:
            verdict = Judgement(new_id(), "States the credit.", "judge", True, True, "It does.")
            grade = Grade("pass", "judge: It does.", "judge", (verdict,))
        trials.append(Trial(case.id, case.stimulus.key, answer, rules_key(case), grade))
    ran_at = (datetime.now(UTC) - timedelta(nights - night)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    sha = f"{chance.getrandbits(160):040x}"
    fields = {"ran_at": ran_at, "agent_model": model, "complete": True, "trials": trials}
    return Run("default", sha, "fingerprint", "baseline", suite_size=len(cases), **fields)


def git(folder, *args):
    identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com")
    subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True)


def cases_file(size):
    rows = (
        {"id": f"case-{n}", "input": f"Where is order {7000 + n}?", "must_call": ["issue_credit"]}
        | {"tags": [WORDS[n % 4]]}
        for n in range(size)
    )
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def cases_of(size):
    reader = CaseReader(lambda _: cases_file(size))
    reader.add("cases.jsonl")
    return reader.cases


def build(folder, nights, size):
    """A clone whose store holds every night's run, as does its origin's results remote."""
    clone = folder / "clone"
    (clone / "evals").mkdir(parents=True)
    git(folder, "init", "--bare", "origin.git")
    git(clone, "init")
    git(clone, "remote", "add", "origin", str(folder / "origin.git"))
    (clone / "evals/cases.jsonl").write_bytes(cases_file(size))
    cases = cases_of(size)
    git(clone, "add", ".")
    git(clone, "commit", "-m", "Add cases")
    with Repository(clone) as repo, Store(clone) as store:
        remote = RemoteStore(repo, store)
        for start in range(0, nights, 30):
            runs = [nightly(n, nights, cases) for n in range(start, min(nights, start + 30))]
            for run in runs:
                store.save(run)
            remote.publish(runs, answers=True)
    git(folder / "origin.git", "repack", "-adq", "--window=0")  # as a forge would hold it
    return clone


def look_up(clone):
    with Repository(clone) as repo, Store(clone) as store:
        remote = RemoteStore(repo, store)
        catalogue = Catalogue(store, lambda: remote)
        runs = catalogue.runs(catalogue.entries("default", "baseline", with_remote=True))
        assert len(list(islice(runs, POOLED_RUNS))) == POOLED_RUNS


def goldgate(*args):
    command = [sys.executable, "-m", "goldgate", *args]
    return lambda clone: subprocess.run(command, cwd=clone, check=True, capture_output=True)


def timed(work, *args):
    """Seconds on the clock, and of processor time with that of child processes."""
    started, used = time.perf_counter(), sum(os.times()[:4])
    work(*args)
    return time.perf_counter() - started, sum(os.times()[:4]) - used


def written(times):
    clock, processor = map(statistics.median, zip(*times, strict=True))
    return f"{clock:.2f} s ({processor:.2f} s CPU)"


def repeated(work, clone, cold):
    times = []
    for _ in range(REPEATS):
        if cold:
            shutil.rmtree(clone / ".goldgate", ignore_errors=True)
        times.append(timed(work, clone))
    return written(times)


def time_reading(folder, nights, cases):
    warm = build(folder, nights, cases)
    cold = shutil.copytree(warm, folder / "cold", ignore=shutil.ignore_patterns(".goldgate"))
    size = (warm / ".goldgate/results.db").stat().st_size / 1e6
    print(f"{nights} nights of {cases} cases; results.db holds {size:.0f} MB")
    for name, work in {
        "baseline look-up": look_up,
        "history": goldgate("history"),
        "history CASE": goldgate("history", "case-7"),
        "show CASE": goldgate("show", "case-7"),
        "report": goldgate("report", "--output", str(folder / "report.html")),
    }.items():
        times = repeated(work, cold, True), repeated(work, warm, False)
        print(f"  {name:18} cold {times[0]}   warm {times[1]}")


def time_writing(folder):
    cases = cases_of(10_000)
    run, second = nightly(0, 1, cases), nightly(1, 1, cases)
    with Store(folder) as store:
        kept = written([timed(lambda: [store.keep(run, trial) for trial in run.trials])])
        saved = written([timed(store.save, run)])
        tracemalloc.start()
        store.save(second)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    print(f"10,000 trials: keep {kept}, save {saved} in {peak:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, nargs="+", default=[30, 365])
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="build in this folder, and leave it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        time_writing(Path(scratch))
        for nights in options.nights:
            folder = (options.keep or Path(scratch)).resolve() / str(nights)
            time_reading(folder, nights, options.cases)


if __name__ == "__main__":
    main()
