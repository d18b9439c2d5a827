"""docs/getting-started.md, followed in fresh repositories as far as a blocked check."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.standins.anthropic import text_of, tool_use

GUIDE = (Path(__file__).parents[2] / "docs/getting-started.md").read_text()
PYTHON, SERVER, PROMPT = map(tomllib.loads, re.findall(r"```toml\n(.*?)```", GUIDE, re.DOTALL))
[CASE] = re.findall(r"```json\n(.*?)```", GUIDE, re.DOTALL)

APP = """import inflection

def answer(question):
    return inflection.humanize("returns_are_open_for") + " 30 days."
"""
NODE = """const http = require("node:http");
http.createServer(async (request, reply) => {
  if (request.url !== "/chat") return reply.writeHead(404).end();
  let body = "";
  for await (const chunk of request) body += chunk;
  reply.setHeader("content-type", "application/json");
  reply.end(JSON.stringify({ output: `${JSON.parse(body).input} You have 30 days.` }));
}).listen(process.env.PORT, "127.0.0.1");
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def follow_the_guide(project, shown_settings, policy_file):
    assert project.goldgate("init").exit_code == 0
    written = tomllib.loads((project.root / "goldgate.toml").read_text())
    assert written["suites"]["default"].items() >= shown_settings["suites"]["default"].items()
    with (project.root / "evals/cases.jsonl").open("a") as cases:
        cases.write(CASE)
    project.commit()
    first = project.goldgate("run")
    assert first.exit_code == 0 and "2/2" in first.stdout, first.output

    project.git("switch", "-c", "shorter-window")
    policy = (project.root / policy_file).read_text()
    project.commit({policy_file: policy.replace("30 days", "14 days")})
    report = project.json("check", "--base", "main")
    outcomes = {case["id"]: case["outcome"] for case in report["cases"]}
    assert outcomes == {"answers-a-greeting": "passing", "return-window": "regressed"}, report
    assert report["verdict"] == "blocked"
    assert project.git("status", "--porcelain") == ""


@pytest.mark.real
@needs("uv")
def test_a_python_agent_with_a_dependency_that_goldgate_lacks(project):
    project.commit({"app.py": APP, "requirements.txt": "inflection==0.5.1\n"})
    follow_the_guide(project, PYTHON, "app.py")


@pytest.mark.real
@needs("uv")
def test_a_packaged_python_agent_with_a_lock_file(project):
    project.write(
        {
            "src/shop/__init__.py": "",
            "src/shop/agent.py": APP,
            "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n'
            'requires-python = ">=3.11"\ndependencies = ["inflection"]\n'
            '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n',
        }
    )
    subprocess.run(["uv", "lock", "--quiet"], check=True)
    project.commit()
    agent = {"python": "shop.agent:answer", "setup": "uv sync --quiet --frozen --inexact"}
    follow_the_guide(project, {"suites": {"default": {"agent": agent}}}, "src/shop/agent.py")


@pytest.mark.real
@needs("npm")
def test_a_node_server(project, monkeypatch):
    monkeypatch.setenv("NPM_CONFIG_UPDATE_NOTIFIER", "false")
    package = json.dumps({"scripts": {"start": "node server.js"}})
    project.commit({"package.json": package, "server.js": NODE})
    follow_the_guide(project, SERVER, "server.js")


def test_a_prompt_with_tools_and_no_code(project, anthropic):
    def model(body):
        if len(body["messages"]) == 1:
            return [tool_use(body["tools"][0]["name"])]
        return text_of(body["system"])

    anthropic.agent = model
    tool = {"name": "look_up", "description": "Find an order.", "input_schema": {"type": "object"}}
    project.commit({"prompts/system.md": "Allow 30 days.\n", "tools.json": json.dumps([tool])})
    follow_the_guide(project, PROMPT, "prompts/system.md")
