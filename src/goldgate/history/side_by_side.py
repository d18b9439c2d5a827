"""Puts one case's newest answer beside an earlier one, for `goldgate show` and the HTML report."""

import io
import shutil
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec import to_builtins

from goldgate.history import pages
from goldgate.history.analysis import earlier_result
from goldgate.history.case_versions import CaseVersion, CaseVersions
from goldgate.history.queries import PastResult, SuiteHistory
from goldgate.records.answers import Answer
from goldgate.records.secrets import Redactor
from goldgate.records.trials import Grade
from goldgate.report.answers import transcript
from goldgate.report.plain import inert, plain

_NOT_KNOWN = "(not known: it is in no commit that this clone has)"
_LONGEST = 20_000  # characters of one cell
_LABEL_ORDER = (
    *("Run", "Model", "Result", "Why", "Scores"),
    *("Asked", "Expected", "Tools", "Turn", "Answer", "End"),
)
_RUN_LABELS = _LABEL_ORDER[:3]


class ShownAnswer(NamedTuple):
    """One side of the comparison."""

    title: str
    result: PastResult
    answer: Answer
    version: CaseVersion

    @property
    def commit(self) -> str:
        return pages.run_commit(self.result.run)


class SideBySide:
    """What `goldgate show` prints: the comparison in columns, and a failed trial's output."""

    def __init__(self, history: SuiteHistory, versions: CaseVersions, head: PastResult) -> None:
        self._history, self._case_id = history, head.case_id
        self._compared = CaseComparison(history, versions, head)

    def lines(self) -> Iterator[str]:
        yield plain(f"Case {self._case_id} of suite {self._history.suite}")
        for label, text in self._compared.about().items():
            for number, line in enumerate(_cell_lines(text)):
                yield inert(f"{' ' * (len(label) + 1) if number else label + ':'} {line}")
        yield ""
        # Wrapping may have moved `::` to the start of a line.
        yield from (inert(line).rstrip() for line in self._table().splitlines())
        if not self._compared.base:
            yield from ("", "There is no earlier run to compare with.")
        for side in self._compared.sides:
            if log := self._log(side):
                yield from ("", f"Printed in a trial that did not pass ({side.title}):")
                yield from (f"  {line}".rstrip() for line in _cell_lines(log))

    def data(self) -> dict[str, Any]:
        compared = self._compared
        return {
            "suite": self._history.suite,
            "case": self._case_id,
            "question": compared.question,
            "edits": compared.edits,
            "base": compared.base and self._side_data(compared.base),
            "head": self._side_data(compared.head),
        }

    def _side_data(self, side: ShownAnswer) -> dict[str, Any]:
        case = {"question": side.version.question, "expects": side.version.expects}
        seen = {"answer": to_builtins(side.answer), "log": self._log(side)}
        return pages.result_data(self._history, side.result) | case | seen

    def _log(self, side: ShownAnswer) -> str:
        """Return what a failed trial printed, even if the answer shown is of one that passed."""
        return next(
            (each.log for each in self._history.failed_answers(side.result) if each.log), ""
        )

    def _table(self) -> str:
        from rich.box import HORIZONTALS
        from rich.console import Console
        from rich.table import Column, Table
        from rich.text import Text

        sides = self._compared.sides
        columns = [self._compared.passages(side, tool_results=True) for side in sides]
        titles = (Column(side.title, overflow="fold", ratio=1) for side in sides)
        table = Table("", *titles, box=HORIZONTALS, show_edge=False, expand=True, pad_edge=False)
        names = dict.fromkeys(label for column in columns for label in column)
        for label in sorted(names, key=lambda label: _LABEL_ORDER.index(label.split()[0])):
            if any(cells := [column.get(label, "") for column in columns]):
                table.add_row(label, *(Text("\n".join(_cell_lines(cell))) for cell in cells))
            if label not in _RUN_LABELS:
                table.add_section()
        width = shutil.get_terminal_size((120, 24)).columns
        Console(file=(drawn := io.StringIO()), width=width, color_system=None).print(table)
        return drawn.getvalue()


class CaseComparison:
    """A result and the one to compare it with, as labelled passages that are not yet redacted."""

    def __init__(
        self,
        history: SuiteHistory,
        versions: CaseVersions,
        head: PastResult,
        later: PastResult | None = None,
    ) -> None:
        """`later` is a newer result that does not count, such as one of uncommitted work."""

        def shown(title: str, result: PastResult) -> ShownAnswer:
            return ShownAnswer(
                title, result, history.answer(result.answer_id), versions.at_run(result)
            )

        self._history = history
        base = earlier_result(history, head)
        self.base = shown(_title_of_base(base, head), base) if base else None
        self.head = shown(_title_of_head(head), head)
        self.sides = [self.base, self.head] if self.base else [self.head]
        if later:
            self.sides.append(shown(_title_of_head(later), later))
        self._current = versions.current(head.case_id)
        self.question = (self._current or self.head.version).question
        self.edits = [
            f"The case's {edit} changed between {old.commit} and {new.commit}."
            for old, new in pairwise(self.sides)
            if (edit := old.version.edited_parts(new.version))
        ]
        last = self.sides[-1].version
        edit = last.edited_parts(self._current) if self._current else ""
        if edit:
            self.edits.append(f"The case on disk differs from its last run in its {edit}.")
        self._shows_current = bool(self._current and (edit or not last.expectation))

    def about(self) -> dict[str, str]:
        """Return the passages common to all sides: the question, or how the case was edited."""
        case = self._current or self.head.version
        if not self.edits:
            return {"Asked": case.question or "", "Expects": case.expects or ""}
        about = {"Edited": "\n".join(self.edits)}
        if self._shows_current:
            about |= {"Now asks": case.question or "", "Now expects": case.expects or ""}
        return about

    def passages(self, side: ShownAnswer, *, tool_results: bool) -> dict[str, str]:
        """Return one side's passages by label. If the case was edited, they include its version."""
        _, result, answer, version = side
        run = result.run
        passages = {
            "Run": f"{pages.run_commit(run)}, {pages.run_kind(run)}, {pages.run_time(run)}",
            "Model": answer.model or run.agent_model or "",
            "Result": pages.result_text(result),
            "Why": result.reason,
            "Scores": "\n".join(self._scores(side)),
        }
        if self.edits:
            passages["Asked"] = _NOT_KNOWN if version.question is None else version.question
            passages["Expected"] = _NOT_KNOWN if version.expects is None else version.expects
        return passages | _answer_passages(answer, result, tool_results)

    def _scores(self, side: ShownAnswer) -> Iterator[str]:
        """Yield a line for each score, with its mean and the reason for this answer's value."""
        if not (means := self._history.scores_of(side.result)):
            return
        grade = self._history.grade(side.result) or Grade("error")
        criteria = side.version.expectation.rated if side.version.expectation else {}
        reasons = {each.criterion: each.reason for each in grade.ratings}
        for name, mean in means.items():
            line, own = f"{name} {mean:.2f}", grade.scores.get(name, mean)
            if round(own, 2) != round(mean, 2):
                line += f" on average, and {own:.2f} for this answer"
            if missed := grade.missed.get(name):
                line += f": did not retrieve {', '.join(missed)}"
            elif name in criteria and (reason := reasons.get(criteria[name])):
                line += f": {reason}"
            yield line


def _answer_passages(answer: Answer, result: PastResult, tool_results: bool) -> dict[str, str]:
    """Return the answer's tool calls, text and end state, or its turns, by label."""
    lines: dict[str, list[str]] = defaultdict(list)
    if not answer.calls:
        lines["Tools"].append("(not seen)" if answer.tool_calls is None else "(none)")
    for step in transcript(answer):
        if step.kind == "result" and not tool_results:
            continue
        if step.turn:
            lines[f"Turn {step.turn}"].append(str(step))
        elif step.kind in ("call", "result"):
            lines["Tools"].append(str(step))
        else:
            lines["Answer" if step.kind == "agent" else "End state"].append(step.text)
    if result.turn and result.status != "pass":
        lines[f"Turn {result.turn}"].append("✗ This is the turn that failed.")
    return {label: "\n".join(own) for label, own in lines.items()}


def _title_of_base(base: PastResult, head: PastResult) -> str:
    if head.run.role == "head":
        return "Base"
    return "Last passed" if base.status == "pass" != head.status else "Before"


def _title_of_head(head: PastResult) -> str:
    if head.run.role == "head":
        return "Head"
    if head.run.dirty:
        return "Uncommitted"
    return "Newest" if head.run.is_graded else "Not graded"


def _cell_lines(text: str) -> list[str]:
    """Return the text as redacted lines that are safe to print, cut if it is very long."""
    text = Redactor().text(text)
    more = ["… (`--format json` has the rest)"] if len(text) > _LONGEST else []
    return [*map(inert, text[:_LONGEST].splitlines()), *more]
