"""What 1,000 judged cases cost by goldgate's own accounting: python -m benchmarks.judge_cost

Each figure is the `cost_usd` of a real `goldgate judge calibrate` against the loopback stand-in,
which bills 1,200 tokens in and 120 out a call. One answer in ten fails, and so escalates.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.project import Project
from tests.standins.anthropic import Anthropic

CASES = 1000
LADDERS = {
    "default ladder": "",
    "strict judge alone": 'cheap = "claude-opus-5-6"',
    "Haiku 4.5 as the cheap judge": 'cheap = "claude-haiku-4-5"',
}


def label(number):
    good = number % 10 != 0
    output = f"Your {'refund' if good else 'request'} has the number {number}."
    return {"id": number, "output": output, "expectation": 'Says "refund".', "label": good}


def calibrate(project, api):
    command = [sys.executable, "-m", "goldgate", "judge", "calibrate", "--format", "json"]
    done = subprocess.run(
        command, cwd=project.root, env=os.environ | api.environment, capture_output=True, check=True
    )
    result = json.loads(done.stdout)
    return sum(row["calls"] for row in result["spending"]), result["cost_usd"]


def main():
    print(f"{'':32}{'calls':>6}{'USD':>7}{'USD again':>11}")
    for name, settings in LADDERS.items():
        with tempfile.TemporaryDirectory() as folder, Anthropic() as api:
            project = Project(Path(folder))
            labels = [label(number) for number in range(CASES)]
            project.commit({"evals/labels.jsonl": labels, "goldgate.toml": f"[judge]\n{settings}"})
            (calls, cost), (_, again) = calibrate(project, api), calibrate(project, api)
            print(f"{name:32}{calls:>6}{cost:>7.2f}{again:>11.2f}")


if __name__ == "__main__":
    main()
