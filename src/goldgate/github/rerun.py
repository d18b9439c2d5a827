"""Re-running a pull request's check, which no other event's job can turn green."""

from goldgate.config.environment import Environment
from goldgate.github.api import Api
from goldgate.github.payloads import Pull, WorkflowRun, workflow_in


def rerun_check(api: Api, pull: Pull, environment: Environment, *, only_if_red: bool) -> str:
    """Returns a sentence on what was done."""

    def restarted() -> bool:
        return is_running(api, pull, environment)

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
    api.rerun(run, landed=restarted)
    return "the check is running again"


def is_running(api: Api, pull: Pull, environment: Environment) -> bool:
    run = last_check(api, pull, environment)
    return run is not None and run.status != "completed"


def workflow_file(environment: Environment) -> str:
    """The name of this job's workflow file; empty if the runner does not tell."""
    return workflow_in(environment.get("GITHUB_WORKFLOW_REF", ""))


def last_check(api: Api, pull: Pull, environment: Environment) -> WorkflowRun | None:
    """Of this workflow; or, where comments have a workflow apart, of one named for goldgate."""
    runs = api.pull_request_runs(pull.head.sha)
    name, file = environment.get("GITHUB_WORKFLOW"), workflow_file(environment)
    same_file = [run for run in runs if file and run.file == file]
    same_name = [run for run in runs if not (name and run.name) or name == run.name]
    named = [run for run in runs if "goldgate" in f"{run.name} {run.path}".lower()]
    return max(same_file or named or same_name, key=lambda run: run.id, default=None)
