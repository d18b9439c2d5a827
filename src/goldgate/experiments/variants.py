"""Makes variants of the agent, at another ref or with another model or prompt, and runs them.

A variant always answers the work tree's cases, and its trials do not appear in `history`.
"""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from goldgate.changes.surface import Surface
from goldgate.config import fields
from goldgate.config.settings import Agent
from goldgate.git.repository import Repository
from goldgate.records.cases import Case
from goldgate.records.errors import UsageError
from goldgate.sampling.baseline import Recordings
from goldgate.sampling.grader import Subject
from goldgate.sampling.job import Job
from goldgate.sampling.sampler import Sampler
from goldgate.sampling.session import Session
from goldgate.sampling.stored_runs import StoredRuns
from goldgate.suite.revision import Revision, load_base


def choose_suite(chosen: dict[str, list[Case]], name: str | None) -> str:
    """Return the suite called `name`, or the only suite if no name is given."""
    if name is None and len(chosen) == 1:
        return next(iter(chosen))
    if name in chosen:
        return name
    if not chosen:
        raise UsageError("there is no case to run; add one, or complete a draft")
    meant = fields.likely_meant(name or "", chosen)
    raise UsageError(f"choose a suite with --suite: {meant or ', '.join(chosen)}")


def variants_of(
    job: Job,
    revision: Revision,
    suite: str,
    refs: Sequence[str],
    models: Sequence[str],
    prompts: Sequence[str],
) -> dict[str, Surface]:
    """Return a variant for each combination of ref, model and prompt, by its display name.

    If there is only one, the work tree's agent is put before it, to compare it with.
    """
    current = as_observed(job, Surface(revision.tree, revision.settings, suite))
    found = {}
    for ref, model, prompt in itertools.product(refs or [""], models or [""], prompts or [""]):
        variant = as_observed(job, _at_ref(job.repo, revision, suite, ref)) if ref else current
        variant = _with_model(variant, model) if model else variant
        variant = _with_prompt(variant, prompt) if prompt else variant
        found[" + ".join(filter(None, (ref, model, prompt)))] = variant
    if "" in found:
        raise UsageError("name the variants with --ref, --model or --prompt")
    return found if len(found) > 1 else {"work tree": current} | found


def as_observed(job: Job, surface: Surface) -> Surface:
    """Return `surface` without the files that stored runs show the agent never to read."""
    with StoredRuns(job) as results:
        return surface.under(results.observed(surface))


def subjects_of(session: Session, suite: str, cases: Sequence[Case]) -> list[Subject]:
    """Return the cases paired with the work tree's graders, and marked as an experiment's."""
    rules = session.rules
    checks = session.runner(rules.tree, rules.settings.suites[suite].agent)
    return [session.grader.subject(case, checks, purpose="experiment") for case in cases]


def sampler_for(
    session: Session, variant: Surface, *, reuse: bool, recordings: Recordings | None = None
) -> Sampler:
    """Return a sampler that runs `variant`. With `reuse`, it uses stored answers first."""
    agent = variant.suite.agent
    if not agent.runs_any_revision:
        raise UsageError(
            "goldgate has to start each variant itself; give the agent a `start` command"
        )
    earlier = session.stored_runs.earlier(variant, "local") if reuse else []
    run = replace(session.new_run(variant, "local", {}), complete=True)
    runner = session.new_runner(variant.tree, agent)
    return Sampler(session, variant, run, runner, earlier, recordings=recordings)


def _at_ref(repo: Repository, revision: Revision, suite: str, ref: str) -> Surface:
    there = load_base(repo.tree(ref), revision)
    settings = there.settings if suite in there.settings.suites else revision.settings
    return Surface(there.tree, settings, suite)


def _with_model(surface: Surface, model: str) -> Surface:
    """Return the variant that uses `model`.

    It changes the agent's `model` setting if there is one, or else the one variable with MODEL in
    its name, or else the one model that the agent's files name.
    """
    agent = surface.suite.agent
    if other := agent.with_model(model):
        return _with_agent(surface, other)
    if names := [name for name in agent.env if "MODEL" in name.upper()]:
        return _with_agent(surface, replace(agent, env=agent.env | {_only(names, "model"): model}))
    found = {
        path: ids
        for path, reading in surface.readings.items()
        if (ids := {each.value for each in reading.findings if each.value})
    }
    old = _only(sorted(set().union(*found.values())), "model")
    pattern = re.compile(rb"(?<![\w.-])%b(?![\w.-])" % re.escape(old.encode()))
    edits = {path: pattern.sub(lambda _: model.encode(), surface.tree.blob(path)) for path in found}
    return Surface(surface.tree.edited(edits), surface.settings, surface.name, surface.footprint)


def _with_prompt(surface: Surface, given: str) -> Surface:
    """Return the variant with a prompt file replaced. `given` is "NEW" or "OLD=NEW"."""
    target, _, source = given.rpartition("=")
    whole_files = [span.path for span in surface.prompts if not span.name and span.path != source]
    target = target or surface.suite.agent.named_files.get("prompt") or _only(whole_files, "prompt")
    if (path := surface.tree.resolve(target)) is None:
        raise UsageError(f"--prompt: the repository has no file {target}")
    try:
        text = Path(source).read_bytes()
    except OSError as error:
        raise UsageError(f"--prompt: cannot read {source}: {error.strerror}") from None
    return Surface(surface.tree.edited({path: text}), surface.settings, surface.name)


def _with_agent(surface: Surface, agent: Agent) -> Surface:
    suites = surface.settings.suites | {surface.name: replace(surface.suite, agent=agent)}
    settings = replace(surface.settings, suites=suites)
    return Surface(surface.tree, settings, surface.name, surface.footprint)


def _only(candidates: Sequence[str], what: str) -> str:
    """Return the one candidate, or raise a UsageError that says how to choose."""
    if len(candidates) == 1:
        return candidates[0]
    advice = {
        "model": "have the agent read it from one variable under `env`, named like MODEL",
        "prompt": "say which to replace, as --prompt OLD=NEW",
    }
    found = ", ".join(candidates) or "none"
    raise UsageError(f"--{what}: the agent must have exactly one (found: {found}); {advice[what]}")
