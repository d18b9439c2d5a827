import pytest

from benchmarks.commands import time_all


@pytest.mark.real
def test_every_timed_command_ends_with_its_expected_status():
    assert "`mutate`" in time_all(40)  # it exits at the first that does not
