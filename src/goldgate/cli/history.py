"""`goldgate history`: the last runs, or one case through them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from goldgate.cli import options
from goldgate.cli.options import environment, in_repository
from goldgate.records.errors import UsageError

if TYPE_CHECKING:
    from goldgate.git.repository import Repository
    from goldgate.history.archive import Archive
    from goldgate.store.database import Store
    from goldgate.store.remote import RemoteStore
    from goldgate.store.run_file import RunEntry
    from goldgate.suite.revision import Revision

# What the commands that read past runs share.


pr_option = click.option(
    "--pr",
    type=click.IntRange(1, 2**53),
    metavar="NUMBER",
    help="Only this pull request's runs.",
)
RUNS = click.IntRange(1, 10_000)


def repository() -> "Repository":
    from goldgate.git.repository import Repository

    # On a developer's machine, GITHUB_TOKEN may be meant for another host than origin.
    token = environment().get("GITHUB_TOKEN") if environment().get("GITHUB_ACTIONS") else None
    return Repository(Path.cwd(), token, environment())


@contextmanager
def results() -> Iterator[tuple["Repository", "Store", "RemoteStore"]]:
    from goldgate.store.database import Store
    from goldgate.store.remote import RemoteStore

    with repository() as repo, Store(repo.root) as store:
        yield repo, store, RemoteStore(repo, store)


@contextmanager
def open_archive(suite: str | None, config: str) -> Iterator["Archive"]:
    """Prints the archive's warnings on leaving."""
    from goldgate.history.archive import Archive
    from goldgate.store.database import Store

    with repository() as repo, Store(repo.root) as store:
        past = Archive(repo, store, suite, on_disk(repo, config))
        try:
            yield past
        finally:
            for warning in past.warnings:
                warn(warning)


def warn(sentence: str) -> None:
    from goldgate.report.plain import plain

    click.echo(f"warning: {plain(sentence)}", err=True)


def on_disk(repo: "Repository", config: str) -> "Revision | None":
    """Today's settings and cases. The past can be read without them."""
    from goldgate.suite.revision import load

    try:
        return load(repo.work_tree(), environment(), in_repository(repo, config))
    except UsageError as error:
        first = str(error).partition("\n")[0]
        warn(f"Going on without the settings and cases: {first}")
        return None


def cases_named(
    archive: "Archive", name: str, pull_request: int | None, limit: int
) -> list[tuple[str, str]]:
    """Each suite and id that `name` can mean, pulled back to the case's last pass.

    The name is an id, or `suite/id` as the comment prints it. Ids may hold slashes too.
    """
    from difflib import get_close_matches

    from goldgate.history.analysis import newest_result
    from goldgate.history.queries import SHOWN_ROLES

    suites = archive.suites()
    qualified = [(s, name.removeprefix(f"{s}/")) for s in suites if name.startswith(f"{s}/")]
    for meanings in (qualified, [(suite, name) for suite in suites]):
        for suite, case_id in meanings:
            archive.fetch_to_last_pass(suite, [case_id], limit)
        if found := [
            (s, id_) for s, id_ in meanings if newest_result(archive.history(s), id_, pull_request)
        ]:
            return found
    known = {
        f"{past.suite}/{case_id}" if qualified else case_id
        for past in map(archive.history, suites)
        for run in past.latest(SHOWN_ROLES, 3)
        for case_id in past.results(run)
    }
    close = get_close_matches(name, known - {name}, n=1)
    where = f"of pull request {pull_request} " if pull_request else ""
    advice = f"did you mean {close[0]!r}?" if close else "`goldgate run` records one"
    raise UsageError(f"no recent run {where}has a case {name!r}; {advice}")


def known_suites(archive: "Archive") -> list[str]:
    if not (names := archive.suites()) and archive.suite and (others := archive.other_suites()):
        known = ", ".join(others)
        raise UsageError(f"no run is of a suite {archive.suite!r}; there are runs of {known}")
    return names


@click.command("history")
@click.argument("case", required=False)
@click.option("--case", "case_option", metavar="ID", help="The same as CASE.")
@options.suite_option
@pr_option
@click.option("--baselines", is_flag=True, help="Only runs of clean commits.")
@click.option("--limit", type=RUNS, default=10, show_default=True, help="Runs to show.")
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
    with open_archive(suite, config) as archive:
        archive.fetch(roles, limit, pr)
        pages: list[view.Page] = []
        if case:
            for name, case_id in cases_named(archive, case, pr, limit):
                own = archive.history(name)
                results = list(islice(own.results_of(case_id, own.runs(roles, pr)), limit))
                pages.append(view.CasePage(own, archive.versions(name), case_id, results, limit))
        else:
            today = archive.today
            for name in known_suites(archive):
                if not pr:
                    archive.fetch_to_whole_run(name)
                own = archive.history(name)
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


# `goldgate show`: one case's answers, before and after.


_RECENT = 10


@click.command("show")
@click.argument("case")
@options.suite_option
@pr_option
@options.format_option
@options.config_option
def show_command(case: str, suite: str | None, pr: int | None, format_: str, config: str) -> None:
    """Show the newest answer to CASE (an id, or SUITE/ID) beside an earlier one."""
    from goldgate.history import pages as view
    from goldgate.history.analysis import newest_result
    from goldgate.history.queries import SHOWN_ROLES
    from goldgate.history.side_by_side import SideBySide

    with open_archive(suite, config) as archive:
        archive.fetch(SHOWN_ROLES, _RECENT, pr)
        pages = []
        for name, case_id in cases_named(archive, case, pr, _RECENT):
            head = newest_result(archive.history(name), case_id, pr)
            assert head
            if head.run.pull_request:
                archive.fetch(("base",), _RECENT, head.run.pull_request)
            pages.append(SideBySide(archive.history(name), archive.versions(name), head))
        click.echo(view.as_json(pages) if format_ == "json" else view.as_text(pages))


# `goldgate report`: past runs as one HTML file.


@click.command("report")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The file to write.",
)
@options.suite_option
@click.option("--limit", type=RUNS, default=30, show_default=True, help="Runs to show.")
@options.config_option
def report_command(output: Path, suite: str | None, limit: int, config: str) -> None:
    """Write the trend, each case's results and its answers as one HTML file."""
    from goldgate.history.trend_page import ROLES, as_html
    from goldgate.report.plain import plain

    with open_archive(suite, config) as archive:
        archive.fetch(ROLES, limit)
        if not (names := known_suites(archive)):
            raise UsageError("there are no runs to report yet; `goldgate run` records one")
        page = as_html(archive, names, limit)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(page.encode())
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}; change --output") from None
    click.echo(plain(f"Wrote {output}"))


# `goldgate prune`: remove old runs.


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

    before, verb = days_ago(older_than), "Removed" if yes else "Would remove"
    with results() as (_, store, remote):
        if plain_replies:  # it removes no run
            here, there = [], []
            runs = count(remote.remove_plain_replies(dry_run=not yes), "run")
            click.echo(f"{verb} the unencrypted replies from {runs} on origin.")
        else:
            here = retention.prunable(store.listing(), before, {})
            there = retention.prunable(remote.files(), before, remote.owners()) if on_remote else []
        if yes and there:
            remote.remove(there)
        if yes and here:
            store.remove(here)
        for warning in remote.warnings:
            warn(warning)
    if not (here or there or plain_replies):
        click.echo(f"No run older than {count(older_than, 'day')} can be removed.")
        return
    _describe(f"{verb} from {store.folder.name}/results.db:", here)
    _describe(f"{verb} from origin:", there)
    if not yes:
        click.echo("Nothing was removed. To go ahead, run again with --yes.")


def _describe(heading: str, runs: Sequence["RunEntry"]) -> None:
    from goldgate.report.plain import plain
    from goldgate.report.wording import count

    days = defaultdict(list)
    for run in runs:
        days[run.suite].append(run.ran_at[:10])
    if runs:
        click.echo(heading)
    for suite, own in sorted(days.items()):
        click.echo(plain(f"  {suite}: {count(len(own), 'run')}, {min(own)} to {max(own)}"))
