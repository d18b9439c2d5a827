"""How each case of a run did."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from goldgate.records.tally import Tally
from goldgate.records.trials import Status, Trial


class CaseTally(NamedTuple):
    case_id: str
    passes: int
    errors: int
    trials: int
    typical: int  # the position of a trial that shows why the case stands as it does


def case_status(passes: int, errors: int, trials: int) -> Status:
    """`error` where the trials that could not be graded might have made it a pass."""
    if Tally(passes, trials).most_passed:
        return "pass"
    return "error" if Tally(passes + errors, trials).most_passed else "fail"


def case_tallies(trials: Sequence[Trial]) -> list[CaseTally]:
    statuses = [trial.grade.status if trial.grade else "error" for trial in trials]
    positions = defaultdict(list)
    for position, trial in enumerate(trials):
        if trial.purpose == "case":
            positions[trial.case_id].append(position)
    tallies = []
    for case_id, own in positions.items():
        seen = [statuses[position] for position in own]
        counts = seen.count("pass"), seen.count("error"), len(seen)
        tallies.append(CaseTally(case_id, *counts, own[seen.index(case_status(*counts))]))
    return tallies


def pass_rate(tallies: Sequence[CaseTally]) -> Tally:
    return Tally.of(Tally(case.passes, case.trials).most_passed for case in tallies)
