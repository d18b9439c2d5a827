"""In a repository of 20,000 files, time observing an agent, and `plan` on 10-file changes.

python benchmarks/plan_speed.py
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from goldgate.agents.observing.files import FileObserver
from goldgate.changes.surface import Surface
from goldgate.config.environment import Environment
from goldgate.git.repository import Repository
from goldgate.suite.settings_file import parse_settings

FOLDERS, FILES_A_FOLDER, AGENT_MODULES, RUNS = 400, 50, 40, 5
GOLDGATE = Path(sys.executable).with_name("goldgate")
BODIES = {
    "py": "def total_{n}(rows):\n    return sum(row.price * {n} for row in rows if row.paid)\n\n",
    "ts": "export const total{n} = (rows: Row[]) => rows.reduce((a, r) => a + r.price, {n});\n",
    "md": "Section {n} explains how an invoice is settled and archived.\n\n",
}
TOOL = 'tool = lambda f: f\n@tool\ndef refund(order: str):\n    """Refund {what}."""\n'
PYTHON = '[suites.a]\nagent = { python = "bot.app:answer" }'
AGENTS = {"HTTP, no settings": "", "Python": PYTHON}
ANSWER = 'def answer(question):\n    return open("prompts/system.md").read()\n'


def ordinary(folder, index, edition=0):
    suffix = list(BODIES)[index % 3]
    first = (folder * FILES_A_FOLDER + index) * 100 + edition
    text = "".join(BODIES[suffix].format(n=first + line) for line in range(25))
    return {f"packages/p{folder}/f{index}.{suffix}": text}


def repository():
    files = {}
    for folder in range(FOLDERS):
        for index in range(FILES_A_FOLDER):
            files |= ordinary(folder, index)
    for module in range(AGENT_MODULES):
        files[f"bot/m{module}.py"] = BODIES["py"].format(n=module) * 100
    files["bot/app.py"] = "".join(f"from bot import m{m}\n" for m in range(AGENT_MODULES))
    files["bot/app.py"] += 'from bot import tools\nMODEL = "claude-sonnet-5"\n' + ANSWER
    files["bot/tools.py"] = TOOL.format(what="an order")
    files["prompts/system.md"] = "You are a clerk.\n"
    cases = ({"id": f"c{n}", "input": f"Order {n}", "must_include": "clerk"} for n in range(200))
    return files | {"evals/cases.jsonl": "".join(json.dumps(case) + "\n" for case in cases)}


def pull_requests():
    def scattered(count):
        return {k: v for n in range(count) for k, v in ordinary(n * 37, n, edition=1).items()}

    return {
        "unrelated": scattered(10),
        "prompt": scattered(9) | {"prompts/system.md": "You are a terse clerk.\n"},
        "tool": scattered(9) | {"bot/tools.py": TOOL.format(what="anything")},
    }


def git(root, *args):
    identity = ("-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0")
    subprocess.run(["git", *identity, *args], cwd=root, check=True, capture_output=True)


def commit(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    git(root, "add", "-A")
    git(root, "commit", "--allow-empty", "-m", "change")


def children_cpu():
    return os.times().children_user + os.times().children_system


def time_plan(root):
    started, cpu_before = time.perf_counter(), children_cpu()
    command = [GOLDGATE, "plan", "--base", "HEAD~", "--format", "json"]
    done = subprocess.run(command, cwd=root, check=True, capture_output=True)
    seconds = time.perf_counter() - started
    return (
        seconds,
        children_cpu() - cpu_before,
        sorted({change["kind"] for change in json.loads(done.stdout)["changes"]}),
    )


def time_observation(root):
    """All that a run spends on it: watching, summing up, and the fingerprint."""
    with Repository(root) as clone:
        tree = clone.tree("HEAD")
        surface = Surface(tree, parse_settings(PYTHON.encode(), Environment()), "a")
        _ = tree.files  # which every command reads
        ask = [sys.executable, "-BSc", "from bot.app import answer; answer('')"]
        began, unobserved = time.perf_counter(), children_cpu()
        subprocess.run(ask, cwd=root, check=True)  # the agent's own time is taken off
        started = 2 * time.perf_counter() - began
        cpu_before = sum(os.times()[:4]) + children_cpu() - unobserved
        observer = FileObserver(clone.root, tree)
        observer.begin({})
        subprocess.run(ask, cwd=root, check=True)
        seen = surface.under(observer.footprint())
        _ = surface.fingerprint, seen.fingerprint, seen.exact
        seconds, cpu = time.perf_counter() - started, sum(os.times()[:4]) - cpu_before
        print(f"observing, with {len(seen.paths)} files read: {seconds:.2f} s, CPU {cpu:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        git(root, "init")
        commit(root, repository())
        git(root, "repack", "-ad")  # as in any clone
        time_observation(root)
        for agent, settings in AGENTS.items():
            commit(root, {"goldgate.toml": settings})
            if settings:
                record = [GOLDGATE, "run", "--baseline"]
                subprocess.run(record, cwd=root, check=True, capture_output=True)
            for name, edits in pull_requests().items():
                commit(root, edits)
                times, cpu, kinds = zip(*(time_plan(root) for _ in range(RUNS)), strict=True)
                print(
                    f"{agent}, {name}: median {statistics.median(times):.2f} s, "
                    f"slowest {max(times):.2f} s, CPU {statistics.median(cpu):.2f} s; "
                    f"changes: {', '.join(kinds[0]) or 'none'}"
                )
                git(root, "reset", "--hard", "HEAD~")


if __name__ == "__main__":
    main()
