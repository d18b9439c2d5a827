"""Decides what a report says, and in what order. The formats only lay these sections out."""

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
from goldgate.report.answers import (
    Difference,
    exchange,
    first_differences,
    main_differences,
    question,
)
from goldgate.report.plain import inert
from goldgate.report.sections import Cause, Contrast, Diff, Item, Section
from goldgate.report.wording import IDS_NAMED, count, fails, sentence

_TO_REPRODUCE = 5  # cases in the command; more would not be read before it is pasted
_MOST_COMPARED = 200  # cases whose answers are compared; no format has room for more
_MOST_EXAMPLES = 3
_MOST_LOST = 5  # documents
_ADVICE = 'This check does not fail, since `gate.mode` is "advise" on the base branch.'
_SCORES = ("Mean", "Base → this change", "Difference", "Moved most")
_SPENDING = ("Model", "Stage", "Calls", "Tokens in", "Of which cached", "Tokens out", "USD")
_SIDES = {"run": ("Before", "Trials passed"), "drift": ("Baseline (trials passed)", "Now")}


class Outline:
    """A report with its secrets redacted, arranged in sections.

    `findings` are what a reader must see. `details` may be folded away, and repeat no finding.
    """

    def __init__(self, report: Report) -> None:
        self.report = report = Redactor().record(replace(report, traces=()))
        suites = {case.suite for case in report.cases} | {e.suite for e in report.golden_edits}
        self._several_suites = len(suites - {None}) > 1
        self.verdict = wording.verdict(report)
        # If there is a table of scores, this sentence goes under it instead.
        unchanged = "" if wording.changed_scores(report) else wording.unchanged_scores(report)
        sentences = wording.pass_rates(report), wording.replay_summary(report), unchanged
        self.context = " ".join(filter(None, sentences))
        differences, already_shown = self._first_differences()
        self.findings = _not_empty(self._findings(differences))
        self.details = _not_empty(self._details(already_shown))

    @property
    def digest(self) -> str | None:
        """The digest to accept, if accepting it would turn the check green."""
        is_red = self.report.kind == "check" and self.report.exit_status
        return self.report.accept_digest if is_red else None

    @property
    def offer(self) -> str:
        """The start of the sentence that says how to accept."""
        if self.report.verdict == "inconclusive":
            return "To go ahead although this was not evaluated"
        return "If all this is intended"

    def name(self, of: CaseReport | GoldenEdit | Trace) -> str:
        """Return the case's id, as `suite/id` if the report has several suites."""
        return self._qualified(of.suite, of.id)

    def _qualified(self, suite: str | None, name: str) -> str:
        return f"{suite}/{name}" if self._several_suites and suite else name

    def _findings(self, first_differences: Section) -> Iterator[Section]:
        report = self.report
        yield self._edits(
            "Golden edits that hide a failure: without the edit, the case fails",
            (edit for edit in report.edits_in_the_way if edit.hides_failure),
        )
        yield self._table("Newly failing", report.having("regressed"), reproduce=True)
        yield first_differences
        yield self._table("Fixed", report.fixed)
        yield self._scores()
        yield self._request_changes()
        yield self._table(
            "May be worse: more trials would tell, and an acceptance covers these too",
            [case for case in report.cases if case.may_be_worse],
        )
        if report.kind == "run":
            failing = [case for case in report.cases if case.outcome != "regressed" and fails(case)]
            yield self._table("Failing", failing, reproduce=True)
        yield self._score_means()
        yield _list("Failed checks on the suite", map(sentence, report.blockers))
        yield self._edits(
            "Golden edits: changes to what counts as correct",
            (e for e in report.golden_edits if e.needs_acceptance and not e.hides_failure),
        )
        problems = [Item(sentence(problem)) for problem in report.problems]
        yield Section("Not evaluated", items=[*problems, *self._ungraded()])
        yield self._table("Not decided", [case for case in report.cases if case.undecided])
        if report.problems:  # a failure to replay may be their cause; otherwise it is a detail
            yield self._unreplayed()
        if report.kind == "drift":
            yield self._table("Drifted", report.having("drifted"), reproduce=True)
        elif report.kind == "check":
            yield self._table(
                "Drifted: the base fails now too, so the cause is outside this change",
                report.having("drifted"),
            )
            new = [case for case in report.having("new") if fails(case)]
            yield self._table("New and failing, which does not block", new, reproduce=True)
        banned = [(self.name(c), inert(c.forbidden)) for c in report.cases if c.forbidden]
        yield Section("Forbidden, and never seen on the base", ("Case", "What was seen"), banned)
        yield self._changed_most()
        yield _list("Notes", self._notes())

    def _details(self, already_shown: Collection[str]) -> Iterator[Section]:
        report = self.report
        yield self._whole_answers(already_shown)
        yield self._other_outcomes()
        ran = {self.name(case) for case in (*report.having("new"), *report.having("errored"))}
        stricter = [
            edit
            for edit in report.golden_edits
            if not edit.needs_acceptance and not (edit.kind == "added" and self.name(edit) in ran)
        ]
        title = count(len(stricter), "addition or tightening", "additions or tightenings")
        yield self._edits(title, stricter)
        yield Section("What changed", items=list(self._changes()))
        if report.kind in ("plan", "check") and report.relevant:
            yield self._selection()
        if any(spend.usage != Usage() for spend in report.spending):
            rows = [_spending_row(spend) for spend in report.spending if spend.calls]
            yield Section("Tokens and cost", _SPENDING, rows)
        if not report.problems:
            yield self._unreplayed()
        yield _list("Model calls that goldgate cannot see", report.unseen_calls)

    def _notes(self) -> Iterator[str]:
        if self.report.advises and self.report.verdict != "pass":
            yield _ADVICE
        if self.report.withholds_answers:
            yield wording.WITHHELD_NOTE
        yield from self.report.notes

    # Cases.

    def _table(
        self,
        title: str,
        cases: list[CaseReport],
        outcomes: Sequence[str] = (),
        *,
        reproduce: bool = False,
    ) -> Section:
        """Return a table of cases without its empty columns. `outcomes` has a word for each row."""
        before, after = _SIDES.get(self.report.kind, ("Base (trials passed)", "This change"))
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

    def _causes(self, cases: list[CaseReport]) -> list[Cause]:
        blamed: dict[tuple[Place, ...], list[str]] = defaultdict(list)
        for case in cases:
            if case.cause is not None:
                blamed[case.cause].append(self.name(case))
        return [
            Cause(places, names if len(names) < len(cases) else [])
            for places, names in blamed.items()
        ]

    def _command(self, cases: list[CaseReport]) -> str | None:
        """Return the command that runs the first few of these cases."""
        ids = dict.fromkeys(case.id for case in cases[:_TO_REPRODUCE])
        # An id that has to be altered or cut for display would not be found.
        typable = [id_ for id_ in ids if len(id_) <= 200 and id_.isprintable()]
        options = [word for id_ in typable for word in ("--case", id_)]
        config = ["--config", self.report.config] if self.report.config != SETTINGS_FILE else []
        return shlex.join(["goldgate", "run", *config, *options]) if options else None

    def _ungraded(self) -> Iterator[Item]:
        """Yield one item for each reason why cases have no result, unless a problem gives it."""
        problems = self.report.problems
        named = {id_ for each in problems if len(each.cases) <= IDS_NAMED for id_ in each.cases}
        given = {"", *(problem.detail for problem in problems)}
        groups: dict[str, list[str]] = defaultdict(list)
        for case in self.report.having("errored"):
            reason = "" if (case.reason or "") in given else f" ({case.reason})"
            if reason or case.id not in named:
                groups[reason].append(self.name(case))
        for reason, names in groups.items():
            yield Item(f"No result for {count(len(names), 'case')}{reason}:", names)

    def _other_outcomes(self) -> Section:
        """Return a table of the flaky, new and already failing cases that no finding lists."""
        report = self.report

        def unlisted(outcome: Outcome) -> list[CaseReport]:
            return [c for c in report.having(outcome) if not (c.may_be_worse or c.undecided)]

        groups = {
            "flaky": unlisted("flaky"),
            "new and passing": [case for case in report.having("new") if not fails(case)],
            "already failing": unlisted("failing"),
        }
        if report.kind == "run":  # its failures are findings, and it has no "before"
            groups = {"flaky": [case for case in groups["flaky"] if not fails(case)]}
        title = ", ".join(f"{len(cases):,} {word}" for word, cases in groups.items() if cases)
        words = [word for word, cases in groups.items() for _ in cases]
        listed = [case for cases in groups.values() for case in cases]
        return self._table(title, listed, words if len(set(words)) > 1 else ())

    def _selection(self) -> Section:
        """Return why cases ran or were skipped. A check only counts its largest group."""
        report = self.report
        groups: dict[tuple[bool, str], list[CaseReport]] = defaultdict(list)
        for case in sorted(report.cases, key=lambda case: not case.selected):
            groups[case.selected, case.why].append(case)
        largest = max(groups.values(), key=len, default=None) if report.kind == "check" else None
        items = []
        for (selected, why), cases in groups.items():
            number = count(len(cases), "case")
            if not selected:
                items.append(Item(f"{number} skipped" + (f" ({why})" if why else "")))
            elif cases is largest or all(case.outcome == "new" for case in cases):
                items.append(Item(f"{number} ({why})"))
            else:
                items.append(Item(f"{number} ({why}):", list(map(self.name, cases))))
        title = "Cases to run" if report.kind == "plan" else "Why these cases ran"
        return Section(title, items=items)

    # Edits and changes.

    def _edits(self, title: str, edits: Iterable[GoldenEdit]) -> Section:
        rows = []
        for edit in edits:
            kind = f"renamed to `{edit.renamed_to}`" if edit.renamed_to else edit.verb
            where = f" ({wording.place(Place(edit.path, edit.line))})" if edit.path else ""
            rows.append((self.name(edit), "\n".join(map(inert, (kind + where, *edit.details)))))
        return Section(title, ("Edited", "How"), rows)

    def _changes(self) -> Iterator[Item]:
        """Yield the changes that are not already listed as golden edits."""
        report = self.report
        edited = {(edit.path, edit.renamed_to or edit.id) for edit in report.golden_edits}
        for change in report.changes:
            if (change.path, change.name) in edited:
                continue
            what = change.summary or " ".join(filter(None, (change.kind, change.name, "changed")))
            where = wording.place(Place(change.path, change.line))
            yield Item(what if f"`{change.path}`" in what else f"{where}: {what}")
        if report.left_out:
            yield Item("Edited, but not taken to change the agent:", report.left_out)

    # Scores.

    def _scores(self) -> Section:
        """Return the table of the scores and measures that moved."""
        report, rows = self.report, []
        for score in wording.changed_scores(report):
            name, difference = wording.score_name(score, report), wording.score_difference(score)
            sides = wording.score_sides(score, score.base, score.head) + wording.score_unit(score)
            rows.append((name, sides, difference, self._moved_most(score)))
        items = self._lost_documents()
        if rows:
            sentences = wording.exceeded_limits(report), wording.unchanged_scores(report)
            items += [Item(each) for each in sentences if each]
        return Section("Better and worse", _SCORES, rows, items)

    def _moved_most(self, score: ScoreChange) -> str:
        most = 1 if score.is_measure else _MOST_EXAMPLES
        return "\n".join(
            f"`{inert(self._qualified(score.suite, case.id))}` "
            + wording.score_sides(score, case.base, case.head)
            for case in score.moved[:most]
        )

    def _lost_documents(self) -> list[Item]:
        """Return the texts of `retrieves` scores that head no longer finds, with their cases."""
        lost_by: dict[str, list[str]] = defaultdict(list)
        for score in self.report.scores:
            for case in score.moved:
                for text in case.lost:
                    lost_by[text].append(self._qualified(score.suite, case.id))
        texts = sorted(lost_by, key=lambda text: -len(lost_by[text]))
        items = [Item(f"No longer retrieved: `{text}`, by", lost_by[text]) for text in texts]
        if more := len(items[_MOST_LOST:]):
            items[_MOST_LOST:] = [Item(f"And {more:,} more, which the JSON report lists.")]
        return items

    def _score_means(self) -> Section:
        """Return the table of scores for a run, which has no base to compare them with."""
        rows = []
        for score in self.report.score_means:
            name = self._qualified(score.suite, score.name)
            lowest = [_low_score(case) for case in score.cases[:_MOST_EXAMPLES] if case.mean < 1]
            rows.append((name, f"{score.mean:.2f}", f"{len(score.cases):,}", "\n".join(lowest)))
        return Section("Scores", ("Score", "Mean", "Cases", "Lowest"), rows)

    # Answers and requests.

    def _first_differences(self) -> tuple[Section, set[str]]:
        """Return where the regressed cases' answers first differ, with one example of each reason.

        Also return the names of the cases whose whole answers would add nothing to that.
        """
        regressed = self.report.having("regressed")
        groups = _group_by_differences(
            regressed, lambda base, head, case: first_differences(base, head, case.turn)
        )
        examples: dict[str | None, tuple[tuple[Difference, ...], list[CaseReport]]] = {}
        for differences, cases in groups.items():
            examples.setdefault(cases[0].reason, (differences, cases))
        contrasts, shown = [], set[str]()
        for differences, cases in list(examples.values())[:_MOST_EXAMPLES]:
            names = list(map(self.name, cases))
            is_every_case = 1 < len(cases) == len(regressed)
            contrasts.append(_contrast([] if is_every_case else names, cases, differences))
            shown.update(names if differences[0].is_complete else names[1:])
        return Section("Where the answers first differ", contrasts=contrasts), shown

    def _changed_most(self) -> Section:
        by_key = {(case.suite, case.id): case for case in self.report.cases}
        changed = [by_key[key] for key in self.report.changed_most]
        groups = _group_by_differences(changed, lambda base, head, _: main_differences(base, head))
        contrasts = [
            _contrast(list(map(self.name, cases)), cases, differences)
            for differences, cases in groups.items()
        ]
        return Section("Answers that changed most", contrasts=contrasts)

    def _whole_answers(self, already_shown: Collection[str]) -> Section:
        cases = [
            case
            for case in self.report.cases
            if self.name(case) not in already_shown and self._is_worth_quoting(case)
        ]
        cases.sort(key=lambda case: (case.outcome != "regressed", case.outcome == "flaky"))
        exchanges = [exchange(self.name(case), case) for case in cases]
        compared = any(case.base_answer for case in cases)
        return Section("Answers before and after" if compared else "Answers", exchanges=exchanges)

    def _is_worth_quoting(self, case: CaseReport) -> bool:
        if not case.head_answer:
            return False
        if case.outcome == "drifted":  # in a check, a "before and after" would blame the change
            return self.report.kind != "check"
        if case.outcome == "errored":  # a crash has been given as the reason already
            return not case.head_answer.error
        return case.outcome != "new" or case.reason is not None

    def _request_changes(self) -> Section:
        """Return how the requests to the model changed, with one example for each changed part."""
        report = self.report
        changes = [(self.name(c), c.request_change) for c in report.cases if c.request_change]
        changes += [(name, change) for name, change in report.unreplayed if not change.by_chance]
        by_part: dict[str, list[tuple[str, RequestDifference]]] = defaultdict(list)
        for name, change in changes:
            by_part[change.part].append((name, change))
        diffs = []
        for (name, change), *others in by_part.values():
            more = f" and {count(len(others), 'other case')}" if others else ""
            diffs.append(_diff(f"{wording.request_change(change)}, in `{name}`{more}.", change))
        return Section("What the model now sees", diffs=diffs[:_MOST_EXAMPLES])

    def _unreplayed(self) -> Section:
        """Return the requests that did not replay because they differ in every trial."""
        diffs = [
            _diff(wording.unreplayed(name, change), change)
            for name, change in self.report.unreplayed
            if change.by_chance
        ]
        return Section("Why replay did not serve", diffs=diffs)


def _not_empty(sections: Iterable[Section]) -> list[Section]:
    return [section for section in sections if section.rows or section.items or section.quotes]


def _list(title: str, sentences: Iterable[str]) -> Section:
    return Section(title, items=list(map(Item, sentences)))


def _group_by_differences(
    cases: list[CaseReport], find: Callable[[Answer, Answer, CaseReport], tuple[Difference, ...]]
) -> dict[tuple[Difference, ...], list[CaseReport]]:
    """Return the cases that have an answer on both sides, grouped by how the two differ."""
    groups = defaultdict(list)
    for case in cases[:_MOST_COMPARED]:
        base, head = case.base_answer, case.head_answer
        if base and head and (differences := find(base, head, case)):
            groups[differences].append(case)
    return groups


def _contrast(names: list[str], cases: list[CaseReport], found: Sequence[Difference]) -> Contrast:
    def shared_question(turn: int | None) -> str:
        questions = {question(case, turn) for case in cases}
        return questions.pop() if len(questions) == 1 else ""

    found = [d._replace(question=shared_question(d.turn)) if d.turn else d for d in found]
    return Contrast(names, shared_question(None), found)


def _diff(heading: str, change: RequestDifference) -> Diff:
    removed, added = (f"- {s}" for s in change.before), (f"+ {s}" for s in change.after)
    return Diff(heading, [*removed, *added])


def _low_score(case: CaseScore) -> str:
    missed = f", without {', '.join(map(quoted, case.missed))}" if case.missed else ""
    return inert(f"{quoted(case.id)} {case.mean:.2f}{missed}")


def _spending_row(spend: Spend) -> tuple[str, ...]:
    usage = spend.usage
    tokens = (usage.all_input_tokens, usage.cache_read_tokens, usage.output_tokens)
    shown = [f"{number:,}" if any(tokens) else "unknown" for number in tokens]
    cost = "unknown" if spend.cost_usd is None else wording.dollars(spend.cost_usd)
    if spend.is_estimate:
        cost += " (estimate)"
    return (spend.model or "unknown", spend.stage, f"{spend.calls:,}", *shown, cost)
