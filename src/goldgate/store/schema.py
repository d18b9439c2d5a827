"""The tables of results.db, and converting records to their rows and back.

A change to a table is a new migration; released ones are never edited. A field that has no column
of its own goes into the JSON of `details`.
"""

from typing import Any

import msgspec
from msgspec import Struct

from goldgate.records.answers import Answer
from goldgate.records.tally import Tally
from goldgate.records.trials import Grade, Judgement, Run, Trial

_FIRST = """
CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    suite TEXT NOT NULL,
    git_sha TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    role TEXT NOT NULL,
    pull_request INTEGER,
    shard INTEGER,
    shards INTEGER,
    ran_at TEXT NOT NULL,
    agent_model TEXT,
    complete INTEGER NOT NULL,
    suspect INTEGER NOT NULL,
    passed INTEGER NOT NULL,
    cases INTEGER NOT NULL,
    mcp_tools TEXT NOT NULL,
    batches TEXT NOT NULL,
    drifted TEXT NOT NULL
);
CREATE INDEX runs_by_fingerprint ON runs (suite, fingerprint, role, pull_request, ran_at);
CREATE INDEX runs_by_time ON runs (suite, ran_at);

CREATE TABLE answers (
    id TEXT PRIMARY KEY,
    output TEXT NOT NULL,
    tool_calls TEXT NOT NULL,
    model TEXT,
    usage TEXT,
    revision TEXT,
    seconds REAL NOT NULL,
    error TEXT,
    whole INTEGER NOT NULL
);

CREATE TABLE trials (
    run INTEGER NOT NULL,
    position INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    base_version INTEGER NOT NULL,
    stimulus TEXT NOT NULL,
    answer TEXT NOT NULL,
    rules TEXT NOT NULL,
    status TEXT,
    reason TEXT,
    graded_by TEXT,
    judgements TEXT,
    PRIMARY KEY (run, position)
) WITHOUT ROWID;

CREATE TABLE tallies (
    run INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    passes INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    trials INTEGER NOT NULL,
    typical INTEGER NOT NULL,
    PRIMARY KEY (run, case_id)
) WITHOUT ROWID;

CREATE TABLE unfinished (run INTEGER NOT NULL, trial TEXT NOT NULL);
CREATE INDEX unfinished_by_run ON unfinished (run);

CREATE TABLE reviews (
    run INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    passed INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (run, case_id)
) WITHOUT ROWID;

CREATE TABLE judgements (
    key TEXT PRIMARY KEY,
    criterion TEXT NOT NULL,
    model TEXT NOT NULL,
    passed INTEGER NOT NULL,
    confident INTEGER NOT NULL,
    reason TEXT NOT NULL
);

CREATE TABLE calibrations (judge TEXT PRIMARY KEY, agreement REAL NOT NULL, ran_at TEXT NOT NULL);

CREATE TABLE pulled (path TEXT PRIMARY KEY, run_id TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE listed (
    suite TEXT NOT NULL,
    ran_at TEXT NOT NULL,
    run_id TEXT NOT NULL,
    passed INTEGER NOT NULL,
    cases INTEGER NOT NULL,
    PRIMARY KEY (suite, ran_at, run_id)
) WITHOUT ROWID;

CREATE VIEW results AS
SELECT runs.id AS run_id, runs.ran_at, runs.git_sha, runs.agent_model, tallies.case_id,
       coalesce(reviews.passed, 2 * tallies.passes > tallies.trials) AS passed,
       CASE WHEN reviews.passed IS NULL THEN trials.graded_by ELSE 'human' END AS graded_by,
       coalesce(reviews.reason, trials.reason) AS reason,
       tallies.passes, tallies.errors, tallies.trials,
       runs.suite, runs.role, runs.pull_request, runs.fingerprint, runs.suspect,
       trials.answer AS answer_id
FROM runs
CROSS JOIN tallies ON tallies.run = runs.number
CROSS JOIN trials ON trials.run = tallies.run AND trials.position = tallies.typical
LEFT JOIN reviews ON reviews.run = tallies.run AND reviews.case_id = tallies.case_id
"""

# `details` is a JSON object of the record's fields that have no column. Format 1 wrote "no calls"
# also where an agent had reported none, so an empty list of its is taken as not known.
_SECOND = """
ALTER TABLE runs ADD COLUMN details TEXT NOT NULL DEFAULT '{}';
ALTER TABLE answers ADD COLUMN calls_known INTEGER NOT NULL DEFAULT 0;
ALTER TABLE answers ADD COLUMN details TEXT NOT NULL DEFAULT '{}';
UPDATE answers SET calls_known = 1 WHERE tool_calls != '[]';
ALTER TABLE trials ADD COLUMN purpose TEXT NOT NULL DEFAULT 'case';
ALTER TABLE trials ADD COLUMN details TEXT NOT NULL DEFAULT '{}';
UPDATE trials SET purpose = iif(case_id GLOB 'probe *' OR case_id GLOB 'with files *', 'probe',
    'base version') WHERE base_version
"""

# A cache. `calls` are an answer's model calls less their replies, and `replies` the same with them.
_THIRD = """
CREATE TABLE recordings (answer TEXT PRIMARY KEY, calls TEXT NOT NULL, replies TEXT NOT NULL)
"""

_FOURTH = "ALTER TABLE judgements ADD COLUMN rating REAL"

_FIFTH = "CREATE TABLE reminders (key TEXT PRIMARY KEY) WITHOUT ROWID"

# The format version, kept in `PRAGMA user_version`, is the number of these that have been applied.
MIGRATIONS = (_FIRST, _SECOND, _THIRD, _FOURTH, _FIFTH)


Row = tuple[Any, ...]

RUN_COLUMNS = """id, suite, git_sha, fingerprint, role, pull_request, shard, shards, ran_at,
    agent_model, complete, suspect, mcp_tools, batches, drifted, passed, cases, details"""
TRIAL_COLUMNS = """case_id, stimulus, rules, status, reason, graded_by, judgements,
    purpose, trials.details, answers.*"""

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def as_json(value: object) -> str:
    return _encode(value).decode()


def run_row(run: Run, rate: Tally) -> Row:
    return (
        run.id, run.suite, run.git_sha, run.fingerprint, run.role, run.pull_request,
        *(run.shard or (None, None)), run.ran_at, run.agent_model, run.complete, run.suspect,
        as_json(run.mcp_tools), as_json(run.batches), as_json(run.drifted),
        rate.passed, rate.trials, _details(run, after="trials"),
    )  # fmt: skip


def read_run(row: Row, trials: list[Trial]) -> Run:
    """Return the run in a row of RUN_COLUMNS."""
    id_, suite, sha, fingerprint, role, pull_request, shard, shards, *rest = row
    ran_at, model, complete, suspect, tools, batches, drifted, _, _, details = rest
    given = _decode(details) | {
        "suite": suite, "git_sha": sha, "fingerprint": fingerprint, "role": role,
        "pull_request": pull_request, "shard": (shard, shards) if shards else None, "id": id_,
        "ran_at": ran_at, "agent_model": model, "complete": bool(complete),
        "suspect": bool(suspect), "mcp_tools": _decode(tools), "batches": _decode(batches),
        "drifted": _decode(drifted),
    }  # fmt: skip
    return msgspec.structs.replace(msgspec.convert(given, Run), trials=trials)


def answer_row(answer: Answer) -> Row:
    return (
        answer.id, answer.output, as_json(answer.calls), answer.model,
        answer.usage and as_json(answer.usage), answer.revision, answer.seconds, answer.error,
        answer.whole, answer.tool_calls is not None, _details(answer, after="id"),
    )  # fmt: skip


def read_answer(row: Row) -> Answer:
    id_, output, calls, model, usage, revision, seconds, error, whole, calls_known, details = row
    given = _decode(details) | {
        "output": output, "tool_calls": _decode(calls) if calls_known else None, "model": model,
        "usage": usage and _decode(usage), "revision": revision, "seconds": seconds,
        "error": error, "whole": bool(whole), "id": id_,
    }  # fmt: skip
    return msgspec.convert(given, Answer)


def trial_row(run: int, position: int, trial: Trial) -> Row:
    row = (
        run,
        position,
        trial.case_id,
        trial.purpose == "base version",
        trial.stimulus,
        trial.answer.id,
    )
    if not (grade := trial.grade):
        return (*row, trial.rules, None, None, None, None, trial.purpose, "{}")
    judgements = as_json(grade.judgements) if grade.judgements else None
    graded = grade.status, grade.reason, grade.graded_by, judgements
    return (*row, trial.rules, *graded, trial.purpose, _details(grade, after="judgements"))


def read_trial(row: Row) -> Trial:
    """Return the trial in a row of TRIAL_COLUMNS."""
    case_id, stimulus, rules, status, reason, graded_by, judged, purpose, details = row[:9]
    grade = None
    if status:
        given = {"status": status, "reason": reason, "graded_by": graded_by}
        given |= _decode(details) | {"judgements": _decode(judged) if judged else ()}
        grade = msgspec.convert(given, Grade)
    return Trial(case_id, stimulus, read_answer(row[9:]), rules, grade, purpose)


def read_judgement(row: Row) -> Judgement:
    key, criterion, model, passed, confident, reason, rating = row
    return Judgement(key, criterion, model, bool(passed), bool(confident), reason, rating)


def _details(record: Struct, after: str) -> str:
    """Return as JSON the fields that follow the one named `after`, less those that are None."""
    names = record.__struct_fields__
    values = ((name, getattr(record, name)) for name in names[names.index(after) + 1 :])
    return as_json({name: value for name, value in values if value is not None})
