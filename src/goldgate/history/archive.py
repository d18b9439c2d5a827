"""Fetches past runs from origin into the local store, only as far back as a question needs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from goldgate.git.repository import Repository
from goldgate.history import queries
from goldgate.history.analysis import counted_runs, needs_older_runs
from goldgate.history.case_versions import CaseVersions
from goldgate.history.queries import END_OF_TIME, SuiteHistory
from goldgate.records.errors import ServiceDown
from goldgate.records.trials import Role
from goldgate.store.database import Store
from goldgate.store.remote import RemoteStore
from goldgate.store.run_file import RunEntry, safe_name
from goldgate.suite.revision import Revision

_FIRST_FETCH = 10  # baseline runs


class Archive:
    """The stored runs. If origin cannot be reached, it uses the local ones and adds a warning."""

    def __init__(
        self, repo: Repository, store: Store, suite: str | None, today: Revision | None
    ) -> None:
        """`suite` limits it to one suite. `today` has the current cases, if they load."""
        self.store, self.suite, self.today = store, suite, today
        self._repo, self._remote = repo, RemoteStore(repo, store)
        self._offline: list[str] = []

    @property
    def warnings(self) -> list[str]:
        return self._offline + self._remote.warnings

    def suites(self) -> list[str]:
        return [name for name in queries.suites(self.store) if self.suite in (None, name)]

    def other_suites(self) -> list[str]:
        """Return the names to suggest when the chosen suite has no runs."""
        listed = set() if self._offline else {file.suite for file in self._remote.listing()}
        return sorted(listed.union(queries.suites(self.store)) - {self.suite})

    def history(self, suite: str, since: str = "") -> SuiteHistory:
        """Return the suite's runs that have been fetched so far."""
        today = self.today
        ids = {case.id for case in today.active(suite)} if today and suite in today.cases else None
        return SuiteHistory(self.store, suite, ids, since)

    def versions(self, suite: str) -> CaseVersions:
        return CaseVersions(self._repo, self.today, suite)

    def fetch(self, roles: Sequence[Role], limit: int, pull_request: int | None = None) -> None:
        """Fetch each suite's newest runs in these roles; with `pull_request`, only that one's."""

        def choose(listing: list[RunEntry]) -> list[RunEntry]:
            by_suite = defaultdict(list)
            for file in listing:
                if file.role in roles and pull_request in (None, file.pull_request):
                    by_suite[file.suite].append(file)
            if self.suite is not None:
                return _newest(by_suite[safe_name(self.suite)], limit)
            return [file for files in by_suite.values() for file in _newest(files, limit)]

        self._pull(choose)

    def fetch_to_whole_run(self, suite: str, no_later_than: str = END_OF_TIME) -> None:
        """Fetch baselines back to a run of the whole suite, which `SuiteState` starts from."""

        def needs_more(history: SuiteHistory) -> bool:
            runs = (run for run in counted_runs(history) if run.ran_at <= no_later_than)
            whole = [run for run in runs if run.role == "baseline" and history.is_whole(run)]
            # With no clean baseline so far, look a little further back for one.
            return len(whole) < (1 if history.has_clean_baseline else _FIRST_FETCH)

        self._fetch_while(suite, 1, needs_more)

    def fetch_to_last_pass(self, suite: str, ids: Sequence[str], limit: int = _FIRST_FETCH) -> None:
        """Fetch baselines back to before these cases' latest failures, or before they existed."""
        self._fetch_while(
            suite, limit, lambda history: any(map(partial(needs_older_runs, history), ids))
        )

    def _fetch_while(
        self, suite: str, limit: int, needs_more: Callable[[SuiteHistory], bool]
    ) -> None:
        """Fetch twice as many baselines each time, while more are needed and more exist."""
        reached = END_OF_TIME
        while (chosen := self._fetch_baselines(suite, limit)) and chosen[-1].ran_at < reached:
            reached = chosen[-1].ran_at
            # Local runs from before those fetched may have gaps between them, so they are ignored.
            if not needs_more(self.history(suite, since=reached)):
                return
            limit *= 2

    def _fetch_baselines(self, suite: str, limit: int) -> list[RunEntry]:
        name = safe_name(suite)
        return self._pull(
            lambda listing: _newest(
                [file for file in listing if file.suite == name and file.is_baseline], limit
            )
        )

    def _pull(self, choose: Callable[[list[RunEntry]], list[RunEntry]]) -> list[RunEntry]:
        """Fetch and return the runs that `choose` picks from origin's list; none if offline."""
        try:
            self._remote.pull_chosen(choose)
            return choose(self._remote.listing())
        except ServiceDown as error:
            self._offline = [f"Showing only the runs that are stored here: {error}"]
            return []


def _newest(files: Sequence[RunEntry], limit: int) -> list[RunEntry]:
    """Return the newest `limit` complete runs, and up to as many suspected outages among them.

    One of n shards counts as 1/n of a run.
    """
    chosen, counts = [], defaultdict[str, Fraction](Fraction)
    for file in (each for each in files if each.state != "partial" and each.cases):
        if counts["complete"] >= limit:
            break
        if counts[file.state] < limit:
            counts[file.state] += Fraction(1, file.shards)
            chosen.append(file)
    return chosen
