"""Text, JSON and JUnit, and how a command prints them."""

import time

import click
import pytest
from click.testing import CliRunner

from goldgate.cli import output
from goldgate.report.junit import as_junit
from tests.report.samples import blocked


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
