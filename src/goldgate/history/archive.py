"""The store, filled from the remote only as far back as a question needs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from goldgate.git.repository import Repository
from goldgate.history import queries
from goldgate.history.analysis import counted, needs_older_runs
from goldgate.history.case_versions import CaseVersions
from goldgate.history.queries import Past
from goldgate.records.errors import ServiceDown
from goldgate.records.trials import Role
from goldgate.store.database import Store
from goldgate.store.remote import RemoteStore
from goldgate.store.run_file import RunEntry, safe_name
from goldgate.suite.revision import Revision

_FIRST_LOOK = 10  # baseline runs; each further look is twice as deep


class Archive:
    """Where the remote cannot be reached, it carries on with what is here and warns."""

    def __init__(
        self, repo: Repository, store: Store, suite: str | None, today: Revision | None
    ) -> None:
        self.store, self.suite, self.today = store, suite, today
        self._repo, self._remote = repo, RemoteStore(repo, store)
        self._offline: list[str] = []

    @property
    def warnings(self) -> list[str]:
        return self._offline + self._remote.warnings

    def suites(self) -> list[str]:
        return [name for name in queries.suites(self.store) if self.suite in (None, name)]

    def other_suites(self) -> list[str]:
        """The names to suggest when the one asked for has no runs."""
        listed = set() if self._offline else {file.suite for file in self._remote.listing()}
        return sorted(listed.union(queries.suites(self.store)) - {self.suite})

    def past(self, suite: str, since: str = "") -> Past:
        today = self.today
        ids = {case.id for case in today.active(suite)} if today and suite in today.cases else None
        return Past(self.store, suite, ids, since)

    def versions(self, suite: str) -> CaseVersions:
        return CaseVersions(self._repo, self.today, suite)

    def fill(self, roles: Sequence[Role], limit: int, pull_request: int | None = None) -> None:
        """Each suite's newest runs in these roles; with `pull_request`, only that one's."""

        def choose(listing: list[RunEntry]) -> list[RunEntry]:
            by_suite = defaultdict(list)
            for file in listing:
                if file.role in roles and pull_request in (None, file.pull_request):
                    by_suite[file.suite].append(file)
            if self.suite is not None:
                return _newest(by_suite[safe_name(self.suite)], limit)
            return [file for files in by_suite.values() for file in _newest(files, limit)]

        self._pull(choose)

    def fill_to_whole_run(self, suite: str, no_later_than: str = "~") -> None:
        """Baselines back to a run of the whole suite, on which its state rests."""

        def needs_more(past: Past) -> bool:
            runs = (run for run in counted(past) if run.ran_at <= no_later_than)
            whole = [run for run in runs if run.role == "baseline" and past.is_whole(run)]
            return len(whole) < (1 if past.has_commits else _FIRST_LOOK)

        self._deepen(suite, 1, needs_more)

    def fill_to_last_pass(self, suite: str, ids: Sequence[str], limit: int = _FIRST_LOOK) -> None:
        """Baselines back to before these cases' latest failures, or to before they existed."""
        self._deepen(suite, limit, lambda past: any(map(partial(needs_older_runs, past), ids)))

    def _deepen(self, suite: str, limit: int, needs_more: Callable[[Past], bool]) -> None:
        reached = "~"
        while (chosen := self._baselines(suite, limit)) and chosen[-1].ran_at < reached:
            reached = chosen[-1].ran_at
            # What is older than the deepest look may have gaps, so it proves nothing yet.
            if not needs_more(self.past(suite, since=reached)):
                return
            limit *= 2

    def _baselines(self, suite: str, limit: int) -> list[RunEntry]:
        name = safe_name(suite)
        return self._pull(
            lambda listing: _newest(
                [file for file in listing if file.suite == name and file.is_baseline], limit
            )
        )

    def _pull(self, choose: Callable[[list[RunEntry]], list[RunEntry]]) -> list[RunEntry]:
        try:
            self._remote.pull_chosen(choose)
            return choose(self._remote.listing())
        except ServiceDown as error:
            self._offline = [f"Showing only the runs that are stored here: {error}"]
            return []


def _newest(files: Sequence[RunEntry], limit: int) -> list[RunEntry]:
    """So many complete runs, a shard counting 1/n, with as many suspect ones from among them."""
    chosen, counts = [], defaultdict[str, Fraction](Fraction)
    for file in (each for each in files if each.state != "partial" and each.cases):
        if counts["complete"] >= limit:
            break
        if counts[file.state] < limit:
            counts[file.state] += Fraction(1, file.shards)
            chosen.append(file)
    return chosen
