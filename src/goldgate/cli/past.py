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
    from goldgate.store.branch import Branch
    from goldgate.store.database import Store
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
def results() -> Iterator[tuple["Repository", "Store", "Branch"]]:
    from goldgate.store.branch import Branch
    from goldgate.store.database import Store

    with repository() as repo, Store(repo.root) as store:
        yield repo, store, Branch(repo, store)


@contextmanager
def archive(suite: str | None) -> Iterator[tuple["Repository", "Archive"]]:
    """Prints the archive's warnings on leaving."""
    from goldgate.history.archive import Archive

    with results() as (repo, store, branch):
        past = Archive(branch, store, suite)
        try:
            yield repo, past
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


def suites_with(past: "Archive", case_id: str, pull_request: int | None) -> list[str]:
    """The suites whose stored runs hold the case, or a UsageError that suggests another id."""
    from difflib import get_close_matches

    from goldgate.history import queries
    from goldgate.history.case_history import newest

    store, suites = past.store, past.suites()
    if found := [suite for suite in suites if newest(store, suite, case_id, pull_request)]:
        return found
    recent = (entry for suite in suites for entry in queries.latest(store, suite, queries.SHOWN, 3))
    known = {id_ for entry in recent for id_ in queries.results(store, entry)} - {case_id}
    close = get_close_matches(case_id, known, n=1)
    where = f"of pull request {pull_request} " if pull_request else ""
    advice = f"did you mean {close[0]!r}?" if close else "`goldgate run` records one"
    raise UsageError(f"no recent run {where}has a case {case_id!r}; {advice}")


def known_suites(past: "Archive", wanted: str | None) -> list[str]:
    if not (names := past.suites()) and wanted and (others := past.other_suites()):
        raise UsageError(f"no run is of a suite {wanted!r}; there are runs of {', '.join(others)}")
    return names
