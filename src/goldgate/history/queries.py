"""Past runs as people read them: the shards of one invocation are a single entry."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from msgspec import Struct, convert

from goldgate.records.answers import Answer
from goldgate.records.tally import Tally
from goldgate.records.trials import Role, Status
from goldgate.store import rows
from goldgate.store.connection import marks
from goldgate.store.database import Store
from goldgate.store.tallies import case_status

SHOWN: tuple[Role, ...] = ("baseline", "local", "head")  # a gate's base side repeats a baseline
_PAGE = 64


class Entry(Struct, array_like=True):
    run_id: str
    ran_at: str
    git_sha: str
    agent_model: str | None
    fingerprint: str
    role: Role
    pull_request: int | None
    suspect: bool
    passed: int
    cases: int
    parts: dict[int, int]  # each shard's `runs.number`

    @property
    def rate(self) -> Tally:
        return Tally(self.passed, self.cases)


class Result(NamedTuple):
    """One case in one entry."""

    entry: Entry
    status: Status
    tally: Tally
    reason: str
    answer_id: str


class Flaky(NamedTuple):
    case_id: str
    tally: Tally


def suites(store: Store) -> list[str]:
    sql = f"SELECT DISTINCT suite FROM runs WHERE cases AND role IN ({marks(SHOWN)}) ORDER BY 1"
    return [suite for (suite,) in store.connection.rows(sql, *SHOWN)]


def entries(
    store: Store, suite: str, roles: Sequence[Role], pull_request: int | None = None
) -> Iterator[Entry]:
    """Complete runs, newest first and lazily; with `pull_request`, only that one's."""
    sql = f"""
        SELECT id, ran_at, git_sha, agent_model, fingerprint, role, pull_request, suspect,
               passed, cases, number, coalesce(shard, 1), coalesce(shards, 1)
        FROM runs WHERE suite = ? AND (ran_at, number) < (?, ?) AND cases
        AND role IN ({marks(roles)}) AND (? OR pull_request = ?)
        ORDER BY ran_at DESC, number DESC LIMIT {_PAGE}"""
    only, after = (*roles, pull_request is None, pull_request), ("~", 0)
    waiting: list[tuple[object, Entry]] = []
    while page := store.connection.rows(sql, suite, *after, *only):
        after = page[-1][1], page[-1][-3]
        for *fields, number, shard, shards in page:
            part = convert([*fields, {shard: number}], Entry, strict=False)
            _join(waiting, (part.git_sha, part.role, part.pull_request, shards), part)
        # The newest page's entries wait for the next, which may hold more of their shards.
        yield from (entry for _, entry in waiting[:-_PAGE])
        del waiting[:-_PAGE]
    yield from (entry for _, entry in waiting)


def _join(waiting: list[tuple[object, Entry]], key: object, part: Entry) -> None:
    whole = next((entry for other, entry in reversed(waiting) if other == key), None)
    if whole is None or whole.parts.keys() & part.parts.keys():
        waiting.append((key, part))
        return
    whole.parts |= part.parts
    whole.passed += part.passed
    whole.cases += part.cases
    whole.suspect |= part.suspect
    whole.agent_model = whole.agent_model or part.agent_model


def latest(
    store: Store, suite: str, roles: Sequence[Role], limit: int, pull_request: int | None = None
) -> list[Entry]:
    return list(islice(entries(store, suite, roles, pull_request), limit))


def results(store: Store, entry: Entry, case_id: str | None = None) -> dict[str, Result]:
    """Every case of the entry, or just one. A person's review outranks the grade."""
    numbers, case = list(entry.parts.values()), [] if case_id is None else [case_id]
    sql = f"""
        SELECT t.case_id, passes, errors, t.trials, reviews.passed,
               coalesce(reviews.reason, trials.reason, ''), answer
        FROM tallies t CROSS JOIN trials ON trials.run = t.run AND position = typical
        LEFT JOIN reviews ON reviews.run = t.run AND reviews.case_id = t.case_id
        WHERE t.run IN ({marks(numbers)}) {"AND t.case_id = ?" * len(case)}"""
    found = {}
    for id_, passes, errors, trials, human, *why in store.connection.rows(sql, *numbers, *case):
        status = case_status(passes, errors, trials) if human is None else case_status(human, 0, 1)
        found[id_] = Result(entry, status, Tally(passes, trials), *why)
    return found


def results_of(
    store: Store, suite: str, case_id: str, roles: Sequence[Role], pull_request: int | None = None
) -> Iterator[Result]:
    """One case through the runs that hold it, newest first and lazily."""
    for entry in entries(store, suite, roles, pull_request):
        yield from results(store, entry, case_id).values()


def answer(store: Store, result: Result) -> Answer:
    sql = "SELECT * FROM answers WHERE id = ?"
    with store.connection.reading() as db:
        return rows.read_answer(db.execute(sql, (result.answer_id,)).fetchone())


def flakiest(store: Store, among: Sequence[Entry]) -> list[Flaky]:
    """Cases that both passed and failed with the same agent and rules, most erratic first."""
    numbers = [number for entry in among if not entry.suspect for number in entry.parts.values()]
    chosen = f"run IN ({marks(numbers)}) AND purpose = 'case'"
    sql = f"""
        SELECT case_id, fingerprint, stimulus, rules, answer, run, status = 'pass'
        FROM trials CROSS JOIN runs ON run = number WHERE {chosen} AND status != 'error'
        AND case_id IN (SELECT case_id FROM trials WHERE {chosen} AND status = 'fail')
        ORDER BY ran_at, position"""
    series: dict[tuple[str, ...], dict[str, tuple[int, int]]] = defaultdict(dict)
    for *same, answer_id, run, passed in store.connection.rows(sql, *numbers, *numbers):
        series[tuple(same)].setdefault(answer_id, (run, passed))  # a reused answer counts once
    seen: dict[str, list[int]] = defaultdict(list)
    for (case_id, *_), trials in series.items():
        if _wavers(list(trials.values())):
            seen[case_id] += [passed for _, passed in trials.values()]
    flaky = [Flaky(case_id, Tally(sum(own), len(own))) for case_id, own in seen.items()]
    return sorted(flaky, key=_steadiness)


def _wavers(trials: Sequence[tuple[int, int]]) -> bool:
    """A single turn between two runs is drift, or a repair, and not flakiness."""
    turns = [run == later for (run, one), (later, other) in pairwise(trials) if one != other]
    return len(turns) > 1 or any(turns)


def _steadiness(case: Flaky) -> tuple[float, int, str]:
    passed, trials = case.tally.passed, case.tally.trials
    return max(passed, trials - passed) / trials, -trials, case.case_id
