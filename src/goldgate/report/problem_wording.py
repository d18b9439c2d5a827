"""Problems as sentences. As everywhere in a report, backticks mark names."""

from collections.abc import Sequence
from typing import get_args

from goldgate.records.report import Code, Problem, Remedy, Undecided

IDS_NAMED = 5
_BASE_FAILS = "the base does as badly, but "

# In each, {detail} is the problem's own, and {aside} the same in brackets.
_SENTENCES: dict[Code, str] = {
    "broad drop": "The suite `{suite}` as a whole passes less often than {before}. Neither chance "
    "nor any case named here explains the drop.",
    "crashes more": "The agent now crashes on {head} of {calls} calls, and the base on {base}: "
    "{detail}",
    "under floor": "The pass rate fell from {base} to {head}, under `min_pass_rate` ({floor}).",
    "under threshold": "The pass rate is under the threshold of {threshold}.",
    "judge disagrees": "{detail}",
    "ungraded": "{detail}",
    "no baseline": "there is no baseline (stored results of the base) to compare with{aside}",
    "thin baseline": "too few trials of the base are stored to rule out bad luck{aside}",
    "base ungraded": "the base's answers could not be graded{aside}",
    "head ungraded": "this change's answers could not be graded{aside}",
    "ungraded more": "many more of this change's answers than of the base's could not be graded"
    "{aside}",
    "too few graded": "the result looks worse, but too few trials could be graded{aside}",
    "crashes on a weak case": "the agent crashes now, but seldom passed on the base either{aside}",
    "mostly crashes": "the agent crashes on nearly every case{aside}",
    "waits for the base": _BASE_FAILS + "this change may have reached it, as through a database, "
    "a build or an earlier step{aside}",
    "base set up first": "with no baseline, the base's `setup` ran first, so this change's may "
    "have left a shared service as it was, as with an edited migration",
    "base run settled nothing": _BASE_FAILS + "a run of the base branch did not show why{aside}. "
    "If that branch has moved on, merge it into this one; if it looked like an outage, re-run",
    "base without secrets": _BASE_FAILS + "perhaps only because this job has no secrets",
    "stopped": "{detail}",
    "no cases": "there is no case to run{aside}",
    "nothing evaluated": "no case could be evaluated",
    "useless base": "nothing passes on the base{aside}, so there is no telling whether this "
    "change breaks anything",
    "crashes at first": "nearly every case crashed at its first attempt and never again{aside}. "
    "If that attempt leaves state behind, mend the crash; if a service was starting, re-run",
    "no key": "{detail}",
    "no secrets": "This job has no secrets, so it cannot ask a model anything new. "
    "To evaluate with them, a maintainer reads the code and comments `/goldgate run {sha}`.",
    "stale build": "the agent ran from `{built}`, which seems not to have been built again since "
    "`{source}` changed",
    "not measured": "`max_growth` limits `{measure}`, which is no longer known in `{suite}`. For a "
    "model with no list price, add it to `[prices]` on the base branch",
    "shards missing": "no results from shard {detail}",
    "shard not stored": "this shard's results were not stored, so they cannot be merged",
    "baseline not stored": "the baseline did not reach origin",
}
_REMEDIES: dict[Remedy, str] = {
    "re-run": "re-run the job",
    "re-run shards": "re-run those jobs",
    "add a case": "add one, or complete a draft",
    "record a baseline": "let the workflow run on a push to the base branch, or run "
    "`goldgate run --baseline` on the base",
    "record more": "record more with `goldgate run --baseline` on the base, or give the agent a "
    "`start` command",
    "mend the agent": "fix it, or give it the keys and services that it needs",
    "mend the base": "fix the base, or its `setup`",
    "run the base branch": "a run of the base branch will tell. Run `goldgate run --baseline` on "
    "it, with services that this change has not touched, and check again",
    "run with secrets": "a maintainer can comment `/goldgate run SHA`",
    "build it": "build it again, best in `setup`; if the changed file is not one of its sources, "
    "list that file in `ignore`",
}


def sentence(problem: Problem) -> str:
    place = problem.place
    return f"{place.path}:{place.line}: {unplaced(problem)}" if place else unplaced(problem)


def unplaced(problem: Problem) -> str:
    """For where the place is shown by other means."""
    aside = f" ({problem.detail})" if problem.detail else ""
    words = _SENTENCES[problem.code].format(
        detail=problem.detail, aside=aside, **dict(problem.facts)
    )
    if problem.code in get_args(Undecided):
        words = f"{named(problem.cases)} could not be decided: {words or 'other errors'}"
    advice = problem.advice or (_REMEDIES[problem.remedy] if problem.remedy else "")
    return f"{words}; {advice}" if advice else words


def named(names: Sequence[str]) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:IDS_NAMED])
    return shown if len(names) <= IDS_NAMED else f"{shown} and {len(names) - IDS_NAMED} more"
