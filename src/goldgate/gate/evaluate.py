"""The second stage of a check: comparing each suite, and testing a changed judge."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from goldgate.changes.diff import tool_changes
from goldgate.config.settings import JudgeSettings
from goldgate.gate.comparison import compare
from goldgate.gate.plan import Plan, SuitePlan
from goldgate.gate.results import Remarks, SuiteResult
from goldgate.gate.sides import open_sides
from goldgate.llm import names
from goldgate.records.errors import Quoting
from goldgate.records.report import Problem, stopped_by
from goldgate.records.trials import Tools
from goldgate.sampling.job import Job, Totals
from goldgate.sampling.session import Session
from goldgate.sampling.stored_runs import StoredRuns

_CRITICAL_WEIGHT = 4  # a full look takes about as many calls as the budget allows for four cases


def evaluate(
    job: Job, stored_runs: StoredRuns, plan: Plan, fresh: bool
) -> tuple[list[SuiteResult], list[Remarks], Totals]:
    """Return each suite's result, the remarks that belong to no suite, and the totals.

    An untouched suite gets a result too, since its cases count in the pass rates as on the base.
    """
    size = sum(max(len(suite.cases), len(suite.base_cases)) for suite in plan.suites)
    size += _CRITICAL_WEIGHT * sum(case.critical for suite in plan.suites for case in suite.cases)
    withholds = not plan.head.settings.store.publish_answers
    session = Session(job, plan.rules, stored_runs, size, withholds_answers=withholds)
    works: list[Callable[[], Awaitable[SuiteResult | Remarks]]] = [
        session.in_turn(each.head.suite.agent, partial(_suite, session, each, plan.left_out, fresh))
        for each in plan.chosen_suites
    ]
    if plan.calibrates and not job.part:
        works.append(partial(_calibrate, session, plan))
    values, totals = session.run_all(works)
    others = [value for value in values if isinstance(value, Remarks)]
    if job.part and not totals.published:
        others.append(Remarks(problems=[Problem("shard not stored")]))
    return [value for value in values if isinstance(value, SuiteResult)], others, totals


async def _suite(
    session: Session, planned: SuitePlan, left_out: Sequence[str], fresh: bool
) -> SuiteResult:
    suite, tools, base_tools = await _with_servers(session, planned)
    if suite.changes and not suite.base_cases and not suite.cases:
        problem = Problem("no cases", Quoting(f"in `{suite.head.name}`"))
        return SuiteResult(suite.head.name, [], Remarks(problems=[problem]))
    result = await compare(open_sides(session, suite, tools, base_tools, fresh), left_out)
    return replace(result, changes=suite.changes[len(planned.changes) :])


async def _with_servers(session: Session, suite: SuitePlan) -> tuple[SuitePlan, Tools, Tools]:
    """Return the plan with the changes that its MCP servers show, head's tools and the base's."""
    tools = await session.tools_of(suite.head) if suite.may_differ else {}
    if suite.base is None or not suite.may_differ:
        return suite, tools, {}
    base_tools = await session.tools_of(suite.base)
    known = {change.name for change in suite.changes if change.kind == "tool"}
    listed = tool_changes(base_tools, tools, suite.head.settings.path)
    changes = [*suite.changes, *(change for change in listed if change.name not in known)]
    return replace(suite, changes=changes), tools, base_tools


def _services(judge: JudgeSettings) -> set[object]:
    """Return the servers and keys of a judge, which a pull request must not be able to choose."""
    return {(names.split(model)[0], own) for model, own in judge.connections.items()}


async def _calibrate(session: Session, plan: Plan) -> Remarks:
    """Return a blocker if head's judge disagrees with the labels, as the base has them."""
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
