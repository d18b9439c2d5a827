"""Removing old runs, here or on the results branch."""

from collections import defaultdict
from collections.abc import Sequence

from goldgate.store.database import Store
from goldgate.store.run_file import Listed

_BY_RUN = ("trials", "tallies", "unfinished", "reviews")
_JUDGED = "SELECT DISTINCT json_extract(value, '$.key') FROM trials, json_each(trials.judgements)"


def prunable(runs: Sequence[Listed], before: str) -> list[Listed]:
    """The runs that began before that time, less each suite's newest baseline."""
    baselines = defaultdict(list)
    for run in sorted(runs, reverse=True):
        if run.is_baseline and run.state == "complete" and run.cases:
            baselines[run.suite].append(run)
    kept = {run.path for own in baselines.values() for run in _newest_baseline(own)}
    return [run for run in runs if run.ran_at < before and run.path not in kept]


def _newest_baseline(newest_first: Sequence[Listed]) -> list[Listed]:
    """Every shard's newest run, and its widest: the newest may be of a single case."""
    shards = defaultdict(list)
    for run in newest_first:
        if run.fingerprint == newest_first[0].fingerprint:
            shards[run.shard, run.shards].append(run)
    return [run for own in shards.values() for run in (own[0], max(own, key=lambda r: r.cases))]


def stored(store: Store) -> list[Listed]:
    """The store's runs, described as the branch lists its own. The path is the run's id."""
    sql = """
        SELECT replace(replace(replace(rtrim(ran_at, 'Z'), '-', ''), ':', ''), '.', ''), id, suite,
               pull_request, role, fingerprint, id, coalesce(shard, 1), coalesce(shards, 1),
               iif(complete, iif(suspect, 'suspect', 'complete'), 'partial'), passed, cases
        FROM runs"""
    return [Listed(*row) for row in store.connection.rows(sql)]


def remove(store: Store, runs: Sequence[Listed]) -> None:
    """Also drops the answers and judgements that no run uses, and frees the space."""
    ids = [(run.run_id,) for run in runs]
    with store.connection.transaction() as db:
        judged = set(db.execute(_JUDGED))  # the rest of the cache is of labels, and stays
        for table in _BY_RUN:
            sql = f"DELETE FROM {table} WHERE run = (SELECT number FROM runs WHERE id = ?)"
            db.executemany(sql, ids)
        db.executemany("DELETE FROM runs WHERE id = ?", ids)
        db.execute("DELETE FROM pulled WHERE run_id NOT IN (SELECT id FROM runs)")
        db.execute("DELETE FROM answers WHERE id NOT IN (SELECT answer FROM trials)")
        db.executemany("DELETE FROM judgements WHERE key = ?", judged - set(db.execute(_JUDGED)))
    store.connection.rows("VACUUM")
