"""`goldgate import langfuse`, against a stand-in whose every second page is empty."""

import json

import pytest

from tests.imports.test_import_jsonl import CASES, cases
from tests.standins.server import HANG, RESET, Reply


def inputs(project):
    return sorted(case.stimulus.input for case in cases(project))


def test_a_trace_is_joined_from_its_rows_across_pages(project, langfuse):
    langfuse.observe("t", "AGENT", input={"args": ["Is 7310 late?"], "kwargs": {}}, output="Yes.")
    for name in ("lookup", "track", "lookup"):
        langfuse.observe("t", "GENERATION", input=[{"role": "user", "content": "inner prompt"}])
        langfuse.observe("t", "TOOL", name=name, input={"args": [], "kwargs": {"id": "7310"}})
    assert project.goldgate("import", "langfuse").exit_code == 0
    (case,) = cases(project)
    assert (case.stimulus.input, case.meta["observed"]["output"]) == ("Is 7310 late?", "Yes.")
    assert case.meta["observed"]["tool_calls"] == [
        {"name": name, "args": {"id": "7310"}} for name in ("lookup", "track", "lookup")
    ]


def test_without_tool_rows_the_calls_come_from_the_generations(project, langfuse):
    call = {"function": {"name": "lookup", "arguments": '{"cut off'}}
    langfuse.observe("t")
    asked = [{"role": "user", "content": "Is 7310 late?"}]
    langfuse.observe("t", "GENERATION", input=asked, output={"content": None, "tool_calls": [call]})
    langfuse.observe("t", "GENERATION", input=asked, output="Yes.")
    project.goldgate("import", "langfuse")
    (case,) = cases(project)
    assert (case.expectation.tools, case.meta["observed"]["output"]) == ({"lookup"}, "Yes.")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), ["broken", "slow", "vip"]),
        (("--level", "error"), ["broken"]),
        (("--level", "warning"), ["broken", "slow"]),
        (("--tag", "vip"), ["vip"]),
        (("--trace-id", "old"), ["old"]),
        (("--since", "7d", "--until", "1d"), ["old"]),
    ],
)
def test_filters(project, langfuse, options, expected):
    langfuse.observe("old", input="old", hours_ago=50)
    langfuse.observe("vip", input="vip", tags=["vip"])
    langfuse.observe("slow", input="slow", level="WARNING")
    langfuse.observe("broken", input="broken")
    langfuse.observe("broken", "TOOL", name="lookup", level="ERROR")
    project.goldgate("import", "langfuse", *options)
    assert inputs(project) == expected


def test_a_limit_stops_the_reading_and_the_next_import_goes_on(project, langfuse):
    for number in range(9):
        langfuse.observe(f"t{number}", input=f"q{number}")
    project.goldgate("import", "langfuse", "--limit", "2")
    assert (inputs(project), len(langfuse.requests)) == (["q7", "q8"], 4)
    project.goldgate("import", "langfuse")
    assert inputs(project) == [f"q{number}" for number in range(9)]


def test_show_prints_one_scrubbed_row_and_writes_nothing(project, langfuse):
    langfuse.observe("t", input={"text": "Hi"}, userId="a@example.com")
    row = json.loads(project.goldgate("import", "langfuse", "--show").stdout)
    assert (row["input"], row["userId"]) == ({"text": "Hi"}, "[email-1]")
    assert not (project.root / CASES).exists()


def test_passing_faults_are_retried(project, langfuse, quick_retries, monkeypatch):
    monkeypatch.setattr("goldgate.throttle.PATIENCE", 30)
    monkeypatch.setattr("goldgate.imports.langfuse.TIMEOUT", 0.5)
    langfuse.observe("t", input="q")
    langfuse.faults = [Reply({}, 429, {"retry-after": "0.01"}), Reply("", 502), RESET, HANG]
    project.goldgate("import", "langfuse")
    assert inputs(project) == ["q"]


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Reply("<html>", 404), "from v4 on"),
        (Reply({}, 401), "check LANGFUSE_PUBLIC_KEY"),
        (Reply("", 500), "is not answering"),
        (Reply({}, 429, {"retry-after": "86400"}), "asks for a wait"),
        (Reply("<html>Sign in</html>"), "check LANGFUSE_BASE_URL"),
        (Reply("", 307, {"location": "/elsewhere"}), "redirects"),
        (Reply({"data": [], "meta": {"cursor": "same"}}), "same page twice"),
    ],
)
def test_a_lasting_fault_is_explained(project, langfuse, quick_retries, reply, advice):
    langfuse.faults = [reply] * 50
    result = project.goldgate("import", "langfuse")
    assert (result.exit_code, advice in result.stderr) == (3, True)
    assert len(langfuse.requests) <= 5
    assert not (project.root / CASES).exists()


def test_missing_keys_are_named(project):
    result = project.goldgate("import", "langfuse")
    assert (result.exit_code, "LANGFUSE_SECRET_KEY" in result.stderr) == (2, True)
