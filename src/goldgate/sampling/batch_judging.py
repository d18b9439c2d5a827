"""Having the judge grade a round's answers through the Batch API, ahead of their grading."""

from collections.abc import Callable, Iterable

from goldgate.records.trials import Run, Trial
from goldgate.sampling.grader import Subject, is_graded_for
from goldgate.sampling.session import Session


async def judge_in_batch(
    session: Session, run: Run, trials: Iterable[tuple[Subject, Trial]], seal: Callable[[], object]
) -> None:
    """Fills the judge's cache. `seal` brings the run up to date, so that it can be saved."""
    grader = session.grader
    items = [
        (subject.case.stimulus, subject.case.expectation, trial.answer)
        for subject, trial in trials
        if not is_graded_for(subject, trial)
        and not await grader.without_judge(subject, trial.answer)
    ]

    def submitted(batch_id: str) -> None:
        # Saved at once, since the wait may outlast this process.
        run.batches.append(batch_id)
        seal()
        session.saver.save([run])

    if items:
        session.meter.tick(label="waiting for the judge's batch")
        async with session.workplaces.standing_aside():
            await grader.judge.prefetch(items, list(run.batches), submitted)
