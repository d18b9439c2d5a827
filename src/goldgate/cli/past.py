"""What the commands that read past runs share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from goldgate.cli.options import environment, in_repository
from goldgate.records.errors import UsageError

if TYPE_CHECKING:
    from goldgate.git.repository import Repository
    from goldgate.history.archive import Archive
    from goldgate.store.database import Store
    from goldgate.store.remote import RemoteStore
    from goldgate.suite.revision import Revision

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
def archive(suite: str | None, config: str) -> Iterator["Archive"]:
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

    from goldgate.history.case_history import newest
    from goldgate.history.queries import SHOWN

    suites = archive.suites()
    qualified = [(s, name.removeprefix(f"{s}/")) for s in suites if name.startswith(f"{s}/")]
    for meanings in (qualified, [(suite, name) for suite in suites]):
        for suite, case_id in meanings:
            archive.fill_to_last_pass(suite, [case_id], limit)
        if found := [(s, id_) for s, id_ in meanings if newest(archive.past(s), id_, pull_request)]:
            return found
    known = {
        f"{past.suite}/{case_id}" if qualified else case_id
        for past in map(archive.past, suites)
        for run in past.latest(SHOWN, 3)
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
