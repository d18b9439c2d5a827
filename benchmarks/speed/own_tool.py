"""Setting goldgate the job, as a user's repository."""

import sys
from pathlib import Path

from benchmarks.speed.loads import MODEL, PHRASE, RUBRIC
from tests.github.hosted import Hosted
from tests.project import Project
from tests.standins.github import GitHub

GOLDGATE = Path(sys.executable).with_name("goldgate")
SETTINGS = f"""[suites.speed]
agent = {{ url = "${{AGENT_URL}}" }}
[judge]
cheap = "{MODEL}"
"""


def prepare(load, folder, env, stack):
    """Makes the repository, and returns the command that does the job."""
    check = {"rubric": RUBRIC} if load.judged else {"must_include": [PHRASE]}
    files = {
        "goldgate.toml": SETTINGS,
        "prompts/system.md": "You tell customers when their parcels arrive.\n",
        "evals/cases.jsonl": [{"id": each, "input": each, **check} for each in load.questions],
    }
    if not load.unrelated:
        Project(folder).commit(files)
        options = ["--concurrency", str(load.concurrency)] if load.concurrency else []
        return [GOLDGATE, "run", *options]
    # A depth-1 checkout of the test merge, so the job has to fetch the base, as on GitHub.
    hosted = Hosted(folder, stack.enter_context(GitHub()))
    hosted.push(files)
    event = hosted.pull({"README.md": "A shop.\n"})
    _, job = hosted.prepare("pull_request", event, event["pull_request"]["merge_commit_sha"])
    env |= job | {"GITHUB_OUTPUT": str(Path(env["HOME"], "log"))}  # the verdict is checked there
    return [GOLDGATE, "action"]
