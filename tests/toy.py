"""A toy agent whose answers follow from its prompt, and a repository that holds it."""

# It answers a topic with the prompt's line for that topic. Files in $WORLD play the outside world.
APP = """\
import os, random
from pathlib import Path

def answer(question):
    world = Path(os.environ["WORLD"])
    with open(world / "calls", "a") as log:
        log.write(question + "\\n")
    if (world / "outage").exists() or (world / f"broken-{question}").exists():
        return "Sorry."
    for line in Path(__file__).with_name("prompt.md").read_text().splitlines():
        topic, _, reply = line.partition(": ")
        if topic == question:
            if reply == "CRASH":
                raise RuntimeError("boom")
            return {"output": random.choice(reply.split("|")), "model": "toy-1"}
    return "No idea."
"""
TOPICS = [f"topic{number}" for number in range(8)]
SETTINGS = '[suites.toy]\nagent = { python = "app:answer" }\n'


def prompt(**replies):
    lines = [f"{topic}: {replies.get(topic, f'right {topic}')}" for topic in TOPICS]
    return "You are a helpful assistant.\n\n" + "\n\n".join(lines) + "\n"


def cases(**edits):
    """An edit is the fields to replace, or None to delete the case."""
    plain = [{"id": topic, "input": topic, "must_include": ["right"]} for topic in TOPICS]
    return [case | edits.get(case["id"], {}) for case in plain if edits.get(case["id"], 1)]


class Toy:
    def __init__(self, project, world):
        self.project, self.world = project, world
        world.mkdir()

    def start(self, files=None, *, record=True):
        """Commits the base and, unless told not to, records its baseline."""
        own = {"app.py": APP, "prompt.md": prompt(), "goldgate.toml": SETTINGS}
        self.project.commit(own | {"evals/cases.jsonl": cases()} | (files or {}))
        if record:
            self.project.goldgate("run", "--baseline")
        self.project.git("checkout", "-q", "-b", "change")
        self.calls()

    def check(self, files=None, *options):
        self.project.write(files or {})
        return self.project.json("check", "--base", "main", *options)

    def run_base(self):
        """Commits the change, and records the base's baseline again."""
        self.project.commit()
        self.project.git("checkout", "-q", "main")
        self.project.goldgate("run", "--baseline")
        self.project.git("checkout", "-q", "change")

    def calls(self):
        """The questions asked since the last look."""
        log = self.world / "calls"
        asked = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return asked


def having(report, outcome):
    return [case["id"] for case in report["cases"] if case["outcome"] == outcome]


def row(report, case_id):
    return next(case for case in report["cases"] if case["id"] == case_id)
