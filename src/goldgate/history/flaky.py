"""Cases that both passed and failed while the agent and the case stayed the same."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from goldgate.history.queries import PastRun
from goldgate.records.tally import Tally
from goldgate.store.connection import marks
from goldgate.store.database import Store


def flakiest(store: Store, among: Sequence[PastRun]) -> dict[str, Tally]:
    """Each such case's trials, the most erratic first."""
    numbers = [number for run in among if not run.suspect for number in run.parts.values()]
    chosen = f"run IN ({marks(numbers)}) AND purpose = 'case'"
    sql = f"""
        SELECT case_id, fingerprint, stimulus, rules, answer, run, status = 'pass'
        FROM trials CROSS JOIN runs ON run = number WHERE {chosen} AND status != 'error'
        AND case_id IN (SELECT case_id FROM trials WHERE {chosen} AND status = 'fail')
        ORDER BY ran_at, position"""
    series: dict[tuple[str, ...], dict[str, tuple[int, int]]] = defaultdict(dict)
    for *same, answer_id, run, passed in store.connection.rows(sql, *numbers, *numbers):
        series[tuple(same)].setdefault(answer_id, (run, passed))  # a reused answer counts once
    seen: dict[str, list[bool]] = defaultdict(list)
    for (case_id, *_), trials in series.items():
        if _wavers(list(trials.values())):
            seen[case_id] += [bool(passed) for _, passed in trials.values()]
    return dict(sorted(((id_, Tally.of(own)) for id_, own in seen.items()), key=_steadiness))


def _wavers(trials: Sequence[tuple[int, int]]) -> bool:
    """A single turn between two runs is drift, or a repair, and not flakiness."""
    turns = [run == later for (run, one), (later, other) in pairwise(trials) if one != other]
    return len(turns) > 1 or any(turns)


def _steadiness(case: tuple[str, Tally]) -> tuple[float, int, str]:
    case_id, tally = case
    return max(tally.passed, tally.trials - tally.passed) / tally.trials, -tally.trials, case_id
