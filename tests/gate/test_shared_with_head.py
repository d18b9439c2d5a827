"""A base that fails through something of head's clears nothing, and a clean one still does."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.toy import SETTINGS, having, prompt

HARMLESS = {"prompt.md": prompt() + "Be brief.\n"}
# It answers topic3 from a source, and the rest from its prompt.
LOOKS_UP = """\
import os, urllib.request
PROMPT = open("prompt.md").read()
def answer(question):
    return %s if question == "topic3" else "right"
"""
SHARES = SETTINGS.replace(" }", ', share = "dist" }')
WORKFLOW = ".github/workflows/gate.yml"


def doubt(report):
    assert (report["verdict"], having(report, "drifted")) == ("inconclusive", [])
    return " ".join(report["problems"])


@pytest.mark.slow
def test_a_shared_build_clears_drift_only_while_it_is_as_the_baseline_saw_it(toy):
    source = "open('dist/index').read() * (not os.path.exists(os.environ['WORLD'] + '/drift'))"
    files = {"app.py": LOOKS_UP % source, "goldgate.toml": SHARES, ".gitignore": "dist/"}
    toy.start(files | {"kb.md": "right", "dist/index": "right"})
    assert "dist/index" in doubt(toy.check({"kb.md": "wrong", "dist/index": "wrong"}))
    (toy.world / "drift").touch()
    report = toy.check(HARMLESS | {"kb.md": "right", "dist/index": "right", "web.py": "A = 1"})
    assert (report["verdict"], having(report, "drifted")) == ("pass", ["topic3"])


@pytest.mark.parametrize("watch", ['watch = ["kb/"]\n', ""], ids=["watched", "not watched"])
@pytest.mark.slow
def test_an_index_outside_the_checkout_clears_nothing(toy, watch):
    app = LOOKS_UP % "open(os.environ['WORLD'] + '/index').read()"
    (toy.world / "index").write_text("right")
    toy.start({"app.py": app, "kb/faq.md": "right", "goldgate.toml": SETTINGS + watch})
    (toy.world / "index").write_text("wrong")
    assert "kb/faq.md" in doubt(toy.check(HARMLESS | {"kb/faq.md": "wrong"}))


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
@pytest.mark.slow
def test_a_node_agents_drift_clears_unless_it_reads_an_index_outside_the_checkout(toy):
    app = """\
import { existsSync, readFileSync } from "node:fs";
readFileSync("prompt.md");
const [index, drift] = ["/index", "/drift"].map((name) => process.env.WORLD + name);
const third = () => (existsSync(index) ? readFileSync(index, "utf8") : "right");
export const answer = (q) => (q != "topic3" ? "right" : existsSync(drift) ? "wrong" : third());
"""
    settings = '[suites.toy]\nagent = { node = "app.mjs:answer" }\n'
    toy.start({"app.mjs": app, "kb/faq.md": "right", "goldgate.toml": settings})
    (toy.world / "index").write_text("wrong")
    assert "kb/faq.md" in doubt(toy.check(HARMLESS | {"kb/faq.md": "wrong"}))
    (toy.world / "drift").touch()
    assert having(toy.check(), "drifted") == ["topic3"]


def test_a_variable_changed_in_the_workflow_clears_nothing(toy, monkeypatch):
    steps = "steps:\n  - run: goldgate check\n    env: {REPLY: %s}\n"
    monkeypatch.setenv("REPLY", "right")
    toy.start({"app.py": LOOKS_UP % "os.environ['REPLY']", WORKFLOW: steps % "right"})
    monkeypatch.setenv("REPLY", "wrong")
    assert WORKFLOW in doubt(toy.check({WORKFLOW: steps % "wrong"}))


@pytest.mark.parametrize("is_built", [False, True])
def test_a_workspace_link_leads_to_the_bases_package_or_else_is_seen(toy, is_built):
    script = "grep -q topic3 && cat node_modules/@a/core/reply || cat node_modules/other/reply"
    settings = '[suites.toy]\nagent = { command = "sh ask.sh" }\n'
    (toy.project.root / "node_modules/@a").mkdir(parents=True)
    (toy.project.root / "node_modules/@a/core").symlink_to("../../packages/core")
    files = {"ask.sh": script, "packages/core/reply": "right", ".gitignore": "node_modules\ndist"}
    files |= {"node_modules/other/reply": "right", "goldgate.toml": settings}
    toy.start(files | ({"packages/core/dist/a.js": ""} if is_built else {}))
    report = toy.check({"packages/core/reply": "wrong"})
    if is_built:
        assert "read the changed `packages/core/reply`" in doubt(report)
    else:
        assert having(report, "regressed") == ["topic3"]


@pytest.mark.slow
def test_a_command_that_calls_a_server_started_in_the_work_tree_clears_nothing(toy, monkeypatch):
    ask = LOOKS_UP % "urllib.request.urlopen(os.environ['SERVER'] + 'reply').read().decode()"
    ask += "import json, sys; print(answer(json.load(sys.stdin)['input']))"
    settings = '[suites.toy]\nagent = { command = "python -S app.py" }\n[gate]\ntrials = 1\n'
    command = [sys.executable, "-u", "-m", "http.server", "--bind", "127.0.0.1", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            address = re.search(rb"\((.*)\)", server.stdout.readline())[1].decode()
            monkeypatch.setenv("SERVER", address)
            toy.start({"app.py": ask, "reply": "right", "goldgate.toml": settings})
            assert "serves the changed code" in doubt(toy.check({"reply": "wrong"}))
        finally:
            server.kill()


@pytest.mark.slow
def test_files_that_the_agent_never_reads_do_not_keep_drift_from_clearing(toy):
    toy.start({"web/menu.py": "A = 1", "old.md": ""})
    (toy.world / "broken-topic3").touch()
    report = toy.check(HARMLESS | {"web/menu.py": "A = 2", "README.md": "A shop.", "old.md": None})
    assert (report["verdict"], having(report, "drifted")) == ("pass", ["topic3"])
