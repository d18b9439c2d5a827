"""The sections that list a report's cases, scores and golden edits."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from goldgate.checks.quoting import quoted
from goldgate.config.settings import SETTINGS_FILE
from goldgate.records.answers import Answer
from goldgate.records.report import (
    CaseReport,
    CaseScore,
    GoldenEdit,
    Place,
    Report,
    RequestDifference,
    ScoreChange,
    Trace,
)
from goldgate.report import score_wording, wording
from goldgate.report.parting import Parting, changes, partings
from goldgate.report.plain import inert
from goldgate.report.sections import Cause, Contrast, Diff, Item, Section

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
        scores = score_wording.changed(report)
        for score in scores:
            sides = score_wording.both_sides(score, score.base, score.head)
            cells = sides + score_wording.unit(score), score_wording.difference(score)
            rows.append((score_wording.name(score, report), *cells, self._moved(score)))
        items = self._lost(report.scores)
        said = score_wording.past_their_limits(report), score_wording.unchanged(report)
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
            + score_wording.both_sides(score, m.base, m.head)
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
