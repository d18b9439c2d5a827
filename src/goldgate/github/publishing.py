"""What may leave the job, and where a report's links lead."""

import logging
import traceback
import warnings
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache

from msgspec.structs import replace

from goldgate.git.tree import Tree
from goldgate.github.inputs import Inputs
from goldgate.github.withholding import withheld
from goldgate.records.errors import GoldgateError, UsageError
from goldgate.records.report import Problem, Report, stopped_by
from goldgate.records.secrets import Redactor
from goldgate.report.links import Links
from goldgate.sampling.job import Job
from goldgate.store.masker import Masker
from goldgate.store.strangers import Strangers
from goldgate.suite.settings_file import parse_settings

_LONGEST_SOUGHT = 1000  # characters of a text that is looked for in the repository


class Publisher(ExitStack):
    """Passes on what a job may publish. While it is open and `withholds`, nothing is logged."""

    def __init__(self) -> None:
        super().__init__()
        self.withholds = False
        self._trees: list[Tree] = []

    def heed(self, job: Job, trees: Iterable[Tree]) -> None:
        """Call it before an agent runs. One revision's `publish_answers = false` is enough."""
        self._trees = list(trees)
        if self.withholds or all(_publishes_answers(job, tree) for tree in self._trees):
            return
        self.withholds = True
        # The SDKs' loggers and warnings quote requests and replies too.
        logging.disable()
        self.callback(logging.disable, logging.NOTSET)
        self.enter_context(warnings.catch_warnings(action="ignore"))

    def report(self, report: Report, job: Job, *, with_traces: bool) -> Report:
        """The report less secrets and strangers' data and, if it `withholds`, less answers."""
        if self.withholds:
            report = withheld(report, cache(self._is_public))
        if not report.relevant:  # no agent has spoken
            return report
        strangers = Strangers.to(job.repo, filter(None, (report.base, report.head)))
        traces = report.traces if with_traces else ()
        if job.is_public:
            mask = Masker(strangers).trial
            traces = [
                replace(t, base=t.base and mask(t.base), head=t.head and mask(t.head))
                for t in traces
            ]
        # Secrets go first: the end of a URL's password, with its host, looks like an address.
        hidden = strangers.hidden(Redactor().record(replace(report, traces=traces)))
        # A digest that happens to be all digits is no card number.
        return replace(hidden, accept_digest=report.accept_digest)

    def problems(self, error: GoldgateError) -> list[Problem]:
        """Those of a job that this error has ended."""
        why = error.message.unquoted if self.withholds else error.message
        return stopped_by(UsageError(Strangers().hidden(Redactor().text(why))))

    def _is_public(self, text: str) -> bool:
        line = text.strip("…").strip()
        can_be_sought = 0 < len(line) <= _LONGEST_SOUGHT and line.replace("\t", " ").isprintable()
        return can_be_sought and any(tree.holding(line) for tree in self._trees)


def without_message(bug: Exception) -> GoldgateError:
    """An error that gives a bug's type and traceback. Its message may quote an answer."""
    frames = "".join(traceback.format_tb(bug.__traceback__))
    return GoldgateError(f"a bug in goldgate:\n{frames}{type(bug).__name__}")


def _publishes_answers(job: Job, tree: Tree) -> bool:
    settings = tree.read(job.config)
    if b"publish_answers" not in (settings or b""):
        return True
    try:
        return parse_settings(settings, job.environment).store.publish_answers
    except GoldgateError:
        return False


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
