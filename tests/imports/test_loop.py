"""From a failure in production to a passing case in the history."""

import json
import sys

import pytest

AGENT = """
from pathlib import Path

def answer(question):
    rules = Path(__file__).with_name("prompt.md").read_text()
    calls = [{"name": "lookup_order"}]
    if "late" in question and "credit late parcels" in rules:
        calls.append({"name": "issue_credit"})
    return {"output": "Done.", "tool_calls": calls, "model": "rule-based"}
"""
SETTINGS = f"""
[suites.support]
agent = {{ python = "app:answer", interpreter = {json.dumps(sys.executable)} }}
watch = ["prompt.md"]
"""
CASES = "evals/cases.jsonl"
OLD = {"id": "status", "input": "Where is order 1?", "must_call": "lookup_order"}


def late_parcel(report):
    return next(case for case in report["cases"] if case["id"] == "late-parcel")


@pytest.mark.slow
def test_a_trace_becomes_a_case_that_fails_is_fixed_and_is_remembered(project, langfuse):
    files = {"app.py": AGENT, "prompt.md": "Look orders up.\n", "goldgate.toml": SETTINGS}
    project.commit(files | {CASES: [OLD], ".gitignore": "__pycache__/\n"})
    langfuse.page_size = 1
    langfuse.observe("fine", input="Where is order 2?")
    langfuse.observe("bug", input="Order 7310 is late. I am a@example.com", output="Done.")
    langfuse.observe("bug", "TOOL", name="lookup_order", input={"id": "7310"}, level="ERROR")

    project.git("switch", "-q", "-c", "add-case")
    project.goldgate("import", "langfuse", "--level", "error")
    assert any("cursor" in request.query for request in langfuse.requests)
    _, draft = map(json.loads, (project.root / CASES).read_text().splitlines())
    assert draft["input"] == "Order 7310 is late. I am [email-1]"

    expected = [*draft["must_call"], "issue_credit"]
    case = draft | {"id": "late-parcel", "draft": False, "must_call": expected}
    added = project.commit({CASES: [OLD, case]})
    report = project.json("check", "--base", "main")
    assert (report["verdict"], late_parcel(report)["outcome"]) == ("pass", "new")
    assert late_parcel(report)["reason"] == "tool not called: issue_credit"
    project.git("branch", "-f", "main")
    assert "1/2 pass" in project.goldgate("run").stdout

    fixed = project.commit({"prompt.md": "Look orders up, and credit late parcels.\n"})
    assert late_parcel(project.json("check", "--base", "main"))["outcome"] == "fixed"
    assert "2/2 pass" in project.goldgate("run").stdout

    again = project.goldgate("import", "langfuse", "--level", "error")
    assert "added 0 draft cases" in again.stdout
    history = project.goldgate("history", "--case", "late-parcel").stdout
    results = [line.split() for line in history.splitlines() if "rule-based" in line]
    assert {(row[2], row[5]) for row in results} == {(added[:7], "fail"), (fixed[:7], "pass")}
