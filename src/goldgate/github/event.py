"""The event that started the job, and the activity that it calls for."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from goldgate.config.environment import Environment
from goldgate.github.payloads import DEPENDABOT, Comment, MergeGroup, Payload, Pull, User
from goldgate.records.errors import UsageError


@dataclass(frozen=True)
class Gate:
    """Check a pull request."""

    pull: Pull
    has_secrets: bool


@dataclass(frozen=True)
class GateQueue:
    """Check a group of the merge queue."""

    group: MergeGroup


@dataclass(frozen=True)
class ReadCommand:
    """See whether a new comment gives a command that its author may give."""

    number: int
    comment: Comment


@dataclass(frozen=True)
class RunWithSecrets:
    """Check a pull request for `/goldgate run`, whose author and commit have been verified."""

    pull: Pull


@dataclass(frozen=True)
class PassOnAcceptance:
    """Re-run a check after `/goldgate accept`. Only that check decides if the acceptance counts."""

    pull: Pull
    digest: str
    by: User


@dataclass(frozen=True)
class Push:
    """Record a baseline of the pushed branch, or check the branch if it may yet be merged."""

    branch: str
    default_branch: str
    before: str | None
    after: str
    is_trunk: bool


@dataclass(frozen=True)
class WatchDrift:
    """Run a branch again, to compare it with its own baseline."""

    branch: str | None  # None for a tag
    batch: bool
    is_trunk: bool


@dataclass(frozen=True)
class Skip:
    """Do nothing, and say why."""

    why: str


Evaluate = Gate | RunWithSecrets | GateQueue | Push | WatchDrift
Activity = Evaluate | ReadCommand | Skip


@dataclass(frozen=True)
class Event:
    name: str
    payload: Payload
    ref: str = ""


def read_event(environment: Environment) -> Event:
    name, path = environment.get("GITHUB_EVENT_NAME"), environment.get("GITHUB_EVENT_PATH")
    if not name or not path:
        raise UsageError(
            "`goldgate action` needs the GITHUB_EVENT_NAME and GITHUB_EVENT_PATH of a workflow; "
            "elsewhere, run `goldgate check`"
        )
    try:
        payload = msgspec.json.decode(Path(path).read_bytes(), type=Payload)
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"cannot read the {name} event in {path}: {error}") from None
    return Event(name, payload, payload.ref or environment.get("GITHUB_REF", ""))


def activity(event: Event) -> Activity:
    """Return what the event calls for. Raises UsageError for an event that is not supported.

    Only an event whose job cannot count as a pull request's check is ever skipped, since a skipped
    job is green.
    """
    payload = event.payload
    match event.name:
        case "pull_request" | "pull_request_review" if payload.pull_request:
            return _on_pull(payload, payload.pull_request)
        case "merge_group" if payload.merge_group:
            return GateQueue(payload.merge_group)
        case "issue_comment":
            return _on_comment(payload)
        case "push":
            return _on_push(event)
        case "schedule" | "repository_dispatch":  # they always run on the default branch
            default = payload.repository.default_branch
            branch = event.ref.removeprefix("refs/heads/") or default
            return WatchDrift(branch, batch=event.name == "schedule", is_trunk=True)
        case "workflow_dispatch":
            return _on_dispatch(event)
        case "pull_request_target":
            raise UsageError(
                "goldgate refuses `pull_request_target`, which would hand secrets to a fork's "
                "code; use `pull_request`, and `/goldgate run SHA` for a fork you have reviewed"
            )
    raise UsageError(
        f"goldgate cannot act on this `{event.name}` event; start it on pull_request, "
        "merge_group, push, issue_comment, schedule, workflow_dispatch or repository_dispatch"
    )


def _on_pull(payload: Payload, pull: Pull) -> Activity:
    if payload.action == "closed" or pull.state == "closed":
        return Skip("the pull request is closed")
    pull = msgspec.structs.replace(pull, number=pull.number or payload.number)
    return Gate(pull, has_secrets=not pull.from_fork and payload.sender.login != DEPENDABOT)


def _on_comment(payload: Payload) -> Activity:
    issue, comment = payload.issue, payload.comment
    if not issue or issue.pull_request is None:
        return Skip("the comment is not on a pull request")
    if payload.action != "created" or not comment or "/goldgate" not in (comment.body or ""):
        return Skip("there is no new command")
    return ReadCommand(issue.number, comment)


def _on_push(event: Event) -> Activity:
    before, after = event.payload.before, event.payload.after
    if event.payload.deleted or (after and not after.strip("0")):
        return Skip(f"{event.ref} was deleted")
    if event.ref.startswith("refs/tags/"):
        return Skip("a tag records no baseline")
    branch = event.ref.removeprefix("refs/heads/")
    default = event.payload.repository.default_branch
    return Push(branch, default, before if before.strip("0") else None, after, _on_trunk(event))


def _on_dispatch(event: Event) -> WatchDrift:
    if event.ref.startswith("refs/tags/"):
        return WatchDrift(None, batch=False, is_trunk=False)
    branch = event.ref.removeprefix("refs/heads/") or event.payload.repository.default_branch
    return WatchDrift(branch, batch=False, is_trunk=not event.ref or _on_trunk(event))


def _on_trunk(event: Event) -> bool:
    trunks = (event.payload.repository.default_branch, "main", "master")
    return event.ref.removeprefix("refs/heads/") in trunks
