"""Text, JSON and JUnit, and how a command prints them."""

import json
import subprocess
import sys
import time
from xml.etree import ElementTree

import click
import pytest
from click.testing import CliRunner

from goldgate.cli import output
from goldgate.records.report import stopped_by
from goldgate.report.json_ import as_json
from goldgate.report.junit import as_junit
from goldgate.report.terminal import show
from tests.report.samples import BASE, DIGEST, HEAD, blocked, case, check, plan, regressed, run


@pytest.mark.parametrize("sample", [blocked, run, plan])
def test_text(sample, capsys, snapshot):
    show(sample())
    snapshot(f"{sample.__name__}.txt", capsys.readouterr().out)


def test_in_a_pipe_every_failure_has_one_whole_line(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    ids = [f"{number}-{'long-' * 30}" for number in range(300)]
    show(run(cases=[case(id, "failing", None, (0, 1), reason="no\ncredit") for id in ids]))
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if "0/1" in line]
    assert lines == [[id, "0/1", "no", "credit"] for id in ids]


def test_on_a_terminal_reasons_wrap_and_ids_do_not(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    show(check(regressed("late_parcel-credit-is-given", reason="[bold]far " * 12)))
    table = click.unstyle(capsys.readouterr().out).split("Newly failing\n")[1].split("Reproduce")[0]
    assert max(map(len, table.splitlines())) <= 60
    assert (table.count("late_parcel-credit-is-given"), table.count("[bold]far")) == (1, 12)


def test_a_run_or_a_plan_is_printed_without_the_heavy_libraries():
    script = """
import contextlib, sys
from goldgate.cli.output import emit
from goldgate.cli.output import progress
from tests.report.samples import plan, run
with progress() as step:
    step("asking", 1, 2)
for report in plan(), run():
    with contextlib.suppress(RuntimeError):
        emit(report, "text", None)
print(sorted({"rich", "jinja2"} & sys.modules.keys()), file=sys.stderr)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stderr, "58/60 pass (96.7%)" in done.stdout) == ("[]\n", True)


def test_long_work_reports_progress_on_standard_error(capsys, monkeypatch):
    monkeypatch.setattr(output, "LINE_EVERY", 0.01)
    with output.progress() as step:
        step("asking", 3, 60)
        deadline = time.monotonic() + 30
        while "asking 3/60" not in capsys.readouterr().err:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def test_off_a_terminal_progress_says_nothing_twice_and_nothing_empty(capsys, monkeypatch):
    monkeypatch.setattr(output, "LINE_EVERY", 0.005)
    said = ""
    with output.progress() as step:
        for done in (3, 4):
            time.sleep(0.02)  # room for the lines that must not come
            step("asking", done, 60)
            deadline = time.monotonic() + 30
            while f"{done}/60" not in (said := said + capsys.readouterr().err):
                assert time.monotonic() < deadline
                time.sleep(0.005)
    assert said + capsys.readouterr().err == "asking 3/60\nasking 4/60\n"


def test_json_keeps_the_documented_fields():
    data = json.loads(as_json(blocked()))
    top = {"schema": 1, "verdict": "blocked", "base": BASE, "head": HEAD, "accept_digest": DIGEST}
    top |= {"pass_rate": {"base": 58 / 60, "head": 56 / 60}, "cost_usd": 0.04325}
    first = {
        "changes": {"kind": "prompt", "path": "prompts/system.md", "line": 12, "name": None},
        "golden_edits": {"id": "due-date", "kind": "loosened", "masks_failure": True},
        "spending": {"stage": "agent", "model": "claude-sonnet-5-6", "cost_usd": 0.042},
        "cases": {
            "suite": "support",
            "id": "late_parcel-credit",
            "selected": True,
            "why": "`prompts/system.md` changed",
            "outcome": "regressed",
            "base": {"passed": 6, "trials": 6},
            "head": {"passed": 0, "trials": 6},
            "reason": "tool not called: issue_credit",
        },
    }
    assert top.items() <= data.items()
    assert all(fields.items() <= data[name][0].items() for name, fields in first.items())


def test_a_plan_is_the_same_object_without_results():
    data = json.loads(as_json(plan()))
    assert data.keys() == json.loads(as_json(blocked())).keys()
    assert (data["verdict"], data["pass_rate"]) == (None, {"base": None, "head": None})
    assert {each["outcome"] for each in data["cases"]} == {None}


@pytest.mark.parametrize(
    ("report", "failures", "errors"),
    [
        (blocked(), ["late_parcel-credit", "pto-carry-over", "golden edit: support/due-date"], []),
        (blocked(verdict="pass", accepted_by="octocat", problems=stopped_by("No key.")), [], []),
        (check(case("a", "failing", (0, 1), (0, 1)), case("b", "drifted", head=(0, 6))), [], []),
        (check(case("a"), verdict="blocked"), ["verdict"], []),
        (check(case("a"), verdict="inconclusive"), [], ["verdict"]),
        (check(case("a", "errored"), verdict="inconclusive"), [], ["a"]),
        (check(case("a", "drifted"), kind="drift", verdict="blocked"), ["a"], []),
        (run(), ["gift-wrap"], []),
        (plan(), [], []),
    ],
)
def test_junit_is_red_exactly_when_the_verdict_is(report, failures, errors):
    root = ElementTree.fromstring(as_junit(report).encode())
    for tag, names in (("failure", failures), ("error", errors)):
        assert [test.get("name") for test in root.iterfind(f".//testcase[{tag}]")] == names
        assert root.get(f"{tag}s") == str(len(names))


@pytest.mark.parametrize(
    ("verdict", "format_", "status", "start"),
    [
        ("pass", "text", 0, "Passed"),
        ("blocked", "json", 1, "{"),
        ("blocked", "markdown", 1, "**Blocked"),
        ("inconclusive", "junit", 3, "<?xml"),
    ],
)
def test_a_command_prints_the_format_and_exits_with_the_verdict(
    tmp_path, verdict, format_, status, start
):
    report, path = blocked(verdict=verdict), tmp_path / "new" / "junit.xml"

    @click.command()
    @output.output_options
    def command(format_, junit):
        output.emit(report, format_, junit)

    result = CliRunner().invoke(command, ["--format", format_, "--junit", str(path)])
    assert (result.exit_code, result.stdout[: len(start)]) == (status, start)
    assert path.read_text() == as_junit(report)
