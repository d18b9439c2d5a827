"""PyGithub, with a bound on every wait and one message for each way of failing."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from goldgate.records.errors import GoldgateError, ServiceDown

if TYPE_CHECKING:
    from github import Github

T = TypeVar("T")
Landed = Callable[[], bool]

TIMEOUT = 7.0  # seconds for one request
PATIENCE = 15.0  # seconds for a request with its retries
FIRST_WAIT = 0.5  # it doubles with each attempt
ATTEMPTS = 5


class Refused(GoldgateError):
    """GitHub works, and said no."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Client:
    def __init__(self, token: str | None) -> None:
        self._token = token
        self._down, self._down_until = "", 0.0
        self._turn = threading.RLock()  # PyGithub's connection serves one request at a time

    def call(
        self,
        doing: str,
        permission: str,
        request: Callable[["Github"], T],
        landed: Landed = lambda: False,
    ) -> T | None:
        """Gives None where `landed` finds that a write which seemed to fail took effect."""
        with self._turn:
            if time.monotonic() < self._down_until:
                raise ServiceDown(self._down)
            return self._retry(doing, permission, request, landed)

    def _retry(
        self, doing: str, permission: str, request: Callable[["Github"], T], landed: Landed
    ) -> T | None:
        deadline = time.monotonic() + PATIENCE
        for attempt in range(1, ATTEMPTS + 1):
            reply = in_background(partial(request, self._github))
            try:
                return reply.result(max(0, min(TIMEOUT, deadline - time.monotonic())))
            except Exception as error:  # PyGithub lets assertion, JSON and socket errors through
                detail, asked = _passing_fault(error, doing, permission)
            del self._github  # a request that was given up on may still hold its connection
            wait = max(asked, FIRST_WAIT * 2 ** (attempt - 1))
            if attempt == ATTEMPTS or time.monotonic() + wait >= deadline:
                break
            time.sleep(wait)
            if landed():
                return None
        self._down = f"GitHub is not answering ({detail}); re-run the job when it is back"
        self._down_until = time.monotonic() + PATIENCE
        raise ServiceDown(self._down)

    @cached_property
    def _github(self) -> "Github":
        from github import Auth, Github

        return Github(
            auth=Auth.Token(self._token) if self._token else None,
            base_url=(os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/"),
            lazy=True,
            retry=None,  # its own retries repeat a POST, and sleep until a rate limit resets
            seconds_between_requests=None,
            seconds_between_writes=None,
        )


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's, this thread never keeps the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _passing_fault(error: Exception, doing: str, permission: str) -> tuple[str, float]:
    """What went wrong, and the wait that GitHub asks for. Raises Refused if retrying is futile."""
    from github import GithubException, RateLimitExceededException

    if not isinstance(error, GithubException):
        if isinstance(error, OSError):
            return "timed out" if isinstance(error, TimeoutError) else "connection failed", 0
        return "the reply is not the API's JSON", 0
    status, headers = error.status, error.headers or {}
    asked = str(headers.get("retry-after", ""))
    if asked.isdigit():
        return f"HTTP {status}, asking for a wait of {asked} s", float(asked)
    if status == 429 or isinstance(error, RateLimitExceededException):
        return f"HTTP {status}, rate limit reached", 0
    if status >= 500:
        return f"HTTP {status}", 0
    said = error.data.get("message", "") if isinstance(error.data, dict) else ""
    advice = {
        401: "; check the `github-token` input",
        403: f"; the job needs `{permission}`",
        404: f"; the job needs `{permission}`",
    }.get(status, "")
    raise Refused(f"GitHub refused to {doing} (HTTP {status} {str(said)[:200]}){advice}", status)
