"""A job's stored runs: the local store, filled from the results branch and published to it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any, Self

from goldgate.changes.surface import Surface
from goldgate.records.errors import ServiceDown
from goldgate.records.trials import Role, Run
from goldgate.sampling.baseline import Baseline
from goldgate.sampling.job import Job

if TYPE_CHECKING:
    from goldgate.store.branch import Branch
    from goldgate.store.database import Store

Tools = dict[str, list[dict[str, Any]]]  # by MCP server

_EARLIER_RUNS = 8  # each holds all the trials that it used, so the last few are enough
_NEWEST_RUNS = 3


class Results:
    """A context manager. It opens nothing until it is used. Faults of the branch become notes."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._notes: list[str] = []
        self._pulled: set[tuple[str, str]] = set()
        self._reachable = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "store" in vars(self):
            self.store.__exit__()

    @property
    def notes(self) -> list[str]:
        return [*self._notes, *(self._branch.warnings if "_branch" in vars(self) else ())]

    @cached_property
    def store(self) -> "Store":
        from goldgate.store.database import Store

        return Store(self._job.repo.root)

    def baseline(self, surface: Surface, cases: int, tools: Tools | None = None) -> Baseline:
        """Outside CI, the branch is asked only if the store has no baseline of its own."""
        if not any(run.complete for run in self.runs(surface, "baseline", tools)):
            self._pull(surface)
        return Baseline(self.runs(surface, "baseline", tools), cases)

    def of_pull_request(self, suite: str) -> list[Run]:
        """This pull request's last runs of head, whichever revision they are of."""
        return self._newest(suite, "head", lambda number: number == self._job.pull_request)

    def newest_baselines(self, suite: str) -> list[Run]:
        """Whichever revision they are of."""
        return self._newest(suite, "baseline", lambda number: number is None)

    def newest_gated(self, suite: str) -> list[Run]:
        """The last runs of head of any pull request, whichever revision they are of."""
        return self._newest(suite, "head", lambda number: number is not None)

    def gated(self, surface: Surface, tools: Tools | None = None) -> list[Run]:
        """Whole runs of this very revision by any pull request, which has paid for them."""
        runs = self._newest(surface.name, "head", lambda _: True, surface.fingerprint)
        return [
            run
            for run in runs
            if run.complete and not run.suspect and run.mcp_tools == (tools or {})
        ]

    def _newest(
        self,
        suite: str,
        role: Role,
        wanted: Callable[[int | None], bool],
        fingerprint: str | None = None,
    ) -> list[Run]:
        from goldgate.store.run_file import Listed, safe

        limit = _NEWEST_RUNS * (self._job.shard.count if self._job.shard else 1)

        def choose(listing: list[Listed]) -> list[Listed]:
            own = (
                f
                for f in listing
                if (f.suite, f.role) == (safe(suite), role) and wanted(f.pull_request)
            )
            return [f for f in own if fingerprint is None or f.fingerprint == safe(fingerprint)][
                :limit
            ]

        if self._reachable and (self._job.publish or self._job.pull_request):
            with suppress(ServiceDown):  # the next look at the branch meets it again, and says so
                self._branch.pull_chosen(choose)
        return list(islice(self.store.newest(suite, role, wanted, fingerprint), limit))

    def earlier(self, surface: Surface, role: Role, tools: Tools | None = None) -> list[Run]:
        """This pull request's last runs on one side, less those made during an outage."""
        shards = self._job.shard.count if self._job.shard else 1
        recent = islice(self.runs(surface, role, tools), _EARLIER_RUNS * shards)
        return list(takewhile(lambda run: not run.suspect, recent))

    def runs(self, surface: Surface, role: Role, tools: Tools | None = None) -> Iterator[Run]:
        """Newest first. The tools of the repository's own MCP servers are part of the agent."""
        if self._job.publish or self._job.pull_request:
            self._pull(surface)
        number = None if role == "baseline" else self._job.pull_request
        own = [name for name, server in surface.suite.mcp.items() if tools and server.command]
        for run in self.store.runs(surface.name, surface.fingerprint, role, number):
            if all(run.mcp_tools.get(name) == (tools or {}).get(name) for name in own):
                yield run

    def save(self, runs: Sequence[Run], *, publish_answers: bool) -> bool:
        """False if the runs were meant for the branch and did not reach it."""
        for run in runs:
            self.store.save(run)
        if not runs or not self._job.publish:
            return True
        if self._reachable:
            try:
                self._branch.publish(runs, answers=publish_answers)
                return True
            except ServiceDown as error:
                self._notes.append(f"The results were not stored: {error}")
        return False

    @cached_property
    def _branch(self) -> "Branch":
        from goldgate.store.branch import Branch

        return Branch(self._job.repo, self.store)

    def _pull(self, surface: Surface) -> None:
        key = (surface.name, surface.fingerprint)
        if self._reachable and key not in self._pulled:
            self._pulled.add(key)
            try:
                self._branch.pull(*key, self._job.pull_request)
            except ServiceDown as error:
                self._reachable = False
                self._notes.append(f"Stored results could not be read or written: {error}")
