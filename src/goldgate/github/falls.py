"""The cases that pushes have broken on a branch, as the text and hidden state of its issue."""

import re
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from goldgate.github.merges import Commit
from goldgate.github.sticky import MARKER_START
from goldgate.records.digest import digest
from goldgate.records.report import CaseReport, Report
from goldgate.report.markdown import escape
from goldgate.report.markdown_text import code
from goldgate.report.plain import clip
from goldgate.report.wording import count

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
