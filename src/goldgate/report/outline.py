"""What a report says and in which order. Markdown and the terminal only lay it out."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from goldgate.config.settings import SETTINGS_FILE
from goldgate.records.answers import Usage
from goldgate.records.outcomes import GoldenEdit, Place, Spend
from goldgate.records.report import CaseReport, Report, RequestDifference
from goldgate.records.secrets import Redactor
from goldgate.report import wording
from goldgate.report.answers import Exchange, exchange
from goldgate.report.plain import inert
from goldgate.report.problem_wording import sentence
from goldgate.report.wording import count, fails

_TO_REPRODUCE = 5  # cases in the command; more would not be read before it is pasted


@dataclass(frozen=True)
class Item:
    sentence: str
    names: Sequence[str] = ()  # the ids or paths that it is about


@dataclass(frozen=True)
class Diff:
    item: Item
    lines: Sequence[str]  # each starts with "-" or "+"


@dataclass(frozen=True)
class Section:
    title: str  # never holds anyone else's text
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()  # a name, then cells that hold a sentence a line
    items: Sequence[Item] = ()
    exchanges: Sequence[Exchange] = ()
    diffs: Sequence[Diff] = ()
    command: str | None = None  # reproduces what the section shows


class Outline:
    """A redacted report, as `findings` that a reader must see and `details` that may fold away."""

    def __init__(self, report: Report) -> None:
        self.report = report = Redactor().record(report)
        suites = {case.suite for case in report.cases} | {e.suite for e in report.golden_edits}
        self._several_suites = len(suites - {None}) > 1
        self.verdict = wording.verdict(report)
        self.context = " ".join(filter(None, (wording.context(report), wording.reach(report))))
        self.findings, self.details = _filled(self._findings()), _filled(self._details())

    @property
    def digest(self) -> str | None:
        """The digest to offer, if accepting it would turn the check green."""
        waiting = self.report.kind == "check" and self.report.exit_status
        return self.report.accept_digest if waiting else None

    @property
    def offer(self) -> str:
        """The start of the sentence that says how to accept."""
        if self.report.verdict == "inconclusive":
            return "To go ahead although this was not evaluated"
        return "If all this is intended"

    def _findings(self) -> Iterator[Section]:
        report = self.report
        in_the_way = report.edits_in_the_way
        yield self._edits(
            "Golden edits that hide a failure: without the edit, the case fails",
            (edit for edit in in_the_way if edit.masks_failure),
        )
        yield self._cases("Newly failing", report.having("regressed"), reproduce=True)
        yield Section("What the model now sees", diffs=list(self._request_changes()))
        if report.kind == "run":
            failing = [case for case in report.cases if case.outcome != "regressed" and fails(case)]
            yield self._cases("Failing", failing, reproduce=True)
        yield _sentences("Failed checks on the suite", map(sentence, report.blockers))
        yield self._edits(
            "Golden edits: changes to what counts as correct",
            (edit for edit in report.golden_edits if _weakens(edit)),
        )
        yield _sentences("Not evaluated", map(sentence, report.problems))
        yield self._ungraded()
        if report.kind == "drift":
            yield self._cases("Drifted", report.having("drifted"), reproduce=True)
        elif report.kind == "check":
            yield self._cases(
                "Drifted: the base fails now too, so the cause is outside this change",
                report.having("drifted"),
            )
            new = [case for case in report.having("new") if fails(case)]
            yield self._cases("New and failing, which does not block", new, reproduce=True)
        banned = [(self._name(c), inert(c.forbidden)) for c in report.cases if c.forbidden]
        yield Section("Forbidden, and never seen on the base", ("Case", "What was seen"), banned)
        yield _sentences("Notes", [*[_STOPPED_EARLY] * report.stopped_early, *report.notes])

    def _details(self) -> Iterator[Section]:
        report = self.report
        yield self._answers()
        yield self._other_outcomes()
        grown = [
            (self._name(case), inert(words))
            for case in report.cases
            if (words := wording.growth(case))
        ]
        yield Section(f"{count(len(grown), 'case')} took more work", ("Case", "Growth"), grown)
        stricter = [edit for edit in report.golden_edits if not edit.needs_acceptance]
        yield self._edits(count(len(stricter), "addition or tightening", _STRICTER), stricter)
        yield Section("What changed", items=list(self._changes()))
        if report.kind in ("plan", "check"):
            yield self._selection()
        if any(each.usage != Usage() for each in report.spending):
            yield Section("Tokens and cost", _SPENDING, [_spend(each) for each in report.spending])

    def _name(self, of: CaseReport | GoldenEdit) -> str:
        return f"{of.suite}/{of.id}" if self._several_suites and of.suite else of.id

    def _request_changes(self) -> Iterator[Diff]:
        groups: dict[RequestDifference, list[str]] = defaultdict(list)
        for case in self.report.cases:
            if case.request_change:
                groups[case.request_change].append(self._name(case))
        for change, names in groups.items():
            also = f" (and {', '.join(change.others[:3])})" if change.others else ""
            said = f"Model call {change.call}, {change.part}{also}"
            is_all = len(names) == len(self.report.having("regressed"))
            lines = [
                *(f"- {line}" for line in change.before),
                *(f"+ {line}" for line in change.after),
            ]
            yield Diff(Item(f"{said}.") if is_all else Item(f"{said}, for", names), lines)

    def _ungraded(self) -> Section:
        """An outage is one item, however many cases it met."""
        groups: dict[str, list[str]] = defaultdict(list)
        for case in self.report.having("errored"):
            groups[case.reason or ""].append(self._name(case))
        told, items = {"", *(problem.detail for problem in self.report.problems)}, []
        for reason, names in groups.items():
            why = "" if reason in told else f" ({reason})"
            items.append(Item(f"{count(len(names), 'case')}{why}:", names))
        return Section("Could not be graded", items=items)

    def _other_outcomes(self) -> Section:
        report = self.report
        groups = {
            "flaky": report.having("flaky"),
            "fixed": report.having("fixed"),
            "new and passing": [case for case in report.having("new") if not fails(case)],
            "already failing": report.having("failing"),
        }
        if report.kind == "run":  # its failures are findings, and it has no "before"
            groups = {"flaky": [case for case in groups["flaky"] if not fails(case)]}
        title = ", ".join(f"{len(cases):,} {word}" for word, cases in groups.items() if cases)
        words = [word for word, cases in groups.items() for _ in cases]
        return self._cases(title, [case for cases in groups.values() for case in cases], words)

    def _cases(
        self,
        title: str,
        cases: list[CaseReport],
        outcomes: Sequence[str] = (),
        *,
        reproduce: bool = False,
    ) -> Section:
        before, after = _SIDES.get(self.report.kind, ("Base", "This change"))
        columns = {
            "Outcome": outcomes,
            before: [str(case.base or "") for case in cases],
            after: [str(case.head or "") for case in cases],
            "Why": [inert(case.reason or "") for case in cases],
        }
        used = {header: cells for header, cells in columns.items() if any(cells)}
        rows = list(zip(map(self._name, cases), *used.values(), strict=True))
        command = self._command(cases) if reproduce else None
        return Section(title, ("Case", *used), rows, self._causes(cases), command=command)

    def _causes(self, cases: list[CaseReport]) -> list[Item]:
        blamed: dict[tuple[Place, ...], list[str]] = defaultdict(list)
        for case in cases:
            if case.cause is not None:
                blamed[case.cause].append(self._name(case))
        return [
            Item(f"Cause: {_cause(cause)}.")
            if len(names) == len(cases)
            else Item(f"Cause: {_cause(cause)}, for", names)
            for cause, names in blamed.items()
        ]

    def _command(self, cases: list[CaseReport]) -> str | None:
        ids = dict.fromkeys(case.id for case in cases[:_TO_REPRODUCE])
        # An id that has to be altered or cut for display would not be found.
        words = [word for id_ in ids if _typable(id_) for word in ("--case", id_)]
        config = ["--config", self.report.config] if self.report.config != SETTINGS_FILE else []
        return shlex.join(["goldgate", "run", *config, *words]) if words else None

    def _edits(self, title: str, edits: Iterable[GoldenEdit]) -> Section:
        rows = []
        for edit in edits:
            kind = f"renamed to `{edit.renamed_to}`" if edit.renamed_to else edit.kind
            where = f" ({wording.place(Place(edit.path, edit.line))})" if edit.path else ""
            rows.append((self._name(edit), "\n".join(map(inert, (kind + where, *edit.details)))))
        return Section(title, ("Edited", "How"), rows)

    def _answers(self) -> Section:
        answered = [case for case in self.report.cases if case.head_answer]
        answered.sort(key=lambda case: (case.outcome != "regressed", case.outcome == "flaky"))
        exchanges = [exchange(self._name(case), case) for case in answered]
        compared = any(case.base_answer for case in answered)
        return Section("Answers before and after" if compared else "Answers", exchanges=exchanges)

    def _changes(self) -> Iterator[Item]:
        for change in self.report.changes:
            what = change.summary or " ".join(filter(None, (change.kind, change.name, "changed")))
            where = wording.place(Place(change.path, change.line))
            yield Item(what if f"`{change.path}`" in what else f"{where}: {what}")
        if self.report.left_out:
            yield Item("Edited, but not taken to change the agent:", self.report.left_out)

    def _selection(self) -> Section:
        groups: dict[tuple[bool, str], list[str]] = defaultdict(list)
        for case in sorted(self.report.cases, key=lambda case: not case.selected):
            groups[case.selected, case.why].append(self._name(case))
        items = [
            Item(f"{count(len(names), 'case')} ({why}):", names)
            if selected
            else Item(f"{count(len(names), 'case')} skipped" + (f" ({why})" if why else ""))
            for (selected, why), names in groups.items()
        ]
        title = "Cases to run" if self.report.kind == "plan" else "Why these cases ran"
        return Section(title, items=items if self.report.relevant else [])


_SIDES = {
    "run": ("Before", "Passed"),
    "drift": ("Baseline", "Now"),
}
_STOPPED_EARLY = "The check stopped once it was red, so other cases may have got worse too."
_STRICTER = "additions or tightenings"
_SPENDING = ("Model", "Stage", "Calls", "Tokens in", "Of which cached", "Tokens out", "USD")


def _filled(sections: Iterable[Section]) -> list[Section]:
    return [each for each in sections if each.rows or each.items or each.exchanges or each.diffs]


def _sentences(title: str, sentences: Iterable[str]) -> Section:
    return Section(title, items=list(map(Item, sentences)))


def _weakens(edit: GoldenEdit) -> bool:
    return edit.needs_acceptance and not edit.masks_failure


def _typable(name: str) -> bool:
    return len(name) <= 200 and name.isprintable()


def _cause(places: tuple[Place, ...]) -> str:
    if not places:
        return "not found"
    together = ", only together" if len(places) > 1 else ""
    return " and ".join(map(wording.place, places)) + together


def _spend(spend: Spend) -> tuple[str, ...]:
    usage = spend.usage
    tokens = (usage.all_input_tokens, usage.cache_read_tokens, usage.output_tokens)
    shown = [f"{number:,}" if any(tokens) else "unknown" for number in tokens]
    cost = "unknown" if spend.cost_usd is None else wording.dollars(spend.cost_usd)
    return (spend.model or "unknown", spend.stage, f"{spend.calls:,}", *shown, cost)
