"""Running git commands: in a local folder, and with the credentials of a remote."""

import base64
import logging
import os
import signal
import subprocess
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from goldgate.config.environment import Environment
from goldgate.records.errors import GoldgateError, UsageError

_OLDEST = (2, 31)
_NEEDS_GIT = "goldgate needs git {}.{} or later".format(*_OLDEST)

try:
    import git
except ImportError:  # GitPython runs git as it is imported
    raise UsageError(f"{_NEEDS_GIT} on the PATH; install it") from None

log = logging.getLogger(__name__)

GitSettings = list[tuple[str, str]]

_NO_UPKEEP = [("gc.auto", "0"), ("maintenance.auto", "false")]
TRANSFER_SECONDS = 300.0
_STALL_SECONDS = "10"


class GitError(GoldgateError):
    """Git failed. The message is git's own."""


class Git:
    """Runs git in one folder. Settings go by variables, so no file or command line has them."""

    def __init__(
        self,
        folder: Path,
        config: GitSettings | None = None,
        environment: Environment | None = None,
        **env: str,
    ) -> None:
        """`environment` may hold the user's own settings for git. `config` comes after those."""
        # In a container the workspace belongs to someone else, which git otherwise refuses.
        config = [("safe.directory", "*"), *_NO_UPKEEP, *(config or [])]
        first = int((environment or Environment()).get("GIT_CONFIG_COUNT") or 0)
        for number, (key, value) in enumerate(config, first):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        self._git, self._reading = git.Git(folder), threading.Lock()
        self._git.update_environment(
            GIT_CONFIG_COUNT=str(first + len(config)),
            GIT_TERMINAL_PROMPT="0",
            GIT_OPTIONAL_LOCKS="0",
            **env,
        )

    def run(
        self,
        *args: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        allow: tuple[int, ...] = (0,),
    ) -> bytes:
        """Run a command and return its output.

        Raises GitError if it runs out of time, or its exit status is not one of `allow`.
        """
        log.debug("git %s", " ".join(args))
        running = self._git.execute(
            ["git", *args],
            istream=subprocess.PIPE,
            as_process=True,
            env=env,
            start_new_session=True,  # so that git's own children can be ended with it
        )
        process = running.proc
        assert process is not None
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            raise GitError(f"git {args[0]} gave no answer in {timeout:g} s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if process.returncode not in allow:
            raise GitError(f"git {args[0]}: {errors.decode(errors='replace').strip()}")
        return bytes(output)

    def line(self, *args: str, env: Mapping[str, str] | None = None) -> str:
        """Run a command and return its output as text, less the last line break."""
        return os.fsdecode(self.run(*args, env=env)).removesuffix("\n")

    def names(self, *args: str, allow: tuple[int, ...] = (0,), **env: str) -> list[str]:
        """Run a command that was given `-z`, and return the NUL-separated items of its output."""
        return os.fsdecode(self.run(*args, allow=allow, env=env)).split("\0")[:-1]

    def read(self, object_id: str) -> bytes:
        """Return an object's bytes. One long-lived process serves every call."""
        try:
            with self._reading:
                return self._git.get_object_data(object_id)[3]
        except ValueError:
            raise GitError(f"git has no object {object_id}") from None

    def require_version(self) -> None:
        if (found := self._git.version_info[:2]) < _OLDEST:
            raise UsageError(f"{_NEEDS_GIT}, and this is {found[0]}.{found[1]}; upgrade it")

    def close(self) -> None:
        self._git.clear_cache()


@dataclass(frozen=True)
class Remote:
    """The address of a remote, and the token for it."""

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
        """Settings for git that send the token to this remote's server, and to no other."""
        settings = [("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", _STALL_SECONDS)]
        if self.token and self.server:
            key = f"http.{self.server}/.extraheader"
            login = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
            # The empty value drops any header set earlier; GitHub refuses two.
            settings += [(key, ""), (key, f"AUTHORIZATION: basic {login}")]
        return settings

    def git(self, folder: Path, more: GitSettings | None = None) -> Git:
        """Return a `Git` for a scratch repository, which can reach this remote."""
        return Git(folder, [*self.settings, *(more or ())], self.environment, GIT_DIR=str(folder))
