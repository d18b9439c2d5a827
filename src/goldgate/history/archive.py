"""The store, filled from the results branch only as far back as a question needs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction

from goldgate.history import queries
from goldgate.history.case_history import committed, tells
from goldgate.records.errors import ServiceDown
from goldgate.records.trials import Role
from goldgate.store.branch import Branch
from goldgate.store.database import Store
from goldgate.store.run_file import Listed, safe

_FIRST_LOOK = 10  # baseline runs; each further look is twice as deep


class Archive:
    """Where the branch cannot be reached, it carries on with what is here and warns."""

    def __init__(self, branch: Branch, store: Store, suite: str | None) -> None:
        self.store, self._branch, self._suite = store, branch, suite
        self._offline: list[str] = []

    @property
    def warnings(self) -> list[str]:
        return self._offline + self._branch.warnings

    def suites(self) -> list[str]:
        return [name for name in queries.suites(self.store) if self._suite in (None, name)]

    def other_suites(self) -> list[str]:
        """The names to suggest when the one asked for has no runs."""
        listed = set() if self._offline else {file.suite for file in self._branch.listing()}
        return sorted(listed.union(queries.suites(self.store)) - {self._suite})

    def fill(self, roles: Sequence[Role], limit: int, pull_request: int | None = None) -> None:
        """Each suite's newest runs in these roles; with `pull_request`, only that one's."""

        def choose(listing: list[Listed]) -> list[Listed]:
            by_suite = defaultdict(list)
            for file in listing:
                if file.role in roles and pull_request in (None, file.pull_request):
                    by_suite[file.suite].append(file)
            if self._suite is not None:
                return _newest(by_suite[safe(self._suite)], limit)
            return [file for files in by_suite.values() for file in _newest(files, limit)]

        self._pull(choose)

    def fill_to_last_pass(self, suite: str, case_id: str, limit: int = _FIRST_LOOK) -> None:
        """Baselines back to before the case's latest failures, or to before it existed."""
        reached = "~"
        while True:
            chosen = self._baselines(suite, limit)
            if not chosen or chosen[-1].ran_at == reached:
                return
            previous, reached = reached, chosen[-1].ran_at
            # What is older than the deepest look may have gaps, so it proves nothing yet.
            oldest = None
            for result in committed(self.store, suite, case_id):
                if result.entry.ran_at < reached:
                    break
                if result.status == "pass" and oldest and oldest.status == "fail":
                    return
                if tells(result):
                    oldest = result
            if not oldest or oldest.status == "pass" or oldest.entry.ran_at >= previous:
                return
            limit *= 2

    def _baselines(self, suite: str, limit: int) -> list[Listed]:
        name = safe(suite)
        return self._pull(
            lambda listing: _newest(
                [file for file in listing if file.suite == name and file.is_baseline], limit
            )
        )

    def _pull(self, choose: Callable[[list[Listed]], list[Listed]]) -> list[Listed]:
        try:
            self._branch.pull_chosen(choose)
            return choose(self._branch.listing())
        except ServiceDown as error:
            self._offline = [f"Showing only the runs that are stored here: {error}"]
            return []


def _newest(files: Sequence[Listed], limit: int) -> list[Listed]:
    """So many complete runs, a shard counting 1/n, with as many suspect ones from among them."""
    chosen, counts = [], defaultdict[str, Fraction](Fraction)
    for file in (each for each in files if each.state != "partial" and each.cases):
        if counts["complete"] >= limit:
            break
        if counts[file.state] < limit:
            counts[file.state] += Fraction(1, file.shards)
            chosen.append(file)
    return chosen
