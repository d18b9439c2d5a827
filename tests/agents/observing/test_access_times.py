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


def test_a_folder_was_read_if_a_file_in_it_was_and_not_only_by_git(tmp_path):
    times = {"a/x/read": (25, 20), "b/unread": (20, 20), "b/.git": (25, 20)}
    for name, read_and_written in times.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
        os.utime(tmp_path / name, read_and_written)
    assert files_read(tmp_path, ["a", "b"]) == {"a"}
