"""What one invocation works with."""

from collections.abc import Callable
from dataclasses import dataclass

from goldgate.config.environment import Environment
from goldgate.config.settings import SETTINGS_FILE
from goldgate.git.repository import Repository
from goldgate.git.tree import Tree
from goldgate.sampling.shards import Shard

Progress = Callable[[str, int, int], None]  # label, done, total


@dataclass
class Job:
    repo: Repository
    on_disk: Tree  # the revision that the work tree holds; any other runs in a scratch checkout
    environment: Environment
    config: str = SETTINGS_FILE
    concurrency: int | None = None
    progress: Progress | None = None
    pull_request: int | None = None  # a gate's runs are stored for, and reused by, only this one
    publish: bool = False  # push new runs to the results branch
    has_secrets: bool = True  # False for a fork or Dependabot
    shard: Shard | None = None

    @property
    def part(self) -> tuple[int, int] | None:
        """(2, 8) if this job is the second of eight; None if it gives the verdict."""
        return (self.shard.index, self.shard.count) if self.shard and self.shard.index else None
