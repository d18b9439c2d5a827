import os

from goldgate.agents.observing.access_times import files_read


def test_a_file_was_read_if_that_came_after_its_writing_and_between_the_times(tmp_path):
    times = {"unread": (20, 20), "rewritten": (15, 20), "early": (9, 5), "late": (31, 20)}
    for name, read_and_written in (times | {"read": (25, 20)}).items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, read_and_written)
    paths = [*times, "read", "missing"]
    assert files_read(tmp_path, paths, after=10, before=30) == {"read"}
    assert files_read(tmp_path, paths) == {"read", "early", "late"}
