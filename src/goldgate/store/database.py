"""The local store: runs, their answers and grades, and the judge's cache."""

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
from goldgate.store.privacy import WITHHELD, Masker
from goldgate.store.run_file import RunEntry, safe_name, upgraded
from goldgate.store.schema import as_json

_REMEMBER = "INSERT OR IGNORE INTO judgements VALUES (?, ?, ?, ?, ?, ?, ?)"
# One answer may come twice, whole and withheld. The whole one is worth more.
_ADD_ANSWER = """
    INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
    SET output = excluded.output, tool_calls = excluded.tool_calls, error = excluded.error,
        whole = excluded.whole, calls_known = excluded.calls_known, details = excluded.details
    WHERE excluded.whole > whole"""
_HAS_ANSWER = "SELECT 1 FROM answers WHERE id = ? AND whole >= ?"
_ADD_UNFINISHED = """
    INSERT INTO unfinished SELECT number, ? FROM runs WHERE number = ? AND NOT complete"""
_BY_RUN = ("trials", "tallies", "unfinished", "reviews")
_JUDGED = """
    SELECT json_extract(value, '$.key') FROM trials, json_each(trials.judgements) UNION
    SELECT json_extract(value, '$.key') FROM trials, json_each(trials.details, '$.ratings')"""
_decode_trial = msgspec.json.Decoder(Trial).decode


class Store:
    """A context manager. Many processes and threads may use one folder at once."""

    def __init__(self, root: Path) -> None:
        self.connection = Connection(root)
        self.folder = self.connection.path.parent
        self._mask = Masker()
        self.recordings = RecordingTable(self.connection)
        self._begun: dict[str, int] = {}
        self._kept: set[str] = set()  # answers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def save(self, run: Run) -> None:
        """Replaces what was kept of the run while it was incomplete. A complete one stays."""
        with self.connection.transaction() as db:
            for answer in (trial.answer for trial in run.trials):
                is_there = (
                    answer.id in self._kept
                    or db.execute(_HAS_ANSWER, (answer.id, answer.whole)).fetchone()
                )
                if not is_there:
                    self._add(db, self._mask.answer(answer))
            _write(db, self._mask.outline(run))

    def keep(self, run: Run, trial: Trial) -> None:
        """One more trial of a run in progress. It outlives the process once this returns."""
        answer = self._mask.answer(trial.answer)
        with self.connection.transaction() as db:
            if run.id not in self._begun:
                header = replace(self._mask.header(run), complete=False)
                _write_header(db, header, Tally(0, 0), "NOTHING")
                self._begun[run.id] = self._number(run.id)
            self._add(db, answer)
            row = schema.as_json(self._mask.grade(trial))
            db.execute(_ADD_UNFINISHED, (row, self._begun[run.id]))
        self._kept.add(answer.id)

    def shorten(self, answer: Answer) -> None:
        """Puts it in the place of the longer answer that was kept under its id."""
        with self.connection.transaction() as db:
            db.execute("DELETE FROM answers WHERE id = ?", (answer.id,))
            self._add(db, self._mask.answer(answer))

    def stop_reusing_checks(self, since: str) -> None:
        """Head's runs since then serve no revision any more, as files changed under them.

        Their recordings still replay.
        """
        sql = """
            UPDATE runs SET fingerprint = id, details = json_remove(details, '$.footprint.exact')
            WHERE role = 'head' AND ran_at >= ?"""
        self.connection.rows(sql, since)

    def listing(self, suite: str | None = None, role: Role | None = None) -> list[RunEntry]:
        """The runs, described as the remote lists its own, but that a path is a run's id."""
        sql = """
            SELECT replace(replace(replace(rtrim(ran_at, 'Z'), '-', ''), ':', ''), '.', ''), id,
                suite, pull_request, role, fingerprint, id, coalesce(shard, 1), coalesce(shards, 1),
                iif(complete, iif(suspect, 'suspect', 'complete'), 'partial'), passed, cases
            FROM runs WHERE suite = coalesce(?, suite) AND role = coalesce(?, role)"""
        return [RunEntry(*row) for row in self.connection.rows(sql, suite, role)]

    def branches(self) -> dict[str, str | None]:
        """By the id of each run, the branch that it was made on."""
        return dict(self.connection.rows("SELECT id, json_extract(details, '$.branch') FROM runs"))

    def footprint(self, run_id: str) -> Footprint | None:
        sql = "SELECT json_extract(details, '$.footprint') FROM runs WHERE id = ?"
        found = self.connection.rows(sql, run_id)
        return msgspec.json.decode(found[0][0], type=Footprint) if found and found[0][0] else None

    def run(self, listed: RunEntry) -> Run | None:
        """None if it has been pruned, or was never pulled."""
        if not listed.is_published:
            return next(self._load("WHERE id = ?", listed.path), None)
        pulled = "WHERE id IN (?, (SELECT run_id FROM pulled WHERE path = ?))"
        return next(self._load(pulled, listed.run_id, listed.path), None)

    def latest_runs(self, suite: str | None, limit: int) -> list[Run]:
        """Complete runs of any role, newest first."""
        clauses = "WHERE complete AND suite = coalesce(?, suite) ORDER BY ran_at DESC LIMIT ?"
        return list(self._load(clauses, suite, limit))

    def judgement(self, key: str) -> Judgement | None:
        found = self.connection.rows("SELECT * FROM judgements WHERE key = ?", key)
        return schema.read_judgement(found[0]) if found else None

    def remember(self, judgement: Judgement) -> None:
        self.connection.rows(_REMEMBER, *astuple(self._mask.judgement(judgement)))

    def review(self, run_id: str, case_id: str, passed: bool, reason: str) -> None:
        """A person's verdict. `results` shows it in place of the grade, which is kept."""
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
        """Returns whether this is its first time."""
        with self.connection.transaction() as db:
            return bool(db.execute("INSERT OR IGNORE INTO reminders VALUES (?)", (key,)).rowcount)

    def add_pulled(self, answers: Iterable[Answer]) -> None:
        """Whoever published them has masked them."""
        with self.connection.transaction() as db:
            for answer in answers:
                self._add(db, answer)

    def save_pulled(self, run: Run, *sources: str) -> None:
        """A run from these files or refs of the remote."""
        with self.connection.transaction() as db:
            for trial in run.trials:
                self._add(db, trial.answer)
            _write(db, run)
            for source in sources:
                self.note_published(source, run.id)

    def note_published(self, path: str, run_id: str) -> None:
        sql = "INSERT OR IGNORE INTO pulled SELECT ?, id FROM runs WHERE id = ?"
        self.connection.rows(sql, path, run_id)

    def not_pulled(self, paths: Iterable[str]) -> list[str]:
        sql = "SELECT 1 FROM pulled WHERE path = ?"
        return [path for path in paths if not self.connection.rows(sql, path)]

    def note_listed(self, files: Iterable[RunEntry]) -> None:
        """Baseline runs that the remote holds, whether or not they are pulled."""
        known = ((each.suite, each.ran_at, each.run_id, each.passed, each.cases) for each in files)
        with self.connection.transaction() as db:
            db.executemany("INSERT OR IGNORE INTO listed VALUES (?, ?, ?, ?, ?)", known)

    def remove(self, runs: Sequence[RunEntry]) -> None:
        """Also drops the answers and judgements that no run uses, and frees the space."""
        ids = [(run.run_id,) for run in runs]
        with self.connection.transaction() as db:
            judged = set(db.execute(_JUDGED))  # the rest of the cache is of labels, and stays
            for table in _BY_RUN:
                sql = f"DELETE FROM {table} WHERE run = (SELECT number FROM runs WHERE id = ?)"
                db.executemany(sql, ids)
            db.executemany("DELETE FROM runs WHERE id = ?", ids)
            db.execute("DELETE FROM pulled WHERE run_id NOT IN (SELECT id FROM runs)")
            in_use = ANSWERS_OF_RUNS.format("SELECT number FROM runs")
            db.execute(f"DELETE FROM answers WHERE id NOT IN ({in_use})")
            db.execute("DELETE FROM recordings WHERE answer NOT IN (SELECT id FROM answers)")
            db.executemany(
                "DELETE FROM judgements WHERE key = ?", judged - set(db.execute(_JUDGED))
            )
        self.connection.rows("VACUUM")

    def _add(self, db: sqlite3.Connection, answer: Answer) -> None:
        self.recordings.put(answer)
        db.execute(_ADD_ANSWER, schema.answer_row(without_recording(answer)))

    def _number(self, run_id: str) -> int:
        if found := self.connection.rows("SELECT number FROM runs WHERE id = ?", run_id):
            return int(found[0][0])
        raise UsageError(f"no stored run has the id {run_id}")

    def _load(self, clauses: str, *values: object) -> Iterator[Run]:
        for (number,) in self.connection.rows(f"SELECT number FROM runs {clauses}", *values):
            with self.connection.reading() as db:
                run = _read(db, number)
            if run:
                yield run


def _read(db: sqlite3.Connection, number: int) -> Run | None:
    key = (number,)
    header = db.execute(f"SELECT {schema.RUN_COLUMNS} FROM runs WHERE number = ?", key).fetchone()
    if header is None:  # pruned meanwhile
        return None
    kept = db.execute("SELECT trial FROM unfinished WHERE run = ? ORDER BY rowid", key).fetchall()
    trials = [_with_answer(db, upgraded(_decode_trial(trial))) for (trial,) in kept]
    graded = f"""SELECT {schema.TRIAL_COLUMNS} FROM trials JOIN answers ON answer = id
        WHERE run = ? ORDER BY position"""
    trials += map(schema.read_trial, db.execute(graded, key))
    trials = [replace(trial, answer=with_calls(db, trial.answer)) for trial in trials]
    return schema.read_run(header, trials)


def _with_answer(db: sqlite3.Connection, trial: Trial) -> Trial:
    """An unfinished run's trial has only its answer's id, but in formats 1 and 2 it has it all."""
    row = db.execute("SELECT * FROM answers WHERE id = ?", (trial.answer.id,)).fetchone()
    return replace(trial, answer=schema.read_answer(row)) if row else trial


def _write_header(db: sqlite3.Connection, run: Run, rate: Tally, otherwise: str) -> bool:
    row = schema.run_row(run, rate)
    sql = (
        f"INSERT INTO runs ({schema.RUN_COLUMNS}) VALUES ({placeholders(row)}) ON CONFLICT (id) DO "
    )
    return bool(db.execute(sql + otherwise, row).rowcount)


def _write(db: sqlite3.Connection, run: Run) -> None:
    """Its answers must be there already."""
    tallies = case_tallies(run.trials) if run.complete else []
    fresh = ", ".join(f"excluded.{name.strip()}" for name in schema.RUN_COLUMNS.split(","))
    update = f"UPDATE SET ({schema.RUN_COLUMNS}) = ({fresh}) WHERE NOT complete"
    if not _write_header(db, run, pass_rate(tallies), update):
        return
    (number,) = db.execute("SELECT number FROM runs WHERE id = ?", (run.id,)).fetchone()
    db.execute("DELETE FROM unfinished WHERE run = ?", (number,))
    grades = (trial.grade for trial in run.trials if trial.grade)
    judgements = (each for grade in grades for each in (*grade.judgements, *grade.ratings))
    db.executemany(_REMEMBER, (astuple(each) for each in judgements if each.reason != WITHHELD))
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


# How old a suite's baselines are, and for how long none has had a failure.


# Baselines that are here, and those known only by their names on the remote.
_RECORDED = """
    SELECT ran_at, passed, cases FROM runs
    WHERE suite = ?1 AND role = 'baseline' AND complete AND NOT suspect AND cases
    UNION ALL SELECT ran_at, passed, cases FROM listed WHERE suite = ?2 AND cases"""


def recorded_at(store: Store, suite: str) -> str | None:
    """When the suite's newest baseline run began."""
    found = store.connection.rows(
        f"{_RECORDED} ORDER BY ran_at DESC LIMIT 1", suite, safe_name(suite)
    )
    return found[0][0] if found else None


def perfect_since(store: Store, suite: str) -> str | None:
    """When the present unbroken series of baseline runs with no failure began."""
    sql = f"""
        WITH recorded AS ({_RECORDED})
        SELECT min(ran_at) FROM recorded
        WHERE ran_at > (SELECT coalesce(max(ran_at), '') FROM recorded WHERE passed < cases)"""
    since: str | None = store.connection.rows(sql, suite, safe_name(suite))[0][0]
    return since


# The local cache of answers' model calls. A reply lies here, not in memory, until it is used.


REQUEST_BYTES = 8 * MIB  # that one command keeps, to show how a later request differs
# Of the runs whose numbers the query in braces gives.
ANSWERS_OF_RUNS = """
    SELECT answer FROM trials WHERE run IN ({0})
    UNION ALL SELECT json_extract(trial, '$.answer.id') FROM unfinished WHERE run IN ({0})"""
_LISTED = "SELECT number FROM runs WHERE id IN (SELECT value FROM json_each(?1))"
_decode = msgspec.json.Decoder(tuple[ModelCall, ...]).decode


class RecordingTable:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._request_room = connection, REQUEST_BYTES

    def put(self, answer: Answer) -> Answer:
        """The answer less its replies, which `restore` brings back."""
        calls = answer.model_calls or ()
        if not any(call.digest for call in calls) or any(call.sealed == "" for call in calls):
            return answer
        if self._request_room > 0:
            self._request_room -= len(msgspec.json.encode([call.request for call in calls]))
        else:
            calls = tuple(replace(call, request=None) for call in calls)
        masked = Masker().answer(Answer(model_calls=calls, id=answer.id)).model_calls or ()
        sql = "INSERT OR IGNORE INTO recordings VALUES (?, ?, ?)"
        self._connection.rows(sql, answer.id, as_json(_less_replies(masked)), as_json(masked))
        return replace(answer, model_calls=_less_replies(calls))

    def restore(self, answer: Answer) -> Answer:
        """The answer with its replies. If they have expired meanwhile, it has none."""
        calls = answer.model_calls or ()
        if all(call.sealed != "" for call in calls):
            return answer
        sql = "SELECT replies FROM recordings WHERE answer = ?"
        found = self._connection.rows(sql, answer.id)
        lost = tuple(replace(call, sealed=None) for call in calls)
        return replace(answer, model_calls=_decode(found[0][0]) if found else lost)

    def expire(self, run_ids: Collection[str]) -> None:
        """Drops the recordings that only these runs have, or none."""
        kept = ANSWERS_OF_RUNS.format(f"SELECT number FROM runs WHERE number NOT IN ({_LISTED})")
        listed = as_json(list(run_ids))
        with self._connection.transaction() as db:
            db.execute(f"DELETE FROM recordings WHERE answer NOT IN ({kept})", (listed,))
            db.execute(
                "DELETE FROM pulled WHERE path GLOB 'refs/*' "
                "AND run_id IN (SELECT value FROM json_each(?))",
                (listed,),
            )


def with_calls(db: sqlite3.Connection, answer: Answer) -> Answer:
    """A stored answer with each of its model calls, if they are still kept."""
    if not answer.model_calls:
        return answer
    row = db.execute("SELECT calls FROM recordings WHERE answer = ?", (answer.id,)).fetchone()
    return replace(answer, model_calls=_decode(row[0])) if row else answer


def without_recording(answer: Answer) -> Answer:
    """What lasts of its model calls: which models were asked, what failed, what was replayed."""
    if not answer.model_calls:
        return answer
    kinds = (
        ModelCall("", model=call.model, asker=call.asker, replayed=call.replayed, error=call.error)
        for call in answer.model_calls
    )
    return replace(answer, model_calls=tuple(dict.fromkeys(kinds)))


def _less_replies(calls: tuple[ModelCall, ...]) -> tuple[ModelCall, ...]:
    """And less their requests."""
    return tuple(
        replace(call, sealed="" if call.is_recorded else None, reply=None, request=None)
        for call in calls
    )
