"""Git's own HTTP server, in front of a bare repository."""

import os
import subprocess

from tests.standins.server import Reply, Server


class GitHttp(Server):
    """`fault(request)` may return a reply of its own, RESET or HANG."""

    def __init__(self, repository, fault=lambda request: None):
        super().__init__()
        self.repository, self.fault = repository, fault
        self.url += f"/{repository.name}"

    def handle(self, request):
        if reply := self.fault(request):
            return reply
        cgi = {
            "GIT_PROJECT_ROOT": str(self.repository.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "test",
            "PATH": os.environ["PATH"],
            "PATH_INFO": request.path,
            "REQUEST_METHOD": request.method,
            "QUERY_STRING": "&".join(map("=".join, request.query.items())),
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=request.body, env=cgi, capture_output=True
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.lower().split(": ", 1) for line in head.decode().split("\r\n"))
        return Reply(body, int(headers.pop("status", "200")[:3]), headers)
