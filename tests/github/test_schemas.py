"""The stand-in, the action files and the workflows, against GitHub's published descriptions."""

import json
import re
import subprocess
import sys
from pathlib import Path

import yaml
from openapi_schema_validator import OAS30Validator

from goldgate.onboarding.starters import workflow
from tests.github.hosted import BREAK
from tests.standins.github import BOT

ROOT = Path(__file__).parents[2]
ACTIONS = [ROOT / "action.yml", ROOT / "host/action.yml"]


def run(tool, *args):
    done = subprocess.run(
        [Path(sys.executable).with_name(tool), *args], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def pattern(path):
    return re.sub(r"{\w+}", "[^/]+", re.sub(r"{\w+_(number|id)}", "[0-9]+", path))


def test_requests_and_replies_match_the_openapi_description(hosted, github, shared_data):
    spec = json.loads((shared_data / "github/schemas/github-rest-extract.openapi.json").read_text())

    def follow(node):
        *_, kind, name = node.get("$ref", "/").split("/")
        return spec["components"][kind][name] if kind else node

    def validate(data, holder):
        schema = follow(holder)["content"]["application/json"]["schema"]
        OAS30Validator(schema | {"components": spec["components"]}).validate(data)

    event = hosted.pull(BREAK)
    hosted.gate(event)
    [body] = github.bodies()
    github.comment(body, by=BOT)
    github.add_run(event["pull_request"]["head"]["sha"], "failure")
    hosted.say(re.search(r"/goldgate accept \w+", body)[0])
    hosted.gate(event)
    hosted.record("change-1")

    used = set()
    for request, reply in github.replies:
        [path] = (path for path in spec["paths"] if re.fullmatch(pattern(path), request.path))
        operation = spec["paths"][path][request.method.lower()]
        used.add(operation["operationId"])
        assert set(request.query) <= {follow(p)["name"] for p in operation.get("parameters", [])}
        if request.body:
            validate(request.json, operation["requestBody"])
        if reply.status != 204:
            validate(reply.body, operation["responses"][str(reply.status)])
    assert len(used) == 10


def test_the_action_files_match_their_schema():
    run("check-jsonschema", "--builtin-schema", "vendor.github-actions", *ACTIONS)


def test_both_actions_and_the_manual_have_the_same_inputs_and_outputs():
    container, host = (yaml.safe_load(path.read_text()) for path in ACTIONS)
    assert host["inputs"] == container["inputs"]
    assert list(host["outputs"]) == list(container["outputs"])
    passed_on = host["runs"]["steps"][-1]["env"].values()
    assert list(passed_on) == [f"${{{{ inputs.{name} }}}}" for name in host["inputs"]]
    manual = (ROOT / "docs/github.md").read_text().partition("## Inputs and outputs")[2]
    listed = re.findall(r"^\| `([\w-]+)`", manual.partition("\n## ")[0], re.MULTILINE)
    assert listed == [*container["inputs"], *container["outputs"]]


def test_zizmor_finds_nothing_in_a_users_workflow(tmp_path):
    paths = [tmp_path / "container.yml", tmp_path / "host.yml"]
    for host, path in enumerate(paths):
        uses = f"acme/goldgate@{'1' * 40}"
        given = {"branch": "main", "uses": uses, "steps": "- run: make", "caches": ["python"]}
        path.write_text(workflow(host=bool(host), **given))
    run("zizmor", "--offline", "--strict-collection", *paths)
