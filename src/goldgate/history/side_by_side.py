"""What `show` prints: one case's answers in two columns, and what a failed trial printed."""

import io
import shutil
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec import to_builtins

from goldgate.history import pages
from goldgate.history.analysis import before
from goldgate.history.case_versions import CaseVersion, CaseVersions
from goldgate.history.queries import Past, PastResult
from goldgate.records.answers import Answer
from goldgate.records.secrets import Redactor
from goldgate.records.trials import Grade
from goldgate.report.answers import transcript
from goldgate.report.plain import inert, plain

# One case's answer and the one to hold it against, as labelled passages. Nothing is masked yet.


_LOST = "(not known: it is in no commit that this clone has)"


class ShownAnswer(NamedTuple):
    title: str
    result: PastResult
    answer: Answer
    version: CaseVersion

    @property
    def commit(self) -> str:
        return pages.commit(self.result.run)


class CaseComparison:
    def __init__(
        self, past: Past, versions: CaseVersions, head: PastResult, later: PastResult | None = None
    ) -> None:
        """`later` is a result since head's that does not count, such as of uncommitted work."""

        def shown(title: str, result: PastResult) -> ShownAnswer:
            return ShownAnswer(
                title, result, past.answer(result.answer_id), versions.as_run(result)
            )

        self._past = past
        base = before(past, head)
        self.base = shown(_title_of_base(base, head), base) if base else None
        self.head = shown(_title_of_head(head), head)
        self.sides = [self.base, self.head] if self.base else [self.head]
        self.sides += [shown(_title_of_head(later), later)] if later else []
        self._today = versions.current(head.case_id)
        self.question = (self._today or self.head.version).question
        self.edits = [
            f"The case's {edit} changed between {old.commit} and {new.commit}."
            for old, new in pairwise(self.sides)
            if (edit := old.version.differences(new.version))
        ]
        last = self.sides[-1].version
        edit = last.differences(self._today) if self._today else ""
        self.edits += [f"The case on disk differs from its last run in its {edit}."] if edit else []
        self._tells_today = bool(self._today and (edit or not last.expectation))

    def about(self) -> dict[str, str]:
        """What holds of all sides. Where the case was edited, each has its own question."""
        case = self._today or self.head.version
        if not self.edits:
            return {"Asked": case.question or "", "Expects": case.expects or ""}
        about = {"Edited": "\n".join(self.edits)}
        if self._tells_today:
            about |= {"Now asks": case.question or "", "Now expects": case.expects or ""}
        return about

    def passages(self, side: ShownAnswer, *, tool_results: bool) -> dict[str, str]:
        _, result, answer, version = side
        run = result.run
        passages = {
            "Run": f"{pages.commit(run)}, {pages.kind(run)}, {pages.when(run)}",
            "Model": answer.model or run.agent_model or "",
            "Result": pages.outcome(result),
            "Why": result.reason,
            "Scores": "\n".join(self._scores(side)),
        }
        if self.edits:
            passages["Asked"] = _LOST if version.question is None else version.question
            passages["Expected"] = _LOST if version.expects is None else version.expects
        return passages | _conduct(answer, result, tool_results)

    def _scores(self, side: ShownAnswer) -> Iterator[str]:
        """Each score's mean over the case's trials, and why the shown answer got its own."""
        if not (means := self._past.scores_of(side.result)):
            return
        grade = self._past.grade(side.result) or Grade("error")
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


def _conduct(answer: Answer, result: PastResult, tool_results: bool) -> dict[str, str]:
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


_LONGEST = 20_000  # characters of one cell
_ORDER = (
    *("Run", "Model", "Result", "Why", "Scores"),
    *("Asked", "Expected", "Tools", "Turn", "Answer", "End"),
)
_OF_THE_RUN = _ORDER[:3]


class SideBySide:
    def __init__(self, past: Past, versions: CaseVersions, head: PastResult) -> None:
        self._past, self._case_id = past, head.case_id
        self._compared = CaseComparison(past, versions, head)

    def lines(self) -> Iterator[str]:
        yield plain(f"Case {self._case_id} of suite {self._past.suite}")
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
            "suite": self._past.suite,
            "case": self._case_id,
            "question": compared.question,
            "edits": compared.edits,
            "base": compared.base and self._side_data(compared.base),
            "head": self._side_data(compared.head),
        }

    def _side_data(self, side: ShownAnswer) -> dict[str, Any]:
        case = {"question": side.version.question, "expects": side.version.expects}
        seen = {"answer": to_builtins(side.answer), "log": self._log(side)}
        return pages.result_data(self._past, side.result) | case | seen

    def _log(self, side: ShownAnswer) -> str:
        """Also where most trials passed, and the answer that is shown is one of those."""
        return next((each.log for each in self._past.failed_answers(side.result) if each.log), "")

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
        for label in sorted(names, key=lambda label: _ORDER.index(label.split()[0])):
            if any(cells := [column.get(label, "") for column in columns]):
                table.add_row(label, *(Text("\n".join(_cell_lines(cell))) for cell in cells))
            if label not in _OF_THE_RUN:
                table.add_section()
        width = shutil.get_terminal_size((120, 24)).columns
        Console(file=(drawn := io.StringIO()), width=width, color_system=None).print(table)
        return drawn.getvalue()


def _cell_lines(text: str) -> list[str]:
    text = Redactor().text(text)
    more = ["… (`--format json` has the rest)"] * (len(text) > _LONGEST)
    return [*map(inert, text[:_LONGEST].splitlines()), *more]
