"""A change that makes the agent crash at times. Retries would hide it from the evidence rule."""

from itertools import cycle, islice

from goldgate.agents.runner import Runner
from goldgate.evidence.statistics import luck
from goldgate.gate.comparison import Comparison
from goldgate.records.tally import Tally
from goldgate.together import together

# Head is looked into once this many of its trials, and this share of them, have crashed.
LEAST_CRASHES, LEAST_SHARE = 4, 0.1
# Fresh calls to each side, at the same time so that an outage hits both; and the luck that blocks.
CALLS, BAR = 48, 0.001


async def crashes_more(sides: Comparison) -> str | None:
    subjects, base, head = sides.weighed(), sides.base.runner, sides.head.runner
    # Earlier runs count too, since a re-run is given only their good answers.
    seen = [trial for run in [sides.head.snapshot(), *sides.earlier] for trial in run.trials]
    answered = {trial.case_id for trial in seen if not trial.answer.error} & subjects.keys()
    answers = {trial.answer.id: trial.answer for trial in seen if trial.case_id in answered}
    crashes = [answer.error for answer in answers.values() if answer.error]
    if len(crashes) < max(LEAST_CRASHES, LEAST_SHARE * len(answers)):
        return None
    failed = {base: 0, head: 0}

    async def ask(runner: Runner, name: str) -> None:
        answer = await runner.ask(subjects[name].case.stimulus)
        failed[runner] += answer.error is not None

    names = islice(cycle(sorted(answered)), CALLS)
    await together(ask(runner, name) for name in names for runner in failed)
    if luck([(Tally(CALLS - failed[base], CALLS), Tally(CALLS - failed[head], CALLS))]) > BAR:
        return None
    return (
        f"The agent now crashes on {failed[head]} of {CALLS} calls, and the base on "
        f"{failed[base]}: {crashes[0]}"
    )
