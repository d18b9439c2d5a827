"""The fields that goldgate reads from webhook payloads and REST replies."""

from msgspec import Struct

DEPENDABOT = "dependabot[bot]"


class User(Struct, frozen=True):
    login: str = ""
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot" or self.login.endswith("[bot]")


class Repo(Struct, frozen=True):
    id: int | None = None
    full_name: str = ""
    default_branch: str = "main"
    private: bool = False


class PullSide(Struct, frozen=True):
    """The base or the head of a pull request."""

    sha: str
    ref: str = ""
    repo: Repo | None = Repo()  # null once a fork is deleted


class Pull(Struct, frozen=True):
    base: PullSide
    head: PullSide
    number: int = 0
    state: str = "open"
    user: User | None = None
    merge_commit_sha: str | None = None
    closed_at: str | None = None

    @property
    def from_fork(self) -> bool:
        head, base = self.head.repo, self.base.repo
        if not head or not base:
            return True
        pairs = (head.id, base.id), (head.full_name, base.full_name)
        return any(ours and theirs and ours != theirs for ours, theirs in pairs)

    @property
    def check_may_comment(self) -> bool:
        """Whether its check has a token that can write. A fork's and Dependabot's do not."""
        return not self.from_fork and not (self.user and self.user.login == DEPENDABOT)


class Comment(Struct, frozen=True):
    id: int = 0
    body: str | None = None
    user: User | None = None  # null once the account is deleted
    created_at: str = ""
    updated_at: str = ""


class Issue(Struct, frozen=True):
    number: int
    body: str | None = None
    user: User | None = None
    pull_request: dict[str, object] | None = None


class MergeGroup(Struct, frozen=True):
    base_sha: str
    head_sha: str
    base_ref: str = ""
    head_ref: str = ""


class WorkflowRun(Struct, frozen=True):
    id: int
    name: str | None = None
    path: str = ""
    status: str | None = "completed"
    conclusion: str | None = None
    head_sha: str = ""
    created_at: str = ""
    run_started_at: str = ""  # of its last attempt

    @property
    def file(self) -> str:
        return workflow_in(self.path)


class WorkflowRuns(Struct, frozen=True):
    workflow_runs: list[WorkflowRun]


class Payload(Struct, frozen=True):
    action: str | None = None
    number: int = 0
    repository: Repo = Repo()
    sender: User = User()
    pull_request: Pull | None = None
    issue: Issue | None = None
    comment: Comment | None = None
    merge_group: MergeGroup | None = None
    ref: str | None = None
    before: str = ""
    after: str = ""
    deleted: bool = False


def workflow_in(reference: str) -> str:
    """Return the file's name in a reference such as `.github/workflows/gate.yml@main`."""
    return reference.partition("@")[0].rpartition("/")[2]
