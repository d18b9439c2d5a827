"""The second stage: asking the agents about each suite of a plan."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from goldgate.changes.diff import tool_changes
from goldgate.config.settings import JudgeSettings
from goldgate.gate.case_results import case_results
from goldgate.gate.causes import causes
from goldgate.gate.comparison import Comparison
from goldgate.gate.crashes import look_into_crashes
from goldgate.gate.plan import Plan, SuitePlan
from goldgate.gate.request_changes import request_changes, why_not_replayed, with_tool_results
from goldgate.gate.results import Remarks, SuiteResult
from goldgate.gate.staleness import stale_build
from goldgate.judge.ladder import self_judging_note
from goldgate.llm import names
from goldgate.records.errors import BudgetSpent, NoKey, Quoting, ServiceDown
from goldgate.records.report import Problem, stopped_by
from goldgate.records.trials import Tools
from goldgate.sampling.job import Job, Totals
from goldgate.sampling.session import Session
from goldgate.sampling.stored_runs import Results
from goldgate.suite.shards import missing_parts

_CRITICAL_WEIGHT = 4  # a full look takes about as many calls as the budget allows for four cases


def evaluate(
    job: Job, results: Results, plan: Plan, fresh: bool
) -> tuple[list[SuiteResult], list[Remarks], Totals]:
    """An untouched suite goes through it too: its cases carry their base results into the rates."""
    size = sum(max(len(suite.cases), len(suite.base_cases)) for suite in plan.suites)
    size += _CRITICAL_WEIGHT * sum(case.critical for suite in plan.suites for case in suite.cases)
    withholds = not plan.head.settings.store.publish_answers
    session = Session(job, plan.rules, results, size, withholds=withholds)
    works: list[Callable[[], Awaitable[SuiteResult | Remarks]]] = [
        session.in_turn(each.head.suite.agent, partial(_suite, session, each, plan.left_out, fresh))
        for each in plan.chosen_suites
    ]
    if plan.calibrates and not job.part:
        works.append(partial(_calibrate, session, plan))
    values, totals = session.carry_out(works)
    others = [value for value in values if isinstance(value, Remarks)]
    if job.part and not totals.published:
        others.append(Remarks(problems=[Problem("shard not stored")]))
    return [value for value in values if isinstance(value, SuiteResult)], others, totals


async def _suite(
    session: Session, planned: SuitePlan, left_out: Sequence[str], fresh: bool
) -> SuiteResult:
    job, name = session.job, planned.head.name
    suite, tools, base_tools = await _with_servers(session, planned)
    news = suite.changes[len(planned.changes) :]
    if suite.changes and not suite.base_cases and not suite.cases:
        return SuiteResult(
            name, [], Remarks(problems=[Problem("no cases", Quoting(f"in `{name}`"))])
        )
    sides = Comparison(session, suite, tools, base_tools, fresh)
    if job.shard and not job.part and (lost := missing_parts(sides.head.earlier, job.shard.count)):
        return _cut_short(sides, [Problem("shards missing", Quoting(", ".join(lost)))])
    try:
        ruling = await sides.carry_out()
        void = sides.conclude(ruling)
        crashes = Remarks() if job.part else await look_into_crashes(sides)
    except (ServiceDown, BudgetSpent) as error:
        unreplayed = await why_not_replayed(sides) if isinstance(error, NoKey) else {}
        return replace(_cut_short(sides, stopped_by(error)), changes=news, unreplayed=unreplayed)

    own, held = case_results(sides, ruling)
    regressed = [each.case.id for each in own if each.outcome == "regressed"]
    if regressed and not job.part:
        subjects = [sides.subjects[case_id] for case_id in regressed]
        sent, rebuilt = await request_changes(sides, subjects)
        found = await causes(sides, subjects, left_out)
        own = [
            replace(
                each,
                base=with_tool_results(each.base, rebuilt),
                head=with_tool_results(each.head, rebuilt),
                cause=found.get(each.case.id),
                request_change=sent.get(each.case.id),
            )
            if each.outcome == "regressed"
            else each
            for each in own
        ]

    # When most cases are named, that the whole has dropped is no further news.
    has_dropped = ruling.broad_drop and 2 * len(regressed) < len(ruling.outcomes)
    blockers = [Problem.of("broad drop", suite=name, before="on the base")] * has_dropped
    is_explained = any(each.undecided for each in (*own, *held.values()))
    notes = [*sides.notes, *sides.base.outside_changes()]
    judged = any(case.expectation.is_judged for case in suite.cases)
    note = self_judging_note(session.rules.settings.judge, sides.head.model)
    # A run reminds of this once. A check does only where it may be this change's doing.
    if judged and note and (not suite.base or any(c.kind == "model" for c in suite.changes)):
        notes.append(note)
    problems = [void] if void and (void.cases or not is_explained) else []
    if suite.base and suite.changes:
        changed = {change.path for change in suite.changes}
        problems += stale_build(job.repo.root, sides.head.surface(), changed, suite.base.footprint)
    if not is_explained and (ungraded := sides.ungraded_more()):
        problems.append(ungraded)
    if not is_explained and (ids := sides.scores.without_base()):
        problems.append(Problem("no baseline", cases=tuple(ids)))
    for measure, is_on_base in sides.scores.unmeasured():
        if is_on_base:
            problems.append(Problem.of("not measured", suite=name, measure=measure))
        else:
            notes.append(
                f"`max_growth` did not apply to `{measure}` in `{name}`, as it is unknown."
            )
    remarks = Remarks(
        [*blockers, *crashes.blockers], [*problems, *crashes.problems], notes, sides.unseen_calls
    )
    result = SuiteResult(name, own, remarks, held, news, sides.head.model)
    is_told = job.part or any(each.request_change for each in own)
    scores = sides.scores.changes(name)
    unreplayed = {} if is_told else await why_not_replayed(sides, scores)
    result = replace(result, listed_before=sides.listed_before, scores=scores)
    return replace(result, confirmed=len(sides.confirmed), unreplayed=unreplayed)


def _cut_short(sides: Comparison, problems: list[Problem]) -> SuiteResult:
    own, _ = case_results(sides, None)
    name, remarks = sides.suite.head.name, Remarks((), problems, sides.notes, sides.unseen_calls)
    return SuiteResult(name, own, remarks, scores=sides.scores.changes(name))


async def _with_servers(session: Session, suite: SuitePlan) -> tuple[SuitePlan, Tools, Tools]:
    """The plan with the changes that its MCP servers show, and head's tools and the base's."""
    tools = await session.tools_of(suite.head) if suite.may_differ else {}
    if suite.base is None or not suite.may_differ:
        return suite, tools, {}
    base_tools = await session.tools_of(suite.base)
    known = {change.name for change in suite.changes if change.kind == "tool"}
    listed = tool_changes(base_tools, tools, suite.head.settings.path)
    changes = [*suite.changes, *(change for change in listed if change.name not in known)]
    return replace(suite, changes=changes), tools, base_tools


def _services(judge: JudgeSettings) -> set[object]:
    """Where its own keys go, which a pull request must not be able to choose."""
    return {(names.split(model)[0], own) for model, own in judge.connections.items()}


async def _calibrate(session: Session, plan: Plan) -> Remarks:
    """A new judge must agree with the labels, as the base has them, before it takes over."""
    from goldgate.judge.calibration import calibrate
    from goldgate.judge.labels import parse_labels

    for revision in (plan.base, plan.head):
        path = revision.settings.judge.labels
        if data := revision.tree.read(path):
            break
    else:
        return Remarks(
            notes=[f"The judge changed, and there is no `{path}` to measure it against."]
        )
    if not _services(plan.head.settings.judge) <= _services(plan.rules.settings.judge):
        return Remarks(
            notes=[
                "The judge has a new server or key, which is not used until the change is merged. "
                "Measure it with `goldgate judge calibrate`."
            ]
        )
    least = plan.base.settings.judge.min_agreement
    result = await calibrate(session.judge_of(plan.head), parse_labels(data, path), least)
    if not result.evaluated:
        return Remarks(problems=stopped_by(result.summary))
    if result.passed:
        return Remarks(notes=[result.summary])
    return Remarks(blockers=[Problem("judge disagrees", Quoting(result.summary))])
