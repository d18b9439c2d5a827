"""`goldgate history`: the last runs, or one case through them."""

from itertools import islice
from typing import TYPE_CHECKING

import click

from goldgate.cli import options, past

if TYPE_CHECKING:
    from goldgate.store.database import Store
    from goldgate.suite.revision import Revision


@click.command("history")
@click.argument("case", required=False)
@click.option("--case", "case_option", metavar="ID", help="The same as CASE.")
@options.suite_option
@past.pr_option
@click.option("--baselines", is_flag=True, help="Only runs of clean commits.")
@click.option("--limit", type=past.RUNS, default=10, show_default=True, help="Runs to show.")
@options.format_option
@options.config_option
def command(
    case: str | None,
    case_option: str | None,
    suite: str | None,
    pr: int | None,
    baselines: bool,
    limit: int,
    format_: str,
    config: str,
) -> None:
    """Show the last runs, or the commit at which CASE began to fail."""
    from goldgate.history import pages as view
    from goldgate.history.queries import SHOWN

    if baselines and pr:
        raise click.UsageError("a pull request's runs are never baselines; give one of the two")
    if case and case_option and case != case_option:
        raise click.UsageError("give one case, as CASE or with --case")
    case, roles = case or case_option, SHOWN[:1] if baselines else SHOWN
    with past.archive(suite, config) as archive:
        archive.fill(roles, limit, pr)
        pages: list[view.Page] = []
        if case:
            for name, case_id in past.cases_named(archive, case, pr, limit):
                own = archive.past(name)
                results = list(islice(own.results_of(case_id, own.runs(roles, pr)), limit))
                pages.append(view.CasePage(own, archive.versions(name), case_id, results, limit))
        else:
            today = archive.today
            for name in past.known_suites(archive):
                if not pr:
                    archive.fill_to_whole_run(name)
                own = archive.past(name)
                notes = _notes(own.store, today, name) if today and name in today.cases else []
                pages.append(view.SuitePage(own, own.latest(roles, limit, pr), notes, now=not pr))
        click.echo(view.as_json(pages) if format_ == "json" else view.as_text(pages))


def _notes(store: "Store", today: "Revision", suite: str) -> list[str]:
    from goldgate.suite.health import health_notes, tools_seen

    cases, key = today.active(suite), None
    if any(case.expectation.criteria for case in cases):
        from goldgate.judge.ladder import Judge
        from goldgate.llm.endpoint import Models
        from goldgate.llm.ledger import Ledger

        key = Judge(
            today.settings.judge,
            today.tree,
            Models(Ledger(0, 0), today.settings.environment),
            store,
        ).key
    tools = {name for run in store.latest_runs(suite, 1) for name in tools_seen(store, run)}
    return health_notes(store, suite, cases, tools, judge_key=key)
