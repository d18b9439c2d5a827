"""What may leave the job, and where a report's links lead."""

import logging
import re
import traceback
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from goldgate.git.tree import Tree
from goldgate.github.runner import Inputs
from goldgate.records.answers import Usage
from goldgate.records.errors import WITHHELD, Diagnostic, GoldgateError, Quoting, UsageError
from goldgate.records.report import (
    CaseReport,
    CaseScore,
    Change,
    GoldenEdit,
    Moved,
    Place,
    Problem,
    Report,
    RequestDifference,
    Saved,
    ScoreChange,
    ScoreMean,
    Spend,
    stopped_by,
)
from goldgate.records.secrets import Redactor
from goldgate.records.tally import Tally
from goldgate.report.links import Links
from goldgate.sampling.job import Job
from goldgate.store.privacy import RULES as STORED_RULES
from goldgate.store.privacy import Masker, PersonalDataMasker, Rule, field_rules
from goldgate.suite.settings_file import parse_settings

S = TypeVar("S", bound=Struct)
_IsPublic = Callable[[str], bool]  # whether the repository holds this text
_NAME = re.compile(r"`(.*?)`", re.DOTALL)

_LONGEST_SOUGHT = 1000  # characters of a text that is looked for in the repository

# What is left of a report under `publish_answers = false`. A field that has no rule is dropped.
# Under any rule, a `Quoting` loses its quote and a record follows its own rules.
RULES: dict[type[Struct], dict[str, Rule]] = {
    Report: field_rules(
        kept="""kind head base base_name config dirty verdict base_rate head_rate changes left_out
            score_means
            cases golden_edits edits_block blockers problems notes accept_digest accepted_by
            estimated_calls spending seconds saved confirmed unreplayed advises unseen_calls
            withholds_answers still_broken wider_digests scores changed_most partial""",
        if_public="models",
    ),
    CaseReport: field_rules(
        kept="""suite id place selected why outcome base head seconds cause turn unchanged
            request_change may_be_worse undecided""",
        reason="reason forbidden",
    ),
    Problem: field_rules(kept="code cases place facts advice", reason="detail"),
    RequestDifference: field_rules(
        kept="call by_chance", names_if_public="part others", if_public="before after"
    ),
    GoldenEdit: field_rules(
        kept="id kind suite path line details content is_case renamed_to masks_failure"
    ),
    Change: field_rules(kept="kind path line name summary"),
    Spend: field_rules(kept="stage calls usage cost_usd is_estimate saved_usd", if_public="model"),
    Usage: STORED_RULES[Usage],
    Place: field_rules(kept="path line last removed"),
    ScoreChange: field_rules(kept="suite name base head change cases interval blocks moved"),
    Moved: field_rules(kept="id base head lost"),
    Saved: field_rules(kept="calls cost_usd"),
    ScoreMean: field_rules(kept="suite name mean cases"),
    CaseScore: field_rules(kept="id mean missed"),
    Tally: field_rules(kept="passed trials"),
}


class Publisher(ExitStack):
    """Masks what the job publishes, and applies `publish_answers = false`.

    It is a context manager. While it is open and `withholds`, nothing is logged.
    """

    def __init__(self) -> None:
        super().__init__()
        self.withholds = False
        self._trees: list[Tree] = []

    def read_settings(self, job: Job, trees: Iterable[Tree]) -> None:
        """Start withholding answers if any of these revisions asks for it.

        Call it before an agent runs.
        """
        self._trees = list(dict.fromkeys(trees))
        if self.withholds or all(_publishes_answers(job, tree) for tree in self._trees):
            return
        self.withholds = True
        # The SDKs' loggers and warnings quote requests and replies too.
        logging.disable()
        self.callback(logging.disable, logging.NOTSET)
        self.enter_context(warnings.catch_warnings(action="ignore"))

    def report(self, report: Report, job: Job, *, with_traces: bool) -> Report:
        """Return the report less secrets and personal data and, if it `withholds`, less answers."""
        if self.withholds:
            report = withheld(report, cache(self._is_public))
        if not report.relevant:  # no agent has spoken
            return report
        commits = filter(None, (report.base, report.head))
        personal_data = PersonalDataMasker.for_repository(job.repo, commits)
        traces = report.traces if with_traces else ()
        if job.is_public:
            mask = Masker(personal_data).trial
            traces = [
                replace(t, base=t.base and mask(t.base), head=t.head and mask(t.head))
                for t in traces
            ]
        # Secrets go first: the end of a URL's password, with its host, looks like an address.
        masked = personal_data.mask(Redactor().record(replace(report, traces=traces)))
        # A digest that happens to be all digits is no card number.
        return replace(masked, accept_digest=report.accept_digest)

    def problems(self, error: GoldgateError) -> list[Problem]:
        """Return the problems that an error amounts to, masked as a report is."""
        message, diagnostics = error.message, error.diagnostics
        if self.withholds and message != message.unquoted:
            diagnostics = [Diagnostic(message.unquoted)]
        return stopped_by(UsageError(*PersonalDataMasker().mask(Redactor().record(diagnostics))))

    def _is_public(self, text: str) -> bool:
        """Return whether one of the revisions holds this line of text."""
        line = text.strip("…").strip()
        can_be_sought = 0 < len(line) <= _LONGEST_SOUGHT and line.replace("\t", " ").isprintable()
        return can_be_sought and any(tree.files_containing(line) for tree in self._trees)


def without_message(bug: Exception) -> GoldgateError:
    """Return an error with a bug's type and traceback but not its message, which may quote."""
    frames = "".join(traceback.format_tb(bug.__traceback__))
    return GoldgateError(f"a bug in goldgate:\n{frames}{type(bug).__name__}")


def links_of(report: Report, inputs: Inputs, pull_request: int | None) -> Links:
    """Return the addresses of the job, its HTML page and the diff, for a report to link to."""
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


def withheld(report: Report, is_public: _IsPublic) -> Report:
    """Return the report with its verdict, ids, counts and places, and none of the agent's words."""
    bare = _withheld_record(report, is_public)
    return replace(
        bare,
        # Those that differed only in their quotes are now the same.
        problems=list(dict.fromkeys(bare.problems)),
        notes=list(dict.fromkeys(bare.notes)),
        withholds_answers=report.relevant,
    )


def _publishes_answers(job: Job, tree: Tree) -> bool:
    """Return the setting `publish_answers`. False if settings that name it do not load."""
    settings = tree.read(job.config)
    if b"publish_answers" not in (settings or b""):
        return True
    try:
        return parse_settings(settings, job.environment).store.publish_answers
    except GoldgateError:
        return False


def _withheld_record(record: S, is_public: _IsPublic) -> S:
    """Return a record built from the fields that have a rule. Any other takes its default."""
    rules = RULES[type(record)].items()
    fields = {name: _withheld_value(getattr(record, name), rule, is_public) for name, rule in rules}
    return type(record)(**fields)


def _withheld_value(value: Any, rule: Rule, is_public: _IsPublic) -> Any:
    if isinstance(value, Struct):
        return _withheld_record(value, is_public) if type(value) in RULES else None
    if isinstance(value, list | tuple):
        items = (_withheld_value(item, rule, is_public) for item in value)
        return type(value)(item for item in items if item is not None)
    if isinstance(value, str):
        return value and _withheld_text(value, rule, is_public)
    return value if isinstance(value, int | float) else None


def _withheld_text(text: str, rule: Rule, is_public: _IsPublic) -> str | None:
    if isinstance(text, Quoting):
        return text.unquoted
    match rule:
        case Rule.KEPT:
            return text
        case Rule.REASON:
            return WITHHELD
        case Rule.IF_PUBLIC if is_public(text):
            return text
        case Rule.NAMES_IF_PUBLIC:
            return _NAME.sub(lambda name: name[0] if is_public(name[1]) else "`…`", text)
    return None
