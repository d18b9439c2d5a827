"""Times each command and event as a whole process, on suites of growing size.

    python -m benchmarks.commands [--cases 300 3000]

The agent is a Python function that answers at once, so what is timed is goldgate's own work.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.github.hosted import PROMPT, ZEROS, Hosted
from tests.project import jsonl
from tests.standins.anthropic import Anthropic
from tests.standins.github import GitHub

GOLDGATE = Path(sys.executable).with_name("goldgate")
TOPICS = 20
RULES = "".join(f"- Item {n} ships in {n + 2} days.\n" for n in range(TOPICS))
BREAK = {PROMPT: RULES.replace("Item 7 ships in 9", "Item 7 ships in 99")}
HARMLESS = {PROMPT: RULES + "- Be kind.\n"}
AGENT = f"""RULES = open("{PROMPT}").read().splitlines()

def answer(question):
    item = question.partition(": ")[2].partition("?")[0]
    return question + "".join(rule for rule in RULES if rule.startswith(f"- {{item}} "))
"""


def files(cases):
    """Every tenth case has a rubric, and every twentieth fails after BREAK."""
    rows = []
    for number in range(cases):
        topic = number % TOPICS
        row = {"id": f"case-{number}", "input": f"Order {number}: Item {topic}?"}
        row["must_include"] = [f"in {topic + 2} days"]
        rows.append(row | ({} if number % 10 else {"rubric": f'Says "in {topic + 2} days".'}))
    labels = [
        {
            "id": str(n),
            "output": f"{n} {said}",
            "expectation": 'Says "yes".',
            "label": said == "yes",
        }
        for n, said in enumerate(["yes", "no"] * max(15, cases // 20))
    ]
    return {
        "goldgate.toml": '[suites.shop]\nagent = { python = "app:answer" }\n',
        "app.py": AGENT,
        PROMPT: RULES,
        "evals/cases.jsonl": rows,
        "evals/labels.jsonl": labels,
    }


def timed(folder, env, command, expected=0):
    started = time.perf_counter()
    done = subprocess.run(
        [GOLDGATE, *command.split()], cwd=folder, env=env, input="", capture_output=True, text=True
    )
    if done.returncode != expected:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr}")
    return time.perf_counter() - started


def events(hosted, env):
    """Each job starts from a depth-1 checkout and an empty store."""

    def job(name, event, sha, expected=0):
        workspace, given = hosted.prepare(name, event, sha)
        return timed(workspace.root, env | given, "action", expected)

    def pull(edits, number, expected=0):
        event = hosted.pull(edits, number)
        return job("pull_request", event, event["pull_request"]["merge_commit_sha"], expected)

    push = {"ref": "refs/heads/main", "before": ZEROS, "after": hosted.tip()}
    yield "`action`, a push records the baseline", job("push", push, hosted.tip())
    yield "`action`, an unrelated pull request", pull({"README.md": "A shop.\n"}, 1)
    yield "`action`, a harmless prompt edit", pull(HARMLESS, 2)
    yield "`action`, a break", pull(BREAK, 3, expected=1)
    yield "`action`, a drift check", job("workflow_dispatch", {}, hosted.tip())
    said = {
        "issue": {"number": 3, "pull_request": {}},
        "comment": hosted.github.comment("Hm.", "maintainer", 3),
    }
    yield "`action`, a comment", job("issue_comment", {"action": "created", **said}, hosted.tip())

    merge = hosted.pull(HARMLESS, 2)["pull_request"]["merge_commit_sha"]
    queued = f"refs/heads/gh-readonly-queue/main/pr-2-{hosted.tip()}"
    group = {"base_sha": hosted.tip(), "head_sha": merge, "head_ref": queued}
    yield "`action`, that edit in a merge queue", job("merge_group", {"merge_group": group}, merge)
    push["before"] = hosted.tip()
    hosted.push(HARMLESS)
    push["after"] = hosted.tip()
    yield "`action`, the push after its merge", job("push", push, hosted.tip())


def commands(clone, env, cases):
    """In this order, in one clone whose origin has the results of `events`."""

    def command(line, expected=0, note=""):
        return f"`{line}`{note}", timed(clone.root, env, line, expected)

    clone.git("checkout", "-q", "main")
    yield command("--help")
    yield command("run")
    clone.write(BREAK)
    yield command("plan")
    yield command("check", 1, ", a break")
    yield command("check", 1, ", the same again")
    yield command("check --html ../check.html", 1)
    clone.git("checkout", "-q", ".")
    yield command("history")
    yield command("show case-7")
    yield command("report --output ../report.html")
    yield command("prune")
    yield command("judge calibrate")
    yield command("judge audit")
    yield command("judge probe")
    yield command("compare --ref main --ref change-3")
    yield command("mutate", 1)  # no case protects "Be kind."
    yield command("suggest --dry-run")
    yield command("review")
    logs = ({"input": f"Where is parcel {n}?", "output": "On its way."} for n in range(cases))
    (clone.root.parent / "log").write_text(jsonl(logs))
    yield command("import jsonl ../log --limit 100000")
    tests = [
        {"vars": {"q": f"Parcel {n}?"}, "assert": [{"type": "icontains", "value": str(n)}]}
        for n in range(cases)
    ]
    config = {"prompts": ["{{q}}"], "providers": ["openai:gpt-5"], "tests": tests}
    clone.write({"promptfooconfig.json": json.dumps(config)})
    yield command("init")
    yield command("import promptfoo promptfooconfig.json")
    yield command("schema cases")
    yield command("demo")


def time_all(cases):
    with tempfile.TemporaryDirectory() as home, GitHub() as github, Anthropic() as anthropic:
        env = {"PATH": os.environ["PATH"], "HOME": home, "VIRTUAL_ENV": sys.prefix}
        env |= anthropic.environment
        hosted = Hosted(Path(home), github)
        hosted.push(files(cases))
        return dict([*events(hosted, env), *commands(hosted.author, env, cases)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[300, 3000])
    sizes = parser.parse_args().cases
    columns = [time_all(cases) for cases in sizes]
    print("| Seconds |", " | ".join(f"{cases:,} cases" for cases in sizes), "|")
    print("|---" + "|--:" * len(sizes) + "|")
    for name in columns[0]:
        print("|", name, "|", " | ".join(f"{column[name]:.2f}" for column in columns), "|")


if __name__ == "__main__":
    main()
