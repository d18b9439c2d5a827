import subprocess
import sys

import click
import pytest

from goldgate.records.answers import Answer
from goldgate.records.report import Trace
from goldgate.records.trials import Trial
from goldgate.report.terminal import show
from tests.report.samples import blocked, case, check, plan, regressed, run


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


def test_with_the_conversations_that_were_asked_for_no_command_is_offered(capsys):
    trial = Trial("gift-wrap", "", Answer("No."))
    report = run(traces=[Trace("support", "gift-wrap", "failing", "Wrap it?", None, trial)])
    show(report)
    assert "Reproduce: goldgate run --case gift-wrap" in capsys.readouterr().out
    show(report, conversations=["gift-wrap"])
    printed = capsys.readouterr().out
    assert "Agent: No." in printed and "Reproduce" not in printed
