"""Servers that run from the work tree, and so may hold its code where no one saw them read it."""

import contextlib
from pathlib import Path


def ports_served_from(root: Path) -> set[int]:
    """By programs that were started in the folder, other than goldgate and those that run it."""
    import psutil

    own, ports = psutil.Process(), set[int]()
    for process in set(psutil.process_iter()) - {own, *own.parents()}:
        with contextlib.suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(root):
                links = process.net_connections("tcp")
                ports.update(each.laddr[1] for each in links if each.status == psutil.CONN_LISTEN)
    return ports
