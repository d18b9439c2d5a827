import pytest

from benchmarks.speed.__main__ import standing
from benchmarks.speed.loads import ROWS, Load
from benchmarks.speed.measure import Result, find_fault, measure, serving

ONCE = {"0": 1, "1": 1}


@pytest.mark.parametrize(
    ("judge", "status", "log", "fault"),
    [
        (ONCE, 0, "2/2 pass (100%)", None),
        (ONCE, 0, "1 passed", "loses 1"),
        (ONCE, 1, "Traceback", "aborts"),
        ({"0": 1}, 0, "2 passed", "makes 1 judge calls, not 1 a case"),
        ({"0": 2}, 0, "2 passed", "makes 2 judge calls, not 1 a case"),
    ],
)
def test_a_time_counts_only_if_all_the_work_was_done(judge, status, log, fault):
    assert find_fault(Load(2), {"agent": ONCE, "judge": judge}, status, log) == fault


def test_the_best_peer_is_neither_the_floor_nor_one_that_lost_cases():
    theirs = {
        "bare-sdk": Result(1, 1, None),
        "a": Result(2, 1, "loses 1"),
        "b": Result(10, 1, None),
    }
    assert standing(ROWS["10k"], Result(5, 199, None), theirs)[1].endswith(": met")
    for ours in (Result(5.1, 199, None), Result(2, 200, None), Result(1, 1, "loses 1")):
        assert standing(ROWS["10k"], ours, theirs)[1].endswith("**missed**")


@pytest.mark.real
@pytest.mark.parametrize(
    "load", [Load(3), Load(1, judged=False), Load(3, change="refactor"), Load(3, change="prompt")]
)
def test_goldgate_does_the_work_that_is_timed(load):
    with serving() as address:
        assert measure("goldgate", load, address).fault is None
