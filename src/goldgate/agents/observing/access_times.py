"""Telling from a file's access time that it was read while goldgate was not watching.

With Linux's default, `relatime`, the first reading after a file was written sets that time, and
later ones leave it for a day. A file system that is mounted `noatime` shows no reading.
"""

import math
import os
import stat
from collections.abc import Iterable
from pathlib import Path


def files_read(
    root: Path, paths: Iterable[str], after: float = 0, before: float = math.inf
) -> set[str]:
    """Return those of the files that have been read since they were written, between two times.

    A folder, such as a submodule, was read if any file in it was.
    """

    def was_read(place: str) -> bool:
        try:
            status = os.lstat(place)
            if stat.S_ISDIR(status.st_mode):
                return any(was_read(str(e)) for e in Path(place).iterdir() if e.name != ".git")
        except OSError:
            return False
        return max(status.st_mtime, after) < status.st_atime < before

    return {path for path in paths if was_read(f"{root}/{path}")}
