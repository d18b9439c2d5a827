"""`goldgate show`: one case's answers, before and after."""

import click

from goldgate.cli import options, past

_RECENT = 10


@click.command("show")
@click.argument("case")
@options.suite_option
@past.pr_option
@options.format_option
@options.config_option
def command(case: str, suite: str | None, pr: int | None, format_: str, config: str) -> None:
    """Show the newest answer to CASE (an id, or SUITE/ID) beside an earlier one."""
    from goldgate.history import pages as view
    from goldgate.history.case_history import newest
    from goldgate.history.queries import SHOWN
    from goldgate.history.side_by_side import SideBySide

    with past.archive(suite, config) as archive:
        archive.fill(SHOWN, _RECENT, pr)
        pages = []
        for name, case_id in past.cases_named(archive, case, pr, _RECENT):
            head = newest(archive.past(name), case_id, pr)
            assert head
            if head.run.pull_request:
                archive.fill(("base",), _RECENT, head.run.pull_request)
            pages.append(SideBySide(archive.past(name), archive.versions(name), head))
        click.echo(view.as_json(pages) if format_ == "json" else view.as_text(pages))
