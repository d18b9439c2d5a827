"""What may leave the job, and where a report's links lead."""

import logging
import re
import traceback
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from enum import Enum, auto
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
from goldgate.store.privacy import Masker, PersonalDataMasker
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
        strangers = PersonalDataMasker.for_repository(
            job.repo, filter(None, (report.base, report.head))
        )
        traces = report.traces if with_traces else ()
        if job.is_public:
            mask = Masker(strangers).trial
            traces = [
                replace(t, base=t.base and mask(t.base), head=t.head and mask(t.head))
                for t in traces
            ]
        # Secrets go first: the end of a URL's password, with its host, looks like an address.
        hidden = strangers.mask(Redactor().record(replace(report, traces=traces)))
        # A digest that happens to be all digits is no card number.
        return replace(hidden, accept_digest=report.accept_digest)

    def problems(self, error: GoldgateError) -> list[Problem]:
        """Those of a job that this error has ended."""
        message, diagnostics = error.message, error.diagnostics
        if self.withholds and message != message.unquoted:
            diagnostics = [Diagnostic(message.unquoted)]
        return stopped_by(UsageError(*PersonalDataMasker().mask(Redactor().record(diagnostics))))

    def _is_public(self, text: str) -> bool:
        line = text.strip("…").strip()
        can_be_sought = 0 < len(line) <= _LONGEST_SOUGHT and line.replace("\t", " ").isprintable()
        return can_be_sought and any(tree.files_containing(line) for tree in self._trees)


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


# A report with nothing that an agent or a model said. A field that has no rule is dropped.


S = TypeVar("S", bound=Struct)
IsPublic = Callable[[str], bool]  # whether the repository holds this text

_NAME = re.compile(r"`(.*?)`", re.DOTALL)


class Rule(Enum):
    """A `Quoting` loses its quote under any of them, and a record follows its own rules."""

    OURS = auto()  # numbers, and the words of goldgate or the repository: as they are
    THEIRS = auto()  # only that there was something is told
    IF_PUBLIC = auto()  # kept where the repository holds it
    NAMING = auto()  # our words, around names in backticks that are kept IF_PUBLIC


def _rules(**names: str) -> dict[str, Rule]:
    return {name: Rule[rule.upper()] for rule, listed in names.items() for name in listed.split()}


RULES: dict[type[Struct], dict[str, Rule]] = {
    Report: _rules(
        ours="""kind head base base_name config dirty verdict base_rate head_rate changes left_out
            score_means
            cases golden_edits edits_block blockers problems notes accept_digest accepted_by
            estimated_calls spending seconds saved confirmed unreplayed advises unseen_calls
            withholds_answers still_broken wider_digests scores changed_most partial""",
        if_public="models",
    ),
    CaseReport: _rules(
        ours="""suite id place selected why outcome base head seconds cause turn unchanged
            request_change may_be_worse undecided""",
        theirs="reason forbidden",
    ),
    Problem: _rules(ours="code cases place facts advice", theirs="detail"),
    RequestDifference: _rules(
        ours="call by_chance", naming="part others", if_public="before after"
    ),
    GoldenEdit: _rules(
        ours="id kind suite path line details content is_case renamed_to masks_failure"
    ),
    Change: _rules(ours="kind path line name summary"),
    Spend: _rules(ours="stage calls usage cost_usd is_estimate saved_usd", if_public="model"),
    Usage: _rules(
        ours="""input_tokens output_tokens cache_read_tokens cache_write_tokens
            hour_write_tokens web_searches audio_seconds"""
    ),
    Place: _rules(ours="path line last removed"),
    ScoreChange: _rules(ours="suite name base head change cases interval blocks moved"),
    Moved: _rules(ours="id base head lost"),
    Saved: _rules(ours="calls cost_usd"),
    ScoreMean: _rules(ours="suite name mean cases"),
    CaseScore: _rules(ours="id mean missed"),
    Tally: _rules(ours="passed trials"),
}


def withheld(report: Report, is_public: IsPublic) -> Report:
    """The report with its verdict, ids, counts and places, and none of the agent's words."""
    bare = _record(report, is_public)
    return replace(
        bare,
        # Those that differed only in their quotes are now the same.
        problems=list(dict.fromkeys(bare.problems)),
        notes=list(dict.fromkeys(bare.notes)),
        withholds_answers=report.relevant,
    )


def _record(record: S, is_public: IsPublic) -> S:
    """Made anew from the fields that have a rule, so that any other takes its default."""
    rules = RULES[type(record)].items()
    fields = {name: _value(getattr(record, name), rule, is_public) for name, rule in rules}
    return type(record)(**fields)


def _value(value: Any, rule: Rule, is_public: IsPublic) -> Any:
    if isinstance(value, Struct):
        return _record(value, is_public) if type(value) in RULES else None
    if isinstance(value, list | tuple):
        items = (_value(item, rule, is_public) for item in value)
        return type(value)(item for item in items if item is not None)
    if isinstance(value, str):
        return value and _text(value, rule, is_public)
    return value if isinstance(value, int | float) else None


def _text(text: str, rule: Rule, is_public: IsPublic) -> str | None:
    if isinstance(text, Quoting):
        return text.unquoted
    match rule:
        case Rule.OURS:
            return text
        case Rule.THEIRS:
            return WITHHELD
        case Rule.IF_PUBLIC:
            return text if is_public(text) else None
        case Rule.NAMING:
            return _NAME.sub(lambda name: name[0] if is_public(name[1]) else "`…`", text)
