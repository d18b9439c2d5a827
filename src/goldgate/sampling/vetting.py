"""Refusing the answers of a server that may not be running the revision under test."""

from collections.abc import Callable
from functools import cache

from goldgate.agents.serving import why_not_serving
from goldgate.changes.surface import Surface
from goldgate.records.answers import Answer
from goldgate.records.errors import ServiceDown
from goldgate.sampling.job import Job


def vetter(job: Job, surface: Surface) -> Callable[[Answer], None]:
    """A function that raises ServiceDown for such an answer."""
    tree = surface.tree
    # A preview deployment is of the pull request's head, which is the test merge's parent 2.
    commits = [tree.sha, *(job.repo.parents(tree.sha)[1:2] if job.pull_request else [])]

    @cache
    def why_not(revision: str | None) -> str | None:
        on_disk = tree.id == job.on_disk.id
        return why_not_serving(surface.suite.agent, revision, commits, on_disk, job.environment)

    def vet(answer: Answer) -> None:
        if why := why_not(answer.revision):
            raise ServiceDown(why)

    return vet
