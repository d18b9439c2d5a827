"""One suite's gate, step by step: compare, vouch for the base, report, blame."""

from goldgate.evidence.rule import Ruling
from goldgate.gate import findings
from goldgate.gate.blaming import blame
from goldgate.gate.comparison import Comparison
from goldgate.gate.crashes import crashes_more
from goldgate.gate.plan import SuitePlan
from goldgate.records.errors import BudgetSpent, ServiceDown
from goldgate.sampling import servers
from goldgate.sampling.session import Session
from goldgate.sampling.stored_runs import Tools


async def check_suite(session: Session, suite: SuitePlan, fresh: bool) -> None:
    """An untouched suite goes through it too: its cases carry their base results into the rates."""
    report = session.report
    tools, base_tools = await _list_tools(session, suite) if suite.may_differ else ({}, {})
    if suite.changes and not suite.base_cases and not suite.cases and report.cases:
        raise ServiceDown(f"the suite `{suite.head.name}` has no case to run; add one")
    sides = Comparison(session, suite, tools, base_tools, fresh)
    try:
        ruling = await sides.carry_out()
    except (ServiceDown, BudgetSpent):
        findings.fill_rows(sides, None)
        raise
    doubted, useless = await _vouch(sides, ruling)
    findings.fill_rows(sides, ruling)
    if session.job.part:
        return
    report.problems += findings.problems(sides, ruling, doubted) or filter(None, [useless])
    session.note_model(sides.head.model, suite.cases)
    report.notes += sides.base.outside_changes()
    regressed = [
        sides.subjects[row.id] for row in suite.rows.values() if row.outcome == "regressed"
    ]
    # When most cases are named, that the whole has dropped is no further news.
    if ruling.broad_drop and 2 * len(regressed) < len(ruling.outcomes):
        report.blockers.append(
            f"The suite `{suite.head.name}` as a whole passes less often than on the base, "
            "by more than chance and any named cases explain."
        )
    if sides.base.can_run and (crashes := await crashes_more(sides)):
        report.blockers.append(crashes)
    if suite.base and regressed:
        await blame(session, suite, sides.base, regressed)


async def _list_tools(session: Session, suite: SuitePlan) -> tuple[Tools, Tools]:
    """Head's MCP tools and the base's. Where they differ, the plan gains a change."""
    tools = await servers.tools_of(session, suite.head)
    if suite.base is None:
        return tools, {}
    base_tools = await servers.tools_of(session, suite.base)
    known = {change.name for change in suite.changes if change.kind == "tool"}
    listed = servers.tool_changes(base_tools, tools, suite.head.settings.path)
    news = [change for change in listed if change.name not in known]
    suite.changes += news
    session.report.changes += news
    return tools, base_tools


async def _vouch(sides: Comparison, ruling: Ruling) -> tuple[dict[str, str], str | None]:
    """The cases that a doubtful base has cleared, and why the base is of no use, if it is not.

    Answers that cannot be trusted are marked, so that a re-run asks anew.
    """
    base, weighed, is_whole = sides.base, sides.weighed(), not sides.session.job.part
    excused = sorted(ruling.excused - ruling.unsettled.keys())
    doubt = await base.doubt([weighed[name] for name in excused]) if excused else None
    useless = base.why_useless() if sides.suite.compares and is_whole else None
    base.finish(trusted=ruling.controls_passed and not doubt and not useless)
    sides.head.run.complete = True
    if is_whole and not ruling.controls_passed:
        sides.head.discredit()  # both sides fail, as in an outage
    return dict.fromkeys(excused if doubt else (), f"the base fails too, but {doubt}"), useless
