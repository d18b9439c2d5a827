"""Where commits and results are fetched from, and with which credentials."""

import base64
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from goldgate.config.environment import Environment
from goldgate.git.process import Git, GitSettings

TRANSFER_SECONDS = 300.0
_STALL_SECONDS = "10"


@dataclass(frozen=True)
class Remote:
    url: str
    token: str | None = field(default=None, repr=False)
    environment: Environment = field(default_factory=Environment)

    @property
    def server(self) -> str | None:
        """The scheme, host and port of a remote that is reached over HTTP."""
        address = urlsplit(self.url)
        host = address.netloc.rpartition("@")[2].lower()
        return f"{address.scheme}://{host}" if address.scheme in ("http", "https") else None

    @property
    def settings(self) -> GitSettings:
        """They send the token to this remote's server, and to no other."""
        settings = [("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", _STALL_SECONDS)]
        if self.token and self.server:
            key = f"http.{self.server}/.extraheader"
            login = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
            # The empty value drops any header set earlier; GitHub refuses two.
            settings += [(key, ""), (key, f"AUTHORIZATION: basic {login}")]
        return settings

    def git(self, folder: Path, more: GitSettings | None = None) -> Git:
        """Git in a scratch repository, able to reach this remote."""
        return Git(folder, [*self.settings, *(more or ())], self.environment, GIT_DIR=str(folder))
