"""One job, from its event to its exit status. Whatever goes wrong, the job writes a report."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from goldgate.config.environment import Environment
from goldgate.git.repository import NoRepository, Repository
from goldgate.github import revisions
from goldgate.github.activities import Activities, may_accept_own
from goldgate.github.api import Api, in_background
from goldgate.github.commands import read_command
from goldgate.github.event import (
    Activity,
    Evaluate,
    Gate,
    PassOnAcceptance,
    ReadCommand,
    RunWithSecrets,
    Skip,
    WatchDrift,
    activity,
    read_event,
)
from goldgate.github.issues import update_drift_issue
from goldgate.github.payloads import Comment, Pull
from goldgate.github.publishing import Publisher, links_of, without_message
from goldgate.github.reruns import rerun_check
from goldgate.github.runner import read_inputs, warn_on_fault, write_results, write_skip
from goldgate.github.sticky import StickyComment
from goldgate.records.errors import GoldgateError, Quoting, UsageError
from goldgate.records.report import Report
from goldgate.records.trials import days_ago
from goldgate.report.links import Links
from goldgate.sampling.job import Job, Progress
from goldgate.store.retention import owner_of
from goldgate.suite.shards import parse_shard


class Action:
    def __init__(self, environment: Environment, progress: Progress) -> None:
        self._progress = progress
        self._inputs = read_inputs(environment)
        self._environment = self._inputs.environment
        self._api = Api(environment, self._inputs.github_token)
        self._sticky = StickyComment(self._api, self._inputs.config)
        self._publisher = Publisher()
        self._is_public = True
        self._is_shard = self._inputs.shard[:1].isdigit()  # of a matrix, which one job merges
        self._activity: Activity | None = None
        self._early_comments: Future[list[Comment]] | None = None

    def run(self) -> int:
        """Do what the event calls for, report on it, and return the exit status."""
        with self._publisher:
            return self._run()

    def _run(self) -> int:
        try:
            self._activity = wanted = self._decide()
            if isinstance(wanted, Skip):
                write_skip(wanted.why, self._environment)
                return 0
            report = self._evaluate(wanted)
            status = 0 if self._is_shard else report.exit_status
        except GoldgateError as error:
            report, status = self._not_evaluated(error), error.exit_status
        except KeyboardInterrupt:  # a cancelled job has seconds left, so GitHub is not asked
            self._write(self._not_evaluated(GoldgateError("The job was cancelled; re-run it.")))
            raise
        except Exception as error:
            bug = Quoting("A bug in goldgate, shown in the log", f": {error!r}")
            self._finish(self._not_evaluated(GoldgateError(bug)))
            if self._publisher.withholds:
                raise without_message(error) from None
            raise
        self._finish(report)
        return status

    def _decide(self) -> Evaluate | Skip:
        """Return what is left to do for the event, after acting on any `/goldgate accept`."""
        event = read_event(self._environment)
        self._is_public = not event.payload.repository.private
        wanted = activity(event)
        if isinstance(wanted, ReadCommand):
            command = read_command(self._api, wanted)
            return self._pass_on(command) if isinstance(command, PassOnAcceptance) else command
        if isinstance(wanted, Gate) and not self._is_shard:
            # Importing PyGithub and asking GitHub take as long as gating an unrelated change.
            number = wanted.pull.number
            self._early_comments = in_background(lambda: self._api.comments(number))
        return wanted

    def _pass_on(self, acceptance: PassOnAcceptance) -> Skip:
        """Re-run the check so that it sees an acceptance. This job then has nothing to evaluate."""
        if self._is_shard:
            return Skip("this is a shard")
        pull = acceptance.pull
        done = rerun_check(self._api, pull, self._environment, only_if_red=True)
        if not pull.check_may_comment:
            with warn_on_fault([]):
                if self._acceptance_counts(acceptance):
                    self._sticky.note_acceptance(pull, acceptance.digest, acceptance.by.login)
        return Skip(done)

    def _acceptance_counts(self, acceptance: PassOnAcceptance) -> bool:
        """Return False if the author accepted their own change, and the settings forbid that."""
        pull = acceptance.pull
        if pull.user and pull.user.login != acceptance.by.login:
            return True
        with self._job() as job:
            return may_accept_own(job, *revisions.fetch_pull(job.repo, pull))

    def _evaluate(self, wanted: Evaluate) -> Report:
        with self._job() as job:
            report = Activities(job, self._api, self._publisher).evaluate(wanted)
            return self._publisher.report(report, job, with_traces=bool(self._inputs.html))

    @contextmanager
    def _job(self) -> Iterator[Job]:
        inputs = self._inputs
        workspace = Path(self._environment.get("GITHUB_WORKSPACE") or ".")
        # A step may name a folder of its own, where the repository was checked out to a `path`.
        folder = Path() if Path.cwd().is_relative_to(workspace.resolve()) else workspace
        try:
            repo = Repository(folder, inputs.github_token, self._environment)
        except NoRepository as error:
            raise UsageError(f"{error}; put `actions/checkout` before this step") from None
        with repo:
            yield Job(
                repo,
                on_disk=repo.tree("HEAD"),
                environment=self._environment,
                config=inputs.config,
                concurrency=inputs.parallelism(),
                progress=self._progress,
                publish=True,
                shard=parse_shard(inputs.shard) if inputs.shard else None,
                is_public=self._is_public,
                in_use=self._in_use,
            )

    def _in_use(self) -> list[str]:
        """Return the branches and pull requests whose recordings must be kept.

        That includes one that has just been merged, since its push has yet to use them.
        """
        branches, pulls = [read_event(self._environment).payload.repository.default_branch], []
        with suppress(GoldgateError):  # recordings are only a cache
            pulls = self._api.active_pulls(closed_since=days_ago(1 / 24))
        branches += (pull.base.ref for pull in pulls)
        return [*(owner_of(None, b) for b in branches), *(owner_of(pull.number) for pull in pulls)]

    def _finish(self, report: Report) -> None:
        """Update the comment or issue, and write the outputs even if that fails."""
        faults: list[str] = []
        try:
            if not self._is_shard:
                self._update_github(report, faults)
        finally:
            self._write(replace(report, notes=list(dict.fromkeys([*report.notes, *faults]))))

    def _update_github(self, report: Report, faults: list[str]) -> None:
        match self._activity:
            case Gate(pull, has_secrets):
                with warn_on_fault(faults, may_write=has_secrets):
                    self._comment(pull, report)
            case RunWithSecrets(pull):
                with warn_on_fault(faults):
                    self._comment(pull, report)
                with warn_on_fault(faults):
                    print(rerun_check(self._api, pull, self._environment, only_if_red=False))
            case WatchDrift(is_trunk=True):
                with warn_on_fault(faults):
                    update_drift_issue(self._api, self._inputs.config, report, self._links(report))

    def _comment(self, pull: Pull, report: Report) -> None:
        early = None if report.relevant else self._early_comments  # stale after an evaluation
        thread = early.result() if early else self._api.comments(pull.number)
        self._sticky.write(pull, report, thread, self._links(report))

    def _write(self, report: Report) -> None:
        write_results(report, self._inputs, self._links(report), partial=self._is_shard)

    def _links(self, report: Report) -> Links:
        wanted = self._activity
        number = wanted.pull.number if isinstance(wanted, Gate | RunWithSecrets) else None
        return links_of(report, self._inputs, number)

    def _not_evaluated(self, error: GoldgateError) -> Report:
        """Return the report of a job that this error ended."""
        wanted = self._activity
        head = wanted.pull.head.sha if isinstance(wanted, Gate | RunWithSecrets) else ""
        head = head or self._environment.get("GITHUB_SHA", "")
        return Report(
            "check",
            head,
            verdict="inconclusive",
            problems=self._publisher.problems(error),
            withholds_answers=self._publisher.withholds,
        )
