"""Telling from a file's access time that it was read while goldgate was not watching.

With Linux's default, `relatime`, the first reading after a file was written sets that time, and
later ones leave it for a day. A file system that is mounted `noatime` shows no reading.
"""

import contextlib
import math
import os
from collections.abc import Iterable
from pathlib import Path


def files_read(
    root: Path, paths: Iterable[str], after: float = 0, before: float = math.inf
) -> set[str]:
    """Return those of the files that have been read since they were written, between two times."""
    found = set()
    for path in paths:
        with contextlib.suppress(OSError):
            status = os.lstat(f"{root}/{path}")
            if max(status.st_mtime, after) < status.st_atime < before:
                found.add(path)
    return found
