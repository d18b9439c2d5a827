"""What the `judge` and `review` commands read and print. It is slow to import, so stands apart.

All is read from the disk, committed or not, so that a rubric or prompt can be tried at once.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeVar

import click

from goldgate.cli.options import environment, in_repository, open_repository
from goldgate.cli.output import warn
from goldgate.config.settings import JudgeSettings
from goldgate.judge.labels import Label, parse_labels
from goldgate.judge.ladder import Judge
from goldgate.judge.samples import Sample, of_last_week, stored_samples
from goldgate.records.cases import Case
from goldgate.records.errors import ServiceDown
from goldgate.records.report import EXIT_STATUS, Verdict
from goldgate.report import judging
from goldgate.sampling.job import Job
from goldgate.sampling.session import Session, open_session
from goldgate.store.remote import RemoteStore
from goldgate.store.run_file import RunEntry, safe_name
from goldgate.suite import revision
from goldgate.suite.cases_file import SuiteOnDisk
from goldgate.suite.settings_file import settings_on_disk

T = TypeVar("T")


@contextmanager
def session_on_disk(config: str, concurrency: int | None = None) -> Iterator[Session]:
    """Yield a session that has only settings. It runs no agent, so needs no case or commit."""
    with open_repository() as repo:
        settings = settings_on_disk(repo.root, environment(), config)
        job = Job(repo, repo.empty_tree(), environment(), in_repository(repo, config), concurrency)
        with open_session(job, revision.Revision(job.on_disk, settings, {})) as session:
            yield session


class _Disk(NamedTuple):
    """Stands in for a git tree where the judge reads its prompt."""

    root: Path

    def read(self, path: str) -> bytes | None:
        return (self.root / path).read_bytes() if (self.root / path).is_file() else None


def judge_on_disk(session: Session, settings: JudgeSettings) -> Judge:
    """Return a judge whose prompt is read from the disk."""
    return Judge(settings, _Disk(session.job.repo.root), session.models, session.stored_runs.store)


def cases_on_disk(session: Session) -> dict[str, list[Case]]:
    """Return each suite's active cases; nothing if there is no cases file yet."""
    repo, settings = session.job.repo, session.rules.settings
    suites = (SuiteOnDisk(repo.root, settings, name) for name in settings.suites)
    if not any((repo.root / path).exists() for each in suites for path in each.files):
        return {}
    loaded = revision.load(repo.work_tree(), environment(), session.job.config)
    return {suite: loaded.active(suite) for suite in loaded.cases}


def labels_on_disk(session: Session, other: Path | None = None) -> list[Label]:
    """Return the labels in the settings' file, or in `other`; none if it does not exist."""
    name = session.rules.settings.judge.labels
    path = other or session.job.repo.root / name
    return parse_labels(path.read_bytes(), str(other or name)) if path.is_file() else []


def recent_samples(session: Session, cases: Mapping[str, list[Case]]) -> list[Sample]:
    """Return the judged answers of the last week's runs, here and in CI."""

    def recent(files: list[RunEntry]) -> list[RunEntry]:
        whole = [file for file in files if file.state != "partial"]
        by_suite = ([file for file in whole if file.suite == safe_name(name)] for name in cases)
        return [file for own in by_suite for file in of_last_week(own)]

    remote = RemoteStore(session.job.repo, session.stored_runs.store)
    try:
        remote.pull_chosen(recent)
    except ServiceDown as error:
        warn(f"Only local runs are used: {error}")
    for warning in remote.warnings:
        warn(warning)
    return stored_samples(session.stored_runs.store, cases)


def result_of(work: Callable[[], Awaitable[T]], session: Session, format_: str) -> T:
    """Return what `work` returns. An outage or a spent budget ends the command instead."""
    values, totals = session.run_all([work])
    if not values:
        problems = [problem.detail for problem in totals.problems]
        lines = [f"Inconclusive: {problem}" for problem in problems]
        finish(session, format_, "inconclusive", {"problems": problems}, lines)
    return values[0]


def finish(
    session: Session,
    format_: str,
    verdict: Verdict,
    data: Mapping[str, object],
    lines: Iterable[str],
) -> NoReturn:
    """Print `data` as JSON or `lines` as text, with the cost, and exit by the verdict."""
    spending = session.ledger.spending()
    if format_ == "json":
        click.echo(judging.as_json(verdict, data, spending))
    else:
        click.echo(judging.as_lines(lines, spending))
    raise click.exceptions.Exit(EXIT_STATUS[verdict])
