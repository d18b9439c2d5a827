"""An issue that goldgate opens, edits and closes, and the one about drift."""

import re
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from goldgate.config.settings import SETTINGS_FILE
from goldgate.github.api import Api, GitHubRefusal
from goldgate.github.merges import Commit, Merges
from goldgate.github.payloads import Issue
from goldgate.github.publishing import Publisher
from goldgate.github.sticky import MARKER_START, Marker
from goldgate.records.digest import digest
from goldgate.records.report import CaseReport, Report
from goldgate.records.trials import days_ago
from goldgate.report import markdown
from goldgate.report.links import Links
from goldgate.report.markdown import code, escape
from goldgate.report.plain import clip
from goldgate.report.wording import count
from goldgate.sampling.job import Job


class KeptIssue:
    """There is one for each settings file and `subject`."""

    def __init__(self, api: Api, config: str, title: str, *subject: str) -> None:
        self._api = api
        which = "" if config == SETTINGS_FILE else f" ({config})"
        self._title = f"goldgate: {title}{which}"[:256]
        self.marker = Marker(api, config, *subject)

    def open_ones(self) -> list[Issue]:
        """Two jobs that both found none leave two."""
        return self.marker.own(self._api.own_issues(state="open"))

    def closed_since(self, time: str) -> list[Issue]:
        return self.marker.own(self._api.own_issues(state="closed", since=time))

    def keep(self, found: Sequence[Issue], text: str, *, is_open: bool) -> None:
        """Writes the text to the open issues that were found, and leaves at most one open."""
        body = self.marker.after(text)
        for issue in found:
            close = not is_open or issue is not found[0]
            if close or body != issue.body:
                self._api.edit_issue(issue.number, body, close=close)
        if is_open and not found:
            self._api.open_issue(self._title, body, landed=lambda: bool(self.open_ones()))


def keep_drift_issue(api: Api, config: str, report: Report, links: Links) -> None:
    """A night that could not be evaluated neither opens the issue nor closes it."""
    if report.verdict == "inconclusive":
        return
    issue = KeptIssue(api, config, "the agent has drifted from its baseline")
    text = markdown.comment(report, limit=issue.marker.room, links=links)
    issue.keep(issue.open_ones(), text, is_open=bool(report.having("drifted") or report.blockers))


# The issue that a push opens when it breaks cases on its branch, and that later runs close.


_RERUN_DAYS = 31  # after which GitHub no longer re-runs a job


def with_alarm(api: Api, job: Job, merges: Merges, publisher: Publisher, report: Report) -> Report:
    """Brings the issue of the job's branch up to date. Returns the report, saying if it is open."""
    branch, has_fallen = job.branch or "", bool(report.having("regressed"))
    issue = KeptIssue(api, job.config, f"cases have broken on {branch}", "broken", branch)
    try:
        found = [each for each in issue.open_ones() if read(each.body)]
    except GitHubRefusal:
        if has_fallen:
            raise
        return report  # a token that cannot list issues has opened none
    if not (found or has_fallen):
        return report

    public = publisher.report(report, job, with_traces=False)
    before = [fall for each in found for fall in read(each.body)]
    # The job of an older commit, as on a re-run, may be from before the cases broke.
    now = [after(fall, public) for fall in before] if found and _is_tip(job) else before
    if has_fallen:
        closed = issue.closed_since(days_ago(_RERUN_DAYS).partition(".")[0] + "Z")
        known = [*before, *(fall for each in closed for fall in read(each.body))]
        if cases := unreported(public, known):
            now = [*now, fall_of(public, cases, merges.commits(report.base))]
    broken = len(failing(now))
    if now != before or len(found) > 1:
        issue.keep(found, written(now, public, branch, issue.marker.room), is_open=broken > 0)
    if not (found and broken):
        return report
    cases_are = count(broken, "case is", "cases are")
    note = f"{cases_are} still broken on `{branch}`; see issue {found[0].number}."
    return replace(report, still_broken=broken, notes=[note, *report.notes])


def _is_tip(job: Job) -> bool:
    ref = f"refs/heads/{job.branch}"
    return job.repo.fetch_merge_base(ref, ref) == job.on_disk.sha


# The cases that pushes have broken on a branch, as the text and hidden state of its issue.


_STATE = re.compile(rf"^{MARKER_START}falls (\[.*\]) -->", re.MULTILINE)
_MOST_STATE = 40_000  # characters, of the 65,536 that an issue holds
_MOST_CASES = 2000  # of one push
_MOST_LISTED = 30  # cases, and commits, of one push
_LONGEST_TEXT = 200


class Fall(Struct, frozen=True):
    """What one push broke."""

    base: str | None  # the commit of the baseline that it was compared with
    head: str
    commits: list[Commit]
    fails: dict[str, bool]  # by a digest of each case's name: whether it has not passed since
    more_commits: bool = False


def unreported(report: Report, known: Sequence[Fall]) -> list[CaseReport]:
    """The regressed cases, less those already told for this commit.

    Pushes in quick succession share a baseline, so a later one finds the same cases again.
    """
    told = {key for fall in known if fall.head == report.head for key in fall.fails}
    told |= failing([fall for fall in known if fall.base == report.base])
    return [case for case in report.having("regressed") if _key(case) not in told]


def fall_of(report: Report, cases: Sequence[CaseReport], commits: list[Commit]) -> Fall:
    fails = dict.fromkeys(map(_key, cases[:_MOST_CASES]), True)
    has_more = len(commits) > _MOST_LISTED
    return Fall(report.base, report.head, commits[:_MOST_LISTED], fails, has_more)


def after(fall: Fall, report: Report) -> Fall:
    """The fall, less the cases that a later run has seen pass or that are gone."""
    passes = {_key(case): _passes(case) for case in report.cases}
    if_absent = not report.problems  # a suite that could not run has no rows
    fails = {key: still and not passes.get(key, if_absent) for key, still in fall.fails.items()}
    return replace(fall, fails=fails)


def failing(falls: Sequence[Fall]) -> set[str]:
    return {key for fall in falls for key, fails in fall.fails.items() if fails}


def read(body: str | None) -> list[Fall]:
    """Empty, if someone has removed or damaged the state."""
    found = _STATE.search(body or "")
    try:
        return msgspec.json.decode(found[1], type=list[Fall]) if found else []
    except msgspec.DecodeError:
        return []


def written(falls: Sequence[Fall], report: Report, branch: str, room: int) -> str:
    """The issue's text. `falls` are oldest first, and `report` has the names of their cases."""
    kept = list(falls)
    while len(state := msgspec.json.encode(kept).decode()) > _MOST_STATE:
        kept.remove(next((fall for fall in kept if not failing([fall])), kept[0]))
    end = f"\n{MARKER_START}falls {state} -->"
    text = ""
    for line in _lines(kept, report, branch):
        if len((text + line + end).encode()) >= room:
            break
        text += f"{line}\n"
    return text + end


def _key(case: CaseReport) -> str:
    return digest(case.suite, case.id)[:8]


def _passes(case: CaseReport) -> bool:
    if not case.head or case.outcome in ("regressed", "drifted", "errored"):
        return False
    is_luck = case.outcome == "flaky" and case.head.trials == 1
    return case.head.most_passed and not is_luck


def _lines(falls: Sequence[Fall], report: Report, branch: str) -> Iterator[str]:
    if broken := len(failing(falls)):
        yield (
            f"**{count(broken, 'case is', 'cases are')} broken on {code(branch)},** and no "
            "acceptance covered that. Pull requests are now compared with the broken baseline. "
            "If the commits below cannot have done it, the model or a service has drifted. "
            "This issue closes when the cases pass again; close it yourself if this is intended."
        )
    else:
        yield f"**No case is broken on {code(branch)} any more,** as of {report.head}."
    rows = {_key(case): case for case in report.cases}
    names_suites = len({case.suite for case in report.cases}) > 1
    for fall in reversed(falls):
        yield f"\n#### Broken by the push of {fall.head}\n"
        keys = sorted(fall.fails.keys() & rows, key=lambda k: (not fall.fails[k], rows[k].id))
        for key in keys[:_MOST_LISTED]:
            yield _case_line(rows[key], fall.fails[key], names_suites)
        if others := len(fall.fails) - len(keys[:_MOST_LISTED]):
            yield f"- {count(others, 'other case')}"
        yield f"\nCommits since the baseline at {fall.base}:\n" if fall.base else "\nCommits:\n"
        for commit in fall.commits:
            yield " ".join(["-", commit.sha, *(f"(#{number})" for number in commit.pulls)])
        if fall.more_commits:
            yield "- and earlier ones"


def _case_line(case: CaseReport, fails: bool, names_suite: bool) -> str:
    name = code(clip(f"{case.suite}/{case.id}" if names_suite else case.id, _LONGEST_TEXT))
    if not fails:
        return f"- {name} passes again"
    return f"- {name}: {escape(clip(case.reason, _LONGEST_TEXT))}" if case.reason else f"- {name}"
