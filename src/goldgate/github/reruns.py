"""Re-running a pull request's check, and starting the run of the base branch that it waits for.

Only its own job can turn a check green, so an acceptance or a new baseline has to re-run it.

A check stores that it waits before it looks for a run of the base, and that run stores its baseline
before it looks for checks. So whichever of the two comes second sees the other.
"""

import time
from collections.abc import Collection

from msgspec.structs import replace

from goldgate.config.environment import Environment
from goldgate.github import runner
from goldgate.github.api import Api, GitHubRefusal
from goldgate.github.payloads import Pull, WorkflowRun, workflow_in
from goldgate.records.errors import GoldgateError
from goldgate.records.report import Report
from goldgate.sampling.job import Job
from goldgate.sampling.stored_runs import StoredRuns
from goldgate.suite.settings_file import parse_settings

PATIENCE = 120.0  # seconds for all the checks that are still running
POLL = 5.0
_WAITING_REMEDY = "run the base branch"
_TO_THE_SECOND = len("2027-01-01T00:00:00")


def rerun_check(api: Api, pull: Pull, environment: Environment, *, only_if_red: bool) -> str:
    """Re-run the pull request's check if that can help, and return a sentence on what was done."""

    def restarted() -> bool:
        return _is_running(api, pull, environment)

    run = last_check(api, pull, environment)
    if run is None:
        return f"goldgate has no pull_request run for {pull.head.sha[:7]} to re-run"
    if run.status != "completed":
        return "the check is still running; re-run it if it ends red"
    if only_if_red and run.conclusion == "success":
        return "the check is green already"
    # A run for the old head would take the place of the new head's, which shares its group.
    if (head := api.head_of(pull.number) or pull.head.sha) != pull.head.sha:
        return f"the head has moved to {head[:7]}, which has a check of its own"
    api.rerun(run, took_effect=restarted)
    return "the check is running again"


def last_check(api: Api, pull: Pull, environment: Environment) -> WorkflowRun | None:
    """Return the newest workflow run that checks the pull request's head, if there is one.

    It is a run of this job's workflow or, if comments have their own, of one named for goldgate.
    """
    runs = api.pull_request_runs(pull.head.sha)
    name, file = environment.get("GITHUB_WORKFLOW"), _workflow_file(environment)
    same_file = [run for run in runs if file and run.file == file]
    same_name = [run for run in runs if not (name and run.name) or name == run.name]
    named = [run for run in runs if "goldgate" in f"{run.name} {run.path}".lower()]
    return max(same_file or named or same_name, key=lambda run: run.id, default=None)


def with_base_run(api: Api, job: Job, report: Report, branch: str, afterwards: str) -> Report:
    """If the report waits for a run of `branch`, start one, and return the report saying so.

    `afterwards` tells the user how this check gets its verdict once that run has ended.
    """
    workflow = _workflow_file(job.environment)
    waits = any(problem.remedy == _WAITING_REMEDY for problem in report.problems)
    if not (waits and workflow) or report.accepted_by or job.part:
        return report
    try:
        _start_once(api, job, workflow, branch, {case.suite for case in report.cases})
        advice = f"a run of `{branch}` was started to tell. When it ends, {afterwards}"
    except GoldgateError as error:
        advice = (
            f"a run of `{branch}` would tell, but {_why_not(error, job, workflow, branch)}. "
            f'To start it by hand, press "Run workflow" under Actions, `{workflow}`, and choose '
            f"`{branch}`; then re-run this check"
        )
    problems = [
        replace(p, advice=advice) if p.remedy == _WAITING_REMEDY else p for p in report.problems
    ]
    return replace(report, problems=problems)


def rerun_waiting(api: Api, job: Job, report: Report, since: str, faults: list[str]) -> None:
    """Re-run the checks that wait for a baseline which the job's branch has got since then."""
    # Without a new baseline, a check would only start the same run again.
    numbers = _waiting_pulls(job, {case.suite for case in report.cases}, since)
    if not numbers:
        return
    settings = parse_settings(job.on_disk.read(job.config), job.environment)
    only_if_red = settings.gate.mode != "advise"  # where a check that waits is green
    deadline = time.monotonic() + PATIENCE
    for number in sorted(numbers):
        with runner.warn_on_fault(faults):
            pull = api.pull(number)
            if pull.state != "open" or pull.base.ref != job.branch:
                continue
            while _is_running(api, pull, job.environment) and time.monotonic() < deadline:
                time.sleep(POLL)
            done = rerun_check(api, pull, job.environment, only_if_red=only_if_red)
            runner.annotate("notice", f"#{pull.number} waited for this run: {done}")


def _is_running(api: Api, pull: Pull, environment: Environment) -> bool:
    run = last_check(api, pull, environment)
    return run is not None and run.status != "completed"


def _workflow_file(environment: Environment) -> str:
    """Return the name of this job's workflow file, or "" if the runner does not say."""
    return workflow_in(environment.get("GITHUB_WORKFLOW_REF", ""))


def _start_once(api: Api, job: Job, workflow: str, branch: str, suites: Collection[str]) -> None:
    """Start the workflow on the branch, unless a run that will see this check is on its way."""

    def is_coming() -> bool:
        try:
            runs = api.dispatched_runs(branch)
        except GitHubRefusal:
            return False
        return any(
            run.file == workflow and run.status != "completed" and not _has_stored(job, run, suites)
            for run in runs
        )

    if not is_coming():
        api.dispatch(workflow, branch, took_effect=is_coming)


def _has_stored(job: Job, run: WorkflowRun, suites: Collection[str]) -> bool:
    """Return whether the run has stored a baseline, and so may have looked for checks already."""
    if run.status != "in_progress":
        return False
    started = (run.run_started_at or run.created_at)[:_TO_THE_SECOND]
    with StoredRuns(job) as results:
        return any(
            stored.git_sha == run.head_sha and stored.ran_at >= started
            for suite in suites
            for stored in results.newest_baselines(suite)
        )


def _waiting_pulls(job: Job, suites: Collection[str], since: str) -> set[int]:
    """Return the pull requests that wait in a suite whose new baseline has reached the remote."""
    from goldgate.store.remote import RemoteStore
    from goldgate.store.run_file import safe_name

    with StoredRuns(job) as results:
        stored = {
            file.suite
            for file in RemoteStore(job.repo, results.store).listing()
            if file.is_baseline and file.state != "partial" and file.ran_at >= since
        }
        renewed = [suite for suite in suites if safe_name(suite) in stored]
        checks = [run for suite in renewed for run in results.waiting(suite)]
    return {run.pull_request for run in checks if run.pull_request}


def _why_not(error: GoldgateError, job: Job, workflow: str, branch: str) -> str:
    """Return why the run could not be started and what to change, as part of a sentence."""
    status = error.status if isinstance(error, GitHubRefusal) else None
    if status == 422 and "workflow_dispatch" in str(error):
        return (
            "the workflow has no trigger for it. Add the line `workflow_dispatch:` under `on:` in "
            f"`.github/workflows/{workflow}` on `{branch}`"
        )
    if status == 403 and not job.has_secrets:
        return "this job's token is read-only, and cannot start one"
    if status == 403:
        return (
            "this job may not start one. Add the line `actions: write` under the job's "
            f"`permissions:` in `.github/workflows/{workflow}`"
        )
    return str(error)
