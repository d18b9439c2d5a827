"""PyGithub, with a bound on every wait and one message for each way of failing."""

import logging
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from goldgate.records.errors import GoldgateError, ServiceDown
from goldgate.records.secrets import Redactor

if TYPE_CHECKING:
    from github import Github

log = logging.getLogger(__name__)

T = TypeVar("T")
Landed = Callable[[], bool]

TIMEOUT = 7.0  # seconds for one request
PATIENCE = 15.0  # seconds for a request with its retries
FIRST_WAIT = 0.5  # it doubles with each attempt
ATTEMPTS = 5
# A run can be repeated for 30 days and 50 times. After that, the 403 is about no permission.
_NO_MORE_RERUNS = re.compile(r"retr(y|ied)|re-?run|attempts", re.IGNORECASE)


class GitHubRefusal(GoldgateError):
    """GitHub works, and said no."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _Passing(Exception):
    """A fault that may be gone after a wait, which is at least `wait` seconds."""

    def __init__(self, message: str, wait: float) -> None:
        super().__init__(message)
        self.wait = wait


class Client:
    def __init__(self, url: str, token: str | None) -> None:
        self._url, self._token = url, token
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
        from tenacity import (
            RetryCallState,
            Retrying,
            retry_if_exception_type,
            stop_after_attempt,
            stop_before_delay,
        )

        deadline = time.monotonic() + PATIENCE

        def wait(state: RetryCallState) -> float:
            fault = state.outcome and state.outcome.exception()
            assert isinstance(fault, _Passing)
            return max(fault.wait, FIRST_WAIT * 2.0 ** (state.attempt_number - 1))

        stop = stop_after_attempt(ATTEMPTS) | stop_before_delay(PATIENCE)
        passing = retry_if_exception_type(_Passing)
        try:
            for attempt in Retrying(retry=passing, stop=stop, wait=wait, reraise=True):
                with attempt:
                    if attempt.retry_state.attempt_number == 1 or not landed():
                        return self._ask(doing, permission, request, deadline)
        except _Passing as fault:
            self._down = f"GitHub is not answering ({fault}); re-run the job when it is back"
            self._down_until = time.monotonic() + PATIENCE
            raise ServiceDown(self._down) from None
        return None

    def _ask(
        self, doing: str, permission: str, request: Callable[["Github"], T], deadline: float
    ) -> T:
        log.debug("asking GitHub to %s", doing)
        reply = in_background(partial(request, self._github))
        try:
            return reply.result(max(0, min(TIMEOUT, deadline - time.monotonic())))
        except Exception as error:  # PyGithub lets assertion, JSON and socket errors through
            fault = _Passing(*_passing_fault(error, doing, permission))
        log.debug("GitHub: %s", fault)
        del self._github  # a request that was given up on may still hold its connection
        raise fault

    @cached_property
    def _github(self) -> "Github":
        from github import Auth, Github

        return Github(
            auth=Auth.Token(self._token) if self._token else None,
            base_url=self._url.rstrip("/"),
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
    """What went wrong, and the wait that GitHub asks for. Raises if retrying is futile."""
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
    said = str(error.data.get("message", "") if isinstance(error.data, dict) else "")
    advice = {
        401: "; check the `github-token` input",
        403: f"; the job needs `{permission}`",
        404: f"; the job needs `{permission}`",
    }.get(status, "")
    if permission.startswith("actions") and _NO_MORE_RERUNS.search(said):
        advice = "; push a commit, or close and reopen the pull request, to start a new check"
    said = Redactor().text(said)[:200]
    raise GitHubRefusal(f"GitHub refused to {doing} (HTTP {status} {said}){advice}", status)
