"""Where commits and results are fetched from, and with which credentials."""

import base64
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from goldgate.git.process import Git

TRANSFER_SECONDS = 300.0
_STALL_SECONDS = "10"


@dataclass(frozen=True)
class Remote:
    url: str
    token: str | None = field(default=None, repr=False)

    def git(self, folder: Path) -> Git:
        """Git in a scratch repository, able to reach this remote."""
        config = [("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", _STALL_SECONDS)]
        address = urlsplit(self.url)
        if self.token and address.scheme in ("http", "https"):
            key = f"http.{address.scheme}://{address.netloc.rpartition('@')[2]}/.extraheader"
            login = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
            # The empty value drops any header set earlier; GitHub refuses two.
            config += [(key, ""), (key, f"AUTHORIZATION: basic {login}")]
        return Git(folder, config, GIT_DIR=str(folder))
