"""The details of a report, which a comment folds away. None repeats what a finding says."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from goldgate.records.answers import Usage
from goldgate.records.report import CaseReport, Outcome, Place, Report, Spend
from goldgate.report import wording
from goldgate.report.case_sections import CaseSections
from goldgate.report.exchanges import exchange
from goldgate.report.sections import Item, Section, of_sentences
from goldgate.report.wording import count, fails

Name = Callable[[CaseReport], str]

_SPENDING = ("Model", "Stage", "Calls", "Tokens in", "Of which cached", "Tokens out", "USD")


def details(report: Report, cases: CaseSections, quoted: Collection[str]) -> Iterator[Section]:
    """`quoted` names the cases whose answers the findings show."""
    yield _answers(report, cases.name, quoted)
    yield _other_outcomes(report, cases)
    ran = {cases.name(case) for case in (*report.having("new"), *report.having("errored"))}
    stricter = [
        edit
        for edit in report.golden_edits
        if not edit.needs_acceptance and not (edit.kind == "added" and cases.name(edit) in ran)
    ]
    title = count(len(stricter), "addition or tightening", "additions or tightenings")
    yield cases.edits(title, stricter)
    yield Section("What changed", items=list(_changes(report)))
    if report.kind in ("plan", "check") and report.relevant:
        yield _selection(report, cases.name)
    if any(each.usage != Usage() for each in report.spending):
        yield Section("Tokens and cost", _SPENDING, [_spend(s) for s in report.spending if s.calls])
    if not report.problems:
        yield cases.unreplayed()
    yield of_sentences("Model calls that goldgate cannot see", report.unseen_calls)


def _answers(report: Report, name: Name, quoted: Collection[str]) -> Section:
    answered = [
        case
        for case in report.cases
        if case.head_answer and name(case) not in quoted and _has_news(case, report)
    ]
    answered.sort(key=lambda case: (case.outcome != "regressed", case.outcome == "flaky"))
    exchanges = [exchange(name(case), case) for case in answered]
    compared = any(case.base_answer for case in answered)
    return Section("Answers before and after" if compared else "Answers", exchanges=exchanges)


def _has_news(case: CaseReport, report: Report) -> bool:
    if case.outcome == "drifted":  # in a check, a "before and after" would blame the change
        return report.kind != "check"
    if case.outcome == "errored":  # a crash is its reason, which is told already
        return not (case.head_answer and case.head_answer.error)
    return case.outcome != "new" or case.reason is not None


def _other_outcomes(report: Report, cases: CaseSections) -> Section:
    def untold(outcome: Outcome) -> list[CaseReport]:
        return [c for c in report.having(outcome) if not (c.may_be_worse or c.undecided)]

    groups = {
        "flaky": untold("flaky"),
        "new and passing": [case for case in report.having("new") if not fails(case)],
        "already failing": untold("failing"),
    }
    if report.kind == "run":  # its failures are findings, and it has no "before"
        groups = {"flaky": [case for case in groups["flaky"] if not fails(case)]}
    title = ", ".join(f"{len(own):,} {word}" for word, own in groups.items() if own)
    words = [word for word, own in groups.items() for _ in own]
    listed = [case for own in groups.values() for case in own]
    return cases.table(title, listed, words if len(set(words)) > 1 else ())


def _changes(report: Report) -> Iterator[Item]:
    edited = {(edit.path, edit.renamed_to or edit.id) for edit in report.golden_edits}
    for change in report.changes:
        if (change.path, change.name) not in edited:
            what = change.summary or " ".join(filter(None, (change.kind, change.name, "changed")))
            where = wording.place(Place(change.path, change.line))
            yield Item(what if f"`{change.path}`" in what else f"{where}: {what}")
    if report.left_out:
        yield Item("Edited, but not taken to change the agent:", report.left_out)


def _selection(report: Report, name: Name) -> Section:
    """A check names only the exceptions: the largest group is all the rest."""
    groups: dict[tuple[bool, str], list[CaseReport]] = defaultdict(list)
    for case in sorted(report.cases, key=lambda case: not case.selected):
        groups[case.selected, case.why].append(case)
    largest = max(groups.values(), key=len, default=None) if report.kind == "check" else None
    items = []
    for (selected, why), own in groups.items():
        number = count(len(own), "case")
        if not selected:
            items.append(Item(f"{number} skipped" + (f" ({why})" if why else "")))
        elif own is largest or all(case.outcome == "new" for case in own):
            items.append(Item(f"{number} ({why})"))
        else:
            items.append(Item(f"{number} ({why}):", list(map(name, own))))
    return Section("Cases to run" if report.kind == "plan" else "Why these cases ran", items=items)


def _spend(spend: Spend) -> tuple[str, ...]:
    usage = spend.usage
    tokens = (usage.all_input_tokens, usage.cache_read_tokens, usage.output_tokens)
    shown = [f"{number:,}" if any(tokens) else "unknown" for number in tokens]
    cost = "unknown" if spend.cost_usd is None else wording.dollars(spend.cost_usd)
    cost += " (estimate)" * spend.is_estimate
    return (spend.model or "unknown", spend.stage, f"{spend.calls:,}", *shown, cost)
