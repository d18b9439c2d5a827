"""The issues that goldgate opens, edits and closes: one for drift, and one for broken cases.

The second remembers which push broke what, as JSON in a hidden line of its own text.
"""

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

_RERUN_DAYS = 31  # after which GitHub no longer re-runs a job
_STATE = re.compile(rf"^{MARKER_START}falls (\[.*\]) -->", re.MULTILINE)
_MOST_STATE = 40_000  # characters, of the 65,536 that an issue holds
_MOST_CASES = 2000  # of one push
_MOST_LISTED = 30  # cases, and commits, of one push
_LONGEST_TEXT = 200


class Breakage(Struct, frozen=True):
    """The cases that one push broke. This record is stored in the issue."""

    base: str | None  # the commit of the baseline that it was compared with
    head: str
    commits: list[Commit]
    fails: dict[str, bool]  # whether each case still fails, by a digest of its name
    more_commits: bool = False


def update_drift_issue(api: Api, config: str, report: Report, links: Links) -> None:
    """Open, edit or close the issue about drift. An inconclusive run leaves it as it is."""
    if report.verdict == "inconclusive":
        return
    issue = _StickyIssue(api, config, "the agent has drifted from its baseline")
    text = markdown.comment(report, limit=issue.marker.room, links=links)
    issue.write(issue.open_ones(), text, is_open=bool(report.having("drifted") or report.blockers))


def update_breakage_issue(
    api: Api, job: Job, merges: Merges, publisher: Publisher, report: Report
) -> Report:
    """Open, edit or close the issue about the broken cases of the job's branch.

    Returns the report, with a note if an earlier issue is still open.
    """
    branch, has_broken = job.branch or "", bool(report.having("regressed"))
    issue = _StickyIssue(api, job.config, f"cases have broken on {branch}", "broken", branch)
    try:
        found = [each for each in issue.open_ones() if read_state(each.body)]
    except GitHubRefusal:
        if has_broken:
            raise
        return report  # a token that cannot list issues has opened none
    if not (found or has_broken):
        return report

    public = publisher.report(report, job, with_traces=False)
    before = [breakage for each in found for breakage in read_state(each.body)]
    now = before
    # An older commit, as on a re-run, may pass only since it is from before the cases broke.
    if found and _is_tip(job):
        now = [without_fixed(breakage, public) for breakage in before]
    if has_broken:
        closed = issue.closed_since(days_ago(_RERUN_DAYS).partition(".")[0] + "Z")
        known = [*before, *(breakage for each in closed for breakage in read_state(each.body))]
        if cases := _unreported(public, known):
            now = [*now, breakage_of(public, cases, merges.commits(report.base))]
    broken = len(still_failing(now))
    if now != before or len(found) > 1:
        issue.write(found, issue_text(now, public, branch, issue.marker.room), is_open=broken > 0)
    if not (found and broken):
        return report
    cases_are = count(broken, "case is", "cases are")
    note = f"{cases_are} still broken on `{branch}`; see issue {found[0].number}."
    return replace(report, still_broken=broken, notes=[note, *report.notes])


class _StickyIssue:
    """An issue that is edited in place. There is one for each settings file and `subject`."""

    def __init__(self, api: Api, config: str, title: str, *subject: str) -> None:
        self._api = api
        which = "" if config == SETTINGS_FILE else f" ({config})"
        self._title = f"goldgate: {title}{which}"[:256]
        self.marker = Marker(api, config, *subject)

    def open_ones(self) -> list[Issue]:
        """Return the open issues. There can be two, if two jobs both found none."""
        return self.marker.own(self._api.own_issues(state="open"))

    def closed_since(self, time: str) -> list[Issue]:
        return self.marker.own(self._api.own_issues(state="closed", since=time))

    def write(self, found: Sequence[Issue], text: str, *, is_open: bool) -> None:
        """Put the text in the issues that were `found`. Leave one open if `is_open`, else none."""
        body = self.marker.append_to(text)
        for issue in found:
            close = not is_open or issue is not found[0]
            if close or body != issue.body:
                self._api.edit_issue(issue.number, body, close=close)
        if is_open and not found:
            self._api.open_issue(self._title, body, took_effect=lambda: bool(self.open_ones()))


def breakage_of(report: Report, cases: Sequence[CaseReport], commits: list[Commit]) -> Breakage:
    fails = dict.fromkeys(map(_key, cases[:_MOST_CASES]), True)
    has_more = len(commits) > _MOST_LISTED
    return Breakage(report.base, report.head, commits[:_MOST_LISTED], fails, has_more)


def without_fixed(breakage: Breakage, report: Report) -> Breakage:
    """Return the breakage with the cases that now pass, or are gone, marked as fixed."""
    passes = {_key(case): _passes(case) for case in report.cases}
    if_absent = not report.problems  # a suite that could not run has no rows
    fails = {key: still and not passes.get(key, if_absent) for key, still in breakage.fails.items()}
    return replace(breakage, fails=fails)


def still_failing(breakages: Sequence[Breakage]) -> set[str]:
    """Return the keys of the cases that have not passed since they broke."""
    return {key for breakage in breakages for key, fails in breakage.fails.items() if fails}


def read_state(body: str | None) -> list[Breakage]:
    """Return the breakages in an issue's text; none if someone has removed or damaged them."""
    found = _STATE.search(body or "")
    try:
        return msgspec.json.decode(found[1], type=list[Breakage]) if found else []
    except msgspec.DecodeError:
        return []


def issue_text(breakages: Sequence[Breakage], report: Report, branch: str, room: int) -> str:
    """Return the issue's text, of at most `room` bytes, ending in its hidden state.

    `breakages` are oldest first. The names of their cases come from `report`.
    """
    kept = list(breakages)
    while len(state := msgspec.json.encode(kept).decode()) > _MOST_STATE:
        kept.remove(next((breakage for breakage in kept if not still_failing([breakage])), kept[0]))
    end = f"\n{MARKER_START}falls {state} -->"
    text = ""
    for line in _lines(kept, report, branch):
        if len((text + line + end).encode()) >= room:
            break
        text += f"{line}\n"
    return text + end


def _unreported(report: Report, known: Sequence[Breakage]) -> list[CaseReport]:
    """Return the regressed cases that no known breakage has reported yet."""
    # Pushes in quick succession share a baseline, so a later one finds the same cases again.
    reported = {key for breakage in known if breakage.head == report.head for key in breakage.fails}
    reported |= still_failing([breakage for breakage in known if breakage.base == report.base])
    return [case for case in report.having("regressed") if _key(case) not in reported]


def _is_tip(job: Job) -> bool:
    """Return whether the job's commit is still the newest of its branch."""
    ref = f"refs/heads/{job.branch}"
    return job.repo.fetch_merge_base(ref, ref) == job.on_disk.sha


def _key(case: CaseReport) -> str:
    return digest(case.suite, case.id)[:8]


def _passes(case: CaseReport) -> bool:
    if not case.head or case.outcome in ("regressed", "drifted", "errored"):
        return False
    is_luck = case.outcome == "flaky" and case.head.trials == 1
    return case.head.most_passed and not is_luck


def _lines(breakages: Sequence[Breakage], report: Report, branch: str) -> Iterator[str]:
    if broken := len(still_failing(breakages)):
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
    for breakage in reversed(breakages):
        yield f"\n#### Broken by the push of {breakage.head}\n"
        fails = breakage.fails
        failing_first = sorted(fails.keys() & rows, key=lambda k: (not fails[k], rows[k].id))
        listed = failing_first[:_MOST_LISTED]
        for key in listed:
            yield _case_line(rows[key], fails[key], names_suites)
        if others := len(fails) - len(listed):
            yield f"- {count(others, 'other case')}"
        since = f" since the baseline at {breakage.base}" if breakage.base else ""
        yield f"\nCommits{since}:\n"
        for commit in breakage.commits:
            yield " ".join(["-", commit.sha, *(f"(#{number})" for number in commit.pulls)])
        if breakage.more_commits:
            yield "- and earlier ones"


def _case_line(case: CaseReport, fails: bool, names_suite: bool) -> str:
    name = code(clip(f"{case.suite}/{case.id}" if names_suite else case.id, _LONGEST_TEXT))
    if not fails:
        return f"- {name} passes again"
    return f"- {name}: {escape(clip(case.reason, _LONGEST_TEXT))}" if case.reason else f"- {name}"
