"""A real Gitea server on loopback, with one user for each role."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import requests

_SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
"""


class Gitea:
    def __init__(self, program):
        self._program = program

    def __enter__(self):
        # Gitea refuses to run as root.
        account = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
        self._folder = folder = Path(tempfile.mkdtemp(prefix="gitea-"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.api = f"{self.url}/api/v1"
        settings = folder / "app.ini"
        settings.write_text(_SETTINGS.format(user=account.pw_name, folder=folder, port=port))
        for path in (folder, settings):
            os.chown(path, account.pw_uid, account.pw_gid)
        self._command = [self._program, "--config", str(settings)]
        env = {"USER": account.pw_name, "HOME": str(folder), "PATH": "/usr/bin:/bin"}
        self._how = {"user": account.pw_uid, "group": account.pw_gid, "cwd": folder, "env": env}
        self._admin("migrate")
        self.tokens = {name: self._add_user(name) for name in ("gate", "maintainer")}
        self.tokens["reader"] = self._token("gate", "read:repository,read:issue,read:user")
        self._server = subprocess.Popen(
            [*self._command, "web"], stdout=subprocess.DEVNULL, **self._how
        )
        return self

    def __exit__(self, *_):
        self._server.kill()
        self._server.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def ask(self, user, method, path, **body):
        headers = {"authorization": f"token {self.tokens[user]}"}
        for attempt in range(600):
            try:
                reply = requests.request(method, self.api + path, json=body, headers=headers)
            except requests.ConnectionError:  # still starting
                time.sleep(0.1)
                continue
            # It takes in a push in the background, and until then does not know the branch.
            if reply.status_code == 404 and attempt < 100:
                time.sleep(0.1)
                continue
            assert reply.ok, reply.text
            return reply.json() if reply.content else None
        raise AssertionError("Gitea did not start")

    def _add_user(self, name):
        self._admin(
            "admin", "user", "create", f"--username={name}", f"--email={name}@example.com",
            "--random-password", "--must-change-password=false", "--admin",
        )  # fmt: skip
        return self._token(name, "all")

    def _token(self, user, scopes):
        options = (f"--username={user}", f"--token-name={scopes}", f"--scopes={scopes}", "--raw")
        return self._admin("admin", "user", "generate-access-token", *options).split()[-1]

    def _admin(self, *args):
        return subprocess.check_output([*self._command, *args], text=True, **self._how)
