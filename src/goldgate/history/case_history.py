"""One case through time: where it began to fail, and the two answers worth comparing."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from goldgate.history.queries import SHOWN, Result, results_of
from goldgate.store.database import Store


class Spell(NamedTuple):
    """The latest unbroken series of failures, and the passes on either side of it."""

    last_pass: Result | None
    first_failure: Result
    repair: Result | None


def latest_spell(newest_first: Iterable[Result], passes: int) -> Spell | None:
    """None if the newest `passes` results all pass."""
    failure = repair = None
    for count, result in enumerate(filter(tells, newest_first), 1):
        if result.status == "fail":
            failure = result
        elif failure:
            return Spell(result, failure, repair)
        elif count >= passes:
            return None
        else:
            repair = result
    return Spell(None, failure, repair) if failure else None


def committed(store: Store, suite: str, case_id: str) -> Iterator[Result]:
    """Only a baseline shows how a commit itself did."""
    return results_of(store, suite, case_id, ("baseline",))


def newest(store: Store, suite: str, case_id: str, pull_request: int | None) -> Result | None:
    return next(results_of(store, suite, case_id, SHOWN, pull_request), None)


def before(store: Store, suite: str, case_id: str, head: Result) -> Result | None:
    """A gate's base. For any other run: the last pass if it fails, or else the run before."""
    entry = head.entry
    if entry.role == "head":
        sides = results_of(store, suite, case_id, ("base", "baseline"))
        return next((side for side in sides if _is_base_of(side, head)), None)
    runs = results_of(store, suite, case_id, ("baseline", "local"))
    earlier = (result for result in runs if result.entry.ran_at < entry.ran_at)
    previous = next(earlier, None)
    if previous and "pass" not in (head.status, previous.status):
        return next((result for result in earlier if result.status == "pass"), previous)
    return previous


def tells(result: Result) -> bool:
    """Outages and errors say nothing of a case."""
    return result.status != "error" and not result.entry.suspect


def _is_base_of(side: Result, head: Result) -> bool:
    base, entry = side.entry, head.entry
    if base.role == "base":
        return base.pull_request == entry.pull_request
    itself = (base.git_sha, base.fingerprint) == (entry.git_sha, entry.fingerprint)
    return base.ran_at < entry.ran_at and not base.suspect and not itself
