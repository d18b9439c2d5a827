"""How old a suite's baselines are, and for how long none has had a failure."""

from goldgate.store.database import Store
from goldgate.store.run_file import safe

# Baselines that are here, and those known only by their names on the remote.
_RECORDED = """
    SELECT ran_at, passed, cases FROM runs
    WHERE suite = ?1 AND role = 'baseline' AND complete AND NOT suspect AND cases
    UNION ALL SELECT ran_at, passed, cases FROM listed WHERE suite = ?2 AND cases"""


def recorded_at(store: Store, suite: str) -> str | None:
    """When the suite's newest baseline run began."""
    found = store.connection.rows(f"{_RECORDED} ORDER BY ran_at DESC LIMIT 1", suite, safe(suite))
    return found[0][0] if found else None


def perfect_since(store: Store, suite: str) -> str | None:
    """When the present unbroken series of baseline runs with no failure began."""
    sql = f"""
        WITH recorded AS ({_RECORDED})
        SELECT min(ran_at) FROM recorded
        WHERE ran_at > (SELECT coalesce(max(ran_at), '') FROM recorded WHERE passed < cases)"""
    since: str | None = store.connection.rows(sql, suite, safe(suite))[0][0]
    return since
