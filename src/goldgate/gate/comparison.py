"""The check of one suite: is head worse than the base?

`compare` is steps 2 to 4 of docs/verdict.md. The first is in `plan.py`.
"""

import statistics
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from goldgate.evidence.rule import Ruling
from goldgate.gate.causes import find_causes
from goldgate.gate.conclusion import Decision, case_results, cut_short, remarks_on
from goldgate.gate.crashes import look_into_crashes
from goldgate.gate.excuses import WAITS, Excuses
from goldgate.gate.replay import REPLAYS, Replayed, decide_by_replay, spot_check
from goldgate.gate.request_changes import request_changes, why_not_replayed, with_tool_results
from goldgate.gate.results import CaseResult, Remarks, SuiteResult
from goldgate.gate.sides import Sides
from goldgate.gate.subjects import Subjects, select_subjects
from goldgate.llm.ledger import billed_for
from goldgate.records.errors import BudgetSpent, NoKey, Quoting, ServiceDown
from goldgate.records.report import Problem, stopped_by
from goldgate.sampling.grader import Subject
from goldgate.sampling.rounds import settle
from goldgate.sampling.scores import Scores
from goldgate.suite.shards import missing_parts
from goldgate.together import together

_DEARER = 2  # times what the base's trials cost, to leave room for a longer prompt and the judge
_NO_KEY = (
    "This job has no key for the model, so replay decided alone. That cannot show a fault which "
    "only the live model brings out, such as a wrong key or too short a time-out."
)


async def compare(sides: Sides, left_out: Sequence[str]) -> SuiteResult:
    """Return the outcome of each case, and all else that the report says of the suite.

    `left_out` are the edited files that are not known to change any agent.
    """
    base, head, job = sides.base, sides.head, sides.session.job
    subjects, excuses = select_subjects(sides), Excuses(sides)
    scores = _scores(sides, subjects)
    notes = list(subjects.notes)
    if job.shard and not job.part and (lost := missing_parts(head.earlier, job.shard.count)):
        problem = Problem("shards missing", Quoting(", ".join(lost)))
        return cut_short(sides, subjects, scores, notes, [problem])

    try:
        # 1. Grade the base's stored answers by today's rules.
        head.keep_regrades(await base.load_baseline(subjects.on_both_sides))

        # 2. Ask head, replaying the model's recorded replies wherever a request is the same.
        unpaired = _unpaired(sides, subjects)
        await _ask_first_trials(sides, subjects.compared, unpaired)

        # 3. A case that only replays, and does no worse, is decided. A few run live to check that.
        replayed = await decide_by_replay(sides, subjects)
        replayed = await spot_check(sides, subjects.compared, replayed)
        if head.lacks_key and replayed:
            notes.append(_NO_KEY)

        # 4. Run the other cases on both sides until luck is ruled out, and likewise the scores.
        trials, budget_notes = _affordable_trials(sides, [*subjects.not_in(replayed), *unpaired])
        notes += budget_notes
        decision = await _decide(sides, subjects, replayed, trials, scores, excuses)
    except (ServiceDown, BudgetSpent) as error:
        result = cut_short(sides, subjects, scores, notes, stopped_by(error))
        unreplayed = await why_not_replayed(sides, subjects) if isinstance(error, NoKey) else {}
        return replace(result, unreplayed=unreplayed)
    doubt = _finish_runs(sides, decision, excuses)

    try:
        # 5. Give the new cases their other trials, and see whether retries have hidden crashes.
        await head.draw_up_to(dict.fromkeys(unpaired, trials))
        further = Remarks() if job.part else await look_into_crashes(sides, subjects.compared)
    except (ServiceDown, BudgetSpent) as error:  # what has been decided still stands
        further = Remarks(problems=stopped_by(error))

    # 6. For each regression, find what the model now sees and the line that caused it.
    cases, base_versions = case_results(sides, subjects, decision)
    if not job.part:
        cases = await _with_explanations(sides, subjects, cases, left_out)
    score_changes = scores.changes(sides.name)
    is_explained = job.part or any(each.request_change for each in cases)
    unreplayed = {} if is_explained else await why_not_replayed(sides, subjects, score_changes)

    remarks = remarks_on(sides, subjects, decision, scores, cases, base_versions, doubt)
    return SuiteResult(
        sides.name,
        cases,
        Remarks(notes=[*notes, *decision.notes]) + remarks + further,
        base_versions,
        model=head.model,
        listed_before=sides.earlier_checks.listed,
        confirmed=len(head.spot_checks),
        unreplayed=unreplayed,
        scores=score_changes,
    )


def _scores(sides: Sides, subjects: Subjects) -> Scores:
    """Return the scores of the chosen cases that both sides have."""
    suite = sides.suite
    shared = {id_: each for id_, each in subjects.of_head.items() if each in subjects.shared}
    of_head, of_base = (
        {id_: each for id_, each in versions.items() if suite.compares and suite.is_chosen(id_)}
        for versions in (shared, {**shared, **subjects.base_versions})
    )
    return Scores(of_base, of_head, subjects.compared, sides.base, sides.head, sides.gate)


def _unpaired(sides: Sides, subjects: Subjects) -> list[Subject]:
    """Return the selected cases that head must answer though there is nothing to compare them with.

    If only a case's expectation was edited, the stored answers are graded: the agent is the same.
    """
    compared = set(subjects.compared)
    selected = (subject for subject in subjects.selected if subject not in compared)
    return [each for each in selected if sides.fresh or not sides.base.stored.get(each)]


async def _ask_first_trials(
    sides: Sides, compared: Sequence[Subject], unpaired: Sequence[Subject]
) -> None:
    """Draw at least one trial of each case on head, and one on the base where none is stored."""
    base, head, subjects = sides.base, sides.head, [*compared, *unpaired]
    unstored = [subject for subject in compared if not base.stored.get(subject)]
    with sides.session.ledger.needing(head.unpaid(subjects, 1)):
        await base.ask_before_setup(unstored)
        unasked = [subject for subject in unstored if base.can_run and not base.all_trials(subject)]
        on_head = head.draw_up_to(_first_round(sides, subjects))
        await together([on_head, base.draw(dict.fromkeys(unasked, 1))])
    base.learn_lapses(unstored)
    head.apply_lapses(unstored)


def _first_round(sides: Sides, subjects: Sequence[Subject]) -> dict[Subject, int]:
    """Return how many trials each case gets first. The slowest leads, as the round waits for it.

    If the budget surely allows, a case's trials go together, and so share a cached prompt.
    None is wasted: each either replays a recording, or shows that they must all be live.
    """
    recorded = {s: [t.answer for t in sides.base.graded_recordings(s)] for s in subjects}
    costs = [billed_for(answer) for own in recorded.values() for answer in own]
    trials = sides.gate.trials
    is_priced = any(costs) and not sides.suite.has_change("model")
    fits = is_priced and sides.session.ledger.can_afford(
        sides.head.unpaid(subjects, trials), each=_DEARER * statistics.fmean(costs)
    )
    most = min(trials, REPLAYS) if fits else 1
    by_time = sorted(subjects, key=lambda s: -max((a.seconds for a in recorded[s]), default=0))
    return {subject: min(most, len(recorded[subject]) or 1) for subject in by_time}


def _affordable_trials(sides: Sides, subjects: Sequence[Subject]) -> tuple[int, list[str]]:
    """Return the trials that each case gets, and a note if the budget has cut them to one."""
    trials = sides.gate.trials
    if sides.session.ledger.can_afford(sides.head.unpaid(subjects, trials)):
        return trials, []
    note = (
        f"The budget does not cover {trials} trials of each case, so each got one, and a case "
        "that fails only at times may be missed. Raise `max_cost_usd` or `max_agent_calls`."
    )
    return 1, [note]


async def _decide(
    sides: Sides,
    subjects: Subjects,
    replayed: Mapping[Subject, Replayed],
    trials: int,
    scores: Scores,
    excuses: Excuses,
) -> Decision:
    """Draw trials until the rule for cases and the rule for scores are both content.

    They take turns, since the trials that are drawn for a score also pass or fail.
    """
    notes = []
    ruling = await _settle_cases(sides, subjects, replayed, trials, excuses)
    while not sides.session.job.part:  # a mean is of the whole suite, which the merging job sees
        try:
            asked = await scores.settle(excuses.find)
        except (BudgetSpent, ServiceDown) as error:
            if not ruling.is_red:
                raise
            notes.append(error.message.after("A score or measure was left in doubt: "))
            break
        if not asked:
            break
        replayed = {subject: each for subject, each in replayed.items() if subject not in asked}
        ruling = await _settle_cases(sides, subjects, replayed, trials, excuses)
    waiting = dict.fromkeys(scores.ruling.waiting, WAITS)
    ruling = replace(ruling, undecided=waiting | ruling.undecided)
    return Decision(ruling, replayed, excuses.why_waiting(), notes)


async def _settle_cases(
    sides: Sides,
    subjects: Subjects,
    replayed: Collection[Subject],
    trials: int,
    excuses: Excuses,
) -> Ruling[Subject]:
    """Return the evidence rule's ruling on the cases that replay has not decided."""
    base, head, weighed = sides.base, sides.head, subjects.not_in(replayed)
    while True:
        ruling = await settle(
            weighed,
            base,
            head,
            trials=trials,
            watched=subjects.watched,
            named=subjects.regressed_before,
            find_excuse=excuses.find,
        )
        if not base.drop_outage({subject: head.trials[subject] for subject in weighed}):
            return ruling


def _finish_runs(sides: Sides, decision: Decision, excuses: Excuses) -> Problem | None:
    """Note the decision in both sides' runs. Return why it cannot be trusted, if it cannot."""
    base, head, ruling = sides.base, sides.head, decision.ruling
    outcomes = ruling.outcomes | {s: each.outcome for s, each in decision.replayed.items()}
    undecided = (subject for subject in ruling.undecided if outcomes[subject] != "errored")
    head.finish(
        regressed=_ids(subject for subject in outcomes if outcomes[subject] == "regressed"),
        drifted=_ids(ruling.excused),
        unsure=_ids([*ruling.may_be_worse, *undecided]),
    )
    base.finish()
    if sides.session.job.part or not sides.suite.compares:
        return None

    waiting = _ids(subject for subject, why in ruling.undecided.items() if why == WAITS)
    # Where head passes every trial, nothing can have got worse, however the base did.
    head_passes = all(trial.passed for own in head.trials.values() for trial in own)
    doubt = None if head_passes else base.why_useless()
    if excuses.base_may_have_spoiled_setup():
        waiting, why = _ids(outcomes), decision.why_waiting
        doubt = Problem("base set up first" if why == WAITS else why, cases=tuple(waiting))
    if waiting or doubt:  # these answers may be an outage's, so the next check must ask anew
        head.distrust_answers(waiting)
        base.live.distrust_answers(waiting)
    return doubt


async def _with_explanations(
    sides: Sides, subjects: Subjects, cases: list[CaseResult], left_out: Sequence[str]
) -> list[CaseResult]:
    """Return the cases, each regressed one with its cause and its first changed request."""
    regressed = [subjects.of_head[each.case.id] for each in cases if each.outcome == "regressed"]
    if not regressed:
        return cases
    differences, base_replays = await request_changes(sides, regressed)
    causes = await find_causes(sides, regressed, left_out)
    return [
        replace(
            each,
            base=with_tool_results(each.base, base_replays),
            head=with_tool_results(each.head, base_replays),
            cause=causes.get(each.case.id),
            request_change=differences.get(each.case.id),
        )
        if each.outcome == "regressed"
        else each
        for each in cases
    ]


def _ids(subjects: Iterable[Subject]) -> list[str]:
    return [subject.case.id for subject in subjects]
