"""What goldgate asks of GitHub's API, through PyGithub, with a bound on every wait."""

import itertools
import logging
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

import msgspec

from goldgate.config.environment import Environment
from goldgate.github.payloads import Comment, Issue, Pull, PullSide, User, WorkflowRun, WorkflowRuns
from goldgate.records.errors import GoldgateError, ServiceDown
from goldgate.records.secrets import Redactor

if TYPE_CHECKING:
    from github import Github
    from github.Repository import Repository

log = logging.getLogger(__name__)

T = TypeVar("T")

# Whether a write that seemed to fail has taken effect. It is asked before the write is repeated.
TookEffect = Callable[[], bool]

ACTIONS_BOT = "github-actions[bot]"
_COMMENTS, _ISSUES, _RUNS = "pull-requests: write", "issues: write", "actions: write"

TIMEOUT = 7.0  # seconds for one request
PATIENCE = 15.0  # seconds for a request with its retries
FIRST_WAIT = 0.5  # it doubles with each attempt
ATTEMPTS = 5
# A run can be repeated for 30 days and 50 times. After that, the 403 is about no permission.
_NO_MORE_RERUNS = re.compile(r"retr(y|ied)|re-?run|attempts", re.IGNORECASE)


class GitHubRefusal(GoldgateError):
    """GitHub was reached, and refused the request."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _Transient(Exception):
    """A fault that may be gone after a wait of at least `wait` seconds."""

    def __init__(self, message: str, wait: float) -> None:
        super().__init__(message)
        self.wait = wait


class _Permission(msgspec.Struct):
    permission: str


class _Head(msgspec.Struct):
    head: PullSide | None = None


class _Merged(msgspec.Struct):
    number: int
    merged_at: str | None = None


class Api:
    """One repository's API. Every method raises GitHubRefusal or ServiceDown, with advice."""

    def __init__(self, environment: Environment, token: str | None) -> None:
        self._name = environment.get("GITHUB_REPOSITORY", "")
        self._client = _Client(environment.get("GITHUB_API_URL") or "https://api.github.com", token)

    def pull(self, number: int) -> Pull:
        pull, _ = self._get(f"pulls/{number}", Pull, "read the pull request", _COMMENTS)
        return msgspec.structs.replace(pull, number=number)

    def head_of(self, number: int) -> str | None:
        """Return the commit that is now the pull request's head, if the server says."""
        found, _ = self._get(f"pulls/{number}", _Head, "read the pull request", _COMMENTS)
        return found.head.sha if found.head else None

    def open_pull_from(self, branch: str) -> Pull | None:
        """Return the open pull request from this branch of the repository itself, if any."""
        head = f"{self._name.partition('/')[0]}:{branch}"
        pulls = self._pages("pulls", list[Pull], "list pull requests", _COMMENTS, head=head)
        return next((p for p in pulls if p.head.ref == branch and not p.from_fork), None)

    def has_pull_into(self, branch: str) -> bool:
        pulls = self._pages("pulls", list[Pull], "list pull requests", _COMMENTS, base=branch)
        return any(pull.base.ref == branch and not pull.from_fork for pull in pulls)

    def active_pulls(self, closed_since: str) -> list[Pull]:
        """Return the open pull requests, and the last few that were closed since that time."""
        doing, newest = "list pull requests", {"sort": "updated", "direction": "desc"}
        closed, _ = self._get("pulls", list[Pull], doing, _COMMENTS, state="closed", **newest)
        recent = [pull for pull in closed if (pull.closed_at or "") >= closed_since]
        return [*self._pages("pulls", list[Pull], doing, _COMMENTS), *recent]

    def merged_pulls(self, sha: str) -> list[int]:
        """Return the pull requests whose merge, squash or rebase brought the commit."""
        doing = "name a commit's pull request"
        pulls = self._pages(f"commits/{sha}/pulls", list[_Merged], doing, _COMMENTS)
        return [pull.number for pull in pulls if pull.merged_at]

    def can_write(self, user: User) -> bool:
        path = f"collaborators/{quote(user.login, safe='')}/permission"
        try:
            found, _ = self._get(path, _Permission, "check a commenter's role", "contents: read")
        except GitHubRefusal as refusal:
            if refusal.status == 404:
                return False
            raise
        return found.permission in ("write", "maintain", "admin", "owner")

    def is_self(self, user: User | None) -> bool:
        """Return whether the token writes as this user."""
        if user is None or self._person:
            return user is not None and user.login == self._person
        return user.login == ACTIONS_BOT or (user.is_bot and user.login == self._app)

    def comments(self, number: int) -> list[Comment]:
        return self._pages(f"issues/{number}/comments", list[Comment], "read comments", _COMMENTS)

    def add_comment(self, number: int, body: str, took_effect: TookEffect) -> None:
        self._write(
            "comment", _COMMENTS, lambda r: r.get_issue(number).create_comment(body), took_effect
        )

    def edit_comment(self, number: int, comment: Comment, body: str) -> None:
        self._write(
            "update its comment",
            _COMMENTS,
            lambda repo: repo.get_issue(number).get_comment(comment.id).edit(body),
        )

    def delete_comment(self, number: int, comment: Comment) -> None:
        self._write(
            "delete a doubled comment",
            _COMMENTS,
            lambda repo: repo.get_issue(number).get_comment(comment.id).delete(),
        )

    def own_issues(self, **query: str) -> list[Issue]:
        """Return the issues that match the query and were opened by the token's user."""
        creator = self._person or self._app
        return self._pages("issues", list[Issue], "list issues", _ISSUES, creator=creator, **query)

    def open_issue(self, title: str, body: str, took_effect: TookEffect) -> None:
        self._write(
            "open an issue", _ISSUES, lambda repo: repo.create_issue(title, body), took_effect
        )

    def edit_issue(self, number: int, body: str, *, close: bool) -> None:
        """Replace an issue's text. It is never reopened, since a person may just have closed it."""
        state: dict[str, Any] = {"state": "closed"} if close else {}
        self._write(
            "update its issue", _ISSUES, lambda r: r.get_issue(number).edit(body=body, **state)
        )

    def pull_request_runs(self, head: str) -> list[WorkflowRun]:
        return self._runs("find the check", event="pull_request", head_sha=head)

    def dispatched_runs(self, branch: str) -> list[WorkflowRun]:
        return self._runs("list runs", event="workflow_dispatch", branch=branch)

    def rerun(self, run: WorkflowRun, took_effect: TookEffect) -> None:
        self._start("re-run the check", f"runs/{run.id}/rerun", None, took_effect)

    def dispatch(self, workflow: str, branch: str, took_effect: TookEffect) -> None:
        path = f"workflows/{quote(workflow, safe='')}/dispatches"
        self._start("start the workflow", path, {"ref": branch}, took_effect)

    @cached_property
    def _person(self) -> str | None:
        """The owner of a personal token. None for any other, to which GitHub refuses this."""
        try:
            return self._get("/user", User, "name the token's owner", "")[0].login
        except GitHubRefusal:
            return None

    @cached_property
    def _app(self) -> str:
        """The bot that an app's token writes as."""

        def ask(github: "Github") -> str:
            _, reply = github.requester.graphql_query("query { viewer { login } }", {})
            return f"{reply['data']['viewer']['login'].removesuffix('[bot]')}[bot]"

        try:
            return self._client.call("name the token's app", "", ask) or ACTIONS_BOT
        except GitHubRefusal:
            return ACTIONS_BOT

    def _runs(self, doing: str, **query: str) -> list[WorkflowRun]:
        """Return the newest hundred workflow runs that match the query."""
        found, _ = self._get("actions/runs", WorkflowRuns, doing, _RUNS, per_page=100, **query)
        return found.workflow_runs

    def _start(
        self, doing: str, path: str, body: dict[str, str] | None, took_effect: TookEffect
    ) -> None:
        # PyGithub's own `rerun` and `create_dispatch` hide why GitHub refused.
        url = f"/repos/{self._name}/actions/{path}"
        self._client.call(
            doing,
            _RUNS,
            lambda github: github.requester.requestJsonAndCheck("POST", url, input=body),
            took_effect,
        )

    def _write(
        self,
        doing: str,
        permission: str,
        change: Callable[["Repository"], object],
        took_effect: TookEffect = lambda: False,
    ) -> None:
        self._client.call(
            doing, permission, lambda hub: change(hub.get_repo(self._name)), took_effect
        )

    def _pages(
        self, path: str, kind: type[list[T]], doing: str, permission: str, **query: Any
    ) -> list[T]:
        items: list[T] = []
        for page in itertools.count(1):
            found, more = self._get(path, kind, doing, permission, per_page=100, page=page, **query)
            items += found
            if not (found and more):
                break
        return items

    def _get(
        self, path: str, kind: type[T], doing: str, permission: str, **query: Any
    ) -> tuple[T, bool]:
        """Return the reply, and whether there is a next page."""
        url = path if path.startswith("/") else f"/repos/{self._name}/{path}"

        # Plain records, since PyGithub's objects go back to the server for each absent field.
        def get(github: "Github") -> tuple[T, bool]:
            headers, data = github.requester.requestJsonAndCheck("GET", url, query)
            return msgspec.convert(data, kind), 'rel="next"' in headers.get("link", "")

        found = self._client.call(doing, permission, get)
        assert found is not None
        return found


class _Client:
    """Sends requests one at a time, and retries them. After an outage it fails fast for a while."""

    def __init__(self, url: str, token: str | None) -> None:
        self._url, self._token = url, token
        self._down, self._down_until = "", 0.0
        self._lock = threading.RLock()  # PyGithub's connection serves one request at a time

    def call(
        self,
        doing: str,
        permission: str,
        request: Callable[["Github"], T],
        took_effect: TookEffect = lambda: False,
    ) -> T | None:
        """Return the result of `request`, or None if it seemed to fail but `took_effect`.

        `doing` and `permission` go into the message if GitHub refuses: "GitHub refused to {doing};
        the job needs {permission}".
        """
        with self._lock:
            if time.monotonic() < self._down_until:
                raise ServiceDown(self._down)
            return self._retry(doing, permission, request, took_effect)

    def _retry(
        self, doing: str, permission: str, request: Callable[["Github"], T], took_effect: TookEffect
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
            assert isinstance(fault, _Transient)
            return max(fault.wait, FIRST_WAIT * 2.0 ** (state.attempt_number - 1))

        stop = stop_after_attempt(ATTEMPTS) | stop_before_delay(PATIENCE)
        is_transient = retry_if_exception_type(_Transient)
        try:
            for attempt in Retrying(retry=is_transient, stop=stop, wait=wait, reraise=True):
                with attempt:
                    if attempt.retry_state.attempt_number == 1 or not took_effect():
                        return self._ask(doing, permission, request, deadline)
        except _Transient as fault:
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
            fault = _Transient(*_transient_fault(error, doing, permission))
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
    """Run `work` in a thread that, unlike an executor's, never keeps the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _transient_fault(error: Exception, doing: str, permission: str) -> tuple[str, float]:
    """Return what went wrong, and the wait that GitHub asks for.

    Raises GitHubRefusal if a retry would not help.
    """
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
