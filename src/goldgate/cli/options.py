"""Options that several commands share, and the job that they describe."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from goldgate.config.environment import Environment
from goldgate.records.errors import UsageError

if TYPE_CHECKING:
    from goldgate.git.repository import Repository
    from goldgate.sampling.job import Job

config_option = click.option(
    "--config",
    default="goldgate.toml",
    metavar="FILE",
    help="The settings file, from the repository's root.",
    callback=lambda _context, _option, value: Path(value).as_posix(),
)
concurrency_option = click.option(
    "--concurrency",
    type=click.IntRange(min=1),
    metavar="N",
    help="At most this many calls at once to each service. By default it adapts.",
)
base_option = click.option(
    "--base",
    metavar="REF",
    help="Compare with the merge base of this ref. By default, the main branch.",
)
suite_option = click.option("--suite", metavar="NAME", help="Only this suite.")
format_option = click.option(
    "--format",
    "format_",
    type=click.Choice(["text", "json"]),
    default="text",
    help="What to print on standard output.",
)
all_option = click.option(
    "--all", "everything", is_flag=True, help="Run every case, with fresh answers."
)
tag_option = click.option("--tag", "tags", multiple=True, help="Only cases with this tag.")
case_option = click.option("--case", "ids", multiple=True, metavar="ID", help="Only this case.")
trials_option = click.option(
    "--trials", type=click.IntRange(min=1), default=1, metavar="N", help="Answers to each case."
)


def environment() -> Environment:
    """Return the environment variables as they were when the command began."""
    given: Environment = click.get_current_context().obj
    return given


@contextmanager
def local_job(config: str, concurrency: int | None = None) -> Iterator["Job"]:
    """Yield a job on the work tree of the current directory, and show its progress."""
    from goldgate.cli.output import progress
    from goldgate.git.repository import Repository
    from goldgate.sampling.job import Job
    from goldgate.store.retention import owner_of

    with Repository(Path.cwd(), environment=environment()) as repo, progress() as show:
        yield Job(
            repo,
            repo.work_tree(),
            environment(),
            in_repository(repo, config),
            concurrency,
            show,
            branch=repo.branch(),
            in_use=lambda: [owner_of(None, branch) for branch in repo.branches()],
        )


def open_repository() -> "Repository":
    """Return the current directory's repository, with a job's token for fetching stored runs."""
    from goldgate.git.repository import Repository

    # On a developer's machine, GITHUB_TOKEN may be meant for another host than origin.
    token = environment().get("GITHUB_TOKEN") if environment().get("GITHUB_ACTIONS") else None
    return Repository(Path.cwd(), token, environment())


def in_repository(repo: "Repository", config: str) -> str:
    """Return `--config` as a path from the root, even if it was given in full."""
    return os.path.relpath(Path(config).resolve(), repo.root) if config.startswith("/") else config


def base_name(repo: "Repository", given: str | None) -> str:
    """Return the ref given with `--base`, or else the main branch's."""
    usual = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
    if name := given or next(filter(repo.commit, usual), None):
        return name
    raise UsageError("there is no main branch to compare with; name one with --base")
