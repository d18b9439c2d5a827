"""A new Postgres server on loopback."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

DEBIAN = Path("/usr/lib/postgresql")  # whose programs are not on the PATH


def find_postgres():
    """Returns the folder of Postgres's programs, or None."""
    found = shutil.which("pg_ctl") or max(DEBIAN.glob("*/bin/pg_ctl"), default=None)
    return found and Path(found).resolve().parent


@contextmanager
def postgres():
    """Yields the address of an empty server, whose user `postgres` needs no password."""
    # Postgres refuses to run as root.
    account = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
    programs = find_postgres()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        os.chown(folder, account.pw_uid, account.pw_gid)

        def run(program, *args):
            command = [programs / program, "--pgdata=data", *args]
            how = {"user": account.pw_uid, "group": account.pw_gid, "cwd": folder, "env": {}}
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **how)

        run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off"
        run("pg_ctl", "start", "--log=log", f"--options={options}")
        try:
            yield f"127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
