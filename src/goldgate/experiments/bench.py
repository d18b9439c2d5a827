"""Trying a variant of the agent on the work tree's cases, without adding to its history."""

from collections.abc import Sequence

from goldgate.changes.surface import Surface
from goldgate.config import fields
from goldgate.records.cases import Case
from goldgate.records.errors import UsageError
from goldgate.sampling.baseline import Recordings
from goldgate.sampling.grader import Subject
from goldgate.sampling.job import Job
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session
from goldgate.sampling.stored_runs import Results


def one_suite(chosen: dict[str, list[Case]], name: str | None) -> str:
    if name is None and len(chosen) == 1:
        return next(iter(chosen))
    if name in chosen:
        return name
    if not chosen:
        raise UsageError("there is no case to run; add one, or complete a draft")
    meant = fields.likely_meant(name or "", chosen)
    raise UsageError(f"choose a suite with --suite: {meant or ', '.join(chosen)}")


def as_observed(job: Job, surface: Surface) -> Surface:
    """Without the prompts and tools that the agent is known not to read."""
    with Results(job) as results:
        return surface.under(results.observed(surface))


def subjects_of(session: Session, suite: str, cases: Sequence[Case]) -> list[Subject]:
    rules = session.rules
    checks = session.runner(rules.tree, rules.settings.suites[suite].agent)
    return [session.grader.subject(case, checks, purpose="experiment") for case in cases]


def sampler_for(
    session: Session, variant: Surface, *, reuse: bool, recordings: Recordings | None = None
) -> Sampler:
    agent = variant.suite.agent
    if not agent.runs_any_revision:
        raise UsageError(
            "goldgate has to start each variant itself; give the agent a `start` command"
        )
    earlier = session.results.earlier(variant, "local") if reuse else []
    run = session.new_run(variant, "local", {})
    run.complete = True
    runner = session.new_runner(variant.tree, agent)
    return Sampler(session, run, runner, earlier, recordings=recordings)
