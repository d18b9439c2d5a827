BEGIN TRANSACTION;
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
, calls_known INTEGER NOT NULL DEFAULT 0, details TEXT NOT NULL DEFAULT '{}');
INSERT INTO "answers" VALUES('e394c7dcc6feaa9c','It has shipped, take 1. ','[]','claude-haiku-5-5','{"input_tokens":100,"output_tokens":20}',NULL,0.132,NULL,1,0,'{"turns":[],"model_calls":[{"digest":"8e47fc5f7c018dab","reply":"{\"id\": \"msg_50f4cba861a639a90db6ff0a\", \"type\": \"message\", \"role\": \"assistant\", \"model\": \"claude-haiku-5-5\", \"content\": [{\"type\": \"text\", \"text\": \"It has shipped, take 1. \"}], \"stop_reason\": \"end_turn\", \"stop_sequence\": null, \"usage\": {\"input_tokens\": 100, \"output_tokens\": 20}}","content_type":"application/json","model":"claude-haiku-5-5","usage":{"input_tokens":100,"output_tokens":20},"seconds":0.002,"request":{"model":"claude-haiku-5-5","max_tokens":99,"messages":[{"role":"user","content":"Where is order 0"}]},"alongside":0.0,"cost_usd":0.00002,"key":"ANTHROPIC_API_KEY GEMINI_API_KEY OPENAI_API_KEY"}],"cost_usd":0.00002,"log":"","lacks_results":false,"lacks_args":false,"calls_deduced":false}');
INSERT INTO "answers" VALUES('fe51e3bbef380ce7','It has shipped, take 2. ','[]','claude-haiku-5-5','{"input_tokens":100,"output_tokens":20}',NULL,0.007,NULL,1,0,'{"turns":[],"model_calls":[{"digest":"8e47fc5f7c018dab","reply":"{\"id\": \"msg_b7236b7fa1090de4c15e366c\", \"type\": \"message\", \"role\": \"assistant\", \"model\": \"claude-haiku-5-5\", \"content\": [{\"type\": \"text\", \"text\": \"It has shipped, take 2. \"}], \"stop_reason\": \"end_turn\", \"stop_sequence\": null, \"usage\": {\"input_tokens\": 100, \"output_tokens\": 20}}","content_type":"application/json","model":"claude-haiku-5-5","usage":{"input_tokens":100,"output_tokens":20},"seconds":0.002,"request":{"model":"claude-haiku-5-5","max_tokens":99,"messages":[{"role":"user","content":"Where is order 0"}]},"alongside":0.0,"cost_usd":0.00002,"key":"ANTHROPIC_API_KEY GEMINI_API_KEY OPENAI_API_KEY"}],"cost_usd":0.00002,"log":"","lacks_results":false,"lacks_args":false,"calls_deduced":false}');
INSERT INTO "answers" VALUES('00445d31fc0cdd4d','It has shipped, take 5. ','[]','claude-haiku-5-5','{"input_tokens":100,"output_tokens":20}',NULL,0.003,NULL,1,0,'{"turns":[],"model_calls":[{"digest":"8e47fc5f7c018dab","reply":"{\"id\": \"msg_1e49b83edde571a7fb7b894e\", \"type\": \"message\", \"role\": \"assistant\", \"model\": \"claude-haiku-5-5\", \"content\": [{\"type\": \"text\", \"text\": \"It has shipped, take 5. \"}], \"stop_reason\": \"end_turn\", \"stop_sequence\": null, \"usage\": {\"input_tokens\": 100, \"output_tokens\": 20}}","content_type":"application/json","model":"claude-haiku-5-5","usage":{"input_tokens":100,"output_tokens":20},"seconds":0.001,"request":{"model":"claude-haiku-5-5","max_tokens":99,"messages":[{"role":"user","content":"Where is order 0"}]},"alongside":0.0,"cost_usd":0.00002,"key":"ANTHROPIC_API_KEY GEMINI_API_KEY OPENAI_API_KEY"}],"cost_usd":0.00002,"log":"","lacks_results":false,"lacks_args":false,"calls_deduced":false}');
INSERT INTO "answers" VALUES('43390ca9dc122479','It has shipped, take 3. ','[]','claude-haiku-5-5','{"input_tokens":100,"output_tokens":20}',NULL,0.007,NULL,1,0,'{"turns":[],"model_calls":[{"digest":"3e63526568f4df22","reply":"{\"id\": \"msg_eae480b8f0dcdd75de33dec7\", \"type\": \"message\", \"role\": \"assistant\", \"model\": \"claude-haiku-5-5\", \"content\": [{\"type\": \"text\", \"text\": \"It has shipped, take 3. \"}], \"stop_reason\": \"end_turn\", \"stop_sequence\": null, \"usage\": {\"input_tokens\": 100, \"output_tokens\": 20}}","content_type":"application/json","model":"claude-haiku-5-5","usage":{"input_tokens":100,"output_tokens":20},"seconds":0.004,"request":{"model":"claude-haiku-5-5","max_tokens":99,"messages":[{"role":"user","content":"Where is order 1"}]},"alongside":0.0,"cost_usd":0.00002,"key":"ANTHROPIC_API_KEY GEMINI_API_KEY OPENAI_API_KEY"}],"cost_usd":0.00002,"log":"","lacks_results":false,"lacks_args":false,"calls_deduced":false}');
INSERT INTO "answers" VALUES('c66bc5fbdedcc8d7','It has shipped, take 4. ','[]','claude-haiku-5-5','{"input_tokens":100,"output_tokens":20}',NULL,0.007,NULL,1,0,'{"turns":[],"model_calls":[{"digest":"3e63526568f4df22","reply":"{\"id\": \"msg_32c0a0a71176dc361332ebce\", \"type\": \"message\", \"role\": \"assistant\", \"model\": \"claude-haiku-5-5\", \"content\": [{\"type\": \"text\", \"text\": \"It has shipped, take 4. \"}], \"stop_reason\": \"end_turn\", \"stop_sequence\": null, \"usage\": {\"input_tokens\": 100, \"output_tokens\": 20}}","content_type":"application/json","model":"claude-haiku-5-5","usage":{"input_tokens":100,"output_tokens":20},"seconds":0.002,"request":{"model":"claude-haiku-5-5","max_tokens":99,"messages":[{"role":"user","content":"Where is order 1"}]},"alongside":0.0,"cost_usd":0.00002,"key":"ANTHROPIC_API_KEY GEMINI_API_KEY OPENAI_API_KEY"}],"cost_usd":0.00002,"log":"","lacks_results":false,"lacks_args":false,"calls_deduced":false}');
INSERT INTO "answers" VALUES('8007daf512596c89','It has shipped, take 6. ','[]','claude-haiku-5-5','{"input_tokens":100,"output_tokens":20}',NULL,0.005,NULL,1,0,'{"turns":[],"model_calls":[{"digest":"3e63526568f4df22","reply":"{\"id\": \"msg_2d5a9f4f69e12205680d2887\", \"type\": \"message\", \"role\": \"assistant\", \"model\": \"claude-haiku-5-5\", \"content\": [{\"type\": \"text\", \"text\": \"It has shipped, take 6. \"}], \"stop_reason\": \"end_turn\", \"stop_sequence\": null, \"usage\": {\"input_tokens\": 100, \"output_tokens\": 20}}","content_type":"application/json","model":"claude-haiku-5-5","usage":{"input_tokens":100,"output_tokens":20},"seconds":0.001,"request":{"model":"claude-haiku-5-5","max_tokens":99,"messages":[{"role":"user","content":"Where is order 1"}]},"alongside":0.0,"cost_usd":0.00002,"key":"ANTHROPIC_API_KEY GEMINI_API_KEY OPENAI_API_KEY"}],"cost_usd":0.00002,"log":"","lacks_results":false,"lacks_args":false,"calls_deduced":false}');
CREATE TABLE calibrations (judge TEXT PRIMARY KEY, agreement REAL NOT NULL, ran_at TEXT NOT NULL);
CREATE TABLE judgements (
    key TEXT PRIMARY KEY,
    criterion TEXT NOT NULL,
    model TEXT NOT NULL,
    passed INTEGER NOT NULL,
    confident INTEGER NOT NULL,
    reason TEXT NOT NULL
);
CREATE TABLE listed (
    suite TEXT NOT NULL,
    ran_at TEXT NOT NULL,
    run_id TEXT NOT NULL,
    passed INTEGER NOT NULL,
    cases INTEGER NOT NULL,
    PRIMARY KEY (suite, ran_at, run_id)
) WITHOUT ROWID;
CREATE TABLE pulled (path TEXT PRIMARY KEY, run_id TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "pulled" VALUES('runs/shop/baseline/2027-01/20270103T023617241662Z.fd12c93d0e4628be.1726ff4201c28477.1of1.complete-2of2.json','1726ff4201c28477');
CREATE TABLE reviews (
    run INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    passed INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (run, case_id)
) WITHOUT ROWID;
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
, details TEXT NOT NULL DEFAULT '{}');
INSERT INTO "runs" VALUES(1,'1726ff4201c28477','shop','5de34d9464c938d047f707d9767e13b62828f73d','fd12c93d0e4628be','baseline',NULL,NULL,NULL,'2027-01-03T02:36:17.241662Z','claude-haiku-5-5',1,0,2,2,'{}','[]','[]','{"footprint":{"opened":["app.py"],"imported_from":[""],"stimuli":["2be0c35bcbb78999","b4149a55e644c8ba"],"exact":"0c76b57922644a96"},"isolation":"together","dirty":false,"suite_size":2,"regressed":[],"against":[]}');
CREATE TABLE tallies (
    run INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    passes INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    trials INTEGER NOT NULL,
    typical INTEGER NOT NULL,
    PRIMARY KEY (run, case_id)
) WITHOUT ROWID;
INSERT INTO "tallies" VALUES(1,'0',3,0,3,0);
INSERT INTO "tallies" VALUES(1,'1',3,0,3,3);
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
    judgements TEXT, purpose TEXT NOT NULL DEFAULT 'case', details TEXT NOT NULL DEFAULT '{}',
    PRIMARY KEY (run, position)
) WITHOUT ROWID;
INSERT INTO "trials" VALUES(1,0,'0',0,'b4149a55e644c8ba','e394c7dcc6feaa9c','82e5b15ac11b38a7','pass','','deterministic',NULL,'case','{}');
INSERT INTO "trials" VALUES(1,1,'0',0,'b4149a55e644c8ba','fe51e3bbef380ce7','82e5b15ac11b38a7','pass','','deterministic',NULL,'case','{}');
INSERT INTO "trials" VALUES(1,2,'0',0,'b4149a55e644c8ba','00445d31fc0cdd4d','82e5b15ac11b38a7','pass','','deterministic',NULL,'case','{}');
INSERT INTO "trials" VALUES(1,3,'1',0,'2be0c35bcbb78999','43390ca9dc122479','82e5b15ac11b38a7','pass','','deterministic',NULL,'case','{}');
INSERT INTO "trials" VALUES(1,4,'1',0,'2be0c35bcbb78999','c66bc5fbdedcc8d7','82e5b15ac11b38a7','pass','','deterministic',NULL,'case','{}');
INSERT INTO "trials" VALUES(1,5,'1',0,'2be0c35bcbb78999','8007daf512596c89','82e5b15ac11b38a7','pass','','deterministic',NULL,'case','{}');
CREATE TABLE unfinished (run INTEGER NOT NULL, trial TEXT NOT NULL);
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
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',2);
COMMIT;
PRAGMA user_version = 2;
