"""The inputs of one invocation, and its totals."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from goldgate.changes.earlier_steps import read_by_earlier_steps
from goldgate.config.environment import Environment, is_ci
from goldgate.config.settings import SETTINGS_FILE
from goldgate.git.repository import Repository
from goldgate.git.tree import Tree
from goldgate.records.report import Problem, Saved, Spend
from goldgate.suite.shards import Shard

Progress = Callable[[str, int, int], None]  # label, done, total


@dataclass(frozen=True)
class Job:
    """The repository, the environment and the options that one command was given."""

    repo: Repository
    on_disk: Tree  # the revision that the work tree holds; any other runs in a scratch checkout
    environment: Environment
    config: str = SETTINGS_FILE
    concurrency: int | None = None
    progress: Progress | None = None
    pull_request: int | None = None  # a gate's runs are stored for, and reused by, only this one
    publish: bool = False  # push new runs to the remote
    has_secrets: bool = True  # False for a fork or Dependabot
    shard: Shard | None = None
    is_public: bool = False  # anyone can read the report
    on_save: bool = False  # `check --watch`, which pays for no trial that only confirms a pass
    branch: str | None = None  # that is checked out, if any is
    # The pull requests and branches whose recordings are still needed, as `owner_of` names them.
    in_use: Callable[[], Collection[str]] = tuple

    @cached_property
    def read_earlier(self) -> tuple[str, ...]:
        """The files that this job's earlier steps may have built from."""
        if not is_ci(self.environment):  # then an editor or a search is the likelier reader
            return ()
        if self.shard and not self.part:  # the merging job must plan as its parts did
            return ()
        return read_by_earlier_steps(self.repo, self.on_disk)

    @property
    def part(self) -> tuple[int, int] | None:
        """(2, 8) if this job is the second of eight; None if it gives the verdict."""
        return (self.shard.index, self.shard.count) if self.shard and self.shard.index else None


@dataclass(frozen=True)
class Totals:
    """What a command's work came to, apart from its results."""

    problems: Sequence[Problem] = ()  # that ended some of the work
    notes: Sequence[str] = ()
    spending: Sequence[Spend] = ()
    saved: Saved = Saved()  # noqa: RUF009 (it is frozen)
    seconds: float = 0.0
    published: bool = True  # False if runs were meant for the remote and did not reach it
