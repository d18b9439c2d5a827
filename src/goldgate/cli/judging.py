"""What the `judge` and `review` commands work with. They import this only when they run."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NoReturn, TypeVar

import click

from goldgate.cli import past
from goldgate.cli.options import environment, in_repository
from goldgate.config.settings import JudgeSettings
from goldgate.git.repository import Repository
from goldgate.judge.ladder import Judge
from goldgate.judge.quality.labels import Label, parse_labels
from goldgate.judge.quality.samples import Sample, of_last_week, stored_samples
from goldgate.llm.ledger import Ledger
from goldgate.llm.models import Models
from goldgate.records.cases import Case
from goldgate.records.errors import BudgetSpent, ServiceDown
from goldgate.records.outcomes import EXIT_STATUS, Verdict
from goldgate.report import judging
from goldgate.store.branch import Branch
from goldgate.store.database import Store
from goldgate.store.run_file import Listed, safe
from goldgate.suite import revision
from goldgate.suite.appending import SuiteOnDisk
from goldgate.suite.settings_file import settings_on_disk

T = TypeVar("T")


class Desk:
    """The work tree's settings, cases and labels, with the store and a budget."""

    def __init__(
        self, repo: Repository, store: Store, branch: Branch, config: str, format_: str
    ) -> None:
        self.store, self._repo, self._branch, self._format = store, repo, branch, format_
        self._config = in_repository(repo, config)
        self.settings = settings_on_disk(repo.root, environment(), config)
        self.labels_path = repo.root / self.settings.judge.labels
        self.ledger = Ledger(self.settings.gate.max_cost_usd, max_agent_calls=0)

    def read(self, path: str) -> bytes | None:
        """The judge reads its prompt through this, from the disk, committed or not."""
        file = self._repo.root / path
        return file.read_bytes() if file.is_file() else None

    @cached_property
    def cases(self) -> dict[str, list[Case]]:
        suites = (
            SuiteOnDisk(self._repo.root, self.settings, name) for name in self.settings.suites
        )
        if not any((self._repo.root / path).exists() for each in suites for path in each.files):
            return {}
        loaded = revision.load(self._repo.work_tree(), environment(), self._config)
        return {suite: loaded.active(suite) for suite in loaded.cases}

    def labels(self, other: Path | None = None) -> list[Label]:
        path, name = other or self.labels_path, str(other or self.settings.judge.labels)
        return parse_labels(path.read_bytes(), name) if path.is_file() else []

    def samples(self) -> list[Sample]:
        """The judged answers of the last week's runs, here and in CI."""

        def recent(files: list[Listed]) -> list[Listed]:
            whole = [file for file in files if file.state != "partial"]
            by_suite = ([file for file in whole if file.suite == safe(name)] for name in self.cases)
            return [file for own in by_suite for file in of_last_week(own)]

        try:
            self._branch.pull_chosen(recent)
        except ServiceDown as error:
            past.warn(f"Only local runs are used: {error}")
        for warning in self._branch.warnings:
            past.warn(warning)
        return stored_samples(self.store, self.cases)

    def judge(self, models: Models, settings: JudgeSettings | None = None) -> Judge:
        return Judge(settings or self.settings.judge, self, models, self.store)

    def run(self, work: Callable[[Models], Awaitable[T]], concurrency: int | None) -> T:
        """An outage or a spent budget ends the command as inconclusive, with what it cost."""

        async def with_models() -> T:
            async with Models(self.ledger, environment(), concurrency) as models:
                return await work(models)

        try:
            return asyncio.run(with_models())
        except (ServiceDown, BudgetSpent) as error:
            self.finish("inconclusive", {"problems": [str(error)]}, [f"Inconclusive: {error}"])

    def finish(
        self, verdict: Verdict, data: Mapping[str, object], lines: Iterable[str]
    ) -> NoReturn:
        spending = self.ledger.spending()
        if self._format == "json":
            click.echo(judging.as_json(verdict, data, spending))
        else:
            click.echo(judging.as_lines(lines, spending))
        raise click.exceptions.Exit(EXIT_STATUS[verdict])


@contextmanager
def open_desk(config: str, format_: str) -> Iterator[Desk]:
    with past.results() as (repo, store, branch):
        yield Desk(repo, store, branch, config, format_)
