PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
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
INSERT INTO runs VALUES(1,'run-1','default','bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb','f1','head',7,2,8,'2027-01-02T03:04:05.678901Z','model-1',1,1,1,2,'{"shop":[{"name":"issue_credit"}]}','["batch-1"]','["slow"]');
INSERT INTO runs VALUES(2,'run-2','default','bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb','f1','head',8,2,8,'2027-01-02T03:04:05.678901Z','model-1',0,1,0,0,'{"shop":[{"name":"issue_credit"}]}','["batch-1"]','["slow"]');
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
INSERT INTO answers VALUES('answer-1',replace('Zwölf Euro, 十二。\nIt''s "done".','\n',char(10)),'[{"name":"issue_credit","args":{"order":"7310","usd":12.5,"tags":[null,true]}}]','model-1','{"input_tokens":9,"output_tokens":8,"cache_read_tokens":7,"cache_write_tokens":6}','bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb',1.25,NULL,1);
INSERT INTO answers VALUES('answer-2','','[]',NULL,NULL,NULL,0.0,'timed out',0);
INSERT INTO answers VALUES('answer-3','late','[]',NULL,NULL,NULL,0.0,NULL,1);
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
INSERT INTO trials VALUES(1,0,'credit',0,'s1','answer-1','r1','pass','judge: fine','judge-1','[{"key":"key-1","criterion":"States the credit.","model":"judge-1","passed":true,"confident":false,"reason":"It says twelve."}]');
INSERT INTO trials VALUES(1,1,'credit',1,'s1','answer-1','r0','fail','missing: credit','deterministic',NULL);
INSERT INTO trials VALUES(1,2,'slow',0,'s2','answer-2','r2','error','down','deterministic',NULL);
INSERT INTO trials VALUES(1,3,'slow',0,'s2','answer-3','',NULL,NULL,NULL,NULL);
CREATE TABLE tallies (
    run INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    passes INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    trials INTEGER NOT NULL,
    typical INTEGER NOT NULL,
    PRIMARY KEY (run, case_id)
) WITHOUT ROWID;
INSERT INTO tallies VALUES(1,'credit',1,0,1,0);
INSERT INTO tallies VALUES(1,'slow',0,2,2,2);
CREATE TABLE unfinished (run INTEGER NOT NULL, trial TEXT NOT NULL);
INSERT INTO unfinished VALUES(2,'{"case_id":"credit","stimulus":"s1","answer":{"output":"Zwölf Euro, 十二。\nIt''s \"done\".","tool_calls":[{"name":"issue_credit","args":{"order":"7310","usd":12.5,"tags":[null,true]}}],"model":"model-1","usage":{"input_tokens":9,"output_tokens":8,"cache_read_tokens":7,"cache_write_tokens":6},"revision":"bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb","seconds":1.25,"id":"answer-1"},"rules":"r1","grade":{"status":"pass","reason":"judge: fine","graded_by":"judge-1","judgements":[{"key":"key-1","criterion":"States the credit.","model":"judge-1","passed":true,"confident":false,"reason":"It says twelve."}]}}');
CREATE TABLE reviews (
    run INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    passed INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (run, case_id)
) WITHOUT ROWID;
INSERT INTO reviews VALUES(1,'slow',0,'too late');
CREATE TABLE judgements (
    key TEXT PRIMARY KEY,
    criterion TEXT NOT NULL,
    model TEXT NOT NULL,
    passed INTEGER NOT NULL,
    confident INTEGER NOT NULL,
    reason TEXT NOT NULL
);
INSERT INTO judgements VALUES('key-1','States the credit.','judge-1',1,0,'It says twelve.');
CREATE TABLE calibrations (judge TEXT PRIMARY KEY, agreement REAL NOT NULL, ran_at TEXT NOT NULL);
INSERT INTO calibrations VALUES('judge-key',0.94999999999999995559,'2027-01-02T06:09:26.787727Z');
CREATE TABLE pulled (path TEXT PRIMARY KEY, run_id TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO pulled VALUES('runs/default/pr-7/head/2027-01/20270102T030405678901Z.f1.run-1.2of8.suspect-1of2.json','run-1');
CREATE TABLE listed (
    suite TEXT NOT NULL,
    ran_at TEXT NOT NULL,
    run_id TEXT NOT NULL,
    passed INTEGER NOT NULL,
    cases INTEGER NOT NULL,
    PRIMARY KEY (suite, ran_at, run_id)
) WITHOUT ROWID;
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('runs',2);
CREATE INDEX runs_by_fingerprint ON runs (suite, fingerprint, role, pull_request, ran_at);
CREATE INDEX runs_by_time ON runs (suite, ran_at);
CREATE INDEX unfinished_by_run ON unfinished (run);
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
LEFT JOIN reviews ON reviews.run = tallies.run AND reviews.case_id = tallies.case_id;
COMMIT;
PRAGMA user_version = 1;
