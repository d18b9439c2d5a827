"""Records to table rows, and back."""

from typing import Any

import msgspec

from goldgate.store.tallies import BASE_VERSION
from goldgate.suite.trials import Answer, Grade, Judgement, Run, Tally, ToolCall, Trial, Usage

Row = tuple[Any, ...]

RUN_COLUMNS = """id, suite, git_sha, fingerprint, role, pull_request, shard, shards, ran_at,
    agent_model, complete, suspect, mcp_tools, batches, drifted, passed, cases"""
TRIAL_COLUMNS = """case_id, base_version, stimulus, rules, status, reason, graded_by, judgements,
    answers.*"""

_encode = msgspec.json.Encoder().encode
_calls = msgspec.json.Decoder(tuple[ToolCall, ...]).decode
_usage = msgspec.json.Decoder(Usage).decode
_judgements = msgspec.json.Decoder(tuple[Judgement, ...]).decode


def as_json(value: object) -> str:
    return _encode(value).decode()


def run_row(run: Run, rate: Tally) -> Row:
    return (
        run.id, run.suite, run.git_sha, run.fingerprint, run.role, run.pull_request,
        *(run.shard or (None, None)), run.ran_at, run.agent_model, run.complete, run.suspect,
        as_json(run.mcp_tools), as_json(run.batches), as_json(run.drifted),
        rate.passed, rate.trials,
    )  # fmt: skip


def read_run(row: Row, trials: list[Trial]) -> Run:
    id_, suite, sha, fingerprint, role, pull_request, shard, shards, *rest = row
    ran_at, model, complete, suspect, tools, batches, drifted, _, _ = rest
    return Run(
        suite, sha, fingerprint, role, pull_request, (shard, shards) if shards else None, id_,
        ran_at, model, bool(complete), bool(suspect), mcp_tools=msgspec.json.decode(tools),
        batches=msgspec.json.decode(batches), drifted=msgspec.json.decode(drifted), trials=trials,
    )  # fmt: skip


def answer_row(answer: Answer) -> Row:
    return (
        answer.id, answer.output, as_json(answer.tool_calls), answer.model,
        answer.usage and as_json(answer.usage), answer.revision, answer.seconds, answer.error,
        answer.whole,
    )  # fmt: skip


def read_answer(row: Row) -> Answer:
    id_, output, calls, model, usage, revision, seconds, error, whole = row
    usage = usage and _usage(usage)
    return Answer(output, _calls(calls), model, usage, revision, seconds, error, bool(whole), id_)


def trial_row(run: int, position: int, trial: Trial) -> Row:
    case_id = trial.case_id.removeprefix(BASE_VERSION)
    row = (run, position, case_id, case_id != trial.case_id, trial.stimulus, trial.answer.id)
    if not (grade := trial.grade):
        return (*row, trial.rules, None, None, None, None)
    judgements = as_json(grade.judgements) if grade.judgements else None
    return (*row, trial.rules, grade.status, grade.reason, grade.graded_by, judgements)


def read_trial(row: Row) -> Trial:
    case_id, base_version, stimulus, rules, status, reason, graded_by, judged = row[:8]
    grade = status and Grade(status, reason, graded_by, _judgements(judged) if judged else ())
    case_id = BASE_VERSION + case_id if base_version else case_id
    return Trial(case_id, stimulus, read_answer(row[8:]), rules, grade)


def read_judgement(row: Row) -> Judgement:
    key, criterion, model, passed, confident, reason = row
    return Judgement(key, criterion, model, bool(passed), bool(confident), reason)
