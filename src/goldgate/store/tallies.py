"""How each case of a run did."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from goldgate.records.tally import Tally
from goldgate.records.trials import Status, Trial

BASE_VERSION = "\0"  # starts the case id of a trial held to the base's version of an edited case


class CaseTally(NamedTuple):
    case_id: str
    passes: int
    errors: int
    trials: int
    typical: int  # the position of a trial that shows why the case stands as it does


def case_status(passes: int, errors: int, trials: int) -> Status:
    """`error` where the trials that could not be graded might have made it a pass."""
    if 2 * passes > trials:
        return "pass"
    return "error" if 2 * (passes + errors) > trials else "fail"


def case_tallies(trials: Sequence[Trial]) -> list[CaseTally]:
    statuses = [trial.grade.status if trial.grade else "error" for trial in trials]
    positions = defaultdict(list)
    for position, trial in enumerate(trials):
        if not trial.case_id.startswith(BASE_VERSION):
            positions[trial.case_id].append(position)
    tallies = []
    for case_id, own in positions.items():
        seen = [statuses[position] for position in own]
        counts = seen.count("pass"), seen.count("error"), len(seen)
        tallies.append(CaseTally(case_id, *counts, own[seen.index(case_status(*counts))]))
    return tallies


def pass_rate(tallies: Sequence[CaseTally]) -> Tally:
    return Tally(sum(2 * case.passes > case.trials for case in tallies), len(tallies))
