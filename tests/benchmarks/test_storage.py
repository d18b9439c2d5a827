import signal

import pytest

from benchmarks.storage import cancelling, memory, year
from benchmarks.storage.team import Agent, team_with

pytestmark = pytest.mark.real


def figures(printed, row):
    (line,) = (line for line in printed.splitlines() if line.startswith(f"| {row} |"))
    return [int(cell.replace(",", "")) for cell in line.split("|")[2:-1]]


def test_memory_is_measured_on_a_whole_baseline_and_on_its_replay(capsys):
    memory.measure(cases=2)
    printed = capsys.readouterr().out
    assert figures(printed, "A push records the baseline")[0] == 2 * 3 * 50
    assert figures(printed, "A refactor replays it")[0] == 2 * 50


def test_a_job_that_is_timed_has_ended_by_its_signal():
    with team_with(Agent(pause=60), cases=1) as team:
        job, _ = cancelling.ended(team, signal.SIGKILL, seconds=1)
        assert (job.status, cancelling.published(team)) == (-signal.SIGKILL, 0)


def test_recordings_level_off_and_only_a_refactor_fetches_them(capsys):
    year.measure(cases=2, days=5)
    printed = capsys.readouterr().out
    assert "A plain clone has grown by 0 bytes" in printed
    assert figures(printed, 5)[1] < 2 * figures(printed, 1)[1]
    _, unrelated = figures(printed, "An unrelated change, after a year")
    _, refactor = figures(printed, "A refactor, after a year")
    assert 100 * unrelated < refactor
