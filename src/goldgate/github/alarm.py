"""The issue that a push opens when it breaks cases on its branch, and that later runs close."""

from msgspec.structs import replace

from goldgate.github import falls
from goldgate.github.api import Api
from goldgate.github.client import GitHubRefusal
from goldgate.github.issues import KeptIssue
from goldgate.github.merges import Merges
from goldgate.github.publishing import Publisher
from goldgate.records.report import Report
from goldgate.records.trials import days_ago
from goldgate.report.wording import count
from goldgate.sampling.job import Job

_RERUN_DAYS = 31  # after which GitHub no longer re-runs a job


def with_alarm(api: Api, job: Job, merges: Merges, publisher: Publisher, report: Report) -> Report:
    """Brings the issue of the job's branch up to date. Returns the report, saying if it is open."""
    branch, has_fallen = job.branch or "", bool(report.having("regressed"))
    issue = KeptIssue(api, job.config, f"cases have broken on {branch}", "broken", branch)
    try:
        found = [each for each in issue.open_ones() if falls.read(each.body)]
    except GitHubRefusal:
        if has_fallen:
            raise
        return report  # a token that cannot list issues has opened none
    if not (found or has_fallen):
        return report

    public = publisher.report(report, job, with_traces=False)
    before = [fall for each in found for fall in falls.read(each.body)]
    # The job of an older commit, as on a re-run, may be from before the cases broke.
    now = [falls.after(fall, public) for fall in before] if found and _is_tip(job) else before
    if has_fallen:
        closed = issue.closed_since(days_ago(_RERUN_DAYS).partition(".")[0] + "Z")
        known = [*before, *(fall for each in closed for fall in falls.read(each.body))]
        if cases := falls.unreported(public, known):
            now = [*now, falls.fall_of(public, cases, merges.commits(report.base))]
    broken = len(falls.failing(now))
    if now != before or len(found) > 1:
        issue.keep(found, falls.written(now, public, branch, issue.marker.room), is_open=broken > 0)
    if not (found and broken):
        return report
    cases_are = count(broken, "case is", "cases are")
    note = f"{cases_are} still broken on `{branch}`; see issue {found[0].number}."
    return replace(report, still_broken=broken, notes=[note, *report.notes])


def _is_tip(job: Job) -> bool:
    ref = f"refs/heads/{job.branch}"
    return job.repo.fetch_merge_base(ref, ref) == job.on_disk.sha
