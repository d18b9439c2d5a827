"""Equal answers share one verdict of the judge, which is then only one piece of evidence."""

from collections.abc import Iterable, Sequence

from goldgate.records.trials import Status, Trial


def repeated_verdicts(trials: Sequence[Trial], status: Status, seen: Iterable[Trial]) -> list[int]:
    """The places of the trials with this status whose verdict an earlier one has, or one `seen`."""
    keys, found = {each.key for trial in seen for each in trial.judgements}, []
    for index, trial in enumerate(trials):
        own = {each.key for each in trial.judgements}
        if own & keys and trial.grade and trial.grade.status == status and trial.answer.whole:
            found.append(index)
        keys |= own
    return found
