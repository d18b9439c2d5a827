"""`goldgate history`: the last runs, or one case through them."""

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
    with past.archive(suite) as (repo, archive):
        archive.fill(roles, limit, pr)
        store = archive.store
        pages: list[view.Page] = []
        if case:
            for name in archive.suites():
                archive.fill_to_last_pass(name, case, limit)
            for name in past.suites_with(archive, case, pr):
                pages.append(view.CasePage.read(store, name, case, roles, limit, pr))
        elif names := past.known_suites(archive, suite):
            today = past.on_disk(repo, config)
            for name in names:
                notes = _notes(store, today, name) if today and name in today.cases else []
                pages.append(view.SuitePage.read(store, name, roles, limit, pr, notes))
        click.echo(view.as_json(pages) if format_ == "json" else view.as_text(pages))


def _notes(store: "Store", today: "Revision", suite: str) -> list[str]:
    from goldgate.changes.surface import Surface
    from goldgate.gate.health import health_notes

    cases, key = today.active(suite), None
    if any(case.expectation.criteria for case in cases):
        from goldgate.judge.ladder import Judge
        from goldgate.llm.ledger import Ledger
        from goldgate.llm.models import Models

        key = Judge(
            today.settings.judge,
            today.tree,
            Models(Ledger(0, 0), today.settings.environment),
            store,
        ).key
    tools = Surface(today.tree, today.settings, suite).tools
    return health_notes(store, suite, cases, tools, judge_key=key)
