"""What a report says, in order. Markdown, the terminal and the page only lay it out."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from goldgate.checks.quoting import quoted
from goldgate.config.settings import SETTINGS_FILE
from goldgate.records.answers import Answer, Usage
from goldgate.records.report import (
    CaseReport,
    CaseScore,
    GoldenEdit,
    Outcome,
    Place,
    Report,
    RequestDifference,
    ScoreChange,
    Spend,
    Trace,
)
from goldgate.records.secrets import Redactor
from goldgate.report import wording
from goldgate.report.answers import Parting, changes, exchange, partings
from goldgate.report.plain import inert
from goldgate.report.sections import Cause, Contrast, Diff, Item, Section, filled, of_sentences
from goldgate.report.wording import IDS_NAMED, count, fails, sentence

_ADVICE = 'This check does not fail, since `gate.mode` is "advise" on the base branch.'


class Outline:
    """A redacted report, as `findings` that a reader must see and `details` that may fold away."""

    def __init__(self, report: Report) -> None:
        self.report = report = Redactor().record(replace(report, traces=()))
        self.cases = CaseSections(report)
        self.verdict = wording.verdict(report)
        # With a table of scores, this sentence goes under it.
        steady = "" if wording.changed(report) else wording.unchanged(report)
        sentences = wording.context(report), wording.reach(report), steady
        self.context = " ".join(filter(None, sentences))
        contrasts, quoted = self.cases.contrasts(report.having("regressed"))
        self.findings = filled(self._findings(contrasts))
        self.details = filled(details(report, self.cases, quoted))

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

    def _findings(self, contrasts: Section) -> Iterator[Section]:
        report, cases = self.report, self.cases
        regressed = report.having("regressed")
        yield cases.edits(
            "Golden edits that hide a failure: without the edit, the case fails",
            (edit for edit in report.edits_in_the_way if edit.hides_failure),
        )
        yield cases.table("Newly failing", regressed, reproduce=True)
        yield contrasts
        yield cases.table("Fixed", report.fixed)
        yield cases.scores()
        yield cases.request_changes()
        yield cases.table(
            "May be worse: more trials would tell, and an acceptance covers these too",
            [case for case in report.cases if case.may_be_worse],
        )
        if report.kind == "run":
            failing = [case for case in report.cases if case.outcome != "regressed" and fails(case)]
            yield cases.table("Failing", failing, reproduce=True)
        yield cases.score_means()
        yield of_sentences("Failed checks on the suite", map(sentence, report.blockers))
        yield cases.edits(
            "Golden edits: changes to what counts as correct",
            (e for e in report.golden_edits if e.needs_acceptance and not e.hides_failure),
        )
        problems = [Item(sentence(problem)) for problem in report.problems]
        yield Section("Not evaluated", items=[*problems, *self._ungraded()])
        yield cases.table("Not decided", [case for case in report.cases if case.undecided])
        if report.problems:  # with no key, it is why; else it only costs money
            yield cases.unreplayed()
        if report.kind == "drift":
            yield cases.table("Drifted", report.having("drifted"), reproduce=True)
        elif report.kind == "check":
            yield cases.table(
                "Drifted: the base fails now too, so the cause is outside this change",
                report.having("drifted"),
            )
            new = [case for case in report.having("new") if fails(case)]
            yield cases.table("New and failing, which does not block", new, reproduce=True)
        banned = [(cases.name(c), inert(c.forbidden)) for c in report.cases if c.forbidden]
        yield Section("Forbidden, and never seen on the base", ("Case", "What was seen"), banned)
        yield cases.changed_most()
        yield of_sentences("Notes", self._notes())

    def _ungraded(self) -> Iterator[Item]:
        """An outage is one item, however many cases it met. What a problem says is left to it."""
        problems = self.report.problems
        named = {id_ for each in problems if len(each.cases) <= IDS_NAMED for id_ in each.cases}
        told = {"", *(problem.detail for problem in problems)}
        groups: dict[str, list[str]] = defaultdict(list)
        for case in self.report.having("errored"):
            reason = "" if (case.reason or "") in told else f" ({case.reason})"
            if reason or case.id not in named:
                groups[reason].append(self.cases.name(case))
        for reason, names in groups.items():
            yield Item(f"No result for {count(len(names), 'case')}{reason}:", names)

    def _notes(self) -> Iterator[str]:
        report = self.report
        if report.advises and report.verdict != "pass":
            yield _ADVICE
        if report.withholds_answers:
            yield wording.WITHHELD_NOTE
        yield from report.notes


# The sections that list a report's cases, scores and golden edits.


_TO_REPRODUCE = 5  # cases in the command; more would not be read before it is pasted
_CONTRASTED = 200  # cases; no format has room for more
_LOWEST = 3  # cases named beside a score's mean
_MOST_CONTRASTS = 3
_MOST_LOST = 5  # documents
_SCORES = ("Mean", "Base → this change", "Difference (99% interval)", "Moved most")
_SIDES = {"run": ("Before", "Passed"), "drift": ("Baseline", "Now")}


class CaseSections:
    def __init__(self, report: Report) -> None:
        self._report = report
        suites = {case.suite for case in report.cases} | {e.suite for e in report.golden_edits}
        self._several_suites = len(suites - {None}) > 1

    def name(self, of: CaseReport | GoldenEdit | Trace) -> str:
        return self._named(of.suite, of.id)

    def table(
        self,
        title: str,
        cases: list[CaseReport],
        outcomes: Sequence[str] = (),
        *,
        reproduce: bool = False,
    ) -> Section:
        before, after = _SIDES.get(self._report.kind, ("Base", "This change"))
        columns = {
            "Outcome": outcomes,
            before: [str(case.base or "") for case in cases],
            after: [str(case.head or "") for case in cases],
            "Why": [inert(case.reason or "") for case in cases],
        }
        used = {header: cells for header, cells in columns.items() if any(cells)}
        rows = list(zip(map(self.name, cases), *used.values(), strict=True))
        command = self._command(cases) if reproduce else None
        header, causes = ("Case", *used), self._causes(cases)
        return Section(title, header, rows, causes=causes, command=command, tallies=(before, after))

    def scores(self) -> Section:
        report, rows = self._report, []
        scores = wording.changed(report)
        for score in scores:
            sides = wording.both_sides(score, score.base, score.head)
            cells = sides + wording.unit(score), wording.difference(score)
            rows.append((wording.name(score, report), *cells, self._moved(score)))
        items = self._lost(report.scores)
        said = wording.past_their_limits(report), wording.unchanged(report)
        items += [Item(each) for each in said if each and rows]
        return Section("Better and worse", _SCORES, rows, items)

    def edits(self, title: str, edits: Iterable[GoldenEdit]) -> Section:
        rows = []
        for edit in edits:
            kind = f"renamed to `{edit.renamed_to}`" if edit.renamed_to else edit.verb
            where = f" ({wording.place(Place(edit.path, edit.line))})" if edit.path else ""
            rows.append((self.name(edit), "\n".join(map(inert, (kind + where, *edit.details)))))
        return Section(title, ("Edited", "How"), rows)

    def contrasts(self, cases: list[CaseReport]) -> tuple[Section, set[str]]:
        """One example of each reason, and the cases whose whole answers would add nothing."""
        groups = _by_partings(cases, lambda base, head, case: partings(base, head, case.turn))
        examples: dict[str | None, tuple[tuple[Parting, ...], list[CaseReport]]] = {}
        for found, own in groups:
            examples.setdefault(own[0].reason, (found, own))
        contrasts, told = [], set[str]()
        for found, own in list(examples.values())[:_MOST_CONTRASTS]:
            names = list(map(self.name, own))
            contrasts.append(_contrast([] if 1 < len(own) == len(cases) else names, own, found))
            told.update(names if found[0].is_all else names[1:])
        return Section("Where the answers first differ", contrasts=contrasts), told

    def changed_most(self) -> Section:
        by_key = {(case.suite, case.id): case for case in self._report.cases}
        cases = [by_key[key] for key in self._report.changed_most]
        groups = _by_partings(cases, lambda base, head, _: changes(base, head))
        contrasts = [_contrast(list(map(self.name, own)), own, found) for found, own in groups]
        return Section("Answers that changed most", contrasts=contrasts)

    def request_changes(self) -> Section:
        """One case speaks for all whose requests differ in the same part."""
        report = self._report
        found = [(self.name(c), c.request_change) for c in report.cases if c.request_change]
        found += [(name, change) for name, change in report.unreplayed if not change.by_chance]
        groups: dict[str, list[tuple[str, RequestDifference]]] = defaultdict(list)
        for name, change in found:
            groups[change.part].append((name, change))
        diffs = []
        for (name, change), *others in groups.values():
            more = f" and {wording.count(len(others), 'other case')}" * bool(others)
            diffs.append(
                _diff(Item(f"{wording.request_change(change)}, in `{name}`{more}."), change)
            )
        return Section("What the model now sees", diffs=diffs[:_MOST_CONTRASTS])

    def score_means(self) -> Section:
        rows = []
        for score in self._report.score_means:
            name = f"{score.suite}/{score.name}" if self._several_suites else score.name
            lowest = "\n".join(_low(case) for case in score.cases[:_LOWEST] if case.mean < 1)
            rows.append((name, f"{score.mean:.2f}", f"{len(score.cases):,}", lowest))
        return Section("Scores", ("Score", "Mean", "Cases", "Lowest"), rows)

    def unreplayed(self) -> Section:
        items = [each for each in self._report.unreplayed if each[1].by_chance]
        diffs = [_diff(Item(wording.unreplayed(each)), each[1]) for each in items]
        return Section("Why replay did not serve", diffs=diffs)

    def _named(self, suite: str | None, case_id: str) -> str:
        return f"{suite}/{case_id}" if self._several_suites and suite else case_id

    def _moved(self, score: ScoreChange) -> str:
        most = 1 if score.is_measure else _MOST_CONTRASTS
        return "\n".join(
            f"`{inert(self._named(score.suite, m.id))}` "
            + wording.both_sides(score, m.base, m.head)
            for m in score.moved[:most]
        )

    def _lost(self, scores: Iterable[ScoreChange]) -> list[Item]:
        losers: dict[str, list[str]] = defaultdict(list)
        for score in scores:
            for moved in score.moved:
                for text in moved.lost:
                    losers[text].append(self._named(score.suite, moved.id))
        texts = sorted(losers, key=lambda text: -len(losers[text]))
        items = [Item(f"No longer retrieved: `{text}`, by", losers[text]) for text in texts]
        if more := len(items[_MOST_LOST:]):
            items[_MOST_LOST:] = [Item(f"And {more:,} more, which the JSON report lists.")]
        return items

    def _causes(self, cases: list[CaseReport]) -> list[Cause]:
        blamed: dict[tuple[Place, ...], list[str]] = defaultdict(list)
        for case in cases:
            if case.cause is not None:
                blamed[case.cause].append(self.name(case))
        return [
            Cause(places, names * (len(names) < len(cases))) for places, names in blamed.items()
        ]

    def _command(self, cases: list[CaseReport]) -> str | None:
        ids = dict.fromkeys(case.id for case in cases[:_TO_REPRODUCE])
        # An id that has to be altered or cut for display would not be found.
        words = [word for id_ in ids if _typable(id_) for word in ("--case", id_)]
        config = ["--config", self._report.config] if self._report.config != SETTINGS_FILE else []
        return shlex.join(["goldgate", "run", *config, *words]) if words else None


def _by_partings(
    cases: list[CaseReport], find: Callable[[Answer, Answer, CaseReport], tuple[Parting, ...]]
) -> list[tuple[tuple[Parting, ...], list[CaseReport]]]:
    """The cases that have both answers, grouped by how those differ."""
    groups = defaultdict(list)
    for case in cases[:_CONTRASTED]:
        base, head = case.base_answer, case.head_answer
        if found := base and head and find(base, head, case):
            groups[found].append(case)
    return list(groups.items())


def _contrast(names: list[str], cases: list[CaseReport], found: Sequence[Parting]) -> Contrast:
    questions = {case.question for case in cases}
    return Contrast(names, questions.pop() if len(questions) == 1 else "", found)


def _diff(item: Item, change: RequestDifference) -> Diff:
    return Diff(item, [*(f"- {s}" for s in change.before), *(f"+ {s}" for s in change.after)])


def _low(case: CaseScore) -> str:
    missed = ", ".join(map(quoted, case.missed))
    return inert(f"{quoted(case.id)} {case.mean:.2f}" + f", without {missed}" * bool(missed))


def _typable(name: str) -> bool:
    return len(name) <= 200 and name.isprintable()


# The details of a report, which a comment folds away. None repeats what a finding says.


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
