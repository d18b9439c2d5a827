"""What of a report may leave the job, and where its links lead."""

from msgspec.structs import replace

from goldgate.github.inputs import Inputs
from goldgate.records.report import Report
from goldgate.records.secrets import Redactor
from goldgate.report.links import Links
from goldgate.sampling.job import Job
from goldgate.store.masker import Masker
from goldgate.store.strangers import Strangers


def publishable(report: Report, job: Job, *, with_traces: bool) -> Report:
    if not report.relevant:  # no agent has spoken
        return report
    strangers = Strangers.to(job.repo, filter(None, (report.base, report.head)))
    traces = report.traces if with_traces else ()
    if job.is_public or not report.publishes_answers:
        mask = Masker(strangers, answers=report.publishes_answers).trial
        traces = [
            replace(each, base=each.base and mask(each.base), head=each.head and mask(each.head))
            for each in traces
        ]
    # Secrets go first: the end of a URL's password, with its host, looks like an address.
    hidden = strangers.hidden(Redactor().record(replace(report, traces=traces)))
    # A digest that happens to be all digits is no card number.
    digest, withholds = report.accept_digest, not report.publishes_answers
    return replace(hidden, accept_digest=digest, withholds_answers=withholds)


def links_of(report: Report, inputs: Inputs, pull_request: int | None) -> Links:
    names = ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")
    server, repository, run_id = (inputs.environment.get(name) for name in names)
    if not (server and repository):
        return Links()
    run = f"{server}/{repository}/actions/runs/{run_id}" if run_id else None
    diff = (
        f"pull/{pull_request}/files" if pull_request else f"compare/{report.base}...{report.head}"
    )
    # A later step uploads the page, so its own address does not exist yet.
    page = f"{run}#artifacts" if run and inputs.html and report.traces else None
    return Links(run, page, f"{server}/{repository}/{diff}")
