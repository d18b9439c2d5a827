"""The local store, `.goldgate/results.db`: runs, answers, grades, recordings and judgements."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import astuple, replace

from goldgate.records.answers import Answer, ModelCall
from goldgate.records.errors import UsageError
from goldgate.records.footprint import Footprint
from goldgate.records.limits import MIB
from goldgate.records.tally import Tally, case_tallies, pass_rate
from goldgate.records.trials import Judgement, Role, Run, Trial, now
from goldgate.store import schema
from goldgate.store.connection import Connection, placeholders
from goldgate.store.privacy import WITHHELD_REASON, Masker
from goldgate.store.run_file import RunEntry, from_format_1, safe_name
from goldgate.store.schema import as_json

REQUEST_BYTES = 8 * MIB  # of requests that one command keeps, to show how later ones differ

_ADD_JUDGEMENT = "INSERT OR IGNORE INTO judgements VALUES (?, ?, ?, ?, ?, ?, ?)"
# One answer may come twice, whole and withheld. The whole one is worth more.
_ADD_ANSWER = """
    INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
    SET output = excluded.output, tool_calls = excluded.tool_calls, error = excluded.error,
        whole = excluded.whole, calls_known = excluded.calls_known, details = excluded.details
    WHERE excluded.whole > whole"""
_HAS_ANSWER = "SELECT 1 FROM answers WHERE id = ? AND whole >= ?"
_ADD_UNFINISHED = """
    INSERT INTO unfinished SELECT number, ? FROM runs WHERE number = ? AND NOT complete"""
_TABLES_BY_RUN = ("trials", "tallies", "unfinished", "reviews")
_JUDGEMENTS_IN_USE = """
    SELECT json_extract(value, '$.key') FROM trials, json_each(trials.judgements) UNION
    SELECT json_extract(value, '$.key') FROM trials, json_each(trials.details, '$.ratings')"""
# The ids of the answers of some runs. A query for the runs' numbers goes in the braces.
_ANSWERS_OF_RUNS = """
    SELECT answer FROM trials WHERE run IN ({0})
    UNION ALL SELECT json_extract(trial, '$.answer.id') FROM unfinished WHERE run IN ({0})"""
_NUMBERS_OF_IDS = "SELECT number FROM runs WHERE id IN (SELECT value FROM json_each(?1))"
# Baselines that are here, and those known only by their names on the remote.
_BASELINES = """
    SELECT ran_at, passed, cases FROM runs
    WHERE suite = ?1 AND role = 'baseline' AND complete AND NOT suspect AND cases
    UNION ALL SELECT ran_at, passed, cases FROM listed WHERE suite = ?2 AND cases"""
_decode_trial = msgspec.json.Decoder(Trial).decode
_decode_calls = msgspec.json.Decoder(tuple[ModelCall, ...]).decode


class Store:
    """A context manager. Secrets are masked on the way in.

    Many processes and threads may use one store at once.
    """

    def __init__(self, root: Path) -> None:
        self.connection = Connection(root)
        self.folder = self.connection.path.parent
        self._mask = Masker()
        self.recordings = RecordingTable(self.connection)
        self._run_numbers: dict[str, int] = {}  # by id, of the runs that `keep` has begun
        self._answer_ids: set[str] = set()  # of the answers that `keep` has written

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def save(self, run: Run) -> None:
        """Save a whole run, in place of any incomplete copy. A complete copy is never replaced."""
        with self.connection.transaction() as db:
            for answer in (trial.answer for trial in run.trials):
                is_there = (
                    answer.id in self._answer_ids
                    or db.execute(_HAS_ANSWER, (answer.id, answer.whole)).fetchone()
                )
                if not is_there:
                    self._add_answer(db, self._mask.answer(answer))
            _write_run(db, self._mask.outline(run))

    def keep(self, run: Run, trial: Trial) -> None:
        """Save one more trial of a run in progress. It survives a crash once this returns."""
        answer = self._mask.answer(trial.answer)
        with self.connection.transaction() as db:
            if run.id not in self._run_numbers:
                header = replace(self._mask.header(run), complete=False)
                _write_header(db, header, Tally(0, 0), "NOTHING")
                self._run_numbers[run.id] = self._number(run.id)
            self._add_answer(db, answer)
            row = schema.as_json(self._mask.grade(trial))
            db.execute(_ADD_UNFINISHED, (row, self._run_numbers[run.id]))
        self._answer_ids.add(answer.id)

    def shorten(self, answer: Answer) -> None:
        """Replace the stored answer that has this id with this shorter one."""
        with self.connection.transaction() as db:
            db.execute("DELETE FROM answers WHERE id = ?", (answer.id,))
            self._add_answer(db, self._mask.answer(answer))

    def stop_reusing_checks(self, since: str) -> None:
        """Stop the head runs made since that time from matching any revision.

        This is for when files changed while they ran. Their recordings still replay.
        """
        sql = """
            UPDATE runs SET fingerprint = id, details = json_remove(details, '$.footprint.exact')
            WHERE role = 'head' AND ran_at >= ?"""
        self.connection.rows(sql, since)

    def listing(self, suite: str | None = None, role: Role | None = None) -> list[RunEntry]:
        """Return an entry for each run, in which `path` is the run's id."""
        sql = """
            SELECT replace(replace(replace(rtrim(ran_at, 'Z'), '-', ''), ':', ''), '.', ''), id,
                suite, pull_request, role, fingerprint, id, coalesce(shard, 1), coalesce(shards, 1),
                iif(complete, iif(suspect, 'suspect', 'complete'), 'partial'), passed, cases
            FROM runs WHERE suite = coalesce(?, suite) AND role = coalesce(?, role)"""
        return [RunEntry(*row) for row in self.connection.rows(sql, suite, role)]

    def branches(self) -> dict[str, str | None]:
        """Return the branch that each run was made on, by the run's id."""
        return dict(self.connection.rows("SELECT id, json_extract(details, '$.branch') FROM runs"))

    def footprint(self, run_id: str) -> Footprint | None:
        sql = "SELECT json_extract(details, '$.footprint') FROM runs WHERE id = ?"
        found = self.connection.rows(sql, run_id)
        return msgspec.json.decode(found[0][0], type=Footprint) if found and found[0][0] else None

    def run(self, listed: RunEntry) -> Run | None:
        """Return an entry's run, or None if it has been pruned or was never pulled."""
        if not listed.is_published:
            return next(self._load("WHERE id = ?", listed.path), None)
        pulled = "WHERE id IN (?, (SELECT run_id FROM pulled WHERE path = ?))"
        return next(self._load(pulled, listed.run_id, listed.path), None)

    def latest_runs(self, suite: str | None, limit: int) -> list[Run]:
        """Return the latest complete runs of any role, newest first."""
        clauses = "WHERE complete AND suite = coalesce(?, suite) ORDER BY ran_at DESC LIMIT ?"
        return list(self._load(clauses, suite, limit))

    def judgement(self, key: str) -> Judgement | None:
        """Return the cached judgement with this key, if there is one."""
        found = self.connection.rows("SELECT * FROM judgements WHERE key = ?", key)
        return schema.read_judgement(found[0]) if found else None

    def remember(self, judgement: Judgement) -> None:
        """Add a judgement to the cache."""
        self.connection.rows(_ADD_JUDGEMENT, *astuple(self._mask.judgement(judgement)))

    def review(self, run_id: str, case_id: str, passed: bool, reason: str) -> None:
        """Save a person's verdict. The `results` view shows it in place of the grade."""
        self.connection.rows(
            "INSERT OR REPLACE INTO reviews VALUES (?, ?, ?, ?)",
            self._number(run_id), case_id, passed, self._mask.text(reason),
        )  # fmt: skip

    def note_calibration(self, judge_key: str, agreement: float) -> None:
        sql = "INSERT OR REPLACE INTO calibrations VALUES (?, ?, ?)"
        self.connection.rows(sql, judge_key, agreement, now())

    def calibrated(self, judge_key: str) -> bool:
        return bool(self.connection.rows("SELECT 1 FROM calibrations WHERE judge = ?", judge_key))

    def note_reminder(self, key: str) -> bool:
        """Note that a reminder was shown, and return whether this was the first time."""
        with self.connection.transaction() as db:
            return bool(db.execute("INSERT OR IGNORE INTO reminders VALUES (?)", (key,)).rowcount)

    def add_pulled(self, answers: Iterable[Answer]) -> None:
        """Save answers from the remote. Whoever published them has masked them."""
        with self.connection.transaction() as db:
            for answer in answers:
                self._add_answer(db, answer)

    def save_pulled(self, run: Run, *sources: str) -> None:
        """Save a run that came from these files or refs of the remote."""
        with self.connection.transaction() as db:
            for trial in run.trials:
                self._add_answer(db, trial.answer)
            _write_run(db, run)
            for source in sources:
                self.note_published(source, run.id)

    def note_published(self, path: str, run_id: str) -> None:
        """Note that this file or ref of the remote holds a run that is here already."""
        sql = "INSERT OR IGNORE INTO pulled SELECT ?, id FROM runs WHERE id = ?"
        self.connection.rows(sql, path, run_id)

    def not_pulled(self, paths: Iterable[str]) -> list[str]:
        """Return those of the remote's files or refs whose runs are not here."""
        sql = "SELECT 1 FROM pulled WHERE path = ?"
        return [path for path in paths if not self.connection.rows(sql, path)]

    def note_listed(self, files: Iterable[RunEntry]) -> None:
        """Note that the remote holds these baseline runs, whether or not they are pulled."""
        known = ((each.suite, each.ran_at, each.run_id, each.passed, each.cases) for each in files)
        with self.connection.transaction() as db:
            db.executemany("INSERT OR IGNORE INTO listed VALUES (?, ?, ?, ?, ?)", known)

    def remove(self, runs: Sequence[RunEntry]) -> None:
        """Delete the runs, with the answers and judgements that only they use. Free the space."""
        ids = [(run.run_id,) for run in runs]
        with self.connection.transaction() as db:
            judged = set(db.execute(_JUDGEMENTS_IN_USE))  # any others are of labels, and stay
            for table in _TABLES_BY_RUN:
                sql = f"DELETE FROM {table} WHERE run = (SELECT number FROM runs WHERE id = ?)"
                db.executemany(sql, ids)
            db.executemany("DELETE FROM runs WHERE id = ?", ids)
            db.execute("DELETE FROM pulled WHERE run_id NOT IN (SELECT id FROM runs)")
            in_use = _ANSWERS_OF_RUNS.format("SELECT number FROM runs")
            db.execute(f"DELETE FROM answers WHERE id NOT IN ({in_use})")
            db.execute("DELETE FROM recordings WHERE answer NOT IN (SELECT id FROM answers)")
            db.executemany(
                "DELETE FROM judgements WHERE key = ?", judged - set(db.execute(_JUDGEMENTS_IN_USE))
            )
        self.connection.rows("VACUUM")

    def _add_answer(self, db: sqlite3.Connection, answer: Answer) -> None:
        self.recordings.put(answer)
        db.execute(_ADD_ANSWER, schema.answer_row(without_recording(answer)))

    def _number(self, run_id: str) -> int:
        if found := self.connection.rows("SELECT number FROM runs WHERE id = ?", run_id):
            return int(found[0][0])
        raise UsageError(f"no stored run has the id {run_id}")

    def _load(self, clauses: str, *values: object) -> Iterator[Run]:
        for (number,) in self.connection.rows(f"SELECT number FROM runs {clauses}", *values):
            with self.connection.reading() as db:
                run = _read_run(db, number)
            if run:
                yield run


class RecordingTable:
    """The cache of answers' model calls. A reply stays here, not in memory, until it is used."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._request_room = connection, REQUEST_BYTES

    def put(self, answer: Answer) -> Answer:
        """Save the answer's model calls, and return the answer without their replies."""
        calls = answer.model_calls or ()
        if not any(call.digest for call in calls) or any(call.sealed == "" for call in calls):
            return answer
        if self._request_room > 0:
            self._request_room -= len(msgspec.json.encode([call.request for call in calls]))
        else:
            calls = tuple(replace(call, request=None) for call in calls)
        masked = Masker().answer(Answer(model_calls=calls, id=answer.id)).model_calls or ()
        sql = "INSERT OR IGNORE INTO recordings VALUES (?, ?, ?)"
        self._connection.rows(sql, answer.id, as_json(_without_replies(masked)), as_json(masked))
        return replace(answer, model_calls=_without_replies(calls))

    def restore(self, answer: Answer) -> Answer:
        """Return the answer with its replies, or with none if they have expired meanwhile."""
        calls = answer.model_calls or ()
        if all(call.sealed != "" for call in calls):
            return answer
        sql = "SELECT replies FROM recordings WHERE answer = ?"
        found = self._connection.rows(sql, answer.id)
        lost = tuple(replace(call, sealed=None) for call in calls)
        return replace(answer, model_calls=_decode_calls(found[0][0]) if found else lost)

    def expire(self, run_ids: Collection[str]) -> None:
        """Drop the recordings that belong only to these runs, or to no run."""
        kept = _ANSWERS_OF_RUNS.format(
            f"SELECT number FROM runs WHERE number NOT IN ({_NUMBERS_OF_IDS})"
        )
        listed = as_json(list(run_ids))
        with self._connection.transaction() as db:
            db.execute(f"DELETE FROM recordings WHERE answer NOT IN ({kept})", (listed,))
            db.execute(
                "DELETE FROM pulled WHERE path GLOB 'refs/*' "
                "AND run_id IN (SELECT value FROM json_each(?))",
                (listed,),
            )


def recorded_at(store: Store, suite: str) -> str | None:
    """Return when the suite's newest baseline run began."""
    found = store.connection.rows(
        f"{_BASELINES} ORDER BY ran_at DESC LIMIT 1", suite, safe_name(suite)
    )
    return found[0][0] if found else None


def perfect_since(store: Store, suite: str) -> str | None:
    """Return when the present unbroken series of baseline runs with no failure began."""
    sql = f"""
        WITH recorded AS ({_BASELINES})
        SELECT min(ran_at) FROM recorded
        WHERE ran_at > (SELECT coalesce(max(ran_at), '') FROM recorded WHERE passed < cases)"""
    since: str | None = store.connection.rows(sql, suite, safe_name(suite))[0][0]
    return since


def without_recording(answer: Answer) -> Answer:
    """Return the answer with only a summary of its model calls, which outlasts its recording.

    Of each call it keeps the model, and whether it failed or was replayed.
    """
    if not answer.model_calls:
        return answer
    calls = (
        ModelCall("", model=call.model, asker=call.asker, replayed=call.replayed, error=call.error)
        for call in answer.model_calls
    )
    return replace(answer, model_calls=tuple(calls))


def _read_run(db: sqlite3.Connection, number: int) -> Run | None:
    key = (number,)
    header = db.execute(f"SELECT {schema.RUN_COLUMNS} FROM runs WHERE number = ?", key).fetchone()
    if header is None:  # pruned meanwhile
        return None
    kept = db.execute("SELECT trial FROM unfinished WHERE run = ? ORDER BY rowid", key).fetchall()
    trials = [_with_answer(db, from_format_1(_decode_trial(trial))) for (trial,) in kept]
    graded = f"""SELECT {schema.TRIAL_COLUMNS} FROM trials JOIN answers ON answer = id
        WHERE run = ? ORDER BY position"""
    trials += map(schema.read_trial, db.execute(graded, key))
    trials = [replace(trial, answer=_with_calls(db, trial.answer)) for trial in trials]
    return schema.read_run(header, trials)


def _with_answer(db: sqlite3.Connection, trial: Trial) -> Trial:
    """Return an unfinished run's trial with its whole answer."""
    # The trial holds only the answer's id, except in formats 1 and 2.
    row = db.execute("SELECT * FROM answers WHERE id = ?", (trial.answer.id,)).fetchone()
    return replace(trial, answer=schema.read_answer(row)) if row else trial


def _with_calls(db: sqlite3.Connection, answer: Answer) -> Answer:
    """Return a stored answer with all of its model calls, if they have not expired."""
    if not answer.model_calls:
        return answer
    row = db.execute("SELECT calls FROM recordings WHERE answer = ?", (answer.id,)).fetchone()
    return replace(answer, model_calls=_decode_calls(row[0])) if row else answer


def _write_header(db: sqlite3.Connection, run: Run, rate: Tally, on_conflict: str) -> bool:
    """Insert the run's row, or DO `on_conflict`. Return whether a row was written."""
    row = schema.run_row(run, rate)
    sql = (
        f"INSERT INTO runs ({schema.RUN_COLUMNS}) VALUES ({placeholders(row)}) ON CONFLICT (id) DO "
    )
    return bool(db.execute(sql + on_conflict, row).rowcount)


def _write_run(db: sqlite3.Connection, run: Run) -> None:
    """Write the run and its trials, unless it is there and complete. Its answers must be there."""
    tallies = case_tallies(run.trials) if run.complete else []
    fresh = ", ".join(f"excluded.{name.strip()}" for name in schema.RUN_COLUMNS.split(","))
    update = f"UPDATE SET ({schema.RUN_COLUMNS}) = ({fresh}) WHERE NOT complete"
    if not _write_header(db, run, pass_rate(tallies), update):
        return
    (number,) = db.execute("SELECT number FROM runs WHERE id = ?", (run.id,)).fetchone()
    db.execute("DELETE FROM unfinished WHERE run = ?", (number,))
    grades = (trial.grade for trial in run.trials if trial.grade)
    judgements = (each for grade in grades for each in (*grade.judgements, *grade.ratings))
    db.executemany(
        _ADD_JUDGEMENT, (astuple(each) for each in judgements if each.reason != WITHHELD_REASON)
    )
    if not run.complete:
        kept = ((number, schema.as_json(trial)) for trial in run.trials)
        db.executemany("INSERT INTO unfinished VALUES (?, ?)", kept)
        return
    db.executemany(
        "INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (schema.trial_row(number, position, trial) for position, trial in enumerate(run.trials)),
    )
    db.executemany(
        "INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?)", ((number, *case) for case in tallies)
    )


def _without_replies(calls: tuple[ModelCall, ...]) -> tuple[ModelCall, ...]:
    """Return the calls without their replies and requests."""
    return tuple(
        replace(call, sealed="" if call.is_recorded else None, reply=None, request=None)
        for call in calls
    )
