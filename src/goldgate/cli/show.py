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
    """Show CASE's newest answer and tool calls beside the base's."""
    from goldgate.history import pages as view
    from goldgate.history import side_by_side
    from goldgate.history.case_history import newest
    from goldgate.history.queries import SHOWN

    with past.archive(suite) as (repo, archive):
        archive.fill(SHOWN, _RECENT, pr)
        for name in archive.suites():
            archive.fill_to_last_pass(name, case)
            if (head := newest(archive.store, name, case, pr)) and head.entry.pull_request:
                archive.fill(("base",), _RECENT, head.entry.pull_request)
        names = past.suites_with(archive, case, pr)
        today = past.on_disk(repo, config)
        pages = [side_by_side.Pair.read(archive.store, name, case, pr, today) for name in names]
        click.echo(view.as_json(pages) if format_ == "json" else view.as_text(pages))
