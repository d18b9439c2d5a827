"""Reads past runs and their results from the database, joining the shards of each run."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, islice
from typing import NamedTuple

from msgspec import Struct, convert, json

from goldgate.records.answers import Answer
from goldgate.records.tally import Tally, case_status
from goldgate.records.trials import Grade, Role, Status
from goldgate.store import schema
from goldgate.store.connection import placeholders
from goldgate.store.database import Store

SHOWN_ROLES: tuple[Role, ...] = ("baseline", "local", "head")  # "base" only repeats a baseline
END_OF_TIME = "~"  # sorts after every timestamp
_BATCH = 64  # runs read by one query
_NEIGHBOURS = 10  # earlier baselines that suggest the size of a suite


class PastRun(Struct, array_like=True):
    """One complete run of a suite."""

    run_id: str
    ran_at: str
    git_sha: str
    agent_model: str | None
    fingerprint: str
    role: Role
    pull_request: int | None
    suspect: bool  # it looked like an outage
    dirty: bool  # it had uncommitted work
    all_errors: bool
    cases: int
    suite_size: int | None  # None in format 1
    against: list[str]  # in a check, the commits whose results stood for the base; [] in format 1
    parts: dict[int, int]  # each shard's `runs.number`

    @property
    def is_graded(self) -> bool:
        """Whether it says anything about the agent: it was no outage, and not all errors."""
        return not (self.suspect or self.all_errors)

    @property
    def is_clean_baseline(self) -> bool:
        """Whether it is a baseline run with no uncommitted work."""
        return self.role == "baseline" and not self.dirty


class PastResult(NamedTuple):
    """One case's result in one run. The fields from `reason` on are of a typical trial."""

    run: PastRun
    case_id: str
    status: Status
    tally: Tally
    is_reviewed: bool
    reason: str
    answer_id: str
    stimulus: str
    rules: str
    turn: int | None

    @property
    def is_graded(self) -> bool:
        return self.status != "error" and not self.run.suspect


def suites(store: Store) -> list[str]:
    """Return the names of the suites that have a run to show."""
    sql = f"""SELECT DISTINCT suite FROM runs WHERE cases
        AND role IN ({placeholders(SHOWN_ROLES)}) ORDER BY 1"""
    return [suite for (suite,) in store.connection.rows(sql, *SHOWN_ROLES)]


class SuiteHistory:
    """One suite's complete runs. It caches them, so make a new one after fetching more."""

    def __init__(
        self, store: Store, suite: str, current_ids: Collection[str] | None = None, since: str = ""
    ) -> None:
        """`current_ids` are the suite's cases today, if known. Runs before `since` are ignored."""
        self.store, self.suite, self.current_ids = store, suite, current_ids
        self._read: list[PastRun] = []
        self._unread = _read_runs(store, suite, since)
        self._scores: dict[str, dict[str, dict[str, float]]] = {}  # by run

    def runs(self, roles: Sequence[Role], pull_request: int | None = None) -> Iterator[PastRun]:
        """Yield the runs in these roles, newest first; with `pull_request`, only that one's."""
        for index in count():
            if index == len(self._read):
                if not (run := next(self._unread, None)):
                    return
                self._read.append(run)
            run = self._read[index]
            if run.role in roles and pull_request in (None, run.pull_request):
                yield run

    def latest(
        self, roles: Sequence[Role], limit: int, pull_request: int | None = None
    ) -> list[PastRun]:
        return list(islice(self.runs(roles, pull_request), limit))

    @cached_property
    def has_clean_baseline(self) -> bool:
        """Whether any run of a clean commit was graded."""
        return any(run.is_clean_baseline and run.is_graded for run in self.runs(("baseline",)))

    def size_at(self, run: PastRun) -> int:
        """Return how many cases the suite had at the time of the run.

        Format 1 did not store that, so for its runs the size is guessed from earlier baselines.
        """
        if run.suite_size is not None:
            return max(run.suite_size, run.cases)
        sql = f"""SELECT coalesce(max(cases), 0) FROM (
            SELECT ran_at, cases FROM runs WHERE suite = ?1 AND ran_at < ?2 AND role = 'baseline'
            UNION SELECT ran_at, cases FROM listed WHERE suite = ?1 AND ran_at < ?2
            ORDER BY ran_at DESC LIMIT {_NEIGHBOURS})"""
        size: int = self.store.connection.rows(sql, self.suite, run.ran_at)[0][0]
        if self.current_ids is not None and run.role != "head":  # it may have shrunk
            size = min(size, len(self.current_ids))
        return max(size, run.cases)

    def is_whole(self, run: PastRun) -> bool:
        """Return whether the run covered every case of the suite."""
        return run.cases == self.size_at(run)

    def results(self, run: PastRun) -> dict[str, PastResult]:
        return {result.case_id: result for result in self._results([run])}

    def statuses(self, run: PastRun) -> Counter[Status]:
        return Counter(result.status for result in self._results([run]))

    def results_of(self, case_id: str, runs: Iterable[PastRun]) -> Iterator[PastResult]:
        """Yield one case's result in each run that has it, reading only as far as needed."""
        runs, at_once = iter(runs), 2
        while some := list(islice(runs, at_once)):
            found = {result.run.run_id: result for result in self._results(some, case_id)}
            yield from (found[run.run_id] for run in some if run.run_id in found)
            at_once = min(_BATCH, 4 * at_once)

    def scores(self, run: PastRun) -> dict[str, dict[str, float]]:
        """Return the mean of each score over each case's trials, by case id and score name."""
        if run.run_id not in self._scores:
            numbers = list(run.parts.values())
            sql = f"""SELECT case_id, key, avg(value) FROM trials, json_each(details, '$.scores')
                WHERE run IN ({placeholders(numbers)})
                    AND purpose = 'case' GROUP BY 1, 2 ORDER BY 1, 2"""
            found: dict[str, dict[str, float]] = defaultdict(dict)
            for case_id, name, mean in self.store.connection.rows(sql, *numbers):
                found[case_id][name] = mean
            self._scores[run.run_id] = dict(found)
        return self._scores[run.run_id]

    def scores_of(self, result: PastResult) -> dict[str, float]:
        return self.scores(result.run).get(result.case_id, {})

    def grade(self, result: PastResult) -> Grade | None:
        """Return the grade of the result's typical trial."""
        numbers = list(result.run.parts.values())
        sql = f"""SELECT {schema.TRIAL_COLUMNS} FROM (
                SELECT run AS own, typical FROM tallies
                WHERE run IN ({placeholders(numbers)}) AND case_id = ?)
            CROSS JOIN trials ON run = own AND position = typical
            CROSS JOIN answers ON answers.id = answer"""
        row, *_ = self.store.connection.rows(sql, *numbers, result.case_id)
        return schema.read_trial(row).grade

    def answer(self, answer_id: str) -> Answer:
        (row,) = self.store.connection.rows("SELECT * FROM answers WHERE id = ?", answer_id)
        return schema.read_answer(row)

    def failed_answers(self, result: PastResult) -> Iterator[Answer]:
        """Yield the answers of the result's trials that did not pass, the typical one first."""
        numbers = list(result.run.parts.values())
        sql = f"""SELECT answer FROM trials WHERE run IN ({placeholders(numbers)}) AND case_id = ?
            AND purpose = 'case' AND status IS NOT 'pass' ORDER BY answer != ?, position"""
        found = self.store.connection.rows(sql, *numbers, result.case_id, result.answer_id)
        return (self.answer(answer_id) for (answer_id,) in found)

    def _results(self, runs: Sequence[PastRun], *only: str) -> Iterator[PastResult]:
        """Yield every case's result, or only the given case's. A review overrides the grade."""
        by_number = {number: run for run in runs for number in run.parts.values()}
        sql = f"""
            SELECT t.run, t.case_id, passes, errors, t.trials, reviews.passed,
                   coalesce(reviews.reason, trials.reason, ''), answer, stimulus, rules,
                   json_extract(details, '$.turn')
            FROM tallies t CROSS JOIN trials ON trials.run = t.run AND position = typical
            LEFT JOIN reviews ON reviews.run = t.run AND reviews.case_id = t.case_id
            WHERE t.run IN ({placeholders(list(by_number))}) {"AND t.case_id = ?" * len(only)}"""
        found = self.store.connection.rows(sql, *by_number, *only)
        for number, case_id, passes, errors, trials, human, *why in found:
            counts = (passes, errors, trials) if human is None else (human, 0, 1)
            status, tally = case_status(*counts), Tally(passes, trials)
            yield PastResult(by_number[number], case_id, status, tally, human is not None, *why)


def _read_runs(store: Store, suite: str, since: str) -> Iterator[PastRun]:
    """Yield the suite's complete runs, newest first, with the shards of each joined."""
    # A `local` run that gives no size is of format 1, which had no `dirty` to say why it is local.
    sql = f"""
        SELECT id, ran_at, git_sha, agent_model, fingerprint, role, pull_request, suspect,
               json_extract(details, '$.dirty') IS 1
                   OR role = 'local' AND json_extract(details, '$.suite_size') IS NULL,
               NOT EXISTS (SELECT 1 FROM tallies WHERE run = number AND errors < trials),
               cases, json_extract(details, '$.suite_size'),
               coalesce(json_extract(details, '$.against'), '[]'),
               number, coalesce(shard, 1), coalesce(shards, 1)
        FROM runs WHERE suite = ? AND (ran_at, number) < (?, ?) AND ran_at >= ? AND cases
        ORDER BY ran_at DESC, number DESC LIMIT {_BATCH}"""
    after = (END_OF_TIME, 0)
    waiting: list[tuple[object, PastRun]] = []
    while page := store.connection.rows(sql, suite, *after, since):
        after = page[-1][1], page[-1][-3]
        for *fields, against, number, shard, shards in page:
            part = convert([*fields, json.decode(against), {shard: number}], PastRun, strict=False)
            _add_shard(waiting, (part.git_sha, part.role, part.pull_request, shards), part)
        # The last runs read are held back, since the next batch may have more of their shards.
        yield from (run for _, run in waiting[:-_BATCH])
        del waiting[:-_BATCH]
    yield from (run for _, run in waiting)


def _add_shard(waiting: list[tuple[object, PastRun]], key: object, part: PastRun) -> None:
    """Join `part` to the latest run with the same key that lacks its shard, or start a new run."""
    whole = next((run for other, run in reversed(waiting) if other == key), None)
    if whole is None or whole.parts.keys() & part.parts.keys():
        waiting.append((key, part))
        return
    whole.parts |= part.parts
    whole.cases += part.cases
    whole.suspect |= part.suspect
    whole.all_errors &= part.all_errors
    whole.agent_model = whole.agent_model or part.agent_model
