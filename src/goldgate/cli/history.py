"""The commands on stored runs: `history`, `show`, `report` and `prune`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from goldgate.cli import options
from goldgate.cli.output import warn, write_file
from goldgate.records.errors import UsageError

if TYPE_CHECKING:
    from goldgate.git.repository import Repository
    from goldgate.history.archive import Archive
    from goldgate.store.database import Store
    from goldgate.store.run_file import RunEntry
    from goldgate.suite.revision import Revision


_pr_option = click.option(
    "--pr",
    type=click.IntRange(1, 2**53),
    metavar="NUMBER",
    help="Only this pull request's runs.",
)
_RUN_COUNT = click.IntRange(1, 10_000)

_RECENT = 10  # runs in which `show` looks for the case


@click.command("history")
@click.argument("case", required=False)
@click.option("--case", "case_option", metavar="ID", help="The same as CASE.")
@options.suite_option
@_pr_option
@click.option("--baselines", is_flag=True, help="Only runs of clean commits.")
@click.option("--limit", type=_RUN_COUNT, default=10, show_default=True, help="Runs to show.")
@options.format_option
@options.config_option
def history_command(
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
    from goldgate.history.queries import SHOWN_ROLES

    if baselines and pr:
        raise click.UsageError("a pull request's runs are never baselines; give one of the two")
    if case and case_option and case != case_option:
        raise click.UsageError("give one case, as CASE or with --case")
    case, roles = case or case_option, SHOWN_ROLES[:1] if baselines else SHOWN_ROLES
    with _open_archive(suite, config) as archive:
        archive.fetch(roles, limit, pr)
        pages: list[view.Page] = []
        if case:
            for name, case_id in _cases_named(archive, case, pr, limit):
                history, versions = archive.history(name), archive.versions(name)
                results = list(islice(history.results_of(case_id, history.runs(roles, pr)), limit))
                pages.append(view.CasePage(history, versions, case_id, results, limit))
        else:
            for name in _known_suites(archive):
                if not pr:
                    archive.fetch_to_whole_run(name)
                history = archive.history(name)
                notes = _health_notes(history.store, archive.today, name)
                runs = history.latest(roles, limit, pr)
                pages.append(view.SuitePage(history, runs, notes, now=not pr))
        click.echo(view.as_json(pages) if format_ == "json" else view.as_text(pages))


@click.command("show")
@click.argument("case")
@options.suite_option
@_pr_option
@options.format_option
@options.config_option
def show_command(case: str, suite: str | None, pr: int | None, format_: str, config: str) -> None:
    """Show the newest answer to CASE (an id, or SUITE/ID) beside an earlier one."""
    from goldgate.history import pages as view
    from goldgate.history.analysis import newest_result
    from goldgate.history.queries import SHOWN_ROLES
    from goldgate.history.side_by_side import SideBySide

    with _open_archive(suite, config) as archive:
        archive.fetch(SHOWN_ROLES, _RECENT, pr)
        pages = []
        for name, case_id in _cases_named(archive, case, pr, _RECENT):
            head = newest_result(archive.history(name), case_id, pr)
            assert head
            if head.run.pull_request:
                archive.fetch(("base",), _RECENT, head.run.pull_request)
            pages.append(SideBySide(archive.history(name), archive.versions(name), head))
        click.echo(view.as_json(pages) if format_ == "json" else view.as_text(pages))


@click.command("report")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The file to write.",
)
@options.suite_option
@click.option("--limit", type=_RUN_COUNT, default=30, show_default=True, help="Runs to show.")
@options.config_option
def report_command(output: Path, suite: str | None, limit: int, config: str) -> None:
    """Write the trend, each case's results and its answers as one HTML file."""
    from goldgate.history.trend_page import ROLES, as_html
    from goldgate.report.plain import plain

    with _open_archive(suite, config) as archive:
        archive.fetch(ROLES, limit)
        if not (names := _known_suites(archive)):
            raise UsageError("there are no runs to report yet; `goldgate run` records one")
        page = as_html(archive, names, limit)
    write_file(output, page, "--output")
    click.echo(plain(f"Wrote {output}"))


@click.command("prune")
@click.option(
    "--older-than",
    type=click.IntRange(0, 36_500),
    default=90,
    show_default=True,
    metavar="DAYS",
    help="Runs younger than this stay.",
)
@click.option(
    "--remote", "--branch", "on_remote", is_flag=True, help="Prune the runs on origin too."
)
@click.option(
    "--plain-replies",
    is_flag=True,
    help="Remove from origin's runs the model replies that 0.2.0 stored unencrypted.",
)
@click.option("-y", "--yes", is_flag=True, help="Remove them. Without this, they are only listed.")
def prune_command(older_than: int, on_remote: bool, plain_replies: bool, yes: bool) -> None:
    """List old runs, or with --yes remove them. Each suite's newest baseline stays."""
    from goldgate.records.trials import days_ago
    from goldgate.report.wording import count
    from goldgate.store import retention
    from goldgate.store.database import Store
    from goldgate.store.remote import RemoteStore

    before, verb = days_ago(older_than), "Removed" if yes else "Would remove"
    with options.open_repository() as repo, Store(repo.root) as store:
        remote = RemoteStore(repo, store)
        if plain_replies:  # it removes no run
            local, on_origin = [], []
            runs = count(remote.remove_plain_replies(dry_run=not yes), "run")
            click.echo(f"{verb} the unencrypted replies from {runs} on origin.")
        else:
            local = retention.prunable(store.listing(), before, {})
            on_origin = (
                retention.prunable(remote.files(), before, remote.owners()) if on_remote else []
            )
        if yes and on_origin:
            remote.remove(on_origin)
        if yes and local:
            store.remove(local)
        for warning in remote.warnings:
            warn(warning)
    if not (local or on_origin or plain_replies):
        click.echo(f"No run older than {count(older_than, 'day')} can be removed.")
        return
    _list_runs(f"{verb} from {store.folder.name}/results.db:", local)
    _list_runs(f"{verb} from origin:", on_origin)
    if not yes:
        click.echo("Nothing was removed. To go ahead, run again with --yes.")


@contextmanager
def _open_archive(suite: str | None, config: str) -> Iterator["Archive"]:
    """Yield the runs stored here and on origin, and print any warnings afterwards."""
    from goldgate.history.archive import Archive
    from goldgate.store.database import Store

    with options.open_repository() as repo, Store(repo.root) as store:
        archive = Archive(repo, store, suite, _load_work_tree(repo, config))
        try:
            yield archive
        finally:
            for warning in archive.warnings:
                warn(warning)


def _load_work_tree(repo: "Repository", config: str) -> "Revision | None":
    """Return today's settings and cases; None if they are invalid, as history needs neither."""
    from goldgate.suite.revision import load

    try:
        return load(repo.work_tree(), options.environment(), options.in_repository(repo, config))
    except UsageError as error:
        first = str(error).partition("\n")[0]
        warn(f"Going on without the settings and cases: {first}")
        return None


def _cases_named(
    archive: "Archive", name: str, pr: int | None, limit: int
) -> list[tuple[str, str]]:
    """Return each suite and id that `name` can mean, with runs fetched back to its last pass.

    The name is an id, or `suite/id` as the comment prints it. Ids may hold slashes too. Raises
    UsageError if no recent run has such a case.
    """
    from difflib import get_close_matches

    from goldgate.history.analysis import newest_result
    from goldgate.history.queries import SHOWN_ROLES

    suites = archive.suites()
    qualified = [(s, name.removeprefix(f"{s}/")) for s in suites if name.startswith(f"{s}/")]
    for pairs in (qualified, [(suite, name) for suite in suites]):
        for suite, case_id in pairs:
            archive.fetch_to_last_pass(suite, [case_id], limit)
        found = [(s, id_) for s, id_ in pairs if newest_result(archive.history(s), id_, pr)]
        if found:
            return found
    known = {
        f"{history.suite}/{case_id}" if qualified else case_id
        for history in map(archive.history, suites)
        for run in history.latest(SHOWN_ROLES, 3)
        for case_id in history.results(run)
    }
    close = get_close_matches(name, known - {name}, n=1)
    where = f"of pull request {pr} " if pr else ""
    advice = f"did you mean {close[0]!r}?" if close else "`goldgate run` records one"
    raise UsageError(f"no recent run {where}has a case {name!r}; {advice}")


def _known_suites(archive: "Archive") -> list[str]:
    """Return the suites that have runs, or raise UsageError if `--suite` names none of them."""
    if not (names := archive.suites()) and archive.suite and (others := archive.other_suites()):
        known = ", ".join(others)
        raise UsageError(f"no run is of a suite {archive.suite!r}; there are runs of {known}")
    return names


def _health_notes(store: "Store", today: "Revision | None", suite: str) -> list[str]:
    """Return sentences on the weaknesses of a suite as it is today."""
    from goldgate.suite.health import health_notes, tools_seen

    if not today or suite not in today.cases:
        return []
    cases, key = today.active(suite), None
    if any(case.expectation.criteria for case in cases):
        from goldgate.judge.ladder import Judge
        from goldgate.llm.endpoint import Models
        from goldgate.llm.ledger import Ledger

        models = Models(Ledger(0, 0), today.settings.environment)  # only the key is needed
        key = Judge(today.settings.judge, today.tree, models, store).key
    tools = {name for run in store.latest_runs(suite, 1) for name in tools_seen(store, run)}
    return health_notes(store, suite, cases, tools, judge_key=key)


def _list_runs(heading: str, runs: Sequence["RunEntry"]) -> None:
    from goldgate.report.plain import plain
    from goldgate.report.wording import count

    days = defaultdict(list)
    for run in runs:
        days[run.suite].append(run.ran_at[:10])
    if runs:
        click.echo(heading)
    for suite, own in sorted(days.items()):
        click.echo(plain(f"  {suite}: {count(len(own), 'run')}, {min(own)} to {max(own)}"))
