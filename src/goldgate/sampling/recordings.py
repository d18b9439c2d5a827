"""Earlier answers, whose model calls a new trial may replay, and what a replay came to."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from goldgate.records.answers import Answer
from goldgate.records.cases import Case
from goldgate.records.trials import Run, Trial
from goldgate.sampling.baseline import StoredTrials

Source = Callable[[Case], Sequence[Trial]]


class Recordings:
    """Trial n is run against trial n of each source, so no reply stands in two samples."""

    def __init__(self, *sources: Source) -> None:
        self._sources = sources

    def of(self, case: Case, index: int) -> list[Answer]:
        found = (trial for source in self._sources for trial in source(case)[index : index + 1])
        return [trial.answer for trial in found if trial.answer.model_calls]


def from_runs(runs: Iterable[Run]) -> list[Source]:
    """Less what was said in an outage or a drift, which a fresh base would not be held to."""
    sound = [run for run in runs if not run.suspect]
    return [StoredTrials(t for t in run.trials if t.case_id not in run.drifted).of for run in sound]


def asks_the_same(answer: Answer, recording: Answer) -> bool:
    """Whether it made the recording's model calls and no others, or crashed among them."""
    calls, recorded = (
        [call for call in each.model_calls or () if call.asker != "start"]
        for each in (answer, recording)
    )
    if not calls or not all(call.replayed for call in calls):
        return False
    if all(call.asker == "user" for call in calls):  # the agent's own calls passed the relay by
        return False
    asked, known = (
        Counter(c.timeless_digest or c.digest for c in side) for side in (calls, recorded)
    )
    return asked <= known if answer.error else asked == known


def is_unchanged(answer: Answer, recording: Answer) -> bool:
    return asks_the_same(answer, recording) and answer.conduct == recording.conduct


def needs_confirming(trial: Trial, recordings: Sequence[Answer]) -> bool:
    """A new failure on a reply that was given at another time may be down to the time."""
    answer = trial.answer
    return (
        not trial.passed
        and any(call.replayed == "timeless" for call in answer.model_calls or ())
        and not any(is_unchanged(answer, recording) for recording in recordings)
    )
