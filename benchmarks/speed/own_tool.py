"""Setting goldgate the job, as a user's repository."""

import subprocess
import sys
from pathlib import Path

from benchmarks.speed.loads import AGENT_MODEL, MODEL, MODEL_CALLS, PHRASE, RUBRIC
from tests.project import Project

GOLDGATE = Path(sys.executable).with_name("goldgate")
SETTINGS = f'[suites.speed]\nagent = {{ %s }}\n[judge]\ncheap = "{MODEL}"\n'
PROMPT = "You tell customers when their parcels arrive.\n"

CLIENTS = {
    "urllib": """import json, os, urllib.request
def create(**body):
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))["content"][0]["text"]
""",
    "sdk": """import anthropic
client = anthropic.Anthropic()
def create(**body):
    return client.messages.create(**body).content[0].text
""",
}
AGENT = f"""
SYSTEM = open("prompts/system.md").read()
def answer(question):
    messages = [{{"role": "user", "content": question}}]
    for _ in range({MODEL_CALLS}):
        said = create(model="{AGENT_MODEL}", max_tokens=500, system=SYSTEM, messages=messages)
        messages.append({{"role": "assistant", "content": said}})
        messages.append({{"role": "user", "content": "Go on."}})
    return said
"""


def prepare(load, folder, env):
    """Makes the repository, and returns the command that does the job."""
    check = {"rubric": RUBRIC} if load.judged else {"must_include": [PHRASE]}
    files = {
        "goldgate.toml": SETTINGS % 'url = "${AGENT_URL}"',
        "prompts/system.md": PROMPT,
        "evals/cases.jsonl": [{"id": each, "input": each, **check} for each in load.questions],
    }
    project = Project(folder)
    if not load.change:
        project.commit(files)
        return [
            GOLDGATE,
            "run",
            *(["--concurrency", str(load.concurrency)] * bool(load.concurrency)),
        ]

    env["VIRTUAL_ENV"], app = sys.prefix, CLIENTS[load.client] + AGENT
    project.commit(files | {"goldgate.toml": SETTINGS % 'python = "app:answer"', "app.py": app})
    subprocess.run(
        [GOLDGATE, "run", "--baseline"], cwd=folder, env=env, check=True, capture_output=True
    )
    project.git("checkout", "-q", "-b", "change")
    edits = {
        "refactor": {"app.py": app.replace("said", "reply")},
        "prompt": {"prompts/system.md": PROMPT + "Be brief.\n"},
    }
    project.commit(edits[load.change])
    return [GOLDGATE, "check"]
